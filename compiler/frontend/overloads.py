"""The special methods of the user's own NamedTuples, enums and frozen dataclasses."""

from types import FunctionType
from typing import Any

from tilecc.compiler.frontend.context import Context
from tilecc.compiler.frontend.values import Rejected, is_users
from tilecc.core.dependencies import MISSING

_TUPLE_INTERNALS = ("__new__", "__iter__", "__len__", "__getitem__")
"""The frontend itself uses these on every tuple."""


def method_of(cx: Context, value: Any, name: str) -> FunctionType | None:
    """The method `__name__`, if the user wrote one."""
    if not is_users(value):
        return None
    method = cx.dependencies.read(type(value), "attribute", f"__{name}__")
    if not isinstance(method, FunctionType):
        return None
    is_generated = method.__module__ == "enum" or method.__code__.co_filename.startswith("<string>")
    return None if is_generated else method


def call_method(cx: Context, name: str, value: Any, *others: Any) -> Any:
    """What `value.__name__(*others)` gives, or `MISSING` if the user wrote no such method."""
    from tilecc.compiler.frontend.calls import call  # Late, as calls are built on the operators.

    method = method_of(cx, value, name)
    return MISSING if method is None else call(cx, method, [value, *others], {})


def call_either(cx: Context, name: str, reflected: str, a: Any, b: Any) -> Any:
    """A binary operator's method on the left operand, or else its reflection on the right one."""
    result = call_method(cx, name, a, b)
    return call_method(cx, reflected, b, a) if result is MISSING else result


def expect_plain_tuple(kind: type) -> None:
    for base in kind.__mro__[: kind.__mro__.index(tuple)]:
        for name in _TUPLE_INTERNALS:
            is_generated = name == "__new__" and "_fields" in vars(base)
            if name in vars(base) and not is_generated:
                raise Rejected("E0101", f"`{kind.__name__}` overrides `{name}`, so a kernel cannot make one")
