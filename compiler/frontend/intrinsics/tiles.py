"""Making tiles and rearranging them."""

from itertools import accumulate
from math import prod
from typing import Any

from xdsl.ir import SSAValue

from tilecc.compiler.dialects import tile, types
from tilecc.compiler.frontend import matmul, numbers, picking, shapes
from tilecc.compiler.frontend.context import Context
from tilecc.compiler.frontend.numbers import read_dtype
from tilecc.compiler.frontend.registry import intrinsic
from tilecc.compiler.frontend.sequences import items_of
from tilecc.compiler.frontend.values import Rejected, Value, as_tuple, mismatch, shape_of
from tilecc.core.dtypes import f32
from tilecc.core.language import tile as language
from tilecc.core.language.arrays import Tile
from tilecc.core.language.common import next_power_of_2

intrinsic(language.mma)(matmul.mma)


def read_tile(cx: Context, value: Any) -> SSAValue:
    if not shape_of(value):
        raise mismatch("expected a tile", value)
    return numbers.settle(cx, value)


@intrinsic(language.full)
def full(cx: Context, shape: Any, value: Any, dtype: Any) -> Value:
    if dtype is None:
        scalar = numbers.settle(cx, value)
    elif numbers.saturates(value, read_dtype(dtype)):
        wide = shapes.fill(cx, numbers.cast(cx, value, f32), shapes.read_shape(shape))
        return Value(wide, widened_from=read_dtype(dtype))
    else:
        is_whole = isinstance(value, float) and value.is_integer() and not read_dtype(dtype).is_float
        scalar = numbers.storable(cx, int(value) if is_whole else value, read_dtype(dtype))
    return Value(shapes.fill(cx, scalar, shapes.read_shape(shape)))


@intrinsic(language.zeros)
def zeros(cx: Context, shape: Any, dtype: Any) -> Value:
    return Value(shapes.fill(cx, cx.constant(0, read_dtype(dtype)), shapes.read_shape(shape)))


intrinsic(language.ones)(lambda cx, shape, dtype: full(cx, shape, 1, read_dtype(dtype)))


@intrinsic(language.arange)
def arange(cx: Context, n: Any) -> Value:
    return Value(cx.value(tile.ArangeOp(shapes.checked((shapes.read_size(n),)))))


@intrinsic(language.broadcast_to)
def broadcast_to(cx: Context, value: Any, shape: Any) -> Value:
    return full(cx, shape, value, None)


@intrinsic(Tile.astype)
def astype(cx: Context, value: Any, dtype: Any) -> Value:
    return Value(numbers.cast(cx, value, read_dtype(dtype)))


def _spread(given: tuple[Any, ...]) -> tuple[Any, ...]:
    """The arguments of either `f(1, 2)` or `f((1, 2))`."""
    return as_tuple(given[0]) if len(given) == 1 else given


@intrinsic(Tile.reshape)
def reshape(cx: Context, value: Any, *shape: Any) -> Value:
    sizes, total = [shapes.read_size(size) for size in _spread(shape)], prod(shape_of(value))
    if sizes.count(-1) == 1 and prod(sizes) < 0 and total % prod(sizes) == 0:
        sizes[sizes.index(-1)] = total // -prod(sizes)
    if prod(sizes) != total:
        raise Rejected("E0205", f"cannot reshape {shape_of(value)} to {tuple(sizes)}")
    return Value(shapes.reshape(cx, numbers.settle(cx, value), shapes.checked(tuple(sizes))))


@intrinsic(Tile.permute)
def permute(cx: Context, value: Any, *axes: Any) -> Value:
    source, rank = read_tile(cx, value), len(shape_of(value))
    order = tuple(shapes.read_axis(axis, rank) for axis in _spread(axes))
    if sorted(order) != list(range(rank)):
        raise Rejected("E0205", f"{order} is not an order of the {rank} axes")
    return Value(source if order == tuple(range(rank)) else cx.value(tile.PermuteOp(source, order)))


@intrinsic(Tile.item)
def item(cx: Context, value: Any) -> Any:
    if prod(shape_of(value)) != 1:
        raise Rejected("E0205", f"`item` takes a tile of one element, not of shape {value.shape}")
    return Value(shapes.reshape(cx, read_tile(cx, value), ())) if shape_of(value) else value


def _common(cx: Context, tiles: Any) -> list[SSAValue]:
    items = items_of(cx, tiles)
    if not items:
        raise Rejected("E0205", "there is no tile to join")
    dtype = numbers.promote(map(numbers.type_of, items)).settled
    return [numbers.convert(cx, value, dtype) for value in items]


@intrinsic(language.cat)
def cat(cx: Context, tiles: Any, axis: Any) -> Value:
    parts = _common(cx, tiles)
    found = [types.shape_of(part) for part in parts]
    axis = shapes.read_axis(axis, len(found[0]))
    if len({(len(shape), *shape[:axis], *shape[axis + 1 :]) for shape in found}) > 1:
        raise Rejected("E0205", f"shapes {' and '.join(map(str, found))} differ off axis {axis}")
    return Value(join(cx, parts, axis))


@intrinsic(language.stack)
def stack(cx: Context, tiles: Any, axis: Any) -> Value:
    parts = _common(cx, tiles)
    shape, *others = dict.fromkeys(map(types.shape_of, parts))
    if others:
        raise Rejected("E0205", f"cannot stack shapes {shape} and {others[0]}")
    axis = shapes.read_axis(axis, len(shape) + 1)
    layers = [shapes.reshape(cx, part, (*shape[:axis], 1, *shape[axis:])) for part in parts]
    return Value(join(cx, layers, axis))


def join(cx: Context, parts: list[SSAValue], axis: int) -> SSAValue:
    """Two at a time, as near the middle as they allow."""
    if len(parts) == 1:
        return parts[0]
    ends = list(accumulate(types.shape_of(part)[axis] for part in parts))
    shapes.checked(types.resized(types.shape_of(parts[0]), axis, ends[-1]))
    middle = min(range(1, len(parts)), key=lambda at: abs(2 * ends[at - 1] - next_power_of_2(ends[-1])))
    return cx.value(tile.CatOp(join(cx, parts[:middle], axis), join(cx, parts[middle:], axis), axis))


@intrinsic(language.flip)
def flip(cx: Context, value: Any, axis: Any) -> Value:
    result = read_tile(cx, value)
    for one in shapes.read_axes(axis, len(value.shape)):
        result = picking.flipped(cx, result, one)
    return Value(result)


@intrinsic(language.take_along_axis)
def take_along_axis(cx: Context, value: Any, indices: Any, axis: Any) -> Value:
    source, places = read_tile(cx, value), numbers.index(cx, indices)
    if axis is None:
        source, axis = shapes.reshape(cx, source, (types.size_of(source),)), 0
    shape = types.shape_of(source)
    if len(shape_of(indices)) != len(shape):
        raise Rejected(
            "E0205", f"the indices must have rank {len(shape)}, and their shape is {shape_of(indices)}"
        )
    return Value(picking.at_indices(cx, source, places, shapes.read_axis(axis, len(shape))))
