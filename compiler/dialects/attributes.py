"""Attributes that hold plain Python data and print without ceremony."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from xdsl.ir import Data, SpacedOpaqueSyntaxAttribute
from xdsl.irdl import irdl_attr_definition

from tilecc.core.definition import TileOrder, Track
from tilecc.core.limits import COMPACT_LIMIT, MAX_ELEMENTS
from tilecc.core.manifest import Schedule
from tilecc.core.targets import DEFAULT_ARCH

if TYPE_CHECKING:
    from xdsl.parser import AttrParser
    from xdsl.printer import Printer

Number = bool | int | float
_KEYWORDS: dict[str, Any] = {"true": True, "false": False, "none": None, "inf": math.inf, "nan": math.nan}


def format_plain(value: Any) -> str:
    """A number, bool, None, word or tuple of them, as `parse_plain` reads it back."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(format_plain, value))}]"
    text = str(value)
    if isinstance(value, float) and "e" in text and "." not in text:
        return text.replace("e", ".0e")
    if isinstance(value, str) and (value in _KEYWORDS or not (value.isascii() and value.isidentifier())):
        escaped = (chr(byte) if bytes([byte]).isalnum() else f"\\{byte:02X}" for byte in value.encode())
        return f'"{"".join(escaped)}"'
    return text.lower() if value is None or isinstance(value, bool) else text


def parse_plain(parser: "AttrParser") -> Any:
    items = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, lambda: parse_plain(parser))
    if items is not None:
        return tuple(items)
    if parser.parse_optional_punctuation("-"):
        return -parse_plain(parser)
    if (word := parser.parse_optional_identifier()) is not None:
        return _KEYWORDS.get(word, word)
    if (number := parser.parse_optional_number()) is not None:
        return number
    if (raw := parser.parse_optional_bytes_literal()) is not None:
        return raw.decode()
    return parser.expect(parser.parse_optional_str_literal, "expected a number, word, string or list")


def parse_fields(parser: "AttrParser") -> dict[str, Any]:
    """Any number of `, name = value`."""
    found = {}
    while parser.parse_optional_punctuation(","):
        name = parser.parse_identifier()
        parser.parse_punctuation("=")
        found[name] = parse_plain(parser)
    return found


@irdl_attr_definition
class Int(Data[int], SpacedOpaqueSyntaxAttribute):
    name = "tc.int"

    @classmethod
    def parse_parameter(cls, parser: "AttrParser") -> int:
        return parser.parse_integer()

    def print_parameter(self, printer: "Printer") -> None:
        printer.print_string(str(self.data))


@irdl_attr_definition
class Ints(Data[tuple[int, ...]], SpacedOpaqueSyntaxAttribute):
    name = "tc.ints"

    @classmethod
    def parse_parameter(cls, parser: "AttrParser") -> tuple[int, ...]:
        return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer))

    def print_parameter(self, printer: "Printer") -> None:
        printer.print_string(format_plain(self.data))


@irdl_attr_definition
class Word(Data[str], SpacedOpaqueSyntaxAttribute):
    """A keyword or a name."""

    name = "tc.word"

    @classmethod
    def parse_parameter(cls, parser: "AttrParser") -> str:
        word = parse_plain(parser)
        return word if isinstance(word, str) else parser.raise_error("expected a word")

    def print_parameter(self, printer: "Printer") -> None:
        printer.print_string(format_plain(self.data))


@irdl_attr_definition
class Numbers(Data[str], SpacedOpaqueSyntaxAttribute):
    """One number or a list. Kept as text, under which -0.0 differs from 0.0 and NaN equals NaN."""

    name = "tc.numbers"

    @staticmethod
    def of(values: Iterable[Number]) -> "Numbers":
        texts = [format_plain(value) for value in values]
        return Numbers(texts[0] if len(set(texts)) == 1 else f"[{', '.join(texts)}]")

    @cached_property
    def values(self) -> tuple[Number, ...]:
        return tuple(
            _KEYWORDS[text] if text in _KEYWORDS else int(text) if text.lstrip("-").isdigit() else float(text)
            for text in self.data.strip("[]").split(", ")
        )

    @classmethod
    def parse_parameter(cls, parser: "AttrParser") -> str:
        return format_plain(parse_plain(parser))

    def print_parameter(self, printer: "Printer") -> None:
        printer.print_string(self.data)


@dataclass(frozen=True)
class Settings:
    """A kernel's launch contract, and the decisions that passes have added to it."""

    track: Track
    parameters: tuple[str, ...] = ()
    arch: str = DEFAULT_ARCH
    grid_rank: int = 1
    block: tuple[int, int, int] = (1, 1, 1)
    """Threads along x, y and z. A tile kernel gets them when it is lowered."""
    declared_block: tuple[int, int, int] | None = None
    """A SIMT kernel's, where tile lowering has laid its threads along x, or added a producer."""
    compact: bool = False
    warps: int | None = None
    span: int | None = None
    """The blocks that share a piece, each with so many `warps`."""
    strips: int = 1
    """The warp groups that each run the kernel on their own rows, with so many `warps`."""
    stages: int | None = None
    max_registers: int | None = None
    producer_registers: int = 40
    """What each thread of a producer keeps, where it hands the rest to the consumers."""
    min_blocks: int | None = None
    """Blocks that must fit on one multiprocessor."""
    schedule: Schedule = "direct"
    order: TileOrder | None = None
    cluster: int = 1
    cooperative: bool = False
    shared_bytes: int = 0
    budgets: int = 0
    counters: tuple[tuple[int, ...], ...] = ()
    """These five as in the manifest."""

    @property
    def largest_extent(self) -> int:
        """The launch checks that no extent or stride is larger."""
        return COMPACT_LIMIT if self.compact else MAX_ELEMENTS


@irdl_attr_definition
class SettingsAttr(Data[Settings]):
    name = "tc.settings"

    @classmethod
    def parse_parameter(cls, parser: "AttrParser") -> Settings:
        with parser.in_angle_brackets():
            track: Literal["tile", "simt"] = "tile" if parser.parse_optional_keyword("tile") else "simt"
            if track == "simt":
                parser.parse_keyword("simt")
            given = parse_fields(parser)
        if unknown := given.keys() - {field.name for field in fields(Settings)[1:]}:
            parser.raise_error(f"unknown setting `{min(unknown)}`")
        return Settings(track, **given)

    def print_parameter(self, printer: "Printer") -> None:
        changed = "".join(
            f", {field.name} = {format_plain(value)}"
            for field in fields(Settings)[1:]
            if (value := getattr(self.data, field.name)) != field.default
        )
        printer.print_string(f"<{self.data.track}{changed}>")
