"""Settles every check, so that no later pass checks bounds.

1. A check is dropped only if it is proved, and a kernel that certainly breaks a bound is rejected.
2. An access that stays in doubt gets a `tc.check` before it, which passes where the access is masked out. It
   is masked too, so that it is skipped when the check fails.
3. Accesses share a check only if it dominates both, and they agree in array, axis, index, box and mask.
4. A whole box must lie in its piece. An element must also lie in the array, counted from the piece's origin.
5. Only `tc.unsafe(bounds=False)` waives this.
6. A mask loses a term that a proved bounds check vouches for, as at the edge of a slice, if the check
   dominates the access, and excuses nothing that the rest of the mask lets through.
"""

from collections.abc import Collection, Sequence

from xdsl.ir import Block, SSAValue
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.accesses import Bound, bounds_of, describe, is_box, lanes_of
from tilecc.compiler.analysis.prover.modelling import Models
from tilecc.compiler.analysis.prover.questions.bounds import Doubts, Side, find_doubts
from tilecc.compiler.analysis.prover.questions.overruns import find_overruns
from tilecc.compiler.dialects import tc, tile
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.types import array_of, is_tile
from tilecc.compiler.passes.base import KernelPass, note
from tilecc.core.dtypes import bool_, i64
from tilecc.core.errors import rejection

Tests = dict[object, SSAValue]
"""The checks made so far on the way here, each with the mask that it gave."""
Proof = tuple[SSAValue | None, SSAValue]
"""Wherever the first holds, or everywhere without one, so does the second."""


class InsertBoundsChecks(KernelPass):
    name = "insert-bounds-checks"

    def run(self, kernel: tc.KernelOp) -> None:
        _settle(kernel.body.block, doubts_of(Models.of(kernel)), {}, set())


def doubts_of(models: Models) -> Doubts:
    if models.doubts is None:
        models.doubts = _doubts(models)
    return models.doubts


def _doubts(models: Models) -> Doubts:
    model = models.adopted or models.exact
    doubts = find_doubts(model)
    if overruns := find_overruns(model, doubts):
        from tilecc.compiler.analysis.prover.reports.findings import overrun_report

        raise rejection(*(overrun_report(overrun, model.launch) for overrun in overruns))
    # A check is not worth refusing a launch that might be real, and only 32-bit limits could.
    is_free = all(assumption.bits == 64 for assumption in model.overflow.assumptions)
    if doubts and is_free and not models.adopted and (assuming := models.assuming):
        fewer = find_doubts(assuming)
        if len(fewer) < len(doubts) and all(a.bits == 64 for a in assuming.overflow.assumptions):
            for added in models.adopt(assuming):
                note(added)
            return fewer
    return doubts


def _settle(block: Block, doubts: Doubts, outer: Tests, outer_proofs: set[Proof]) -> None:
    tests, proofs = dict(outer), set(outer_proofs)
    for op in list(block.ops):
        if isinstance(op, tc.CheckOp) and op not in doubts.checks:
            if op.kind.data == "bounds":
                proofs.add(_proof(op.condition))
            block.erase_op(op)
        elif isinstance(op, tc.AccessOp) and (op in doubts.accesses or (proofs and op.mask)):
            builder, sides = Builder.before(op), doubts.accesses.get(op, {})
            mask = _unproved(builder, op.mask, proofs) if _is_shaped_by_indices(op) else op.mask
            for bound in (bound for bound in bounds_of(op) if bound in sides):
                shape = lanes_of(op) if is_box(op) else None
                key = op.array, bound, op.indices[bound.axis], shape, op.mask, frozenset(sides[bound])
                if key not in tests:
                    tests[key] = _check(builder, op, bound, sides[bound])
                mask = builder.all_of(mask, tests[key])
            if mask is not op.mask:
                Rewriter.replace_op(op, [], builder.insert(_with_mask(op, mask)).results)
        for region in op.regions:
            _settle(region.block, doubts, tests, proofs)


def _sides(value: SSAValue, function: str) -> Sequence[SSAValue]:
    op = value.owner
    return op.inputs if isinstance(op, tc.ApplyOp) and op.function.name == function else ()


def _proof(condition: SSAValue) -> Proof:
    if (sides := _sides(condition, "or")) and (excused := _sides(sides[0], "not")):
        return excused[0], sides[1]
    return None, condition


def _is_shaped_by_indices(op: tc.AccessOp) -> bool:
    """Else it may be the mask alone that says how many elements are accessed."""
    return op.mask is None or not is_tile(op.mask) or any(map(is_tile, op.indices))


def _unproved(builder: Builder, mask: SSAValue | None, proofs: set[Proof]) -> SSAValue | None:
    """Of a mask built as `(given & first) & second`, the terms that may yet be false."""
    if mask is None or (None, mask) in proofs:
        return None
    chain, terms = [mask], []
    while sides := _sides(chain[-1], "and"):
        chain.append(sides[0])
        terms.append(sides[1])
    kept = [] if (None, chain[-1]) in proofs else [chain[-1]]
    for depth, term in reversed(list(enumerate(terms, 1))):
        if (None, chain[depth - 1]) in proofs:
            kept = []
        elif not any((premise, term) in proofs for premise in (None, *chain[depth:])):
            kept.append(term)
    return mask if len(kept) == len(chain) else builder.all_of(*kept)


def _check(builder: Builder, op: tc.AccessOp, bound: Bound, sides: Collection[Side]) -> SSAValue:
    """Reports an index that breaks the bound on one of these sides, and tells whether it keeps it."""
    index, piece = op.indices[bound.axis], array_of(op.array).piece
    size = piece[bound.axis] if piece else None
    if bound.within == "array":
        if size is not None:
            index = builder.apply("add", builder.piece_origin(op.array, bound.axis), index)
        extent = room = builder.extent(op.array, bound.axis)
    else:
        assert size is not None
        length = lanes_of(op)[bound.axis] if is_box(op) else 1
        extent, room = builder.constant(size, i64), builder.constant(size - length + 1, i64)
    above = builder.apply("ge", index, 0) if "low" in sides else None
    below = builder.apply("lt", index, room) if "high" in sides else None
    inside = builder.all_of(above, below) or builder.constant(True, bool_)
    excused = inside if op.mask is None else builder.apply("or", builder.apply("not", op.mask), inside)
    builder.insert(tc.CheckOp("bounds", excused, describe(op, bound), [index, extent]))
    return inside


def _with_mask(op: tc.AccessOp, mask: SSAValue | None) -> tc.AccessOp:
    waiver = op.waiver.data if op.waiver else None
    if isinstance(op, tc.LoadOp):
        return tc.LoadOp(op.array, op.indices, mask, op.pad, waiver)
    if isinstance(op, tile.LoadOp):
        return tile.LoadOp(op.array, op.indices, lanes_of(op), mask, op.pad, waiver)
    if isinstance(op, tc.StoreOp | tile.StoreOp):
        return type(op)(op.array, op.indices, op.value, mask, waiver)
    assert isinstance(op, tc.AtomicOp)
    return tc.AtomicOp(op.kind.data, op.array, op.indices, op.values, mask, op.order.data, waiver)
