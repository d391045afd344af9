"""What the language's names are on the host: placeholders that the frontend recognises."""

from dataclasses import dataclass
from typing import Any

from tilecc.core.errors import Error


def kernel_only(name: str) -> Error:
    return Error(f"`{name}` can be used only inside a kernel, or in a function that a kernel calls")


def is_stub(value: object) -> bool:
    return str(getattr(value, "__module__", "")).startswith("tilecc.core.language.")


@dataclass(frozen=True)
class Register:
    """A number that depends on where in the grid the code runs."""

    track: str
    name: str
    axis: int | None = None


class Axes(Register):
    """One such number for each of `x`, `y` and `z`."""

    @property
    def x(self) -> Any:
        """Along the first axis."""
        return Register(self.track, self.name, 0)

    @property
    def y(self) -> Any:
        """Along the second axis."""
        return Register(self.track, self.name, 1)

    @property
    def z(self) -> Any:
        """Along the third axis."""
        return Register(self.track, self.name, 2)
