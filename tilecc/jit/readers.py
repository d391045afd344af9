"""How generated code reads each type of argument. In a snippet, `{x}` is the value and `{n}` its number."""

import sys
from types import FunctionType
from typing import Any, NamedTuple

from tilecc.core.dtypes import DType
from tilecc.jit.checked import Checked
from tilecc.jit.signature import Partitioned
from tilecc.runtime.arrays import Array
from tilecc.runtime.pytorch import pytorch


class Reader(NamedTuple):
    address: str
    metadata: tuple[str, ...]
    """All else that the checks look at. For a tensor that is left to the script's guard, which is quicker."""
    is_ready: str
    """Whether a launch on the stream `on` has nothing to wait for, and the memory will outlast it."""


_RECORD = "record{n}.layout", "record{n}.gpu", "record{n}.readonly"

TENSOR = Reader(
    "address_of({x})",
    (),
    # A storage can shrink and get its old address again, so its size is asked for at every launch.
    "((storage := storage{n}()) is not None and start_of(storage) == start{n}"
    " and len(storage) >= needed{n} or script.adopt(packed, {n}, {x}))",
)
OWN = Reader(
    "(record{n} := {x}._tilecc_record).pointer",
    _RECORD,
    "(storage := record{n}.storage) is not None and on in (users := storage.allocation.users)"
    " and (len(users) == 1 or not script.writes[{n}])",
)
BORROWED = Reader("(record{n} := describe({x})).pointer", _RECORD, "False")


def unpartitioned(value: Any) -> Any:
    return value.array if type(value) is Partitioned else value


def reader_of(array: Any) -> Reader | None:
    """None where reading has side effects, as asking for a DLPack capsule has."""
    if isinstance(array, Array | Checked):
        return OWN
    if isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ())):
        return TENSOR if type(array) in pytorch().plain_types else BORROWED
    return BORROWED if isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ())) else None


def token_of(kind: type) -> str:
    """Among values of one type, equal only for those that a kernel cannot tell apart."""
    if kind in (int, bool, str, DType, FunctionType):
        return "{x}"
    return "{x} or token({x})" if kind is float else "token({x})"
