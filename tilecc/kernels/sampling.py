"""Draws a token from logits."""

from typing import Any

import tilecc as tc
from tilecc import Partition, Tensor, f32, tile
from tilecc.kernels.arguments import batches, expect, with_rows
from tilecc.kernels.reductions import argmax

T, W, M, N = tc.symbols("T W M N")
COLDEST = 1e-20
"""Below this temperature a draw is greedy, as dividing by it could overflow f32."""


@tile.kernel(tile=(1, 512))
def add_gumbel_noise(
    out: Partition[f32, M, N],
    logits: Tensor[T, M, N],
    step: Tensor[W, 1] | None,
    temperature: float,
    seed: int,
) -> None:
    """The greatest element of a row of `out` is then a draw from the softmax of that row's logits."""
    (row, piece), (rows, length), width = out.index, out.shape, out.tile_shape[1]
    draw = row if step is None else int(step[0]) * rows + row
    bits = tc.rand_bits(seed, draw * length + piece * width + tile.arange(width))
    # Never zero, which would make the noise infinite; and finest near zero, where the winners come from.
    uniform = (bits.astype(f32) + 0.5) * 2.0**-32
    out.store(logits.load_like(out).astype(f32) / temperature - tc.log(-tc.log1p(-uniform)))


def sample(logits: Any, temperature: float = 1.0, seed: int = 0, step: Any = None, out: Any = None) -> Any:
    """An i64 index drawn from `softmax(logits / temperature)` along the last axis; at 0, the `argmax`.

    The draw depends on `seed` and on `step[0]`, which is read on the device: a graph that changes it draws
    afresh at each replay.
    """
    expect(temperature >= 0, f"`temperature` must be 0 or more, not {temperature}")
    if temperature < COLDEST:
        return argmax(logits, out)
    source = with_rows("logits", logits)
    expect(step is None or tc.asarray(step).dtype.is_integer, "`step` must hold an integer")
    noisy = tc.empty_like(logits, source.shape, f32)
    views = list(batches(1, tc.asarray(noisy), source))
    expect(len(views) == 1, "the rows of `logits` must be evenly spaced in memory")
    add_gumbel_noise(*views[0], step, temperature, seed)
    return argmax(noisy, out)
