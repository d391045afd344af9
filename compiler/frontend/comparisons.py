"""`==`, `<` and the like, `is` and `in`."""

import ast
import enum
import math
import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.frontend import numbers, overloads, shapes
from tilecc.compiler.frontend.context import Context
from tilecc.compiler.frontend.operators import binary, negate, truth
from tilecc.compiler.frontend.sequences import items_of
from tilecc.compiler.frontend.values import (
    Range,
    Rejected,
    Value,
    describe,
    is_number,
    is_static,
    known,
    mismatch,
    shape_of,
)
from tilecc.core.dependencies import MISSING
from tilecc.core.dtypes import bool_, i64, u64

COMPARISONS: dict[type, tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Eq: ("eq", operator.eq),
    ast.NotEq: ("ne", operator.ne),
    ast.Lt: ("lt", operator.lt),
    ast.LtE: ("le", operator.le),
    ast.Gt: ("gt", operator.gt),
    ast.GtE: ("ge", operator.ge),
}
_PYTHON = dict(COMPARISONS.values())
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_STRICT = {"lt": "lt", "le": "lt", "gt": "gt", "ge": "gt"}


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
    if (result := overloads.call_method(cx, "contains", container, item)) is not MISSING:
        return truth(cx, result)
    if isinstance(container, str | enum.Flag) and isinstance(item, type(container)):
        return item in container
    if isinstance(container, range) and isinstance(known(item), int):
        return known(item) in container
    if shape_of(item):
        raise mismatch("`in` takes a scalar", item, "join comparisons with `|`")
    if isinstance(container, range | Range) and _is_integer(item) and numbers.type_of(item).dtype is not u64:
        return _in_range(cx, item, container)
    items = sorted(container, key=repr) if isinstance(container, frozenset) else items_of(cx, container)
    found = False
    for candidate in items:
        found = binary(cx, "or", found, relation(cx, "eq", item, candidate))
    return truth(cx, found)


def _in_range(cx: Context, item: Any, steps: range | Range) -> bool | Value:
    start, stop, step = (numbers.convert(cx, bound, i64) for bound in (steps.start, steps.stop, steps.step))
    number = numbers.convert(cx, item, i64)
    upwards = cx.apply("and", cx.apply("ge", number, start), cx.apply("lt", number, stop))
    downwards = cx.apply("and", cx.apply("le", number, start), cx.apply("gt", number, stop))
    inside = cx.apply("select", cx.apply("gt", step, 0), upwards, downwards)
    if constant_of(step) not in (1, -1):
        is_on_step = cx.apply("eq", cx.apply("mod", number, step), cx.apply("mod", start, step))
        inside = cx.apply("and", inside, is_on_step)
    return truth(cx, Value(inside))


def relation(cx: Context, name: str, a: Any, b: Any) -> Any:
    if is_static(a) and is_static(b):
        with suppress(TypeError):
            return bool(_PYTHON[name](a, b))
    elif (result := _by_method(cx, name, a, b)) is not MISSING:
        return result
    elif is_number(a) and is_number(b):
        return _relate_numbers(cx, name, a, b)
    elif name in ("eq", "ne") and (a is None or b is None):
        return name == "ne"
    elif isinstance(a, tuple) and isinstance(b, tuple):
        return _relate_tuples(cx, name, a, b)
    raise Rejected("E0201", f"cannot compare {describe(a)} with {describe(b)}")


def _by_method(cx: Context, name: str, a: Any, b: Any) -> Any:
    result = overloads.call_either(cx, name, _MIRRORED[name], a, b)
    # A tuple has a `__ne__` of its own, and other classes negate `__eq__`.
    if result is MISSING and name == "ne" and not (isinstance(a, tuple) and isinstance(b, tuple)):
        equal = overloads.call_either(cx, "eq", "eq", a, b)
        return equal if equal is MISSING else negate(cx, truth(cx, equal))
    return result


def _relate_tuples(cx: Context, name: str, a: tuple[Any, ...], b: tuple[Any, ...]) -> Any:
    if name in ("eq", "ne"):
        equal = len(a) == len(b)
        for pair in zip(a, b, strict=True) if equal else ():
            equal = binary(cx, "and", equal, truth(cx, relation(cx, "eq", *pair)))
        return equal if name == "eq" else negate(cx, equal)
    # The first pair that differs decides, and the lengths do if none does.
    holds = _PYTHON[name](len(a), len(b))
    for pair in reversed(list(zip(a, b, strict=False))):
        tied = binary(cx, "and", truth(cx, relation(cx, "eq", *pair)), holds)
        holds = binary(cx, "or", truth(cx, relation(cx, _STRICT[name], *pair)), tied)
    return holds


def _is_integer(value: Any) -> bool:
    return is_number(value) and numbers.type_of(value).dtype.is_integer


def _relate_numbers(cx: Context, name: str, a: Any, b: Any) -> Any:
    """As in NumPy, an integer is compared exactly with any literal, be it a float or out of range."""
    if isinstance(a, float) and _is_integer(b):
        return _relate_numbers(cx, _MIRRORED[name], b, a)
    if _is_integer(a) and isinstance(b, float) and math.isfinite(b):
        if name in ("eq", "ne") and not b.is_integer():
            return _answer(cx, name == "ne", a.shape)
        b = math.ceil(b) if name in ("lt", "ge") else math.floor(b)
    dtype = numbers.promote(map(numbers.type_of, (a, b))).dtype
    if numbers.fits(a, dtype) and numbers.fits(b, dtype):
        return numbers.apply(cx, name, a, b)
    if isinstance(a, Value) and isinstance(b, Value):
        wide = i64 if dtype is not u64 else dtype
        return numbers.apply(cx, name, *(Value(numbers.convert(cx, x, wide)) for x in (a, b)))
    # The literal lies beyond every value of the other operand, so zero can stand for them all.
    answer = _PYTHON[name](*(0 if isinstance(x, Value) else x for x in (a, b)))
    return _answer(cx, answer, shape_of(a) or shape_of(b))


def _answer(cx: Context, holds: bool, shape: shapes.Shape) -> Value:
    return Value(shapes.fill(cx, cx.constant(holds, bool_), shape))
