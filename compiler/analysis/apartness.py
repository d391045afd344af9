"""Whether two boxes of one array share no element, in one iteration or in two of any loop around both."""

from functools import cached_property
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.boxes import BoxOp, box_of
from tilecc.compiler.analysis.dataflow import ScalarOp, ancestors, defined_in
from tilecc.compiler.analysis.facts.fixpoint import Facts
from tilecc.compiler.analysis.linear_forms import LinearForms
from tilecc.compiler.dialects import staging, tc
from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.dialects.types import shape_of

Box = BoxOp | staging.BulkStoreOp
_NO_WRAP = 1 << 62


class Apartness:
    def __init__(self, kernel: tc.KernelOp) -> None:
        self.kernel, self.forms = kernel, LinearForms()

    @cached_property
    def facts(self) -> Facts:
        return Facts(self.kernel)

    def lie_apart(self, first: Box, second: Box) -> bool:
        axes = [span for axis in range(len(first.indices)) if (span := self._span(first, second, axis))]
        loops = [
            op for op in ancestors(first) if isinstance(op, tc.ForOp | tc.LoopOp) and op.is_ancestor(second)
        ]
        in_one_iteration = first is second or any(span.is_split for span in axes)
        return in_one_iteration and all(any(self._parts(span, loop) for span in axes) for loop in loops)

    def _span(self, first: Box, second: Box, axis: int) -> "_Span | None":
        (terms, start), (others, other_start) = (self.forms.of(op.indices[axis]) for op in (first, second))
        size, other_size = (
            shape_of(op.value if isinstance(op, staging.BulkStoreOp) else box_of(op))[axis]
            for op in (first, second)
        )
        width = max(start + size, other_start + other_size) - min(start, other_start)
        return (
            _Span(dict(terms), width, width >= size + other_size)
            if terms == others and width < _NO_WRAP
            else None
        )

    def _parts(self, span: "_Span", loop: tc.ForOp | tc.LoopOp) -> bool:
        """Whether the axis keeps the boxes of different iterations apart."""
        moving = [factors for factors in span.terms if not all(_is_invariant(v, loop) for v in factors)]
        if not moving:
            return span.is_split
        if not isinstance(loop, tc.ForOp) or moving != [(loop.counter,)]:
            return False
        factor, (low, high) = abs(span.terms[moving[0]]), self.facts.interval(loop.counter)
        return factor * abs(constant_of(loop.step) or 1) >= span.width and factor * (high - low) < _NO_WRAP


class _Span(NamedTuple):
    """What two boxes cover of one axis, along which their origins differ by a constant."""

    terms: dict[tuple[SSAValue, ...], int]
    """The rest of either origin."""
    width: int
    """From the first element of either to the last."""
    is_split: bool
    """They share none of it."""


def _is_invariant(value: SSAValue, loop: Operation) -> bool:
    work, seen = [value], set()
    while work:
        if defined_in(value := work.pop(), loop) and value not in seen:
            if not isinstance(value.owner, ScalarOp):
                return False
            seen.add(value)
            work += value.owner.operands
    return True
