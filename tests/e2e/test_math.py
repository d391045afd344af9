"""Every elementwise function and cast on every dtype, held to what docs/math.md promises."""

import math
import operator
import re
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from operands import apply_all, on_scalars, on_tiles, operands

import tilecc as tc
from tilecc.core.dtypes import DTYPES
from tilecc.core.transcendentals import TRANSCENDENTALS

pytestmark = [pytest.mark.filterwarnings("ignore::RuntimeWarning"), pytest.mark.usefixtures("assembling")]
each_kernel = pytest.mark.parametrize(
    ("device", "kernel"),
    [
        pytest.param("cpu", on_scalars, id="cpu-scalars"),
        pytest.param("sim", on_tiles, id="sim-tiles"),
        pytest.param("cuda", on_scalars, id="cuda-scalars", marks=pytest.mark.gpu),
        pytest.param("cuda", on_tiles, id="cuda-tiles", marks=pytest.mark.gpu),
    ],
    indirect=["device"],
)

FLOATS = [dtype for dtype in DTYPES.values() if dtype.is_float and dtype is not tc.f8e8m0]
"""Those that have arithmetic of their own."""
INTEGERS = [dtype for dtype in DTYPES.values() if dtype.is_integer]
MANUAL = (Path(__file__).parents[2] / "docs" / "math.md").read_text()
BOUNDS = {
    name: (int(single), float(slope or 0), int(double))
    for name, single, slope, double in re.findall(
        r"\| `(\w+)` \| (\d+)(?: \+ ([\d.]+) x)? \| (\d+) \|", MANUAL
    )
}
BINARY = ("atan2", "hypot", "pow")
MP = mpmath.MPContext()
MP.prec = 100
# In double precision, for the narrower dtypes and for the results that the C standard fixes.
ESTIMATES = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
}
PRECISE = {
    "rsqrt": lambda x: 1 / MP.sqrt(x),
    "exp2": lambda x: MP.power(2, x),
    "log2": lambda x: MP.log(x, 2),
    "cbrt": lambda x: MP.sign(x) * MP.cbrt(abs(x)),
    "pow": MP.power,
}


@pytest.fixture
def count(device, monkeypatch):
    monkeypatch.setenv("TILECC_VERIFY_IR", "0")  # On kernels this long, it would triple the time.
    return 20_000 if device == "cuda" else 100


def unary(function):
    return lambda a, b: function(a)


def reference(name, dtype, *inputs):
    """The exact results as sums of two f64s, which owe nothing to how well the host's libm rounds."""
    nearest = (ESTIMATES.get(name) or getattr(np, name))(*inputs)
    rest = np.zeros_like(nearest)
    is_ordinary = np.isfinite([nearest, *inputs]).all(axis=0) & (nearest != 0) & (inputs[0] != 0)
    for at in np.flatnonzero(is_ordinary) if dtype is tc.f64 else ():
        exact = MP.re((PRECISE.get(name) or getattr(MP, name))(*(MP.mpf(x[at]) for x in inputs)))
        nearest[at] = exact
        rest[at] = exact - nearest[at]
    return nearest, rest


def ulps(actual, exact, dtype, rest=0):
    """How far each result is from the exact one, once that is brought into the dtype's range."""
    info = ml_dtypes.finfo(dtype.numpy)
    largest = float(info.max)
    beyond = largest if dtype.bits in (8, 64) else largest * (1 + float(info.eps) / 2)
    actual, exact = (np.clip(values.astype(np.float64), -beyond, beyond) for values in (actual, exact))
    _, exponent = np.frexp(np.maximum(abs(exact), float(info.smallest_normal)))
    distance = np.ldexp(abs(actual - exact - rest), info.nmant + 1 - exponent)
    return np.where(np.isnan(actual) & np.isnan(exact), 0, np.nan_to_num(distance, nan=np.inf))


def excess(name, errors, bound, *inputs):
    worst = np.argmax(errors - bound)
    return [f"{name}{tuple(x[worst] for x in inputs)}: {errors[worst]:.2f} ulp"] * bool(
        (errors > bound).any()
    )


@each_kernel
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_functions_meet_their_bounds(count, kernel, dtype):
    x, y = operands(dtype, count)
    public = {name: getattr(tc, name, None) or getattr(math, name) for name in BOUNDS}
    functions = [function if name in BINARY else unary(function) for name, function in public.items()]
    wide, failures = [values.astype(np.float64) for values in (x, y)], []
    for name, actual in zip(BOUNDS, apply_all(kernel, functions, x, y, dtype), strict=True):
        inputs = wide if name in BINARY else wide[:1]
        exact, rest = reference(name, dtype, *inputs)
        single, slope, double = BOUNDS[name]
        bound = {32: single + slope * np.nan_to_num(np.minimum(abs(wide[0]), 100)), 64: double}.get(
            dtype.bits, 1
        )
        errors = ulps(actual, exact, dtype, rest)
        if name in ("exp", "exp2", "sigmoid"):
            errors[
                (exact < float(np.finfo(np.float64 if dtype is tc.f64 else np.float32).tiny)) & (actual == 0)
            ] = 0
        failures += excess(name, errors, bound, *inputs)
    assert len(BOUNDS) > 20 and not failures


@pytest.mark.parametrize("name", [*BOUNDS, "lgamma", "tgamma"])
def test_the_host_rounds_f64_correctly_with_a_poor_libm(name):
    """Its estimate is 8 ulp off, in a type with no bits to spare."""
    row, inputs = TRANSCENDENTALS[name], [x[-60:] for x in operands(tc.f64, 60)][: 1 + (name in BINARY)]
    poor = replace(row, estimate=lambda *x: row.estimate(*x).astype(np.float64) * (1 + 2.0**-49))
    assert_array_equal(poor(*inputs), row(*inputs))


