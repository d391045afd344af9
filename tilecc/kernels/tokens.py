"""Kernels that give tokens their meaning and their position."""

from typing import Any

import tilecc as tc
from tilecc import Const, Partition, Tensor, tile
from tilecc.kernels.arguments import PIECE_ELEMENTS, batches, expect, result, rows_per_piece, working_dtype
from tilecc.kernels.dispatch import torch_operator

S, T, W, B, M, V, D, H = tc.symbols("S T W B M V D H")


@tile.kernel
def gather_rows(out: Partition[S, M, D], table: Tensor[T, V, D], ids: Tensor[W, M]) -> None:
    token, part = out.index
    row = int(ids[token])
    assert 0 <= row < len(table), "an id lies outside the table"
    out.store(table.load_tile((row, part), out.tile_shape))


@torch_operator
def embedding(table: Any, ids: Any, out: Any = None) -> Any:
    """`table[ids]`, for a (vocabulary, width) table. An id outside it gives zeros and a `KernelError`."""
    rows, tokens = tc.asarray(table), tc.asarray(ids)
    expect(rows.ndim == 2, "`table` has shape (vocabulary, width)")
    expect(tokens.dtype.is_integer, f"`ids` must hold integers, not {tokens.dtype}")
    out = result(out, table, (*tokens.shape, rows.shape[1]), rows.dtype)
    kernel = gather_rows.options(tile=(1, min(tc.next_power_of_2(max(rows.shape[1], 1)), PIECE_ELEMENTS)))
    for z, chosen in batches(1, tc.asarray(out), tokens):
        kernel(z, rows, chosen)
    return out


@tile.kernel
def rotate_halves(
    low: Partition[T, B, M, H],
    high: Partition[T, B, M, H],
    x: Tensor[T, B, M, D],
    cos: Tensor[W, V, H],
    sin: Tensor[W, V, H],
    positions: Tensor[S, B] | None,
    backwards: Const[bool],
    F: Const,
) -> None:
    (batch, i, _), (_, rows, half) = low.index, low.tile_shape
    first = x.load_like(low).astype(F)
    second = x.load_at((batch, i * rows, low.shape[2]), (1, rows, half)).astype(F)
    if positions is not None:
        i, rows = int(positions[batch]), 1
        assert 0 <= i < len(cos), "a position lies outside the tables"
    c, s = cos.load_tile((i, 0), (rows, half)), sin.load_tile((i, 0), (rows, half))
    s = -s if backwards else s
    low.store(first * c - second * s)
    high.store(second * c + first * s)


def rotate(out: tc.Array, x: tc.Array, cos: tc.Array, sin: tc.Array, positions: Any, backwards: bool) -> None:
    half, rows = x.shape[-1] // 2, rows_per_piece(x.shape[-1])
    kernel = rotate_halves.options(
        tile=(1, rows if positions is None else min(rows, tc.next_power_of_2(max(x.shape[-2], 1))), None)
    )
    for z, source, *places in batches(2, out, x, *[positions] * (positions is not None)):
        tables = cos[:, :half], sin[:, :half], places[0] if places else None
        kernel(z[:, :, :half], z[:, :, half:], source, *tables, backwards, working_dtype(x.dtype))


@torch_operator
def rope(x: Any, cos: Any, sin: Any, out: Any = None, *, positions: Any = None) -> Any:
    """Rotary position embedding of (..., length, width), pairing element i with element i + width / 2.

    `cos` and `sin` have shape (length, width / 2), or (length, width) with their halves repeated. With
    `positions`, `x` is (..., heads, width), and each token's heads take the row of the tables at its
    position.
    """
    expect(x.ndim >= 2 and x.shape[-1] % 2 == 0, "`x` has shape (..., length, an even width)")
    length, half = x.shape[-2] if positions is None or not cos.ndim else len(cos), x.shape[-1] // 2
    fits = cos.shape == sin.shape and cos.shape in ((length, half), (length, 2 * half))
    expect(fits, f"`cos` and `sin` must have shape {(length, half)} or {(length, 2 * half)}")
    if positions is not None:
        expect(
            positions.dtype.is_integer and positions.shape == x.shape[:-2],
            f"`positions` must be integers of shape {x.shape[:-2]}",
        )
    out = result(out, x, x.shape, x.dtype)
    rotate(tc.asarray(out), x, cos, sin, positions, backwards=False)
    return out
