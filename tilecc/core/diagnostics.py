"""What the compiler has to say about a kernel, tied to places in its source."""

from dataclasses import dataclass
from typing import Literal

KINDS = {
    "E01": "unsupported",
    "E02": "type",
    "E03": "race",
    "E04": "ownership",
    "E05": "divergence",
    "E06": "bounds",
    "E07": "unproven",
    "E08": "limit",
    "N01": "unsafe",
    "N02": "check",
    "N03": "performance",
    "N04": "assumption",
}
"""A code's first three characters give its kind. `E` codes are errors and `N` codes notes."""


@dataclass(frozen=True)
class Span:
    """A stretch of source. Lines count from 1; columns count characters from 0, and the end is excluded."""

    file: str
    line: int
    column: int = 0
    end_line: int = 0
    end_column: int = 0
    caller: "Span | None" = None
    """The call through which this code was inlined."""

    @property
    def outermost(self) -> "Span":
        """The place in the kernel's own body."""
        return self.caller.outermost if self.caller else self


@dataclass(frozen=True)
class Label:
    span: Span
    text: str


@dataclass(frozen=True)
class Diagnostic:
    code: str
    message: str
    span: Span | None = None
    label: str = ""
    related: tuple[Label, ...] = ()
    notes: tuple[str, ...] = ()
    help: str = ""

    @property
    def kind(self) -> str:
        return KINDS[self.code[:3]]

    @property
    def severity(self) -> Literal["error", "note"]:
        return "error" if self.code.startswith("E") else "note"
