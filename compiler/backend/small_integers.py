"""Converts small integers to floats with no conversion instruction, which runs at a fraction of the rate.

A byte placed in the fraction of a power of two whose last place is 1 makes that power plus the byte. Taking
the power away again is exact, and 16-bit floats do both two at a time.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tilecc.compiler.analysis.facts.intervals import Interval, contains
from tilecc.compiler.backend import integers
from tilecc.compiler.backend.casts import PAIRS, narrow
from tilecc.compiler.backend.llvm import F32, I32, PURE, Code, Value, integer, real
from tilecc.compiler.backend.packing import Element, Lane, scalar, unpack
from tilecc.core.dtypes import DType, bf16, f16, f32, u16
from tilecc.core.targets import Target

_FRACTION_BITS = {f16: 10, bf16: 7, f32: 23}


class _Byte(NamedTuple):
    """An integer as some bits of one byte of a word, plus a constant."""

    word: Value
    position: int
    mask: int
    bias: int


def to_floats(
    code: Code, target: Target, elements: Sequence[Element], source: DType, to: DType, interval: Interval
) -> list[Element] | None:
    """Of integers that lie in `interval`; None if an ordinary cast does as well."""
    if to in PAIRS or (to is f32 and source.bits == 8):
        found = [byte for element in elements if (byte := _as_byte(code, element, source, interval))]
        exact = 1 << _FRACTION_BITS[to]
        if len(found) == len(elements) > 1 and all(-exact <= byte.bias <= exact for byte in found):
            if to is f32:
                return [_single(code, byte) for byte in found]
            pairs = zip(found[::2], found[1::2], strict=True)
            return unpack([_pair(code, low, high, to) for low, high in pairs], to)
    if to.bits < 32 <= source.bits and contains((-(1 << 24), 1 << 24), interval):
        # An f32 holds them, so only the second step rounds.
        words = (integers.resize(code, scalar(code, element, source), I32) for element in elements)
        return narrow(code, target, [code.convert("sitofp", word, F32) for word in words], to)
    return None


def to_halves(code: Code, elements: Sequence[Element], source: DType) -> list[Element] | None:
    """Fields of up to a byte as 16-bit integers, two to a word."""
    found = [byte for element in elements if (byte := _as_byte(code, element, source, source.limits))]
    if len(found) < max(len(elements), 2) or any(byte.bias for byte in found):
        return None
    pairs = zip(found[::2], found[1::2], strict=True)
    words = [
        integers.and_(code, _side_by_side(code, a, b), integer(I32, a.mask | b.mask << 16)) for a, b in pairs
    ]
    return unpack(words, u16)


def _side_by_side(code: Code, low: _Byte, high: _Byte) -> Value:
    """A word with the two bytes at the start of its halves."""
    if (low.word, low.position, high.position) == (high.word, 0, 2):
        return low.word
    return _permute(code, low.word, high.word, 0x11 * low.position + 0x1100 * (4 + high.position))


def _as_byte(code: Code, element: Element, source: DType, interval: Interval) -> _Byte | None:
    if isinstance(element, Lane) and source.bits == 8:
        word = integers.xor(code, element.word, integer(I32, 0x80808080 * source.is_signed))
        return _Byte(word, element.position, 0xFF, source.limits[0])
    value = scalar(code, element, source)
    base, delta = integers.split(value)
    field = base and integers.field_of(base)
    if base and field and field.mask <= 0xFF and contains(source.limits, (delta, delta + field.mask)):
        # Fields a whole number of bytes apart share one shift.
        word = integers.shr(code, field.word, integer(I32, field.shift % 8))
        return _Byte(word, field.shift // 8, field.mask, delta)
    low, high = interval
    if high - low > 0xFF:
        return None
    above = integers.resize(code, integers.sub(code, value, integer(value.type, low)), I32)
    return _Byte(above, 0, (1 << (high - low).bit_length()) - 1, low)


def _bits(number: int, dtype: DType) -> int:
    """Of a whole number that a 16-bit float holds exactly."""
    fraction, size = _FRACTION_BITS[dtype], abs(number)
    exponent = size.bit_length() - 1
    biased = exponent + (1 << 14 - fraction) - 1
    return size and (number < 0) << 15 | (biased - 1 << fraction) + (size << fraction >> exponent)


def _permute(code: Code, low: Value, high: Value, selector: int) -> Value:
    return code.call(I32, "llvm.nvvm.prmt", low, high, integer(I32, selector))


def _masked(code: Code, word: Value, mask: int, flipped: int) -> Value:
    """`word & mask ^ flipped`. Given both constants apart, ptxas spends two instructions."""
    operands = [word, integer(I32, mask), integer(I32, flipped)]
    return code.assembly("lop3.b32 $0, $1, $2, $3, 0x6A;", operands, [I32], PURE)[0]


def _single(code: Code, byte: _Byte) -> Value:
    word = integers.and_(code, byte.word, integer(I32, byte.mask * 0x01010101))
    raised = _permute(code, word, integer(I32, 0x4B000000), 0x7440 + byte.position)
    return code.binary("fsub", code.bitcast(raised, F32), real(F32, float((1 << 23) - byte.bias)))


def _pair(code: Code, low: _Byte, high: _Byte, to: DType) -> Value:
    def minus(a: Value, b: Value) -> Value:
        return code.bitcast(code.binary("fsub", *(code.bitcast(x, PAIRS[to]) for x in (a, b))), I32)

    def unbiased(word: Value, excess: int) -> Value:
        both = _bits(excess - low.bias, to) | _bits(excess - high.bias, to) << 16
        return minus(word, integer(I32, both)) if both else word

    power = 1 << _FRACTION_BITS[to]
    powers, masks = _bits(power, to) * 0x10001, low.mask | high.mask << 16
    if to is f16 and low.word is high.word and masks == 0x00FF00FF:
        selector = 0x5050 + low.position + (high.position << 8)
        return unbiased(_permute(code, low.word, integer(I32, powers), selector), power)
    word = _side_by_side(code, low, high)
    if max(low.mask, high.mask) < power:
        return unbiased(_masked(code, word, masks, powers), power)
    # A bf16 has room for seven bits. The eighth chooses between taking 256 and 128 away.
    raised = _masked(code, word, masks & 0x007F007F, powers)
    return unbiased(minus(raised, _masked(code, word, masks & 0x00800080, powers | 0x00800080)), -power)
