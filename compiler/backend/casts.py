"""Conversions between dtypes, with the meaning of `dtypes.cast`."""

from collections.abc import Sequence

from tilecc.compiler.backend import integers
from tilecc.compiler.backend.llvm import F32, I16, I32, PURE, Code, Value, integer, real, zero
from tilecc.compiler.backend.packing import Element, Lane, llvm_type, scalar, unpack
from tilecc.core.dtypes import DType, bf16, bool_, f8e4m3, f8e5m2, f8e8m0, f16, f32
from tilecc.core.targets import Target

PAIRS = {f16: "<2 x half>", bf16: "<2 x bfloat>"}
_F8 = {f8e4m3: ("e4m3", 3, 7, 448.0), f8e5m2: ("e5m2", 2, 15, 57344.0)}
"""PTX's name, the bits of the fraction, the exponent's bias and the largest value."""


def cast(code: Code, target: Target, elements: Sequence[Element], source: DType, to: DType) -> list[Element]:
    if source is to:
        return list(elements)
    if source.is_float and source.bits < 32:
        return cast(code, target, [widen(code, target, element, source) for element in elements], f32, to)
    values = [scalar(code, element, source) for element in elements]
    if to.is_float and to.bits < 32:
        return narrow(code, target, [_round_to_odd(code, value, source) for value in values], to)
    return [_convert(code, value, source, to) for value in values]


def _convert(code: Code, value: Value, source: DType, to: DType) -> Value:
    type = llvm_type(to)
    if to is bool_:
        return code.compare("une" if source.is_float else "ne", value, zero(value.type))
    if not source.is_float:
        if to.is_float:
            return code.convert("sitofp" if source.is_signed else "uitofp", value, type)
        return integers.resize(code, value, type, source.is_signed)
    if to.is_float:
        return code.convert("fpext" if to.bits > source.bits else "fptrunc", value, type)
    if source is f32 and to.bits == 32:  # Only between these does the hardware iteration NaN into 0.
        return code.assembly(f"cvt.rzi.{ptx_type(to)}.f32 $0, $1;", [value], [I32], PURE)[0]
    return code.call(type, f"llvm.fpto{'s' if to.is_signed else 'u'}i.sat.{type}.{source}", value)


def ptx_type(dtype: DType) -> str:
    return dtype.name.replace("i", "s")


def _round_to_odd(code: Code, value: Value, source: DType) -> Value:
    """To f32, such that rounding again to a narrower float gives what a single rounding would."""
    if source is f32 or source.bits < 32:
        return value if source is f32 else _convert(code, value, source, f32)
    (truncated,) = code.assembly(f"cvt.rz.f32.{ptx_type(source)} $0, $1;", [value], [F32], PURE)
    opcode = "fpext" if source.is_float else "fptosi" if source.is_signed else "fptoui"
    inexact = code.compare(
        "une" if source.is_float else "ne", code.convert(opcode, truncated, value.type), value
    )
    return code.bitcast(
        code.binary("or", code.bitcast(truncated, I32), code.convert("zext", inexact, I32)), F32
    )


