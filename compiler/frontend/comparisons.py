"""`==`, `<` and the like, `is` and `in`."""

import ast
import operator
from collections.abc import Callable
from typing import Any

from tilecc.compiler.frontend import numbers, shapes
from tilecc.compiler.frontend.context import Context
from tilecc.compiler.frontend.operators import binary, negate, truth
from tilecc.compiler.frontend.sequences import items_of
from tilecc.compiler.frontend.values import Rejected, Value, describe, is_number, is_static, known, shape_of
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
