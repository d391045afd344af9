"""Gradients of attention. Scores are computed again tile by tile, and no block adds to another's result."""

from typing import Any

import tilecc as tc
from tilecc import Const, DisjointSlice, Offsets, Partition, Tensor, f32, tile
from tilecc.kernels.backward.sums import dense
from tilecc.kernels.flash import by_heads, grid_for, place_of_block, rows_of
from tilecc.kernels.scoring import Scoring, head_tile, scoring_for

T, I, J, B, H, G, M, N, D, S = tc.symbols("T I J B H G M N D S")  # noqa: E741


@tile.kernel(tile=(1, 1, 32))
def expect_gradients(
    expectations: Partition[f32, B, H, M],
    d_out: Tensor[T, B, H, M, D],
    out: Tensor[T, B, H, M, D],
    d_lse: Tensor[f32, B, H, M] | None,
    width: Const[int],
) -> None:
    """For each query, the mean of its weights' gradients."""
    (batch, head, i), BM = expectations.index, expectations.tile_shape[2]
    incoming, result = (x[batch, head].load_tile((i, 0), (BM, width)) for x in (d_out, out))
    mean = tile.sum(incoming.astype(f32) * result, axis=1)
    expectations.store(mean if d_lse is None else mean - d_lse.load_like(expectations))


def _weights(scoring: Scoring, scores: Any, is_seen: Any, peak: Any, log_total: Any) -> Any:
    return tc.where(is_seen, tc.exp2(tc.minimum(scores - peak, 0.0) * scoring.to_base_2 - log_total), 0.0)


def _through_cap(scoring: Scoring, d_scores: Any, scores: Any) -> Any:
    return d_scores * (1 - scores * scores) if scoring.is_capped else d_scores


@tile.kernel(grid_rank=3)
def attention_queries(
    d_q: DisjointSlice[T, B, H, M, D],
    d_out: Tensor[T, B, H, M, D],
    q: Tensor[T, B, H, M, D],
    k: Tensor[T, B, G, N, D],
    v: Tensor[T, B, G, N, D],
    peaks: Tensor[f32, B, H, M],
    log_totals: Tensor[f32, B, H, M],
    expectations: Tensor[f32, B, H, M],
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
    peak, log_total, expectation = (
        rows_of(x, starts, sequence, head).load_tile((i,), (BM,))[:, None]
        for x in (peaks, log_totals, expectations)
    )
    length, sums = len(all_keys), tile.zeros((BM, width), f32)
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
    peaks: Tensor[f32, B, H, M],
    log_totals: Tensor[f32, B, H, M],
    expectations: Tensor[f32, B, H, M],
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
    rows, length = (
        len(rows_of(q, starts, sequence, group * heads)),
        len(rows_of(k, key_starts, sequence, group)),
    )
    if key_starts is not None and not 0 <= j * BN < length:
        return
    keys, values = (rows_of(x, key_starts, sequence, group).load_tile((j, 0), (BN, width)) for x in (k, v))
    start, stop = scoring.rows_seeing(j * BN, BN, rows, length)
    key_sums, value_sums = tile.zeros((BN, width), f32), tile.zeros((BN, width), f32)
    for head in range(group * heads, (group + 1) * heads):
        for i in range(start // BM, tc.cdiv(stop, BM)):
            queries, incoming = (
                rows_of(x, starts, sequence, head).load_tile((i, 0), (BM, width)) for x in (q, d_out)
            )
            peak, log_total, expectation = (
                rows_of(x, starts, sequence, head).load_tile((i,), (BM,))[None, :]
                for x in (peaks, log_totals, expectations)
            )
            positions = i * BM + length - rows + tile.arange(BM)[None, :]
            is_seen = scoring.is_seen(positions, j * BN + tile.arange(BN)[:, None], length)
            scores = scoring.capped(keys @ queries.T)
            weights = _weights(scoring, scores, is_seen, peak, log_total)
            value_sums = tile.mma(weights.astype(q.dtype), incoming, value_sums)
            d_scores = _through_cap(scoring, weights * (values @ incoming.T - expectation), scores)
            key_sums = tile.mma(d_scores.astype(q.dtype), queries, key_sums)
    for x, sums in ((d_k, key_sums * scoring.scale), (d_v, value_sums)):
        rows_of(x, key_starts, sequence, group).store_tile((j, 0), sums.astype(q.dtype))


PIECES: Any = None


def _gradients(
    gradients: Any, arrays: Any, statistics: Any, d_lse: Any, starts: Any, scoring: Scoring
) -> None:
    (d_q, d_k, d_v), (d_out, out, q, k, v), width = gradients, arrays, head_tile(arrays[0].shape[3])
    own, step = (32, 16) if q.dtype is f32 else (128, 64) if width <= 128 else (32, 32)
    (a, b), (c, d) = PIECES or ((own, step), (step, own))
    expectations = tc.empty_like(q, q.shape[:3], f32)
    expect_gradients(expectations, d_out, out, d_lse, width)
    arguments = d_out, q, k, v, *statistics, expectations, *starts, scoring
    if d_q is not None:
        attention_queries[grid_for(q, starts[0], a)](d_q, *arguments, a, b, width)
    if d_k is not None or d_v is not None:
        gradients = (tc.empty_like(k) if each is None else each for each in (d_k, d_v))
        attention_keys[grid_for(k, starts[1], d)](*gradients, *arguments, c, d, width)


@tc.planned
def attention(
    d_q: Any, d_k: Any, d_v: Any, d_out: Any, d_lse: Any, out: Any, peaks: Any, log_totals: Any, q: Any, k: Any, v: Any,
    causal: bool, scale: Any, window: Any, softcap: Any,
) -> None:  # fmt: skip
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
    d_q: Any, d_k: Any, d_v: Any, d_out: Any, d_lse: Any, out: Any, peaks: Any, log_totals: Any, q: Any, k: Any, v: Any,
    starts: Any, key_starts: Any, causal: bool, scale: Any, window: Any, softcap: Any,
) -> None:  # fmt: skip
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
