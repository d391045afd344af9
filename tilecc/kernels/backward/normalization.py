"""Gradients of the normalisations. A row of any length is read in parts, and again from the cache."""

from typing import Any

import tilecc as tc
from tilecc import Const, Partition, Tensor, tile
from tilecc.kernels.arguments import batches, rows_per_piece, working_dtype
from tilecc.kernels.backward.sums import SPAN_TILES, column_tile, dense, scratch, sum_to
from tilecc.kernels.rows import PART

S, T, W, M, N, P = tc.symbols("S T W M N P")


def _row_tile(length: int) -> tuple[int, int]:
    return rows_per_piece(length), min(tc.next_power_of_2(length), PART)


@tile.kernel
def softmax_gradient(
    d_x: Partition[T, M, N], d_out: Tensor[T, M, N], out: Tensor[T, M, N], width: Const[int], F: Const
) -> None:
    i, shape, parts = d_x.index[0], (d_x.tile_shape[0], width), tc.cdiv(out.shape[1], width)
    products = tile.zeros(shape, F)
    for k in range(parts):
        products += d_out.load_tile((i, k), shape).astype(F) * out.load_tile((i, k), shape)
    expected = tile.sum(products, axis=1, keepdims=True)
    for k in range(parts):
        d_x.store_tile((0, k), (d_out.load_tile((i, k), shape) - expected) * out.load_tile((i, k), shape))


@tc.planned
def softmax(d_x: Any, d_out: Any, out: Any) -> None:
    result = tc.asarray(out)
    rows, width = _row_tile(result.shape[-1])
    for views in batches(1, tc.asarray(d_x), tc.asarray(d_out), result):
        softmax_gradient.options(tile=(rows, None))(*views, width, working_dtype(result.dtype))


@tile.kernel
def norm_row_gradient(
    means: Partition[S, M, 1],
    scales: Partition[S, M, 1],
    d_x: Partition[T, M, N] | None,
    d_out: Tensor[T, M, N],
    x: Tensor[T, M, N],
    w: Tensor[W, N],
    eps: float,
    centre: Const[bool],
    width: Const[int],
) -> None:
    i, shape, length, F = means.index[0], (means.tile_shape[0], width), x.shape[1], means.dtype
    parts, sums = tc.cdiv(length, width), tile.zeros(shape, F)
    if centre:
        for k in range(parts):
            sums += x.load_tile((i, k), shape)
    mean = tile.sum(sums, axis=1, keepdims=True) / length

    def centred(k: Any) -> Any:
        return tc.where(k * width + tile.arange(width) < length, x.load_tile((i, k), shape) - mean, 0.0)

    def weighted(k: Any) -> Any:
        return d_out.load_tile((i, k), shape).astype(F) * w.load_tile((k,), (width,)).astype(F)

    squares, products, totals = tile.zeros(shape, F), tile.zeros(shape, F), tile.zeros(shape, F)
    for k in range(parts):
        part, incoming = centred(k), weighted(k)
        squares, products, totals = squares + part * part, products + part * incoming, totals + incoming
    scale = tc.rsqrt(tile.sum(squares, axis=1, keepdims=True) / length + eps)
    means.store(mean)
    scales.store(scale)
    if d_x is not None:
        slope = tile.sum(products, axis=1, keepdims=True) * scale * scale / length
        offset = tile.sum(totals, axis=1, keepdims=True) / length if centre else 0.0
        for k in range(parts):
            d_x.store_tile((0, k), (weighted(k) - offset - centred(k) * slope) * scale)


@tile.kernel
def norm_weight_spans(
    sums: Partition[S, P, N],
    d_out: Tensor[T, M, N],
    x: Tensor[T, M, N],
    means: Tensor[S, M, 1],
    scales: Tensor[S, M, 1],
    rows: Const[int],
) -> None:
    (span, j), shape = sums.index, (rows, sums.tile_shape[1])
    total = tile.zeros(shape, sums.dtype)
    for i in range(span * SPAN_TILES, min((span + 1) * SPAN_TILES, tc.cdiv(len(x), rows))):
        centred = x.load_tile((i, j), shape) - means.load_tile((i, 0), (rows, 1))
        total += centred * scales.load_tile((i, 0), (rows, 1)) * d_out.load_tile((i, j), shape)
    sums.store(tile.sum(total, axis=0, keepdims=True))


def _norm(d_x: Any, d_w: Any, d_out: Any, x: Any, w: Any, eps: float, centre: bool) -> None:
    ((incoming, source),) = batches(1, dense(tc.asarray(d_out)), dense(tc.asarray(x)))
    (count, length), (rows, width) = source.shape, _row_tile(source.shape[1])
    means, scales = scratch(source, (count, 1)), scratch(source, (count, 1))
    kernel = norm_row_gradient.options(tile={"means": (rows, 1), "scales": (rows, 1), "d_x": (rows, None)})
    target = None if d_x is None else tc.asarray(d_x).reshape(count, length)
    kernel(means, scales, target, incoming, source, w, eps, centre, width)
    if d_w is not None:
        rows, width = column_tile(length)
        sums = scratch(source, (tc.cdiv(count, rows * SPAN_TILES), length))
        norm_weight_spans.options(tile=(1, width))(sums, incoming, source, means, scales, rows)
        sum_to(d_w, sums)


@tc.planned
def rms_norm(d_x: Any, d_w: Any, d_out: Any, x: Any, w: Any, eps: float) -> None:
    _norm(d_x, d_w, d_out, x, w, eps, centre=False)


@tc.planned
def layer_norm(d_x: Any, d_w: Any, d_b: Any, d_out: Any, x: Any, w: Any, eps: float) -> None:
    _norm(d_x, d_w, d_out, x, w, eps, centre=True)
    if d_b is not None:
        sum_to(d_b, d_out)
