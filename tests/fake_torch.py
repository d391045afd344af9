"""As much of PyTorch's CUDA side as a launch touches, over the fake driver's memory."""

import copy
import ctypes
import sys
from types import ModuleType, SimpleNamespace

import numpy as np

_DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64"


class Storage(SimpleNamespace):
    def data_ptr(self):
        return self.pointer

    def nbytes(self):
        return self.size

    __len__ = nbytes


class Tensor:
    """A vector of f32."""

    dtype, layout, is_nested, is_cuda = "float32", "strided", False, True
    device = "cuda:0"
    is_cpu, negated, requires_grad, step, offset = False, False, False, 1, 0

    def __init__(self, storage, length):
        self.storage, self.shape = storage, (length,)

    def data_ptr(self):
        return self.storage.pointer + 4 * self.offset

    def stride(self):
        return (self.step,)

    def storage_offset(self):
        return self.offset

    def get_device(self):
        return 0

    def is_neg(self):
        return self.negated

    def is_floating_point(self):
        return True

    def detach(self):
        return copy.copy(self)

    def new_empty(self, shape, dtype):
        return sys.modules["torch"].empty_strided(shape, (1,), dtype=dtype, device=self.device)

    def untyped_storage(self):
        return self.storage

    def record_stream(self, stream):
        self.storage.streams.add(stream)

    def values(self):
        return np.frombuffer(ctypes.string_at(self.data_ptr(), 4 * self.shape[0]), np.float32)


def make_torch(driver):
    """Gives the module. Its `stream` is the current one, and `tensor(values)` makes a tensor."""
    torch = ModuleType("torch")
    vars(torch).update(
        {
            name: name
            for name in (*_DTYPES.split(), "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu", "strided")
        }
    )

    def bump(tensors):
        for each in tensors:
            each.storage.version += 1

    def tensor(values, owned=True):
        data = np.float32(values).tobytes()
        pointer = driver.allocate_unpooled(len(data))
        ctypes.memmove(pointer, data, len(data))
        storage = Storage(pointer=pointer, version=0, streams=set(), resizable=lambda: owned)
        storage.size = len(data)
        return Tensor(storage, len(values))

    torch.stream, torch.Tensor, torch.tensor = 0, Tensor, tensor
    torch.empty_strided = lambda shape, strides, dtype, device: tensor([np.nan] * shape[0])
    torch.is_recording = True
    torch.is_grad_enabled, torch.is_autocast_enabled = lambda: torch.is_recording, lambda device: False
    torch.UntypedStorage = Storage
    torch.nn = SimpleNamespace(Parameter=Tensor)
    torch.cuda = SimpleNamespace(current_stream=lambda gpu: torch.stream, current_device=lambda: 0)
    torch._C = SimpleNamespace(_cuda_getCurrentRawStream=lambda gpu: torch.stream, _increment_version=bump)
    torch._C._TorchDispatchModeKey, torch._C._get_dispatch_mode = SimpleNamespace(FAKE=0), lambda key: None
    return torch
