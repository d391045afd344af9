"""GPU memory that tilecc owns: every use is ordered after those it conflicts with, and so is the free."""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tilecc.core.errors import DeviceError, OutOfMemoryError
from tilecc.runtime.devices import Gpu

if TYPE_CHECKING:
    from tilecc.runtime.streams import Stream

_MAX_READERS = 16
_MAX_GARBAGE_COUNT = 128
_MAX_GARBAGE_BYTES = 1 << 26


@dataclass(slots=True)
class Allocation:
    pointer: int
    size: int
    writer: "Stream"
    """The stream of the last write. Allocating counts as one."""
    users: dict[int, "Stream"]
    """By handle, the streams that have used it since, `writer` included."""
    exported: bool = False
    """Another library has the address, and may use it on streams that are not known here."""

    def claim(self, stream: "Stream", writes: bool, earlier: dict[int, "Stream"]) -> None:
        """Notes a use on `stream`, and adds the streams it must wait for to `earlier`."""
        handle, users = stream.handle, self.users
        if writes or len(users) > _MAX_READERS:
            if len(users) > 1 or handle not in users:
                earlier.update(users)
                self.writer, self.users = stream, {handle: stream}
        elif handle not in users:
            earlier[self.writer.handle] = self.writer
            users[handle] = stream


class Storage:
    """Owns an allocation, which is freed when this is dropped and the GPU has finished with it."""

    __slots__ = ("allocation", "gpu")

    def __init__(self, gpu: Gpu, size: int, stream: "Stream") -> None:
        self.gpu = gpu
        with gpu, gpu.driver.beside_captures():
            pointer = _allocate(gpu, max(size, 1), stream.handle)
        self.allocation = Allocation(pointer, size, stream, {stream.handle: stream})

    def __del__(self) -> None:
        if not hasattr(self, "allocation") or sys is None or sys.is_finalizing():
            return
        gpu = self.gpu
        gpu.garbage.append(self.allocation)
        # The collector may run this while the lock is held, even by this thread. A later sweep then frees it.
        if gpu.lock.acquire(blocking=False):
            try:
                with gpu:
                    sweep(gpu)
            except DeviceError:
                pass  # The context is lost, or belongs to the parent of this fork.
            finally:
                gpu.lock.release()


def sweep(gpu: Gpu, exported: list[Allocation] | None = None) -> None:
    """Frees the garbage; of exported memory, only that in `exported`. The caller holds the GPU's lock."""
    driver, idle = gpu.driver, set(map(id, exported or ()))
    with driver.beside_captures():
        for _ in range(len(gpu.garbage)):
            allocation = gpu.garbage.popleft()
            if (allocation.exported and id(allocation) not in idle) or any(
                driver.is_capturing(stream.handle)
                for stream in allocation.users.values()
                if stream.is_foreign
            ):
                gpu.garbage.append(allocation)
                continue
            last, *others = allocation.users
            for other in others:
                gpu.order(other, last)
            driver.free(allocation.pointer, last)


def drain(gpu: Gpu) -> None:
    """Waits for the whole GPU, and frees all that it can."""
    with gpu:
        exported = [allocation for allocation in gpu.garbage.copy() if allocation.exported]
        gpu.driver.synchronize()
        with gpu.lock:
            finished = gpu.retention.release()
            sweep(gpu, exported)
        finished.clear()


def _allocate(gpu: Gpu, size: int, stream: int) -> int:
    if gpu.garbage:
        with gpu.lock:
            sweep(gpu)
        # What is left was exported, and can be freed only after waiting for the whole GPU.
        left = gpu.garbage.copy()
        if len(left) > _MAX_GARBAGE_COUNT or sum(each.size for each in left) > _MAX_GARBAGE_BYTES:
            drain(gpu)
    if size <= gpu.properties.memory_bytes:
        try:
            return gpu.driver.allocate(size, gpu.pool, stream)
        except OutOfMemoryError:
            release_unused(gpu)
        try:
            return gpu.driver.allocate(size, gpu.pool, stream)
        except OutOfMemoryError:
            pass
    free, total = gpu.driver.memory_info()
    raise OutOfMemoryError(
        f"out of memory on cuda:{gpu.ordinal}: {size / 2**30:.2f} GiB were asked for, and "
        f"{free / 2**30:.2f} of {total / 2**30:.2f} GiB are free"
    )


def release_unused(gpu: Gpu) -> None:
    """Gives the pool's free memory back to the system."""
    drain(gpu)
    with gpu:
        gpu.driver.synchronize()
        gpu.driver.trim_pool(gpu.pool)
