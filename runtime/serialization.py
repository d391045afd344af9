"""Manifests and other plain dataclasses as JSON."""

import math
from dataclasses import MISSING, fields, is_dataclass
from functools import cache, partial
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from tilecc.core.dtypes import DType, dtype_named
from tilecc.core.manifest import MANIFEST_VERSION, OMIT_DEFAULT, Manifest


def manifest_to_json(manifest: Manifest) -> dict[str, Any]:
    return {"version": MANIFEST_VERSION, **to_json(manifest)}


def manifest_from_json(data: dict[str, Any]) -> Manifest:
    """Raises ValueError for anything but a manifest of this version."""
    try:
        if data["version"] != MANIFEST_VERSION:
            raise ValueError(f"its manifest has version {data['version']}, not {MANIFEST_VERSION}")
        manifest: Manifest = from_json(Manifest, {k: v for k, v in data.items() if k != "version"})
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"its manifest is malformed ({error!r})") from None
    return manifest


def to_json(value: Any) -> Any:
    if isinstance(value, DType):
        return value.name
    if is_dataclass(value):
        return {
            field.name: to_json(getattr(value, field.name))
            for field in fields(value)
            if OMIT_DEFAULT not in field.metadata or getattr(value, field.name) != field.default
        }
    if isinstance(value, tuple):
        return [to_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    return value


def from_json(kind: Any, data: Any) -> Any:
    """The inverse of `to_json`, for a value annotated as `kind`."""
    if kind in (int, str, bool) and not isinstance(data, list | dict):
        return data
    options = _options(kind)
    if isinstance(data, list):
        sequence = next((option for option in options if get_origin(option) is tuple), tuple[Any])
        return tuple(map(partial(from_json, get_args(sequence)[0]), data))
    if isinstance(data, dict):
        for option in options:
            # A field that a later release adds has a default. An unknown one may be a fact to be checked.
            required, kinds = _fields(option)
            if kinds and required <= data.keys() <= kinds.keys():
                return option(**{name: from_json(kinds[name], item) for name, item in data.items()})
        if data.keys() != {"float"}:
            raise ValueError("its manifest has an entry with unknown or missing fields")
        return float(data["float"])
    if get_origin(kind) is Literal and data not in get_args(kind):
        raise ValueError(f"its manifest has {data!r} where one of {', '.join(get_args(kind))} is expected")
    return dtype_named(data) if DType in options and data is not None else data


@cache
def _options(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


@cache
def _fields(kind: Any) -> tuple[set[str], dict[str, Any]]:
    """The names of those with no default, and the annotation of each. Only a dataclass has any."""
    own = fields(kind) if is_dataclass(kind) else ()
    return {field.name for field in own if field.default is MISSING}, {
        field.name: field.type for field in own
    }
