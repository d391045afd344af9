"""Sorts and selections, all on integer keys."""

from typing import Any

from xdsl.ir import SSAValue

from tilecc.compiler.dialects import tile, types
from tilecc.compiler.dialects.layout import WARP_SIZE
from tilecc.compiler.dialects.sort_keys import bits_of, from_key, to_key, to_tying_key
from tilecc.compiler.frontend import picking, shapes
from tilecc.compiler.frontend.context import Context, expect_computable
from tilecc.compiler.frontend.intrinsics.reductions import fold_axis
from tilecc.compiler.frontend.intrinsics.tiles import join, read_tile
from tilecc.compiler.frontend.registry import intrinsic
from tilecc.compiler.frontend.values import Rejected, Value, constant_bool, constant_int
from tilecc.core.dtypes import DType, dtype_named, i32, i64, u32
from tilecc.core.language import tile as language

_PLACE_BITS = 16
"""Enough for any place in a tile."""
_MOST_ROUNDS = 32
_QUEUE = 4
"""Neighbours that one thread holds, in a row of 32-bit elements that it has loaded by vectors."""


def _read_keys(cx: Context, value: Any) -> SSAValue:
    expect_computable(source := read_tile(cx, value))
    return source


def _sorted(cx: Context, keys: SSAValue, axis: int) -> SSAValue:
    return cx.value(tile.SortOp(keys, axis))


def _places(cx: Context, shape: shapes.Shape, axis: int, dtype: DType) -> SSAValue:
    return cx.cast(cx.value(tile.ArangeOp(shape, axis)), dtype)


@intrinsic(language.sort)
def sort(cx: Context, value: Any, axis: Any, descending: Any) -> Value:
    source, axis = _read_keys(cx, value), shapes.read_axis(axis, len(value.shape))
    if not constant_bool(descending, "`descending`"):
        return Value(_sorted(cx, source, axis))
    keys = cx.apply("not", _sorted(cx, cx.apply("not", to_key(cx, source)), axis))
    return Value(from_key(cx, keys, types.dtype_of(source)))


@intrinsic(language.argsort)
def argsort(cx: Context, value: Any, axis: Any, descending: Any) -> Value:
    source, axis = _read_keys(cx, value), shapes.read_axis(axis, len(value.shape))
    order = _order(cx, source, axis, constant_bool(descending, "`descending`"))
    return Value(_as_index(cx, order, value.shape[axis]))


def _order(cx: Context, source: SSAValue, axis: int, is_descending: bool) -> SSAValue:
    keys = to_tying_key(cx, source)
    keys, shape = cx.apply("not", keys) if is_descending else keys, types.shape_of(keys)
    places = _places(cx, shape, axis, u32)
    if types.dtype_of(keys).bits <= 32:
        return _sorted_by(cx, keys, places, axis, _PLACE_BITS)
    # By the low word and then by the high one, with the order so far to break ties.
    order = _sorted_by(cx, cx.cast(keys, u32), places, axis, _PLACE_BITS)
    high = cx.cast(cx.apply("shr", keys, 32), i32 if types.dtype_of(keys).is_signed else u32)
    both = cx.apply("or", cx.apply("shl", places, _PLACE_BITS), order)
    return _sorted_by(cx, picking.taken(cx, high, order, axis), both, axis, 2 * _PLACE_BITS)


