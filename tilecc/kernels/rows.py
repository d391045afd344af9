"""Chooses how blocks take the rows of a matrix, so that a row is read once and held in registers."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import tilecc as tc
from tilecc import i32, tile
from tilecc.kernels.arguments import PIECE_ELEMENTS, batches

BLOCK_ELEMENTS = 16384
"""The most that leave room for more blocks on the multiprocessor, to load while this one stores."""
LEAST_BLOCKS, MOST_BLOCKS = 4, 8
LONGEST = 1 << 18
THREE_BLOCKS = 168
"""Registers with which three blocks of four warps fit."""
PART = 4096
"""What a row is cut into if it cannot be held."""
VECTOR = 16
"""So many elements of any dtype are whole vectors."""


class RowPlan(NamedTuple):
    rows: int
    width: int
    cluster: int | None = None
    warps: int | None = None
    max_registers: int | None = None

    def apply(self, kernel: tc.Kernel, tile: Any = None) -> tc.Kernel:
        return kernel.options(
            tile=tile, cluster=self.cluster, warps=self.warps, max_registers=self.max_registers
        )


def row_plan(x: tc.Array, in_one_block: int = BLOCK_ELEMENTS) -> RowPlan | None:
    """None if the rows are too long. A width is up to seven parts, that each give a thread a vector."""
    length = max(x.shape[-1], 1)
    whole = tc.next_power_of_2(length)
    unit = max(whole // 8, min(whole, PIECE_ELEMENTS))
    if (width := tc.cdiv(length, unit) * unit) <= BLOCK_ELEMENTS:
        return RowPlan(max(PIECE_ELEMENTS // width, 1), width)
    if x.dtype.bits > 32:
        return None
    if width <= in_one_block:
        return RowPlan(1, width, warps=16)
    if width > LONGEST or not tc.device_info(x).has_clusters:
        return None
    # Few warps with large shares spend least on their reductions.
    cluster = min(max(whole // BLOCK_ELEMENTS, LEAST_BLOCKS), MOST_BLOCKS)
    if width > LONGEST // 2:
        return RowPlan(1, width, cluster, 8)
    return RowPlan(1, width, cluster, 4, THREE_BLOCKS if width > 2 * BLOCK_ELEMENTS else None)


def by_windows(*arrays: Any) -> Iterator[tuple[bool, list[tc.Array]]]:
    """Cuts arrays with the same rows into groups, and says of each whether its matrices are better flat.

    Long, unaligned rows are, if they lie end to end and together are whole vectors.
    """
    for views in batches(1, *arrays):
        matrices, (rows, length) = [x for x in views if x.ndim == 2], views[0].shape
        is_odd = length * views[0].dtype.itemsize % VECTOR and length > PIECE_ELEMENTS // 2
        cut = rows // VECTOR * VECTOR if is_odd and all(x.is_contiguous for x in matrices) else 0
        if cut:
            yield True, [x[:cut] for x in views]
        if cut < rows:
            yield False, [x[cut:] for x in views]


class Window(NamedTuple):
    """In a kernel: a block's rows, as a tuple of tiles. In a flat array they are one row's whole vectors, and
    what is left at its two ends."""

    index: Any
    shape: Any
    length: Any
    is_flat: bool

    @property
    def start(self) -> Any:
        return self.index * self.length

    def _vectors(self) -> tuple[Any, Any]:
        return (self.start + VECTOR - 1) // VECTOR * VECTOR, (self.start + self.length) // VECTOR * VECTOR

    def _ends(self) -> tuple[Any, Any]:
        (first, last), at = self._vectors(), tile.arange(2 * VECTOR)[None, :]
        places = self.start + tc.where(at < VECTOR, at, self.length - 2 * VECTOR + at)
        return places, (places < first) | (places >= last)

    def load(self, x: Any, F: Any, pad: Any) -> Any:
        if not self.is_flat:
            return (x.load_tile((self.index, 0), self.shape, pad=pad).astype(F),)
        tc.require(2 * VECTOR <= self.length <= self.shape[1])
        (first, last), (places, mask) = self._vectors(), self._ends()
        body = x[:, first:last].load_tile((0, 0), self.shape, pad=pad)
        return body.astype(F), x.gather((0, places), mask=mask, pad=pad).astype(F)

    def store(self, x: Any, tiles: Any) -> None:
        if not self.is_flat:
            x.store_tile((self.index, 0), tiles[0])
            return
        (first, last), (places, mask) = self._vectors(), self._ends()
        x.scatter((0, places), tiles[1], mask=mask)
        x[:, first:last].store_tile((0, 0), tiles[0])

    def are_at(self, column: Any) -> Any:
        """For each tile, which of its elements lie in this column."""
        skipped = self._vectors()[0] - self.start if self.is_flat else 0
        body = is_at(column - skipped, self.shape[1])
        return (body, self._ends()[0] == self.start + column) if self.is_flat else (body,)

    def element(self, x: Any, column: Any) -> Any:
        return x.gather((0, self.start + column) if self.is_flat else (self.index, column), pad=0)


def is_at(place: Any, width: int) -> Any:
    return tile.arange(width).astype(i32) == i32(max(min(place, width), -1))


def softmax_terms(tiles: Any) -> tuple[Any, Any, Any]:
    """The weights of a window's tiles, and each row's total and peak."""
    peak = tile.max(tiles[0], axis=1, keepdims=True)
    if len(tiles) > 1:
        peak = tc.maximum(peak, tile.max(tiles[1]))
    weights = tuple(tc.exp(each - peak) for each in tiles)
    return weights, sum(tile.sum(each, axis=1, keepdims=True) for each in weights), peak


def peak_and_total(x: Any, row: Any, width: int, F: Any) -> tuple[Any, Any]:
    """Of the softmax of a row that is read in parts."""
    peak, total = F(-math.inf), F(0.0)
    for k in range(tc.cdiv(x.shape[1], width)):
        part = x.load_tile((row, k), (1, width), pad=-math.inf).astype(F)
        higher = tc.maximum(peak, tile.max(part))
        if higher != -math.inf:
            total = total * tc.exp(peak - higher) + tile.sum(tc.exp(part - higher))
        peak = higher
    return peak, total
