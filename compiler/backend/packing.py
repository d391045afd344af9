"""How elements sit in registers. Those under 32 bits stay packed in words for as long as possible."""

from collections.abc import Sequence
from typing import NamedTuple

from tilecc.compiler.backend import integers
from tilecc.compiler.backend.llvm import F32, F64, I32, Code, Value, integer
from tilecc.core.dtypes import DType, bool_


class Lane(NamedTuple):
    """One of the 8- or 16-bit elements of a word, counted from the low end."""

    word: Value
    position: int


Element = Value | Lane


def llvm_type(dtype: DType) -> str:
    """Floats under 32 bits are held as their bits."""
    if dtype.is_float and dtype.bits >= 32:
        return F32 if dtype.bits == 32 else F64
    return f"i{dtype.bits}"


def per_word(dtype: DType) -> int:
    return 1 if dtype is bool_ else max(32 // dtype.bits, 1)


def scalar(code: Code, element: Element, dtype: DType) -> Value:
    if isinstance(element, Value):
        return element
    shifted = integers.shr(code, element.word, integer(I32, element.position * dtype.bits))
    return integers.resize(code, shifted, llvm_type(dtype))


def pack(code: Code, elements: Sequence[Element], dtype: DType) -> list[Value]:
    """Whole registers. The unused lanes of a last word hold anything."""
    count = per_word(dtype)
    if count == 1:
        return [scalar(code, element, dtype) for element in elements]
    return [_word(code, elements[at : at + count], dtype.itemsize) for at in range(0, len(elements), count)]


def unpack(words: Sequence[Value], dtype: DType, size: int | None = None) -> list[Element]:
    count = per_word(dtype)
    if count == 1:
        return list(words)
    lanes: list[Element] = [Lane(word, position) for word in words for position in range(count)]
    return lanes[:size]


def packed_types(dtype: DType, size: int) -> list[str]:
    count = per_word(dtype)
    return [llvm_type(dtype) if count == 1 else I32] * -(-size // count)


def _word(code: Code, elements: Sequence[Element], itemsize: int) -> Value:
    lanes = [e if isinstance(e, Lane) else Lane(integers.resize(code, e, I32), 0) for e in elements]
    sources = [(lane.word, lane.position * itemsize + byte) for lane in lanes for byte in range(itemsize)]
    if all(word.constant is not None for word, _ in sources):
        return integer(
            I32, sum(((w.constant or 0) >> 8 * b & 255) << 8 * i for i, (w, b) in enumerate(sources))
        )
    if all(word is sources[0][0] and byte == index for index, (word, byte) in enumerate(sources)):
        return sources[0][0]
    if len({word.text for word, _ in sources}) > 2:
        low, high = _permute(code, sources[:2]), _permute(code, sources[2:])
        sources = [(low, 0), (low, 1), (high, 0), (high, 1)]
    return _permute(code, sources)


def _permute(code: Code, sources: Sequence[tuple[Value, int]]) -> Value:
    """Gathers bytes from at most two words."""
    first = sources[0][0]
    second = next((word for word, _ in sources if word.text != first.text), first)
    selector = sum((byte + 4 * (word.text != first.text)) << 4 * i for i, (word, byte) in enumerate(sources))
    return code.call(I32, "llvm.nvvm.prmt", first, second, integer(I32, selector))
