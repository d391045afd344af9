"""Names: a function's own variables, and what it captures from Python."""

import ast
import builtins
from typing import Any

import numpy as np

from tilecc.compiler.frontend import hints, positions
from tilecc.compiler.frontend.branches import defined
from tilecc.compiler.frontend.context import Context, handles
from tilecc.compiler.frontend.frames import Frame
from tilecc.compiler.frontend.values import UNBOUND, Rejected, Value, retuple
from tilecc.core import dtypes
from tilecc.core.annotations import symbol_name
from tilecc.core.dependencies import MISSING, mutable_part
from tilecc.core.language.stubs import Axes, Register


@handles(ast.Name)
def lookup(cx: Context, node: ast.Name) -> Any:
    name = node.id
    frame: Frame | None = cx.frame
    while frame is not None:
        if name in frame.locals:
            return defined(frame.variables.get(name, UNBOUND), f"`{name}`")
        frame = frame.enclosing
    function = cx.frame.function
    if name in function.__code__.co_freevars:
        value = cx.dependencies.read(function, "cell", name)
    elif (value := cx.dependencies.read(function, "global", name)) is MISSING:
        value = getattr(builtins, name, MISSING)
    if value is MISSING:
        raise Rejected("E0204", f"`{name}` is not defined")
    return captured(cx, value, name)


def captured(cx: Context, value: Any, name: str) -> Any:
    """What an object from outside the kernel means inside it."""
    if id(value) not in cx.captures:
        if (mutable := mutable_part(value)) is not MISSING:
            raise _not_capturable(cx, mutable, name, whole=mutable is value)
        cx.captures[id(value)] = value, _translated(cx, value)
    return cx.captures[id(value)][1]


def _not_capturable(cx: Context, value: Any, name: str, whole: bool) -> Rejected:
    if hasattr(type(value), "definition") or "definition" in getattr(value, "__dict__", ()):
        return Rejected(
            "E0101", f"`{name}` is a kernel, and a kernel cannot launch one", "use a plain function"
        )
    if isinstance(value, np.ufunc) or (callable(value) and not hasattr(value, "shape")):
        advice = hints.instead_of(name.rpartition(".")[2], cx.settings.track)
        advice = advice or "use `tc`, `math` or a plain Python function"
        return Rejected("E0101", f"`{name}` cannot be used in a kernel", advice)
    advice = (
        "pass it as a parameter" if hasattr(value, "shape") else "use a tuple, a NamedTuple or a parameter"
    )
    verb = "is" if whole else "holds"
    return Rejected(
        "E0102",
        f"`{name}` {verb} a `{type(value).__name__}`, and a kernel captures only immutable values",
        advice,
    )


def _translated(cx: Context, value: Any) -> Any:
    if isinstance(value, tuple):
        return retuple(type(value), [_translated(cx, item) for item in value])
    if (symbol := symbol_name(value)) is not None:
        if symbol not in cx.symbols:
            raise Rejected("E0204", f"no parameter of the kernel gives symbol `{symbol}` a value")
        return cx.symbols[symbol]
    if isinstance(value, Register) and not isinstance(value, Axes):
        return positions.register(cx, value)
    if isinstance(value, np.generic):
        dtype = _from_numpy(value.dtype)
        return Value(cx.constant(float(value) if dtype.is_float else value.item(), dtype))
    if isinstance(value, np.dtype):
        return _from_numpy(value)
    if isinstance(value, type) and issubclass(value, np.generic):
        return _from_numpy(np.dtype(value))
    return value


def _from_numpy(dtype: np.dtype[Any]) -> dtypes.DType:
    if (found := dtypes.from_numpy(dtype)) is None:
        raise Rejected("E0201", f"a kernel cannot hold NumPy's {dtype}")
    return found
