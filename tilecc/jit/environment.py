"""Lets each launch see TILECC_DEVICE and TILECC_ARCH as they are now, in a fraction of `getenv`'s time.

POSIX's `environ` is a table of pointers. Setting a variable changes one of them, and glibc never reuses a
string for another value. So while the table stays the same, so does every variable.
"""

import ctypes
import os
import struct
from itertools import takewhile
from typing import Any

_SETTINGS = b"TILECC_DEVICE", b"TILECC_ARCH"
_LIBC = ctypes.PyDLL(None)
_LIBC.getenv.restype = ctypes.c_char_p
_ENTRIES: Any = ctypes.POINTER(ctypes.c_void_p).in_dll(_LIBC, "environ")
_ADDRESS = ctypes.c_void_p.in_dll(_LIBC, "environ")

CURRENT = (
    "(seen if environ.value == (seen := watch.seen).address and seen.copy == seen.table else watch.look())"
)
"""Gives a `_Seen`. With no call between its two tests, no thread can free the table before it is read."""


class _Seen:
    __slots__ = ("address", "copy", "device", "settings", "table")

    def __init__(self) -> None:
        pointers = [*takewhile(bool, _ENTRIES), 0] if _ENTRIES else []
        self.copy, self.address = bytearray(struct.pack(f"{len(pointers)}P", *pointers)), _ADDRESS.value
        self.table = memoryview((ctypes.c_char * len(self.copy)).from_address(self.address or 0))
        values = [*map(os.environb.get, _SETTINGS)]
        self.device, self.settings = values[0], repr(values)
        if values != [*map(_LIBC.getenv, _SETTINGS)]:
            # Another thread is in the midst of setting one, so the next launch must look again.
            self.address = -1


class _Watch:
    def __init__(self) -> None:
        self.look()

    def look(self) -> _Seen:
        self.seen = seen = _Seen()
        return seen


NAMES = {"environ": _ADDRESS, "watch": _Watch()}
"""Those that `CURRENT` uses."""
