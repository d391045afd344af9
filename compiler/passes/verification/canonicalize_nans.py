"""Makes a NaN that arithmetic gave canonical wherever its bits can be seen.

LLVM folds `x * 1.0` and swaps operands as it likes, and f64 hardware passes payloads on, so two copies of one
op may give different NaNs. No arithmetic can tell them apart, which keeps this out of inner loops.

1. Bits are seen by every op that neither computes with a float nor just moves it. `copysign` sees a sign.
2. A NaN that was loaded or bitcast keeps its bits. So where such a value and a computed one merge, the
   computed one is made canonical before they do.
3. But an accumulator counts as computed even before its first step, or every step would pay for rule 2. That
   is what a loop or a reduction carries, or a local array holds, if any of it is computed.
4. Constants, and conversions to floats under 32 bits, give only the canonical NaN.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.dataflow import flows
from tilecc.compiler.dialects import simt, tc, tile
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.types import ArrayType, array_of, dtype_of
from tilecc.compiler.passes.base import KernelPass

Use = tuple[Operation, int]
_Arithmetic = tc.ApplyOp | tc.CastOp | tc.ConstantOp | tile.DequantizeOp | tile.MmaOp | simt.CollectiveOp


class CanonicalizeNans(KernelPass):
    name = "canonicalize-nans"

    def run(self, kernel: tc.KernelOp) -> None:
        graph = _Moves(kernel)
        computed = graph.reached_from(graph.computed)
        given = graph.reached_from(graph.given, avoiding=computed & graph.accumulators)
        work, traced = graph.seen, set[SSAValue]()
        while work:
            op, position = work.pop()
            if (value := op.operands[position]) not in computed or value in traced:
                continue
            if value in given:
                traced.add(value)
                work += graph.sources[value]
            else:
                op.operands[position] = Builder.before(op).apply("canonicalize", value)


def _is(op: Operation, function: str) -> bool:
    return isinstance(op, tc.ApplyOp) and op.function.name == function


def _is_canonical(op: Operation) -> bool:
    """An f8 is computed in f32 and converted."""
    if isinstance(op, tc.ApplyOp):
        return _is(op, "canonicalize") or op.operand_dtype.bits == 8
    return isinstance(op, tc.ConstantOp) or (isinstance(op, tc.CastOp) and dtype_of(op.result).bits < 32)


def _moves(op: Operation) -> Iterator[tuple[int, SSAValue]]:
    """The operands that the op hands on unchanged, each with what it becomes."""
    fold = op.parent_op() if isinstance(op, tc.YieldOp) else op
    if isinstance(fold, tile.Combination):
        arguments = fold.combiner.block.args
        for position, output in enumerate(fold.outputs):
            yield from ((position, value) for value in (output, *arguments[position :: len(fold.outputs)]))
    elif isinstance(op, tc.StoreOp) and array_of(op.array).ownership == "local":
        yield op.operands.index(op.value), op.array
    elif (
        isinstance(op, tile.Rearrangement | tile.CatOp | simt.ShuffleOp)
        or (isinstance(op, tc.LoadOp) and array_of(op.array).ownership == "local")
        or _is(op, "select")
    ):
        yield from ((position, op.results[0]) for position in range(len(op.operands)))
    else:
        yield from flows(op)


def _accumulators(op: Operation) -> Iterable[SSAValue]:
    if isinstance(op, tc.ForOp | tc.LoopOp | tile.Combination):
        return *op.regions[0].block.args, *op.results
    return op.results if isinstance(op, simt.AllocOp) else ()


class _Moves:
    """Where each float of the kernel comes from, and where it goes."""

    def __init__(self, kernel: tc.KernelOp) -> None:
        self.sources: dict[SSAValue, list[Use]] = defaultdict(list)
        self._targets: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        self.computed: list[SSAValue] = []
        self.given: list[SSAValue] = list(kernel.body.block.args)
        self.accumulators: set[SSAValue] = set()
        self.seen: list[Use] = []
        for op in kernel.body.walk():
            self._add(op)

    def _add(self, op: Operation) -> None:
        floats = [position for position, value in enumerate(op.operands) if dtype_of(value).is_float]
        moves = [(position, target) for position, target in _moves(op) if position in floats]
        self.accumulators.update(_accumulators(op))
        for position, target in moves:
            self.sources[target].append((op, position))
            self._targets[op.operands[position]].append(target)
        if moves or op.regions:
            return
        results = (value for value in op.results if dtype_of(value).is_float)
        if isinstance(op, _Arithmetic):
            self.computed += () if _is_canonical(op) else results
            self.seen += [(op, 1)] * _is(op, "copysign")
        else:
            self.given += results
            self.seen += ((op, at) for at in floats if not isinstance(op.operands[at].type, ArrayType))

    def reached_from(self, values: Iterable[SSAValue], avoiding: Collection[SSAValue] = ()) -> set[SSAValue]:
        work, reached = list(values), set[SSAValue]()
        while work:
            if (value := work.pop()) not in reached and value not in avoiding:
                reached.add(value)
                work += self._targets[value]
        return reached
