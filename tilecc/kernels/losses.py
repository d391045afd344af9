"""Cross-entropy between rows of logits and the classes that they should choose."""

import math
from typing import Any

import tilecc as tc
from tilecc import Const, DisjointSlice, Partition, Tensor, tile
from tilecc.kernels.arguments import batches, expect, result, with_rows, working_dtype
from tilecc.kernels.dispatch import torch_operator
from tilecc.kernels.rows import PART, Window, by_windows, is_at, peak_and_total, row_plan, softmax_terms

S, T, U, W, M, N, R = tc.symbols("S T U W M N R")


def _class_of(targets: Any, row: Any, ignored: Any, classes: Any) -> tuple[Any, Any]:
    """The class, and whether it counts."""
    target = int(targets[row])
    assert target == ignored or 0 <= target < classes, "a target is no class, and is not `ignore_index`"
    return target, target != ignored


def _gradient_of(weights: Any, share: Any, is_target: Any, factor: Any) -> Any:
    """From a part of the softmax, as `weights * share`."""
    scaled = weights * (share * factor)
    return tc.where(is_target, scaled - factor, scaled)


@tile.kernel(tile=1)
def losses_in_parts(
    losses: Partition[S, M],
    peaks: Partition[U, M] | None,
    log_totals: Partition[U, M] | None,
    logits: Tensor[T, M, N],
    targets: Tensor[W, M],
    ignored: int,
    F: Const,
    width: Const[int],
) -> None:
    (row,) = losses.index
    peak, total = peak_and_total(logits, row, width, F)
    target, counts = _class_of(targets, row, ignored, logits.shape[1])
    losses.store(peak - F(logits.gather((row, target), pad=0)) + tc.log(total) if counts else F(0.0))
    if peaks is not None and log_totals is not None:
        peaks.store(peak)
        log_totals.store(tc.log(total))


@tile.kernel
def gradient_in_parts(
    gradient: Partition[T, M, N],
    logits: Tensor[T, M, N] | None,
    d_out: Tensor[S, M] | None,
    peaks: Tensor[U, M],
    log_totals: Tensor[U, M],
    targets: Tensor[W, M],
    ignored: int,
    scale: float,
) -> None:
    """Without `logits`, `gradient` holds them."""
    (row, part), scores = gradient.index, gradient.load() if logits is None else logits.load_like(gradient)
    target, factor = int(targets[row]), peaks.dtype(scale if d_out is None else d_out[row] * scale)
    weights = tc.exp(scores.astype(peaks.dtype) - peaks[row])
    is_target = is_at(target - part * scores.shape[1], scores.shape[1])
    values = _gradient_of(weights, tc.exp(-log_totals[row]), is_target, factor)
    gradient.store(tc.where(target == ignored, 0.0, values))


@tile.kernel(grid_rank=1)
def losses_and_gradient(
    losses: DisjointSlice[S, R],
    gradient: DisjointSlice[T, M, N],
    logits: Tensor[T, M, N] | None,
    targets: Tensor[W, R],
    ignored: int,
    scale: float,
    F: Const,
    width: Const[int],
    classes: int,
    is_flat: Const[bool],
) -> None:
    """Likewise. It holds the row."""
    tc.require(tile.grid_dim.x == len(targets))
    row, source = tile.block_idx.x, gradient if logits is None else logits
    window = Window(row, (1, width), classes, is_flat)
    # The row's loads go first, as the chosen logit's has to wait for the target.
    scores = window.load(source, F, pad=-math.inf)
    target, counts = _class_of(targets, row, ignored, classes)
    chosen = window.element(source, max(min(target, classes - 1), 0))
    weights, total, peak = softmax_terms(scores)
    losses[row] = (peak - F(chosen) + tc.log(total))[0, 0] if counts else F(0.0)
    if counts:
        marks = zip(weights, window.are_at(target), strict=True)
        window.store(gradient, tuple(_gradient_of(each, 1 / total, mark, F(scale)) for each, mark in marks))
    else:  # Such a row may hold anything.
        window.store(gradient, tuple(tile.zeros(each.shape, F) for each in weights))


def _checked(logits: Any, targets: Any, out: Any) -> tuple[tc.Array, Any]:
    source = with_rows("logits", logits)
    expect(source.dtype.is_float and source.shape[-1], "`logits` must hold floats, for one class or more")
    expect(targets.dtype.is_integer, f"`targets` must hold integers, not {targets.dtype}")
    expect(
        targets.shape == source.shape[:-1],
        f"`targets` must have shape {source.shape[:-1]}, not {targets.shape}",
    )
    return source, result(out, logits, targets.shape, working_dtype(source.dtype))


def _in_parts(logits: Any, targets: Any, ignored: int, out: Any, saves: bool) -> tuple[Any, ...]:
    source, out = _checked(logits, targets, out)
    F, width = working_dtype(source.dtype), min(tc.next_power_of_2(source.shape[-1]), 2 * PART)
    results = out, *(tc.empty_like(logits, targets.shape, F) for _ in range(2 * saves))
    for rows, chosen, *views in batches(1, source, targets, *map(tc.asarray, results)):
        losses_in_parts(*(*views, None, None)[:3], rows, chosen, ignored, F, width)
    return results


def write_gradient(
    gradient: tc.Array, logits: Any, d_out: Any, saved: Any, targets: Any, ignored: int, scale: float = 1.0
) -> None:
    """`saved` are the peaks and the totals."""
    kernel = gradient_in_parts.options(tile=(1, min(tc.next_power_of_2(gradient.shape[-1]), PART)))
    optional = gradient if logits is None else logits, targets if d_out is None else d_out
    for z, x, incoming, *rest in batches(1, gradient, *optional, *map(tc.asarray, saved), targets):
        kernel(z, None if logits is None else x, None if d_out is None else incoming, *rest, ignored, scale)


@torch_operator
def cross_entropy(logits: Any, targets: Any, ignore_index: int = -100, out: Any = None) -> Any:
    """For each row, `-log(softmax(logits)[target])` in f32 or f64; zero where the target is `ignore_index`.

    Any other target that is no class gives a `KernelError`.
    """
    return _in_parts(logits, targets, ignore_index, out, saves=False)[0]


@tc.planned
def saving_cross_entropy(logits: Any, targets: Any, ignore_index: int, out: Any) -> Any:
    """With the peaks and the totals that the backward pass takes."""
    return _in_parts(logits, targets, ignore_index, out, saves=True)


@torch_operator
def cross_entropy_with_gradient(
    logits: Any, targets: Any, ignore_index: int = -100, scale: float = 1.0, *, in_place: bool = False
) -> Any:
    """The losses of `cross_entropy`, and the gradient of `scale` times their sum, from one read.

    With `in_place`, the gradient takes the place of the logits.
    """
    source, losses = _checked(logits, targets, None)
    gradient, classes = logits if in_place else tc.empty_like(logits), source.shape[-1]
    for is_flat, (z, rows, chosen, own) in by_windows(
        tc.asarray(gradient), source, targets, tc.asarray(losses)
    ):
        if (plan := row_plan(rows)) is None:
            saved = _in_parts(rows, chosen, ignore_index, own, saves=True)[1:]
            write_gradient(z, None if in_place else rows, None, saved, chosen, ignore_index, scale)
            continue
        z, x = (each.reshape(1, -1) if is_flat else each for each in (z, rows))
        sizes = working_dtype(x.dtype), plan.width, classes, is_flat
        plan.apply(losses_and_gradient)[len(rows)](
            own, z, None if in_place else x, chosen, ignore_index, scale, *sizes
        )
    return losses, gradient
