"""Rings of shared-memory slots, and the copy engines that fill them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import prod

from xdsl.ir import SSAValue

from tilecc.compiler.analysis.banks import vector_bases
from tilecc.compiler.analysis.boxes import extent_divides
from tilecc.compiler.analysis.copies import tma_copies
from tilecc.compiler.analysis.footprint import BUFFER_ALIGNMENT, buffer_bytes, cycles
from tilecc.compiler.dialects import hardware, simt, staging, tensor_memory
from tilecc.compiler.dialects.layout import WARP_SIZE, Shape, combinations, coordinate, renaming
from tilecc.compiler.dialects.types import (
    array_of,
    dtype_of,
    layout_of,
    placement_of,
    shape_of,
    size_of,
)
from tilecc.compiler.passes.lower_tiles.global_memory import Box
from tilecc.compiler.passes.lower_tiles.mbarriers import Cursor, Mbarrier, Mbarriers
from tilecc.compiler.passes.lower_tiles.products import Buffer
from tilecc.compiler.passes.lower_tiles.shared_memory import thread_offsets
from tilecc.compiler.passes.lower_tiles.tensor_maps import MappedBox
from tilecc.compiler.passes.lower_tiles.threads import Counter, Held, ThreadBuilder
from tilecc.compiler.passes.tiles.parts import boxes, sizes
from tilecc.core.dtypes import bool_, i32
from tilecc.core.limits import VECTOR_BYTES


def shifted(builder: ThreadBuilder, origin: Sequence[SSAValue], shape: Shape, index: int) -> list[SSAValue]:
    return [builder.apply("add", at, coordinate(shape, axis, index)) for axis, at in enumerate(origin)]


class Ring:
    def __init__(self, builder: ThreadBuilder, op: staging.RingOp) -> None:
        self.builder, self.slots, self.shape = builder, op.slots.data, shape_of(op.result)
        self.size = op.slot_bytes
        self.stride = buffer_bytes(self.size)
        space = builder.scratch("ring", self.slots * self.stride, BUFFER_ALIGNMENT)
        self.buffer = Buffer(space, placement_of(op.result), dtype_of(op.result))
        self.filled = Cursor(builder, "filled", self.slots)
        self.acquired = Cursor(builder, "acquired", self.slots)

    def start_of(self, slot: SSAValue) -> SSAValue:
        return self.builder.apply("mul", slot, self.stride)

    def acquire(self) -> SSAValue:
        """Where the oldest filled slot starts."""
        return self.start_of(self.acquired.take()[0])


class CopiedRing(Ring):
    """Filled by `cp.async`, which the loop around it waits for."""

    def __init__(self, builder: ThreadBuilder, op: staging.RingOp) -> None:
        super().__init__(builder, op)
        assert op.copied_as is not None
        self.layout, self.width = layout_of(op.copied_as), VECTOR_BYTES // self.buffer.dtype.itemsize
        run = vector_bases(self.layout, self.buffer.placement.addresses(), self.buffer.dtype.itemsize)
        self.runs = tuple(base for base in self.layout.registers if base not in run)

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
    """Each slot has a full barrier, which TMA completes, and an empty one, where its readers arrive."""

    def __init__(self, builder: ThreadBuilder, op: staging.RingOp) -> None:
        super().__init__(builder, op)
        self.sharers, self.rounds = op.sharers.data, op.rounds_to_tf32 is not None
        self._role, is_consumers = op.role, op.role == "consumer"
        self._parts = boxes(op.copied_shape, prefers_equal=False)
        self.barriers = Mbarriers(builder, self.slots, builder.warps * self.sharers if is_consumers else 1)
        self.released, self.held = Cursor(builder, "released", self.slots), Counter(builder, "held")
        self.together = Counter(builder, "together")
        self.is_next_full = Counter(builder, "is_next_full", bool_)
        self._runs_ahead, self._is_test_due = cycles(op) and self.slots > 1 and is_consumers, False

    def share(self, condition: SSAValue) -> None:
        self.together.set(self.builder.cast(condition, i32))

    def fill(
        self,
        array: SSAValue,
        indices: Sequence[SSAValue],
        mask: SSAValue | None,
        stops: Mapping[int, SSAValue],
    ) -> None:
        builder, apply = self.builder, self.builder.apply
        loads = [self._load(part, array, indices, mask, stops) for part in self._parts]
        slot, phase = self.filled.take()
        full, start = self.barriers.full(slot), apply("mul", slot, self.stride)
        self.barriers.await_empty(slot, phase)
        builder.insert(hardware.MbarrierOp("arrive_expect", full, builder.word(self.size)))

        def issue(is_shared: bool) -> None:
            for load in loads:
                load(start, full, is_shared)

        together = apply("ne", self.together.get() if self.sharers > 1 else builder.word(0), 0)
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
        builder, (slot, phase) = self.builder, self.acquired.take()
        must_wait = builder.apply("not", self.is_next_full.get()) if self._runs_ahead else None
        builder.insert(hardware.MbarrierOp("wait", self.barriers.full(slot), phase, must_wait))
        self.is_next_full.set(builder.constant(False, bool_))
        self.held.set(builder.apply("add", self.held.get(), 1))
        self._is_test_due = self._runs_ahead
        return self.start_of(slot)

    def await_releases(self) -> None:
        """A block may not end while the other's arrivals are in flight, as they may be past a barrier."""
        for _ in range(self.slots):
            self.barriers.await_empty(*self.filled.take())

    def test_next_slot(self) -> None:
        """For a warp with time to spare. Even a wait that passes takes a trip to shared memory, which is slow
        while products read it."""
        if self._is_test_due:
            full, phase = self.barriers.full(self.acquired.slot.get()), self.acquired.phase.get()
            self.is_next_full.set(self.builder.value(hardware.MbarrierTestOp(full, phase)))
        self._is_test_due = False

    def release(self, keep: int) -> None:
        builder, held = self.builder, self.held.get()

        def arrive() -> None:
            self.held.set(builder.apply("sub", held, 1))
            empty = self.barriers.empty(self.released.take()[0])
            if self._role == "multiplier":
                builder.insert(tensor_memory.CommitOp(empty))
                return
            if self._role == "scaler":
                builder.instruction("fence_async_shared")
            builder.insert(simt.WarpBarrierOp())
            # Each lane tells the block of its number.
            lane = builder.apply("and", builder.thread, WARP_SIZE - 1)
            kind = "arrive_remote" if self.sharers > 1 else "arrive"
            builder.insert(hardware.MbarrierOp(kind, empty, lane, builder.apply("lt", lane, self.sharers)))

        builder.branch(builder.apply("gt", held, keep), arrive)
