"""Stores a tile by TMA. Each warp fills its two buffers in turn, so it needs no other warp."""

from collections.abc import Sequence
from functools import partial

from xdsl.ir import SSAValue

from tilecc.compiler.analysis.boxes import extent_divides, fast_axis
from tilecc.compiler.analysis.copies import WarpChunk, swizzled, tma_copies, warp_chunk
from tilecc.compiler.dialects import hardware, memory, simt
from tilecc.compiler.dialects.layout import (
    LANE_BITS,
    WARP_SIZE,
    Layout,
    Shape,
    combinations,
    coordinate,
    log2,
)
from tilecc.compiler.dialects.types import array_of, dtype_of
from tilecc.compiler.passes.lower_tiles.global_memory import Box
from tilecc.compiler.passes.lower_tiles.rings import shifted, tma_coordinates
from tilecc.compiler.passes.lower_tiles.shared_memory import Shared, write
from tilecc.compiler.passes.lower_tiles.threads import Held, ThreadBuilder
from tilecc.core.dtypes import bool_, i64
from tilecc.core.limits import VECTOR_BYTES


class BulkStore:
    def __init__(
        self, builder: ThreadBuilder, space: SSAValue, array: SSAValue, shape: Shape, layout: Layout
    ) -> None:
        self.builder, self.space, self.array, self.shape, self.layout = builder, space, array, shape, layout
        chunk = warp_chunk(array_of(array), shape, layout)
        assert chunk is not None
        self.chunk, self.fast, self.dtype = chunk, fast_axis(array_of(array), shape), dtype_of(array)
        self.placement = swizzled(chunk.shape, self.fast, self.dtype.itemsize)

    def run(self, indices: Sequence[SSAValue], fragment: SSAValue) -> None:
        builder, layout, shape = self.builder, self.layout, self.shape
        addresses = dict(zip(self.chunk.bases, self.placement.addresses().values(), strict=True))
        origin = [
            builder.apply(
                "add", at, builder.linear(builder.warp, [coordinate(shape, axis, b) for b in layout.warps])
            )
            for axis, at in enumerate(tma_coordinates(builder, indices))
        ]
        outside = [base for base in layout.registers if base not in addresses]
        share = layout.without(*outside)
        own = builder.apply("mul", builder.warp, WarpChunk.BUFFERS * WarpChunk.BYTES)
        # Every store ends in the second buffer, so the next can start in the first.
        for turn, index in enumerate(combinations(outside), 0 if outside else 1):
            start = builder.apply("add", own, turn % 2 * WarpChunk.BYTES)
            builder.instruction("bulk_wait_read", 1 if outside else 0)
            builder.insert(simt.WarpBarrierOp())
            values = builder.registers(Held(fragment, layout), share.registers, index)
            write(builder, Shared(self.space, addresses, start), Held(values, share))
            builder.instruction("fence_async_shared")
            builder.insert(simt.WarpBarrierOp())
            at = shifted(builder, origin, shape, index, range(len(shape)))
            builder.branch(
                self._tma_clips(at), partial(self._by_tma, at, start), partial(self._by_lanes, at, start)
            )
            builder.instruction("bulk_commit")

    def _tma_clips(self, origin: Sequence[SSAValue]) -> SSAValue:
        """TMA writes whole 16-byte units, even past the end of a row."""
        builder, width = self.builder, VECTOR_BYTES // self.dtype.itemsize
        if extent_divides(array_of(self.array), self.fast, width):
            return builder.constant(True, bool_)
        box = Box(
            builder, self.array, [builder.cast(at, i64) for at in origin], self.chunk.shape, self.layout
        )
        return box.has_whole_vectors(width)

    def _by_tma(self, origin: Sequence[SSAValue], start: SSAValue) -> None:
        builder, copies = self.builder, tma_copies(self.chunk.shape, self.placement)
        tensor_map = builder.value(
            hardware.TensorMapOp(self.array, copies.axes, copies.box, self.placement.swizzle)
        )
        store = hardware.TmaStoreOp(tensor_map, [origin[axis] for axis in copies.axes], (self.space, start))
        builder.branch(builder.is_first_lane(), lambda: builder.insert(store).results)

    def _by_lanes(self, origin: Sequence[SSAValue], start: SSAValue) -> None:
        builder, shape, addresses = self.builder, self.chunk.shape, self.placement.addresses()
        one_element = Layout((), (0,) * LANE_BITS, ())

        def copy(first: SSAValue, _: object) -> None:
            element = builder.apply("add", first, builder.apply("and", builder.thread, WARP_SIZE - 1))
            offset = builder.apply("add", start, builder.linear(element, list(addresses.values())))
            value = builder.value(
                memory.ReadOp(self.space, builder.apply("shr", offset, log2(self.dtype.itemsize)), self.dtype)
            )
            steps = (
                builder.linear(element, [coordinate(shape, a, base) for base in addresses])
                for a in range(len(shape))
            )
            at = [builder.cast(builder.apply("add", *pair), i64) for pair in zip(origin, steps, strict=True)]
            Box(builder, self.array, at, (1,) * len(shape), one_element).store(1, None, value, by_all=True)

        builder.loop((builder.word(0), builder.word(1 << len(addresses)), builder.word(WARP_SIZE)), [], copy)
