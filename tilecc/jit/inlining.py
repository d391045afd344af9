"""Helps to write the code that repeats a call, in which each frame and each loop is a noticeable cost."""

from collections.abc import Callable
from functools import lru_cache, partial
from types import CodeType
from typing import Any

from tilecc.core.dependencies import Dependencies

Namespace = dict[str, Any]


@lru_cache(maxsize=256)
def compiled(source: str) -> CodeType:
    return compile(source, "<tilecc launch>", "exec")


def name_for(value: Any, namespace: Namespace) -> str:
    namespace[name := f"given{len(namespace)}"] = value
    return name


def call_of(function: Callable[[], Any], namespace: Namespace) -> str:
    if isinstance(function, partial) and function.func is getattr and len(function.args) == 2:
        return f"{name_for(function.args[0], namespace)}.{function.args[1]}"
    return f"{name_for(function, namespace)}()"


def condition_of(unchanged: Callable[[], bool], namespace: Namespace) -> str:
    """The usual case of `unchanged()`, spelt out."""
    whole = call_of(unchanged, namespace)
    if not isinstance(dependencies := getattr(unchanged, "__self__", None), Dependencies):
        return whole
    same = [
        f"{call_of(read, namespace)} is {name_for(value, namespace)}" for read, value in dependencies.watched
    ]
    return f"({' and '.join(same)} or {whole})"


def spelt_out(unchanged: Callable[[], bool]) -> Callable[[], bool]:
    namespace: Namespace = {}
    exec(compiled(f"function = lambda: {condition_of(unchanged, namespace)}"), namespace)
    return namespace.pop("function")  # type: ignore[no-any-return]
