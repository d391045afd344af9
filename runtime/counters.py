"""The zeroed counters that a launch borrows, for grid barriers, tickets' budgets and `tc.last_block`."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from tilecc.core.manifest import Manifest
from tilecc.runtime.devices import Gpu
from tilecc.runtime.memory import fill_at_once

_COUNTER_BYTES = 8
_SLAB_BYTES = 1 << 16


class Counters:
    """Launches on one stream run in turn, and share theirs. A launch in a graph has its own, since a graph
    may be replayed on any stream. None is ever freed: nothing tells when another library drops a graph."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._lock = gpu, threading.Lock()
        self._of_streams: dict[int, tuple[int, int]] = {}
        """The address of each stream's counters, and how many they are."""
        self._next = self._end = 0

    @contextmanager
    def lent(self, stream: int, count: int, manifest: Manifest) -> Iterator[int]:
        """Their address, for one launch on this stream. Only a grid barrier ever gets the stream's first."""
        with self._lock:
            first = self._address_for(stream, count + (not manifest.cooperative))
            yield first if manifest.cooperative else first + _COUNTER_BYTES
            if manifest.budgets:
                with self._gpu:
                    self._gpu.driver.fill(
                        first + _COUNTER_BYTES, b"\0", manifest.budgets * _COUNTER_BYTES, stream
                    )

    def _address_for(self, stream: int, count: int) -> int:
        if self._gpu.driver.is_capturing(stream):
            return self._take(count)
        address, available = self._of_streams.get(stream, (0, 0))
        if available < count:
            available = max(count, 2 * available)
            address = self._take(available)
            self._of_streams[stream] = address, available
        return address

    def _take(self, count: int) -> int:
        gpu, size = self._gpu, count * _COUNTER_BYTES
        if self._next + size > self._end:
            # Not from the pool, which would need the GPU's lock. The caller may hold that.
            with gpu, gpu.driver.beside_captures():
                start = gpu.driver.allocate_unpooled(slab := max(size, _SLAB_BYTES))
            fill_at_once(gpu, start, b"\0", slab)
            self._next, self._end = start, start + slab
        self._next += size
        return self._next - size


@cache
def counters_of(gpu: Gpu) -> Counters:
    return Counters(gpu)
