"""Allocating, filling and copying arrays, in host or GPU memory."""

import itertools

import numpy as np

from tilecc.core.errors import OutOfMemoryError
from tilecc.core.limits import VECTOR_BYTES
from tilecc.runtime.devices import Gpu, gpu_at
from tilecc.runtime.faults import raise_host_error
from tilecc.runtime.interop import describe
from tilecc.runtime.locks import host_stream
from tilecc.runtime.memory import Storage, drain
from tilecc.runtime.records import ArrayRecord, HostArray, Layout, address_of, held
from tilecc.runtime.staleness import check_current
from tilecc.runtime.streams import BorrowedStream, Stream, entered_stream, is_capturing_here
from tilecc.runtime.tracing import Ready, Step
from tilecc.runtime.work import Work

_HOST_ALIGNMENT = 256
_SMALL_UPLOAD = 1 << 16
_MAX_PITCH = 2**31 - 1
_HOST_COPY = "copy between the host and a GPU"


def allocate(
    layout: Layout, gpu: Gpu | None, misalignment: int = 0, stream: Stream | None = None
) -> ArrayRecord:
    """The first element lies `misalignment` bytes past a 16-byte boundary."""
    low, high = layout.span
    first = -low + (misalignment + low) % VECTOR_BYTES
    if gpu is not None:
        storage = Storage(gpu, first + high, stream or entered_stream(gpu) or BorrowedStream(gpu))
        pointer = storage.allocation.pointer + first
        return ArrayRecord(pointer, layout, gpu.ordinal, "tilecc", storage, storage=storage)
    try:
        buffer = np.empty(first + high + _HOST_ALIGNMENT, np.uint8)
    except (MemoryError, ValueError):
        raise OutOfMemoryError(f"out of host memory: {high / 2**30:.2f} GiB were asked for") from None
    start = address_of(buffer)
    return ArrayRecord(start + -start % _HOST_ALIGNMENT + first, layout, None, "tilecc", buffer)


def allocate_twin(record: ArrayRecord, gpu: Gpu | None) -> ArrayRecord:
    """Room for a copy that has the same strides and alignment, unless those are wasteful or irregular."""
    layout = record.layout
    low, high = layout.span
    if record.is_regular and high - low <= 8 * layout.size * layout.dtype.itemsize + (1 << 20):
        return allocate(layout, gpu, record.pointer % VECTOR_BYTES)
    return allocate(Layout.row_major(layout.shape, layout.dtype), gpu)


def copy_to_twin(twin: ArrayRecord, source: ArrayRecord) -> None:
    if twin.layout == source.layout:
        _span_copy(twin, source).run()
    else:
        write(twin, read(source))


def _span_copy(target: ArrayRecord, source: ArrayRecord) -> Work:
    """Copies between equal layouts, the gaps between the elements included."""
    ordinal = source.gpu if target.gpu is None else target.gpu
    if ordinal is None:
        return Work(None, [(target, True)], lambda _: _copy_on_host(target.host_view(), source.host_view()))
    gpu, (low, high) = gpu_at(ordinal), source.layout.span

    def enqueue(stream: int) -> None:
        if high > low:
            gpu.driver.copy(target.pointer + low, source.pointer + low, high - low, stream)

    work = Work(gpu, [(target, True), (source, False)], enqueue)
    return work if target.gpu == source.gpu else work.with_host(_HOST_COPY)


def _copy_on_host(target: HostArray, source: HostArray) -> None:
    with host_stream:
        np.copyto(target, source)


def read(record: ArrayRecord) -> HostArray:
    """The array's values once all writes are done. It is the array itself if that is in host memory."""
    raise_host_error()
    check_current([(record, False)])
    if record.gpu is None:
        return record.host_view()
    gpu = gpu_at(record.gpu)
    _wait_for_importers(record)
    # Copying to pageable memory blocks, so the long wait comes first, without the GPU's lock.
    Work(gpu, [(record, False)], lambda _: None).with_host(_HOST_COPY).run().sync()
    twin = allocate(record.layout, None)
    _span_copy(twin, record).run().sync()
    return twin.host_view()


