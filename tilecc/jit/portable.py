"""Compile-time values as JSON that is the same on every machine, Python and release of tilecc.

Bundles and tuning records store it, so its form may not change. `fingerprint`, which guards the cache, is
stricter and lasts only as long as an installation: it covers bytecode, paths and line numbers.
"""

import ast
import hashlib
import json
from collections.abc import Iterator, Mapping
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tilecc.core.dependencies import MISSING, parts_of, reader_of
from tilecc.core.dtypes import DType, dtype_named
from tilecc.core.language.stubs import is_stub
from tilecc.core.source import FunctionNode, SourceError, source_of
from tilecc.runtime.serialization import to_json


def canonical(data: Any) -> str:
    """JSON text to compare or hash. Unlike Python's `==`, it tells 1 from 1.0 and True, and 0.0 from -0.0."""
    return json.dumps(data, sort_keys=True, separators=(",", ":"))


def encode(value: Any) -> Any:
    """A function stands for its source text and all that it captures."""
    return _encode(value, [])


def decode(data: Any) -> Any:
    """The number, string, dtype or tuple of those that was encoded; `MISSING` for any other value."""
    match data:
        case list():
            items = tuple(map(decode, data))
            return MISSING if any(item is MISSING for item in items) else items
        case {"float": text}:
            return float(text)
        case {"dtype": name}:
            return dtype_named(name)
        case dict():
            return MISSING
    return data


def _encode(value: Any, seen: list[FunctionType]) -> Any:
    if value is None or type(value) in (bool, int, float, str):
        return to_json(value)
    if type(value) in (tuple, list):
        return [_encode(item, seen) for item in value]
    if isinstance(value, Mapping):
        return {"dict": {str(key): _encode(item, seen) for key, item in value.items()}}
    if isinstance(value, DType):
        return {"dtype": value.name}
    if isinstance(value, np.generic):
        return {"numpy": value.dtype.name, "bytes": value.tobytes().hex()}
    if isinstance(value, FunctionType) and not is_stub(value):
        return _encode_function(value, seen)
    if isinstance(value, FunctionType | BuiltinFunctionType | ModuleType | type):
        return {"name": value.__name__}
    if (parts := parts_of(value)) is not None:
        return {"class": type(value).__name__, "parts": _encode(parts, seen)}
    text = {"text": repr(value)} if isinstance(value, range | bytes | np.dtype) else {}
    return {"class": type(value).__name__, **text}


def _encode_function(function: FunctionType, seen: list[FunctionType]) -> Any:
    if function in seen:
        return {"again": seen.index(function)}
    seen.append(function)
    try:
        source = source_of(function.__code__, function.__globals__)
    except SourceError:
        return {"name": function.__name__}
    text = ast.get_source_segment("".join(source.lines), source.node) or ""
    captures = dict(_captures(function, source.node))
    return {
        "source": hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest(),
        "defaults": _encode([function.__defaults__, function.__kwdefaults__], seen),
        "captures": {name: _encode(captures[name], seen) for name in sorted(captures)},
    }


def _captures(function: FunctionType, node: FunctionNode) -> Iterator[tuple[str, Any]]:
    """The outside names that the body reads, and what it reads from the user's modules and classes."""
    body = node.body if isinstance(node.body, list) else [node.body]
    nodes = [part for statement in body for part in ast.walk(statement)]
    # Not `co_varnames`, to which Python 3.12 adds the variables of comprehensions.
    own = {part.arg for part in ast.walk(node) if isinstance(part, ast.arg)}
    own |= {part.id for part in nodes if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}

    def value_of(part: ast.AST) -> Any:
        if isinstance(part, ast.Name) and part.id not in own:
            is_free = part.id in function.__code__.co_freevars
            return reader_of(function, "cell" if is_free else "global", part.id)()
        if isinstance(part, ast.Attribute) and _is_users_namespace(owner := value_of(part.value)):
            return getattr(owner, part.attr, MISSING)
        return MISSING

    for part in nodes:
        if (value := value_of(part)) is not MISSING:
            yield ast.unparse(part), value


def _is_users_namespace(value: Any) -> bool:
    if not isinstance(value, ModuleType | type):
        return False
    module = value.__name__ if isinstance(value, ModuleType) else value.__module__
    return module.partition(".")[0] not in ("tilecc", "math", "numpy", "builtins")
