"""Attention for few queries. A block takes all heads that share a key head, over a span of the keys."""

import math
from typing import Any, NamedTuple

import tilecc as tc
from tilecc import Const, Partition, Tensor, f32, tile
from tilecc.kernels.scoring import LOWEST, Scoring, head_tile, log_sum_exp, no_keys

T, S, I, J, B, G, R, M, N, D, P, W, C = tc.symbols("T S I J B G R M N D P W C")  # noqa: E741
MOST_ROWS = 64
LEAST_SPAN = 256
SPANS_PER_ITERATION = 16


def _keys_at(x: Any, table: Any, page: int, batch: Any, group: Any, first: Any, stop: Any, shape: Any) -> Any:
    if table is None:
        return x[batch, group].load_at((first, 0), shape)
    places = first + tile.arange(shape[0])[:, None]
    pages = table.gather((batch, places // page), pad=0)
    return x.gather((pages, group, places % page, tile.arange(shape[1])[None, :]), mask=places < stop, pad=0)


@tile.kernel(warps=4)
def attend_key_spans(
    means: Partition[S, B, P, G, R, M, D],
    peaks: Partition[f32, B, P, G, R, M] | None,
    log_totals: Partition[f32, B, P, G, R, M] | None,
    q: Tensor[T, B, G, R, M, D],
    k: Tensor[T, C, G, N, D],
    v: Tensor[T, C, G, N, D],
    table: Tensor[I, B, W] | None,
    lengths: Tensor[J, B] | None,
    scoring: Scoring,
    page: Const[int],
    BN: Const[int],
    width: Const[int],
) -> None:
    """With a table, the first axis of `k` and `v` counts pages, of which it lists each sequence's."""
    (batch, span, group, r, i, _), (heads, BM) = means.index[:6], means.tile_shape[3:5]
    tc.require(means.shape[1] > 0 and means.shape[5] <= width and (table is not None or len(k) == len(q)))
    rows, length = heads * BM, k.shape[2] if lengths is None else int(lengths[batch])
    first = i * BM + length - q.shape[3]
    start, stop = scoring.keys_seen(first, BM, length)
    if table is not None:
        stop = min(stop, table.shape[1] * page)
        if span == 0 and group == 0:
            _check_pages(table, batch, length, page, len(k))
    each = tc.cdiv(tc.cdiv(stop - start, BN), means.shape[1]) * BN
    start, stop = start + span * each, min(start + span * each + each, stop)
    queries = q[batch, group].load_tile((r, i, 0), (heads, BM, width)).reshape(rows, width)
    positions, softmax = first + tile.arange(rows)[:, None] % BM if BM > 1 else first, no_keys(rows, width)
    for at in range(start, stop, BN):
        scores = scoring.capped(queries @ _keys_at(k, table, page, batch, group, at, stop, (BN, width)).T)
        scores = tc.where(
            scoring.is_seen(positions, at + tile.arange(BN)[None, :], length), scores, -math.inf
        )
        values = _keys_at(v, table, page, batch, group, at, stop, (BN, width))
        softmax = softmax.after(scores, scoring.to_base_2, values)
    means.store_tile(
        (0, 0, 0, 0, 0, 0), softmax.mean().astype(means.dtype).reshape(1, 1, 1, heads, BM, width)
    )
    if peaks is not None and log_totals is not None:
        peaks.store(softmax.peak.reshape(heads, BM))
        log_totals.store(softmax.log_total(scoring.to_base_2).reshape(heads, BM))


def _check_pages(table: Any, batch: Any, length: Any, page: int, pages: Any) -> None:
    assert 0 <= length <= table.shape[1] * page, "a length is negative, or longer than its row of the table"
    for first in range(0, min(tc.cdiv(length, page), table.shape[1]), 512):
        entries = table.load_at((batch, first), (1, 512))
        is_unused = (first + tile.arange(512)) * page >= length
        assert is_unused | (entries >= 0) & (entries < pages), "the table names a page outside the cache"


@tile.kernel(warps=1, stages=1)
def merge_key_spans(
    out: Partition[T, B, G, R, M, D],
    lse: Partition[f32, B, G, R, M] | None,
    peaks: Partition[f32, B, G, R, M] | None,
    log_totals: Partition[f32, B, G, R, M] | None,
    means: Tensor[f32, B, P, G, R, M, D],
    span_peaks: Tensor[f32, B, P, G, R, M],
    span_totals: Tensor[f32, B, P, G, R, M],
    scoring: Scoring,
    count: Const[int],
) -> None:
    (batch, group, r, i, _), width = out.index, out.tile_shape[4]
    peak, total, sums = f32(-math.inf), f32(0.0), tile.zeros((count, width))
    for j in range(tc.cdiv(means.shape[1], count)):
        own, log_total = (
            x[batch, :, group, r, i].load_tile((j,), (count,), pad=-math.inf)[:, None]
            for x in (span_peaks, span_totals)
        )
        mean, higher = (
            means[batch, :, group, r, i].load_tile((j, 0), (count, width)),
            tc.maximum(peak, tile.max(own)),
        )
        level = tc.maximum(higher, LOWEST)
        weights, decay = (
            tc.exp2((own - level) * scoring.to_base_2 + log_total),
            tc.exp2((peak - level) * scoring.to_base_2),
        )
        peak, total, sums = higher, total * decay + tile.sum(weights), sums * decay + weights * mean
    out.store(tile.sum(sums, axis=0) * tc.where(total == 0, 0.0, 1 / total))
    log_total = tc.log2(total)
    for target, value in (
        (lse, log_sum_exp(peak, log_total, scoring.to_base_2)),
        (peaks, peak),
        (log_totals, log_total),
    ):
        if target is not None:
            target.store(value)


class Plan(NamedTuple):
    heads: int
    queries: int
    keys: int
    spans: int


def are_better(q: tc.Array, k: tc.Array, scoring: Scoring) -> bool:
    """Than a block for each 128 queries of each head."""
    (batch, heads, rows, _), (_, groups, length, _) = q.shape, k.shape
    blocks, seen = (
        batch * heads * tc.cdiv(rows, 128),
        min(length, rows + scoring.window if scoring.is_windowed else length),
    )
    is_idle = 2 * blocks <= tc.device_info(q).multiprocessors and seen >= 4 * LEAST_SPAN
    return bool(q.size) and (is_idle or (rows <= MOST_ROWS // 2 and heads > groups))


def _plan(q: tc.Array, longest: int) -> Plan:
    batch, groups, heads, rows, width = q.shape
    most = MOST_ROWS if q.dtype is not f32 else 16
    queries = min(tc.next_power_of_2(rows), most)
    packed = max(min(tc.next_power_of_2(heads), most // queries), 16 // queries)
    blocks = batch * groups * tc.cdiv(heads, packed) * tc.cdiv(rows, queries)
    # One block keeps its multiprocessor's share of memory busy.
    spans = min(tc.device_info(q).multiprocessors // blocks, tc.cdiv(longest, LEAST_SPAN))
    return Plan(packed, queries, 32 if q.dtype is f32 or width > 128 else 64, max(spans, 1))


def attend(
    results: tuple[Any, ...], q: tc.Array, k: tc.Array, v: tc.Array, scoring: Scoring, table: Any = None,
    lengths: Any = None,
) -> None:  # fmt: skip
    """`results` are as `flash.attend` takes them."""
    (batch, heads, rows, width), groups = q.shape, k.shape[1]
    shape, page = (batch, groups, heads // groups, rows), 1 if table is None else k.shape[2]
    longest = k.shape[2] * (1 if table is None else table.shape[1])
    queries = q.reshape(*shape, width)
    plan = _plan(queries, min(longest, rows + scoring.window) if scoring.is_windowed else longest)
    out = tc.asarray(results[0]).reshape(*shape, width)
    extras = [x if x is None else tc.asarray(x).reshape(shape) for x in results[1:]]
    piece, is_whole = (1, 1, 1, plan.heads, plan.queries), plan.spans == 1 and extras[0] is None
    if is_whole:
        parts = [out[:, None], None, None]
    else:
        parts = [tc.empty_like(q, (batch, plan.spans, *shape[1:], *more), f32) for more in ((width,), (), ())]
    pieces = {"means": (*piece, None), "peaks": piece, "log_totals": piece}
    kernel = attend_key_spans.options(tile=pieces)
    kernel(*parts, queries, k, v, table, lengths, scoring, page, plan.keys, head_tile(width))
    if not is_whole:
        pieces = dict.fromkeys(("lse", "peaks", "log_totals"), (1, 1, 1, 1)) | {"out": (1, 1, 1, 1, None)}
        count = min(tc.next_power_of_2(plan.spans), SPANS_PER_ITERATION)
        merge_key_spans.options(tile=pieces)(out, *extras, *parts, scoring, count)
