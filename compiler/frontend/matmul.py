"""Matrix products of tiles."""

from math import prod
from typing import Any

from tilecc.compiler.dialects import tile
from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.frontend import numbers, shapes
from tilecc.compiler.frontend.context import Context
from tilecc.compiler.frontend.scaling import Operand, dequantize
from tilecc.compiler.frontend.values import Rejected, Value, mismatch, shape_of
from tilecc.core.dtypes import F8_LARGEST, DType, bool_, f8e8m0, f32


def mma(
    cx: Context,
    a: Any,
    b: Any,
    acc: Any = None,
    *,
    precision: Any = None,
    scale_a: Any = None,
    scale_b: Any = None,
    kind_a: Any = None,
    kind_b: Any = None,
) -> Value:
    """Ranks follow NumPy's `matmul`. The op itself takes matrices, or one batch axis."""
    for operand in (a, b):
        if not shape_of(operand):
            raise mismatch("a matrix product takes tiles", operand)
    a, b, is_tf32 = dequantize(
        cx, Operand.read("a", a, kind_a, scale_a), Operand.read("b", b, kind_b, scale_b)
    )
    left = a.shape if len(a.shape) > 1 else (1, *a.shape)
    right = b.shape if len(b.shape) > 1 else (*b.shape, 1)
    if left[-1] != right[-2]:
        raise Rejected("E0205", f"cannot multiply shape {a.shape} by {b.shape}: the inner sizes differ")
    batch = shapes.common_shape([left[:-2], right[:-2]])
    flat = (prod(batch),) if batch else ()
    operand_types = _operand_dtypes(a, b)
    operands = []
    for value, shape, dtype in zip((a, b), (left, right), operand_types, strict=True):
        matrix = shapes.reshape(cx, numbers.convert(cx, value, dtype), shape)
        batched = shapes.fill(cx, matrix, shapes.checked((*batch, *shape[-2:])))
        operands.append(shapes.reshape(cx, batched, (*flat, *shape[-2:])))
    result = shapes.checked((*batch, *a.shape[-2:-1], *(right[-1:] if len(b.shape) > 1 else ())))
    start = shapes.fill(cx, _accumulator(cx, acc, tile.accumulator_dtype(operand_types[0])), result)
    start = shapes.reshape(cx, start, (*flat, left[-2], right[-1]))
    if precision not in (None, "tf32", "exact"):
        raise mismatch('`precision` must be "tf32" or "exact"', precision)
    rounding = "tf32" if (is_tf32 or precision == "tf32") and operand_types[0] is f32 else None
    return Value(shapes.reshape(cx, cx.value(tile.MmaOp(operands[0], operands[1], start, rounding)), result))


def _operand_dtypes(a: Value, b: Value) -> tuple[DType, DType]:
    left, right = numbers.type_of(a), numbers.type_of(b)
    if all(dtype.name in F8_LARGEST for dtype, _ in (left, right)):
        return left.dtype, right.dtype
    common = numbers.promote([left, right]).settled
    if common is bool_:
        raise Rejected("E0201", "a matrix product takes numbers, not bools", "cast them with `astype`")
    return (f32, f32) if common is f8e8m0 else (common, common)


def _accumulator(cx: Context, acc: Any, dtype: DType) -> Any:
    acc = 0 if acc is None else acc
    if numbers.promote([numbers.type_of(acc), numbers.Type(dtype)]).dtype is not dtype:
        raise mismatch(f"the accumulator of this product must be {dtype}", acc)
    return numbers.convert(cx, acc, dtype)


def fused(cx: Context, a: Any, b: Any) -> Value | None:
    """`acc + x @ y` as one op, if the product has only just been built."""
    if not (isinstance(a, Value) and isinstance(b, Value)) or a.ssa is b.ssa or a.ssa.type != b.ssa.type:
        return None
    op = b.ssa.owner
    if not isinstance(op, tile.MmaOp) or op is not cx.block.last_op or b.ssa.name_hint or a.weak:
        return None
    if constant_of(op.accumulator) != 0:
        return None
    return Value(cx.value(tile.MmaOp(op.a, op.b, a.ssa, op.precision.data if op.precision else None)))
