"""Numbers of four bits, which lie in the elements of an integer tile with the low bits first."""

from functools import partial, reduce
from itertools import pairwise
from typing import Any

from xdsl.ir import SSAValue

from tilecc.compiler.dialects import types
from tilecc.compiler.dialects.packed import unpacked
from tilecc.compiler.frontend import numbers, picking, shapes
from tilecc.compiler.frontend.context import Context
from tilecc.compiler.frontend.intrinsics.tiles import read_tile
from tilecc.compiler.frontend.registry import intrinsic
from tilecc.compiler.frontend.scaling import read_kind
from tilecc.compiler.frontend.values import Rejected, Value, mismatch
from tilecc.core.dtypes import E2M1_SIZES, PackedKind, f4e2m1, f32, f64, i32, i64, u8
from tilecc.core.language import tile as language


@intrinsic(language.unpack)
def unpack(cx: Context, value: Any, kind: Any, dtype: Any, axis: Any) -> Value:
    source, kind, dtype = read_tile(cx, value), read_kind(kind), numbers.read_dtype(dtype)
    packed, shape = types.dtype_of(source), value.shape
    if not packed.is_integer:
        raise mismatch("`unpack` takes a tile of integers", value, "use `tc.bitcast` to see a float's bits")
    axis, count = shapes.read_axis(axis, len(shape)), packed.bits // kind.bits
    shapes.checked(types.resized(shape, axis, shape[axis] * count))
    return Value(unpacked(cx, source, kind, dtype, axis))


@intrinsic(language.pack)
def pack(cx: Context, value: Any, kind: Any, axis: Any) -> Value:
    source, kind = read_tile(cx, value), read_kind(kind)
    axis, count = shapes.read_axis(axis, len(value.shape)), u8.bits // kind.bits
    if (size := value.shape[axis]) % count:
        raise Rejected("E0205", f"a byte holds {count} numbers of {kind}, and axis {axis} has {size}")
    fields = _e2m1_codes(cx, source) if kind is f4e2m1 else _integer_codes(cx, source, kind)
    shifted = (
        cx.apply("shl", picking.sliced(cx, fields, axis, range(at, size, count)), kind.bits * at)
        for at in range(count)
    )
    return Value(cx.cast(reduce(partial(cx.apply, "or"), shifted), u8))


def _integer_codes(cx: Context, source: SSAValue, kind: PackedKind) -> SSAValue:
    whole = cx.cast(source, i32)
    if types.dtype_of(source).is_float:
        whole = cx.apply("min", cx.apply("max", whole, kind.limits[0]), kind.limits[1])
    return cx.apply("and", whole, (1 << kind.bits) - 1)


def _e2m1_codes(cx: Context, source: SSAValue) -> SSAValue:
    """Of the nearest number, or the even code of two. There is no NaN, which becomes -0.0."""
    wide, word = (f64, i64) if types.dtype_of(source) is f64 else (f32, i32)
    number = cx.cast(source, wide)
    size, is_negative = cx.apply("abs", number), cx.apply("lt", cx.bitcast(number, word), 0)
    code = cx.apply("shl", cx.cast(cx.apply("or", is_negative, cx.apply("isnan", number)), i32), 3)
    for lower, neighbours in enumerate(pairwise(E2M1_SIZES)):
        is_past = cx.apply("ge" if lower % 2 else "gt", size, sum(neighbours) / 2)
        code = cx.apply("add", code, cx.cast(is_past, i32))
    return code
