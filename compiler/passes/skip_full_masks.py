"""In a loop, applies `where(mask, x, y)` only in the turns where the mask may hide something.

The mask must be a conjunction of comparisons between sums of scalars and multiples of `arange`s. Their
extremes then lie at the tile's corners, and a few scalar operations tell whether it is true everywhere.
"""

from dataclasses import dataclass
from functools import partial

from xdsl.ir import SSAValue

from tilecc.compiler.analysis.dataflow import in_loop
from tilecc.compiler.dialects import tc, tile
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.dialects.types import dtype_of, is_tile, shape_of, size_of
from tilecc.compiler.passes.base import TilePass
from tilecc.core.dtypes import i64

WORTHWHILE_ELEMENTS = 2048
MAX_DEPTH = 8
MAX_FACTOR = 1 << 5
"""With `MAX_DEPTH`, keeps the spread of a sum far from wrapping around."""


@dataclass(frozen=True)
class SkipFullMasks(TilePass):
    name = "skip-full-masks"

    def run(self, kernel: tc.KernelOp) -> None:
        for op in list(kernel.walk()):
            if isinstance(op, tc.ApplyOp) and op.function.name == "select" and in_loop(op):
                mask, kept, _ = op.inputs
                if size_of(mask) >= WORTHWHILE_ELEMENTS and is_tile(kept):
                    _guard(op)


def _guard(select: tc.ApplyOp) -> None:
    builder = Builder.before(select)
    full = _true_everywhere(builder, select.inputs[0], MAX_DEPTH)
    if full is not None:
        (result,) = builder.branch(full, lambda: [select.inputs[1]], lambda: [builder.value(select.clone())])
        select.result.replace_all_uses_with(result)


def _unviewed(value: SSAValue) -> SSAValue:
    while is_tile(value) and isinstance(value.owner, tile.BroadcastOp | tile.ReshapeOp | tile.PermuteOp):
        value = value.owner.input
    return value


def _true_everywhere(builder: Builder, mask: SSAValue, depth: int) -> SSAValue | None:
    mask = _unviewed(mask)
    if not is_tile(mask):
        return mask
    if not isinstance(op := mask.owner, tc.ApplyOp) or not depth:
        return None
    name = op.function.name
    if name == "and":
        first, second = (_true_everywhere(builder, side, depth - 1) for side in op.inputs)
        return builder.apply("and", first, second) if first and second else None
    if name not in ("lt", "le", "gt", "ge") or op.operand_dtype is not i64:
        return None
    sides = op.inputs if name in ("lt", "le") else op.inputs[::-1]
    small, large = (_extremes(builder, side, MAX_DEPTH) for side in sides)
    if small is None or large is None:
        return None
    unwrapped = [builder.apply("le", low, high) for low, high in (small, large) if low is not high]
    holds = builder.apply("lt" if name in ("lt", "gt") else "le", small[1], large[0])
    return builder.all_of(holds, *unwrapped) or holds


def _extremes(builder: Builder, value: SSAValue, depth: int) -> tuple[SSAValue, SSAValue] | None:
    """The least and greatest element, unless they come out in the wrong order by wrapping around."""
    value = _unviewed(value)
    op = value.owner
    if not is_tile(value):
        return value, value
    if isinstance(op, tile.ArangeOp):
        return builder.constant(0, i64), builder.constant(shape_of(value)[op.axis.data] - 1, i64)
    if (number := constant_of(value)) is not None:
        return _extremes(builder, builder.constant(number, dtype_of(value)), depth)
    if not isinstance(op, tc.ApplyOp) or op.function.name not in ("add", "sub", "mul") or not depth:
        return None
    left, right = (_extremes(builder, side, depth - 1) for side in op.inputs)
    scales = any(0 <= (constant_of(side) or -1) <= MAX_FACTOR for side in op.inputs)
    if left is None or right is None or (op.function.name == "mul" and not scales):
        return None
    combine, (low, high) = partial(builder.apply, op.function.name), right
    if op.function.name == "sub":
        low, high = high, low
    return combine(left[0], low), combine(left[1], high)
