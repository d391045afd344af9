"""Whether a load can be issued ahead of its place: some iterations early, or by a producer warp."""

from collections.abc import Iterable

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.dataflow import Exit, ScalarOp, Slice, Structured, may_exit, used_in
from tilecc.compiler.dialects import staging, tc, tile
from tilecc.compiler.dialects.types import array_of, is_tile

Load = tc.LoadOp | tile.LoadOp
_Computation = ScalarOp | tile.ArangeOp | tile.Rearrangement | tile.CatOp | staging.ConvertOp


def is_tensor_load(op: Operation) -> bool:
    """The launch has checked that nothing writes a `Tensor`, so such a load may cross any store."""
    return isinstance(op, Load) and array_of(op.array).ownership == "tensor"


def loop_obstacle(loop: Operation | None) -> str | None:
    """Why work cannot move from one iteration of this op into another, if so."""
    if isinstance(loop, tc.LoopOp):
        return "it is in a `while` loop, whose iterations cannot be counted ahead"
    if not isinstance(loop, tc.ForOp):
        return "only some iterations reach it"
    if any(map(may_exit, loop.body.block.ops)):
        return "its loop may skip the rest of an iteration, or end early"
    if any(isinstance(op, tc.ChooseOp) for op in loop.body.block.ops):
        return "its loop chooses an array in each iteration"
    return None


def _only_computes(op: Operation) -> bool:
    if isinstance(op, tc.IfOp):
        inside = (inner for region in op.regions for inner in region.block.ops)
        return all(isinstance(inner, tc.YieldOp | tc.CheckOp) or _only_computes(inner) for inner in inside)
    return isinstance(op, _Computation) or is_tensor_load(op)


def iteration_slice(loop: tc.ForOp, values: Iterable[SSAValue]) -> set[Operation] | None:
    """The loop's ops that these values follow from, through earlier iterations too. None unless they all
    just compute and load from `Tensor`s, and so can run at any time."""
    body, found = loop.body.block, set[Operation]()
    # While a loop is being scheduled, its newest arguments have no update yet.
    updates = dict(zip(loop.carried, body.ops.last.operands if body.ops.last else (), strict=False))
    work, seen = list(values), set[SSAValue]()
    while work:
        if (value := work.pop()) in seen:
            continue
        seen.add(value)
        if value in updates:
            work.append(updates[value])
        elif isinstance(op := value.owner, Operation) and op.parent is body:
            if not _only_computes(op):
                return None
            found.add(op)
            work += used_in(op)
    return found


def lookahead_obstacle(load: Operation) -> str | None:
    """Why a `Tensor` load in a loop cannot be issued in an earlier iteration, if so."""
    loop = load.parent_op()
    if obstacle := loop_obstacle(loop):
        return obstacle
    assert isinstance(loop, tc.ForOp)
    if iteration_slice(loop, load.operands) is None:
        return "its position or mask depends on a reduction, a product or writable memory"
    return None


def is_repeatable(op: Operation) -> bool:
    """Whether one more thread, running ahead alone, would get the same scalars from it."""
    if isinstance(op, tc.PositionOp):
        return op.kind.data != "thread"
    if isinstance(op, ScalarOp) or is_tensor_load(op):
        return not is_tile(op.results[0])
    return isinstance(op, Structured | Exit)


def producer_obstacle(kernel: tc.KernelOp, load: Load, scalars: Iterable[SSAValue]) -> str | None:
    """Why a producer warp cannot tell when and where to fetch the box, whose mask follows from `scalars`."""
    if kernel.settings.cooperative or kernel.settings.cluster > 1:
        return "a producer warp would miss the barriers between blocks"
    parent = load.parent_op()
    needed = Slice(kernel).add([*load.indices, *scalars, *([parent] if parent else [])], reaching=load)
    if not all(map(is_repeatable, needed.ops)):
        return "its position, or whether it is reached, depends on tiles, threads or writable memory"
    return None
