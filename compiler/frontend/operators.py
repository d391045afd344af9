"""Python's operators."""

import ast
import operator
from collections.abc import Callable
from typing import Any

from xdsl.ir import SSAValue

from tilecc.compiler.dialects import tc, types
from tilecc.compiler.dialects.builder import constant_of
from tilecc.compiler.frontend import limits, matmul, numbers, shapes
from tilecc.compiler.frontend.context import Context
from tilecc.compiler.frontend.sequences import items_of
from tilecc.compiler.frontend.values import (
    ArrayRef,
    Rejected,
    Value,
    describe,
    is_number,
    is_static,
    known,
    mismatch,
    shape_of,
)
from tilecc.core.dtypes import bool_, i64, u64
from tilecc.core.elementwise import FUNCTIONS

BINARY: dict[type, tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Add: ("add", operator.add),
    ast.Sub: ("sub", operator.sub),
    ast.Mult: ("mul", operator.mul),
    ast.Div: ("div", operator.truediv),
    ast.FloorDiv: ("floordiv", operator.floordiv),
    ast.Mod: ("mod", operator.mod),
    ast.Pow: ("pow", operator.pow),
    ast.LShift: ("shl", operator.lshift),
    ast.RShift: ("shr", operator.rshift),
    ast.BitAnd: ("and", operator.and_),
    ast.BitOr: ("or", operator.or_),
    ast.BitXor: ("xor", operator.xor),
    ast.MatMult: ("matmul", operator.matmul),
}
COMPARISONS: dict[type, tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Eq: ("eq", operator.eq),
    ast.NotEq: ("ne", operator.ne),
    ast.Lt: ("lt", operator.lt),
    ast.LtE: ("le", operator.le),
    ast.Gt: ("gt", operator.gt),
    ast.GtE: ("ge", operator.ge),
}
_PYTHON = dict((*BINARY.values(), *COMPARISONS.values()))
_MAX_FLOAT_POWER = 4


def binary(cx: Context, name: str, a: Any, b: Any) -> Any:
    if name == "matmul":
        return matmul.mma(cx, a, b)
    if isinstance(a, tuple | str) or isinstance(b, tuple | str):
        return _on_sequences(cx, name, known(a), known(b))
    numbers.type_of(a), numbers.type_of(b)
    if not isinstance(a, Value) and not isinstance(b, Value):
        return _on_literals(cx, name, a, b)
    if name == "pow":
        return _power(cx, a, b)
    if name in ("shl", "shr"):
        b = _shift_count(cx, a, b)
    if name in ("floordiv", "mod"):
        _check_divisor(cx, a, b)
    if name == "add" and (fused := matmul.fused(cx, a, b)):
        return fused
    return numbers.apply(cx, name, a, b)


def _on_sequences(cx: Context, name: str, a: Any, b: Any) -> Any:
    if name == "add" and any(isinstance(a, kind) and isinstance(b, kind) for kind in (tuple, str)):
        length = len(a) + len(b)
    elif name == "mul" and (isinstance(a, int) or isinstance(b, int)):
        length = a * len(b) if isinstance(a, int) else b * len(a)
    else:
        raise Rejected("E0201", f"cannot apply `{name}` to {describe(a)} and {describe(b)}")
    if length > limits.MAX_UNROLL:
        raise Rejected("E0801", f"a sequence in a kernel holds at most {limits.MAX_UNROLL:,} items")
    return _PYTHON[name](a, b)


def _on_literals(cx: Context, name: str, a: Any, b: Any) -> Any:
    integers = isinstance(a, int) and isinstance(b, int)
    if integers:
        bits = {"pow": (abs(a) - 1).bit_length() * b, "shl": b, "mul": a.bit_length() + b.bit_length()}
        if bits.get(name, 0) > limits.MAX_LITERAL_BITS:
            raise Rejected("E0206", "this integer is too large")
    try:
        if not isinstance(result := _PYTHON[name](a, b), complex):
            return result
    except (ArithmeticError, ValueError) as error:
        if integers and name not in ("div", "pow"):
            raise Rejected("E0206", str(error)) from None
    except TypeError:
        pass
    # Python raises where floats give infinity or NaN.
    return numbers.apply(cx, name, a, b)


def _shift_count(cx: Context, value: Any, count: Any) -> Any:
    dtype = numbers.type_of(value).dtype
    if isinstance(count, int):
        if count < 0:
            raise Rejected("E0206", "negative shift count")
        return min(count, 64)
    if dtype is u64 and numbers.type_of(count).dtype.is_integer:
        return Value(numbers.cast(cx, count, u64))
    return count


def _check_divisor(cx: Context, a: Any, b: Any) -> None:
    is_float = any(numbers.type_of(operand).dtype.is_float for operand in (a, b))
    if not (is_float or shape_of(a) or shape_of(b) or cx.speculating):
        check(cx, "division", numbers.apply(cx, "ne", b, 0), "integer division by zero")


def check(cx: Context, kind: str, condition: Any, message: str) -> None:
    holds = numbers.cast(cx, condition, bool_)
    if constant_of(holds) is not True:
        cx.insert(tc.CheckOp(kind, holds, message))


