"""What a call does for arguments of some metadata, once that has been checked: a kernel's one launch, or a
planned function's allocations and launches. A script holds no array and no address."""

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from types import MethodType
from typing import Any

from tilecc.jit.inlining import spelt_out
from tilecc.jit.readers import BORROWED, OWN, TENSOR, reader_of
from tilecc.runtime import pytorch as frameworks
from tilecc.runtime.devices import Gpu
from tilecc.runtime.driver import Enqueue
from tilecc.runtime.interop import describe
from tilecc.runtime.pytorch import pytorch
from tilecc.runtime.retention import Retention
from tilecc.runtime.side_streams import DECLINED, Adopted, after_current, amid_current, hold
from tilecc.runtime.streams import PER_THREAD_STREAM, BorrowedStream, Launch, Stream, costs_nothing_to_keep
from tilecc.runtime.tensors import reach_of
from tilecc.runtime.tracing import Ready, Step

Operand = tuple[int, int]
"""Which array a step's operand is a view of, and how many bytes into that it starts."""


def _declined() -> int:
    return DECLINED


def _nothing() -> None:
    return None


class Packed:
    """A script's steps at some addresses, with some scalars, on a stream."""

    __slots__ = ("adopted", "enqueue", "handle", "ready", "retention", "stream", "torch_stream")

    def __init__(self) -> None:
        self.stream: int | None = None
        """Set last, so that another thread sees all of it or nothing."""
        self.enqueue: Enqueue = _declined
        self.ready: list[Ready]
        self.handle: Launch
        self.torch_stream: Any
        self.adopted: tuple[Adopted, ...]
        """For each tensor that PyTorch's allocator has been told is used on its stream."""
        self.retention: Retention | None = None
        """The GPU's, if the tensors have to be held."""

    def launched_on(self, stream: Any) -> Launch:
        """Comes after `enqueue`, since a lease covers only what was enqueued before it ends."""
        retention = self.retention
        if retention is not None and (retention.queues or id(self.adopted) not in retention.leases):
            hold(stream.gpu, self.adopted, stream)
        return Launch(stream)


class Script:
    def __init__(
        self,
        gpu: Gpu,
        arrays: dict[int, Any],
        writes: Sequence[bool],
        steps: Sequence[tuple[Step, Sequence[Operand]]],
        unchanged: Callable[[], bool],
    ) -> None:
        """`arrays` are the arguments that are arrays, by position. Each has a reader."""
        self.gpu, self.writes, self.steps, self.unchanged = gpu, writes, steps, unchanged
        self.fault, self.is_capturing = gpu.faults.state, gpu.driver.is_capturing
        self.readers = {at: reader for at, array in arrays.items() if (reader := reader_of(array))}
        self.scalars: Sequence[int] = ()
        """The positions of the arguments that may vary, and that the only step takes as its scalars."""
        self.suits: Callable[[Any, tuple[Any, ...]], bool] | None = None
        """A test of the grid and the arguments, where their metadata does not settle what to run."""
        readers, values = list(self.readers.values()), list(arrays.values())
        self._tensors = [n for n, reader in enumerate(readers) if reader is TENSOR]
        tensors = [values[n] for n in self._tensors]
        self.guard: Callable[..., bool] = pytorch().guard(*tensors) if tensors else lambda: True
        layouts = [describe(tensor).layout for tensor in tensors]
        sizes = ((layout.dtype.itemsize, reach_of(layout)) for layout in layouts)
        self._sizes = dict(zip(self._tensors, sizes, strict=True))
        """Of each tensor, in bytes: an element, and the storage that it needs past its offset."""
        self.has_gradients = BORROWED in readers or any(tensor.requires_grad for tensor in tensors)
        self.has_own_arrays, self.has_tensors_alone = OWN in readers, len(tensors) == len(readers)
        self.written_tensors = _picker([n for n in self._tensors if writes[n]])
        self._follows_torch = bool(tensors) or frameworks.uses_gpu()
        self.current_stream: Callable[[], int] = partial(
            pytorch().raw_stream if self._follows_torch else frameworks.stream_to_follow, gpu.ordinal
        )

    def spell_out(self) -> None:
        """Makes it quicker to ask whether it is `unchanged`, for a script that is being repeated."""
        if isinstance(self.unchanged, MethodType):
            self.unchanged = spelt_out(self.unchanged)

    def pack(
        self,
        packed: Packed,
        arrays: Sequence[Any],
        addresses: Sequence[int],
        scalars: tuple[Any, ...],
        current: int,
        asked: Stream | None,
    ) -> None:
        """Raises where the addresses or the scalars are refused."""
        gpu = self.gpu
        usual = BorrowedStream(gpu, current)
        stream = (asked or usual).handle
        kept = asked if isinstance(asked, BorrowedStream) and costs_nothing_to_keep(asked.owner) else None
        packed.handle = Launch(kept or usual)
        packed.ready = [
            step.ready(
                tuple([addresses[n] + offset for n, offset in operands]), scalars or step.scalars, stream
            )
            for step, operands in self.steps
        ]
        packed.adopted = ((_nothing, 0, 0),) * len(arrays)
        packed.torch_stream = pytorch().current_stream(gpu.ordinal, current) if self._tensors else None
        is_beside = bool(self._tensors) and stream != usual.handle
        is_own = is_beside and not isinstance(asked, BorrowedStream)
        # A view adds its offset even to a null pointer.
        has_memory = all(
            addresses[n] not in (0, arrays[n].storage_offset() * itemsize)
            for n, (itemsize, _) in self._sizes.items()
        )
        can_hold = self.has_tensors_alone or not is_own
        if has_memory and can_hold and PER_THREAD_STREAM not in (stream, current):
            enqueue = self._in_turn(packed.ready)
            if is_beside:
                enqueue = (after_current if is_own else amid_current)(gpu, current, stream, enqueue)
                packed.retention = gpu.retention if is_own else None
            # PyTorch has made the context current. Where it has not, a lone step fails harmlessly.
            has_context = self._follows_torch and gpu.driver.gpu_count == len(self.steps) == 1
            packed.enqueue = enqueue if has_context else partial(_in_context, gpu, enqueue)
        packed.stream = stream

    def adopt(self, packed: Packed, number: int, tensor: Any) -> bool:
        """Has PyTorch's allocator keep the tensor's memory until the stream is done with it, if it can."""
        storage, (itemsize, reach) = tensor.untyped_storage(), self._sizes[number]
        if (
            needed := tensor.storage_offset() * itemsize + reach
        ) > storage.nbytes() or not storage.resizable():
            return False
        pytorch().record_stream((tensor,), packed.torch_stream)
        adopted = list(packed.adopted)
        adopted[number] = weakref.ref(storage), storage.data_ptr(), needed
        packed.adopted = tuple(adopted)  # A new one, which has no lease yet.
        return True

    def _in_turn(self, steps: Sequence[Ready]) -> Enqueue:
        if len(steps) == 1:
            return steps[0].enqueue
        error, names = self.gpu.driver.error, [step.name for step, _ in self.steps]

        def enqueue() -> int:
            if status := steps[0].enqueue():
                return status
            for number in range(1, len(steps)):
                if status := steps[number].enqueue():
                    raise error(status, names[number])
            return 0

        return enqueue


def _picker(positions: Sequence[int]) -> Callable[[tuple[Any, ...]], tuple[Any, ...]]:
    """Unlike `itemgetter` alone, it gives a tuple however many they are."""
    if len(positions) > 1:
        return itemgetter(*positions)
    return itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


def _in_context(gpu: Gpu, enqueue: Enqueue) -> int:
    with gpu:
        return enqueue()
