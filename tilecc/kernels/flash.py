"""Attention that keeps a running softmax, and so never forms the matrix of scores.

A ragged batch is one long batch entry, whose rows `starts` cuts into sequences.
"""

import math
from typing import Any

import tilecc as tc
from tilecc import Const, DisjointSlice, Offsets, Tensor, f32, tile
from tilecc.kernels import key_spans, ragged
from tilecc.kernels.arguments import expect, result
from tilecc.kernels.dispatch import torch_operator
from tilecc.kernels.flash_plans import plan_for
from tilecc.kernels.scoring import Scoring, head_tile, log_sum_exp, no_keys, scoring_for

T, I, J, B, H, G, M, N, D, S = tc.symbols("T I J B H G M N D S")  # noqa: E741


def place_of_block(x: Any, starts: Any, size: int) -> tuple[Any, Any, Any]:
    """The sequence, the head and the tile of the rows of `x` that this block takes."""
    tc.require(tile.grid_dim.y == x.shape[1] and tile.grid_dim.z == len(x))
    if starts is None:
        return tile.block_idx.z, tile.block_idx.y, tile.block_idx.x
    tc.require(len(starts) > 1 and len(x) == 1)
    sequence, index = ragged.locate(starts, x.shape[2], tile.block_idx.x, size)
    return sequence, tile.block_idx.y, index


def grid_for(x: tc.Array, starts: Any, size: int) -> tuple[int, int, int]:
    tiles = tc.cdiv(x.shape[2], size) if starts is None else ragged.tile_count(starts, x.shape[2], size)
    return tiles, x.shape[1], len(x)


def heads_of(x: Any, starts: Any, sequence: Any) -> Any:
    return x[sequence] if starts is None else x[0, :, starts[sequence] : starts[sequence + 1]]


def rows_of(x: Any, starts: Any, sequence: Any, head: Any) -> Any:
    return heads_of(x, starts, sequence)[head]


