"""Shares the tiles of ragged segments among blocks, with no knowledge of their lengths on the host.

Segment `s` has the tiles from number `starts[s] // size + s` on. That leaves each enough, and at most one
spare.
"""

from typing import Any

import tilecc as tc
from tilecc.kernels.arguments import expect


def expect_starts(name: str, starts: Any) -> int:
    """Gives the number of segments."""
    fits = starts.ndim == 1 and starts.dtype in (tc.i32, tc.i64) and len(starts) > 1
    expect(fits, f"`{name}` holds i32 or i64: where each segment starts, and where the last one ends")
    return len(starts) - 1


def tile_count(starts: Any, length: int, size: int) -> int:
    return length // size + len(starts) - 1


def first_tile(starts: Any, segment: Any, size: int) -> Any:
    return starts.gather((segment,), pad=0) // size + segment


def locate(starts: Any, length: Any, number: Any, size: int) -> tuple[Any, Any]:
    """In a kernel: the segment of a tile, and which of its tiles that is."""
    if number == 0:
        assert starts[0] == 0 and starts[len(starts) - 1] == length, "the segments do not cover the rows"
    segment, count = 0, len(starts) - 1
    while count > 1:
        half = count // 2
        middle = segment + half
        segment, count = (
            middle if first_tile(starts, middle, size) <= number else segment,
            count - half,
        )
    segment = max(min(segment, len(starts) - 2), 0)
    return segment, number - first_tile(starts, segment, size)