def _power(cx: Context, base: Any, exponent: Any) -> Any:
    common = numbers.operand_type(FUNCTIONS["mul"], (base, exponent))
    count = known(exponent)
    if common.dtype.is_float and (isinstance(count, Value) or count not in range(_MAX_FLOAT_POWER + 1)):
        return numbers.apply(cx, "pow", base, exponent)
    if not isinstance(count, Value) and count < 0:
        raise Rejected("E0206", "an integer cannot be raised to a negative power", "cast it to a float")
    keeps_weak = common.weak and common.dtype.is_float and not shape_of(base)
    dtype = common.dtype if keeps_weak else common.settled
    factor = numbers.convert(cx, base, dtype)
    if isinstance(count, Value):
        return Value(_integer_power(cx, factor, numbers.convert(cx, count, dtype)))
    result = None
    for bit in f"{int(count):b}".lstrip("0"):
        result = factor if result is None else cx.apply("mul", result, result)
        if bit == "1" and result is not factor:
            result = cx.apply("mul", result, factor)
    return Value(result or shapes.fill(cx, cx.constant(1, dtype), shape_of(base)), keeps_weak)


def _integer_power(cx: Context, base: SSAValue, exponent: SSAValue) -> SSAValue:
    dtype = types.dtype_of(base)
    if not cx.speculating:
        check(cx, "assert", Value(cx.apply("ge", exponent, 0)), "an integer raised to a negative power")
    if constant_of(base) == 2 and not types.is_tile(base):
        return cx.apply("shl", 1, exponent)
    shape = shapes.common_shape(map(types.shape_of, (base, exponent)))

    def square_and_multiply(_: SSAValue, carried: Any) -> list[SSAValue]:
        result, factor, rest = carried
        odd = cx.cast(cx.apply("and", rest, 1), bool_)
        result = cx.apply("select", odd, cx.apply("mul", result, factor), result)
        return [result, cx.apply("mul", factor, factor), cx.apply("shr", rest, 1)]

    start, stop, step = (cx.constant(bound, i64) for bound in (0, dtype.bits, 1))
    inits = [shapes.fill(cx, value, shape) for value in (cx.constant(1, dtype), base, exponent)]
    return cx.loop((start, stop, step), inits, square_and_multiply)[0]


def unary(cx: Context, op: ast.unaryop, value: Any) -> Any:
    if isinstance(op, ast.Not):
        return negate(cx, truth(cx, value))
    numbers.type_of(value)
    if isinstance(op, ast.UAdd):
        return value
    if isinstance(op, ast.USub):
        return numbers.apply(cx, "neg", value) if isinstance(value, Value) else -value
    return (
        ~value if isinstance(value, int) and not isinstance(value, bool) else numbers.apply(cx, "not", value)
    )


def negate(cx: Context, condition: bool | Value) -> bool | Value:
    return not condition if isinstance(condition, bool) else Value(cx.apply("not", condition.ssa))


def truth(cx: Context, value: Any) -> bool | Value:
    value = known(value)
    if isinstance(value, Value):
        if value.shape:
            raise mismatch(
                "a condition must be a scalar",
                value,
                "use `&`, `|`, `~` and `tc.where` on tiles, or reduce with `tile.any` or `tile.all`",
            )
        return Value(cx.cast(value.ssa, bool_))
    if isinstance(value, tuple) or is_static(value):
        return bool(value)
    raise mismatch("expected a condition", value, "use `is not None`" if isinstance(value, ArrayRef) else "")


def compare(cx: Context, op: ast.cmpop, a: Any, b: Any) -> Any:
    if isinstance(op, ast.Is | ast.IsNot):
        return _identical(a, b) == isinstance(op, ast.Is)
    if isinstance(op, ast.In | ast.NotIn):
        found = _contains(cx, b, a)
        return found if isinstance(op, ast.In) else negate(cx, found)
    return relation(cx, COMPARISONS[type(op)][0], a, b)


def _identical(a: Any, b: Any) -> bool:
    if a is None or b is None or (is_static(a) and is_static(b)):
        return a is b
    raise Rejected("E0101", "`is` compares only with None, or two compile-time values", "use `==`")


def _contains(cx: Context, container: Any, item: Any) -> Any:
    if isinstance(container, str) and isinstance(item, str):
        return item in container
    if isinstance(container, range) and isinstance(known(item), int):
        return known(item) in container
    items = sorted(container, key=repr) if isinstance(container, frozenset) else items_of(cx, container)
    found = False
    for candidate in items:
        found = binary(cx, "or", found, relation(cx, "eq", item, candidate))
    return truth(cx, found)


def relation(cx: Context, name: str, a: Any, b: Any) -> Any:
    if is_static(a) and is_static(b):
        try:
            return bool(_PYTHON[name](a, b))
        except TypeError:
            pass
    elif is_number(a) and is_number(b):
        return _relate_numbers(cx, name, a, b)
    elif name in ("eq", "ne") and (a is None or b is None):
        return name == "ne"
    elif name in ("eq", "ne") and isinstance(a, tuple) and isinstance(b, tuple):
        equal = len(a) == len(b)
        for pair in zip(a, b, strict=True) if equal else ():
            equal = binary(cx, "and", equal, truth(cx, relation(cx, "eq", *pair)))
        return equal if name == "eq" else negate(cx, equal)
    raise Rejected("E0201", f"cannot compare {describe(a)} with {describe(b)}")


def _relate_numbers(cx: Context, name: str, a: Any, b: Any) -> Any:
    dtype = numbers.promote(map(numbers.type_of, (a, b))).dtype
    if numbers.fits(a, dtype) and numbers.fits(b, dtype):
        return numbers.apply(cx, name, a, b)
    # As in NumPy, a comparison with an integer outside the other operand's range is exact.
    if isinstance(a, Value) and isinstance(b, Value):
        wide = i64 if dtype is not u64 else dtype
        return numbers.apply(cx, name, *(Value(numbers.convert(cx, x, wide)) for x in (a, b)))
    answer = _PYTHON[name](*(0 if isinstance(x, Value) else x for x in (a, b)))
    return Value(shapes.fill(cx, cx.constant(answer, bool_), shape_of(a) or shape_of(b)))
