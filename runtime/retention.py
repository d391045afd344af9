"""Keeps other libraries' arrays alive until the GPU has finished with them."""

from collections import Counter, deque
from collections.abc import Sequence
from typing import NamedTuple

from tilecc.runtime.driver import Driver

Held = tuple[tuple[int, int], object]
"""The first address and the size of some memory, and what keeps it alive."""
_MOST_LEASES = 256
_LEASED_SHARE = 16
"""Of the budget, leases may hold one part in so many, or else a single launch's arrays."""


class _Lease(NamedTuple):
    name: object
    arrays: Sequence[Held]
    stream: int


class Retention:
    """The caller holds the GPU's lock. It drops what `lease` and `release` give only after letting go of that
    lock, since dropping an array may run any code."""

    def __init__(self, driver: Driver, budget: int) -> None:
        self._driver, self._budget = driver, budget
        self.queues: dict[int, deque[tuple[int, Sequence[Held]]]] = {}
        """By stream, what is held until an event."""
        self.leases: dict[int, _Lease] = {}
        """By the `id` of their names. These two may be read without the lock."""
        self._spare_events: list[int] = []
        self._holds: Counter[tuple[int, int]] = Counter()
        self._held_bytes = self._leased_bytes = 0
        self._pinned: dict[tuple[int, int], object] = {}

    def __bool__(self) -> bool:
        return bool(self.queues or self.leases)

    def hold(self, arrays: Sequence[Held], stream: int) -> None:
        """Until all that is on the stream by now is done."""
        before = self._held_bytes
        self._enqueue(arrays, stream)
        self._throttle(stream, before)

    def lease(self, name: object, arrays: Sequence[Held], stream: int) -> list[Sequence[Held]]:
        """Until all is done that is on the stream when the lease ends, at the latest in the next `release`.
        So a launch that then still finds its lease need record no event. The arrays keep the stream alive."""
        finished = self._collect() if self.queues else []
        if id(name) in self.leases:
            return [*finished, arrays]
        before, size = self._held_bytes, sum(size for (_, size), _ in arrays)
        if len(self.leases) >= _MOST_LEASES or self._leased_bytes + size > self._budget // _LEASED_SHARE:
            finished += self._end_leases()
            self._throttle(stream, before)
        self.leases[id(name)] = _Lease(name, arrays, stream)
        self._leased_bytes += size
        return finished

    def pin(self, arrays: Sequence[Held]) -> None:
        """For good: another library's graph uses them, and does not tell when it is destroyed."""
        self._pinned.update(arrays)

    def release(self) -> list[Sequence[Held]]:
        return (self._end_leases() if self.leases else []) + self._collect()

    def _enqueue(self, arrays: Sequence[Held], stream: int) -> None:
        event = self._spare_events.pop() if self._spare_events else self._driver.create_event()
        self._driver.record_event(event, stream)
        self.queues.setdefault(stream, deque()).append((event, arrays))
        self._count(arrays, 1)

    def _throttle(self, stream: int, before: int) -> None:
        """A loop that allocates faster than the GPU computes would otherwise hold all of memory."""
        if self._held_bytes > max(before, self._budget) and len(self.queues.get(stream, ())) > 2:
            with self._driver.beside_captures():
                self._driver.synchronize_event(self.queues[stream][-3][0])

    def _collect(self) -> list[Sequence[Held]]:
        finished = []
        with self._driver.beside_captures():
            for stream, queue in list(self.queues.items()):
                while queue and self._driver.event_is_done(queue[0][0]):
                    event, arrays = queue.popleft()
                    self._spare_events.append(event)
                    self._count(arrays, -1)
                    finished.append(arrays)
                if not queue:
                    del self.queues[stream]
        return finished

    def _end_leases(self) -> list[Sequence[Held]]:
        """Those on a stream that is being captured go on, as asking about it would spoil the capture."""
        finished: list[Sequence[Held]] = []
        for stream in {each.stream for each in self.leases.values()}:
            if self._driver.is_capturing(stream):
                continue
            ended = [self.leases.pop(key) for key, each in list(self.leases.items()) if each.stream == stream]
            arrays = [held for each in ended for held in each.arrays]
            self._leased_bytes -= sum(size for (_, size), _ in arrays)
            with self._driver.beside_captures():
                is_done = self._driver.stream_is_idle(stream)
            if is_done:
                finished.append(arrays)
            else:
                self._enqueue(arrays, stream)
        return finished

    def _count(self, arrays: Sequence[Held], change: int) -> None:
        for key, _ in arrays:
            before = self._holds[key]
            self._holds[key] = after = before + change
            self._held_bytes += key[1] * (bool(after) - bool(before))
            if not after:
                del self._holds[key]
