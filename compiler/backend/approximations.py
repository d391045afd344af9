"""The common f32 functions as short sequences on the hardware's approximations. docs/math.md gives their
error bounds. The polynomials are minimax fits, lowest power first.

The operand of each approximate instruction is hidden (`Code.hidden`), for free where a constant can be.
"""

import math
from collections.abc import Sequence

from tilecc.compiler.backend.llvm import F32, I32, Code, Value, integer, real

LOG2_E, LN_2 = math.log2(math.e), math.log(2)
SMALLEST_NORMAL = 2.0**-126

# (log(1 + f) - f) / f^2, for |f| <= 1/3
_LOG = (
    -0.5, 0.3333322, -0.24999702, 0.20010205, -0.16684765, 0.14008224, -0.121261984, 0.13976128, -0.13137853,
)  # fmt: skip
# (tanh(x) - x) / (x u) in u = x tanh(x), for |x| <= 0.7
_TANH = (-0.333333, 0.022214815, 0.005338403, 0.0006673214)
# (erf(x) - x) / x in x^2, for |x| <= 0.9
_ERF = (0.12837915, -0.37612504, 0.11281908, -0.026769552, 0.0049969982, -0.00060082314)
# log2(erfc(x)), for x >= 0.9; past 4 it only has to keep falling
_ERFC = (-0.0027088586, -1.6160938, -0.93884146, -0.13144267, 0.022475755, -0.0018056076)

Real = Value | float


def _value(number: Real) -> Value:
    return number if isinstance(number, Value) else real(F32, number)


def _hidden(code: Code, number: float) -> Value:
    return code.hidden(_value(number))


def _hiding(result: Value, *operands: Real) -> Value:
    result.is_hidden |= any(isinstance(operand, Value) and operand.is_hidden for operand in operands)
    return result


def _mul(code: Code, a: Value, b: Real) -> Value:
    return _hiding(code.binary("fmul", a, _value(b)), a, b)


def _add(code: Code, a: Value, b: Real) -> Value:
    return _hiding(code.binary("fadd", a, _value(b)), a, b)


def _fma(code: Code, a: Real, b: Real, c: Real) -> Value:
    return _hiding(code.call(F32, "llvm.fma.f32", _value(a), _value(b), _value(c)), a, b, c)


def _where(code: Code, a: Value, predicate: str, b: float, then: Real, otherwise: Real) -> Value:
    return code.select(code.compare(predicate, a, _value(b)), _value(then), _value(otherwise))


def _abs(code: Code, x: Value) -> Value:
    return code.call(F32, "llvm.fabs.f32", x)


def _approximately(code: Code, instruction: str, x: Value) -> Value:
    operand = code.hidden(x)
    return _hiding(code.call(F32, f"llvm.nvvm.{instruction}", operand), operand)


def _reciprocal(code: Code, x: Value) -> Value:
    return _approximately(code, "rcp.approx.ftz.f", x)


