"""Tile shapes: reading them from arguments, and broadcasting as NumPy does."""

from collections.abc import Iterable
from math import prod
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from tilecc.compiler.dialects import tile, types
from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.frontend.context import Context
from tilecc.compiler.frontend.limits import MAX_TILE_PARTS
from tilecc.compiler.frontend.values import Rejected, as_tuple, constant_int
from tilecc.core.limits import MAX_TILE_ELEMENTS

Shape = tuple[int, ...]


def is_power_of_2(number: int) -> bool:
    return number > 0 and number.bit_count() == 1


def checked(shape: Shape) -> Shape:
    if any(size < 1 for size in shape):
        raise Rejected("E0205", f"every size of a tile must be positive, and this one's shape is {shape}")
    if prod(shape) > MAX_TILE_ELEMENTS:
        raise Rejected(
            "E0801",
            f"a tile of shape {shape} has more than {MAX_TILE_ELEMENTS:,} elements",
            "loop over smaller tiles",
        )
    if (parts := prod(size.bit_count() for size in shape)) > MAX_TILE_PARTS:
        raise Rejected(
            "E0801",
            f"a tile of shape {shape} is {parts} parts with powers of two for sizes, and the limit is "
            f"{MAX_TILE_PARTS}",
            "round some sizes up with `tc.next_power_of_2`; loads pad and stores clip",
        )
    return shape


def read_size(given: Any) -> int:
    size = constant_int(
        given, "a tile's size", "use a literal, a `Const` parameter or a partition's `tile_shape`"
    )
    if size.bit_length() > 64:  # Even to multiply such sizes, or to print them, can take long.
        raise Rejected("E0801", f"a tile has at most {MAX_TILE_ELEMENTS:,} elements")
    return size


def read_shape(given: Any) -> Shape:
    shape = checked(tuple(map(read_size, as_tuple(given))))
    if not shape:
        raise Rejected("E0205", "a tile has at least one axis")
    return shape


def read_axis(given: Any, rank: int) -> int:
    axis = constant_int(given, "an axis")
    if not -rank <= axis < rank:
        raise Rejected("E0205", f"there is no axis {axis} in {rank} dimensions")
    return axis % rank


def read_axes(given: Any, rank: int) -> list[int]:
    """None means all."""
    axes = list(range(rank)) if given is None else [read_axis(one, rank) for one in as_tuple(given)]
    if len(set(axes)) < len(axes):
        raise Rejected("E0205", "an axis is named twice")
    return axes


def common_shape(shapes: Iterable[Shape]) -> Shape:
    distinct = list(dict.fromkeys(shape for shape in shapes if shape))
    if len(distinct) < 2:
        return distinct[0] if distinct else ()
    try:
        return checked(np.broadcast_shapes(*distinct))
    except ValueError:
        raise Rejected("E0205", f"shapes {' and '.join(map(str, distinct))} do not broadcast") from None


def reshape(cx: Context, value: SSAValue, shape: Shape) -> SSAValue:
    if types.shape_of(value) == shape:
        return value
    if not types.is_tile(value) or constant_of(value) is not None:
        return _repeat(cx, value, shape)
    return cx.value(tile.ReshapeOp(value, shape))


def _repeat(cx: Context, value: SSAValue, shape: Shape) -> SSAValue:
    dtype = types.dtype_of(value)
    if (number := constant_of(value)) is not None:
        return cx.constant(number, types.tile_type(shape, dtype) if shape else dtype)
    return cx.value(tile.BroadcastOp(value, shape))


def fill(cx: Context, value: SSAValue, shape: Shape) -> SSAValue:
    """The value with exactly this shape."""
    source = types.shape_of(value)
    if source == shape:
        return value
    aligned = ((1,) * len(shape) + source)[len(source) :]
    if prod(aligned) != prod(source) or any(a not in (1, b) for a, b in zip(aligned, shape, strict=True)):
        target = f"shape {shape}" if shape else "a scalar"
        raise Rejected("E0205", f"a tile of shape {source} does not broadcast to {target}")
    value = reshape(cx, value, aligned) if source else value
    return value if types.shape_of(value) == shape else _repeat(cx, value, shape)


def fit(cx: Context, value: SSAValue, shape: Shape) -> SSAValue:
    """As `fill`, but a scalar stays one: most ops take it for every element."""
    return fill(cx, value, shape) if types.is_tile(value) else value
