"""The gradient of cross-entropy, from the peak and the total that its forward pass saved."""

from typing import Any

import tilecc as tc
from tilecc.kernels.losses import write_gradient


@tc.planned
def cross_entropy(
    d_logits: Any, d_out: Any, peaks: Any, log_totals: Any, logits: Any, targets: Any, ignore_index: int
) -> None:
    write_gradient(d_logits, logits, d_out, (peaks, log_totals), targets, ignore_index)
