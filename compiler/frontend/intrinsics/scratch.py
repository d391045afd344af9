"""A SIMT kernel's own arrays, and the views of them that only it has."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

from xdsl.ir import Operation, OpResult, SSAValue

from tilecc.compiler.dialects import simt, tc, types
from tilecc.compiler.frontend import numbers, positions
from tilecc.compiler.frontend.context import Context
from tilecc.compiler.frontend.numbers import read_dtype
from tilecc.compiler.frontend.registry import intrinsic
from tilecc.compiler.frontend.values import (
    ArrayRef,
    Rejected,
    Value,
    Window,
    as_tuple,
    constant_int,
    known,
    mismatch,
)
from tilecc.core.diagnostics import Span
from tilecc.core.language import simt as language
from tilecc.core.language.arrays import Shared


class DistributionNeeded(Exception):
    """The kernel is to be translated again, with the shared arrays made at these places distributed."""

    def __init__(self, places: set[Span]) -> None:
        self.places = places


def _allocate(kind: Literal["shared", "local"], cx: Context, shape: Any, dtype: Any) -> ArrayRef:
    extents = [_extent(kind, cx, size) for size in as_tuple(shape)]
    dims = tuple(extent if isinstance(extent, int) else None for extent in extents)
    if any(dim is not None and dim < 1 for dim in dims):
        raise Rejected("E0201", f"the sizes of a {kind} array must be positive, not {dims}")
    is_distributed = kind == "shared" and cx.span in cx.distributed
    ownership: types.Access = "distributed" if is_distributed else kind
    type = types.scratch_type(ownership, (cx.settings.cluster,) * is_distributed + dims, read_dtype(dtype))
    with cx.inside(cx.prologue):
        array = cx.value(simt.AllocOp(kind, type, sizes=[e for e in extents if isinstance(e, SSAValue)]))
    cx.arrays.append(array)
    cx.allocated_at[array] = cx.span
    whole = ArrayRef((array,))
    return _in_block(whole, positions.cluster_rank(cx)) if is_distributed else whole


def _extent(kind: str, cx: Context, size: Any) -> int | SSAValue:
    if kind == "local" or not isinstance(known(size), Value):
        return constant_int(size, f"the size of a {kind} array")
    return _in_prologue(cx, numbers.scalar_index(cx, size, "the size of a shared array"))


def _in_prologue(cx: Context, value: SSAValue) -> SSAValue:
    """A copy of the arithmetic that gives a size, ahead of all that may use the array."""
    op = value.owner
    is_grid_free = not isinstance(op, tc.PositionOp) and not types.dtype_of(value).is_float
    if is_grid_free and op is cx.body:
        return value
    if is_grid_free and isinstance(op, tc.ConstantOp | tc.ExtentOp) and op.parent is cx.prologue:
        return value
    if is_grid_free and isinstance(op, tc.ApplyOp | tc.CastOp) and not types.is_tile(value):
        names = {operand: _in_prologue(cx, operand) for operand in op.operands}
        return cx.hoisted(("size", value), lambda: cx.value(op.clone(names)))
    if isinstance(op, tc.IfOp) and isinstance(value, OpResult):
        ends: list[Operation] = [
            end for arm in op.regions if isinstance(end := arm.block.last_op, tc.YieldOp)
        ]
        if len(ends) == 2:
            parts = [
                _in_prologue(cx, v) for v in (op.condition, *(end.operands[value.index] for end in ends))
            ]
            return cx.hoisted(("size", value), lambda: cx.apply("select", *parts))
    raise Rejected(
        "E0203",
        "the size of a shared array must be known before the launch",
        "compute it in integers, from constants, extents and scalar parameters",
    )


intrinsic(language.shared, track="simt")(partial(_allocate, "shared"))
intrinsic(language.local, track="simt")(partial(_allocate, "local"))


def _in_block(array: ArrayRef, rank: SSAValue) -> ArrayRef:
    return replace(array, windows=(Window(at=Value(rank)), *array.windows[1:]))


@intrinsic(Shared.of_block, track="simt")
def of_block(cx: Context, array: ArrayRef, rank: Any) -> ArrayRef:
    if not array.ownerships <= {"shared", "distributed"}:
        raise Rejected("E0201", "only a shared array has `of_block`", "make it with `simt.shared`")
    positions.expect_cluster(cx, "of_block")
    if "shared" in array.ownerships:
        raise DistributionNeeded({cx.allocated_at[each] for each in array.candidates})
    return _in_block(array, numbers.scalar_index(cx, rank, "a block's rank"))


@intrinsic(language.atomic, track="simt")
def atomic(cx: Context, array: Any) -> ArrayRef:
    if not isinstance(array, ArrayRef):
        raise mismatch("`simt.atomic` takes an array", array)
    if not array.ownerships <= {"shared", "distributed", "disjoint", "atomic"}:
        raise Rejected("E0401", "only a shared array or a DisjointSlice has an atomic view")
    return replace(array, atomic_view=True)
