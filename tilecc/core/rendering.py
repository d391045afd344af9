"""Diagnostics as text for people."""

from tilecc.core.diagnostics import Diagnostic


def render(diagnostic: Diagnostic, colour: bool = False) -> str:
    span = diagnostic.span
    place = f"\n  --> {span.file}:{span.line}:{span.column + 1}" if span else ""
    return f"{diagnostic.severity}[{diagnostic.code}]: {diagnostic.message}{place}"
