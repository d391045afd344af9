"""Cross-entropy between rows of logits and the classes that they should choose."""

import math
from typing import Any

import tilecc as tc
from tilecc import Const, Partition, Tensor, i32, tile
from tilecc.kernels.arguments import batches, expect, result, with_rows, working_dtype
from tilecc.kernels.dispatch import torch_operator
from tilecc.kernels.rows import PART, RowPlan, row_plan

S, T, W, M, N = tc.symbols("S T W M N")


def class_of(targets: Any, row: Any, ignored: Any, classes: Any) -> tuple[Any, Any]:
    """The class, and whether it counts."""
    target = int(targets[row])
    assert target == ignored or 0 <= target < classes, "a target is no class, and is not `ignore_index`"
    return target, target != ignored


def gradient_of(shares: Any, first: Any, target: Any, factor: Any, counts: Any) -> Any:
    """From a part of the softmax that starts at column `first`. A row that does not count may hold anything."""
    width = shares.shape[1]
    is_target = tile.arange(width).astype(i32) == i32(max(min(target - first, width), -1))
    scaled = shares * factor
    return tc.where(is_target, scaled - factor, scaled) if counts else tile.zeros(shares.shape, shares.dtype)


@tile.kernel
def cross_entropy_rows(
    losses: Partition[S, M],
    peaks: Partition[W, M] | None,
    log_totals: Partition[W, M] | None,
    gradient: Partition[T, M, N] | None,
    logits: Tensor[T, M, N],
    targets: Tensor,
    ignored: int,
    scale: float,
    F: Const,
    width: Const[int],
    is_held: Const[bool],
) -> None:
    (row,), parts = losses.index, 1 if is_held else tc.cdiv(logits.shape[1], width)

    def part(k: Any) -> Any:
        return logits.load_tile((row, k), (1, width), pad=-math.inf).astype(F)

    # The row's loads go first, as the chosen logit's has to wait for the target.
    scores = part(0) if is_held else None
    target, counts = class_of(targets, row, ignored, logits.shape[1])
    chosen = logits.gather((row, target), pad=0)
    if is_held:
        peak = tile.max(scores)
        weights = tc.exp(scores - peak)
        total = tile.sum(weights)
    else:
        peak, total = F(-math.inf), F(0.0)
        for k in range(parts):
            own = part(k)
            higher = tc.maximum(peak, tile.max(own))
            if higher != -math.inf:
                total = total * tc.exp(peak - higher) + tile.sum(tc.exp(own - higher))
            peak = higher
    losses.store(peak - F(chosen) + tc.log(total) if counts else F(0.0))
    if peaks is not None and log_totals is not None:
        peaks.store(peak)
        log_totals.store(tc.log(total))
    if gradient is not None:
        for k in tc.unroll(range(1)) if is_held else range(parts):
            shares = (weights if is_held else tc.exp(part(k) - peak)) * (1 / total)
            gradient.store_tile((0, k), gradient_of(shares, k * width, target, F(scale), counts))


def _cross_entropy(logits: Any, targets: Any, ignored: int, out: Any, extras: list[Any], scale: float) -> Any:
    source = with_rows("logits", logits)
    expect(source.dtype.is_float and source.shape[-1], "`logits` must hold floats, for one class or more")
    expect(targets.dtype.is_integer, f"`targets` must hold integers, not {targets.dtype}")
    expect(
        targets.shape == source.shape[:-1],
        f"`targets` must have shape {source.shape[:-1]}, not {targets.shape}",
    )
    out, dtype = result(out, logits, targets.shape, working_dtype(source.dtype)), working_dtype(source.dtype)
    held = extras[2] is not None and row_plan(source)
    plan = (held or RowPlan(1, min(tc.next_power_of_2(source.shape[-1]), 2 * PART)))._replace(rows=1)
    kernel = plan.apply(cross_entropy_rows, losses=(), peaks=(), log_totals=(), gradient=None)
    written = [out, *extras]
    for rows, chosen, *views in batches(
        1, source, targets, *(tc.asarray(x) for x in written if x is not None)
    ):
        results = [x if x is None else views.pop(0) for x in written]
        kernel(*results, rows, chosen, ignored, scale, dtype, plan.width, bool(held))
    return out


@torch_operator
def cross_entropy(logits: Any, targets: Any, ignore_index: int = -100, out: Any = None) -> Any:
    """For each row, `-log(softmax(logits)[target])` in f32 or f64; zero where the target is `ignore_index`.

    Any other target that is no class gives a `KernelError`.
    """
    return _cross_entropy(logits, targets, ignore_index, out, [None] * 3, 1.0)


@tc.planned
def saving_cross_entropy(logits: Any, targets: Any, ignore_index: int = -100, out: Any = None) -> Any:
    """With the peaks and the totals that the backward pass takes."""
    saved = [tc.empty_like(logits, targets.shape, working_dtype(logits.dtype)) for _ in range(2)]
    return _cross_entropy(logits, targets, ignore_index, out, [*saved, None], 1.0), *saved


@torch_operator
def cross_entropy_with_gradient(
    logits: Any, targets: Any, ignore_index: int = -100, scale: float = 1.0
) -> Any:
    """The losses of `cross_entropy`, and the gradient of `scale` times their sum, from one read of the logits."""
    gradient = tc.empty_like(logits)
    return _cross_entropy(logits, targets, ignore_index, None, [None, None, gradient], scale), gradient
