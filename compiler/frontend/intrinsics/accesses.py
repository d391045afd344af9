"""The methods of arrays: tile loads and stores, gathers and scatters, and atomics."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from xdsl.ir import SSAValue

from tilecc.compiler.dialects import tc, tile, types
from tilecc.compiler.dialects.effects import ORDERS
from tilecc.compiler.frontend import arrays, numbers, partitions, shapes, views
from tilecc.compiler.frontend.context import Context
from tilecc.compiler.frontend.registry import intrinsic
from tilecc.compiler.frontend.values import ArrayRef, Rejected, Value, mismatch, shape_of
from tilecc.core.dtypes import DType, bool_, i64
from tilecc.core.language.arrays import Atomic, Partition

_Offsets = Sequence[SSAValue]


def _offsets(cx: Context, array: ArrayRef, given: Any, what: str) -> list[SSAValue]:
    return [
        numbers.scalar_index(cx, item, f"each of the {what}") for item in arrays.per_axis(array, given, what)
    ]


def _tile_offsets(cx: Context, array: ArrayRef, index: Any, shape: shapes.Shape) -> list[SSAValue]:
    pairs = zip(_offsets(cx, array, index, "tile indices"), shape, strict=True)
    return [cx.apply("mul", position, size) for position, size in pairs]


def _box_shape(array: ArrayRef, shape: shapes.Shape) -> shapes.Shape:
    if len(shape) != array.rank:
        raise Rejected("E0205", f"a tile of shape {shape} does not match an array of rank {array.rank}")
    return shape


def _is_part_of_piece(array: ArrayRef) -> bool:
    """A box of a partition must lie in its piece whole, so a view of one clips element by element."""
    return array.is_sliced and "partition" in array.ownerships


def _elements(cx: Context, offsets: _Offsets, shape: shapes.Shape) -> tuple[Value, ...]:
    places = (cx.value(tile.ArangeOp(shape, axis)) for axis in range(len(shape)))
    return tuple(Value(cx.apply("add", *pair)) for pair in zip(places, offsets, strict=True))


def _load(cx: Context, array: ArrayRef, offsets: _Offsets, shape: shapes.Shape, pad: Any, mask: Any) -> Any:
    arrays.expect_plain(array)
    chosen = arrays.read_mask(cx, mask, shape)
    if _is_part_of_piece(array):
        return arrays.load_elements(cx, array, _elements(cx, offsets, shape), mask, pad, lambda *_: None)
    padding, box = arrays.Padding(cx, array, pad, shape), views.Box(cx, array, offsets, shape)
    inside, filler = box.mask(chosen), box.shaped(padding.operand)

    def was_read(candidate: SSAValue) -> SSAValue | None:
        found = cx.all_of(inside, _inside(cx, candidate, box.indices()))
        return found and shapes.reshape(cx, found, shape)

    def load(candidate: SSAValue) -> SSAValue:
        loaded = cx.value(tile.LoadOp(candidate, box.origin, box.shape, inside, filler, cx.waiver))
        return padding.applied(shapes.reshape(cx, loaded, shape), lambda: was_read(candidate))

    return padding.result(arrays.on_each(cx, array, load).ssa)


def _store(
    cx: Context, array: ArrayRef, offsets: _Offsets, shape: shapes.Shape, value: Any, mask: Any
) -> None:
    arrays.expect_plain(array)
    chosen = arrays.read_mask(cx, mask, shape)
    if _is_part_of_piece(array):
        return arrays.set_item(cx, array, _elements(cx, offsets, shape), value, mask, clips=True)
    box = views.Box(cx, array, offsets, shape)
    inside = box.mask(chosen)
    stored = shapes.reshape(cx, shapes.fill(cx, numbers.storable(cx, value, array.dtype), shape), box.shape)

    def store(candidate: SSAValue) -> None:
        cx.insert(tile.StoreOp(candidate, box.origin, stored, inside, cx.waiver))

    arrays.on_each(cx, array, store)
    return None


def _stored_shape(array: ArrayRef, value: Any) -> shapes.Shape:
    if not (shape := shape_of(value)):
        raise mismatch("expected a tile", value, "use `tile.full`, or write one element with `x[i] = v`")
    return _box_shape(array, (1,) * (array.rank - len(shape)) + shape)


@intrinsic(Partition.load, track="tile")
def load(cx: Context, array: ArrayRef, *, pad: Any, mask: Any) -> Any:
    shape = partitions.piece_shape(cx, partitions.expect_partition(array, "`load()`"))
    if not shape:
        return arrays.load_elements(cx, array, (), mask, pad)
    return _load(cx, array, [cx.constant(0, i64)] * len(shape), shape, pad, mask)


@intrinsic(Partition.store)
def store(cx: Context, array: ArrayRef, value: Any, *, mask: Any) -> None:
    shape = partitions.piece_shape(cx, partitions.expect_partition(array, "`store()`"))
    if not shape:
        return arrays.set_item(cx, array, (), value, mask)
    return _store(cx, array, [cx.constant(0, i64)] * len(shape), shape, value, mask)


@intrinsic(Partition.load_like, track="tile")
def load_like(cx: Context, array: ArrayRef, partition: Any, *, pad: Any, mask: Any) -> Any:
    shape = partitions.piece_shape(cx, partitions.expect_partition(partition, "`load_like`"))
    if len(shape) != array.rank:
        raise Rejected(
            "E0205",
            f"`load_like` needs equal ranks, and these are {array.rank} and {len(shape)}",
            "use `load_tile` with entries of `.index` and `.tile_shape`",
        )
    if "partition" in array.ownerships:
        if partitions.piece_shape(cx, partitions.expect_partition(array, "`load_like`")) != shape:
            raise Rejected(
                "E0401", "a block can read only its own piece of a Partition, and the pieces differ"
            )
        return load(cx, array, pad=pad, mask=mask)
    if not shape:
        return arrays.load_elements(cx, array, (), mask, pad)
    offsets = [partitions.origin(cx, partition.candidates[0], axis) for axis in range(len(shape))]
    return _load(cx, array, offsets, shape, pad, mask)


@intrinsic(Partition.load_tile)
def load_tile(cx: Context, array: ArrayRef, index: Any, shape: Any, *, pad: Any, mask: Any) -> Any:
    shape = _box_shape(array, shapes.read_shape(shape))
    return _load(cx, array, _tile_offsets(cx, array, index, shape), shape, pad, mask)


@intrinsic(Partition.load_at)
def load_at(cx: Context, array: ArrayRef, offsets: Any, shape: Any, *, pad: Any, mask: Any) -> Any:
    shape = _box_shape(array, shapes.read_shape(shape))
    return _load(cx, array, _offsets(cx, array, offsets, "offsets"), shape, pad, mask)


@intrinsic(Partition.store_tile)
def store_tile(cx: Context, array: ArrayRef, index: Any, value: Any, *, mask: Any) -> None:
    shape = _stored_shape(array, value)
    _store(cx, array, _tile_offsets(cx, array, index, shape), shape, value, mask)


@intrinsic(Partition.store_at)
def store_at(cx: Context, array: ArrayRef, offsets: Any, value: Any, *, mask: Any) -> None:
    _store(cx, array, _offsets(cx, array, offsets, "offsets"), _stored_shape(array, value), value, mask)


@intrinsic(Partition.gather)
def gather(cx: Context, array: ArrayRef, indices: Any, *, pad: Any, mask: Any) -> Any:
    if pad is None:
        return arrays.load_elements(cx, array, indices, mask)
    return arrays.load_elements(cx, array, indices, mask, pad, partial(_inside, cx))


def _inside(cx: Context, array: SSAValue, indices: Sequence[SSAValue]) -> SSAValue | None:
    conditions = []
    for axis, index in enumerate(indices):
        end = partitions.reach(cx, array, axis)
        conditions += [cx.apply("ge", index, 0), cx.apply("lt", index, end)]
    return cx.all_of(*conditions)


@intrinsic(Partition.scatter)
def scatter(cx: Context, array: ArrayRef, indices: Any, value: Any, *, mask: Any) -> None:
    arrays.set_item(cx, array, indices, value, mask)


def _has_atomic(kind: str, dtype: DType) -> bool:
    if kind in ("load", "store"):
        return True
    if kind in ("and", "or", "xor") and dtype.is_float:
        return False
    return dtype.bits >= 32 or (kind == "add" and dtype.is_float and dtype.bits == 16)


def _expect_atomic(kind: str, cx: Context, array: ArrayRef) -> None:
    if not array.atomic_view and array.ownerships != {"atomic"}:
        can_view = cx.settings.track == "simt" and array.ownerships <= {"shared", "distributed", "disjoint"}
        raise Rejected(
            "E0401",
            f"`{kind}` is an atomic operation, and this array is not an Atomic",
            "take its view with `simt.atomic(...)`" if can_view else "declare it as an Atomic",
        )
    if not _has_atomic(kind, array.dtype):
        raise Rejected("E0201", f"there is no atomic `{kind}` on {array.dtype}")


def _atomic(kind: str, cx: Context, array: ArrayRef, index: Any, *values: Any, mask: Any, order: Any) -> Any:
    _expect_atomic(kind, cx, array)
    if not isinstance(order, str) or order not in ORDERS:
        raise mismatch(f"`order` must be one of {', '.join(ORDERS)}", order)
    at = arrays.Elements(cx, array, index, mask, *values)

    def update(candidate: SSAValue) -> SSAValue | None:
        old = cx.value(tc.AtomicOp(kind, candidate, at.indices, at.values, _mask(cx, at), order, cx.waiver))
        return None if kind == "store" else old

    return arrays.on_each(cx, array, update)


def _mask(cx: Context, at: arrays.Elements) -> SSAValue | None:
    """A mask that is all true is dropped, unless it alone says how many updates there are."""
    if at.shape and not any(map(types.is_tile, filter(None, (*at.indices, *at.values, at.mask)))):
        return shapes.fill(cx, at.mask or cx.constant(True, bool_), at.shape)
    return at.mask


def _add_box(
    cx: Context, array: ArrayRef, offsets: _Offsets, shape: shapes.Shape, value: Any, mask: Any
) -> None:
    """Lowering finds the box again in its indices, and adds it in bulk or by vectors."""
    _expect_atomic("add", cx, array)
    box = views.Box(cx, array, offsets, shape)
    indices, chosen = box.indices(), box.mask(arrays.read_mask(cx, mask, shape))
    added = shapes.reshape(cx, shapes.fill(cx, numbers.storable(cx, value, array.dtype), shape), box.shape)

    def add(candidate: SSAValue) -> None:
        inside = cx.all_of(chosen, _inside(cx, candidate, indices))
        cx.insert(tc.AtomicOp("add", candidate, indices, [added], inside, waiver=cx.waiver))

    arrays.on_each(cx, array, add)


@intrinsic(Atomic.add_tile)
def add_tile(cx: Context, array: ArrayRef, index: Any, value: Any, *, mask: Any) -> None:
    shape = _stored_shape(array, value)
    _add_box(cx, array, _tile_offsets(cx, array, index, shape), shape, value, mask)


@intrinsic(Atomic.add_at)
def add_at(cx: Context, array: ArrayRef, offsets: Any, value: Any, *, mask: Any) -> None:
    _add_box(cx, array, _offsets(cx, array, offsets, "offsets"), _stored_shape(array, value), value, mask)


for _name in ("add", "min", "max", "and_", "or_", "xor", "exchange", "compare_exchange", "load", "store"):
    intrinsic(getattr(Atomic, _name))(partial(_atomic, _name.rstrip("_")))
