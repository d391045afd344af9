"""Sequences whose length is known at compile time."""

import enum
from typing import Any

from tilecc.compiler.frontend import limits
from tilecc.compiler.frontend.context import Context
from tilecc.compiler.frontend.values import ArrayRef, Range, Rejected, Value, mismatch


def items_of(cx: Context, sequence: Any) -> tuple[Any, ...]:
    if isinstance(sequence, Range):
        raise Rejected("E0203", "this range's bounds must be known at compile time", "use a plain `for` loop")
    if isinstance(sequence, enum.EnumType):
        return tuple(sequence)
    if not isinstance(sequence, tuple | range | str):
        advice = "loop over `range(len(x))`" if isinstance(sequence, ArrayRef) else ""
        advice = "slice or reduce it" if isinstance(sequence, Value) and sequence.shape else advice
        raise mismatch("expected a tuple or a range", sequence, advice)
    if sequence[limits.MAX_UNROLL :]:
        raise Rejected(
            "E0801", f"at most {limits.MAX_UNROLL:,} items can be unrolled", "loop over a plain `range`"
        )
    cx.spend(len(sequence) // 8)
    return tuple(sequence)
