"""Draws a token from logits."""

import math
from typing import Any

import tilecc as tc
from tilecc import Const, Partition, Tensor, f32, i64, tile, u32
from tilecc.kernels.arguments import batches, expect, with_rows, working_dtype
from tilecc.kernels.dispatch import torch_operator
from tilecc.kernels.reductions import first_maximum
from tilecc.kernels.rows import PART, RowPlan, row_plan

T, W, M, N, P = tc.symbols("T W M N P")
COLDEST = 1e-20
"""Below this temperature a draw is greedy, as dividing by it could overflow f32."""
BELOW_ONE = 1 - 2.0**-24


def _ranks(scores: Any) -> Any:
    """Integers in the order of the scores' f32 values, with NaN first and both zeros alike."""
    bits = tc.bitcast(tc.where(scores == 0, 0.0, scores).astype(f32), u32)
    return tc.where(tc.isnan(scores), u32(0), tc.where(bits >> 31 == 1, ~bits, bits | 1 << 31))


def _gaps(scores: Any, peak: Any) -> Any:
    """Measured from their peak, the scores that matter neither overflow nor drown the noise."""
    return tc.where(scores > -math.inf, tc.where(scores == peak, 0.0, scores - peak), -math.inf)


@tile.kernel
def find_floors(
    floors: Partition[u32, M],
    logits: Tensor[T, M, N],
    likeliest: Tensor[i64, M],
    temperature: float,
    top_k: int,
    top_p: float,
    F: Const,
    width: Const[int],
) -> None:
    """The least rank that each row keeps. It is found bit by bit, from the top."""
    (row,), length = floors.index, logits.shape[1]
    peak, last_bit = F(logits.gather((row, likeliest[row]), pad=0)), 0 if logits.dtype.bits >= 32 else 12

    def total_from(floor: Any, weight: Any) -> Any:
        total = 0
        for k in range(tc.cdiv(length, width)):
            scores = logits.load_tile((row, k), (1, width), pad=-math.inf).astype(F)
            total += tile.sum(tc.where(_ranks(scores) >= floor, weight(scores), 0))
        return total

    def highest(weight: Any, needed: Any) -> Any:
        floor = u32(0)
        for bit in range(31, last_bit - 1, -1):
            higher = floor | u32(1) << u32(bit)
            floor = higher if total_from(higher, weight) >= needed else floor
        return floor

    def mass(scores: Any) -> Any:
        return tc.exp(_gaps(scores, peak) / temperature)

    floor = u32(0)
    if top_k < length:
        floor = highest(lambda scores: tile.ones(scores.shape, tc.i32), top_k)
    if top_p < 1:
        floor = max(floor, highest(mass, total_from(floor, mass) * top_p))
    floors.store(min(floor, _ranks(peak)))


@tile.kernel(tile=(1, 512))
def add_gumbel_noise(
    out: Partition[f32, M, N],
    logits: Tensor[T, M, N],
    likeliest: Tensor[i64, M],
    floors: Tensor[u32, M] | None,
    step: Tensor[W, P] | None,
    temperature: float,
    seed: int,
    F: Const,
) -> None:
    """The greatest element of a row of `out` is then a draw from the softmax of that row's logits."""
    (row, piece), (rows, length), width = out.index, out.shape, out.tile_shape[1]
    draw = row if step is None else int(step[row]) if len(step) == rows else int(step[0]) * rows + row
    bits = tc.rand_bits(seed, draw * length + piece * width + tile.arange(width))
    # Never 0 or 1, which would make the noise infinite; and finest near 0, where the winners come from.
    uniform = tc.minimum((bits.astype(f32) + 0.5) * 2.0**-32, BELOW_ONE)
    scores = logits.load_like(out).astype(F)
    gaps = _gaps(scores, F(logits.gather((row, likeliest[row]), pad=0)))
    is_allowed = gaps > -math.inf if floors is None else (gaps > -math.inf) & (_ranks(scores) >= floors[row])
    out.store(tc.where(is_allowed, gaps / temperature - tc.log(-tc.log1p(-uniform)), -math.inf))


@torch_operator
def sample(
    logits: Any,
    temperature: float = 1.0,
    seed: int = 0,
    step: Any = None,
    out: Any = None,
    *,
    top_k: int | None = None,
    top_p: float | None = None,
) -> Any:
    """An i64 index drawn from `softmax(logits / temperature)` along the last axis; at 0, the likeliest.

    A logit of -inf or NaN is never drawn, unless its row has no other. `top_k` keeps only so many of the
    likeliest, and `top_p` the fewest of those that have this share of their probability. Ties are kept
    together.

    The draw depends on `seed` and on `step[0]`, which is read on the device: a graph that changes it draws
    afresh at each replay. If `step` has an entry for each row, a row draws as it would alone.
    """
    is_count = hasattr(top_k, "__index__") and top_k is not None and top_k > 0
    expect(top_k is None or is_count, f"`top_k` must be a positive int, not {top_k!r}")
    expect(top_p is None or 0 < float(top_p) <= 1, f"`top_p` must be above 0 and at most 1, not {top_p}")
    expect(float(temperature) >= 0, f"`temperature` must be 0 or more, not {temperature}")
    if float(temperature) < COLDEST:
        return first_maximum(logits, out, skip_nan=True)
    source = with_rows("logits", logits)
    expect(step is None or tc.asarray(step).dtype.is_integer, "`step` must hold an integer")
    noisy = tc.empty_like(logits, source.shape, f32)
    likeliest = tc.asarray(first_maximum(logits, None, skip_nan=True))
    views = list(batches(1, tc.asarray(noisy), source, likeliest))
    expect(len(views) == 1, "the rows of `logits` must be evenly spaced in memory")
    ((_, rows, peaks),), floors, dtype = views, None, working_dtype(source.dtype)
    expect(step is None or step.shape in ((1,), peaks.shape), "`step` holds one integer, or one for each row")
    if top_k is not None or top_p is not None:
        plan, floors = (
            (row_plan(rows) or RowPlan(1, 4 * PART))._replace(rows=1),
            tc.empty_like(logits, peaks.shape, u32),
        )
        limits = min(top_k or rows.shape[1], rows.shape[1]), top_p or 1.0
        plan.apply(find_floors, 1)(floors, rows, peaks, temperature, *limits, dtype, plan.width)
    add_gumbel_noise(*views[0], floors, step, temperature, seed, dtype)
    return first_maximum(noisy, out, skip_nan=False)
