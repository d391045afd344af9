"""Remembers who has touched each cell of a memory, to find accesses that nothing orders."""

from dataclasses import dataclass
from enum import IntFlag

import numpy as np

from tilecc.compiler.interpreter.grouping import runs
from tilecc.compiler.interpreter.sim.clocks import Clocks
from tilecc.core.elementwise import Values


class Effect(IntFlag):
    READ = 1
    ATOMIC_READ = 2
    ATOMIC_WRITE = 4
    WRITE = 8

    @property
    def verb(self) -> str:
        verb = "writes it" if self >= Effect.ATOMIC_WRITE else "reads it"
        return f"{verb} atomically" if self in (Effect.ATOMIC_READ, Effect.ATOMIC_WRITE) else verb


_CONFLICTS = {
    Effect.READ: int(Effect.ATOMIC_WRITE),
    Effect.ATOMIC_READ: 0,
    Effect.ATOMIC_WRITE: int(Effect.READ),
    Effect.WRITE: int(Effect.READ | Effect.ATOMIC_READ | Effect.ATOMIC_WRITE),
}
"""Beside plain writes, which conflict with everything."""


@dataclass
class Access:
    """`agents[i]` touches `cells[i]`."""

    effect: Effect
    cells: Values
    agents: Values
    time: int

    def __post_init__(self) -> None:
        self.low, self.high = int(self.cells.min()), int(self.cells.max())


@dataclass
class Race(Exception):
    """Entry `position` of an access conflicts with what `agent` did at `time`."""

    position: int
    effect: Effect
    agent: int
    time: int
    lacks_proxy_fence: bool = False


class Shadow:
    """A cell keeps its last write. Other accesses stay in a log until a later write replaces them."""

    def __init__(self, cells: int) -> None:
        self._writer = np.zeros(cells, np.int64)
        self._written_at = np.zeros(cells, np.int32)
        self._logged = np.zeros(cells, np.uint8)
        """The effects of the logged accesses to each cell."""
        self._marks = np.zeros(cells, np.int32)
        """Zero, except during a search."""
        self._log: list[Access] = []
        self._settled = 0

    def settle(self, now: int) -> None:
        """Every access so far happens before every later one."""
        self._settled = now
        if self._log:
            self._log.clear()
            self._logged[:] = 0

    def record(self, access: Access, lanes: Values, clocks: Clocks, is_async_read: bool = False) -> None:
        """Raises `Race` unless every conflicting access is over for `lanes[i]`, which starts entry `i`."""
        cells, effect = access.cells, access.effect
        times = self._written_at[cells]
        if times.max() > self._settled:
            writers = self._writer[cells]
            over = clocks.is_over(lanes, writers, times)
            visible = over & clocks.is_fenced(lanes, writers, times) if is_async_read else over
            if not visible.all():
                first = int(visible.argmin())
                raise Race(first, Effect.WRITE, int(writers[first]), int(times[first]), bool(over[first]))
        if (conflicts := _CONFLICTS[effect]) and (self._logged[cells] & conflicts).any():
            self._search_log(access, lanes, clocks)
        if effect is not Effect.WRITE:
            self._logged[cells] |= int(effect)
            self._log.append(access)
            return
        self._writer[cells], self._written_at[cells], self._logged[cells] = access.agents, access.time, 0
        if (lost := self._writer[cells] != access.agents).any():
            first = int(lost.argmax())
            raise Race(first, Effect.WRITE, int(self._writer[cells[first]]), access.time)

    def _search_log(self, access: Access, lanes: Values, clocks: Clocks) -> None:
        order, starts, counts = runs(access.cells)
        cells = access.cells[order[starts]]
        self._marks[cells] = np.arange(1, len(cells) + 1)
        conflicts = _CONFLICTS[access.effect]
        for earlier in self._log:
            if earlier.low > access.high or earlier.high < access.low or not int(earlier.effect) & conflicts:
                continue
            marks = self._marks[earlier.cells]
            if not len(hits := np.flatnonzero(marks)):
                continue
            # Pairs each logged entry with every new entry for the same cell.
            groups = marks[hits] - 1
            repeats = counts[groups]
            within = np.arange(repeats.sum()) - (repeats.cumsum() - repeats).repeat(repeats)
            positions = order[starts[groups].repeat(repeats) + within]
            agents = earlier.agents[hits].repeat(repeats)
            over = clocks.is_over(lanes[positions], agents, np.array(earlier.time))
            if not over.all():
                first = over.argmin()
                raise Race(int(positions[first]), earlier.effect, int(agents[first]), earlier.time)
            if access.effect is Effect.WRITE:
                earlier.cells, earlier.agents = earlier.cells[marks == 0], earlier.agents[marks == 0]
        self._marks[cells] = 0
        self._log = [earlier for earlier in self._log if len(earlier.cells)]
