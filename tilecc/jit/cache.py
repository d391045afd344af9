"""The disk cache of compiled kernels. Whatever goes wrong with it costs a recompile and nothing else.

An entry is one file, `kernels/KEY/NAME`: a header line with a checksum, and then its content.
"""

import hashlib
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tilecc._checkout import SOURCE_FOLDERS
from tilecc.jit.files import PARTIAL_NAME, write_whole

DAMAGED = "(damaged)"

_FORMAT = "tilecc-cache 1"
_DEFAULT_MEGABYTES = 1024
_OWN_NAME = re.compile(r"[0-9a-f]{32}")
_SCANS_PER_CAPACITY = 1024
_ABANDONED_AFTER_SECONDS = 3600
_NOT_COMPILING = {"__pycache__", "bench", "cli", "kernels", "report", "torch"}
"""Folders that no entry depends on. Each kernel has a fingerprint of its own, the library's too."""


def digest(*parts: Any) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _sources(folder: str) -> Iterator[bytes]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.endswith(".py") and entry.is_file():
            # A file object would double the system calls, which in a sandbox are most of the cost.
            source = os.open(entry.path, os.O_RDONLY)
            yield from iter(partial(os.read, source, 1 << 16), b"")
            os.close(source)
        elif entry.name not in _NOT_COMPILING and entry.is_dir():
            yield from _sources(entry.path)


TILECC_DIGEST = hashlib.sha256(b"".join(b"".join(_sources(each)) for each in SOURCE_FOLDERS)).hexdigest()
"""Of tilecc's own source, so that no entry outlives the compiler that made it. It is taken on import, since
a process that outlives an upgrade must not file its kernels under the new release."""


def directory() -> Path:
    if chosen := os.environ.get("TILECC_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tilecc")


def capacity() -> int:
    """In bytes. TILECC_CACHE_MB sets it, and 0 turns the cache off."""
    with suppress(KeyError, ValueError, OverflowError):
        return max(int(float(os.environ["TILECC_CACHE_MB"]) * 2**20), 0)
    return _DEFAULT_MEGABYTES * 2**20


def _header(path: Path, content: bytes) -> bytes:
    """The checksum covers the key, so that an entry copied under another key is refused too."""
    checksum = hashlib.sha256(f"{path.parent.name}/{path.name}".encode() + content).hexdigest()
    return f"{_FORMAT} {checksum}".encode()


def _read(path: Path) -> bytes | None:
    try:
        header, _, content = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    return content if header == _header(path, content) else None


def load(key: str) -> Iterator[bytes]:
    """The sound entries under a key."""
    folder = directory() / "kernels" / key
    try:
        names = sorted(os.listdir(folder)) if capacity() else []
    except OSError:
        return
    for name in filter(_OWN_NAME.fullmatch, names):
        if (content := _read(folder / name)) is not None:
            with suppress(OSError):
                os.utime(folder / name)
            yield content


def store(key: str, content: bytes, variant: Any = None) -> None:
    """Replaces the key's entry for this `variant`."""
    path = directory() / "kernels" / key / digest(variant)
    write(path, _header(path, content) + b"\n" + content)
    # A scan reads the whole tree. By chance, one happens each time a share of the capacity is written.
    if capacity() and int.from_bytes(os.urandom(8)) % capacity() < len(content) * _SCANS_PER_CAPACITY:
        _trim()


def make_directory() -> None:
    """What the cache holds is run, so only its owner may write there."""
    directory().mkdir(mode=0o700, parents=True, exist_ok=True)


def write(path: Path, content: bytes) -> None:
    """Writes a file of the cache, if it can. Readers see the old file or the new, never a part."""
    if capacity():
        with suppress(OSError):
            make_directory()
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole({path: content})


@dataclass(frozen=True)
class Entry:
    path: Path
    size: int
    used: float

    def remove(self) -> None:
        with suppress(OSError):
            self.path.unlink()
            self.path.parent.rmdir()


def entries_under(root: Path, own_name: re.Pattern[str]) -> list[Entry]:
    """The least recently used first. Files that tilecc did not name are left alone."""
    found = []
    for folder, _, names in os.walk(root):
        for name in names:
            if own_name.fullmatch(name) or PARTIAL_NAME.fullmatch(name):
                with suppress(OSError):
                    status = os.stat(path := Path(folder, name))
                    found.append(Entry(path, status.st_size, status.st_mtime))
    return sorted(found, key=lambda entry: entry.used)


def entries() -> list[Entry]:
    return entries_under(directory() / "kernels", _OWN_NAME)


def summary(entry: Entry) -> str:
    """What the entry says of itself."""
    content = _read(entry.path)
    return DAMAGED if content is None else str(json.loads(content).get("summary"))


def _trim() -> None:
    found = entries()
    excess = sum(entry.size for entry in found) - capacity()
    for entry in found:
        is_old = entry.used < time.time() - _ABANDONED_AFTER_SECONDS
        if excess > 0 or (is_old and PARTIAL_NAME.fullmatch(entry.path.name)):
            entry.remove()
            excess -= entry.size
