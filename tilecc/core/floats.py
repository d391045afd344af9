"""The exact float operations whose bits NumPy leaves to the host, or which it lacks."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

Values = np.ndarray[Any, Any]


def canonical(values: Values) -> Values:
    """With each NaN as the one that arithmetic gives: every bit set but the sign."""
    if values.dtype.kind in "biu" or not (is_nan := np.isnan(values)).any():
        return values
    bits = np.dtype(f"u{values.itemsize}")
    has_sign = values.dtype.name != "float8_e8m0fnu"
    return np.where(is_nan, bits.type(np.iinfo(bits).max >> has_sign), values.view(bits)).view(values.dtype)


def round_to_tf32(values: Values) -> Values:
    """Of f32s, with ties away from zero."""
    rounded = (values.view(np.uint32) + np.uint32(0x1000)) & np.uint32(0xFFFFE000)
    return np.where(np.isfinite(values), rounded.view(np.float32), canonical(values))


@dataclass(frozen=True)
class Extremum:
    """A ufunc's three forms of `minimum` or `maximum`, with -0.0 below 0.0."""

    value: np.ufunc
    sign: np.ufunc
    """Gives the result's sign bit from the operands'."""

    def __call__(self, a: Values, b: Values) -> Values:
        return self._by("__call__", (a, b))

    def reduce(self, values: Values, axis: int = 0, dtype: Any = None, keepdims: bool = False) -> Values:
        return self._by("reduce", (values,), axis=axis, keepdims=keepdims)

    def accumulate(self, values: Values, axis: int = 0, dtype: Any = None) -> Values:
        return self._by("accumulate", (values,), axis=axis)

    def _by(self, method: str, operands: tuple[Values, ...], **options: Any) -> Values:
        result = np.asarray(getattr(self.value, method)(*operands, **options))
        if result.dtype.kind in "biu" or not (is_zero := result == 0).any():
            return result
        is_negative = getattr(self.sign, method)(*map(np.signbit, operands), **options)
        return np.where(is_zero, np.where(is_negative, -0.0, 0.0).astype(result.dtype), result)


minimum, maximum = Extremum(np.minimum, np.logical_or), Extremum(np.maximum, np.logical_and)


def multiply_add(a: Values, b: Values, c: Values) -> Values:
    """`a * b + c` as f64s which, cast to the operands' dtype or a narrower one, are rounded just once."""
    if a.itemsize < 8:
        return _sum_to_odd(a.astype(np.float64) * b, c.astype(np.float64))  # The product is exact.
    a, b, c = np.broadcast_arrays(a, b, c)
    # Boldo and Melquiond, 2008. It holds while no step overflows or underflows.
    product, product_error = _product_and_error(a, b)
    total, total_error = _sum_and_error(c, product)
    rest = _sum_to_odd(total_error, product_error)
    result = np.where(rest == 0, total, total + rest)
    is_real = np.isfinite(a) & np.isfinite(b)
    is_trivial = ~is_real | ~np.isfinite(c) | (a == 0) | (b == 0)
    result = np.where(is_trivial, np.where(is_real & np.isinf(c), c, product + c), result)
    is_extreme = ~is_trivial & (np.abs([np.frexp(x)[1] for x in (a, b, c)]).max(axis=0) > 400)
    result[is_extreme] = list(map(_multiply_add_fractions, a[is_extreme], b[is_extreme], c[is_extreme]))
    return result


def nearest_double(number: Fraction) -> float:
    try:
        return float(number)
    except OverflowError:
        return np.inf if number > 0 else -np.inf


def _multiply_add_fractions(a: float, b: float, c: float) -> float:
    return nearest_double(Fraction(a) * Fraction(b) + Fraction(c))


def _sum_and_error(a: Values, b: Values) -> tuple[Values, Values]:
    total = a + b
    added = total - a
    return total, (a - (total - added)) + (b - added)


def _sum_to_odd(a: Values, b: Values) -> Values:
    """An inexact sum takes the neighbour whose last bit is set, which no later rounding takes for a tie."""
    total, error = map(np.asarray, _sum_and_error(a, b))
    if not (is_inexact := abs(error) > 0).any():
        return total
    towards_zero = total.view(np.int64) - (is_inexact & ((error < 0) != (total < 0)))
    return np.asarray(towards_zero | is_inexact).view(np.float64)


def _product_and_error(a: Values, b: Values) -> tuple[Values, Values]:
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(values: Values) -> tuple[Values, Values]:
    """Two f64s of at most 26 bits each, whose products are therefore exact (Dekker, 1971)."""
    scaled = values * (2.0**27 + 1)
    high = scaled - (scaled - values)
    return high, values - high
