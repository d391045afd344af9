"""Runs a program for several blocks at once.

A *lane* is a thread, or a block of a tile kernel. Every value has a leading axis of lanes, of length 1
where all agree. Lanes at the same place form a *strand*. The strand that is furthest behind runs first, so
those that part at a branch meet again after it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from tilecc.compiler.dialects import tc
from tilecc.compiler.interpreter.errors import Kind, SimulationError, place
from tilecc.core.elementwise import Values
from tilecc.core.manifest import Fault

_WAKES_PER_TURN = 64
_RESIDENT_BATCHES = 64


class Lanes:
    def __init__(self, mask: Values) -> None:
        self.mask = mask
        self.count = int(np.count_nonzero(mask))
        self.is_full = self.count == len(mask)
        self.whole_groups: set[int] = set()
        """Scopes at which these lanes are known to fill every group that they touch."""

    @cached_property
    def numbers(self) -> Values:
        return np.flatnonzero(self.mask)

    def take(self, values: Values) -> Values:
        """One entry for each of these lanes."""
        if len(values) == 1:
            return values.repeat(self.count, axis=0)
        return values if self.is_full else values[self.numbers]

    def spread(self, values: Values) -> Values:
        """The inverse of `take`."""
        if self.is_full:
            return values
        everyone = np.zeros((len(self.mask), *values.shape[1:]), values.dtype)
        everyone[self.numbers] = values
        return everyone


@dataclass(eq=False)
class Gate:
    """Holds lanes back. `test` gives those that may pass, or None for all."""

    op: Operation
    test: Callable[["Strand"], Values | None]
    is_collective: bool


@dataclass(eq=False)
class Segment:
    """Straight-line code. `leave` sends the strand on."""

    position: int = 0
    live: tuple[int, ...] = ()
    gate: Gate | None = None
    steps: list[Callable[["Strand"], None]] = field(default_factory=list)
    leave: Callable[["Strand"], None] = lambda strand: None


@dataclass(frozen=True)
class Poll:
    """How the last iteration of a loop that watches an atomic ended."""

    loop: Operation
    version: int
    carried: Sequence[Values]
    iterations: int
    is_idle: bool


@dataclass(eq=False, slots=True)
class Strand:
    batch: "Batch"
    lanes: Lanes
    values: list[Any]
    at: Segment
    poll: Poll | None = None

    def split(self, chosen: Values) -> tuple["Strand | None", "Strand | None"]:
        """The lanes that are chosen, and the others."""
        lanes = Lanes(self.lanes.mask & chosen)
        if lanes.count in (0, self.lanes.count):
            return (self, None) if lanes.count else (None, self)
        self.lanes = Lanes(self.lanes.mask ^ lanes.mask)
        return Strand(self.batch, lanes, self.values.copy(), self.at, self.poll), self

    def absorb(self, other: "Strand") -> None:
        mask, values = self.lanes.mask, self.values
        for slot in self.at.live:
            if (mine := values[slot]) is not (theirs := other.values[slot]):
                rows = self.batch.rows_of(mine, mask)
                values[slot] = np.where(rows.reshape(-1, *[1] * (mine.ndim - 1)), mine, theirs)
        joined, everyone = Lanes(mask | other.lanes.mask), self.batch.everyone
        self.lanes = everyone if joined.count == everyone.count else joined
        self.poll = None


@dataclass(eq=False)
class LaunchState:
    """What all batches of one run share."""

    kernel: tc.KernelOp
    arguments: dict[SSAValue, Any]
    grid: tuple[int, ...]
    """The kernel's own."""
    blocks: tuple[int, ...]
    """The grid that really runs."""
    threads: tuple[int, int, int]
    lanes_per_block: int
    """The thread count, rounded up where warps must not straddle blocks."""
    fault: Fault | None = None
    output: list[str] = field(default_factory=list)
    version: int = 0
    """Counts changes to memory, so that a loop that waits for one can tell whether it came."""
    segments_run: int = 0
    segment_limit: float = float("inf")


class RanTooLong(Exception):
    """The launch passed its `segment_limit`."""


