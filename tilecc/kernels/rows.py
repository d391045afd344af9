"""Chooses how blocks take the rows of a matrix, so that a row is read once and held in registers."""

from typing import Any, NamedTuple

import tilecc as tc
from tilecc.kernels.arguments import PIECE_ELEMENTS

BLOCK_ELEMENTS = 16384
"""The most that leave room for a second block on the multiprocessor, to load while this one stores."""
MOST_BLOCKS = 8
LONGEST = 1 << 18
PART = 4096
"""What a row is cut into if it cannot be held."""


class RowPlan(NamedTuple):
    rows: int
    width: int
    cluster: int = 1
    warps: int | None = None
    max_registers: int | None = None

    def apply(self, kernel: tc.Kernel, **pieces: Any) -> tc.Kernel:
        """Each of `pieces` is a partition's size along the row: None for all of it, or () if it has no such axis."""
        tile = {name: (self.rows, *(() if size == () else (size,))) for name, size in pieces.items()}
        return kernel.options(
            tile=tile, cluster=self.cluster, warps=self.warps, max_registers=self.max_registers
        )


def held_width(length: int) -> int:
    """At most seven equal parts, each a power of two, and large enough to give every thread a vector."""
    whole = tc.next_power_of_2(max(length, 1))
    unit = max(whole // 8, min(whole, PIECE_ELEMENTS))
    return int(tc.cdiv(max(length, 1), unit) * unit)


def row_plan(x: tc.Array) -> RowPlan | None:
    """None if the rows are too long."""
    width = held_width(x.shape[-1])
    if width <= BLOCK_ELEMENTS:
        return RowPlan(max(PIECE_ELEMENTS // width, 1), width)
    if width > (LONGEST if x.dtype.bits <= 32 else LONGEST // 4) or not tc.device_info(x).has_clusters:
        return None
    cluster = min(tc.next_power_of_2(tc.cdiv(width, BLOCK_ELEMENTS)), MOST_BLOCKS)
    return RowPlan(1, width, cluster, 8 if width <= cluster * BLOCK_ELEMENTS else 16)
