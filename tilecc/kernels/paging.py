"""A cache of keys and values in pages, of shape (pages, page size, heads, width)."""

from typing import Any

import tilecc as tc
from tilecc import Const, DisjointSlice, Distinct, Tensor, tile
from tilecc.kernels import key_spans
from tilecc.kernels.arguments import PIECE_ELEMENTS, expect, result
from tilecc.kernels.dispatch import torch_operator
from tilecc.kernels.scoring import scoring_for

T, I, P, N, L, G, D = tc.symbols("T I P N L G D")  # noqa: E741


@tile.kernel(grid_rank=2)
def append_rows(
    key_cache: DisjointSlice[T, P, N, G, D],
    value_cache: DisjointSlice[T, P, N, G, D],
    k: Tensor[T, L, G, D],
    v: Tensor[T, L, G, D],
    slots: Distinct[I, L],
    page: Const[int],
    shape: Const[tuple],
) -> None:
    tc.require(tile.grid_dim.x == len(slots) and key_cache.shape[1] == page)
    token, part = tile.block_idx.x, tile.block_idx.y
    slot, rows = int(slots[token]), tuple(x[token].load_tile((part, 0), shape) for x in (k, v))
    assert slot < len(key_cache) * page, "a slot lies outside the cache"
    if 0 <= slot < len(key_cache) * page:
        for cache, new in zip((key_cache, value_cache), rows, strict=True):
            cache[slot // page, slot % page].store_tile((part, 0), new)


def _expect_caches(key_cache: Any, value_cache: Any) -> None:
    fits = key_cache.ndim == 4 and key_cache.shape == value_cache.shape and all(key_cache.shape[1:])
    expect(fits, "both caches have one shape, (pages, page size, heads, width)")


@torch_operator
def append_to_cache(key_cache: Any, value_cache: Any, k: Any, v: Any, slots: Any) -> None:
    """Writes each token's `k` and `v`, of shape (tokens, heads, width), at its slot in the caches.

    Slot `s` is row `s % size` of page `s // size`, and a negative one is skipped. A slot that is repeated or
    outside the caches gives a `KernelError`. A `tc.Distinct` is checked once, and a plain array at each call.
    """
    _expect_caches(key_cache, value_cache)
    _, page, heads, width = key_cache.shape
    width = tc.next_power_of_2(width)
    shape = min(tc.next_power_of_2(heads), max(PIECE_ELEMENTS // width, 1)), width
    append_rows[slots.size, tc.cdiv(heads, shape[0])](key_cache, value_cache, k, v, slots, page, shape)


@torch_operator
def paged_attention(
    q: Any,
    key_cache: Any,
    value_cache: Any,
    table: Any,
    lengths: Any,
    scale: float | None = None,
    out: Any = None,
    *,
    window: int | None = None,
    softcap: float | None = None,
    return_lse: bool = False,
) -> Any:
    """Causal `attention` of each sequence's last tokens, whose keys and values the caches hold already.

    `q` has shape (batch, heads, width), or (batch, heads, tokens, width). Sequence `s` has `lengths[s]`
    tokens, in the pages that `table[s]` lists. One with none gives zeros, and a page outside the caches a
    `KernelError`.
    """
    _expect_caches(key_cache, value_cache)
    expect(q.ndim in (3, 4), "`q` has shape (batch, heads, width), or (batch, heads, tokens, width)")
    expect(table.ndim == 2 and table.dtype.is_integer, "`table` holds integers, with a row for each sequence")
    expect(lengths.dtype.is_integer, f"`lengths` must hold integers, not {lengths.dtype}")
    scoring = scoring_for(q, key_cache.shape[2], q.shape[1], True, scale, window, softcap)
    out, lse = (
        result(out, q, q.shape, q.dtype),
        tc.empty_like(q, q.shape[:-1], tc.f32) if return_lse else None,
    )
    views: list[Any] = [x if x is None or q.ndim == 4 else tc.asarray(x)[:, :, None] for x in (q, out, lse)]
    if q.size:
        keys, values = (x.permute(0, 2, 1, 3) for x in (key_cache, value_cache))
        key_spans.attend((*views[1:], None, None), views[0], keys, values, scoring, table, lengths)
    return (out, lse) if return_lse else out
