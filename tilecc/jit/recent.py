"""Remembers launches on `tc.Array`s, which never change their address or layout, while those live."""

import os
import weakref
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from tilecc.jit.bound import Bound
from tilecc.jit.requests import token
from tilecc.runtime.arrays import Array
from tilecc.runtime.work import Work

_MAX_ENTRIES = 1024

# `os.environ.get` alone would take a tenth of a launch.
read_setting: Callable[[Any], Any] = vars(os.environ)["_data"].get
SETTINGS = tuple(map(os.environ.encodekey, ("TILECC_DEVICE", "TILECC_ARCH")))


class _Entry(NamedTuple):
    work: Work
    unchanged: Callable[[], bool]
    watchers: list[Any]
    """Each removes the entry when its array dies, before another object can get that array's `id`."""


class RecentLaunches:
    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry] = {}

    def find(self, grid: Any, values: tuple[Any, ...]) -> Work | None:
        entry = self._entries.get(_key(grid, values)) if self._entries else None
        return entry.work if entry is not None and entry.unchanged() else None

    def remember(self, grid: Any, values: tuple[Any, ...], bound: Bound) -> None:
        arrays = [bound.request.arguments[name] for name in bound.request.records]
        if bound.work.gpu is None or callable(grid) or {*map(type, arrays)} != {Array}:
            return
        if len(self._entries) >= _MAX_ENTRIES:
            self._entries.clear()
        key, owner = _key(grid, values), weakref.ref(self)

        def forget(_: object) -> None:
            if (recent := owner()) is not None:
                recent._entries.pop(key, None)

        self._entries[key] = _Entry(
            bound.work, bound.unchanged, [weakref.ref(each, forget) for each in arrays]
        )


def _key(grid: Any, values: tuple[Any, ...]) -> Hashable:
    tokens = [id(value) if type(value) is Array else token(value) for value in values]
    return token(grid), *map(read_setting, SETTINGS), *tokens