class Batch:
    def __init__(self, launch: LaunchState, blocks: range) -> None:
        self.launch, self.blocks = launch, blocks
        self.size = len(blocks) * launch.lanes_per_block
        self.block, self.thread = np.divmod(np.arange(self.size), launch.lanes_per_block)
        """Each lane's block within the batch, and its thread within that."""
        self.everyone = Lanes(self.thread < prod(launch.threads))
        self.alive = self.everyone.mask.copy()
        self.op: Operation = launch.kernel
        self._ready: dict[int, Strand] = {}
        self._blocked: dict[int, Strand] = {}
        self._parked: list[Strand] = []
        self.in_order = True
        """No strand has had to wait yet, so lanes that miss a collective will never come."""

    def position(self, kind: str, axis: int) -> Values:
        launch = self.launch
        extents = {"thread": launch.threads, "grid": launch.grid}.get(kind, launch.blocks)
        extent = extents[axis] if axis < len(extents) else 1
        if kind in ("blocks", "grid"):
            return np.array([extent], np.int64)
        if extent == 1:
            return np.zeros(1, np.int64)
        block = self.blocks.start + (self.block if len(self.blocks) > 1 else self.block[:1])
        number: Values = self.thread if kind == "thread" else block
        return np.asarray(number // prod(extents[:axis]) % extent)

    def rows_of(self, value: Values, mask: Values) -> Values:
        """Which rows of such a value these lanes hold."""
        return mask

    def who(self, lane: int) -> str:
        return f"thread {self.thread[lane]} of block {self.blocks[self.block[lane]]}"

    def error(self, kind: Kind, message: str, *others: Operation) -> SimulationError:
        return SimulationError(kind, message, self.op, *others)

    def send(self, strand: Strand, segment: Segment) -> None:
        strand.at = segment
        if (other := self._ready.get(segment.position)) is not None:
            strand.absorb(other)
        self._ready[segment.position] = strand

    def park(self, strand: Strand, segment: Segment) -> None:
        """Lets every other strand run first."""
        strand.at, self.in_order = segment, False
        self._parked.append(strand)

    def finish(self) -> None:
        """Called once every lane has returned."""

    def advance(self) -> bool:
        """Runs to the end (True), or until the lanes that are left seem to wait for another batch."""
        for _ in range(_WAKES_PER_TURN):
            self._drain()
            if not self._parked:
                if self._blocked:
                    raise self.stuck()
                self.finish()
                return True
            if all(s.poll and s.poll.is_idle and s.poll.version == self.launch.version for s in self._parked):
                break
            parked, self._parked = self._parked, []
            for strand in parked:
                self.send(strand, strand.at)
        return False

    def _drain(self) -> None:
        """Runs until no strand can move."""
        ready, launch = self._ready, self.launch
        while True:
            before = launch.segments_run
            retried, self._blocked = self._blocked, {}
            for strand in retried.values():
                self.send(strand, strand.at)
            while ready:
                self._run(ready.pop(min(ready)))
            if before == launch.segments_run or not self._blocked:
                return

    def _run(self, strand: Strand) -> None:
        segment, launch = strand.at, self.launch
        if segment.gate is not None:
            if (waiting := self._blocked.pop(segment.position, None)) is not None:
                strand.absorb(waiting)
            if (chosen := segment.gate.test(strand)) is not None:
                passing, held = strand.split(chosen)
                if held is not None:
                    self._blocked[segment.position], self.in_order = held, False
                if passing is None:
                    return
                strand = passing
        launch.segments_run += 1
        if launch.segments_run > launch.segment_limit:
            raise RanTooLong
        for step in segment.steps:
            step(strand)
        segment.leave(strand)

    def stuck(self) -> SimulationError:
        gates = [(s, s.at.gate) for s in self._blocked.values() if s.at.gate]
        waits = [(s, s.poll.loop) for s in self._parked if s.poll] + [(s, gate.op) for s, gate in gates]
        lines = [f"  {s.lanes.count} from {self.who(s.lanes.numbers[0])} on: {place(op)}" for s, op in waits]
        diverged = not self._parked and all(gate.is_collective for _, gate in gates)
        title = (
            "divergence: threads wait for others that never come"
            if diverged
            else "deadlock: all threads wait"
        )
        kind: Kind = "divergence" if diverged else "deadlock"
        return SimulationError(kind, "\n".join([title, *lines]), *(op for _, op in waits))


def run_batches(batches: Iterator[Batch]) -> None:
    """Runs one after another, but lets the next begin while earlier ones wait on an atomic."""
    resident: list[Batch] = []
    with np.errstate(all="ignore"):
        while True:
            if len(resident) < _RESIDENT_BATCHES and (fresh := next(batches, None)) is not None:
                resident.append(fresh)
            if not resident:
                return
            before = resident[0].launch.segments_run
            resident = [batch for batch in resident if not batch.advance()]
            if resident and resident[0].launch.segments_run == before:
                raise resident[0].stuck()
