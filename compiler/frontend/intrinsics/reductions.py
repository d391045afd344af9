"""Reductions and scans of tiles."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from xdsl.ir import Block, SSAValue

from tilecc.compiler.dialects import tc, tile, types
from tilecc.compiler.frontend import numbers, shapes
from tilecc.compiler.frontend.branches import defined
from tilecc.compiler.frontend.calls import call, is_callable
from tilecc.compiler.frontend.context import Context
from tilecc.compiler.frontend.flattening import flatten, speculation
from tilecc.compiler.frontend.intrinsics.tiles import read_tile
from tilecc.compiler.frontend.registry import intrinsic
from tilecc.compiler.frontend.values import (
    Rejected,
    Value,
    as_tuple,
    constant_bool,
    describe,
    mismatch,
    retuple,
    shape_of,
)
from tilecc.core.dtypes import bool_, i32, i64
from tilecc.core.language import tile as language

Scalars = Sequence[SSAValue]
Combine = Callable[[Scalars, Scalars], Scalars]


def _combination(
    cx: Context,
    kind: Callable[..., tile.Combination],
    inputs: Scalars,
    axis: int,
    combine: Combine,
    commutative: bool,
) -> Scalars:
    block = Block(arg_types=2 * [types.scalar_type(types.dtype_of(value)) for value in inputs])
    with cx.inside(block):
        cx.insert(tc.YieldOp(*combine(block.args[: len(inputs)], block.args[len(inputs) :])))
    return cx.insert(kind(inputs, axis, block, commutative)).outputs


def _reduce(
    cx: Context, inputs: Scalars, axis: Any, keepdims: Any, combine: Combine, commutative: bool = True
) -> Scalars:
    shape = types.shape_of(inputs[0])
    axes = shapes.read_axes(axis, len(shape))
    keep = constant_bool(keepdims, "`keepdims`")
    result = tuple(1 if at in axes else size for at, size in enumerate(shape) if keep or at not in axes)
    if len(axes) == len(shape) and all(map(shapes.is_power_of_2, shape)):
        inputs, axes = [shapes.reshape(cx, value, (types.size_of(value),)) for value in inputs], [0]
    for one in sorted(axes, reverse=True):
        inputs = _combination(cx, tile.ReduceOp, inputs, one, combine, commutative)
    return [shapes.reshape(cx, value, result) for value in inputs]


def _operand(cx: Context, function: str, value: Any) -> SSAValue:
    source = read_tile(cx, value)
    if function in ("and", "or"):
        return cx.cast(source, bool_)
    if function in ("add", "mul"):
        return cx.cast(source, numbers.accumulator(types.dtype_of(source)))
    return source


def _by_row(cx: Context, function: str) -> Combine:
    """Combines by a row of the elementwise table."""
    return lambda left, right: [cx.apply(function, left[0], right[0])]


def _simple_reduction(function: str, cx: Context, value: Any, axis: Any, keepdims: Any) -> Value:
    return Value(_reduce(cx, [_operand(cx, function, value)], axis, keepdims, _by_row(cx, function))[0])


def fold_axis(cx: Context, function: str, value: SSAValue, axis: int) -> SSAValue:
    """By a row of the elementwise table. The axis stays, with size 1."""
    return _reduce(cx, [value], axis, True, _by_row(cx, function))[0]


def _scan(reverse: Any) -> Callable[..., tile.ScanOp]:
    return partial(tile.ScanOp, reverse=constant_bool(reverse, "`reverse`"))


def _simple_scan(function: str, cx: Context, value: Any, axis: Any, reverse: Any) -> Value:
    inputs = [_operand(cx, function, value)]
    axis = shapes.read_axis(axis, len(value.shape))
    return Value(_combination(cx, _scan(reverse), inputs, axis, _by_row(cx, function), True)[0])


def _arg_extremum(extremum: str, cx: Context, value: Any, axis: Any, keepdims: Any) -> Value:
    """The least place of the extremum, or of a NaN. Two plain reductions cost less than one of pairs, and
    the first is shared with a `max` or `min` of the same tile."""
    source = read_tile(cx, value)
    shape = types.shape_of(source)
    if axis is None:
        flat = Value(shapes.reshape(cx, source, (types.size_of(source),)))
        kept = (1,) * len(shape) if constant_bool(keepdims, "`keepdims`") else ()
        return Value(shapes.reshape(cx, _arg_extremum(extremum, cx, flat, 0, False).ssa, kept))
    axis = shapes.read_axis(axis, len(shape))
    best = fold_axis(cx, extremum, source, axis)
    is_best = cx.apply("eq", source, shapes.fit(cx, best, shape))
    if types.dtype_of(source).is_float:
        is_best = cx.apply("or", is_best, cx.apply("isnan", source))
    places = cx.apply("select", is_best, cx.cast(cx.value(tile.ArangeOp(shape, axis)), i32), shape[axis] - 1)
    return Value(cx.cast(_reduce(cx, [places], axis, keepdims, _by_row(cx, "min"))[0], i64))


_ROWS = {"sum": "add", "prod": "mul", "max": "max", "min": "min", "any": "or", "all": "and"}
for _name, _row in _ROWS.items():
    intrinsic(getattr(language, _name))(partial(_simple_reduction, _row))
intrinsic(language.cumsum)(partial(_simple_scan, "add"))
intrinsic(language.cumprod)(partial(_simple_scan, "mul"))
intrinsic(language.argmax)(partial(_arg_extremum, "max"))
intrinsic(language.argmin)(partial(_arg_extremum, "min"))


class _UserFold:
    """A tile, or a tuple of tiles, and the user's function that combines their elements."""

    def __init__(self, cx: Context, tiles: Any, function: Any, identity: Any) -> None:
        self.cx, self.tiles, self.function = cx, tiles, function
        if not is_callable(function):
            raise mismatch("expected a function of two elements", function)
        sources = [read_tile(cx, value) for value in as_tuple(tiles) or (tiles,)]
        shape = shapes.common_shape(map(types.shape_of, sources))
        self.inputs = [shapes.fill(cx, source, shape) for source in sources]
        if identity is not None:
            # No axis of a tile is empty, so the identity is only checked.
            self._scalars(identity, "the identity")

    def pack(self, values: Scalars) -> Any:
        if isinstance(self.tiles, tuple):
            return retuple(type(self.tiles), map(Value, values))
        return Value(values[0])

    def _scalars(self, given: Any, subject: str) -> Scalars:
        items = as_tuple(given)
        if len(items) != len(self.inputs) or any(map(shape_of, items)):
            raise Rejected("E0201", f"{subject} must be one scalar for each tile, not {describe(given)}")
        pairs = zip(items, self.inputs, strict=True)
        return [numbers.storable(self.cx, item, types.dtype_of(source)) for item, source in pairs]

    def combine(self, left: Scalars, right: Scalars) -> Scalars:
        cx, subject = self.cx, "the function's result"
        with speculation(cx) as block:
            result = defined(call(cx, self.function, [self.pack(left), self.pack(right)], {}), subject)
            cx.insert(tc.YieldOp(*self._scalars(result, subject)))
        return flatten(cx, block, "the function of a reduction or a scan")


