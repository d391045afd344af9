"""Works on two 16-bit integers in one word, where nothing can carry from one into the other."""

from collections.abc import Sequence

from tilecc.compiler.backend import integers
from tilecc.compiler.backend.llvm import I32, Code, Value, integer
from tilecc.compiler.backend.packing import Element, Lane, scalar, unpack
from tilecc.core.dtypes import DType


def _words(elements: Sequence[Element]) -> list[Value] | None:
    lanes = [each for each in elements if isinstance(each, Lane)]
    if len(lanes) < len(elements) or len(lanes) % 2:
        return None
    pairs = list(zip(lanes[::2], lanes[1::2], strict=True))
    is_packed = all(low.word is high.word and (low.position, high.position) == (0, 1) for low, high in pairs)
    return [low.word for low, _ in pairs] if is_packed else None


def with_constant(
    code: Code, name: str, dtype: DType, values: Sequence[Element], others: Sequence[Element]
) -> list[Element] | None:
    """`and` or `mul`, if the values lie in pairs and the others are all one constant."""
    if (words := _words(values)) is None:
        return None
    number, *more = {scalar(code, each, dtype).constant for each in others}
    if more or number is None:
        return None
    number &= 0xFFFF
    if name == "and":
        return unpack([integers.and_(code, word, integer(I32, number * 0x10001)) for word in words], dtype)
    if any((word.ones & 0xFFFF) * number > 0xFFFF for word in words):
        return None
    return unpack([integers.mul(code, word, integer(I32, number)) for word in words], dtype)
