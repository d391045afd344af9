"""The number rules: which dtype operands meet in, and how values get there."""

from collections.abc import Iterable, Sequence
from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from tilecc.compiler.dialects import tc, types
from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.frontend import shapes
from tilecc.compiler.frontend.context import Context
from tilecc.compiler.frontend.values import ArrayRef, Rejected, Value, describe, mismatch, shape_of
from tilecc.core import dtypes
from tilecc.core.dtypes import DType, bool_, f8e8m0, f32, f64, i32, i64
from tilecc.core.elementwise import FUNCTIONS, Function

_MAX_LITERALS = 256
_MAX_SELECT_DEPTH = 4
_SYMBOLS = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "floordiv": "//", "mod": "%", "pow": "**",
    "shl": "<<", "shr": ">>", "and": "&", "or": "|", "xor": "^", "not": "~",
}  # fmt: skip


class Type(NamedTuple):
    dtype: DType
    weak: bool = False

    @property
    def settled(self) -> DType:
        """The dtype of a value that meets no other."""
        return f32 if self.weak and self.dtype.is_float else self.dtype


INTEGER_LITERAL = Type(i64, weak=True)


def read_dtype(given: Any) -> DType:
    if isinstance(given, DType):
        return given
    if given is int or given is bool:
        return i64 if given is int else bool_
    raise mismatch("expected a dtype such as `tc.f32`", given)


def type_of(value: Any) -> Type:
    if isinstance(value, Value):
        return Type(types.dtype_of(value.ssa), value.weak)
    if isinstance(value, bool):
        return Type(bool_)
    if isinstance(value, int | float):
        return Type(i64 if isinstance(value, int) else f64, weak=True)
    advice = "index it, or load a tile from it" if isinstance(value, ArrayRef) else ""
    raise mismatch("expected a number", value, advice)


def expect_numbers(*values: Any) -> None:
    for value in values:
        type_of(value)


def _wider(a: DType, b: DType) -> DType:
    if a is b or b is bool_:
        return a
    if a is bool_:
        return b
    if f8e8m0 in (a, b):
        return f64 if f64 in (a, b) else f32
    if a.kind == b.kind:
        if a.bits == b.bits:
            return f32 if a.bits == 16 else dtypes.f16
        return a if a.bits > b.bits else b
    signed, unsigned = (a, b) if a.is_signed else (b, a)
    if unsigned.bits == 64:
        raise Rejected("E0201", f"no integer type holds both {a} and {b}", "cast one, as in `tc.u64(x)`")
    return dtypes.dtype_named(f"i{max(signed.bits, 2 * unsigned.bits)}")


def promote(operands: Iterable[Type]) -> Type:
    distinct = list(dict.fromkeys(operands))
    if len(distinct) == 1:
        return distinct[0]
    typed = [dtype for dtype, weak in distinct if not weak]
    if floats := [dtype for dtype in typed if dtype.is_float]:
        widest = reduce(_wider, floats)
        return Type(f32 if widest is f8e8m0 else widest)  # It could not hold what it meets.
    if any(dtype.is_float for dtype, _ in distinct):
        return Type(f32) if typed else Type(f64, weak=True)
    return Type(i64 if typed == [bool_] else reduce(_wider, typed))


def saturates(value: Any, dtype: DType) -> bool:
    """Whether it is a constant beyond an f8 type, which a cast would turn into an ordinary number."""
    if dtype.name not in dtypes.F8_LARGEST:
        return False
    number = constant_of(value.ssa) if isinstance(value, Value) else value
    return isinstance(number, int | float) and abs(number) > dtypes.F8_LARGEST[dtype.name]


def may_saturate(value: Any, dtype: DType) -> bool:
    if isinstance(value, Value) and constant_of(value.ssa) is None:
        return dtype.name in dtypes.F8_LARGEST and type_of(value).dtype.bits > dtype.bits
    return saturates(value, dtype)


def unsaturated(cx: Context, value: Any, dtype: DType) -> SSAValue:
    """As f32: rounded to an f8 type within that type's range, and left as it is beyond."""
    wide = cast(cx, value, f32)
    if type_of(value).dtype is dtype:
        return wide
    rounded = cx.cast(cast(cx, value, dtype), f32)
    is_beyond = cx.apply("gt", cx.apply("abs", wide), dtypes.F8_LARGEST[dtype.name])
    return cx.apply("select", is_beyond, wide, rounded)


def choice_type(values: Sequence[Any]) -> Type:
    """The type of a run-time choice among values. Literals too large for an `int` can only be u64."""
    common = promote(map(type_of, values))
    if any(saturates(value, common.dtype) for value in values if type_of(value).weak):
        return Type(f32)
    is_huge = common == INTEGER_LITERAL and not all(fits(value, i64) for value in values)
    return Type(dtypes.u64) if is_huge else common


def accumulator(dtype: DType) -> DType:
    """What sums of this dtype are kept in."""
    return dtype if dtype.bits >= 32 else f32 if dtype.is_float else i32


def literals_of(value: Any) -> frozenset[int]:
    if isinstance(value, Value):
        return value.literals
    return frozenset({int(value)} if isinstance(value, int) and not isinstance(value, bool) else ())


def fits(value: Any, dtype: DType) -> bool:
    low, high = dtype.limits
    return not dtype.is_integer or all(low <= number <= high for number in literals_of(value))


def convert(cx: Context, value: Any, dtype: DType) -> SSAValue:
    """An implicit conversion, in which an integer literal has to fit."""
    if not fits(value, dtype):
        low, high = dtype.limits
        number = next(number for number in sorted(literals_of(value)) if not low <= number <= high)
        raise Rejected(
            "E0206", f"{describe(number)} does not fit {dtype}", "cast the other operand, or this one"
        )
    return cast(cx, value, dtype)


