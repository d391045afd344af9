"""Diagnostics as text."""

import io
import re

import pytest

from tilecc.core.diagnostics import Diagnostic, Label, Span
from tilecc.core.rendering import render, wants_colour


@pytest.fixture
def span_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def span(source, text, name="k.py", caller=None):
        (path := tmp_path / name).write_text(source, encoding="utf-8")
        number, line = next((n, line) for n, line in enumerate(source.splitlines(), 1) if text in line)
        return Span(str(path), number, line.index(text), number, line.index(text) + len(text), caller)

    return span


def test_two_labels_on_one_line(span_in):
    source = "pass\n    s[t] += s[t + 1]\n"
    write = Label(span_in(source, "s[t]"), "writes")
    found = Diagnostic("E0301", "race", span_in(source, "s[t + 1]"), "reads", (write,), ("why",), "how")
    assert render(found).splitlines() == [
        "error[E0301]: race",
        " --> k.py:2:13",
        "  |",
        "2 |     s[t] += s[t + 1]",
        "  |     ----    ^^^^^^^^ reads",
        "  |     |",
        "  |     writes",
        "  = note: why",
        "  = help: how",
    ]


@pytest.mark.parametrize(("before", "cells"), [("\t\t", 8), ("合計 = ", 7), ("e\u0301 = ", 4)])
def test_carets_count_terminal_cells(span_in, before, cells):
    found = Diagnostic("E0201", "bad", span_in(f"{before}x[値]\n", "x[値]"))
    assert render(found).splitlines()[-1] == "  | " + " " * cells + "^^^^^"


def test_a_call_chain_crosses_files(span_in):
    call = span_in("helper(s)\n", "helper(s)")
    lines = render(Diagnostic("E0201", "bad", span_in("s[0]\n", "s[0]", "lib.py", call))).splitlines()
    assert lines[1] == " --> lib.py:1:1"
    assert lines[-4:] == [
        " ::: k.py:1:1",
        "  |",
        "1 | helper(s)",
        "  | --------- this call leads to lib.py:1:1",
    ]


def test_labels_survive_missing_source():
    found = Diagnostic("E0301", "race", Span("gone.py", 3, 4, 3, 8), "reads")
    assert render(found).splitlines()[1:] == [" --> gone.py:3:5", "  = note: line 3: reads"]


def test_colour_changes_no_text(span_in):
    found = Diagnostic("N0201", "checked", span_in("x[i]\n", "x[i]"), "here", help="guard it")
    coloured = render(found, colour=True)
    assert "\x1b[" in coloured and re.sub(r"\x1b\[[\d;]*m", "", coloured) == render(found)


def test_colour_needs_a_terminal_and_no_objection(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert wants_colour(terminal) and not wants_colour(io.StringIO())
    monkeypatch.setenv("NO_COLOR", "1")
    assert not wants_colour(terminal)