def _wait_for_importers(record: ArrayRecord) -> None:
    if record.storage is not None and record.storage.allocation.exported:
        drain(record.storage.gpu, _HOST_COPY)


def write(record: ArrayRecord, values: HostArray) -> None:
    """Sets the elements, and nothing between them. `values` has the array's shape and dtype."""
    if record.gpu is None:
        Work(None, [(record, True)], lambda _: _copy_on_host(record.host_view(), values)).run()
    elif record.layout.size:
        _wait_for_importers(record)
        _upload(gpu_at(record.gpu), record, values)


def _upload(gpu: Gpu, record: ArrayRecord, values: HostArray) -> None:
    work, staged = _uploading(gpu, record, values)
    launch = work.with_host(_HOST_COPY).run()
    if staged.nbytes > _SMALL_UPLOAD:
        launch.sync()


def _uploading(gpu: Gpu, record: ArrayRecord, values: HostArray) -> tuple[Work, HostArray]:
    """The work, and the host memory that it reads."""
    layout, start = record.layout, record.pointer + record.layout.span[0]
    order = sorted(range(len(layout.shape)), key=lambda axis: -abs(layout.steps[axis]))
    backwards = tuple(axis for axis, step in enumerate(layout.steps) if step < 0)
    dense = np.ascontiguousarray(np.asarray(np.flip(values, backwards)).transpose(order))
    axes = [(layout.shape[axis], abs(layout.steps[axis])) for axis in order if layout.shape[axis] > 1]
    width = layout.dtype.itemsize
    while axes and axes[-1][1] == width:
        width *= axes.pop()[0]
    rows, pitch = axes.pop() if axes and width <= axes[-1][1] <= _MAX_PITCH else (1, width)

    def enqueue(stream: int) -> None:
        offsets = itertools.product(*([index * step for index in range(extent)] for extent, step in axes))
        for count, offset in enumerate(offsets):
            target, source = start + sum(offset), address_of(dense) + count * rows * width
            if rows == 1:
                gpu.driver.copy(target, source, width, stream)
            else:
                gpu.driver.upload_rows(target, pitch, source, width, rows, stream)

    # The driver stages pageable memory before it returns. The caller's own buffer might be pinned.
    dense = dense.copy() if dense.nbytes <= _SMALL_UPLOAD else dense
    return Work(gpu, [(record, True)], enqueue), dense


def copying(target: ArrayRecord, source: ArrayRecord) -> Work:
    """The arrays have one shape and dtype."""
    same_gpu = target.gpu is not None and target.gpu == source.gpu
    apart = abs(target.pointer - source.pointer) >= target.layout.span[1]
    if same_gpu and apart and target.layout.is_contiguous and source.layout.is_contiguous:
        return _span_copy(target, source)
    return Work(None, [(target, True), (source, False)], lambda _: write(target, read(source)))


def filling(record: ArrayRecord, element: HostArray) -> Work:
    layout = record.layout
    pattern = element.tobytes()
    if len(pattern) == 8 and pattern[:4] == pattern[4:]:
        pattern = pattern[:4]
    if record.gpu is None or len(pattern) == 8 or not layout.is_contiguous or not layout.size:
        return Work(None, [(record, True)], lambda _: _fill_from_host(record, element))
    gpu, count = gpu_at(record.gpu), layout.size * layout.dtype.itemsize // len(pattern)

    def ready(addresses: tuple[int, ...], scalars: object, stream: int) -> Ready:
        def enqueue() -> int:
            with gpu:
                gpu.driver.fill(addresses[0], pattern, count, stream)
            return 0

        return Ready(enqueue)

    work = Work(gpu, [(record, True)], lambda stream: gpu.driver.fill(record.pointer, pattern, count, stream))
    work.step = Step("filling an array", ready)
    return work


def _fill_from_host(record: ArrayRecord, element: HostArray) -> None:
    values = np.broadcast_to(element, record.layout.shape)
    if record.gpu is None or not values.size or not is_capturing_here(gpu := gpu_at(record.gpu)):
        write(record, values)
        return
    # A captured copy reads its source again at each replay.
    work, staged = _uploading(gpu, record, values)
    with gpu.lock:
        gpu.retention.pin([held(describe(staged.reshape(-1).view(np.uint8)))])
    work.run()
