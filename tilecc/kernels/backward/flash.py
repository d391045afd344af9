"""Gradients of attention. Scores are computed again tile by tile, and no block adds to another's result."""

import math
from typing import Any

import tilecc as tc
from tilecc import Const, DisjointSlice, Offsets, Tensor, f32, tile
from tilecc.kernels import ragged
from tilecc.kernels.backward.sums import dense
from tilecc.kernels.flash import by_heads, grid_for, heads_of, place_of_block, rows_of
from tilecc.kernels.scoring import LOWEST, Scoring, head_tile, scoring_for

T, I, J, B, H, G, M, N, D, S, P = tc.symbols("T I J B H G M N D S P")  # noqa: E741
ALIGNED_ROWS = 64


@tile.kernel(grid_rank=3)
def gather_statistics(
    statistics: DisjointSlice[f32, B, H, 3, P],
    d_out: Tensor[T, B, H, M, D],
    out: Tensor[T, B, H, M, D],
    peaks: Tensor[f32, B, H, M],
    log_totals: Tensor[f32, B, H, M],
    d_lse: Tensor[f32, B, H, M] | None,
    starts: Offsets[I, S] | None,
    width: Const[int],
) -> None:
    """For each query: its peak, its total, and the mean of its weights' gradients. Each sequence's start a
    new tile here, so that a copy engine can fetch them."""
    sequence, head, i = place_of_block(out, starts, ALIGNED_ROWS)
    incoming, result = (
        rows_of(x, starts, sequence, head).load_tile((i, 0), (ALIGNED_ROWS, width)) for x in (d_out, out)
    )

    def own(x: Any) -> Any:
        return rows_of(x, starts, sequence, head).load_tile((i,), (ALIGNED_ROWS,))

    mean = tile.sum(incoming.astype(f32) * result, axis=1)
    # A query may have seen no key.
    finite = tuple(tc.maximum(own(x), LOWEST) for x in (peaks, log_totals))
    for at, values in enumerate((*finite, mean if d_lse is None else mean - own(d_lse))):
        statistics[tile.block_idx.z, head, at].store_tile((tile.block_idx.x,), values)


def _statistics_origin(starts: Any, sequence: Any) -> tuple[Any, Any]:
    if starts is None:
        return sequence, 0
    return 0, ragged.first_tile(starts, sequence, ALIGNED_ROWS) * ALIGNED_ROWS


def _statistics(x: Any, origin: Any, head: Any, index: Any, rows: int) -> Any:
    box = x.load_at((origin[0], head, 0, origin[1] + index * rows), (1, 1, 4, rows)).reshape(4, rows)
    return box[0], box[1], box[2]


def _weights(scoring: Scoring, scores: Any, is_seen: Any, peak: Any, log_total: Any) -> Any:
    gaps = tc.where(is_seen, scores, -math.inf) - peak
    return tc.exp2(tc.minimum(gaps, 0.0) * scoring.to_base_2 - log_total)


def _through_cap(scoring: Scoring, d_scores: Any, scores: Any) -> Any:
    return d_scores * (1 - scores * scores) if scoring.is_capped else d_scores