def larger_by_choice(a, b):
    return tc.where(a < b, b, a)


def doubled_plus(a, b):
    """With one rounding: doubling is exact, unless it overflows."""
    return np.where(np.isfinite(a * 2), a * 2 + b, (a + b / 2) * 2)


COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
SHARED = {
    tc.minimum: np.minimum,
    tc.maximum: np.maximum,
    larger_by_choice: lambda a, b: np.where(a < b, b, a),
    **{function: function for function in COMPARISONS},
}
ARITHMETIC = SHARED | {
    **{
        function: function
        for function in (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod)
    },
    unary(operator.neg): unary(np.negative),
    unary(abs): unary(np.abs),
}
ON_FLOATS = ARITHMETIC | {
    **{unary(getattr(tc, name)): unary(getattr(np, name)) for name in ("sqrt", "floor", "ceil", "isnan")},
    math.fmod: np.fmod,
    (lambda a, b: math.copysign(a, tc.where(tc.isnan(b), 1, b))): lambda a, b: np.copysign(
        a, np.nan_to_num(b, nan=1)
    ),
    (lambda a, b: tc.fma(a, 2, b)): doubled_plus,
}


@each_kernel
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_exact_float_operations(count, kernel, dtype):
    x, y = operands(dtype, count)
    wide = [values.astype(np.float64 if dtype is tc.f64 else np.float32) for values in (x, y)]
    results = apply_all(kernel, ON_FLOATS, x, y, dtype)
    # A choice rounds nothing, so it keeps an f8 infinity that a cast would saturate.
    expected = [
        expect(*wide) if function is larger_by_choice else dtype(expect(*wide))
        for function, expect in ON_FLOATS.items()
    ]
    assert_array_equal(np.array(results).astype(np.float64), [row.astype(np.float64) for row in expected])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_division(count, dtype):
    x, y = operands(dtype, count)
    exact = x.astype(np.float64) / y.astype(np.float64)
    for kernel, bound in ((on_scalars, 0.501), (on_tiles, {32: 2, 64: 0.501}.get(dtype.bits, 1))):
        (actual,) = apply_all(kernel, [operator.truediv], x, y, dtype)
        assert not excess("div", ulps(actual, exact, dtype), bound, x, y)


def in_python(function, dtype, *inputs):
    return np.array(
        [function(*map(int, row)) % 2**dtype.bits for row in zip(*inputs, strict=True)], np.uint64
    )


@each_kernel
@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_operations(count, kernel, dtype):
    x, y = operands(dtype, min(count, 1000))
    if kernel is on_scalars:
        y[y == 0] = 5  # There a zero divisor is an error.
    width, size = dtype.bits, 2**dtype.bits
    cases = {
        **{f: f for f in (*COMPARISONS, operator.add, operator.sub, operator.mul)},
        **{f: f for f in (operator.and_, operator.or_, operator.xor)},
        **{unary(f): unary(f) for f in (operator.neg, operator.invert, abs)},
        **{f: f for f in (lambda a, b: a // 8, lambda a, b: a % 8, lambda a, b: a // 7, lambda a, b: a % 7)},
        tc.minimum: min,
        tc.maximum: max,
        operator.floordiv: lambda a, b: a // b if b else 0,
        operator.mod: lambda a, b: a % b if b else 0,
        operator.lshift: lambda a, b: a << min(b % size, width),
        operator.rshift: lambda a, b: a >> min(b % size, width),
        tc.mulhi: lambda a, b: a * b >> width,
        unary(tc.popcount): lambda a, b: (a % size).bit_count(),
        unary(tc.clz): lambda a, b: width - (a % size).bit_length(),
    }
    for row, (actual, expect) in enumerate(
        zip(apply_all(kernel, cases, x, y, dtype), cases.values(), strict=True)
    ):
        assert_array_equal(actual, in_python(expect, dtype, x, y).astype(dtype.numpy), f"row {row}")


@each_kernel
def test_bool_operations(count, kernel):
    x, y = operands(tc.bool_, count)
    cases = SHARED | {f: f for f in (operator.and_, operator.or_, operator.xor, unary(operator.invert))}
    assert_array_equal(apply_all(kernel, cases, x, y, tc.bool_), [f(x, y) for f in cases.values()])


def bits_after_cast(dtype):
    if dtype is tc.bool_:
        return lambda a, b: tc.u64(dtype(a))
    unsigned = DTYPES[f"u{dtype.bits}"]
    return lambda a, b: tc.u64(tc.bitcast(dtype(a), unsigned))


def check_casts(kernel, source, count):
    x, _ = operands(source, count)
    results = apply_all(kernel, [bits_after_cast(dtype) for dtype in DTYPES.values()], x, x, tc.u64)
    for dtype, bits in zip(DTYPES.values(), results, strict=True):
        actual, expected = bits.astype(f"u{dtype.itemsize}").view(dtype.numpy), dtype(x)
        if dtype.is_float:
            actual, expected = actual.astype(np.float64), expected.astype(np.float64)
            assert_array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0]))
        assert_array_equal(actual, expected, f"{source} to {dtype}")


@each_kernel
@pytest.mark.parametrize("source", DTYPES.values(), ids=str)
def test_casts(count, kernel, source):
    check_casts(kernel, source, count)


@pytest.mark.parametrize("source", [tc.f8e4m3, tc.f8e5m2, tc.f32], ids=str)
def test_casts_without_f8_hardware(count, monkeypatch, source):
    monkeypatch.setenv("TILECC_ARCH", "sm_80")
    check_casts(on_tiles, source, count)
