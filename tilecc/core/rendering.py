"""Diagnostics as text for people: the source, with labels under it."""

import linecache
import os
import unicodedata
from dataclasses import dataclass
from itertools import groupby
from typing import TextIO

from tilecc.core.diagnostics import Diagnostic, Span

_TAB_WIDTH = 4
_STYLES = {"error": "1;31", "note": "1;32", "frame": "1;34", "bold": "1"}


def wants_colour(stream: TextIO) -> bool:
    """Whether `stream` is a terminal whose user has not set NO_COLOR."""
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def render(diagnostic: Diagnostic, colour: bool = False) -> str:
    """The text of a diagnostic, with no final newline."""
    return "\n".join(_Report(diagnostic, colour).lines())


@dataclass(frozen=True)
class _Mark:
    span: Span
    text: str
    is_primary: bool = False


def _width(text: str) -> int:
    """The terminal cells that `text` fills."""
    return sum(map(_cells, text))


def _cells(character: str) -> int:
    if character == "\t":
        return _TAB_WIDTH
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def _printable(text: str) -> str:
    spaced = text.replace("\t", " " * _TAB_WIDTH)
    return "".join(" " if unicodedata.category(character) == "Cc" else character for character in spaced)


def _source(span: Span) -> str:
    return linecache.getline(span.file, span.line).rstrip()


def _columns(span: Span, source: str) -> tuple[int, int]:
    """The cells to underline. A span of several lines is underlined to the end of its first."""
    end = span.end_column if span.end_line == span.line else len(source)
    start = _width(source[: span.column])
    return start, max(_width(source[:end]), start + 1)


def _place(span: Span) -> str:
    file = span.file
    if file.startswith(here := os.getcwd() + os.sep):
        file = file.removeprefix(here)
    return f"{file}:{span.line}:{span.column + 1}"


def _marks(diagnostic: Diagnostic) -> list[_Mark]:
    """The labelled spans, then the calls that lead to them."""
    marks = [_Mark(diagnostic.span, diagnostic.label, is_primary=True)] if diagnostic.span else []
    marks += [_Mark(label.span, label.text) for label in diagnostic.related]
    for mark in list(marks):
        span = mark.span
        while span.caller:
            where = f"line {span.line}" if span.file == span.caller.file else _place(span)
            marks.append(_Mark(span.caller, f"this call leads to {where}"))
            span = span.caller
    distinct = {(m.span.file, m.span.line, m.span.column, m.text): m for m in reversed(marks)}
    return [mark for mark in dict.fromkeys(marks) if mark in distinct.values()]


class _Report:
    def __init__(self, diagnostic: Diagnostic, colour: bool) -> None:
        self.diagnostic, self.colour = diagnostic, colour
        self.marks = _marks(diagnostic)
        self.margin = " " * max((len(str(mark.span.line)) for mark in self.marks), default=1)

    def paint(self, text: str, style: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self.colour and text else text

    def style(self, mark: _Mark) -> str:
        return self.diagnostic.severity if mark.is_primary else "frame"

    def row(self, text: str = "", number: int | None = None) -> str:
        gutter = self.margin if number is None else str(number).rjust(len(self.margin))
        return f"{self.paint(f'{gutter} |', 'frame')} {text}".rstrip()

    def footer(self, kind: str, text: str) -> str:
        hanging = text.replace("\n", "\n" + " " * (len(self.margin) + len(kind) + 5))
        return f"{self.margin} {self.paint('=', 'frame')} {self.paint(kind, 'bold')}: {hanging}"

    def lines(self) -> list[str]:
        found = self.diagnostic
        title = self.paint(f"{found.severity}[{found.code}]", found.severity)
        lines = [title + self.paint(f": {found.message}", "bold")]
        for position, file in enumerate(dict.fromkeys(mark.span.file for mark in self.marks)):
            marks = [mark for mark in self.marks if mark.span.file == file]
            arrow = self.paint(":::" if position else "-->", "frame")
            lines += [f"{self.margin}{arrow} {_place(marks[0].span)}", *self.excerpt(marks)]
        lines += [self.footer("note", text) for text in found.notes]
        return [*lines, self.footer("help", found.help)] if found.help else lines

    def excerpt(self, marks: list[_Mark]) -> list[str]:
        if not all(_source(mark.span) for mark in marks):
            return [self.footer("note", f"line {m.span.line}: {m.text}") for m in marks if m.text]
        lines, previous = [self.row()], None
        for number, group in groupby(sorted(marks, key=lambda m: m.span.line), lambda m: m.span.line):
            on_line = list(group)
            if previous is not None and number > previous + 1:
                lines.append(self.paint("...", "frame"))
            source = _source(on_line[0].span)
            lines += [self.row(_printable(source), number), *map(self.row, self.labels(on_line, source))]
            previous = number
        return lines

    def labels(self, marks: list[_Mark], source: str) -> list[str]:
        """The underlines with the rightmost label beside them; the other labels hang below."""
        placed = sorted(((_columns(m.span, source), m) for m in marks), key=lambda p: (p[0], p[1].is_primary))
        cells = [("", " ")] * max(end for (_, end), _ in placed)
        for (start, end), mark in sorted(placed, key=lambda p: (p[0][0] - p[0][1], p[1].is_primary)):
            cells[start:end] = [(self.style(mark), "^" if mark.is_primary else "-")] * (end - start)
        rows = [self.joined(cells)]
        hanging = [(start, mark) for (start, _), mark in placed if mark.text]
        (_, end), last = placed[-1]
        if last.text and end == len(cells):
            rows[0] += " " + self.paint(hanging.pop()[1].text, self.style(last))
        if hanging:
            rows.append(self.stems(hanging))
        while hanging:
            start, mark = hanging.pop()
            stems = self.stems([other for other in hanging if other[0] < start], start)
            rows.append(stems + self.paint(mark.text, self.style(mark)))
        return rows

    def stems(self, hanging: list[tuple[int, _Mark]], width: int = 0) -> str:
        cells = [("", " ")] * max([width, *(start + 1 for start, _ in hanging)])
        for start, mark in hanging:
            cells[start] = (self.style(mark), "|")
        return self.joined(cells)

    def joined(self, cells: list[tuple[str, str]]) -> str:
        runs = ((style, "".join(cell[1] for cell in run)) for style, run in groupby(cells, lambda c: c[0]))
        return "".join(self.paint(text, style) if style else text for style, text in runs)
