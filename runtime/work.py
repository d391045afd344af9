"""One model for launches, copies and graphs: work that names the arrays it reads and writes.

Submitting work orders it after conflicting uses of those arrays, and keeps them alive until it is done.
"""

import sys
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from tilecc.runtime import pytorch
from tilecc.runtime.devices import Gpu
from tilecc.runtime.faults import raise_host_error
from tilecc.runtime.memory import Allocation
from tilecc.runtime.records import ArrayRecord
from tilecc.runtime.streams import FINISHED, BorrowedStream, Launch, Stream, as_stream, entered_stream

Use = tuple[ArrayRecord, bool]
"""An array, and whether it is written."""


@dataclass
class Recording:
    """The work inside `with tc.graph():` so far."""

    steps: list["Work"] = field(default_factory=list)
    has_ended: bool = False
    """A task that was started inside the block keeps its context after the block ends."""


recording: ContextVar[Recording | None] = ContextVar("recording", default=None)


def open_recording() -> Recording | None:
    return None if (found := recording.get()) is None or found.has_ended else found


class Work:
    """`enqueue` takes a stream handle. With no `gpu`, it does the whole job before it returns."""

    def __init__(
        self, gpu: Gpu | None, uses: Iterable[Use], enqueue: Callable[[int], None], stream: Any = None
    ) -> None:
        self.gpu, self.uses, self.enqueue, self._stream = gpu, list(uses), enqueue, stream
        self._owned: list[tuple[Allocation, bool]] = []
        self._borrowed: list[ArrayRecord] = []
        self._tensors: list[ArrayRecord] = []
        self._written_tensors: list[ArrayRecord] = []
        for record, writes in self.uses:
            if record.storage is not None:
                self._owned.append((record.storage.allocation, writes))
            elif record.gpu is not None:
                self._borrowed.append(record)
            if record.framework == "torch":
                self._tensors.append(record)
                if writes:
                    self._written_tensors.append(record)

    def submit(self) -> Launch:
        """Runs it, or records it if a graph is being recorded."""
        if graph := open_recording():
            graph.steps.append(self)
            return FINISHED
        return self.run()

    def run(self, stream: Any = None) -> Launch:
        raise_host_error()
        pytorch.check_unmoved(self._tensors)
        if (gpu := self.gpu) is None:
            try:
                self.enqueue(0)
            finally:
                pytorch.mark_written(self._written_tensors)
            return FINISHED
        gpu.raise_fault()
        producers = self._framework_streams(gpu)
        chosen = self._choose_stream(gpu, self._stream if stream is None else stream, producers)
        with gpu, gpu.lock:
            finished = self._enqueue_in_order(gpu, chosen, producers)
        del finished
        pytorch.mark_written(self._written_tensors)
        return Launch(chosen)

    def _framework_streams(self, gpu: Gpu) -> dict[str, Stream]:
        """The current stream of each framework among the arguments."""
        streams: dict[str, Stream] = {}
        for record in self._borrowed:
            if record.framework in streams:
                continue
            if record.framework == "torch":
                streams["torch"] = BorrowedStream(gpu, pytorch.pytorch().raw_stream(gpu.ordinal))
            elif record.framework == "cupy":
                current = sys.modules["cupy"].cuda.get_current_stream(gpu.ordinal)
                streams["cupy"] = BorrowedStream(gpu, current.ptr, current)
        return streams

    @staticmethod
    def _choose_stream(gpu: Gpu, asked: Any, frameworks: dict[str, Stream]) -> Stream:
        if asked is not None:
            return as_stream(asked, gpu)
        if stream := entered_stream(gpu) or next(iter(frameworks.values()), None):
            return stream
        # Following PyTorch even with none of its tensors lets `torch.cuda.graph` capture any launch.
        return BorrowedStream(gpu, pytorch.pytorch().raw_stream(gpu.ordinal) if pytorch.uses_gpu() else 0)

    def _enqueue_in_order(self, gpu: Gpu, stream: Stream, frameworks: dict[str, Stream]) -> object:
        """Gives what it no longer has to keep alive."""
        handle = stream.handle
        if stream.is_foreign and gpu.driver.is_capturing(handle):
            self._enqueue_into_capture(gpu, handle)
            return None
        earlier: dict[int, Stream] = {}
        for allocation, writes in self._owned:
            allocation.claim(stream, writes, earlier)
        for other in earlier:
            if other != handle:
                gpu.order(other, handle)
        if self._borrowed:
            self._enqueue_on_borrowed(gpu, stream, frameworks)
        else:
            self.enqueue(handle)
        return earlier, gpu.retention and gpu.retention.release()

    def _enqueue_on_borrowed(self, gpu: Gpu, stream: Stream, frameworks: dict[str, Stream]) -> None:
        handle = stream.handle
        producers = {record.producer for record in self._borrowed if record.producer is not None}
        others = (producers | {other.handle for other in frameworks.values()}) - {handle}
        for other in others:
            gpu.order(other, handle)
        self.enqueue(handle)
        # The arrays' owners cannot know what to wait for. A caller who picks a tc.Stream does.
        if isinstance(stream, BorrowedStream):
            for other in others:
                gpu.order(handle, other)
        on_torch_stream = "torch" in frameworks and frameworks["torch"].handle == handle
        if held := self._not_kept_by_torch(gpu, handle) if on_torch_stream else self._borrowed:
            gpu.retention.hold(held, handle)

    def _enqueue_into_capture(self, gpu: Gpu, handle: int) -> None:
        """Another library will replay this whenever it likes. It answers for its own arrays."""
        self.enqueue(handle)
        for allocation, _ in self._owned:
            allocation.exported = True
        gpu.retention.pin([record for record, _ in self.uses if record.framework != "torch"])

    def _not_kept_by_torch(self, gpu: Gpu, handle: int) -> list[ArrayRecord]:
        """Holding on to tensors would keep PyTorch from reusing their memory in stream order."""
        torch, rest = pytorch.pytorch(), []
        current = torch.current_stream(gpu.ordinal, handle)
        for record in self._borrowed:
            if record.framework == "torch" and torch.owns_memory(record.owner.tensor):
                record.owner.tensor.record_stream(current)
            else:
                rest.append(record)
        return rest
