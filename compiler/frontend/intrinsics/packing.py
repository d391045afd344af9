"""Numbers of four bits, which lie in the elements of an integer tile with the low bits first."""

from functools import partial, reduce
from typing import Any

from tilecc.compiler.dialects import types
from tilecc.compiler.frontend import numbers, picking, shapes
from tilecc.compiler.frontend.context import Context
from tilecc.compiler.frontend.intrinsics.tiles import read_tile
from tilecc.compiler.frontend.registry import intrinsic
from tilecc.compiler.frontend.values import Rejected, Value, mismatch
from tilecc.core.dtypes import PackedKind, i32, i64, u8
from tilecc.core.language import tile as language


def _read_kind(given: Any) -> PackedKind:
    if not isinstance(given, PackedKind):
        raise mismatch("`kind` must be `tc.i4` or `tc.u4`", given)
    return given


@intrinsic(language.unpack)
def unpack(cx: Context, value: Any, kind: Any, dtype: Any, axis: Any) -> Value:
    source, kind, dtype = read_tile(cx, value), _read_kind(kind), numbers.read_dtype(dtype)
    packed, shape = types.dtype_of(source), value.shape
    if not packed.is_integer:
        raise mismatch("`unpack` takes a tile of integers", value, "use `tc.bitcast` to see a float's bits")
    axis, count = shapes.read_axis(axis, len(shape)), packed.bits // kind.bits
    result = shapes.checked(shapes.resized(shape, axis, shape[axis] * count))
    fields = (*shape[: axis + 1], count, *shape[axis + 1 :])
    # With its sign flipped, a field is its number plus a constant, which the emitter folds into a conversion.
    bias, word = -kind.limits[0], i64 if packed.bits == 64 else i32
    signs = numbers.cast(cx, sum(bias << kind.bits * at for at in range(count)), word)
    words = cx.apply("xor", cx.cast(source, word), signs)
    words = shapes.reshape(cx, words, shapes.resized(fields, axis + 1, 1))
    shifts = cx.apply("mul", cx.cast(picking.line(cx, fields, axis + 1), word), kind.bits)
    shifted = cx.apply("shr", shapes.fill(cx, words, fields), shapes.fill(cx, shifts, fields))
    biased = shapes.reshape(cx, cx.cast(cx.apply("and", shifted, (1 << kind.bits) - 1), i32), result)
    return Value(cx.cast(cx.apply("sub", biased, bias), dtype))


@intrinsic(language.pack)
def pack(cx: Context, value: Any, kind: Any, axis: Any) -> Value:
    source, kind = read_tile(cx, value), _read_kind(kind)
    axis, count = shapes.read_axis(axis, len(value.shape)), u8.bits // kind.bits
    if (size := value.shape[axis]) % count:
        raise Rejected("E0205", f"a byte holds {count} numbers of {kind}, and axis {axis} has {size}")
    whole = cx.cast(source, i32)
    if types.dtype_of(source).is_float:
        whole = cx.apply("min", cx.apply("max", whole, kind.limits[0]), kind.limits[1])
    fields = cx.apply("and", whole, (1 << kind.bits) - 1)
    shifted = (
        cx.apply("shl", picking.sliced(cx, fields, axis, range(at, size, count)), kind.bits * at)
        for at in range(count)
    )
    return Value(cx.cast(reduce(partial(cx.apply, "or"), shifted), u8))
