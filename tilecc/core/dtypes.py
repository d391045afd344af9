"""The element types of arrays, tiles and scalars."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

Kind = Literal["bool", "signed", "unsigned", "float"]

_ML_DTYPES = {
    "bf16": "bfloat16",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f8e8m0": "float8_e8m0fnu",
}
F8_LARGEST = {"f8e4m3": 448.0, "f8e5m2": 57344.0}


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """An element type. Calling one casts a value to it."""

    name: str
    kind: Kind
    bits: int

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return dtype_named, (self.name,)

    def __call__(self, value: Any) -> Any:
        return cast(np.asarray(value), self)[()]

    @property
    def itemsize(self) -> int:
        return max(self.bits // 8, 1)

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_integer(self) -> bool:
        return self.kind in ("signed", "unsigned")

    @property
    def is_signed(self) -> bool:
        return self.kind == "signed"

    @property
    def limits(self) -> tuple[int, int]:
        """The least and greatest value of an integer or bool type."""
        if self.is_signed:
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        return 0, (1 << self.bits) - 1

    def holds(self, other: "DType") -> bool:
        """Whether both are integer or bool types, and every value of `other` is one of this type."""
        if self.is_float or other.is_float:
            return False
        return self.limits[0] <= other.limits[0] and other.limits[1] <= self.limits[1]

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self.kind == "bool":
            return np.dtype(np.bool_)
        if self.name not in _ML_DTYPES:
            return np.dtype(f"{self.name[0]}{self.itemsize}")
        import ml_dtypes  # Late, as importing it can take a second.

        scalar: type[np.generic] = getattr(ml_dtypes, _ML_DTYPES[self.name])
        return np.dtype(scalar)


bool_ = DType("bool", "bool", 1)
i8, i16, i32, i64 = (DType(f"i{bits}", "signed", bits) for bits in (8, 16, 32, 64))
u8, u16, u32, u64 = (DType(f"u{bits}", "unsigned", bits) for bits in (8, 16, 32, 64))
f16, f32, f64 = (DType(f"f{bits}", "float", bits) for bits in (16, 32, 64))
bf16 = DType("bf16", "float", 16)
f8e4m3 = DType("f8e4m3", "float", 8)
f8e5m2 = DType("f8e5m2", "float", 8)
f8e8m0 = DType("f8e8m0", "float", 8)
"""A scale: a power of two from 2^-127 to 2^127, or NaN. It is stored and cast, and computes as an f32."""

DTYPES = {
    dtype.name: dtype
    for dtype in (bool_, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, f8e4m3, f8e5m2, f8e8m0)
}
_BY_NUMPY = {dtype.numpy: dtype for dtype in DTYPES.values() if dtype.name not in _ML_DTYPES}
_BY_ML_NAME = {ml_name: DTYPES[name] for name, ml_name in _ML_DTYPES.items()}


@dataclass(frozen=True, repr=False)
class PackedKind:
    """A type of number narrower than a byte, which exists only packed in integers."""

    name: str
    bits: int
    limits: tuple[int, int]

    def __repr__(self) -> str:
        return self.name


i4, u4 = PackedKind("i4", 4, (-8, 7)), PackedKind("u4", 4, (0, 15))
f4e2m1 = PackedKind("f4e2m1", 4, (-6, 6))
PACKED_KINDS = {kind.name: kind for kind in (i4, u4, f4e2m1)}
E2M1_SIZES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
"""By the low three bits of a code. The fourth is the sign."""


def dtype_named(name: str) -> DType:
    return DTYPES[name]


def from_numpy(dtype: np.dtype[Any]) -> DType | None:
    """The matching dtype, or None where kernels cannot hold such values."""
    return _BY_NUMPY.get(dtype) or _BY_ML_NAME.get(dtype.name)


def unsigned_of(bits: int) -> DType:
    return DTYPES[f"u{bits}"]


def cast(values: np.ndarray[Any, Any], to: DType) -> np.ndarray[Any, Any]:
    """Convert by the language's rules, which differ from NumPy's at NaN and past a type's range."""
    if values.dtype == to.numpy:
        return values
    source = from_numpy(values.dtype)
    if source is None:
        raise TypeError(f"cannot cast {values.dtype} to {to}")
    with np.errstate(all="ignore"):
        if to is bool_:
            return np.asarray(values.astype(np.float64) != 0)
        if to.is_integer:
            return _saturate(values.astype(np.float64), to) if source.is_float else values.astype(to.numpy)
        if to.bits >= 32:
            return (values.astype(np.float32) if source.bits < 32 else values).astype(to.numpy)
        single = (
            _round_to_odd(values) if source.bits >= 32 and source is not f32 else values.astype(np.float32)
        )
        if to is f8e8m0:
            return _to_e8m0(single)
        if to.bits == 8:
            largest = np.float32(F8_LARGEST[to.name])
            single = np.asarray(np.clip(single, -largest, largest))
        return single.astype(to.numpy)


def _to_e8m0(values: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """The nearest power, and of two the greater. What is not positive, or rounds past the last, is NaN."""
    bits = values.view(np.uint32).astype(np.int64)
    codes = np.where(bits < 0x600000, 0, bits + 0x400000 >> 23)
    return np.where((bits == 0) | (codes > 255), 255, codes).astype(np.uint8).view(f8e8m0.numpy)


def _saturate(values: np.ndarray[Any, Any], to: DType) -> np.ndarray[Any, Any]:
    low, high = to.limits
    above = values >= float(high + 1)
    inside = np.where(above | np.isnan(values), 0, np.maximum(values, low)).astype(to.numpy)
    return np.where(above, to.numpy.type(high), inside)


def _round_to_odd(values: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """To f32, such that a second rounding to a narrower float gives what a single one would."""
    if values.dtype.kind in "iu" and values.itemsize == 8:
        # What an f64 cannot hold of a large integer is kept as one sticky bit.
        sticky = (values >> 11 | (values & 2047 != 0)) << 11
        values = np.where(abs(values.astype(np.float64)) < 2**53, values, sticky)
    exact = values.astype(np.float64)
    nearest = exact.astype(np.float32)
    towards = np.where(exact > nearest, np.inf, -np.inf).astype(np.float32)
    even = nearest.view(np.uint32) & 1 == 0
    return np.where(even & (exact != nearest) & ~np.isnan(nearest), np.nextafter(nearest, towards), nearest)
