"""Rings of shared-memory slots, and the copy engines that fill them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import prod

from xdsl.ir import SSAValue

from tilecc.compiler.analysis.banks import vector_bases
from tilecc.compiler.analysis.boxes import extent_divides
from tilecc.compiler.analysis.copies import tma_copies
from tilecc.compiler.analysis.footprint import BUFFER_ALIGNMENT, buffer_bytes
from tilecc.compiler.dialects import hardware, staging
from tilecc.compiler.dialects.layout import Shape, combinations, coordinate, renaming
from tilecc.compiler.dialects.types import (
    array_of,
    dtype_of,
    layout_of,
    placement_of,
    shape_of,
    size_of,
)
from tilecc.compiler.passes.lower_tiles.global_memory import Box
from tilecc.compiler.passes.lower_tiles.mbarriers import Cursor, Mbarrier
from tilecc.compiler.passes.lower_tiles.products import Buffer
from tilecc.compiler.passes.lower_tiles.shared_memory import thread_offsets
from tilecc.compiler.passes.lower_tiles.tensor_maps import MappedBox
from tilecc.compiler.passes.lower_tiles.threads import Counter, Held, ThreadBuilder
from tilecc.compiler.passes.lower_tiles.traffic import Traffic
from tilecc.compiler.passes.tiles.parts import boxes, sizes
from tilecc.core.dtypes import bool_, i32
from tilecc.core.limits import VECTOR_BYTES


def shifted(builder: ThreadBuilder, origin: Sequence[SSAValue], shape: Shape, index: int) -> list[SSAValue]:
    return [builder.apply("add", at, coordinate(shape, axis, index)) for axis, at in enumerate(origin)]


class Ring(ABC):
    def __init__(self, builder: ThreadBuilder, op: staging.RingOp) -> None:
        self.builder, self.slots, self.shape = builder, op.slots.data, shape_of(op.result)
        self.size = op.slot_bytes
        self.stride = buffer_bytes(self.size)
        size = self.slots * self.stride * (builder.strips if op.per_strip else 1)
        space = builder.scratch("ring", size, BUFFER_ALIGNMENT, minds_strips=op.engine.data == "tma")
        self.buffer = Buffer(space, placement_of(op.result), dtype_of(op.result))

    def start_of(self, slot: SSAValue) -> SSAValue:
        return self.builder.apply("mul", slot, self.stride)

    @abstractmethod
    def acquire(self) -> SSAValue:
        """Where the oldest filled slot starts."""


class CopiedRing(Ring):
    """Filled by `cp.async`, which the loop around it waits for."""

    def __init__(self, builder: ThreadBuilder, op: staging.RingOp) -> None:
        super().__init__(builder, op)
        assert op.copied_as is not None
        self.layout, self.width = layout_of(op.copied_as), VECTOR_BYTES // self.buffer.dtype.itemsize
        run = vector_bases(self.layout, self.buffer.placement.addresses(), self.buffer.dtype.itemsize)
        self.runs = tuple(base for base in self.layout.registers if base not in run)
        self.filled, self.acquired = (Cursor(builder, name, self.slots) for name in ("filled", "acquired"))

    def acquire(self) -> SSAValue:
        return self.start_of(self.acquired.take()[0])

    def _of_each_run(self, value: SSAValue) -> SSAValue:
        return self.builder.registers(Held(value, self.layout), self.runs) if size_of(value) > 1 else value

    def fill(self, array: SSAValue, origin: Sequence[SSAValue], mask: SSAValue | None) -> None:
        builder, box = self.builder, Box(self.builder, array, origin, self.shape, self.layout)
        groups = box.groups(self.width)
        lengths = builder.word(VECTOR_BYTES)
        if not extent_divides(array_of(array), box.fast, self.width):
            left = builder.apply("sub", builder.extent(array, box.fast), groups.columns)
            elements = builder.cast(builder.apply("min", left, self.width), i32)
            lengths = builder.apply("mul", elements, self.buffer.dtype.itemsize)
        self._copy(
            array, groups.offsets, lengths, builder.all_of(groups.inside, mask and self._of_each_run(mask))
        )

    def gather(self, array: SSAValue, indices: Sequence[SSAValue], mask: SSAValue | None) -> None:
        offsets = self.builder.offset(array, [self._of_each_run(index) for index in indices])
        self._copy(array, offsets, self.builder.word(VECTOR_BYTES), mask and self._of_each_run(mask))

    def _copy(self, array: SSAValue, offsets: SSAValue, lengths: SSAValue, wanted: SSAValue | None) -> None:
        builder = self.builder
        if wanted is not None:
            lengths, offsets = (builder.apply("select", wanted, value, 0) for value in (lengths, offsets))
        place = replace(self.buffer, start=self.start_of(self.filled.take()[0])).shared()
        destinations = thread_offsets(builder, place, self.layout.threads, self.runs)

        def copy() -> None:
            sources = builder.filled(offsets, size_of(destinations))
            builder.insert(hardware.CopyAsyncOp(array, sources, place.buffer, destinations, lengths))

        builder.branch(builder.is_writer(self.layout) or builder.constant(True, bool_), copy)


class TmaRing(Ring):
    def __init__(self, builder: ThreadBuilder, op: staging.RingOp, traffic: Traffic) -> None:
        super().__init__(builder, op)
        self.sharers, self.rounds = op.sharers.data, op.rounds_to_tf32 is not None
        self._parts = boxes(op.copied_shape, prefers_equal=False)
        self.together = Counter(builder, "together")
        self.traffic, self._member = traffic, traffic.enrol(self.size)

    def share(self, condition: SSAValue) -> None:
        self.together.set(self.builder.cast(condition, i32))

    def fill(
        self,
        array: SSAValue,
        indices: Sequence[SSAValue],
        mask: SSAValue | None,
        stops: Mapping[int, SSAValue],
    ) -> None:
        builder = self.builder
        loads = [self._load(part, array, indices, mask, stops) for part in self._parts]
        slot, full = self.traffic.claim(self._member)
        start = self.start_of(slot)

        def issue(is_shared: bool) -> None:
            for load in loads:
                load(start, full, is_shared)

        together = builder.apply("ne", self.together.get() if self.sharers > 1 else builder.word(0), 0)
        builder.branch(together, lambda: issue(True), lambda: issue(False))

    def _load(
        self,
        part: tuple[range, ...],
        array: SSAValue,
        indices: Sequence[SSAValue],
        mask: SSAValue | None,
        stops: Mapping[int, SSAValue],
    ) -> Callable[[SSAValue, Mbarrier, bool], None]:
        """What copies this part of a slot. If the slot is shared, it copies half, for both blocks."""
        builder, apply, shape, whole = self.builder, self.builder.apply, sizes(part), self.buffer.placement
        placement = whole.renamed(renaming(self.shape, shape))
        corner = whole.plain(sum(at.start * prod(self.shape[axis + 1 :]) for axis, at in enumerate(part)))
        copies = tma_copies(shape, placement, self.sharers)
        first = [apply("add", index, at.start) for index, at in zip(indices, part, strict=True)]
        box = MappedBox(builder, array, first, shape, stops, copies)
        if mask is not None:
            box.hide_unless(mask)
        tensor_map = box.describe(placement.swizzle, self.rounds)

        def load(start: SSAValue, full: Mbarrier, is_shared: bool) -> None:
            origin, repeats = box.origin, copies.repeats
            if is_shared:
                rank, half = apply("and", builder.cast(builder.position("block"), i32), 1), repeats[-1]
                steps = (apply("mul", rank, coordinate(shape, axis, half)) for axis in range(len(shape)))
                origin = [apply("add", *pair) for pair in zip(origin, steps, strict=True)]
                start, repeats = apply("add", start, apply("mul", rank, placement.plain(half))), repeats[:-1]
            for index in combinations(repeats):
                at = box.coordinates(shifted(builder, origin, shape, index))
                destination = self.buffer.memory, apply("add", start, corner + placement.plain(index))
                builder.insert(
                    hardware.TmaLoadOp(tensor_map, at, destination, full, 0b11 if is_shared else None)
                )

        return load

    def acquire(self) -> SSAValue:
        return self.start_of(self.traffic.acquire(self._member))
