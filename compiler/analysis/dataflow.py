"""What a value depends on, through structured control flow."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar, cast

from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue

from tilecc.compiler.dialects import tc

Structured = tc.IfOp | tc.ForOp | tc.LoopOp | tc.ScopeOp
Exit = tc.LabelledExit | tc.ReturnOp
Elementwise = tc.ApplyOp | tc.CastOp | tc.BitcastOp
ScalarOp = tc.ConstantOp | Elementwise | tc.ExtentOp | tc.PositionOp

Op = TypeVar("Op", bound=Operation)


def find(op: Operation | Block, kind: type[Op]) -> list[Op]:
    """The ops of a kind in `op`, in order. The list stays valid while they are rewritten."""
    found = all_ops(op)
    kinds = {each for each in set(map(type, found)) if issubclass(each, kind)}
    return cast(list[Op], [inner for inner in found if type(inner) in kinds])


def all_ops(op: Operation | Block) -> list[Operation]:
    """As xDSL's `walk`, which passes each op through three generators for every level that it is nested."""
    found: list[Operation] = []
    if isinstance(op, Operation):
        found.append(op)
    for block in [op] if isinstance(op, Block) else [region.block for region in op.regions]:
        _collect(block, found)
    return found


def _collect(block: Block, found: list[Operation]) -> None:
    op = block.first_op
    while op is not None:
        found.append(op)
        for region in op.regions:
            _collect(region.block, found)
        op = op.next_op


def repeated_loop(op: tc.YieldOp | tc.LabelledExit) -> tc.ForOp | tc.LoopOp | None:
    """The loop whose next iteration the op starts, if it starts one."""
    target = op.destination if isinstance(op, tc.LabelledExit) else op.parent_op()
    return target if isinstance(target, tc.ForOp | tc.LoopOp) and not isinstance(op, tc.BreakOp) else None


def receivers(op: tc.YieldOp | tc.LabelledExit) -> Sequence[SSAValue]:
    """What the op's values become next: a loop's carried values, or the results of what it leaves."""
    if (loop := repeated_loop(op)) is not None:
        return loop.carried
    target = op.destination if isinstance(op, tc.LabelledExit) else op.parent_op()
    return target.results if isinstance(target, Structured) else ()


def flows(op: Operation) -> Iterator[tuple[int, SSAValue]]:
    """For an op that passes values on: each one's position, and the block argument or result it becomes."""
    if isinstance(op, tc.ForOp | tc.LoopOp):
        loop: tc.ForOp | tc.LoopOp | None = op
        first, targets = len(op.operands) - len(op.inits), op.carried
    elif isinstance(op, tc.YieldOp | tc.LabelledExit):
        loop, first, targets = repeated_loop(op), 0, receivers(op)
    else:
        return
    yield from enumerate(targets, first)
    if isinstance(loop, tc.ForOp):  # It may have no further iteration.
        yield from enumerate(loop.outputs, first)


def ancestors(op: Operation) -> Iterator[Operation]:
    while (parent := op.parent_op()) is not None and not isinstance(parent, tc.KernelOp):
        yield parent
        op = parent


def in_loop(op: Operation) -> bool:
    return any(isinstance(parent, tc.ForOp | tc.LoopOp) for parent in ancestors(op))


def holds(op: Operation, kind: type | tuple[type, ...]) -> bool:
    return any(isinstance(inner, kind) for inner in op.walk())


def may_exit(op: Operation) -> bool:
    """Whether control may leave the op other than by its end."""
    return any(
        isinstance(inner, tc.ReturnOp)
        or (isinstance(inner, tc.LabelledExit) and not op.is_ancestor(inner.destination))
        for inner in op.walk()
    )


def used_in(op: Operation) -> set[SSAValue]:
    return {operand for inner in op.walk() for operand in inner.operands}


def users_of(value: SSAValue, kind: type[Op]) -> list[Op]:
    return [use.operation for use in value.uses if isinstance(use.operation, kind)]


def defined_in(value: SSAValue, op: Operation) -> bool:
    return op.is_ancestor(value.owner)


def last_user(block: Block, values: Iterable[SSAValue]) -> Operation | None:
    """The block's last op that uses any of the values, itself or in its regions."""
    users = {block.find_ancestor_op_in_block(use.operation) for value in values for use in value.uses}
    return next((op for op in reversed(block.ops) if op in users), None)


class Slice:
    """The ops and values that must be computed to run some ops exactly when, and as, the kernel does."""

    def __init__(self, kernel: tc.KernelOp) -> None:
        self.ops: set[Operation] = set()
        self.values: set[SSAValue] = set()
        self._sources: dict[SSAValue, list[SSAValue]] = {}
        self._times = {op: time for time, op in enumerate(all_ops(kernel))}
        self._exits = [op for op in self._times if isinstance(op, Exit)]
        self._takes_every_exit = kernel.settings.track == "tile"
        for op in self._times:
            for position, target in flows(op):
                self._sources.setdefault(target, []).append(op.operands[position])

    def add(self, roots: Iterable[Operation | SSAValue], reaching: Operation | None = None) -> "Slice":
        """With the exits that may skip any of it, or the op that it is `reaching`."""
        work = list(roots)
        while True:
            self._close(work)
            places = [*self.ops, *filter(None, [reaching])]
            if not (work := [op for op in self._exits if op not in self.ops and self._matters(op, places)]):
                return self

    def _matters(self, exit: Exit, places: Sequence[Operation]) -> bool:
        """A thread's own exits are left out where they can be. Blocks that pair agree on all of theirs."""
        around = list(ancestors(exit))
        if self._takes_every_exit or not around or around[0] in self.ops:
            return True
        left = exit.destination if isinstance(exit, tc.LabelledExit) else None
        skipped = around[: around.index(left) + 1] if left else around
        if any(
            op in self.ops and (isinstance(op, tc.ForOp | tc.LoopOp) or self.values & {*op.results})
            for op in skipped
        ):
            return True
        later = (op for op in places if self._times[op] > self._times[exit] and not isinstance(op, Exit))
        return any(left is None or left.is_ancestor(op) for op in later)

    def _close(self, work: list[Operation | SSAValue]) -> None:
        while work:
            item = work.pop()
            if isinstance(item, SSAValue):
                if item not in self.values:
                    self.values.add(item)
                    work += self._sources.get(item, ())
                    owner = item.block.parent_op() if isinstance(item, BlockArgument) else None
                    work.append(item.op if isinstance(item, OpResult) else owner or item)
            elif item not in self.ops and not isinstance(item, tc.KernelOp):
                self.ops.add(item)
                passed = {position for position, _ in flows(item)}
                work += (operand for position, operand in enumerate(item.operands) if position not in passed)
                work += ancestors(item)

    def follows_strip(self) -> bool:
        return any(isinstance(op, tc.PositionOp) and op.kind.data == "strip" for op in self.ops)

    def block_axes(self) -> set[int]:
        """The axes of the grid along which the slice may differ."""
        return {op.axis.data for op in self.ops if isinstance(op, tc.PositionOp) and op.kind.data == "block"}
