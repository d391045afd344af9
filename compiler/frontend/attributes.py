"""Attributes and methods."""

import ast
import dataclasses
import enum
import inspect
from functools import partial, reduce
from math import prod
from types import FunctionType, ModuleType
from typing import Any

from tilecc.compiler.frontend import arrays, hints, numbers, operators, partitions, positions
from tilecc.compiler.frontend.calls import call
from tilecc.compiler.frontend.context import Context, handles
from tilecc.compiler.frontend.intrinsics.python import replace_fields
from tilecc.compiler.frontend.names import captured
from tilecc.compiler.frontend.values import (
    ArrayRef,
    Method,
    Range,
    Rejected,
    Value,
    describe,
    is_number,
    is_users,
)
from tilecc.core.dependencies import MISSING
from tilecc.core.dtypes import DType, i64
from tilecc.core.language.arrays import Atomic, Partition, Shared, Tile
from tilecc.core.language.stubs import Axes

_DTYPE_FACTS = ("name", "bits", "itemsize", "is_float", "is_integer", "is_signed", "limits")


@handles(ast.Attribute)
def attribute(cx: Context, node: ast.Attribute) -> Any:
    base, name = cx.evaluate(node.value), node.attr
    found = MISSING if name.startswith("__") else _attribute(cx, base, name)
    if found is MISSING:
        advice = hints.instead_of(name, cx.settings.track) if isinstance(base, ModuleType | Value) else ""
        raise Rejected("E0201", f"{describe(base)} has no attribute `{name}` in a kernel", advice)
    return found


def _attribute(cx: Context, base: Any, name: str) -> Any:
    if isinstance(base, ModuleType | type):
        value = cx.dependencies.read(base, "attribute", name)
        return value if value is MISSING else captured(cx, value, f"{base.__name__}.{name}")
    if isinstance(base, ArrayRef):
        return _of_array(cx, base, name)
    if isinstance(base, Axes):
        return positions.register(cx, getattr(base, name)) if name in ("x", "y", "z") else MISSING
    if isinstance(base, DType):
        if name == "limits" and base.is_float:
            raise Rejected("E0201", f"only integer types have `limits`, and this is {base}", "use `math.inf`")
        return getattr(base, name) if name in _DTYPE_FACTS else MISSING
    if isinstance(base, range | Range):
        return getattr(base, name) if name in ("start", "stop", "step") else MISSING
    if isinstance(base, tuple) and name in getattr(base, "_fields", ()):
        return getattr(base, name)
    if name in _data_fields(base):
        return captured(cx, getattr(base, name), name)
    if is_number(base) and (found := _of_number(cx, base, name)) is not MISSING:
        return found
    return _of_class(cx, base, name)


def _data_fields(base: Any) -> list[str]:
    if isinstance(base, enum.Enum):
        return ["name", "value"]
    if is_users(base) and dataclasses.is_dataclass(base):
        return [field.name for field in dataclasses.fields(base)]
    return []


def _of_class(cx: Context, base: Any, name: str) -> Any:
    """A method, property or constant of a NamedTuple, an enum or a frozen dataclass."""
    kind = type(base)
    if isinstance(base, tuple) and name == "_replace" and hasattr(kind, "_fields"):
        return Method(replace_fields, base)
    if isinstance(base, int) and name in ("bit_length", "bit_count"):
        return Method(getattr(int, name), base)
    if not is_users(base) or (member := cx.dependencies.read(kind, "attribute", name)) is MISSING:
        return MISSING
    if isinstance(member, property):
        return call(cx, member.fget, [base], {})
    if isinstance(inspect.getattr_static(kind, name, None), FunctionType):
        return Method(member, base)
    return captured(cx, member, name)


def _of_number(cx: Context, base: Any, name: str) -> Any:
    shape = base.shape if isinstance(base, Value) else ()
    dtype = numbers.type_of(base).settled
    facts = {"shape": shape, "ndim": len(shape), "size": prod(shape), "dtype": dtype}
    if name in facts:
        return facts[name]
    if name == "T":
        return call(cx, Tile.permute, [base, *reversed(range(len(shape)))], {}) if shape else base
    if name == "value" and dtype.is_integer and not shape:
        return base  # An IntEnum chosen at run time is its number.
    return Method(getattr(Tile, name), base) if name in vars(Tile) else MISSING


def _of_array(cx: Context, array: ArrayRef, name: str) -> Any:
    if name in ("shape", "size"):
        shape = tuple(arrays.extent(cx, array, axis) for axis in range(array.rank))
        one = Value(cx.constant(1, i64))
        return shape if name == "shape" else reduce(partial(operators.binary, cx, "mul"), shape, one)
    if name in ("ndim", "dtype"):
        return array.rank if name == "ndim" else array.dtype
    if name in ("index", "tile_shape", "mask"):
        partition = partitions.expect_partition(array, f"`.{name}`")
        if name == "index":
            return tuple(Value(partitions.index(cx, array.candidates[0], axis)) for axis in range(array.rank))
        return (partitions.mask if name == "mask" else partitions.tile_shape)(cx, partition)
    if name == "store" and "tensor" in array.ownerships:
        raise Rejected("E0401", "a Tensor cannot be written", "declare it as a Partition or a DisjointSlice")
    is_atomic = array.atomic_view or "atomic" in array.ownerships
    for owner in (Atomic, Partition, Shared) if is_atomic else (Partition, Atomic, Shared):
        if isinstance(method := getattr(owner, name, None), FunctionType):
            return Method(method, array)
    return MISSING
