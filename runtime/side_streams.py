"""Repeats a launch on PyTorch's tensors, on another stream than its current one, as a `Work` would run it."""

from collections.abc import Callable, Sequence
from typing import Any

from tilecc.runtime.devices import Gpu
from tilecc.runtime.driver import Enqueue

Adopted = tuple[Callable[[], Any], int, int]
"""A weak reference to a tensor's storage, where that starts, and how many bytes of it the tensor needs."""
DECLINED = 1


def after_current(gpu: Gpu, current: int, stream: int, enqueue: Enqueue) -> Enqueue:
    """It declines while PyTorch's stream is being captured."""
    (mark, follow), is_capturing = gpu.orderer(current, stream), gpu.driver.is_capturing
    return lambda: (current and is_capturing(current)) or mark() or follow() or enqueue()


def before_current(gpu: Gpu, current: int, stream: int, enqueue: Enqueue) -> Enqueue:
    """PyTorch's stream then waits in turn, so its allocator may go on as if the launch had been there."""
    mark, follow = gpu.orderer(stream, current)

    def enqueue_and_return() -> int:
        if not (declined := enqueue()) and (status := mark() or follow()):
            raise gpu.driver.error(status, "ordering two streams")
        return declined

    return enqueue_and_return


def holding(gpu: Gpu, adopted: Callable[[], Sequence[Adopted]], stream: int, enqueue: Enqueue) -> Enqueue:
    """Nothing waits for a tc.Stream. `record_stream` would not do: allocators may ignore or forget it."""

    def enqueue_and_hold() -> int:
        held = [((start, needed), storage()) for storage, start, needed in adopted()]
        with gpu.lock:
            if any(storage is None for _, storage in held) or enqueue():
                return DECLINED
            gpu.retention.hold(held, stream)
            finished = gpu.retention.release()
        del finished
        return 0

    return enqueue_and_hold
