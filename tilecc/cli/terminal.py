"""What the commands write: text, diagnostics, failures and files."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any, TextIO

import click

from tilecc.core.diagnostics import Diagnostic
from tilecc.core.rendering import render, wants_colour

REJECTED, WRONG_CALL, INTERNAL_ERROR = 1, 2, 3


def show(text: str, stream: TextIO | None = None) -> None:
    """Prints a line, escaping what the stream's encoding lacks."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def styled(text: str, stream: TextIO, colour: str | None = None) -> str:
    return click.style(text, fg=colour, bold=True) if wants_colour(stream) else text


def show_diagnostics(diagnostics: Iterable[Diagnostic], stream: TextIO | None = None) -> None:
    stream = stream or sys.stderr
    for diagnostic in diagnostics:
        show(render(diagnostic, wants_colour(stream)) + "\n", stream)


def show_code(text: str, stage: str) -> None:
    """Prints IR or PTX, in colour on a terminal."""
    if wants_colour(sys.stdout):
        from tilecc.cli.highlighting import for_terminal

        text = for_terminal(text, stage)
    show(text.removesuffix("\n"))


class Failure(click.ClickException):
    """Ends the command with one message; by default, as a wrong call."""

    def __init__(self, message: str, status: int = WRONG_CALL) -> None:
        super().__init__(message)
        self.exit_code = status  # type: ignore[misc]

    def show(self, file: IO[Any] | None = None) -> None:
        show(f"{styled('error', sys.stderr, 'red')}: {self.message}", sys.stderr)


def write_file(path: Path, content: str | bytes) -> None:
    """Leaves the whole file, or what was there before."""
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)  # A device or a pipe cannot be replaced.
            return
        target = path.resolve()
        partial = target.with_name(f".tilecc-{os.getpid()}.partial")
        try:
            partial.write_bytes(data)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise Failure(f"cannot write {path}: {error.strerror}") from None
