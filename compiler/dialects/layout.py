"""Which thread holds which element of a tile."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Layout:
    registers: tuple[int, ...]
    lanes: tuple[int, ...]
    warps: tuple[int, ...]

    @staticmethod
    def from_fields(shape: tuple[int, ...], fields: dict[str, Any]) -> "Layout":
        return Layout(**fields)

    def as_fields(self, shape: tuple[int, ...]) -> dict[str, Any]:
        return vars(self)
