"""Writes files so that a reader sees each one whole or not at all."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

PARTIAL_NAME = re.compile(r"\.tilecc-[0-9a-f]{16}\.partial")
"""What a file is called until it is complete. A process that is killed leaves it behind."""


def write_whole(files: Mapping[Path, bytes]) -> None:
    """Replaces none of the files until all are written. An `OSError` names the one that failed."""
    partials = {path: path.with_name(f".tilecc-{os.urandom(8).hex()}.partial") for path in files}
    try:
        for path, partial in partials.items():
            partial.write_bytes(files[path])
        for path, partial in partials.items():
            partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        for partial in partials.values():
            with suppress(OSError):
                partial.unlink()
