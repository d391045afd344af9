"""Source files as they were when a kernel was defined, since it may be compiled long after an edit."""

import io
import linecache
import os
import site
import sys
import sysconfig
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import decode_source
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakSet

Lines = tuple[str, ...]

_versions: dict[str, deque[Lines | bytes]] = defaultdict(lambda: deque(maxlen=8))
"""Of each file, newest first. Most modules hold no helper, so they are decoded only if asked for."""
_kernels: WeakSet[FunctionType] = WeakSet()
_imports: dict[str, Any] = {}
"""By module name, the spec of the import that has been seen. A reload makes a new one."""


def keep_sources(kernel: FunctionType) -> None:
    """Keeps the kernel's file, and every module of the user's own that is loaded: any may hold a helper."""
    if kernel in _kernels:
        return
    _kernels.add(kernel)
    for file in _newly_imported():
        with suppress(OSError):
            keep(file, Path(file).read_bytes())
    file = kernel.__code__.co_filename
    linecache.checkcache(file)
    keep(file, tuple(linecache.getlines(file, kernel.__globals__)))


def keep(file: str, version: Lines | bytes) -> None:
    if version and version not in _versions[file]:
        _versions[file].appendleft(version)


def kept_versions(file: str) -> Iterator[Lines]:
    for version in tuple(_versions.get(file, ())):
        with suppress(SyntaxError, UnicodeError):
            yield tuple(io.StringIO(decode_source(version))) if isinstance(version, bytes) else version


def _newly_imported() -> Iterator[str]:
    for name, module in sys.modules.copy().items():
        # Not by `getattr`, which would load a lazy module.
        names = object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}
        if (spec := names.get("__spec__")) is not _imports.get(name):
            _imports[name] = spec
            file = spec.origin if isinstance(spec, ModuleSpec) else None
            if file and file.endswith(".py") and not file.startswith(_library_folders()):
                yield file


@cache
def _library_folders() -> tuple[str, ...]:
    own = os.path.dirname(os.path.dirname(__file__))
    folders = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), own
    return tuple(os.path.join(folder, "") for folder in folders)