@tile.kernel(grid_rank=3)
def attend(
    out: DisjointSlice[T, B, H, M, D],
    lse: DisjointSlice[f32, B, H, M] | None,
    peaks: DisjointSlice[f32, B, H, M] | None,
    log_totals: DisjointSlice[f32, B, H, M] | None,
    q: Tensor[T, B, H, M, D],
    k: Tensor[T, B, G, N, D],
    v: Tensor[T, B, G, N, D],
    starts: Offsets[I, S] | None,
    key_starts: Offsets[J, S] | None,
    scoring: Scoring,
    BM: Const[int],
    BN: Const[int],
    is_lazy: Const[bool],
    width: Const[int],
) -> None:
    tc.require(k.shape[1] > 0)
    sequence, head, i = place_of_block(q, starts, BM)
    group, own = head * k.shape[1] // q.shape[1], rows_of(q, starts, sequence, head)
    keys, values = (rows_of(x, key_starts, sequence, group) for x in (k, v))
    if starts is not None and not 0 <= i * BM < len(own):
        return
    # The last query sees the last key.
    first, queries, softmax = (
        i * BM + len(keys) - len(own),
        own.load_tile((i, 0), (BM, width)),
        no_keys(BM, width),
    )
    start, stop = scoring.keys_seen(first, BM, len(keys))
    for j in range(start // BN, tc.cdiv(stop, BN)):
        scores = scoring.capped(queries @ keys.load_tile((j, 0), (BN, width)).T)
        is_seen = scoring.is_seen(
            first + tile.arange(BM)[:, None], j * BN + tile.arange(BN)[None, :], len(keys)
        )
        scores = tc.where(is_seen, scores, -math.inf)
        softmax = softmax.after(scores, scoring.to_base_2, values.load_tile((j, 0), (BN, width)), is_lazy)
    rows_of(out, starts, sequence, head).store_tile((i, 0), softmax.mean().astype(out.dtype))
    peak, log_total = softmax.peak, softmax.log_total(scoring.to_base_2)
    for target, value in (
        (lse, log_sum_exp(peak, log_total, scoring.to_base_2)),
        (peaks, peak),
        (log_totals, log_total),
    ):
        if target is not None:
            rows_of(target, starts, sequence, head).store_tile((i,), value.reshape(BM))


def _attend(results: tuple[Any, ...], arrays: tuple[Any, ...], scoring: Scoring) -> None:
    q, k, _, starts, _ = arrays
    plan = plan_for(q, k.shape[2], width := head_tile(q.shape[3]), scoring, starts is not None)
    attend[grid_for(q, starts, plan.queries)](*results, *arrays, scoring, *plan, width)


def _extras(like: Any, shape: tuple[int, ...], return_lse: bool, saves: bool) -> list[Any]:
    """The log-sum-exp, and the peaks and the totals that the backward pass takes."""
    return [
        tc.empty_like(like, shape, f32) if wanted else None for wanted in (return_lse or saves, saves, saves)
    ]


@tc.planned
def saving_attention(
    q: Any,
    k: Any,
    v: Any,
    causal: bool,
    scale: Any,
    out: Any,
    window: Any,
    softcap: Any,
    return_lse: bool,
    saves: bool = True,
) -> Any:
    queries, keys, values = map(tc.asarray, (q, k, v))
    expect(queries.ndim == keys.ndim == 4, "`q`, `k` and `v` have shape (batch, heads, length, width)")
    (_, heads, rows, _), (_, groups, length, _) = queries.shape, keys.shape
    scoring = scoring_for(queries, groups, heads, causal, scale, window, softcap)
    expect(
        length >= (rows if causal else min(rows, 1)),
        f"with {length} keys, some of {rows} queries would see none",
    )
    results = result(out, q, queries.shape, queries.dtype), *_extras(q, queries.shape[:3], return_lse, saves)
    if key_spans.are_better(queries, keys, scoring):
        key_spans.attend(results, queries, keys, values, scoring)
    else:
        _attend(results, (queries, keys, values, None, None), scoring)
    return results if saves else results[:2] if return_lse else results[0]


@torch_operator
def attention(
    q: Any,
    k: Any,
    v: Any,
    causal: bool = False,
    scale: float | None = None,
    out: Any = None,
    *,
    window: int | None = None,
    softcap: float | None = None,
    return_lse: bool = False,
) -> Any:
    """`softmax(q @ k.T * scale) @ v` on (batch, heads, length, width); `scale` defaults to width ** -0.5.

    `k` and `v` may have fewer heads, each shared by a group of query heads, and another length. The queries
    are the last positions of the keys' sequence. With `causal`, each sees the keys up to its own, and with
    `window` only those less than that far from it. `softcap` makes a score `s` into `softcap * tanh(s /
    softcap)`. With `return_lse` it also gives the log of each softmax's denominator, as f32 of (batch, heads,
    length).
    """
    return saving_attention(q, k, v, causal, scale, out, window, softcap, return_lse, saves=False)


def by_heads(x: Any) -> Any:
    """A view of (rows, heads, ...) as one batch entry of (heads, rows, ...)."""
    return x if x is None else tc.asarray(x).permute(1, 0, *range(2, x.ndim))[None]


@tc.planned
def saving_ragged_attention(
    q: Any,
    k: Any,
    v: Any,
    starts: Any,
    causal: bool,
    scale: Any,
    out: Any,
    key_starts: Any,
    window: Any,
    softcap: Any,
    return_lse: bool,
    saves: bool = True,
) -> Any:
    expect(q.ndim == k.ndim == v.ndim == 3, "`q`, `k` and `v` have shape (tokens, heads, width)")
    scoring, count = (
        scoring_for(q, k.shape[1], q.shape[1], causal, scale, window, softcap),
        ragged.expect_starts("starts", starts),
    )
    if key_starts is None:
        expect(len(q) == len(k), f"with {len(q)} queries and {len(k)} keys, it needs `key_starts`")
    else:
        expect(
            ragged.expect_starts("key_starts", key_starts) == count,
            "`key_starts` must be as long as `starts`",
        )
    results = result(out, q, q.shape, q.dtype), *_extras(q, q.shape[1::-1], return_lse, saves)
    views = by_heads(results[0]), *(each if each is None else tc.asarray(each)[None] for each in results[1:])
    _attend(views, (*map(by_heads, (q, k, v)), starts, starts if key_starts is None else key_starts), scoring)
    return results if saves else results[:2] if return_lse else results[0]


@torch_operator
def ragged_attention(
    q: Any,
    k: Any,
    v: Any,
    starts: Any,
    causal: bool = False,
    scale: float | None = None,
    out: Any = None,
    *,
    key_starts: Any = None,
    window: int | None = None,
    softcap: float | None = None,
    return_lse: bool = False,
) -> Any:
    """`attention` within each of several sequences, which are packed end to end as (tokens, heads, width).

    Sequence `s` has the rows from `starts[s]` up to `starts[s + 1]`, and `key_starts` may give the keys other
    ones. A query that sees no key gives zeros. The log-sum-exp has shape (heads, tokens).
    """
    return saving_ragged_attention(
        q, k, v, starts, causal, scale, out, key_starts, window, softcap, return_lse, saves=False
    )