def _polynomial(code: Code, x: Value, coefficients: Sequence[Real]) -> Value:
    result = _value(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = _fma(code, result, x, coefficient)
    return result


def exp2(code: Code, x: Value) -> Value:
    return _approximately(code, "ex2.approx.ftz.f32", x)


def exp(code: Code, x: Value) -> Value:
    return exp2(code, _mul(code, x, _hidden(code, LOG2_E)))


def sigmoid(code: Code, x: Value) -> Value:
    return _reciprocal(code, _add(code, exp2(code, _mul(code, x, _hidden(code, -LOG2_E))), 1.0))


def rsqrt(code: Code, x: Value) -> Value:
    return _approximately(code, "rsqrt.approx.f", x)


def _scaled(code: Code, a: Value, b: Value) -> tuple[Value, Value]:
    """The same ratio, with a divisor whose reciprocal is a normal number."""
    size = _abs(code, b)
    scale = _where(code, size, "ogt", 2.0**126, 0.25, 1.0)
    scale = _where(code, size, "olt", SMALLEST_NORMAL, 2.0**24, scale)
    return _mul(code, a, scale), _mul(code, b, scale)


def divide(code: Code, a: Value, b: Value) -> Value:
    """All but two multiplications depend on `b` alone, so registers that share a divisor share them."""
    a, b = _scaled(code, a, b)
    return _mul(code, a, _reciprocal(code, b))


def divide_and_refine(code: Code, a: Value, b: Value) -> Value:
    """One Newton step, which finds a quotient that can be held exactly."""
    rough, (a, b) = divide(code, a, b), _scaled(code, a, b)
    residue = _fma(code, code.pure(F32, f"fneg {rough}"), b, a)
    # Where the residue is tiny it may have been rounded, and where it is not finite the quotient is right.
    size = _abs(code, residue)
    refined = _where(
        code, size, "oge", SMALLEST_NORMAL, _fma(code, residue, _reciprocal(code, b), rough), rough
    )
    return _where(code, size, "olt", math.inf, refined, rough)


def tanh(code: Code, x: Value) -> Value:
    """Near 0 the formula loses its low bits, and a polynomial refines it. One in `x` alone would be longer,
    and ptxas would run all of a fragment's first, while the unit that approximates stood idle."""
    size = _abs(code, x)
    growth = exp2(code, _mul(code, size, _hidden(code, 2 * LOG2_E)))
    large = _fma(code, _reciprocal(code, _add(code, growth, 1.0)), -2.0, 1.0)
    u = _mul(code, size, large)
    small = _fma(code, _mul(code, _polynomial(code, u, _TANH), u), size, size)
    return code.call(F32, "llvm.copysign.f32", _where(code, size, "olt", 0.7, small, large), x)


def erf(code: Code, x: Value) -> Value:
    size = _abs(code, x)
    small = _fma(code, _polynomial(code, _mul(code, x, x), _ERF), size, size)
    tail = exp2(code, _polynomial(code, size, (_hidden(code, _ERFC[0]), *_ERFC[1:])))
    large = code.binary("fsub", _value(1.0), tail)
    return code.call(F32, "llvm.copysign.f32", _where(code, size, "olt", 0.9, small, large), x)


def _logarithm_parts(code: Code, x: Value) -> tuple[Value, Value]:
    """`e` and `log(m)`, where `x = m * 2^e` with `m` between 2/3 and 4/3."""
    bits = code.bitcast(_where(code, x, "olt", SMALLEST_NORMAL, _mul(code, x, 2.0**23), x), I32)
    two_thirds, exponent_field = integer(I32, 0x3F2AAAAB), integer(I32, -1 << 23)
    shifted = code.binary("and", code.binary("sub", bits, two_thirds), exponent_field)
    f = _add(code, code.bitcast(code.binary("sub", bits, shifted), F32), -1.0)
    scaled_by = _where(code, x, "olt", SMALLEST_NORMAL, -23.0, 0.0)
    exponent = _fma(code, code.convert("sitofp", shifted, F32), 2.0**-23, scaled_by)
    return exponent, _fma(code, _mul(code, _polynomial(code, f, _LOG), f), f, f)


def _at_the_edges(code: Code, x: Value, logarithm: Value) -> Value:
    """The hardware's logarithm is exact at zero, infinity, NaN and below zero."""
    is_ordinary = code.binary(
        "and", *(code.compare(p, x, _value(b)) for p, b in (("ogt", 0), ("olt", math.inf)))
    )
    return code.select(is_ordinary, logarithm, code.call(F32, "llvm.nvvm.lg2.approx.f", x))


def log(code: Code, x: Value) -> Value:
    exponent, rest = _logarithm_parts(code, x)
    return _at_the_edges(code, x, _fma(code, exponent, LN_2, rest))


def log2(code: Code, x: Value) -> Value:
    exponent, rest = _logarithm_parts(code, x)
    return _at_the_edges(code, x, _fma(code, rest, LOG2_E, exponent))


def log1p(code: Code, x: Value) -> Value:
    """The logarithm of the rounded sum, corrected for what the rounding lost."""
    total = _add(code, x, 1.0)
    exponent, rest = _logarithm_parts(code, total)
    lost = code.binary("fsub", x, _add(code, total, -1.0))
    logarithm = _fma(code, exponent, LN_2, _fma(code, lost, _reciprocal(code, total), rest))
    return _where(code, total, "oeq", 1.0, x, _at_the_edges(code, total, logarithm))
