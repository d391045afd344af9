"""Gradients of grouped products. No block adds to another's result."""

from typing import Any

import tilecc as tc
from tilecc import Const, Partition, Tensor, tile
from tilecc.kernels import grouped
from tilecc.kernels.arguments import PIECE_ELEMENTS, working_dtype
from tilecc.kernels.backward.sums import dense
from tilecc.kernels.gemm_plans import DEPTH_BYTES

T, U, V, W, E, R, M, N, K = tc.symbols("T U V W E R M N K")


@tile.kernel
def add_repeats(
    d_a: Partition[T, M, K],
    d_scales: Partition[U, M, int] | None,
    d_rows: Tensor[T, M, R, K],
    a: Tensor[T, M, K],
    scales: Tensor[U, M, R] | None,
    shape: Const[tuple],
    F: Const,
) -> None:
    """`d_rows` holds the gradient of each row of `a` for each of its repeats, before the scales."""
    row, products = d_a.index[0], tile.zeros(shape, F)
    factors = 1.0 if scales is None else scales[row].load_tile((0,), shape[:1])[:, None].astype(F)
    for k in range(tc.cdiv(a.shape[1], shape[1])):
        incoming = d_rows[row].load_tile((0, k), shape).astype(F)
        d_a.store_tile((0, k), tile.sum(incoming * factors, axis=0, keepdims=True))
        products += incoming * a.load_tile((row, k), (1, shape[1]))
    if d_scales is not None:
        d_scales.store_tile((0, 0), tile.sum(products, axis=1)[None])


@tile.kernel
def grouped_weights(
    d_b: Partition[T, E, K, N],
    d_out: Tensor[T, R, N],
    a: Tensor[T, M, K],
    starts: Tensor[V, int],
    order: Tensor[W, R] | None,
    scales: Tensor[U, R, 1] | None,
    repeats: Const[int],
    F: Const,
    BR: Const[int],
) -> None:
    tc.require(len(starts) == len(d_b) + 1)
    (group, i, j), (_, BK, BN) = d_b.index, d_b.tile_shape
    start, stop, sums = (
        max(starts[group], 0),
        min(max(starts[group + 1], 0), len(d_out)),
        tile.zeros((BK, BN), F),
    )
    for r in range(tc.cdiv(stop - start, BR)):
        rows = grouped.rows_at(a, order, start, stop, repeats, (r, i), (BR, BK))
        if scales is not None:
            rows = (rows * grouped.rows_at(scales, order, start, stop, 1, (r, 0), (BR, 1))).astype(a.dtype)
        sums = tile.mma(rows.T, grouped.rows_at(d_out, order, start, stop, 1, (r, j), (BR, BN)), sums)
    d_b.store(sums.astype(d_b.dtype))


@tc.planned
def grouped_matmul(
    d_a: Any, d_b: Any, d_scales: Any, d_out: Any, a: Any, b: Any, starts: Any, order: Any, scales: Any
) -> None:
    incoming, F, (count, depth) = dense(d_out), working_dtype(a.dtype), a.shape
    repeats = max(len(incoming) // max(count, 1), 1)
    if d_a is not None and scales is None and repeats == 1:
        grouped.grouped_matmul(incoming, b.permute(0, 2, 1), starts, order, out=d_a)
    elif d_a is not None or d_scales is not None:
        d_rows = grouped.grouped_matmul(incoming, b.permute(0, 2, 1), starts, order).reshape(
            count, repeats, depth
        )
        d_factors, factors = (x if x is None else x.reshape(count, repeats) for x in (d_scales, scales))
        shape = tc.next_power_of_2(repeats), max(PIECE_ELEMENTS // tc.next_power_of_2(repeats), 1)
        target = tc.empty_like(a) if d_a is None else d_a
        add_repeats.options(tile=(1, None))(target, d_factors, d_rows, a, factors, shape, F)
    if d_b is not None:
        kernel = grouped_weights.options(tile=(1, 64, 64) if a.dtype.bits >= 32 else (1, 128, 128))
        kernel(
            d_b,
            incoming,
            a,
            starts,
            order,
            scales if scales is None else scales[:, None],
            repeats,
            F,
            DEPTH_BYTES // a.dtype.itemsize,
        )
