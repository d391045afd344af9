"""Puts a `tc.check` before every access that is not proved in bounds, and masks the access with it."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.accesses import Bound, bounds_of, describe, is_box, lanes_of
from tilecc.compiler.dialects import tc, tile
from tilecc.compiler.dialects.builder import Builder, constant_of
from tilecc.compiler.dialects.types import array_of
from tilecc.compiler.passes.base import KernelPass
from tilecc.core.dtypes import i64


@dataclass(frozen=True)
class InsertBoundsChecks(KernelPass):
    name = "insert-bounds-checks"

    def run(self, kernel: tc.KernelOp) -> None:
        for op in list(kernel.walk()):
            if isinstance(op, tc.AccessOp):
                guard_access(op, bounds_of(op))


def guard_access(op: tc.AccessOp, bounds: Sequence[Bound]) -> None:
    builder = Builder.before(op)
    mask = op.mask
    for bound in bounds:
        index, extent, inside = _test(builder, op, bound)
        if constant_of(inside) is True:
            continue
        excused = inside if op.mask is None else builder.apply("or", builder.apply("not", op.mask), inside)
        builder.insert(tc.CheckOp("bounds", excused, describe(op, bound), [index, extent]))
        mask = builder.all_of(mask, inside)
    if mask is not op.mask:
        masked = builder.insert(_with_mask(op, mask))
        Rewriter.replace_op(op, [], masked.results)


def _test(builder: Builder, op: tc.AccessOp, bound: Bound) -> tuple[SSAValue, SSAValue, SSAValue]:
    """The index and the extent that a fault reports, and whether the access is inside."""
    index, piece = op.indices[bound.axis], array_of(op.array).piece
    size = piece[bound.axis] if piece else None
    if bound.within == "array":
        if size is not None:
            origin = builder.apply("mul", builder.position("block", bound.axis), size)
            index = builder.apply("add", origin, index)
        extent = room = builder.extent(op.array, bound.axis)
    else:
        assert size is not None
        length = lanes_of(op)[bound.axis] if is_box(op) else 1
        extent, room = builder.constant(size, i64), builder.constant(max(size - length + 1, 0), i64)
    return (
        index,
        extent,
        builder.apply("and", builder.apply("ge", index, 0), builder.apply("lt", index, room)),
    )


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
