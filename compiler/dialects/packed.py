"""Numbers of four bits, which lie in an integer tile's elements with the low bits first, and their scales."""

import numpy as np
from xdsl.ir import SSAValue

from tilecc.compiler.dialects import tile
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.types import dtype_of, resized, shape_of
from tilecc.core.dtypes import DType, PackedKind, bf16, f4e2m1, i32, i64, u16


def _repeated(builder: Builder, value: SSAValue, axis: int, count: int) -> SSAValue:
    """Along a new axis after the given one."""
    shape = shape_of(value)
    column = builder.value(tile.ReshapeOp(value, resized(shape, axis, shape[axis], 1)))
    return builder.value(tile.BroadcastOp(column, resized(shape, axis, shape[axis], count)))


def stretched(builder: Builder, value: SSAValue, axis: int, size: int) -> SSAValue:
    """With each element repeated, until the axis has this size."""
    if (count := size // shape_of(value)[axis]) == 1:
        return value
    shape = resized(shape_of(value), axis, size)
    return builder.value(tile.ReshapeOp(_repeated(builder, value, axis, count), shape))


def unpacked(builder: Builder, packed: SSAValue, kind: PackedKind, dtype: DType, axis: int) -> SSAValue:
    shape, count = shape_of(packed), dtype_of(packed).bits // kind.bits
    # With its sign flipped, a field is its number plus a constant, which the emitter folds into a conversion.
    bias, word = 0 if kind is f4e2m1 else -kind.limits[0], i64 if dtype_of(packed).bits == 64 else i32
    signs = int(word(np.uint64(sum(bias << kind.bits * at for at in range(count)))))
    words = _repeated(builder, builder.apply("xor", builder.cast(packed, word), signs), axis, count)
    places = builder.value(tile.ArangeOp(resized((1,) * len(shape), axis, 1, count), axis + 1))
    shifts = builder.apply("mul", builder.cast(places, word), kind.bits)
    shifted = builder.apply("shr", words, builder.value(tile.BroadcastOp(shifts, shape_of(words))))
    fields = builder.cast(builder.apply("and", shifted, (1 << kind.bits) - 1), i32)
    codes = builder.value(tile.ReshapeOp(fields, resized(shape, axis, shape[axis] * count)))
    return builder.cast(
        _from_e2m1(builder, codes) if kind is f4e2m1 else builder.apply("sub", codes, bias), dtype
    )


def _from_e2m1(builder: Builder, codes: SSAValue) -> SSAValue:
    """One product copies a code to where a bf16 has its sign, and to where its exponent meets its fraction.
    That gives the number times 2^-126, subnormals included."""
    copies = builder.apply("mul", builder.cast(codes, u16), 1 << 12 | 1 << 6)
    return builder.apply("mul", builder.bitcast(builder.apply("and", copies, 0x81C0), bf16), 2.0**126)


def dequantized(builder: Builder, op: tile.DequantizeOp) -> SSAValue:
    """What the op gives, by conversion."""
    axis, dtype, kind = op.axis.data, dtype_of(op.result), op.packed_kind
    values = unpacked(builder, op.input, kind, dtype, axis) if kind else builder.cast(op.input, dtype)
    if op.scales is None:
        return values
    return builder.apply(
        "mul", values, stretched(builder, builder.cast(op.scales, dtype), axis, shape_of(values)[axis])
    )
