"""Copies and sums that bring a gradient to the shape and dtype of its argument."""

from itertools import groupby
from math import prod
from typing import Any

import tilecc as tc
from tilecc import Const, Partition, Tensor, tile
from tilecc.kernels.arguments import PIECE_ELEMENTS, can_flatten, working_dtype
from tilecc.kernels.elementwise import copy_pieces, over_elements

S, T, B, M, N, P = tc.symbols("S T B M N P")
SPAN_TILES = 16
"""How many tiles of rows one block adds up."""
WIDEST_TILE = 128


def dense(x: tc.Array) -> tc.Array:
    """`x` itself, or a copy if it is sliced, permuted or expanded."""
    if can_flatten(x) and (x.size < 2 or x.reshape(x.size).strides == (1,)):
        return x
    copy = tc.asarray(tc.empty_like(x))
    over_elements(copy_pieces, (copy, x))
    return copy


def scratch(like: tc.Array, shape: tuple[int, ...]) -> tc.Array:
    return tc.asarray(tc.empty_like(like, shape, working_dtype(like.dtype)))


def column_tile(columns: int) -> tuple[int, int]:
    width = min(tc.next_power_of_2(columns), WIDEST_TILE)
    return PIECE_ELEMENTS // width, width


@tile.kernel
def sum_row_spans(sums: Partition[S, B, P, N], x: Tensor[T, B, M, N], rows: Const[int]) -> None:
    (batch, span, j), width = sums.index, sums.tile_shape[2]
    total = tile.zeros((1, rows, width), sums.dtype)
    for i in range(span * SPAN_TILES, min((span + 1) * SPAN_TILES, tc.cdiv(x.shape[1], rows))):
        total += x.load_tile((batch, i, j), (1, rows, width))
    sums.store(tile.sum(total, axis=1, keepdims=True))


def _sum_middle_axis(x: tc.Array) -> tc.Array:
    rows, width = column_tile(x.shape[2])
    while x.shape[1] != 1:
        sums = scratch(x, (len(x), max(tc.cdiv(x.shape[1], rows * SPAN_TILES), 1), x.shape[2]))
        sum_row_spans.options(tile=(1, 1, width))(sums, x, rows)
        x = sums
    return x


def sum_to(out: Any, x: Any) -> None:
    """Sums `x` over the axes along which `out` would be broadcast to it, in the same order on every run."""
    target, sums = tc.asarray(out), dense(tc.asarray(x))
    wanted = (1,) * (sums.ndim - target.ndim) + target.shape
    runs = groupby(zip(wanted, sums.shape, strict=True), lambda pair: pair[0] != pair[1])
    sizes = [(is_summed, prod(size for _, size in axes)) for is_summed, axes in runs]
    before = 1
    for place, (is_summed, size) in enumerate(sizes):
        if is_summed:
            sums = _sum_middle_axis(
                sums.reshape(before, size, prod(later for _, later in sizes[place + 1 :]))
            )
        else:
            before *= size
    over_elements(copy_pieces, (target, sums.reshape(target.shape)))
