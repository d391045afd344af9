"""A stand-in for the CUDA driver that is as asynchronous as the real one may be, and strict about it.

Nothing runs until the host waits for it. Every operation carries a vector clock, so two accesses to an
allocation that the streams and events do not order are reported however they happen to be scheduled.
So is whatever would spoil a stream capture, which is taken to be in the driver's strictest mode.
"""

import ctypes
import itertools
import struct
import threading
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from tilecc.core.errors import DeviceError, OutOfMemoryError
from tilecc.runtime import devices, pytorch
from tilecc.runtime.driver import SIMULATED_RATES, GpuProperties

MEMORY_BYTES = 1 << 24
PER_THREAD_STREAM = 2
INVALID_CONTEXT = 201


@dataclass
class Block:
    """An allocation. Its bytes outlive the free, so that a late access is reported and does not crash."""

    data: np.ndarray
    freed: bool = False
    accesses: list = field(default_factory=list)

    @property
    def pointer(self):
        return -(-self.data.ctypes.data // 256) * 256

    @property
    def size(self):
        return self.data.size - 256


class FakeDriver:
    version = 13000
    has_pools = True

    def __init__(self, kernels, gpu_count=1):
        """`kernels` maps an entry's name to a function of a reader of its parameters. That function
        gives the addresses it reads, those it writes, and what it does."""
        self.gpu_count, self.kernels = gpu_count, kernels
        self.blocks, self.violations, self.launches, self.tensor_maps = [], [], [], []
        self.rounding_maps = 0
        self.streams, self.events, self.graphs, self.captures = {0}, {}, {}, {}
        self.gate = threading.Event()
        """While it is clear, the GPU makes no progress and waits block."""
        self.gate.set()
        self.assembled = []
        self._clocks, self._host = defaultdict(dict), {}
        self._pending, self._mapped = [], []
        self._handles = itertools.count(100)
        self._lock, self._thread = threading.RLock(), threading.local()

    def install(self, monkeypatch):
        """Makes it the driver of the `cuda` device, and that the device in use."""
        monkeypatch.setattr(devices, "_drivers", [self])
        monkeypatch.setattr(devices, "_gpus", {})
        monkeypatch.setattr(pytorch, "uses_gpu", lambda: False)
        monkeypatch.setenv("TILECC_DEVICE", "cuda")
        return self

    # The model

    def _named(self, stream):
        if stream == PER_THREAD_STREAM:
            stream = vars(self._thread).setdefault("default_stream", next(self._handles))
            self.streams.add(stream)
        return stream

    def _unsafe_in_capture(self, call):
        """On any thread that has not relaxed its capture mode."""
        if self.captures and not getattr(self._thread, "relaxed", False):
            self.violations.append(f"{call} spoils a capture")

    def enqueue(self, stream, action, reads=(), writes=()):
        assert self.current is not None, "no context is current"
        stream = self._named(stream)
        with self._lock:
            if stream not in self.streams:
                self.violations.append(f"stream {stream} is used after it was destroyed")
            if stream in self.captures:
                self.captures[stream].append((action, reads, writes))
                return
            clock = self._join(self._clocks[stream], self._host)
            clock[stream] = clock.get(stream, 0) + 1
            for pointer, is_write in [*((p, False) for p in reads), *((p, True) for p in writes)]:
                self._access(pointer, is_write, stream, clock)
            self._pending.append((stream, clock[stream], action))

    def _access(self, pointer, is_write, stream, clock):
        for block in self.blocks:
            if block.pointer <= pointer < block.pointer + block.size:
                if block.freed:
                    self.violations.append("use after free")
                for other, time, wrote in block.accesses:
                    if (wrote or is_write) and clock.get(other, 0) < time:
                        self.violations.append(f"streams {other} and {stream} race")
                block.accesses = [] if is_write else block.accesses
                block.accesses.append((stream, clock[stream], is_write))

    @staticmethod
    def _join(clock, other):
        clock.update({stream: max(time, clock.get(stream, 0)) for stream, time in other.items()})
        return clock

    def _run_until(self, clock):
        assert self.gate.wait(10), "a wait that can never end"
        with self._lock:
            self._join(self._host, clock)
            due = [entry for entry in self._pending if entry[1] <= self._host.get(entry[0], 0)]
            self._pending = [entry for entry in self._pending if entry[1] > self._host.get(entry[0], 0)]
            for _, _, action in due:
                action()

    @property
    def is_idle(self):
        return not self._pending

    @property
    def live_bytes(self):
        return sum(block.size for block in self.blocks if not block.freed)

    @property
    def current(self):
        return (getattr(self._thread, "contexts", None) or [None])[-1]

    # The driver's interface

    def error(self, status, function, detail=""):
        return DeviceError(f"{function} failed with {status}")

    def properties(self, ordinal):
        return GpuProperties("Fake GPU", 90, 4, 227 * 1024, MEMORY_BYTES, self.has_pools)

    def peak_rates(self, ordinal):
        return SIMULATED_RATES

    def primary_context(self, ordinal):
        return ordinal

    def push_context(self, context):
        vars(self._thread).setdefault("contexts", []).append(context)

    def pop_context(self):
        self._thread.contexts.pop()

    def synchronize(self):
        if self.captures:
            self.violations.append("a wait for the whole GPU spoils a capture, in any mode")
        with self._lock:
            everything = {stream: clock.get(stream, 0) for stream, clock in list(self._clocks.items())}
        self._run_until(everything)

    def memory_info(self):
        return MEMORY_BYTES - self.live_bytes, MEMORY_BYTES

    def create_pool(self, ordinal, kept_bytes):
        if not self.has_pools:
            raise DeviceError("cuMemPoolCreate failed with CUDA_ERROR_NOT_SUPPORTED")
        return "pool"

    def trim_pool(self, pool):
        pass

    def allocate(self, size, pool, stream):
        self._unsafe_in_capture("allocating")
        if size > self.memory_info()[0]:
            raise OutOfMemoryError("the GPU is out of memory")
        block = Block(np.full(size + 256, 0xFF, np.uint8))
        with self._lock:
            self.blocks.append(block)
        self.enqueue(stream, lambda: None, writes=[block.pointer])
        return block.pointer

    def free(self, pointer, stream):
        assert self.has_pools
        self._unsafe_in_capture("freeing")
        (block,) = (block for block in self.blocks if block.pointer == pointer)
        self.enqueue(stream, lambda: block.data.fill(0xFF), writes=[pointer])
        block.freed = True

    def allocate_unpooled(self, size):
        self._unsafe_in_capture("allocating")
        if size > self.memory_info()[0]:
            raise OutOfMemoryError("the GPU is out of memory")
        self.blocks.append(block := Block(np.full(size + 256, 0xFF, np.uint8)))
        return block.pointer

    def free_unpooled(self, pointer):
        (block,) = (block for block in self.blocks if block.pointer == pointer)
        if self.captures or any(self._host.get(stream, 0) < time for stream, time, _ in block.accesses):
            self.violations.append("memory of no pool is freed while in use, or during a capture")
        block.freed = True

    def allocate_mapped(self, size):
        self._unsafe_in_capture("allocating")
        self._mapped.append(ctypes.create_string_buffer(size))
        return ctypes.addressof(self._mapped[-1])

    def _is_on_device(self, pointer):
        return any(block.pointer <= pointer < block.pointer + block.size for block in self.blocks)

    def copy(self, target, source, size, stream):
        # Pageable memory is staged before the call returns, but a graph reads it again at each replay.
        is_read_later = self._is_on_device(source) or self.is_capturing(stream)
        staged = source if is_read_later else ctypes.string_at(source, size)
        self.enqueue(stream, lambda: ctypes.memmove(target, staged, size), [source], [target])

    def upload_rows(self, target, pitch, source, width, rows, stream):
        for row in range(rows):
            self.copy(target + row * pitch, source + row * width, width, stream)

    def fill(self, pointer, pattern, count, stream):
        data = pattern * count
        self.enqueue(stream, lambda: ctypes.memmove(pointer, data, len(data)), writes=[pointer])

    def create_stream(self):
        self.streams.add(handle := next(self._handles))
        return handle

    def destroy_stream(self, stream):
        self.streams.remove(stream)

    def synchronize_stream(self, stream):
        self._unsafe_in_capture("waiting for a stream")
        with self._lock:
            if self.is_capturing(stream):
                self.violations.append("a captured stream is waited for")
            clock = dict(self._clocks[self._named(stream)])
        self._run_until(clock)

    def create_event(self, timed=False, sleeping=False):
        self.events[handle := next(self._handles)] = {}
        return handle

    def destroy_event(self, event):
        del self.events[event]

    def record_event(self, event, stream):
        stream = self._named(stream)
        with self._lock:
            if stream not in self.streams or stream in self.captures:
                self.violations.append(f"an event is recorded on stream {stream}, destroyed or capturing")
            self.events[event] = dict(self._clocks[stream])

    def wait_event(self, stream, event):
        with self._lock:
            if self.is_capturing(stream):
                self.violations.append("a captured stream waits for work outside the capture")
            self._join(self._clocks[self._named(stream)], self.events[event])

    def orderer(self, event, first, then):
        def with_status(call, *arguments):
            return lambda: INVALID_CONTEXT if self.current is None else call(*arguments) or 0

        return with_status(self.record_event, event, first), with_status(self.wait_event, then, event)

    def capture_test(self, stream):
        answer = ctypes.c_int()
        return lambda: setattr(answer, "value", self.is_capturing(stream)) or 0, answer

    def stream_is_idle(self, stream):
        self._unsafe_in_capture("querying a stream")
        if stream not in self.streams or self.is_capturing(stream):
            self.violations.append(f"stream {stream} is queried, destroyed or capturing")
        return all(time <= self._host.get(each, 0) for each, time in self._clocks[stream].items())

    def synchronize_event(self, event):
        self._unsafe_in_capture("waiting for an event")
        self._run_until(self.events[event])

    def event_is_done(self, event):
        self._unsafe_in_capture("querying an event")
        return all(time <= self._host.get(stream, 0) for stream, time in self.events[event].items())

    def seconds_between(self, start, end):
        """A millisecond for each operation."""
        return (sum(self.events[end].values()) - sum(self.events[start].values())) / 1000

    def is_capturing(self, stream):
        return self._named(stream) in self.captures

    @contextmanager
    def beside_captures(self):
        before, self._thread.relaxed = getattr(self._thread, "relaxed", False), True
        try:
            yield
        finally:
            self._thread.relaxed = before

    def capture_graph(self, stream, enqueue):
        self.captures[stream := self._named(stream)] = []
        try:
            enqueue()
        finally:
            steps = self.captures.pop(stream)
        self.graphs[handle := next(self._handles)] = steps
        return handle

    def launch_graph(self, graph, stream):
        if self.is_capturing(stream):
            self.violations.append("the launch of a graph is captured")
        for step in self.graphs[graph]:
            self.enqueue(stream, *step)

    def destroy_graph(self, graph):
        del self.graphs[graph]

    def load_function(self, ptx, entry, shared_bytes):
        self._unsafe_in_capture("loading a module")
        self.assembled.append(ptx)
        return self.kernels[entry]

    def resident_blocks(self, function, geometry, multiprocessors):
        return 2 * multiprocessors

    def configure(self, geometry, stream):
        return geometry, stream

    def launcher(self, config, function, parameters):
        def read(index, code):
            address = ctypes.c_uint64.from_address(parameters + 8 * index).value
            return struct.unpack(code, ctypes.string_at(address, struct.calcsize(code)))[0]

        def launch():
            if self.current is None:
                return INVALID_CONTEXT
            self.launches.append(config)
            reads, writes, action = function(read)
            self.enqueue(config[1], action, reads, writes)
            return 0

        return launch

    def encode_tensor_map(self, pointer, dtype, extents, steps, box, swizzle, rounds_to_tf32):
        self.tensor_maps.append((pointer, list(extents), list(steps)))
        self.rounding_maps += rounds_to_tf32
        return bytes(128)