def widen(code: Code, target: Target, element: Element, dtype: DType) -> Value:
    """A float under 32 bits as an f32."""
    word, position = element if isinstance(element, Lane) else (integers.resize(code, element, I32), 0)
    if dtype is bf16:
        high = integers.and_(code, word, integer(I32, ~0xFFFF)) if position else _shl(code, word, 16)
        return code.bitcast(high, F32)
    if dtype is f16:
        half = code.pure("half", f"extractelement {code.bitcast(word, PAIRS[f16])}, i32 {position}")
        return code.convert("fpext", half, F32)
    if dtype is f8e8m0:
        return _from_e8m0(code, integers.resize(code, scalar(code, element, dtype), I32))
    if target.has_f8:
        pair = scalar(code, Lane(word, position // 2), f16)
        (halves,) = code.assembly(f"cvt.rn.f16x2.{_F8[dtype][0]}x2 $0, $1;", [pair], [I32], PURE)
        return widen(code, target, Lane(halves, position % 2), f16)
    bits = integers.resize(code, scalar(code, element, dtype), I32)
    if dtype is f8e5m2:
        return widen(code, target, Lane(_shl(code, bits, 8), 0), f16)
    # An e4m3 number is 256 times the f16 number that has its sign and, one place lower, its other bits.
    magnitude = integers.and_(code, bits, integer(I32, 0x7F))
    half = _shl(code, code.binary("add", bits, code.binary("xor", bits, magnitude)), 7)
    number = code.binary("fmul", widen(code, target, Lane(half, 0), f16), real(F32, 256.0))
    return code.select(code.compare("eq", magnitude, integer(I32, 0x7F)), real(F32, float("nan")), number)


def narrow(code: Code, target: Target, values: Sequence[Value], to: DType) -> list[Element]:
    """Rounds f32 values to a float under 32 bits, two at a time."""
    if to is f8e8m0:
        return [Lane(_to_e8m0(code, value), 0) for value in values]
    if to.bits == 8 and not target.has_f8:
        return [Lane(_to_f8(code, value, to), 0) for value in values]
    pairs = [(values[min(at + 1, len(values) - 1)], values[at]) for at in range(0, len(values), 2)]
    if to.bits == 16:
        vectors = [code.call(PAIRS[to], f"llvm.nvvm.ff2{to}x2.rn", *pair) for pair in pairs]
        return unpack([code.bitcast(vector, I32) for vector in vectors], to, len(values))
    halves = [code.call(I16, f"llvm.nvvm.ff.to.{_F8[to][0]}x2.rn", *pair) for pair in pairs]
    words = [
        code.assembly(
            "mov.b32 $0, {$1, $2};", [halves[at], halves[min(at + 1, len(halves) - 1)]], [I32], PURE
        )[0]
        for at in range(0, len(halves), 2)
    ]
    return unpack(words, to, len(values))


def _from_e8m0(code: Code, bits: Value) -> Value:
    """The least code is a subnormal f32. The greatest would be infinity, which times zero is NaN."""
    power = code.bitcast(code.call(I32, "llvm.umax.i32", _shl(code, bits, 23), integer(I32, 1 << 22)), F32)
    return code.call(F32, "llvm.fma.f32", power, real(F32, 0.0), power)


def _to_e8m0(code: Code, value: Value) -> Value:
    bits = code.bitcast(value, I32)
    nearest = code.binary("lshr", code.binary("add", bits, integer(I32, 1 << 22)), integer(I32, 23))
    small = code.select(code.compare("ult", bits, integer(I32, 3 << 21)), integer(I32, 0), nearest)
    is_valid = code.compare("ult", code.binary("sub", bits, integer(I32, 1)), integer(I32, 0x7F800000))
    return code.select(is_valid, small, integer(I32, 0xFF))


def _to_f8(code: Code, value: Value, to: DType) -> Value:
    _, fraction, bias, largest = _F8[to]
    dropped = 23 - fraction
    size = code.call(F32, "llvm.minnum.f32", code.call(F32, "llvm.fabs.f32", value), real(F32, largest))
    bits = code.bitcast(size, I32)
    odd = code.binary("and", code.binary("lshr", bits, integer(I32, dropped)), integer(I32, 1))
    nudge = integer(I32, (1 << dropped - 1) - 1 - (127 - bias << 23))
    normal = code.binary(
        "lshr", code.binary("add", code.binary("add", bits, odd), nudge), integer(I32, dropped)
    )
    # Adding a number whose last place is the least subnormal leaves the rounded result in the low bits.
    shifted = code.binary("fadd", size, real(F32, 2.0 ** (dropped + 1 - bias)))
    subnormal = code.binary("and", code.bitcast(shifted, I32), integer(I32, 0x7F))
    result = code.select(code.compare("olt", size, real(F32, 2.0 ** (1 - bias))), subnormal, normal)
    sign = code.binary(
        "and", code.binary("lshr", code.bitcast(value, I32), integer(I32, 24)), integer(I32, 0x80)
    )
    return code.select(code.compare("uno", value, value), integer(I32, 0x7F), code.binary("or", result, sign))


def _shl(code: Code, word: Value, count: int) -> Value:
    return integers.shl(code, word, integer(I32, count))
