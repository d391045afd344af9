"""Stores a tile by TMA. Each warp fills its two buffers in turn, so it needs no other warp."""

from collections.abc import Mapping, Sequence
from functools import partial

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.boxes import extent_divides, fast_axis
from tilecc.compiler.analysis.copies import WarpChunk, swizzled, tma_copies, warp_chunk
from tilecc.compiler.analysis.dataflow import holds
from tilecc.compiler.analysis.footprint import BUFFER_ALIGNMENT, bulk_store_bytes
from tilecc.compiler.dialects import hardware, memory, simt, staging, tc
from tilecc.compiler.dialects.layout import (
    LANE_BITS,
    WARP_SIZE,
    Layout,
    combinations,
    coordinate,
    log2,
)
from tilecc.compiler.dialects.types import array_of, dtype_of, layout_of, shape_of
from tilecc.compiler.passes.lower_tiles.global_memory import Box
from tilecc.compiler.passes.lower_tiles.rings import shifted
from tilecc.compiler.passes.lower_tiles.shared_memory import Shared, write
from tilecc.compiler.passes.lower_tiles.tensor_maps import MappedBox
from tilecc.compiler.passes.lower_tiles.threads import Held, ThreadBuilder
from tilecc.core.dtypes import bool_, i64
from tilecc.core.limits import VECTOR_BYTES


class BulkStores:
    """Keeps the warps' buffers from the kernel's first bulk store until TMA has read the last."""

    def __init__(self, builder: ThreadBuilder, kernel: tc.KernelOp) -> None:
        self.builder, self.size = builder, bulk_store_bytes(kernel)
        self.first = next((op for op in kernel.body.block.ops if holds(op, staging.BulkStoreOp)), None)
        self.space: SSAValue | None = None

    def prepare_for(self, op: Operation) -> None:
        """Comes before each op of the kernel is lowered."""
        if op is self.first:
            self.space = self.builder.scratch("stores", self.size, BUFFER_ALIGNMENT, minds_strips=True)
        if isinstance(op, tc.ReturnOp) and self.space is not None:
            self.builder.insert(hardware.InstructionOp("bulk_wait_read", 0, buffer=self.space))

    def store(self, op: staging.BulkStoreOp, lowered: Mapping[SSAValue, SSAValue]) -> None:
        assert self.space is not None
        _Store(self.builder, self.space, op, lowered).run(lowered[op.value])

    def drain(self) -> None:
        self.builder.instruction("bulk_wait", 0)
        self.builder.instruction("fence_async_global")


class _Store:
    def __init__(
        self,
        builder: ThreadBuilder,
        space: SSAValue,
        op: staging.BulkStoreOp,
        lowered: Mapping[SSAValue, SSAValue],
    ) -> None:
        array, shape, layout = lowered[op.array], shape_of(op.value), layout_of(op.value)
        self.builder, self.space, self.array, self.shape, self.layout = builder, space, array, shape, layout
        self.adds, self.may_start_before = op.kind.data == "add", op.may_start_before.data
        chunk = warp_chunk(array_of(array), shape, layout)
        assert chunk is not None
        self.chunk, self.fast, self.dtype = chunk, fast_axis(array_of(array), shape), dtype_of(array)
        self.placement = swizzled(chunk.shape, self.fast, self.dtype.itemsize)
        self.indices = [lowered[at] for at in op.indices]
        self.stops = {axis: lowered[stop] for axis, stop in zip(op.ragged.data, op.stops, strict=True)}
        self.box = MappedBox(
            builder, array, self.indices, shape, self.stops, tma_copies(chunk.shape, self.placement)
        )

    def run(self, fragment: SSAValue) -> None:
        builder, layout, shape = self.builder, self.layout, self.shape
        addresses = dict(zip(self.chunk.bases, self.placement.addresses().values(), strict=True))
        origin = [
            builder.apply(
                "add", at, builder.linear(builder.warp, [coordinate(shape, axis, b) for b in layout.warps])
            )
            for axis, at in enumerate(self.box.origin)
        ]
        outside = [base for base in layout.registers if base not in addresses]
        share = layout.without(*outside)
        own = builder.apply("mul", builder.warp, WarpChunk.BUFFERS * WarpChunk.BYTES)
        # Every store ends in the second buffer, so the next can start in the first.
        for iteration, index in enumerate(combinations(outside), 0 if outside else 1):
            start = builder.apply("add", own, iteration % 2 * WarpChunk.BYTES)
            builder.instruction("bulk_wait_read", 1 if outside else 0)
            builder.insert(simt.WarpBarrierOp())
            values = builder.registers(Held(fragment, layout), share.registers, index)
            write(builder, Shared(self.space, addresses, start), Held(values, share))
            builder.instruction("fence_async_shared")
            builder.insert(simt.WarpBarrierOp())
            at = shifted(builder, origin, shape, index)
            builder.branch(
                self._suits_tma(at), partial(self._by_tma, at, start), partial(self._by_lanes, at, start)
            )
            builder.instruction("bulk_commit")

    def _suits_tma(self, origin: Sequence[SSAValue]) -> SSAValue:
        """TMA refuses negative coordinates, and writes whole 16-byte units even past the end of a row."""
        builder, width = self.builder, VECTOR_BYTES // self.dtype.itemsize
        tests = [builder.apply("ge", origin[axis], 0) for axis in self.may_start_before]
        if not extent_divides(array_of(self.array), self.fast, width):
            wide = [builder.cast(at, i64) for at in origin]
            tests.append(
                Box(builder, self.array, wide, self.chunk.shape, self.layout).has_whole_vectors(width)
            )
        return builder.all_of(*tests) or builder.constant(True, bool_)

    def _by_tma(self, origin: Sequence[SSAValue], start: SSAValue) -> None:
        builder, tensor_map = self.builder, self.box.describe(self.placement.swizzle)
        store = hardware.TmaStoreOp(tensor_map, self.box.coordinates(origin), (self.space, start), self.adds)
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
            wanted = None
            for axis, stop in self.stops.items():
                step = builder.apply("sub", at[axis], builder.cast(self.box.origin[axis], i64))
                at[axis] = builder.apply("add", self.indices[axis], step)
                wanted = builder.all_of(wanted, builder.apply("lt", at[axis], stop))
            place = Box(builder, self.array, at, (1,) * len(shape), one_element).groups(1)
            wanted = builder.all_of(wanted, place.inside)
            if self.adds:
                builder.insert(memory.UpdateOp("add", self.array, place.offsets, [value], wanted))
            else:
                builder.insert(memory.WriteOp(self.array, place.offsets, value, 1, wanted))

        builder.loop((builder.word(0), builder.word(1 << len(addresses)), builder.word(WARP_SIZE)), [], copy)
