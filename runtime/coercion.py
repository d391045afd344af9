"""Reads the shapes, dtypes and plain values that users give to the array functions."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilecc.core import dtypes
from tilecc.core.dtypes import DType
from tilecc.core.errors import ContractError
from tilecc.runtime.records import HostArray
from tilecc.runtime.scalars import convert_scalar, natural_dtype

Shape = int | Sequence[int]


def as_shape(shape: Shape) -> tuple[int, ...]:
    extents = shape if isinstance(shape, tuple | list | range | np.ndarray) else (shape,)
    return tuple(map(operator.index, extents))


def as_dtype(dtype: Any) -> DType:
    """A dtype of tilecc or NumPy, or the name of one. None is f32, the default."""
    if isinstance(dtype, DType) or dtype is None:
        return dtype or dtypes.f32
    try:
        found = dtypes.DTYPES.get(dtype) or dtypes.from_numpy(np.dtype(dtype))
    except TypeError:
        found = None
    if found is None:
        raise ContractError(f"{dtype!r} is not a dtype that kernels can hold; use one such as tc.f32")
    return found


def as_element(value: Any, dtype: DType) -> HostArray:
    """One number, cast to `dtype`. A Python integer must fit, as a literal in a kernel must."""
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if natural_dtype(value) is None:
        raise ContractError(f"the value must be a number, not {type(value).__name__}")
    if isinstance(value, int) and dtype is not dtypes.bool_:
        value = convert_scalar("the value", value, dtype)
    return np.asarray(dtype(value))


def as_source(values: Any, dtype: DType | None) -> Any:
    """Something to copy from into an array of `dtype`: Python's values become a NumPy array."""
    if isinstance(values, Sequence | int | float | np.generic):
        array = np.asarray(values)
        if dtype and dtype.is_integer and array.dtype.kind in "iu" and not isinstance(values, np.generic):
            for extreme in (array.min(initial=0), array.max(initial=0)):
                convert_scalar("an element", extreme, dtype)
        return array
    if isinstance(values, np.ndarray) and not values.dtype.isnative:
        return values.byteswap().view(values.dtype.newbyteorder())
    return values
