"""Keeps Python's garbage collector out of the compiler's way."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_MANY_MODULES = 50
_FROZEN_BY_PYTHON = 1000
"""It freezes a few hundred objects of its own. More are the program's, and must stay frozen."""


@contextmanager
def without_collection() -> Iterator[None]:
    """Importing modules and building IR set off full collections, each slower than a whole compile."""
    was_enabled, modules = gc.isenabled(), len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if len(sys.modules) > modules + _MANY_MODULES and gc.get_freeze_count() < _FROZEN_BY_PYTHON:
                # What they define lasts, so this makes it old without scanning it on the way.
                gc.freeze()
                gc.unfreeze()
            gc.enable()
