"""Keeps bulk stores, which land at no known time and through another proxy, in program order.

It puts a `tile.drain` and a barrier between:
1. a bulk store, and a later access to its array;
2. a bulk store, and a later fence or release, which may tell other blocks of it;
3. an ordinary write to the array, a fence or an acquire, and a later bulk store.

It spares them:
4. between relaxed adds whose results are unused;
5. between boxes that lie apart along some axis, in one iteration and in any two of each loop around both.

An earlier read needs only the barrier that `order-accesses` gives it.
"""

from functools import cache, cached_property, partial
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.accesses import effect_of
from tilecc.compiler.analysis.boxes import BoxOp, box_of
from tilecc.compiler.analysis.dataflow import ScalarOp, ancestors, defined_in, holds
from tilecc.compiler.analysis.facts.fixpoint import Facts
from tilecc.compiler.analysis.hazards import Hazards
from tilecc.compiler.analysis.linear_forms import LinearForms
from tilecc.compiler.analysis.participants import is_per_thread
from tilecc.compiler.dialects import simt, staging, tc
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.dialects.types import shape_of
from tilecc.compiler.passes.base import TilePass

_Box = BoxOp | staging.BulkStoreOp
_NO_WRAP = 1 << 62


class OrderBulkStores(TilePass):
    name = "order-bulk-stores"

    def run(self, kernel: tc.KernelOp) -> None:
        if not holds(kernel, staging.BulkStoreOp):
            return
        hazards = Hazards(
            partial(_accesses, kernel), cache(_Conflicts(kernel).between), barriers_suffice=False
        )
        for op in hazards.needing_barriers(kernel.body.block):
            builder = Builder.before(op)
            builder.insert(staging.DrainOp())
            builder.insert(simt.BarrierOp())


def _accesses(kernel: tc.KernelOp, op: Operation) -> list[Operation]:
    is_access = isinstance(op, tc.AccessOp | tc.FenceOp | staging.BulkStoreOp)
    return [op] if is_access and not is_per_thread(op, kernel) else []


def _orders(op: Operation, order: str) -> bool:
    return isinstance(op, tc.FenceOp) or (isinstance(op, tc.AtomicOp) and op.order.data in (order, "acq_rel"))


def _only_adds(op: Operation) -> bool:
    return (
        isinstance(op, tc.AtomicOp | staging.BulkStoreOp)
        and op.kind.data == "add"
        and not any(r.uses for r in op.results)
    )


class _Conflicts:
    def __init__(self, kernel: tc.KernelOp) -> None:
        self.kernel, self.forms = kernel, LinearForms()

    @cached_property
    def facts(self) -> Facts:
        return Facts(self.kernel)

    def between(self, earlier: Operation, later: Operation) -> bool:
        if isinstance(earlier, staging.BulkStoreOp):
            return _orders(later, "release") or self._may_clash(earlier, later)
        if not isinstance(later, staging.BulkStoreOp):
            return False
        writes = isinstance(earlier, tc.AccessOp) and effect_of(earlier) != "read"
        return _orders(earlier, "acquire") or (writes and self._may_clash(later, earlier))

    def _may_clash(self, bulk: staging.BulkStoreOp, other: Operation) -> bool:
        if bulk.array not in other.operands or (_only_adds(bulk) and _only_adds(other)):
            return False
        return not (isinstance(other, _Box) and self._lie_apart(bulk, other))

    def _lie_apart(self, first: _Box, second: _Box) -> bool:
        axes = [span for axis in range(len(first.indices)) if (span := self._span(first, second, axis))]
        loops = [
            op for op in ancestors(first) if isinstance(op, tc.ForOp | tc.LoopOp) and op.is_ancestor(second)
        ]
        in_one_iteration = first is second or any(span.is_split for span in axes)
        return in_one_iteration and all(any(self._parts(span, loop) for span in axes) for loop in loops)

    def _span(self, first: _Box, second: _Box, axis: int) -> "_Span | None":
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
