"""Happens-before, as vector clocks.

Every access takes the next tick of one counter. An *agent* makes accesses in order: a thread, or a stream of
asynchronous operations. A thread's *clock* has a column for each agent of its cluster, holding the time up
to which that agent's accesses are known to be over. Threads that last met at the same barrier share one row.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import reduce

import numpy as np

from tilecc.core.elementwise import Values

COLUMN_BITS = 24
"""An agent is named across the launch by its cluster, shifted by this, and its column."""
_COLUMN_MASK = (1 << COLUMN_BITS) - 1

Message = dict[int, Values]
"""What a release hands to an acquire: a clock for each cluster."""
NOTHING: Values = np.zeros(0, np.int32)


def join(a: Values, b: Values) -> Values:
    """The later of two clocks in every column. Missing columns are zero."""
    if a is b:
        return a
    longer, shorter = (a.copy(), b) if len(a) >= len(b) else (b.copy(), a)
    np.maximum(longer[: len(shorter)], shorter, out=longer[: len(shorter)])
    return longer


def moment(column: int, time: int) -> Values:
    """The clock that knows of one agent only."""
    clock = np.zeros(column + 1, np.int32)
    clock[column] = time
    return clock


def merge(a: Message, b: Message) -> Message:
    return a | b | {cluster: join(a[cluster], b[cluster]) for cluster in a.keys() & b.keys()}


class Clocks:
    """The columns are the threads, then each thread's `cp.async` stream, then all those again as seen through
    a proxy fence, then whatever `column` adds."""

    def __init__(self, lanes: int, per_cluster: int, first: int, has_copies: bool, has_proxies: bool) -> None:
        cluster, self.own = np.divmod(np.arange(lanes), per_cluster)
        self.cluster = cluster + first
        self.threads = per_cluster
        self.generic = per_cluster * (1 + has_copies)
        self._fixed = self.generic * (1 + has_proxies)
        self._columns: dict[Hashable, int] = {}
        self._rows = np.zeros((1, self._fixed), np.int32)
        self._used = 1
        self._row_of = np.zeros(lanes, np.int64)
        self.all_met_at = 0
        """The time of the last grid barrier."""
        self._imports: dict[int, Message] = {}
        """A message from other clusters counts as an agent, whose column says who has received it."""

    def column(self, key: Hashable) -> int:
        column = self._columns.setdefault(key, self._fixed + len(self._columns))
        self._widen(column + 1)
        return column

    def blank(self) -> "Clocks":
        """Clocks with the same agents, that know nothing yet."""
        other = copy(self)
        other._rows, other._used, other._row_of = (
            np.zeros_like(self._rows[:1]),
            1,
            np.zeros_like(self._row_of),
        )
        return other

    def learn(self, other: "Clocks", lanes: Values) -> None:
        """Each lane gets to know what it knows in the clocks that these are a blank of."""
        self._widen(other._rows.shape[1])
        rows = self._rows[self._row_of[lanes]]
        known = rows[:, : other._rows.shape[1]]
        np.maximum(known, other._rows[other._row_of[lanes]], out=known)
        self._assign(lanes, rows, np.arange(len(lanes)))

    @contextmanager
    def following(self, lane: Values, columns: Sequence[int], now: int) -> Iterator[None]:
        """For a while, one lane knows of all that these agents have done."""
        self._widen(self._fixed + len(self._columns))
        before = self._rows[self._row_of[lane]]
        for column in columns:
            self.complete(lane, np.array([column]), np.array([now]))
        yield
        self._assign(lane, before, np.zeros(1, np.int64))

    def _widen(self, columns: int) -> None:
        if columns > self._rows.shape[1]:
            self._rows = np.pad(
                self._rows, ((0, 0), (0, max(len(self._columns), 32, columns - self._rows.shape[1])))
            )

    def agents(self, lanes: Values, columns: Values | int | None = None) -> Values:
        return np.asarray(
            self.cluster[lanes] << COLUMN_BITS | (self.own[lanes] if columns is None else columns)
        )

    def _assign(self, lanes: Values, rows: Values, choice: Values) -> None:
        """Gives `lanes[i]` the clock `rows[choice[i]]`."""
        if self._used + len(rows) > len(self._rows):
            kept, self._row_of = np.unique(self._row_of, return_inverse=True)
            fresh = np.empty((2 * (len(kept) + len(rows)) + 64, self._rows.shape[1]), np.int32)
            fresh[: len(kept)] = self._rows[kept]
            self._rows, self._used = fresh, len(kept)
        self._rows[self._used : self._used + len(rows)] = rows
        self._row_of[lanes] = self._used + choice
        self._used += len(rows)

    def meet(self, groups: Values, now: int) -> None:
        """A barrier within each row of lanes."""
        numbers, each = self._row_of[groups], np.arange(len(groups))[:, None]
        changes = (numbers[:, 1:] != numbers[:, :-1]).any(axis=0)
        rows = self._rows[numbers[:, np.concatenate([[True], changes])]].max(axis=1)
        rows[each, self.own[groups]] = now
        self._assign(groups, rows, each)

    def release(self, lanes: Values, now: int) -> Values:
        """All that these lanes of one cluster have done, or know to be over."""
        clock: Values = self._rows[np.unique(self._row_of[lanes])].max(axis=0)
        clock[self.own[lanes]] = now
        return clock

    def each(self, lanes: Values, now: int) -> Values:
        """What each lane alone would release."""
        rows: Values = self._rows[self._row_of[lanes]]
        rows[np.arange(len(lanes)), self.own[lanes]] = now
        return rows

    def acquire(self, lanes: Values, clock: Values) -> None:
        numbers, choice = np.unique(self._row_of[lanes], return_inverse=True)
        rows = self._rows[numbers]
        np.maximum(rows[:, : len(clock)], clock, out=rows[:, : len(clock)])
        self._assign(lanes, rows, choice)

    def complete(self, lanes: Values, columns: Values, times: Values) -> None:
        """Each lane has waited for an agent's accesses up to a time."""
        keys = self.agents(lanes, columns) * len(self._rows) + self._row_of[lanes]
        _, first, choice = np.unique(keys, return_index=True, return_inverse=True)
        rows, cells = self._rows[self._row_of[lanes[first]]], (np.arange(len(first)), columns[first])
        rows[cells] = np.maximum(rows[cells], times[first])
        self._assign(lanes, rows, choice)

    def fence_proxy(self, lanes: Values, now: int) -> None:
        if self._fixed > self.generic:
            rows = self.each(lanes, now)
            rows[:, self.generic : self._fixed] = rows[:, : self.generic]
            self._assign(lanes, rows, np.arange(len(lanes)))

    def is_fenced(self, lanes: Values, agents: Values, times: Values) -> Values:
        """Whether writes in this cluster are visible to the asynchronous operations that `lanes` start."""
        columns = agents & _COLUMN_MASK
        fenced = self._rows[self._row_of[lanes], self.generic + columns % self.generic]
        return np.asarray((columns >= self.generic) | (fenced >= times))

    def is_over(self, lanes: Values, agents: Values, times: Values) -> Values:
        """Whether each access, by an agent at a time, happens before what its lane does next."""
        clusters, columns, rows = agents >> COLUMN_BITS, agents & _COLUMN_MASK, self._row_of[lanes]
        known = self._rows[rows, np.minimum(columns, self._rows.shape[1] - 1)] >= times
        is_near, is_own = clusters == self.cluster[lanes], columns == self.own[lanes]
        over: Values = (times == 0) | (is_near & (known | is_own))
        if self.all_met_at:
            over |= (times <= self.all_met_at) & (columns < self.threads)
        for column, message in reversed(self._imports.items()):
            if over.all():
                break
            heard = ~over & (self._rows[rows, column] > 0)
            for cluster in message.keys() & np.unique(clusters[heard]).tolist():
                clock = np.append(message[cluster], 0)
                over |= heard & (clusters == cluster) & (clock[np.minimum(columns, len(clock) - 1)] >= times)
        return over

    def message(self, cluster: int, clock: Values) -> Message:
        heard = (found for column, found in self._imports.items() if column < len(clock) and clock[column])
        return reduce(merge, heard, {cluster: clock})

    def receive(self, lanes: Values, message: Message) -> None:
        """An acquire by lanes of one cluster."""
        cluster = int(self.cluster[lanes[0]])
        clock = message.get(cluster, NOTHING)
        if message.keys() - {cluster}:
            column = self.column(id(message))
            self._imports[column] = message
            clock = join(clock, moment(column, 1))
        self.acquire(lanes, clock)


class CommitGroups:
    """When each thread committed its recent groups of asynchronous operations."""

    _DEPTH = 64

    def __init__(self, lanes: int) -> None:
        self._counts = np.zeros(lanes, np.int64)
        self._times = np.zeros((lanes, self._DEPTH), np.int32)

    def commit(self, lanes: Values, now: int) -> None:
        self._counts[lanes] += 1
        self._times[lanes, self._counts[lanes] % self._DEPTH] = now

    def finished(self, lanes: Values, outstanding: int) -> Values:
        """The time up to which operations are over, once at most `outstanding` groups are not."""
        latest = np.maximum(self._counts[lanes] - outstanding, 0)
        return np.asarray(self._times[lanes, latest % self._DEPTH])
