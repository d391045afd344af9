"""Which config won each tuning, on disk.

A record is a JSON file, named after the hash of its `problem`. It costs GPU time to make and is only a
choice among configs that are all checked anew, so it outlives upgrades and is never trimmed. No later
release may change how a version 1 problem is spelled or hashed.
"""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tilecc.jit import cache
from tilecc.jit.portable import canonical

RECORD_VERSION = 1
_OWN_NAME = re.compile(r"[0-9a-f]{32}\.json")

Problem = Mapping[str, Any]
"""The kernel, its `configs`, the device and the class of arguments, as JSON."""


def _folder() -> Path:
    return cache.directory() / "tuning"


def _path(problem: Problem) -> Path:
    """The version is hashed too, so that releases which share a folder keep their own records."""
    text = canonical([RECORD_VERSION, problem])
    return _folder() / f"{hashlib.sha256(text.encode()).hexdigest()[:32]}.json"


def load(problem: Problem) -> int | None:
    """The position of the winner among the configs, if a sound record tells it."""
    if not cache.capacity():
        return None
    with suppress(OSError, ValueError, LookupError, TypeError):
        record = json.loads(_path(problem).read_bytes())
        if record["version"] == RECORD_VERSION and canonical(record["problem"]) == canonical(problem):
            return range(len(problem["configs"])).index(record["choice"])
    return None


def store(problem: Problem, choice: int, seconds: Sequence[float | None], summary: str) -> None:
    """`seconds` has each config's time, or None for one that was skipped."""
    record = {"version": RECORD_VERSION, "summary": summary, "choice": choice, "seconds": seconds}
    cache.write(_path(problem), json.dumps(record | {"problem": problem}, indent=1).encode() + b"\n")


def entries() -> list[cache.Entry]:
    return cache.entries_under(_folder(), _OWN_NAME)


def summary(entry: cache.Entry) -> str:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return str(json.loads(entry.path.read_bytes())["summary"])
    return cache.DAMAGED
