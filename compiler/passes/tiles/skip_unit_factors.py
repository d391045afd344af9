"""Has a warp skip scaling its sums by `exp(old - new)` whenever that is 1 in all its lanes.

It pays where `new` is `where(..., old, ...)`, as in a softmax whose offset moves only when it must. A plain
maximum over a warp's rows moves too often.

1. Only a multiplication is skipped, and what stands for it is the operand that is not the factor.
2. It is skipped only if every register of the factor is 1, in every lane.
3. Multiplications share a branch only if they have one factor, and none's result is used before the last.
4. They are of fragments, so whole warps reach the vote. A scalar may be one thread's, as in a producer.
"""

from functools import partial, reduce

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.dataflow import find, in_loop, used_in
from tilecc.compiler.dialects import memory, simt, tc
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.types import size_of
from tilecc.compiler.passes.base import TilePass

LEAST_SAVING = 16
"""Multiplications for each register of the factor."""


class SkipUnitFactors(TilePass):
    name = "skip-unit-factors"

    def run(self, kernel: tc.KernelOp) -> None:
        for op in find(kernel, tc.ApplyOp):
            if op.parent and (factor := _factor_of(op)) and in_loop(op):
                scalings, passed, user = _until_used(op, factor)
                if sum(size_of(each.result) for each in scalings) >= LEAST_SAVING * size_of(factor):
                    _guard(Builder.before(user), factor, scalings, passed)


def _inputs(value: SSAValue, *functions: str) -> tuple[SSAValue, ...]:
    """Those of the op that gives the value, if it applies one of these."""
    op = value.owner
    return tuple(op.inputs) if isinstance(op, tc.ApplyOp) and op.function.name in functions else ()


def _decay_behind(value: SSAValue) -> SSAValue | None:
    """The few registers that are repeated to give this value, if they are mostly 1."""
    while isinstance(pick := value.owner, memory.PickOp) and len(pick.sources) == 1:
        value = pick.sources[0]
    sides = [side for exponent in _inputs(value, "exp", "exp2") for side in _inputs(exponent, "sub")]
    return value if sides and sides[0] in _inputs(sides[1], "select") else None


def _factor_of(op: Operation) -> SSAValue | None:
    if not isinstance(op, tc.ApplyOp) or not all(size_of(each) > 1 for each in op.inputs):
        return None
    factors = [*filter(None, map(_decay_behind, _inputs(op.result, "mul")))]
    return factors[0] if len(factors) == 1 else None


def _until_used(first: tc.ApplyOp, factor: SSAValue) -> tuple[list[tc.ApplyOp], list[Operation], Operation]:
    """The multiplications by the factor, the other ops among and after them, and the first to use one."""
    scalings, passed, op = [first], list[Operation](), first.next_op
    while op and op.next_op and used_in(op).isdisjoint(each.result for each in scalings):
        if isinstance(op, tc.ApplyOp) and _factor_of(op) is factor:
            scalings.append(op)
        else:
            passed.append(op)
        op = op.next_op
    assert op is not None
    return scalings, passed, op


def _guard(builder: Builder, factor: SSAValue, scalings: list[tc.ApplyOp], passed: list[Operation]) -> None:
    # LLVM would sink these past the branch, where no other arithmetic hides their latency.
    for cast in (op for op in passed if isinstance(op, tc.CastOp) and size_of(op.result) > size_of(factor)):
        builder.insert(memory.KeepOp(cast.result))
    differ = [builder.apply("ne", builder.pick(factor, [at]), 1) for at in range(size_of(factor))]
    lanes = builder.value(simt.BallotOp(reduce(partial(builder.apply, "or"), differ)))
    results = builder.branch(
        builder.apply("ne", lanes, 0),
        lambda: [builder.value(op.clone()) for op in scalings],
        lambda: [next(each for each in op.inputs if not _decay_behind(each)) for op in scalings],
    )
    for op, result in zip(scalings, results, strict=True):
        Rewriter.replace_op(op, [], [result])
