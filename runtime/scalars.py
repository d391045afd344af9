"""Run-time scalar arguments, and the `tc.require` conditions over them and the shapes."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilecc.core import dtypes
from tilecc.core.dtypes import DType
from tilecc.core.elementwise import FUNCTIONS
from tilecc.core.errors import ContractError
from tilecc.core.limits import VECTOR_BYTES
from tilecc.core.manifest import Expression, Manifest, SizedArray
from tilecc.runtime.records import HostArray, Layout

_LONGEST_SHOWN_BITS = 128


def natural_dtype(value: Any) -> DType | None:
    """The dtype that a scalar has by itself, or None if it is no scalar."""
    if isinstance(value, np.generic):
        return dtypes.from_numpy(value.dtype)
    if isinstance(value, bool):
        return dtypes.bool_
    if isinstance(value, numbers.Real):
        return dtypes.i64 if isinstance(value, numbers.Integral) else dtypes.f32
    return None


def convert_scalar(subject: str, value: Any, dtype: DType) -> Any:
    """The value as a NumPy scalar of `dtype`. Only floats may round. `subject` names it in an error."""
    given = natural_dtype(value)
    if given is None or (given.is_float and not dtype.is_float):
        raise ContractError(f"{subject} must be a scalar of {dtype}, not {type(value).__name__}")
    try:
        if dtype.is_float:
            return np.float64(value) if dtype is dtypes.f64 else dtype(float(value))
        if dtype.limits[0] <= int(value) <= dtype.limits[1]:
            return dtype.numpy.type(int(value))
    except OverflowError:
        pass
    shown = value if int(value).bit_length() <= _LONGEST_SHOWN_BITS else "a huge number"
    raise ContractError(f"{subject} is {shown}, which does not fit {dtype}")


def reads_scalars(expression: Expression) -> bool:
    return expression[0] == "scalar" or any(
        isinstance(part, tuple) and reads_scalars(part) for part in expression[1:]
    )


@dataclass(frozen=True)
class LaunchValues:
    """What a requirement may refer to. It is evaluated in the language's arithmetic, so integers wrap."""

    layouts: Mapping[str, Layout]
    grid: tuple[int, ...]
    scalars: Mapping[str, Any]

    def check(self, manifest: Manifest, over_scalars: bool) -> None:
        for requirement in manifest.requirements:
            condition = requirement.condition
            if reads_scalars(condition) == over_scalars and not self._evaluate(condition):
                found = ", ".join(dict.fromkeys(self._mentions(condition)))
                raise ContractError(
                    f"`{manifest.name}` requires `{requirement.text}` (line {requirement.line})"
                    + (f", but {found}" if found else "")
                )

    def shared_bytes(self, manifest: Manifest, limit: int, device: str) -> int:
        """What a block takes in all, which must fit the limit of this device."""
        total = manifest.shared_bytes
        for array in manifest.sized_arrays:
            sizes = [int(self._evaluate(size)) for size in array.sizes]
            total += -total % VECTOR_BYTES + array.unit_bytes * math.prod(sizes)
            if min(sizes) < 0:
                raise self._misfit(manifest, array, f"has the size {min(sizes)}")
            if total > limit:
                fault = f"brings a block's shared memory to {total:,} bytes, and {device} has {limit:,}"
                raise self._misfit(manifest, array, fault)
        return total

    def _misfit(self, manifest: Manifest, array: SizedArray, fault: str) -> ContractError:
        found = ", ".join(dict.fromkeys(text for size in array.sizes for text in self._mentions(size)))
        return ContractError(f"with {found}, `{array.name}` of `{manifest.name}` {fault}")

    def _evaluate(self, expression: Expression) -> HostArray:
        match expression:
            case ("extent", array, axis):
                return np.asarray(self.layouts[array].shape[axis], np.int64)
            case ("scalar", name):
                return np.asarray(self.scalars[name])
            case ("grid", axis):
                return np.asarray(self.grid[axis] if axis < len(self.grid) else 1, np.int64)
            case ("constant", value, dtype):
                return np.asarray(value, dtypes.dtype_named(dtype).numpy)
            case ("cast", dtype, operand):
                return np.asarray(dtypes.cast(self._evaluate(operand), dtypes.dtype_named(dtype)))
            case ("apply", function, *operands) if function in FUNCTIONS:
                values = [self._evaluate(operand) for operand in operands]
                common = dtypes.from_numpy(values[-1].dtype)
                assert common is not None
                return np.asarray(FUNCTIONS[function].evaluate(common, *values))
        raise ContractError(f"the manifest holds an unknown requirement, {expression!r}")

    def _mentions(self, expression: Expression) -> list[str]:
        match expression:
            case ("extent", array, axis):
                return [f"{array}.shape[{axis}] = {self._evaluate(expression)}"]
            case ("scalar", name):
                return [f"{name} = {self._evaluate(expression)}"]
            case ("grid", _):
                return [f"the grid is {self.grid}"]
        return [text for part in expression if isinstance(part, tuple) for text in self._mentions(part)]
