"""Turns pure code with branches into straight-line code with selects."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xdsl.ir import Block, SSAValue

from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.frontend.branches import is_pure
from tilecc.compiler.frontend.context import Context
from tilecc.compiler.frontend.values import Rejected
from tilecc.core.dtypes import bool_

_Path = tuple[SSAValue, Sequence[SSAValue]]
"""The condition under which a path is taken, and the values it gives."""


@contextmanager
def speculation(cx: Context) -> Iterator[Block]:
    """A block to build the code in. End it with a `tc.yield`, and hand it to `flatten`."""
    outer, cx.speculating = cx.speculating, True
    with cx.inside(Block()) as block:
        yield block
    cx.speculating = outer


def flatten(cx: Context, block: Block, subject: str) -> Sequence[SSAValue]:
    """Moves the block's work to the current one, and gives what it yields."""
    path = _Flattener(cx, subject).run(block, cx.constant(True, bool_))
    assert path is not None
    block.drop_all_references()
    return path[1]


class _Flattener:
    def __init__(self, cx: Context, subject: str) -> None:
        self.cx, self.subject = cx, subject
        self.breaks: dict[str, list[_Path]] = defaultdict(list)

    def run(self, block: Block, taken: SSAValue) -> _Path | None:
        """The path that reaches the block's end, if there is one."""
        cx = self.cx
        for op in list(block.ops):
            if is_pure(op):
                cx.adopt([op])
                continue
            if isinstance(op, tc.YieldOp):
                return taken, tuple(op.values)
            if isinstance(op, tc.BreakOp):
                self.breaks[op.label.data].append((taken, tuple(op.values)))
                return None
            if isinstance(op, tc.IfOp):
                paths = [
                    self.run(op.then.block, cx.apply("and", taken, op.condition)),
                    self.run(op.otherwise.block, cx.apply("and", taken, cx.apply("not", op.condition))),
                ]
            elif isinstance(op, tc.ScopeOp):
                paths = [self.run(op.body.block, taken), *self.breaks[op.label.data]]
            else:
                raise Rejected(
                    "E0105",
                    f"{self.subject} may only compute with scalars: no tile, access, check or loop",
                    "a loop over `tc.unroll(range(...))` is allowed",
                    span=span_of(op),
                )
            if (merged := self._merge([path for path in paths if path])) is None:
                return None
            taken, values = merged
            for result, value in zip(op.results, values, strict=True):
                result.replace_all_uses_with(value)
        raise AssertionError("a block has no terminator")

    def _merge(self, paths: list[_Path]) -> _Path | None:
        if not paths:
            return None
        taken, values = paths.pop()
        for condition, others in paths:
            values = [self.cx.apply("select", condition, *pair) for pair in zip(others, values, strict=True)]
            taken = self.cx.apply("or", taken, condition)
        return taken, values
