"""Calls: evaluating the arguments, and finding out what kind of thing is called."""

import ast
import enum
import functools
import inspect
from types import FunctionType, MethodType
from typing import Any

from tilecc.compiler.frontend import hints, numbers, overloads, positions
from tilecc.compiler.frontend.branches import defined
from tilecc.compiler.frontend.comprehensions import evaluate_all, evaluate_listed, evaluate_unnamed
from tilecc.compiler.frontend.context import Context, handles
from tilecc.compiler.frontend.frames import Closure
from tilecc.compiler.frontend.inlining import bind, inline
from tilecc.compiler.frontend.names import captured
from tilecc.compiler.frontend.registry import intrinsic_for
from tilecc.compiler.frontend.values import (
    Keywords,
    Method,
    Rejected,
    Value,
    describe,
    known,
    mismatch,
    retuple,
)
from tilecc.core.dtypes import DType
from tilecc.core.language.stubs import is_stub

_HOST_MODULES = ("tilecc.runtime.", "tilecc.jit.")


@handles(ast.Call)
def call_expression(cx: Context, node: ast.Call) -> Any:
    return defined(evaluate_call(cx, node), "the result of this call")


def evaluate_call(cx: Context, node: ast.Call) -> Any:
    callee = cx.evaluate(node.func)
    if (found := intrinsic_for(callee)) and found.takes_syntax:
        return found.handler(cx, node)
    evaluate = evaluate_listed if _is_helper(callee) else evaluate_unnamed
    args = evaluate_all(cx, node.args, evaluate)
    kwargs: dict[str, Any] = {}
    for keyword in node.keywords:
        value = evaluate(cx, keyword.value)
        if keyword.arg is None and not isinstance(value, Keywords):
            raise mismatch("`**` takes a helper's own keyword arguments", value)
        given = {keyword.arg: value} if keyword.arg else value.items
        if repeated := kwargs.keys() & given.keys():
            raise Rejected("E0201", f"argument `{min(repeated)}` is given twice")
        kwargs |= given
    return call(cx, callee, args, kwargs)


def _is_helper(callee: Any) -> bool:
    function = callee.function if isinstance(callee, Method) else callee
    if isinstance(function, FunctionType) and str(function.__module__).startswith(_HOST_MODULES):
        return False
    return isinstance(function, FunctionType | Closure) and not is_stub(function)


def is_callable(value: Any) -> bool:
    return callable(value) or isinstance(value, Closure | Method)


def call(cx: Context, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if isinstance(callee, Method):
        return call(cx, callee.function, [callee.receiver, *args], kwargs)
    if isinstance(callee, MethodType):
        return call(cx, callee.__func__, [captured(cx, callee.__self__, "self"), *args], kwargs)
    if isinstance(callee, functools.partial):
        fixed = {name: captured(cx, value, name) for name, value in callee.keywords.items()}
        function, leading = captured(cx, (callee.func, callee.args), "partial")
        return call(cx, function, [*leading, *args], fixed | kwargs)
    if isinstance(callee, DType):
        return Value(numbers.cast(cx, _only(callee.name, args, kwargs), callee))
    if (found := intrinsic_for(callee)) and not found.takes_syntax:
        if found.track:
            positions.expect_track(cx, found.track, found.name)
        bound = bind(found.signature, found.name, args, kwargs)
        return found.handler(cx, *bound.args, **bound.kwargs)
    if _is_helper(callee):
        return inline(cx, callee, args, kwargs)
    if isinstance(callee, enum.EnumType):
        return _enum_member(callee, known(_only(callee.__name__, args, kwargs)))
    if isinstance(callee, type) and issubclass(callee, tuple) and hasattr(callee, "_fields"):
        return _named_tuple(cx, callee, args, kwargs)
    if (method := overloads.method_of(cx, callee, "call")) is not None:
        return call(cx, method, [callee, *args], kwargs)
    if is_callable(callee):
        advice = hints.instead_of(getattr(callee, "__name__", ""), cx.settings.track)
        raise Rejected("E0101", f"{describe(callee)} cannot be called in a kernel", advice)
    raise Rejected("E0201", f"{describe(callee)} is not a function")


def _named_tuple(cx: Context, kind: type, args: list[Any], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    overloads.expect_plain_tuple(kind)
    fields = bind(inspect.signature(kind), kind.__name__, args, kwargs).arguments
    given = {*list(fields)[: len(args)], *kwargs}
    return retuple(kind, [x if name in given else captured(cx, x, name) for name, x in fields.items()])


def _only(name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if len(args) != 1 or kwargs:
        raise Rejected("E0201", f"`{name}` takes one argument")
    return args[0]


def _enum_member(kind: Any, value: Any) -> Any:
    if isinstance(value, Value) and issubclass(kind, int) and numbers.type_of(value).dtype.is_integer:
        return value
    try:
        return kind(value)
    except ValueError:
        raise Rejected("E0201", f"{describe(value)} is not a `{kind.__name__}`") from None
