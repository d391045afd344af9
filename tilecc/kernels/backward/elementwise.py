"""Gradients of functions that work element by element, or only move and add elements."""

from typing import Any

import tilecc as tc
from tilecc import Atomic, Const, Partition, Tensor, tile
from tilecc.kernels import reductions, tokens
from tilecc.kernels.arguments import PIECE_ELEMENTS, batches, working_dtype
from tilecc.kernels.backward.sums import scratch, sum_to
from tilecc.kernels.elementwise import copy_pieces, over_elements

S, T, W, M, V, D = tc.symbols("S T W M V D")


@tc.planned
def add(d_x: Any, d_y: Any, d_out: Any) -> None:
    for gradient in (d_x, d_y):
        if gradient is not None:
            sum_to(gradient, d_out)


@tc.planned
def cumsum(d_x: Any, d_out: Any) -> None:
    reductions.cumsum(tc.asarray(d_out)[..., ::-1], out=tc.asarray(d_x)[..., ::-1])


@tile.kernel
def swiglu_gradients(
    d_gate: Partition[T, ...],
    d_x: Partition[T, ...],
    d_out: Tensor[T, ...],
    gate: Tensor[T, ...],
    x: Tensor[T, ...],
    F: Const,
) -> None:
    opening, incoming = gate.load_like(d_x).astype(F), d_out.load_like(d_x).astype(F)
    share = tc.sigmoid(opening)
    d_gate.store(incoming * x.load_like(d_x) * share * (1 + opening * (1 - share)))
    d_x.store(incoming * opening * share)


@tc.planned
def swiglu(d_gate: Any, d_x: Any, d_out: Any, gate: Any, x: Any) -> None:
    gradients = (tc.empty_like(x) if each is None else each for each in (d_gate, d_x))
    arrays = [tc.asarray(each) for each in (*gradients, d_out, gate, x)]
    over_elements(swiglu_gradients, arrays, working_dtype(arrays[0].dtype))


@tc.planned
def rope(d_x: Any, d_out: Any, cos: Any, sin: Any, positions: Any) -> None:
    tokens.rotate(d_x, d_out, cos, sin, positions, backwards=True)


@tile.kernel(grid_rank=2)
def add_to_rows(sums: Atomic[S, V, D], rows: Tensor[T, M, D], ids: Tensor[W, M], width: Const[int]) -> None:
    token, part = tile.block_idx.x, tile.block_idx.y
    columns = part * width + tile.arange(width)
    values = rows[token].load_tile((part,), (width,)).astype(sums.dtype)
    sums.add((int(ids[token]), columns), values, mask=columns < sums.shape[1])


@tc.planned
def embedding(d_table: Any, d_out: Any, ids: Any) -> None:
    """The rows of a repeated id are added in no fixed order."""
    table = tc.asarray(d_table)
    sums = table if table.dtype is working_dtype(table.dtype) else scratch(table, table.shape)
    sums.fill(0)
    width = min(tc.next_power_of_2(table.shape[1]), PIECE_ELEMENTS)
    for rows, chosen in batches(1, tc.asarray(d_out), tc.asarray(ids)):
        add_to_rows[len(rows), tc.cdiv(table.shape[1], width)](sums, rows, chosen, width)
    if sums is not table:
        over_elements(copy_pieces, (table, sums))