def cast(cx: Context, value: Any, dtype: DType) -> SSAValue:
    expect_numbers(value)
    if isinstance(value, Value):
        return _cast_choices(cx, value.ssa, dtype, _MAX_SELECT_DEPTH if value.weak else 0)
    if isinstance(value, float):
        return cx.constant(value, dtype) if dtype.is_float else cx.cast(cx.constant(value, f64), dtype)
    if dtype.is_integer:
        low, high = dtype.limits
        return cx.constant((value - low) % (high - low + 1) + low, dtype)
    if dtype is bool_:
        return cx.constant(bool(value), dtype)
    if 1 << 53 < abs(value) < 1 << 63:  # Going through a Python float would round twice.
        return cx.cast(cx.constant(int(value), i64), dtype)
    try:
        return cx.constant(float(value), dtype)
    except OverflowError:
        raise Rejected("E0206", f"{describe(value)} does not fit {dtype}") from None


def _cast_choices(cx: Context, value: SSAValue, dtype: DType, depth: int) -> SSAValue:
    """Casts the literals that a `select` chooses from, so that no 64-bit value exists at run time."""
    op = value.owner
    goes_on = depth > 0 and types.dtype_of(value) is not dtype
    if goes_on and isinstance(op, tc.ApplyOp) and op.function.name == "select":
        condition, *choices = op.inputs
        return cx.apply("select", condition, *(_cast_choices(cx, x, dtype, depth - 1) for x in choices))
    return cx.cast(value, dtype)


def settle(cx: Context, value: Any) -> SSAValue:
    """A literal becomes an `int` or an f32."""
    return convert(cx, value, type_of(value).settled)


def storable(cx: Context, value: Any, dtype: DType) -> SSAValue:
    """The conversion that a store makes."""
    if dtype.is_integer and type_of(value).dtype.is_float:
        raise Rejected(
            "E0201",
            f"{describe(value)} does not become {dtype} implicitly",
            f"cast it, as in `tc.{dtype}(x)`, which truncates",
        )
    return convert(cx, value, dtype)


def index(cx: Context, value: Any, what: str = "an index") -> SSAValue:
    if not isinstance(value, Value | int) or not type_of(value).dtype.is_integer:
        raise mismatch(f"{what} must be an integer", value)
    return convert(cx, value, i64)


def scalar_index(cx: Context, value: Any, what: str) -> SSAValue:
    if shape_of(value):
        raise mismatch(f"{what} must be a scalar", value)
    return index(cx, value, what)


def spelling(function: str) -> str:
    """A row of the elementwise table as the user wrote it."""
    return _SYMBOLS.get(function, function)


def operand_type(function: Function, operands: Iterable[Any]) -> Type:
    """The type that a function computes in."""
    found = [Type(f32) if each.dtype is f8e8m0 else each for each in map(type_of, operands)]
    if function.accepts == {"float"} and not any(dtype.is_float for dtype, _ in found):
        return Type(f64, weak=True) if all(weak for _, weak in found) else Type(f32)
    common = promote(found)
    if common.dtype is bool_ and "bool" not in function.accepts:
        return Type(i64)
    if common.dtype.kind not in function.accepts:
        name = "a float" if common.weak else common.dtype
        advice = "put each comparison in parentheses" if function.name in ("and", "or") else ""
        raise Rejected("E0201", f"`{spelling(function.name)}` takes integers, not {name}", advice)
    return common


def apply(cx: Context, name: str, *operands: Any) -> Any:
    """A row of the elementwise table, with promotion and broadcasting. Literals give a literal."""
    function = FUNCTIONS[name]
    common = operand_type(function, operands)
    shape = shapes.common_shape(map(shape_of, operands))
    if shape:
        common = Type(common.settled)
    if any(saturates(operand, common.dtype) for operand in operands if type_of(operand).weak):
        exact = apply(cx, name, *(Value(unsaturated(cx, operand, common.dtype)) for operand in operands))
        return exact if function.is_predicate else Value(cast(cx, exact, common.dtype))
    inputs = [shapes.fit(cx, convert(cx, operand, common.dtype), shape) for operand in operands]
    result = cx.apply(name, *inputs)
    if not any(isinstance(operand, Value) for operand in operands):
        return constant_of(result)
    if function.is_predicate or not common.weak:
        return Value(result)
    if common.dtype.is_float:
        return Value(result, weak=True)
    # A choice among literals stays one, so work out every number that the result may be.
    choices = [np.array(sorted(literals_of(operand)), np.int64) for operand in operands]
    if prod(map(len, choices)) > _MAX_LITERALS:
        return Value(result)
    return Value(result, True, frozenset(function.evaluate(i64, *np.meshgrid(*choices)).ravel().tolist()))


def select(cx: Context, condition: SSAValue, a: Any, b: Any) -> Value:
    narrow = promote(map(type_of, (a, b))).dtype
    if any(may_saturate(value, narrow) for value in (a, b) if type_of(value).weak):
        wide = select(cx, condition, *(Value(unsaturated(cx, value, narrow)) for value in (a, b)))
        return Value(wide.ssa, widened_from=narrow)
    dtype, weak = choice_type([a, b])
    shape = shapes.common_shape([types.shape_of(condition), shape_of(a), shape_of(b)])
    inputs = [condition, convert(cx, a, dtype), convert(cx, b, dtype)]
    result = cx.apply("select", *(shapes.fit(cx, value, shape) for value in inputs))
    return Value(result, weak, literals_of(a) | literals_of(b) if weak and dtype is i64 else frozenset())
