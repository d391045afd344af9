"""Repeats a launch on PyTorch's tensors, on another stream than its current one, as a `Work` would run it."""

from collections.abc import Callable, Sequence
from typing import Any

from tilecc.runtime.devices import Gpu
from tilecc.runtime.driver import Enqueue
from tilecc.runtime.streams import Stream

Adopted = tuple[Callable[[], Any], int, int]
"""A weak reference to a tensor's storage, where that starts, and how many bytes of it the tensor needs."""
DECLINED = 1


def after_current(gpu: Gpu, current: int, stream: int, enqueue: Enqueue) -> Enqueue:
    """It declines while PyTorch's stream is being captured."""
    (mark, follow), is_capturing = gpu.orderer(current, stream), gpu.driver.is_capturing
    return lambda: (current and is_capturing(current)) or mark() or follow() or enqueue()


def amid_current(gpu: Gpu, current: int, stream: int, enqueue: Enqueue) -> Enqueue:
    """PyTorch's stream then waits in turn, so its allocator may go on as if the launch had been there. It
    declines while either is being captured."""
    (mark, follow), (mark_back, follow_back) = gpu.orderer(current, stream), gpu.orderer(stream, current)
    (ask, is_captured), is_capturing = gpu.driver.capture_test(stream), gpu.driver.is_capturing

    def enqueue_in_order() -> int:
        if ask() or is_captured or (current and is_capturing(current)) or mark() or follow() or enqueue():
            return DECLINED
        if status := mark_back() or follow_back():
            raise gpu.driver.error(status, "ordering two streams")
        return 0

    return enqueue_in_order


def hold(gpu: Gpu, adopted: Sequence[Adopted], stream: Stream) -> None:
    """Nothing waits for a tc.Stream. `record_stream` would not do: allocators may ignore or forget it."""
    storages = [(start, reference()) for reference, start, _ in adopted]
    held = [((start, len(storage)), (storage, stream)) for start, storage in storages if storage is not None]
    with gpu, gpu.lock:
        if stream.is_foreign:  # Its capture might begin just as a lease ends.
            gpu.retention.hold(held, stream.handle)
            finished = gpu.retention.release()
        else:
            finished = gpu.retention.lease(adopted, held, stream.handle)
    del finished
