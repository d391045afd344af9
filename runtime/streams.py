"""Streams, and the ways to wait for the work on them."""

import sys
from collections.abc import Generator
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import Any, Self

from tilecc.core.errors import DeviceError, LaunchError
from tilecc.runtime import pytorch
from tilecc.runtime.captures import CaptureError
from tilecc.runtime.devices import Gpu, choose_device, gpu_at
from tilecc.runtime.faults import raise_host_error
from tilecc.runtime.tracing import note_obstacle

LEGACY_STREAM = 1
"""How DLPack and the CUDA Array Interface spell the default stream, which is 0 here."""
PER_THREAD_STREAM = 2
"""This handle names a different stream on each thread."""

entered_streams: ContextVar[tuple["Stream", ...]] = ContextVar("entered_streams", default=())


class Stream:
    """A queue of GPU work. Use it with `kernel.options(stream=s)`, or for all that is inside `with s:`.

    On `cpu` and `sim` work runs at once, so a stream has nothing to do.
    """

    is_foreign = False
    """Another library made it or has been given it, and may be capturing it."""
    _owns_handle = False

    def __init__(self, device: str | None = None) -> None:
        self.gpu = gpu_named(device)
        self.handle = 0
        """The `CUstream`."""
        if self.gpu is not None:
            with self.gpu, self.gpu.driver.beside_captures():
                self.handle = self.gpu.driver.create_stream()
            self._owns_handle = True

    def __del__(self) -> None:
        if self._owns_handle and self.gpu is not None and sys is not None and not sys.is_finalizing():
            with suppress(DeviceError), self.gpu, self.gpu.driver.beside_captures():
                self.gpu.driver.destroy_stream(self.handle)

    def __repr__(self) -> str:
        return f"Stream(cuda:{self.gpu.ordinal}, {self.handle:#x})" if self.gpu else "Stream(host)"

    def __enter__(self) -> Self:
        entered_streams.set((*entered_streams.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        entered_streams.set(entered_streams.get()[:-1])

    def __cuda_stream__(self) -> tuple[int, int]:
        self.is_foreign = True
        return 0, self.handle

    def is_captured(self) -> bool:
        """Whether another library is capturing it. The caller has made the GPU's context current."""
        return self.is_foreign and self.gpu is not None and self.gpu.driver.is_capturing(self.handle)

    def report_capture(self) -> None:
        """Lets every thread know that it is being captured."""
        assert self.gpu is not None
        self.gpu.captures.remember(self.handle, self)

    def _refuse_if_captured(self) -> None:
        if self.is_captured():
            raise CaptureError("wait for a stream")

    def sync(self) -> None:
        """Waits for all that is on the stream. Raises `KernelError` if a device check has failed."""
        note_obstacle("waits")
        if self.gpu is not None:
            with self.gpu, self.gpu.driver.beside_captures():
                self._refuse_if_captured()
                self.gpu.driver.synchronize_stream(self.handle)
        self._after_waiting()

    synchronize = sync

    def __await__(self) -> Generator[Any, None, None]:
        """As `sync`, while the event loop runs on. Cancelling the wait does not cancel the work."""
        if self.gpu is not None:
            import asyncio

            with self.gpu:
                self._refuse_if_captured()
                event = self.gpu.driver.create_event(sleeping=True)
                self.gpu.driver.record_event(event, self.handle)
            # Shielded, so that a cancelled wait still destroys its event.
            yield from asyncio.shield(asyncio.wrap_future(_waiters().submit(_sleep_until, self.gpu, event)))
        self._after_waiting()

    def _after_waiting(self) -> None:
        raise_host_error()
        if (gpu := self.gpu) is not None:
            if gpu.retention:
                with gpu, gpu.lock:
                    finished = gpu.retention.release()
                finished.clear()
            gpu.raise_fault()


class BorrowedStream(Stream):
    """One that `owner` keeps alive; with none, the default stream or PyTorch's current one."""

    def __init__(self, gpu: Gpu | None, handle: int = 0, owner: object = None) -> None:
        self.gpu, self.handle, self.owner = gpu, 0 if handle == LEGACY_STREAM else handle, owner
        self.is_foreign = self.handle != 0

    def report_capture(self) -> None:
        """Not if nothing keeps it alive: it might be destroyed before it is next asked about."""
        assert self.gpu is not None
        if self.owner is None:
            pytorch.pytorch().current_stream(self.gpu.ordinal, self.handle)
        elif not isinstance(self.owner, int) and type(self.owner).__name__ != "ExternalStream":
            super().report_capture()


class Launch:
    """What a launch returns. `sync()` or `await` waits for it, and for all else on its stream by then."""

    __slots__ = ("stream",)

    def __init__(self, stream: Stream) -> None:
        self.stream = stream

    def sync(self) -> None:
        """Raises `KernelError` if a device check has failed."""
        self.stream.sync()

    def __await__(self) -> Generator[Any, None, None]:
        return self.stream.__await__()


FINISHED = Launch(BorrowedStream(None))


@cache
def _waiters() -> Any:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(max_workers=64, thread_name_prefix="tilecc-await")


def _sleep_until(gpu: Gpu, event: int) -> None:
    with gpu, gpu.driver.beside_captures():
        try:
            gpu.driver.synchronize_event(event)
        finally:
            gpu.driver.destroy_event(event)


def entered_stream(gpu: Gpu) -> Stream | None:
    """The innermost `with stream:` on this GPU."""
    for stream in reversed(entered_streams.get()):
        if stream.gpu is gpu:
            return stream
    return None


def chosen_stream(asked: Any, gpu: Gpu) -> Stream | None:
    """That of `options(stream=)`, or else of `with stream:`."""
    return entered_stream(gpu) if asked is None else as_stream(asked, gpu)


def queue_of(stream: Any) -> tuple[Any, ...] | None:
    """All that a launch minds of a stream, without keeping it."""
    if isinstance(stream, Stream):
        return stream.handle, stream.gpu, type(stream)
    return None if stream is None else (stream_handle(stream), type(stream))


def costs_nothing_to_keep(stream: Any) -> bool:
    """Dropping one of PyTorch's frees nothing."""
    return type(stream).__module__ == "torch.cuda.streams"


def this_threads_stand_in(gpu: Gpu) -> Stream:
    """Takes the work of the per-thread default stream, under a handle that means the same to every thread."""
    if (stream := getattr(gpu.thread_state, "stand_in", None)) is None:
        own = Stream(f"cuda:{gpu.ordinal}")
        stream = gpu.thread_state.stand_in = BorrowedStream(gpu, own.handle, own)
    return stream


def is_capturing_here(gpu: Gpu, stream: Any = None) -> bool:
    """Whether work that this thread submits, on `stream` if one is given, may land in a capture."""
    chosen = chosen_stream(stream, gpu)
    with gpu:
        return gpu.captures.on_this_thread() or (chosen is not None and chosen.is_captured())


def default_gpu() -> Gpu:
    """Where nothing names one: that of the innermost `with stream:`, or else PyTorch's current one."""
    for stream in reversed(entered_streams.get()):
        if stream.gpu is not None:
            return stream.gpu
    return gpu_at(pytorch.pytorch().module.cuda.current_device() if pytorch.uses_gpu() else 0)


def gpu_named(device: str | int | None) -> Gpu | None:
    """None for `cpu` and `sim`."""
    kind, ordinal = choose_device(device)
    if kind != "cuda":
        return None
    return default_gpu() if ordinal is None else gpu_at(ordinal)


def as_stream(value: Any, gpu: Gpu) -> Stream:
    """A stream of tilecc, PyTorch or CuPy, anything with `__cuda_stream__`, or a raw handle."""
    if isinstance(value, Stream):
        if value.gpu is not gpu:
            raise LaunchError(f"the launch is on cuda:{gpu.ordinal}, but its stream is {value}")
        return value
    return BorrowedStream(gpu, stream_handle(value), value)


def stream_handle(value: Any) -> int:
    for attribute in ("cuda_stream", "ptr"):
        if (handle := getattr(value, attribute, None)) is not None:
            return int(handle)
    if hasattr(value, "__cuda_stream__"):
        return int(value.__cuda_stream__()[1])
    if type(value) is int and value >= 0:
        return value
    raise LaunchError(f"`stream` must be a tc.Stream or another library's CUDA stream, not {value!r}")
