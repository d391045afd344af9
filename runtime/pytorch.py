"""The parts of PyTorch that launches use. Nothing here imports PyTorch: whoever has a tensor already did."""

import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from typing import Any

from tilecc.core.dtypes import DTYPES, DType

_SPECIAL_NAMES = {
    "bf16": "bfloat16",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f8e8m0": "float8_e8m0fnu",
}
_DTYPE_NAMES = {each.name: _SPECIAL_NAMES.get(each.name) or each.numpy.name for each in DTYPES.values()}
_UNCHANGED = nullcontext()


def torch_dtype(dtype: DType) -> Any:
    return getattr(sys.modules["torch"], _DTYPE_NAMES[dtype.name])


def is_in_dynamo() -> bool:
    """Whether `torch.compile` is reading this code, in place of running it."""
    return False


# It reads this instead. `torch.compiler.is_dynamo_compiling` would need PyTorch imported, at every launch.
is_in_dynamo._torchdynamo_inline = lambda: True  # type: ignore[attr-defined]


def is_traced() -> bool:
    """That, or whether it runs on fake tensors, as for `torch.export` or a compiled backward pass."""
    return is_in_dynamo() or ("torch._dynamo" in sys.modules and pytorch().has_fake_tensors())


def metadata(tensor: Any) -> Hashable:
    """All that a launch looks at, but for the memory. It raises for a sparse or nested tensor."""
    place = tensor.is_cuda, tensor.get_device()
    return tensor.shape, tensor.stride(), tensor.dtype, place, tensor.is_neg(), tensor.requires_grad


class PyTorch:
    def __init__(self, module: Any) -> None:
        self.module = module
        self.dtypes = {torch_dtype(dtype): dtype for dtype in DTYPES.values()}
        self._streams: dict[tuple[int, int], Any] = {}
        self.plain_types = frozenset({module.Tensor, module.nn.Parameter})
        self.raw_stream: Callable[[int], int] = getattr(
            module._C, "_cuda_getCurrentRawStream", lambda gpu: module.cuda.current_stream(gpu).cuda_stream
        )
        self.bump_versions: Callable[[Sequence[Any]], None] = module._C._increment_version
        self.in_transform = getattr(module._C, "_are_functorch_transforms_active", bool)
        """Under `torch.func`, an op on a plain tensor gives a wrapper with no memory, or is refused."""

    def has_fake_tensors(self) -> bool:
        native = self.module._C
        return native._get_dispatch_mode(native._TorchDispatchModeKey.FAKE) is not None

    def needs_dispatcher(self, values: Sequence[Any]) -> bool:
        """Whether a mode, a transform, a tracer or a subclass of tensors would see an op on these."""
        native, tensor = self.module._C, self.module.Tensor
        has_mode = native._len_torch_dispatch_stack() or native._len_torch_function_stack()
        has_subclass = any(isinstance(each, tensor) for each in values if type(each) not in self.plain_types)
        return bool(has_mode or has_subclass or self.in_transform() or native._is_tracing())

    def outside_transforms(self) -> AbstractContextManager[Any]:
        return self.module._C._DisableFuncTorch() if self.in_transform() else _UNCHANGED

    def new_empty(self, like: Any, shape: tuple[int, ...], dtype: DType) -> Any:
        with self.outside_transforms():
            return like.new_empty(shape, dtype=torch_dtype(dtype))

    def record_stream(self, tensors: Sequence[Any], stream: Any) -> None:
        """Keeps the allocator from reusing their memory too early. It owns a storage that is `resizable`."""
        if self.in_transform():
            with self.outside_transforms():
                for tensor in tensors:
                    tensor.record_stream(stream)
        else:
            for tensor in tensors:
                tensor.record_stream(stream)

    def maker_of(self, tensor: Any) -> Callable[[], Any]:
        """Of new tensors like this one."""
        make = self.module.empty_strided
        return partial(make, tuple(tensor.shape), tensor.stride(), dtype=tensor.dtype, device=tensor.device)

    def guard(self, *tensors: Any) -> Callable[..., bool]:
        """A quick test of as many tensors. It holds only for the `metadata` of these, and only while autocast
        and `torch.func` are on or off as now. It is that of `torch.compile`, which minds other modes too."""
        try:
            guards = self.module._C._dynamo.guards.TensorGuards
        except AttributeError:
            expected = self._state(tensors)
            return lambda *others: self._state(others) == expected
        if len(set(map(id, tensors))) < len(tensors):  # It would refuse a repeat.
            singles = [*map(self.guard, tensors)]
            return lambda *others: all(map(operator.call, singles, others))
        return guards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None).check  # type: ignore[no-any-return]

    def _state(self, tensors: Sequence[Any]) -> list[Hashable]:
        return [self.module.is_autocast_enabled("cuda"), self.in_transform(), *map(metadata, tensors)]

    def current_stream(self, gpu: int, handle: int) -> Any:
        """PyTorch's object for its current stream, which has this handle. Making one is slow."""
        if (stream := self._streams.get((gpu, handle))) is None:
            stream = self._streams[gpu, handle] = self.module.cuda.current_stream(gpu)
        return stream

    def lasting_streams(self, gpu: int) -> list[int]:
        """Those that launches have run on, and the one that `torch.cuda.graph` captures by default.

        PyTorch never destroys its own. The id of an external stream, which may be gone, is its handle.
        """
        handles = [
            handle
            for (ordinal, handle), stream in list(self._streams.items())
            if ordinal == gpu and getattr(stream, "stream_id", None) != handle
        ]
        default = getattr(getattr(self.module.cuda, "graph", None), "default_capture_stream", None)
        return [*handles, default.cuda_stream] if default and default.device_index == gpu else handles


def uses_gpu() -> bool:
    cuda = sys.modules.get("torch.cuda")
    return cuda is not None and hasattr(cuda, "is_initialized") and cuda.is_initialized()


def stream_to_follow(gpu: int) -> int:
    """Following PyTorch even with none of its tensors lets `torch.cuda.graph` capture any launch."""
    return pytorch().raw_stream(gpu) if uses_gpu() else 0


@cache
def pytorch() -> PyTorch:
    return PyTorch(sys.modules["torch"])
