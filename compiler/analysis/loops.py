"""What a pass must know of a loop to move work from one turn into another."""

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.dataflow import ScalarOp, defined_in, may_exit
from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.dialects.types import is_tile


def index_ops(loop: tc.ForOp, indices: list[SSAValue]) -> list[Operation] | None:
    """The loop's ops that compute these indices, in order, if they follow from the counter alone."""
    found: set[Operation] = set()
    work = list(indices)
    while work:
        value = work.pop()
        if value is not loop.counter and defined_in(value, loop) and value not in loop.outputs:
            if not isinstance(op := value.owner, ScalarOp) or is_tile(value):
                return None
            work += op.operands if op not in found else ()
            found.add(op)
    return [op for op in loop.body.block.ops if op in found]


def counts_up(loop: Operation | None) -> bool:
    """A `for` with a constant positive step that runs every turn to its end."""
    if not isinstance(loop, tc.ForOp) or (constant_of(loop.step) or 0) <= 0:
        return False
    return not any(map(may_exit, loop.body.block.ops))
