"""The mbarriers of a ring's slots, and the cursors that go round them."""

from xdsl.ir import SSAValue

from tilecc.compiler.dialects import hardware, simt
from tilecc.compiler.dialects.hardware import MBARRIER_BYTES
from tilecc.compiler.passes.lower_tiles.threads import Counter, ThreadBuilder
from tilecc.core.dtypes import i32

Mbarrier = tuple[SSAValue, SSAValue]
"""An array, and an offset in it."""


class Cursor:
    """Goes round so many slots, from the `first`. Its phase flips each time round."""

    def __init__(self, builder: ThreadBuilder, name: str, slots: int, first: SSAValue | None = None) -> None:
        self.builder, self._slots, self._first = builder, slots, first or builder.word(0)
        self.slot, self.phase = Counter(builder, f"{name}_slot"), Counter(builder, f"{name}_phase")
        if first:
            self.slot.set(first)

    def peek(self) -> tuple[SSAValue, SSAValue]:
        return self.slot.get(), self.phase.get()

    def take(self) -> tuple[SSAValue, SSAValue]:
        apply, (slot, phase) = self.builder.apply, self.peek()
        wraps = apply("eq", slot, apply("add", self._first, self._slots - 1))
        self.slot.set(apply("select", wraps, self._first, apply("add", slot, 1)))
        self.phase.set(apply("xor", phase, self.builder.cast(wraps, i32)))
        return slot, phase


class Mbarriers:
    """Each slot is full after one arrival and, if it has `readers`, empty after one from each of them."""

    def __init__(self, builder: ThreadBuilder, slots: int, readers: int = 0) -> None:
        self._builder, self._slots, self._counts = builder, slots, (1, readers) if readers else (1,)
        size = len(self._counts) * slots * MBARRIER_BYTES
        self.array = builder.scratch("mbarriers", size, MBARRIER_BYTES, minds_strips=True)

    def _at(self, slot: SSAValue, row: int) -> Mbarrier:
        apply = self._builder.apply
        return self.array, apply("mul", apply("add", slot, row * self._slots), MBARRIER_BYTES)

    def full(self, slot: SSAValue) -> Mbarrier:
        return self._at(slot, 0)

    def empty(self, slot: SSAValue) -> Mbarrier:
        return self._at(slot, 1)

    def initialise(self) -> None:
        builder = self._builder
        for slot in range(self._slots):
            for row, count in enumerate(self._counts):
                barrier = self._at(builder.word(slot), row)
                builder.insert(hardware.MbarrierOp("init", barrier, builder.word(count)))

    def await_empty(self, slot: SSAValue, phase: SSAValue) -> None:
        """The first time round, waiting for the phase before the first passes at once."""
        self._builder.insert(
            hardware.MbarrierOp("wait", self.empty(slot), self._builder.apply("xor", phase, 1))
        )

    def arrive_as_warp(self, barrier: Mbarrier) -> None:
        builder = self._builder
        builder.insert(simt.WarpBarrierOp())
        builder.insert(hardware.MbarrierOp("arrive", barrier, builder.word(0), builder.is_first_lane()))
