"""What attention kernels share: which keys a query sees, how they score, and a running softmax."""

import math
from typing import Any, NamedTuple

import tilecc as tc
from tilecc import Const, f32, tile
from tilecc.kernels.arguments import expect

LOG2_E = math.log2(math.e)
WIDEST_HEAD = 256
LONGEST_WINDOW = 1 << 40
SLACK = 8.0
"""In base 2. Weights of up to 256 still fit f16."""
LOWEST = -3e38
"""As a finite offset, it lets a query meet a tile in which it sees no key."""


class Scoring(NamedTuple):
    """A query's position, like a key's place, counts along the keys' sequence."""

    scale: float
    cap: float
    window: int
    causal: Const[bool]
    is_capped: Const[bool]
    is_windowed: Const[bool]

    @property
    def to_base_2(self) -> Any:
        return f32((self.cap if self.is_capped else self.scale) * LOG2_E)

    def capped(self, products: Any) -> Any:
        return tc.tanh(products * f32(self.scale / self.cap)) if self.is_capped else products

    def is_seen(self, positions: Any, places: Any, length: Any) -> Any:
        seen = places <= (positions if self.causal else length - 1)
        if self.is_windowed:
            seen = seen & (places > positions - self.window)
            return seen if self.causal else seen & (places < positions + self.window)
        return seen

    def keys_seen(self, first: Any, count: Any, length: Any) -> tuple[Any, Any]:
        """The start and the end of the places that so many queries see, from this position on."""
        start = max(first - self.window + 1, 0) if self.is_windowed else 0
        if self.causal:
            return start, min(first + count, length)
        return start, min(first + count + self.window - 1, length) if self.is_windowed else length

    def rows_seeing(self, first: Any, count: Any, rows: Any, length: Any) -> tuple[Any, Any]:
        """Likewise the queries, by their own numbers, that see so many keys from this place on."""
        level = first + rows - length
        start = level if self.causal else level - self.window + 1 if self.is_windowed else 0
        return max(start, 0), min(level + count + self.window - 1, rows) if self.is_windowed else rows


def scoring_for(
    q: tc.Array, groups: int, heads: int, causal: Any, scale: Any, window: Any, softcap: Any
) -> Scoring:
    """Checks all that does not depend on how the sequences are laid out."""
    width = q.shape[-1]
    expect(q.dtype in (tc.f16, tc.bf16, f32), f"attention takes f16, bf16 or f32, not {q.dtype}")
    expect(groups and heads % groups == 0, f"{heads} query heads do not divide among {groups} key heads")
    expect(0 < width <= WIDEST_HEAD, f"heads may be at most {WIDEST_HEAD} wide, not {width}")
    expect(scale is None or float(scale) > 0, f"`scale` must be positive, not {scale}")
    expect(softcap is None or 0 < float(softcap) < math.inf, f"`softcap` must be positive, not {softcap}")
    is_count = hasattr(window, "__index__") and window > 0
    expect(window is None or is_count, f"`window` must be a positive int, not {window!r}")
    sizes = float(scale or width**-0.5), float(softcap or 1), min(int(window or 0), LONGEST_WINDOW)
    return Scoring(*sizes, bool(causal), softcap is not None, window is not None)


def head_tile(width: int) -> int:
    """Tensor cores take multiples of 16, and each set bit of a size has code of its own."""
    size = -(-width // 16) * 16
    return size if size.bit_count() <= 2 else head_tile(size + 16)


def _scale_for(peak: Any, scale: Any) -> Any:
    """A score's product is fused and its peak's is rounded, which leaves a factor common to the row. Past
    2^27 that factor could overflow, so a power of two stands in for the scale and nothing is rounded. Scores
    that large are at least 8 apart, so all but the greatest weigh next to nothing either way."""
    power_of_two = tc.bitcast(tc.bitcast(scale, tc.u32) + 0x7FFFFF & 0x7F800000, f32)
    return tc.where(abs(peak) < 2.0**27 / scale, scale, power_of_two)


class Softmax(NamedTuple):
    """For each query, over the keys so far."""

    peak: Any
    offset: Any
    """What is taken from the scores, in base 2."""
    totals: Any
    """Eight parts of the denominator, which threads add up without talking to each other."""
    sums: Any

    def after(self, scores: Any, to_base_2: Any, values: Any, is_lazy: bool = False) -> "Softmax":
        """A lazy one lets its offset lag the peak, so that it seldom has to scale its sums."""
        peak = tile.max(scores, axis=1, keepdims=True)
        factor = _scale_for(peak, to_base_2)
        if is_lazy:
            offset = tc.where(peak * factor - self.offset <= SLACK, self.offset, peak * factor)
        else:
            offset = tc.maximum(self.offset, peak * factor)
        weights, decay = tc.exp2(scores * factor - offset), tc.exp2(self.offset - offset)
        totals = self.totals * decay + tile.sum(weights.reshape(weights.shape[0], -1, 8), axis=1)
        sums = tile.mma(weights.astype(values.dtype), values, self.sums * decay)
        return Softmax(tc.maximum(self.peak, peak), offset, totals, sums)

    @property
    def total(self) -> Any:
        return tile.sum(self.totals, axis=1, keepdims=True)

    def mean(self) -> Any:
        """Zero where no key was seen."""
        return self.sums * tc.where(self.total == 0, 0.0, 1 / self.total)

    def log_total(self, to_base_2: Any) -> Any:
        """In base 2, of weights that are 1 at the peak. Added to the peak, it could be drowned."""
        rounding = tc.fma(self.peak, _scale_for(self.peak, to_base_2), -self.offset)
        return tc.where(self.total == 0, -math.inf, tc.log2(self.total) - rounding)


def no_keys(rows: int, width: int) -> Softmax:
    peak, offset = (tile.full((rows, 1), value, f32) for value in (-math.inf, LOWEST))
    return Softmax(peak, offset, tile.zeros((rows, 8), f32), tile.zeros((rows, width), f32))


def log_sum_exp(peak: Any, log_total: Any, to_base_2: Any) -> Any:
    return (peak * to_base_2 + log_total) / LOG2_E