def _arrange(
    name: str, args: tuple[Any, ...], kwargs: dict[str, Any], orders: tuple[str, ...]
) -> dict[str, Any]:
    """Names the arguments. Where the function stands among them says which of `orders` is meant."""
    position = next((at for at, value in enumerate(args) if is_callable(value)), None)
    for order in orders:
        names = [word for word in order.split() if word != "function" or position is not None]
        given = dict(zip(names, args, strict=False))
        fits = position is None or names[position:][:1] == ["function"]
        if fits and len(given) == len(args) and kwargs.keys() <= set(orders[0].split()) - given.keys():
            return given | kwargs
    raise Rejected("E0201", f"`tile.{name}` takes ({orders[0].replace(' ', ', ')})")


@intrinsic(language.reduce, own_signature=True)
def reduce(cx: Context, *args: Any, **kwargs: Any) -> Any:
    """Beside the documented order of arguments, it takes those of `functools`, Triton and `tile.sum`."""
    orders = (
        "t function identity axis keepdims",
        "function t identity axis keepdims",
        "t axis function identity keepdims",
        "t axis keepdims function identity",
    )
    given = _arrange("reduce", args, kwargs, orders)
    fold = _UserFold(cx, given.get("t"), given.get("function"), given.get("identity"))
    axis, keepdims = given.get("axis"), given.get("keepdims", False)
    return fold.pack(_reduce(cx, fold.inputs, axis, keepdims, fold.combine, commutative=False))


@intrinsic(language.scan, own_signature=True)
def scan(cx: Context, *args: Any, reverse: Any = False, **kwargs: Any) -> Any:
    function_second = "t function identity axis" if len(args) > 3 or "axis" in kwargs else "t function axis"
    given = _arrange("scan", args, kwargs, ("t axis function identity", function_second, "function t axis"))
    fold = _UserFold(cx, given.get("t"), given.get("function"), given.get("identity"))
    axis = shapes.read_axis(given.get("axis", -1), len(types.shape_of(fold.inputs[0])))
    return fold.pack(_combination(cx, _scan(reverse), fold.inputs, axis, fold.combine, commutative=False))