@tile.kernel(grid_rank=3)
def attention_queries(
    d_q: DisjointSlice[T, B, H, M, D],
    d_out: Tensor[T, B, H, M, D],
    q: Tensor[T, B, H, M, D],
    k: Tensor[T, B, G, N, D],
    v: Tensor[T, B, G, N, D],
    statistics: Tensor[f32, B, H, 3, P],
    starts: Offsets[I, S] | None,
    key_starts: Offsets[J, S] | None,
    scoring: Scoring,
    BM: Const[int],
    BN: Const[int],
    width: Const[int],
) -> None:
    tc.require(k.shape[1] > 0)
    sequence, head, i = place_of_block(q, starts, BM)
    group, own = head * k.shape[1] // q.shape[1], rows_of(d_q, starts, sequence, head)
    all_keys, all_values = (rows_of(x, key_starts, sequence, group) for x in (k, v))
    if starts is not None and not 0 <= i * BM < len(own):
        return
    queries, incoming = (
        rows_of(x, starts, sequence, head).load_tile((i, 0), (BM, width)) for x in (q, d_out)
    )
    origin = _statistics_origin(starts, sequence)
    peak, log_total, expectation = (x[:, None] for x in _statistics(statistics, origin, head, i, BM))
    length = len(all_keys)
    sums: Any = tile.zeros((BM, width), f32)
    first = i * BM + length - len(own)
    start, stop = scoring.keys_seen(first, BM, length)
    for j in range(start // BN, tc.cdiv(stop, BN)):
        keys, values = (x.load_tile((j, 0), (BN, width)) for x in (all_keys, all_values))
        is_seen = scoring.is_seen(first + tile.arange(BM)[:, None], j * BN + tile.arange(BN)[None, :], length)
        scores = scoring.capped(queries @ keys.T)
        d_scores = _weights(scoring, scores, is_seen, peak, log_total) * (incoming @ values.T - expectation)
        sums = tile.mma(_through_cap(scoring, d_scores, scores).astype(q.dtype), keys, sums)
    own.store_tile((i, 0), (sums * scoring.scale).astype(q.dtype))


@tile.kernel(grid_rank=3)
def attention_keys(
    d_k: DisjointSlice[T, B, G, N, D],
    d_v: DisjointSlice[T, B, G, N, D],
    d_out: Tensor[T, B, H, M, D],
    q: Tensor[T, B, H, M, D],
    k: Tensor[T, B, G, N, D],
    v: Tensor[T, B, G, N, D],
    statistics: Tensor[f32, B, H, 3, P],
    starts: Offsets[I, S] | None,
    key_starts: Offsets[J, S] | None,
    scoring: Scoring,
    BM: Const[int],
    BN: Const[int],
    width: Const[int],
) -> None:
    """Queries past the end load as zeros, and so add nothing."""
    tc.require(k.shape[1] > 0)
    (sequence, group, j), heads = place_of_block(k, key_starts, BN), q.shape[1] // k.shape[1]
    all_queries, all_incoming = (heads_of(x, starts, sequence) for x in (q, d_out))
    rows, length = all_queries.shape[1], len(rows_of(k, key_starts, sequence, group))
    origin = _statistics_origin(starts, sequence)
    if key_starts is not None and not 0 <= j * BN < length:
        return
    keys, values = (rows_of(x, key_starts, sequence, group).load_tile((j, 0), (BN, width)) for x in (k, v))
    start, stop = scoring.rows_seeing(j * BN, BN, rows, length)
    key_sums, value_sums = tile.zeros((BN, width), f32), tile.zeros((BN, width), f32)
    for head in range(group * heads, (group + 1) * heads):
        for i in range(start // BM, tc.cdiv(stop, BM)):
            queries, incoming = (x[head].load_tile((i, 0), (BM, width)) for x in (all_queries, all_incoming))
            peak, log_total, expectation = (x[None, :] for x in _statistics(statistics, origin, head, i, BM))
            positions = i * BM + length - rows + tile.arange(BM)[None, :]
            is_seen = scoring.is_seen(positions, j * BN + tile.arange(BN)[:, None], length)
            scores = scoring.capped(keys @ queries.T)
            weights = _weights(scoring, scores, is_seen, peak, log_total)
            value_sums = tile.mma(weights.astype(q.dtype), incoming, value_sums)
            d_scores = _through_cap(scoring, weights * (values @ incoming.T - expectation), scores)
            key_sums = tile.mma(d_scores.astype(q.dtype), queries, key_sums)
    for x, sums in ((d_k, key_sums * f32(scoring.scale)), (d_v, value_sums)):
        rows_of(x, key_starts, sequence, group).store_tile((j, 0), sums.astype(q.dtype))


def _gradients(gradients: Any, arrays: Any, saved: Any, d_lse: Any, starts: Any, scoring: Scoring) -> None:
    (d_q, d_k, d_v), (d_out, out, q, k, v), width = gradients, arrays, head_tile(arrays[0].shape[3])
    own, step = (32, 16) if q.dtype is f32 else (64, 64) if width <= 128 else (32, 32)
    rows = 2 * own if own == 64 and width > 64 else own
    grid = grid_for(q, starts[0], ALIGNED_ROWS)
    statistics = tc.empty_like(q, (*q.shape[:2], 3, grid[0] * ALIGNED_ROWS), f32)
    gather_statistics[grid](statistics, d_out, out, *saved, d_lse, starts[0], width)
    arguments = d_out, q, k, v, statistics, *starts, scoring
    if d_q is not None:
        attention_queries[grid_for(q, starts[0], rows)](d_q, *arguments, rows, step, width)
    if d_k is not None or d_v is not None:
        gradients = (tc.empty_like(k) if each is None else each for each in (d_k, d_v))
        attention_keys[grid_for(k, starts[1], own)](*gradients, *arguments, step, own, width)


@tc.planned
def attention(
    d_q: Any,
    d_k: Any,
    d_v: Any,
    d_out: Any,
    d_lse: Any,
    out: Any,
    peaks: Any,
    log_totals: Any,
    q: Any,
    k: Any,
    v: Any,
    causal: bool,
    scale: Any,
    window: Any,
    softcap: Any,
) -> None:
    scoring = scoring_for(q, k.shape[1], q.shape[1], causal, scale, window, softcap)
    _gradients(
        (d_q, d_k, d_v),
        (with_rows_dense(d_out), out, q, k, v),
        (peaks, log_totals),
        d_lse,
        (None, None),
        scoring,
    )


@tc.planned
def ragged_attention(
    d_q: Any,
    d_k: Any,
    d_v: Any,
    d_out: Any,
    d_lse: Any,
    out: Any,
    peaks: Any,
    log_totals: Any,
    q: Any,
    k: Any,
    v: Any,
    starts: Any,
    key_starts: Any,
    causal: bool,
    scale: Any,
    window: Any,
    softcap: Any,
) -> None:
    scoring = scoring_for(q, k.shape[1], q.shape[1], causal, scale, window, softcap)
    _gradients(
        map(by_heads, (d_q, d_k, d_v)),
        [*map(by_heads, (with_rows_dense(d_out), out, q, k, v))],
        (peaks[None], log_totals[None]),
        d_lse if d_lse is None else d_lse[None],
        (starts, starts if key_starts is None else key_starts),
        scoring,
    )


def with_rows_dense(x: tc.Array) -> tc.Array:
    return x if x.strides[-1] == 1 and all(x.strides) else dense(x)
