"""`tilecc check`."""

import json
import sys
from collections.abc import Iterator
from typing import Any

import click

from tilecc.cli.selection import Configuration, Selected, arch_option, define_option, select, tile_option
from tilecc.cli.terminal import REJECTED, WRONG_CALL, show, show_diagnostics, styled
from tilecc.core.definition import REQUIRED, ConstParameter, Piece
from tilecc.core.diagnostics import Diagnostic, Span
from tilecc.core.errors import CompileError
from tilecc.jit.bindings import BindingError
from tilecc.jit.signature import start_of


class _NeedsBinding(Exception):
    """The kernel cannot be checked without a `-D`. The others still can."""


@click.command("check")
@click.argument("targets", nargs=-1, required=True, metavar="FILE[::KERNEL]...")
@define_option
@tile_option
@arch_option
@click.option("--format", "style", type=click.Choice(["text", "json"]), default="text", show_default=True)
def command(
    targets: tuple[str, ...], defines: dict[str, str], tile: Piece | None, arch: str, style: str
) -> None:
    """Prove kernels safe, and list what is left to run time."""
    try:
        kernels = select(targets, defines, tile)
    except CompileError as error:  # A file's top-level code has launched a kernel, or defined one wrongly.
        if style == "text":
            raise
        show(json.dumps([_record("", found, Span("", 0)) for found in error.diagnostics], indent=2))
        sys.exit(REJECTED)
    status, records = 0, []
    for selected in kernels:
        start = start_of(selected.kernel.definition)
        try:
            diagnostics = _check(selected, arch)
        except _NeedsBinding as error:
            status, diagnostics = (
                WRONG_CALL,
                [Diagnostic("E0203", str(error), start)],
            )
        is_rejected = any(diagnostic.severity == "error" for diagnostic in diagnostics)
        status = max(status, REJECTED * is_rejected)
        records += [_record(selected.name, diagnostic, start) for diagnostic in diagnostics]
        if style == "text":
            show_diagnostics(diagnostics, sys.stdout)
            verdict, colour = ("rejected", "red") if is_rejected else ("ok", "green")
            show(f"{selected.name}: {styled(verdict, sys.stdout, colour)}")
    if style == "json":
        show(json.dumps(records, indent=2))
    sys.exit(status)


def _check(selected: Selected, arch: str) -> list[Diagnostic]:
    """The tuner skips a config that does not fit, so a limit counts only if it stops them all."""
    each = [_diagnose(configuration, arch) for configuration in selected.configurations]
    fitting = [found for found in each if not any(diagnostic.kind == "limit" for diagnostic in found)]
    return list(dict.fromkeys(diagnostic for found in fitting or each for diagnostic in found))


def _diagnose(configuration: Configuration, arch: str) -> list[Diagnostic]:
    definition, defines = configuration.definition, configuration.defines
    guesses: list[Diagnostic] = []
    try:
        for each in definition.parameters:
            if isinstance(each, ConstParameter) and defines.get(each.name, each.default) is REQUIRED:
                raise _NeedsBinding(f"the Const `{each.name}` needs a value: -D {each.name}=VALUE")
        bindings = configuration.bindings(arch)
        guesses = bindings.notes
        try:
            compilation = bindings.compile()
        except BindingError as error:
            raise _NeedsBinding(str(error)) from None
        notes = [*guesses, *compilation.notes]
        # Lowering finds what does not fit the GPU, which a guessed dtype or extent says nothing about.
        if not guesses:
            _ = compilation.lowered
        return notes
    except CompileError as error:
        return [*error.diagnostics, *guesses]


def _with_callers(span: Span | None) -> Iterator[Span]:
    while span is not None:
        yield span
        span = span.caller


def _record(kernel: str, diagnostic: Diagnostic, start: Span) -> dict[str, Any]:
    span = diagnostic.span or start
    others = [span.caller, *(label.span for label in diagnostic.related)]
    return {
        "kernel": kernel,
        "severity": diagnostic.severity,
        "kind": diagnostic.kind,
        "code": diagnostic.code,
        "message": diagnostic.message,
        "file": span.file,
        "line": span.line,
        "related_lines": sorted({each.line for other in others for each in _with_callers(other)}),
    }
