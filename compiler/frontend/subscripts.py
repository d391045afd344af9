"""`x[...]` on arrays, tiles and tuples."""

import ast
from typing import Any

from xdsl.ir import SSAValue

from tilecc.compiler.dialects import types
from tilecc.compiler.dialects.dispatch import FEW
from tilecc.compiler.frontend import arrays, choices, forms, numbers, operators, picking, shapes, slicing
from tilecc.compiler.frontend.branches import defined
from tilecc.compiler.frontend.comprehensions import evaluate_listed
from tilecc.compiler.frontend.context import Context, handles
from tilecc.compiler.frontend.sequences import items_of
from tilecc.compiler.frontend.values import (
    ArrayRef,
    Keywords,
    Rejected,
    Value,
    as_tuple,
    constant_int,
    describe,
    known,
    now,
    retuple,
    shape_of,
)


@handles(ast.Slice)
def slice_expression(cx: Context, node: ast.Slice) -> slice:
    bounds = (node.lower, node.upper, node.step)
    return slice(*(None if bound is None else cx.evaluate(bound) for bound in bounds))


def _with_constant_slices(index: Any) -> Any:
    """Only an array's slice may have run-time bounds."""
    if type(index) is tuple:
        return tuple(map(_with_constant_slices, index))
    if not isinstance(index, slice):
        return index
    bounds = (index.start, index.stop, index.step)
    start, stop, step = (None if x is None else constant_int(x, "a slice's bound") for x in bounds)
    if step == 0:
        raise Rejected("E0206", "a slice's step cannot be zero")
    return slice(start, stop, step)


@handles(ast.Subscript)
def subscript(cx: Context, node: ast.Subscript) -> Any:
    is_named = isinstance(node.value, ast.Name | ast.Attribute)
    base = cx.evaluate(node.value, whole=False) if is_named else evaluate_listed(cx, node.value)
    index = cx.evaluate(node.slice)
    if isinstance(base, ArrayRef):
        if slicing.is_slicing(as_tuple(index)):
            return slicing.view_of(cx, base, as_tuple(index))
        return arrays.get_item(cx, base, index)
    index = _with_constant_slices(index)
    only_adds_axes = all(item is None or item is ... for item in as_tuple(index))
    if isinstance(base, Value) and (base.shape or only_adds_axes):
        return Value(_of_tile(cx, numbers.settle(cx, base), as_tuple(index)))
    if isinstance(base, Keywords) and isinstance(index, str) and index in base.items:
        return base.items[index]
    if not isinstance(base, tuple | range | str):
        raise Rejected("E0201", f"{describe(base)} cannot be indexed")
    index = known(index)
    if isinstance(index, Value):
        return _look_up(cx, items_of(cx, base), index)
    try:
        return base[index if isinstance(index, slice | bool) else constant_int(index, "an index")]
    except IndexError:
        raise Rejected("E0201", f"index {index} is outside {describe(base)}") from None


def _look_up(cx: Context, items: tuple[Any, ...], index: Value) -> Any:
    """A tuple's item at a run-time index, which as on an array may not be negative."""
    if not items:
        raise Rejected("E0201", "an empty tuple cannot be indexed")
    if numbers.type_of(index).dtype.kind == "bool":
        index = Value(numbers.cast(cx, index, numbers.type_of(0).dtype))
    position = numbers.index(cx, index)
    if not index.shape and not cx.speculating:
        inside = cx.apply("and", cx.apply("ge", position, 0), cx.apply("lt", position, len(items)))
        operators.check(cx, "assert", Value(inside), f"index outside a tuple of {len(items)}")
    return _item_at(cx, items, position)


def _item_at(cx: Context, items: tuple[Any, ...], position: SSAValue) -> Any:
    first, is_scalar = items[0], not types.is_tile(position)
    if is_scalar and len(items) > FEW:
        if isinstance(first, tuple) and all(type(x) is type(first) and len(x) == len(first) for x in items):
            return retuple(
                type(first), [_item_at(cx, column, position) for column in zip(*items, strict=True)]
            )
        if found := choices.item_at(cx, items, position):
            return found
    *others, result = items
    for number, item in enumerate(others):
        here = cx.apply("eq", position, number)
        if not is_scalar:
            result = numbers.select(cx, here, item, result)
        else:
            result = defined(forms.choose(cx, here, item, result, now()), "this item")
    return result


def _of_tile(cx: Context, value: SSAValue, items: tuple[Any, ...]) -> SSAValue:
    source = types.shape_of(value)
    missing = len(source) - sum(item is not None and item is not ... for item in items)
    ellipses = [position for position, item in enumerate(items) if item is ...]
    if missing < 0 or len(ellipses) > 1:
        raise Rejected("E0205", f"too many indices for a tile of shape {source}")
    gap = ellipses[0] if ellipses else len(items)
    dropping = [
        item for item in items if item is not None and item is not ... and not isinstance(item, slice)
    ]
    if len(dropping) > 1 and any(map(shape_of, dropping)):
        raise Rejected(
            "E0205", "beside a tile of indices, a tile takes only slices", "use `tile.take_along_axis`"
        )
    shape: list[int] = []
    axis = 0
    for item in (*items[:gap], *[slice(None)] * missing, *items[gap + 1 :]):
        if item is None:
            shape.append(1)
            continue
        value = _along_axis(cx, value, axis, known(item))
        shape += [types.shape_of(value)[axis]] if isinstance(item, slice) else shape_of(item)
        axis += 1
    return shapes.reshape(cx, value, shapes.checked(tuple(shape)))


def _along_axis(cx: Context, value: SSAValue, axis: int, item: Any) -> SSAValue:
    rank, size = len(types.shape_of(value)), types.shape_of(value)[axis]
    if isinstance(item, slice):
        return picking.sliced(cx, value, axis, range(size)[item])
    if isinstance(item, Value):
        index = numbers.index(cx, item, "an index into a tile")
        if not item.shape:
            return picking.at_scalar(cx, value, index, axis)
        line = shapes.reshape(cx, index, types.resized((1,) * rank, axis, types.size_of(index)))
        return picking.at_indices(cx, value, line, axis)
    position = constant_int(item, "an index into a tile")
    if not -size <= position < size:
        raise Rejected("E0205", f"index {position} is outside an axis of size {size}")
    return picking.sliced(cx, value, axis, range(position % size, position % size + 1))
