"""The disk cache. Whatever goes wrong with it costs a recompile and nothing else.

An entry is one file, `SECTION/KEY/NAME`: a header line with a checksum, and then its content.
"""

import hashlib
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

Section = Literal["kernels", "tuning"]
SECTIONS: tuple[Section, ...] = ("kernels", "tuning")

_FORMAT = "tilecc-cache 1"
_DEFAULT_MEGABYTES = 1024
_OWN_NAME = re.compile(r"[0-9a-f]{32}(\.[0-9a-f]+\.tmp)?")
_SCANS_PER_CAPACITY = 1024


def digest(*parts: Any) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _sources(folder: str) -> Iterator[bytes]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.endswith(".py") and entry.is_file():
            with open(entry.path, "rb", buffering=0) as source:
                yield source.read()
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry.path)


TILECC_DIGEST = hashlib.sha256(b"".join(_sources(os.path.dirname(os.path.dirname(__file__))))).hexdigest()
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


def load(section: Section, key: str) -> Iterator[bytes]:
    """The sound entries under a key."""
    folder = directory() / section / key
    try:
        names = sorted(os.listdir(folder)) if capacity() else []
    except OSError:
        return
    for name in names:
        if not name.endswith(".tmp") and (content := _read(folder / name)) is not None:
            with suppress(OSError):
                os.utime(folder / name)
            yield content


def store(section: Section, key: str, content: bytes, variant: Any = None) -> None:
    """Replaces the key's entry for this `variant`. Readers see the old entry or the new, never a part."""
    if not capacity():
        return
    path = directory() / section / key / digest(variant)
    with suppress(OSError):
        # What the cache holds is run, so only its owner may write there.
        directory().mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, _header(path, content) + b"\n" + content)
        # A scan reads the whole tree. By chance, one happens each time a share of the capacity is written.
        if int.from_bytes(os.urandom(8)) % capacity() < len(content) * _SCANS_PER_CAPACITY:
            _evict()


def write_atomically(path: Path, content: bytes) -> None:
    temporary = path.with_name(f"{path.name}.{os.urandom(8).hex()}.tmp")
    try:
        temporary.write_bytes(content)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@dataclass(frozen=True)
class Entry:
    section: Section
    path: Path
    size: int
    used: float

    def summary(self) -> str:
        """What the entry says of itself."""
        content = _read(self.path)
        if content is None:
            return "(damaged)"
        return str(json.loads(content).get("summary"))

    def remove(self) -> None:
        with suppress(OSError):
            self.path.unlink()
            self.path.parent.rmdir()


def entries() -> list[Entry]:
    """The least recently used first. Files that tilecc did not name are left alone."""
    found = []
    for section in SECTIONS:
        for folder, _, names in os.walk(directory() / section):
            for path in (Path(folder, name) for name in names if _OWN_NAME.fullmatch(name)):
                with suppress(OSError):
                    status = path.stat()
                    found.append(Entry(section, path, status.st_size, status.st_mtime))
    return sorted(found, key=lambda entry: entry.used)


def _evict() -> None:
    found = entries()
    excess = sum(entry.size for entry in found) - capacity()
    for entry in found:
        abandoned = entry.path.suffix == ".tmp" and entry.used < time.time() - 3600
        if excess > 0 or abandoned:
            entry.remove()
            excess -= entry.size
