"""A tile's elements along one axis: by any slice, or at run-time indices."""

from xdsl.ir import Block, SSAValue

from tilecc.compiler.dialects import tc, tile, types
from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.dialects.sort_keys import bits_of
from tilecc.compiler.frontend import shapes
from tilecc.compiler.frontend.context import Context
from tilecc.compiler.frontend.values import Rejected
from tilecc.core.dtypes import i64, u32


def line(cx: Context, shape: shapes.Shape, axis: int) -> SSAValue:
    """An `arange` along one axis, which broadcasts to the shape."""
    return cx.value(tile.ArangeOp(types.resized((1,) * len(shape), axis, shape[axis]), axis))


def flipped(cx: Context, value: SSAValue, axis: int) -> SSAValue:
    return cx.value(tile.FlipOp(value, axis)) if types.shape_of(value)[axis] > 1 else value


def sliced(cx: Context, value: SSAValue, axis: int, chosen: range) -> SSAValue:
    shape = types.shape_of(value)
    if not chosen:
        raise Rejected("E0205", "this slice is empty, and a tile cannot be")
    step = chosen.step if len(chosen) > 1 else 1
    if not shapes.is_power_of_2(abs(step)):
        steps = line(cx, types.resized(shape, axis, len(chosen)), axis)
        return taken(cx, value, cx.apply("add", cx.apply("mul", steps, step), chosen.start), axis)
    if step < 0:
        return flipped(cx, sliced(cx, value, axis, chosen[::-1]), axis)
    if len(chosen) == shape[axis]:
        return value
    shapes.checked(types.resized(shape, axis, len(chosen)))
    return cx.value(tile.SliceOp(value, axis, chosen.start, step, len(chosen)))


def taken(cx: Context, value: SSAValue, indices: SSAValue, axis: int) -> SSAValue:
    """At indices that are known to lie in the tile. Off the axis, the two broadcast."""
    length = types.shape_of(indices)[axis]
    shape = shapes.common_shape([types.resized(types.shape_of(value), axis, length), types.shape_of(indices)])
    return cx.value(tile.TakeOp(value, shapes.fill(cx, cx.cast(indices, u32), shape), axis))


def at_indices(cx: Context, value: SSAValue, indices: SSAValue, axis: int) -> SSAValue:
    """An index that fails its check reads zero, as on an array."""
    inside, found = _checked(cx, indices, axis, types.shape_of(value)[axis]), taken(cx, value, indices, axis)
    return cx.apply("select", shapes.fill(cx, inside, types.shape_of(found)), found, 0)


def _checked(cx: Context, index: SSAValue, axis: int, size: int) -> SSAValue:
    """Gives whether it lies in the tile. The prover drops the check where it can."""
    inside = cx.apply("and", cx.apply("ge", index, 0), cx.apply("lt", index, size))
    if (number := constant_of(index)) is None:
        cx.insert(tc.CheckOp("bounds", inside, f"axis {axis} of a tile", [index, cx.constant(size, i64)]))
    elif not 0 <= number < size:
        raise Rejected("E0205", f"index {number} is outside an axis of size {size}")
    return inside


def at_scalar(cx: Context, value: SSAValue, index: SSAValue, axis: int) -> SSAValue:
    """The axis stays, with size 1. Every other element gives no bits, so only the one found moves."""
    shape, bits = types.shape_of(value), bits_of(cx, value)
    _checked(cx, index, axis, shape[axis])
    is_chosen = shapes.fill(cx, cx.apply("eq", line(cx, shape, axis), index), shape)
    chosen = cx.apply("select", is_chosen, bits, 0)
    with cx.inside(Block(arg_types=2 * [types.scalar_type(types.dtype_of(bits))])) as either:
        cx.insert(tc.YieldOp(cx.apply("or", *either.args)))
    found = cx.value(tile.ReduceOp([chosen], axis, either, commutative=True))
    return cx.bitcast(found, types.dtype_of(value))
