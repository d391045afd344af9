"""Tests a loop's whole range once, where its body would check an index in every iteration.

    for j in range(a, b):            if 0 <= a + k and b + k <= len(x):
        x[j + k]  # checked    ->        for j in range(a, b): x[j + k]
                                     else:
                                         for j in range(a, b): x[j + k]  # checked

1. The index is the counter, or the counter plus something that the loop does not change, and the step is a
   positive constant. Nor does the loop change the extent, as it may a slice's.
2. The loop is short and innermost, since it is compiled twice.
3. It holds no barrier, collective, tile or inline PTX: threads may take different copies.
4. The test covers both ends of the range, in arithmetic that cannot wrap around.
5. Only the first copy loses anything: those checks, and the comparisons of their indices with 0 and with
   their extents.

If every iteration makes such a check, the second copy is all but sure to fail. It is marked `cold` and stays
rolled, so that it does not set the kernel's register count.
"""

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.participants import touches_tiles
from tilecc.compiler.analysis.prover.model.relevance import ops_in
from tilecc.compiler.dialects import simt, tc
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.passes.base import KernelPass
from tilecc.core.dtypes import bool_, i64, u64

Sweeps = dict[tc.CheckOp, list[SSAValue]]
"""The checks whose index moves with the counter, each with what is added to it."""
_MAX_OPS = 120


class VersionLoops(KernelPass):
    name = "version-loops"
    tracks = ("simt",)

    def run(self, kernel: tc.KernelOp) -> None:
        for loop in ops_in(kernel):
            if isinstance(loop, tc.ForOp) and (constant_of(loop.step) or 0) > 0 and (checks := _sweeps(loop)):
                _version(loop, checks)


def _sweeps(loop: tc.ForOp) -> Sweeps:
    inside = ops_in(loop)
    barred = (tc.ForOp, tc.LoopOp, simt.PtxOp, simt.JointOp)
    if len(inside) > _MAX_OPS or any(isinstance(op, barred) or touches_tiles(op) for op in inside):
        return {}
    checks = (op for op in inside if isinstance(op, tc.CheckOp) and op.kind.data == "bounds")
    checks = (check for check in checks if _is_invariant(check.details[1], loop))
    return {check: added for check in checks if (added := _addends(check.details[0], loop)) is not None}


def _addends(index: SSAValue, loop: tc.ForOp) -> list[SSAValue] | None:
    owner = index.owner
    if index is loop.counter or (isinstance(owner, tc.CastOp) and owner.input is loop.counter):
        return []
    if isinstance(owner, tc.ApplyOp) and owner.function.name == "add":
        for moving, fixed in (owner.inputs, owner.inputs[::-1]):
            if _is_invariant(fixed, loop) and (others := _addends(moving, loop)) is not None:
                return [*others, fixed]
    return None


def _is_invariant(value: SSAValue, loop: tc.ForOp) -> bool:
    owner = value.owner
    if not loop.is_ancestor(owner):
        return True
    is_plain = isinstance(owner, tc.ApplyOp | tc.CastOp | tc.ConstantOp | tc.ExtentOp)
    return is_plain and isinstance(owner, Operation) and all(_is_invariant(v, loop) for v in owner.operands)


def _outside(builder: Builder, value: SSAValue, loop: tc.ForOp) -> SSAValue:
    """An invariant value, computed before the loop."""
    owner = value.owner
    if not isinstance(owner, Operation) or not loop.is_ancestor(owner):
        return value
    return builder.value(
        owner.clone({operand: _outside(builder, operand, loop) for operand in owner.operands})
    )


def _range_tests(builder: Builder, loop: tc.ForOp, checks: Sweeps) -> list[SSAValue]:
    """Together, they say that every iteration passes these checks."""
    start = builder.cast(loop.start, i64)
    # Unsigned, so that it is exact for any loop that has an iteration.
    length = builder.cast(builder.apply("sub", builder.cast(loop.stop, i64), start), u64)
    tests = []
    for check, addends in checks.items():
        first, extent = start, _outside(builder, check.details[1], loop)
        if not addends:  # Cheaper, and it shows the range analysis that the counter cannot overflow.
            tests += [
                builder.apply("ge", start, 0),
                builder.apply("le", builder.cast(loop.stop, i64), extent),
            ]
            continue
        for addend in addends:
            first = builder.apply("add", first, _outside(builder, addend, loop))
        room = builder.cast(builder.apply("sub", extent, first), u64)
        tests += [
            builder.apply("ge", first, 0),
            builder.apply("le", first, extent),
            builder.apply("le", length, room),
        ]
    return tests


def _version(loop: tc.ForOp, checks: Sweeps) -> None:
    builder = Builder.before(loop)
    stays_inside = builder.all_of(*_range_tests(builder, loop, checks)) or builder.constant(True, bool_)
    true = builder.constant(True, bool_)
    branch = builder.insert(tc.IfOp(stays_inside, loop.result_types, Block(), Block()))
    for region in branch.regions:
        with builder.inside(region.block):
            copy = builder.insert(loop.clone())
            builder.insert(tc.YieldOp(*copy.results))
        if region is branch.then:
            for original, op in zip(ops_in(loop), ops_in(copy), strict=True):
                if original in checks and isinstance(op, tc.CheckOp):
                    _drop(op, true)
        elif any(check.parent is loop.body.block for check in checks):
            copy.attributes["cold"] = UnitAttr()
    Rewriter.replace_op(loop, [], branch.results)


def _drop(check: tc.CheckOp, true: SSAValue) -> None:
    """Removes the check, and settles the comparisons that mask its access."""
    index, extent = check.details
    for user in [use.operation for use in index.uses]:
        if isinstance(user, tc.ApplyOp) and user.inputs[0] is index:
            name, limit = user.function.name, user.inputs[-1]
            if (name == "lt" and limit is extent) or (name == "ge" and constant_of(limit) == 0):
                user.result.replace_all_uses_with(true)
    Rewriter.erase_op(check)
