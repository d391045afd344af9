"""Every elementwise function: one row serves typing, constant folding, interpreting and emitting."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilecc.core import dtypes
from tilecc.core.dtypes import DType, Kind

Values = np.ndarray[Any, Any]

FLOATS: frozenset[Kind] = frozenset({"float"})
INTEGERS: frozenset[Kind] = frozenset({"signed", "unsigned"})
NUMBERS = FLOATS | INTEGERS
BITS: frozenset[Kind] = INTEGERS | {"bool"}
ANY = FLOATS | BITS


@dataclass(frozen=True)
class Function:
    """All operands share one dtype, but for the condition of `select`. Floats under 32 bits are computed
    in f32 and rounded once."""

    name: str
    arity: int
    accepts: frozenset[Kind]
    reference: Callable[..., Any]
    is_predicate: bool = False

    def result_dtype(self, operand: DType) -> DType:
        return dtypes.bool_ if self.is_predicate else operand

    def evaluate(self, dtype: DType, *operands: Values) -> Values:
        if dtype.is_float and dtype.bits < 32 and self.name != "select":
            operands = tuple(operand.astype(np.float32) for operand in operands)
        with np.errstate(all="ignore"):
            return dtypes.cast(np.asarray(self.reference(*operands)), self.result_dtype(dtype))


def _in_double(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*(operand.astype(np.float64) for operand in operands))


def _from_math(function: Callable[..., float], on_error: Callable[..., float] = lambda *_: math.nan) -> Any:
    """Python raises where C gives NaN or infinity."""

    def total(*operands: float) -> float:
        try:
            return function(*operands)
        except (ValueError, OverflowError):
            return on_error(*operands)

    return _in_double(np.vectorize(total, otypes=[np.float64]))


def _halves(values: Values) -> tuple[Values, Values]:
    """Two f64s of at most 26 bits each, whose products are therefore exact (Dekker, 1971)."""
    scaled = values * (2.0**27 + 1)
    high = scaled - (scaled - values)
    return high, values - high


def _fused(a: Values, b: Values, c: Values) -> Values:
    """An f64 holds the product of narrower floats. Of f64s, what each step rounds away is added back."""
    if a.itemsize < 8:
        return np.asarray(a.astype(np.float64) * b + c)
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    lost = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    total = product + c
    added = total - product
    lost = lost + ((product - (total - added)) + (c - added))
    return np.asarray(np.where(np.isfinite(lost) & (lost != 0), total + lost, total))


def _unsigned(values: Values) -> Values:
    return values.view(f"u{values.itemsize}")


def _leading_zeros(values: Values) -> Values:
    smeared = _unsigned(values)
    for shift in (1, 2, 4, 8, 16, 32):
        smeared = smeared | smeared >> shift
    return np.asarray(8 * values.itemsize - np.bitwise_count(smeared))


def _high_product(a: Values, b: Values) -> Values:
    return np.asarray(a.astype(object) * b.astype(object) >> 8 * a.itemsize).astype(a.dtype)


# Integer `floordiv` and `mod` follow Python and give 0 for a zero divisor. A shift count is read as
# unsigned, and one of the width or more gives 0 or -1. `min` and `max` return a NaN operand.
FUNCTIONS = {
    function.name: function
    for function in (
        Function("add", 2, NUMBERS, np.add),
        Function("sub", 2, NUMBERS, np.subtract),
        Function("mul", 2, NUMBERS, np.multiply),
        Function("div", 2, FLOATS, np.divide),
        Function("floordiv", 2, NUMBERS, np.floor_divide),
        Function("mod", 2, NUMBERS, np.remainder),
        Function("pow", 2, FLOATS, _in_double(np.power)),
        Function("neg", 1, NUMBERS, np.negative),
        Function("abs", 1, NUMBERS, np.abs),
        Function("min", 2, ANY, np.minimum),
        Function("max", 2, ANY, np.maximum),
        Function("fma", 3, FLOATS, _fused),
        Function("and", 2, BITS, np.bitwise_and),
        Function("or", 2, BITS, np.bitwise_or),
        Function("xor", 2, BITS, np.bitwise_xor),
        Function("not", 1, BITS, np.invert),
        Function("shl", 2, INTEGERS, np.left_shift),
        Function("shr", 2, INTEGERS, np.right_shift),
        Function("popcount", 1, INTEGERS, lambda a: np.bitwise_count(_unsigned(a))),
        Function("clz", 1, INTEGERS, _leading_zeros),
        Function("mulhi", 2, INTEGERS, _high_product),
        Function("eq", 2, ANY, np.equal, is_predicate=True),
        Function("ne", 2, ANY, np.not_equal, is_predicate=True),
        Function("lt", 2, ANY, np.less, is_predicate=True),
        Function("le", 2, ANY, np.less_equal, is_predicate=True),
        Function("gt", 2, ANY, np.greater, is_predicate=True),
        Function("ge", 2, ANY, np.greater_equal, is_predicate=True),
        Function("select", 3, ANY, np.where),
        Function("isnan", 1, FLOATS, np.isnan, is_predicate=True),
        Function("floor", 1, FLOATS, np.floor),
        Function("ceil", 1, FLOATS, np.ceil),
        Function("trunc", 1, FLOATS, np.trunc),
        Function("sqrt", 1, FLOATS, np.sqrt),
        Function("rsqrt", 1, FLOATS, _in_double(lambda a: 1 / np.sqrt(a))),
        Function("exp", 1, FLOATS, _in_double(np.exp)),
        Function("exp2", 1, FLOATS, _in_double(np.exp2)),
        Function("log", 1, FLOATS, _in_double(np.log)),
        Function("log2", 1, FLOATS, _in_double(np.log2)),
        Function("log1p", 1, FLOATS, _in_double(np.log1p)),
        Function("sin", 1, FLOATS, _in_double(np.sin)),
        Function("cos", 1, FLOATS, _in_double(np.cos)),
        Function("tanh", 1, FLOATS, _in_double(np.tanh)),
        Function("erf", 1, FLOATS, _in_double(np.vectorize(math.erf, otypes=[np.float64]))),
        Function("sigmoid", 1, FLOATS, _in_double(lambda a: 1 / (1 + np.exp(-a)))),
        # The rest of Python's `math`, under libdevice's names.
        Function("tan", 1, FLOATS, _in_double(np.tan)),
        Function("asin", 1, FLOATS, _in_double(np.arcsin)),
        Function("acos", 1, FLOATS, _in_double(np.arccos)),
        Function("atan", 1, FLOATS, _in_double(np.arctan)),
        Function("sinh", 1, FLOATS, _in_double(np.sinh)),
        Function("cosh", 1, FLOATS, _in_double(np.cosh)),
        Function("asinh", 1, FLOATS, _in_double(np.arcsinh)),
        Function("acosh", 1, FLOATS, _in_double(np.arccosh)),
        Function("atanh", 1, FLOATS, _in_double(np.arctanh)),
        Function("expm1", 1, FLOATS, _in_double(np.expm1)),
        Function("log10", 1, FLOATS, _in_double(np.log10)),
        Function("cbrt", 1, FLOATS, _in_double(np.cbrt)),
        Function("atan2", 2, FLOATS, _in_double(np.arctan2)),
        Function("hypot", 2, FLOATS, _in_double(np.hypot)),
        Function("fmod", 2, FLOATS, np.fmod),
        Function("copysign", 2, FLOATS, np.copysign),
        Function("nextafter", 2, FLOATS, np.nextafter),
        Function("rint", 1, FLOATS, np.rint),
        Function("erfc", 1, FLOATS, _from_math(math.erfc)),
        Function("lgamma", 1, FLOATS, _from_math(math.lgamma, lambda a: math.inf)),
        Function(
            "tgamma",
            1,
            FLOATS,
            _from_math(math.gamma, lambda a: math.nan if a <= -1 else math.copysign(math.inf, a)),
        ),
        Function("remainder", 2, FLOATS, _from_math(math.remainder)),
    )
}
