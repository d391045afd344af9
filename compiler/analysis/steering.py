"""Which arrays hold mere data: whatever is in them, a launch takes the same paths to the same addresses."""

from collections.abc import Iterator, Sequence

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.dataflow import Elementwise, flows
from tilecc.compiler.dialects import simt, tc, tile
from tilecc.compiler.dialects.choices import choice_of

_Arithmetic = (
    Elementwise
    | tile.Rearrangement
    | tile.CatOp
    | tile.DequantizeOp
    | tile.MmaOp
    | simt.CollectiveOp
    | simt.BallotOp
    | simt.MatchOp
)


def can_steer(array: SSAValue) -> bool:
    """Whether its elements may reach an index, a mask, a branch, a check, or an op that is unknown here."""
    reached, work = {array}, [array]
    while work:
        value = work.pop()
        for use in value.uses:
            if (onward := _onward(value, use.operation, use.index)) is None:
                return True
            work += (fresh := set(onward) - reached)
            reached |= fresh
    return False


def _onward(value: SSAValue, op: Operation, position: int) -> Sequence[SSAValue] | None:
    """The values and arrays that this operand flows into, or None if it steers."""
    if passed := [target for at, target in flows(op) if at == position]:
        return passed
    match op:
        case tc.AccessOp() if value not in (*op.indices, op.mask):
            is_written = value is not op.array and not isinstance(op, tc.LoadOp | tile.LoadOp)
            return [*op.results, *(_aliases(op.array) if is_written else ())]
        case tc.ExtentOp():
            return ()
        case tc.ChooseOp() if value is not op.position:
            return op.results
        case tile.Combination():
            return [*op.results, *op.combiner.block.args]
        case tc.YieldOp() if isinstance(parent := op.parent_op(), tile.Combination):
            return [*parent.results, *parent.combiner.block.args]
        case tile.TakeOp() if value is op.indices:
            return None
        case simt.ShuffleOp() if value is not op.selector:
            return op.results
    return op.results if isinstance(op, _Arithmetic) else None


def _aliases(array: SSAValue) -> Iterator[SSAValue]:
    yield array
    if choice := choice_of(array):
        yield from choice.candidates