def _sorted_by(cx: Context, keys: SSAValue, tags: SSAValue, axis: int, tag_bits: int) -> SSAValue:
    """Sorts each key with a tag below it, and gives the place that ends each tag."""
    dtype = types.dtype_of(keys)
    wide = dtype_named(f"{'i' if dtype.is_signed else 'u'}{32 if dtype.bits + tag_bits <= 32 else 64}")
    packed = cx.apply("or", cx.apply("shl", cx.cast(keys, wide), wide.bits // 2), cx.cast(tags, wide))
    return cx.apply("and", cx.cast(_sorted(cx, packed, axis), u32), (1 << _PLACE_BITS) - 1)


def _as_index(cx: Context, places: SSAValue, size: int) -> SSAValue:
    """The limit changes no place. It shows the prover that an access there needs no check."""
    return cx.cast(cx.apply("min", cx.cast(places, u32), size - 1), i64)


@intrinsic(language.topk)
def topk(cx: Context, value: Any, k: Any, axis: Any) -> tuple[Value, Value]:
    source, axis = _read_keys(cx, value), shapes.read_axis(axis, len(value.shape))
    size, count = value.shape[axis], constant_int(k, "`k`")
    if not 1 <= count <= size:
        raise Rejected("E0205", f"`k` must be from 1 to the axis's size, {size}, and it is {count}")
    # A sorting network has about this many stages, each as costly as a round.
    if count <= min(size.bit_length() ** 2 // 4, _MOST_ROUNDS):
        values, places = _by_rounds(cx, source, count, axis)
    else:
        places = picking.sliced(cx, _order(cx, source, axis, is_descending=True), axis, range(count))
        values = picking.taken(cx, source, places, axis)
    return Value(values), Value(_as_index(cx, places, size))


def _by_rounds(cx: Context, source: SSAValue, count: int, axis: int) -> tuple[SSAValue, SSAValue]:
    """Each round takes the greatest key's least tag: a place, above the sign that a zero's key lacks."""
    dtype, shape = types.dtype_of(source), types.shape_of(source)
    keys, tags = to_tying_key(cx, source), cx.apply("shl", _places(cx, shape, axis, i32), 1)
    keys = cx.cast(keys, i32) if dtype.bits < 32 else keys
    if dtype.is_float:
        tags = cx.apply("or", tags, cx.cast(cx.apply("lt", bits_of(cx, source), 0), i32))
    queue = _queues(cx, keys, tags, axis, count)
    empty = cx.constant(types.dtype_of(keys).limits[0], types.dtype_of(keys)), cx.constant(i32.limits[1], i32)
    found = []
    for _ in range(count):
        keys, tags = queue[0]
        best = fold_axis(cx, "max", keys, axis)
        is_best = cx.apply("eq", keys, shapes.fill(cx, best, types.shape_of(keys)))
        first = fold_axis(cx, "min", cx.apply("select", is_best, tags, empty[1]), axis)
        found.append((best, first))
        is_taken = cx.apply("eq", tags, shapes.fill(cx, first, types.shape_of(tags)))
        queue = [_choose(cx, is_taken, *pair) for pair in zip([*queue[1:], empty], queue, strict=True)]
    keys, tags = (join(cx, list(column), axis) for column in zip(*found, strict=True))
    return _restored(cx, keys, tags, dtype), cx.apply("shr", tags, 1)


_Entry = tuple[SSAValue, SSAValue]


def _choose(cx: Context, condition: SSAValue, one: _Entry, other: _Entry) -> _Entry:
    return cx.apply("select", condition, one[0], other[0]), cx.apply("select", condition, one[1], other[1])


def _queues(cx: Context, keys: SSAValue, tags: SSAValue, axis: int, rounds: int) -> list[_Entry]:
    """Each few neighbours of a long row in order, so that a round need look only at the first of them."""
    *_, size = shape = types.shape_of(keys)
    if axis < len(shape) - 1 or size % (_QUEUE * WARP_SIZE) or rounds < _QUEUE:
        return [(keys, tags)]
    places = (range(first, size, _QUEUE) for first in range(_QUEUE))
    queue = [(picking.sliced(cx, keys, axis, at), picking.sliced(cx, tags, axis, at)) for at in places]
    for last in range(1, _QUEUE):
        for at in reversed(range(last)):
            ahead, behind = queue[at : at + 2]
            overtakes = cx.apply("gt", behind[0], ahead[0])
            queue[at : at + 2] = _choose(cx, overtakes, behind, ahead), _choose(cx, overtakes, ahead, behind)
    return queue


def _restored(cx: Context, keys: SSAValue, tags: SSAValue, dtype: DType) -> SSAValue:
    if not dtype.is_float:
        return cx.cast(keys, dtype)
    bits = dtype_named(f"i{dtype.bits}")
    sign = cx.apply("shl", cx.cast(tags, bits), dtype.bits - 1)
    return cx.bitcast(cx.apply("or", cx.cast(cx.apply("abs", keys), bits), sign), dtype)
