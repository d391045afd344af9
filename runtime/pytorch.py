"""PyTorch tensors, read directly. Nothing here imports PyTorch: whoever has a tensor already did."""

import sys
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from tilecc.core.dtypes import DTYPES, DType
from tilecc.core.errors import ContractError
from tilecc.runtime.records import ArrayRecord, Layout

_SPECIAL_NAMES = {"bf16": "bfloat16", "f8e4m3": "float8_e4m3fn", "f8e5m2": "float8_e5m2"}


def _dtype_name(dtype: DType) -> str:
    return _SPECIAL_NAMES.get(dtype.name) or dtype.numpy.name


@lru_cache(maxsize=1024)
def _layout(shape: Sequence[int], strides: tuple[int, ...], dtype: DType) -> Layout:
    return Layout(tuple(shape), tuple(stride * dtype.itemsize for stride in strides), dtype)


@lru_cache(maxsize=1024)
def _reach(layout: Layout) -> int:
    return layout.span[1]


def missing_memory(tensor: Any, pointer: int, layout: Layout) -> str | None:
    """Why some of the tensor's elements have no memory behind them, if that is so."""
    if not (reach := _reach(layout)):
        return None
    start = tensor.storage_offset() * layout.dtype.itemsize
    if start + reach > tensor.untyped_storage().nbytes():
        return "reaches past its storage, which has been shrunk or freed; restore that first"
    if pointer in (0, start):  # A view adds its offset even to a null pointer.
        return "has no memory; under `torch.compile`, call it through `tilecc.torch`"
    return None


class Snapshot(NamedTuple):
    """An alias that shares a tensor's storage and version counter, but does not follow `set_`."""

    tensor: Any
    pointer: int


class PyTorch:
    def __init__(self, module: Any) -> None:
        self.module = module
        self.dtype_for = {dtype: getattr(module, _dtype_name(dtype)) for dtype in DTYPES.values()}
        self._dtypes = {theirs: ours for ours, theirs in self.dtype_for.items()}
        self._streams: dict[tuple[int, int], Any] = {}
        self.plain_types = frozenset({module.Tensor, module.nn.Parameter})
        self.raw_stream: Callable[[int], int] = getattr(
            module._C, "_cuda_getCurrentRawStream", lambda gpu: module.cuda.current_stream(gpu).cuda_stream
        )
        self.bump_versions: Callable[[Sequence[Any]], None] = module._C._increment_version

    def read(self, tensor: Any) -> ArrayRecord:
        if (dtype := self._dtypes.get(tensor.dtype)) is None:
            raise ContractError(f"has dtype {tensor.dtype}, which kernels cannot hold")
        if tensor.layout is not self.module.strided or tensor.is_nested:
            raise ContractError("is a sparse or nested tensor; pass a dense one")
        if not (tensor.is_cuda or tensor.is_cpu):
            raise ContractError(f"lies on the `{tensor.device}` device, not the CPU or a CUDA GPU")
        if tensor.is_neg():
            raise ContractError("is negated lazily; pass `tensor.resolve_neg()`")
        pointer, layout = tensor.data_ptr(), _layout(tensor.shape, tensor.stride(), dtype)
        if reason := missing_memory(tensor, pointer, layout):
            raise ContractError(reason)
        gpu = tensor.get_device() if tensor.is_cuda else None
        return ArrayRecord(pointer, layout, gpu, "torch", Snapshot(tensor.detach(), pointer))

    def current_stream(self, gpu: int, handle: int) -> Any:
        """PyTorch's object for its current stream, which has this handle. Making one is slow."""
        if (stream := self._streams.get((gpu, handle))) is None:
            stream = self._streams[gpu, handle] = self.module.cuda.current_stream(gpu)
        return stream

    def owns_memory(self, tensor: Any) -> bool:
        """PyTorch's allocator does, so `record_stream` keeps it from being reused too early."""
        return bool(tensor.untyped_storage().resizable())


def check_unmoved(records: Sequence[ArrayRecord]) -> None:
    """Resizing a tensor frees the memory that an earlier record of it points to."""
    for record in records:
        if record.framework == "torch" and record.owner.tensor.data_ptr() != record.owner.pointer:
            raise ContractError(
                f"a tensor of shape {record.layout.shape} has been resized since a graph or a view was made "
                "of it; make that again"
            )


def mark_written(records: Sequence[ArrayRecord]) -> None:
    if records:
        pytorch().bump_versions([record.owner.tensor for record in records])


def uses_gpu() -> bool:
    cuda = sys.modules.get("torch.cuda")
    return cuda is not None and hasattr(cuda, "is_initialized") and cuda.is_initialized()


@cache
def pytorch() -> PyTorch:
    return PyTorch(sys.modules["torch"])
