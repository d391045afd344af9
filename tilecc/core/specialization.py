"""What one compile of a kernel knows about its launches: classes of arguments, never their values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from tilecc.core.definition import Piece
from tilecc.core.dtypes import DType

Stride = Literal["unit", "aligned", "any"]
"""One element; a non-negative multiple of 16 bytes; anything. An axis of extent 0 or 1 meets them all."""


@dataclass(frozen=True)
class ArrayFacts:
    dtype: DType
    strides: tuple[Stride, ...]
    multiples: tuple[int, ...]
    """Each extent is a multiple of this power of two."""
    aligned: bool
    """The first element lies on a 16-byte boundary."""

    @staticmethod
    def row_major(dtype: DType, rank: int) -> "ArrayFacts":
        """What is assumed where no argument is at hand: row-major, with 16-byte-aligned rows."""
        strides: list[Stride] = ["unit" if axis == rank - 1 else "aligned" for axis in range(rank)]
        return ArrayFacts(dtype, tuple(strides), (1,) * rank, aligned=True)

    @staticmethod
    def unknown(dtype: DType, rank: int) -> "ArrayFacts":
        strides: list[Stride] = ["any"] * rank
        return ArrayFacts(dtype, tuple(strides), (1,) * rank, aligned=False)


@dataclass(frozen=True)
class Specialization:
    arch: str
    arrays: Mapping[str, ArrayFacts | None]
    """By parameter; None for an optional array that is absent."""
    constants: Mapping[str, Any] = field(default_factory=dict)
    """The value of every `Const` parameter."""
    symbols: Mapping[str, DType | int] = field(default_factory=dict)
    """The dtype of every dtype symbol, and the extents that are fixed at compile time."""
    pieces: Mapping[str, Piece] = field(default_factory=dict)
    """By `Partition` parameter."""
    whole_axes: Mapping[tuple[str, int], int] = field(default_factory=dict)
    """The power of two that the `None` axis of a (partition, axis) is rounded up to. The compiler raises
    `WholeAxisNeeded` for each one that it needs and lacks; the others stay dynamic."""
    compact: bool = False
    """See `limits.COMPACT_LIMIT`."""
    warps: int | None = None
    stages: int | None = None


class WholeAxisNeeded(Exception):
    """The kernel holds a whole `None` axis in one tile: compile again with its size in `whole_axes`."""

    def __init__(self, partition: str, axis: int) -> None:
        super().__init__(partition, axis)
        self.partition, self.axis = partition, axis
