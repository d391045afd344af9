"""DLPack capsules, read and made."""

import ctypes
from typing import Any

from tilecc.core.dtypes import DTYPES, DType
from tilecc.core.errors import ContractError
from tilecc.runtime.records import ArrayRecord, Layout, bits_at
from tilecc.runtime.streams import LEGACY_STREAM

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
_READ_ONLY, _IS_COPIED = 1, 2
_VERSIONED = b"dltensor_versioned"
_SPECIAL_CODES = {"bf16": 4, "f8e4m3": 10, "f8e5m2": 12, "f8e8m0": 14}
_KIND_CODES = {"signed": 0, "unsigned": 1, "float": 2, "bool": 6}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _code(dtype: DType) -> int:
    return _SPECIAL_CODES.get(dtype.name, _KIND_CODES[dtype.kind])


_DTYPES = {(_code(dtype), 8 * dtype.itemsize, 1): dtype for dtype in DTYPES.values()}


def _open(capsule: Any) -> tuple[_Tensor, int]:
    """The capsule's tensor, in place, and its flags."""
    name = _capsule_name(capsule)
    if name == b"dltensor":
        return _Tensor.from_address(_capsule_pointer(capsule, name)), 0
    if name == _VERSIONED:
        managed = _Versioned.from_address(_capsule_pointer(capsule, name))
        if managed.major == 1:
            return managed.tensor, managed.flags
    raise ContractError("gave a DLPack capsule that is used up or of an unknown version")


def _request(value: Any, stream: int | None) -> tuple[Any, bool]:
    """A capsule, and whether the producer refused to share its memory. Not all of them flag a copy."""
    is_copy = False
    try:
        return value.__dlpack__(stream=stream, max_version=(1, 1), copy=False), False
    except TypeError:
        pass  # It predates a keyword.
    except (BufferError, ValueError):
        is_copy = True
    try:
        return value.__dlpack__(stream=stream, max_version=(1, 1)), is_copy
    except TypeError:
        return value.__dlpack__(stream=stream), is_copy


def read(value: Any) -> ArrayRecord:
    """The capsule is kept, not consumed, so its own destructor releases the memory."""
    device_type, ordinal = value.__dlpack_device__()
    if device_type not in (CPU, CUDA, CUDA_HOST, CUDA_MANAGED):
        raise ContractError(f"lies on a device of DLPack type {int(device_type)}, not the CPU or a CUDA GPU")
    on_gpu = device_type in (CUDA, CUDA_MANAGED)
    stream = LEGACY_STREAM if on_gpu else None
    capsule, is_copy = _request(value, stream)
    tensor, flags = _open(capsule)
    if (dtype := _DTYPES.get((tensor.code, tensor.bits, tensor.lanes))) is None:
        raise ContractError(f"has a dtype that kernels cannot hold (DLPack code {tensor.code})")
    layout = Layout.row_major(tuple(tensor.shape[: tensor.ndim]), dtype)
    if tensor.strides:
        # CuPy divides a negative step as unsigned, so its stride is only right modulo 2**64 bytes.
        steps = (ctypes.c_int64(n * dtype.itemsize).value for n in tensor.strides[: tensor.ndim])
        layout = layout._replace(steps=tuple(steps))
    return ArrayRecord(
        (tensor.data or 0) + tensor.byte_offset,
        layout,
        int(ordinal) if on_gpu else None,
        "other",
        (value, capsule),
        # What is written to a copy would be lost.
        readonly=is_copy or bool(flags & (_READ_ONLY | _IS_COPIED)),
        producer=0 if on_gpu else None,
    )


def write(record: ArrayRecord, max_version: tuple[int, int] | None, is_copy: bool) -> Any:
    """NumPy makes the capsule, since its deleter is C code that may run on any thread, even at exit.
    Only the device, the dtype and the flags are then corrected."""
    dtype = record.layout.dtype
    versioned = {"max_version": max_version} if max_version else {}
    capsule = bits_at(record.pointer, record.layout, record, record.readonly).__dlpack__(**versioned)  # type: ignore[arg-type]
    tensor, _ = _open(capsule)
    tensor.code = _code(dtype)
    if is_copy and _capsule_name(capsule) == _VERSIONED:
        _Versioned.from_address(_capsule_pointer(capsule, _VERSIONED)).flags |= _IS_COPIED
    if record.gpu is not None:
        tensor.device_type, tensor.device_id = CUDA, record.gpu
        if not record.layout.size:
            tensor.data = None
    return capsule
