"""The gradient of cross-entropy, from the peak and the total that its forward pass saved."""

from typing import Any

import tilecc as tc
from tilecc import Partition, Tensor, tile
from tilecc.kernels.arguments import batches
from tilecc.kernels.losses import class_of, gradient_of
from tilecc.kernels.rows import PART

S, T, U, W, M, N = tc.symbols("S T U W M N")


@tile.kernel
def cross_entropy_gradient(
    d_logits: Partition[T, M, N],
    logits: Tensor[T, M, N],
    d_out: Tensor[S, M],
    peaks: Tensor[U, M],
    log_totals: Tensor[U, M],
    targets: Tensor[W, M],
    ignored: int,
) -> None:
    (row, part), scores = d_logits.index, logits.load_like(d_logits).astype(peaks.dtype)
    target, counts = class_of(targets, row, ignored, logits.shape[1])
    shares = tc.exp(scores - peaks[row] - log_totals[row])
    d_logits.store(gradient_of(shares, part * scores.shape[1], target, d_out[row], counts))


@tc.planned
def cross_entropy(
    d_logits: Any, d_out: Any, peaks: Any, log_totals: Any, logits: Any, targets: Any, ignore_index: int
) -> None:
    kernel = cross_entropy_gradient.options(tile=(1, min(tc.next_power_of_2(logits.shape[-1]), PART)))
    for views in batches(1, d_logits, logits, d_out, peaks, log_totals, targets):
        kernel(*views, ignore_index)
