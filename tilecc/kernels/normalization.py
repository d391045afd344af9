"""Normalisations along the last axis. A row that a cluster can hold is read once, a longer one twice."""

import math
from typing import Any

import tilecc as tc
from tilecc import Const, DisjointSlice, Partition, Tensor, tile
from tilecc.kernels.arguments import batches, expect, result, with_rows, working_dtype
from tilecc.kernels.dispatch import torch_operator
from tilecc.kernels.rows import (
    BLOCK_ELEMENTS,
    PART,
    Window,
    by_windows,
    peak_and_total,
    row_plan,
    softmax_terms,
)

S, T, W, M, N = tc.symbols("S T W M N")


@tile.kernel(grid_rank=1)
def softmax_rows(
    out: DisjointSlice[S, M, N],
    x: Tensor[T, M, N],
    F: Const,
    shape: Const[tuple],
    length: int,
    is_flat: Const[bool],
) -> None:
    window = Window(tile.block_idx.x, shape, length, is_flat)
    weights, total, _ = softmax_terms(window.load(x, F, pad=-math.inf))
    window.store(out, tuple(part * (1 / total) for part in weights))


@tile.kernel(tile=(1, None))
def softmax_long_rows(out: Partition[S, M, N], x: Tensor[T, M, N], F: Const) -> None:
    row = out.index[0]
    peak, total = peak_and_total(x, row, PART, F)
    for k in range(tc.cdiv(x.shape[1], PART)):
        out.store_tile((0, k), tc.exp(x.load_tile((row, k), (1, PART)).astype(F) - peak) / total)


@tile.kernel
def norm_rows(
    out: Partition[S, M, N],
    x: Tensor[T, M, N],
    w: Tensor[W, N],
    b: Tensor[W, N] | None,
    eps: float,
    centre: Const[bool],
    F: Const,
    shape: Const[tuple],
) -> None:
    rows, width = x.load_tile((out.index[0], 0), shape).astype(F), shape[1]
    if centre:
        mean = tile.sum(rows, axis=1, keepdims=True) / x.shape[1]
        rows = tc.where(tile.arange(width) < x.shape[1], rows - mean, 0.0)
    rows = rows * tc.rsqrt(tile.sum(rows * rows, axis=1, keepdims=True) / x.shape[1] + eps)
    rows = rows * w.load_tile((0,), (width,))
    out.store_tile((0, 0), rows if b is None else rows + b.load_tile((0,), (width,)))


@tile.kernel(tile=(1, None))
def norm_long_rows(
    out: Partition[S, M, N],
    x: Tensor[T, M, N],
    w: Tensor[W, N],
    b: Tensor[W, N] | None,
    eps: float,
    centre: Const[bool],
    F: Const,
) -> None:
    row, width = out.index[0], x.shape[1]
    mean, sums, squares = F(0.0), tile.zeros((1, PART), F), tile.zeros((1, PART), F)
    if centre:
        for k in range(tc.cdiv(width, PART)):
            sums += x.load_tile((row, k), (1, PART))
        mean = tile.sum(sums) / width
    for k in range(tc.cdiv(width, PART)):
        part = tc.where(k * PART + tile.arange(PART) < width, x.load_tile((row, k), (1, PART)) - mean, 0.0)
        squares += part * part
    scale = tc.rsqrt(tile.sum(squares) / width + eps)
    for k in range(tc.cdiv(width, PART)):
        part = (x.load_tile((row, k), (1, PART)) - mean) * scale * w.load_tile((k,), (PART,))
        out.store_tile((0, k), part if b is None else part + b.load_tile((k,), (PART,)))


def _floats(x: Any, out: Any) -> tuple[tc.Array, Any]:
    source = with_rows("x", x)
    expect(source.dtype.is_float, f"`x` must hold floats, not {source.dtype}")
    return source, result(out, x, source.shape, source.dtype)


@torch_operator
def softmax(x: Any, out: Any = None) -> Any:
    """Softmax along the last axis."""
    source, out = _floats(x, out)
    F, length = working_dtype(source.dtype), source.shape[-1]
    for is_flat, (z, rows) in by_windows(tc.asarray(out), source):
        if (plan := row_plan(rows)) is None:
            softmax_long_rows(z, rows, F)
            continue
        views = (z.reshape(1, -1), rows.reshape(1, -1)) if is_flat else (z, rows)
        kernel = plan.apply(softmax_rows)[tc.cdiv(len(rows), plan.rows)]
        kernel(*views, F, plan[:2], length, is_flat)
    return out


def _norm(x: Any, out: Any, *arguments: Any) -> Any:
    """Its weights, which come from the cache, are slow to wait for after a cluster's reduction."""
    source, out = _floats(x, out)
    plan = row_plan(source, in_one_block=2 * BLOCK_ELEMENTS)
    kernel, shape = (plan.apply(norm_rows, (plan.rows, None)), [plan[:2]]) if plan else (norm_long_rows, [])
    for views in batches(1, tc.asarray(out), source):
        kernel(*views, *arguments, working_dtype(source.dtype), *shape)
    return out


@torch_operator
def rms_norm(x: Any, w: Any, eps: float = 1e-6, out: Any = None) -> Any:
    """`x / sqrt(mean(x**2) + eps) * w` along the last axis."""
    return _norm(x, out, w, None, eps, False)


@torch_operator
def layer_norm(x: Any, w: Any, b: Any, eps: float = 1e-5, out: Any = None) -> Any:
    """`(x - mean(x)) / sqrt(var(x) + eps) * w + b` along the last axis. `b` may be None."""
    return _norm(x, out, w, b, eps, True)
