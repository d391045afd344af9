"""Safe GPU kernels in Python."""

# ruff: noqa: E402  # The path has to be whole before the other imports.
from tilecc import _checkout

__path__ += _checkout.EXTRA_PATH

from tilecc.core.collection import without_collection as _without_collection

with _without_collection():  # These import most of the package.
    from tilecc import simt, tile

from tilecc.core.annotations import (
    Atomic,
    Const,
    DisjointSlice,
    Partition,
    Tensor,
    symbols,
)
from tilecc.core.dtypes import (
    DType,
    bf16,
    bool_,
    f4e2m1,
    f8e4m3,
    f8e5m2,
    f8e8m0,
    f16,
    f32,
    f64,
    i4,
    i8,
    i16,
    i32,
    i64,
    u4,
    u8,
    u16,
    u32,
    u64,
)
from tilecc.core.errors import (
    AliasError,
    BundleError,
    CompileError,
    ContractError,
    DeviceError,
    Error,
    KernelError,
    LaunchError,
    OutOfMemoryError,
    SafetyError,
)
from tilecc.core.language import common as _common
from tilecc.core.language.common import *  # noqa: F403
from tilecc.jit.bundles import Bundle, load
from tilecc.jit.guarantees import Distinct, Offsets
from tilecc.jit.kernel import CompiledKernel, Kernel
from tilecc.jit.planning import planned
from tilecc.jit.signature import partition
from tilecc.jit.tuning import autotune
from tilecc.runtime.arrays import Array
from tilecc.runtime.creation import (
    array,
    asarray,
    empty,
    empty_like,
    full,
    memory_info,
    ones,
    zeros,
    zeros_like,
)
from tilecc.runtime.device_info import DeviceInfo, device_info
from tilecc.runtime.devices import current_device
from tilecc.runtime.gradients import GradientWarning
from tilecc.runtime.graphs import Graph, graph
from tilecc.runtime.memory import synchronize
from tilecc.runtime.streams import Launch, Stream

__version__ = "0.1.0"

__all__ = [
    "AliasError", "Array", "Atomic", "Bundle", "BundleError", "CompileError", "CompiledKernel", "Const",
    "ContractError", "DType", "DeviceError", "DeviceInfo", "DisjointSlice", "Distinct", "Error",
    "GradientWarning", "Graph", "Kernel", "KernelError", "Launch", "LaunchError", "Offsets",
    "OutOfMemoryError", "Partition", "SafetyError", "Stream", "Tensor", "array", "asarray", "autotune",
    "bf16", "bool_", "current_device", "device_info", "empty", "empty_like", "f4e2m1", "f8e4m3", "f8e5m2",
    "f8e8m0", "f16", "f32", "f64", "full", "graph", "i4", "i8", "i16", "i32", "i64", "load", "memory_info",
    "ones", "partition", "planned", "simt", "symbols", "synchronize", "tile", "u4", "u8", "u16", "u32", "u64",
    "zeros", "zeros_like",
]  # fmt: skip
__all__ += _common.__all__
