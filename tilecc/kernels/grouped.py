"""Products in which each group of rows has a matrix of its own, as in a mixture of experts."""

from typing import Any

import tilecc as tc
from tilecc import Const, DisjointSlice, Distinct, Offsets, Tensor, tile
from tilecc.kernels import ragged
from tilecc.kernels.arguments import PIECE_ELEMENTS, expect, is_f8, result, working_dtype
from tilecc.kernels.dispatch import torch_operator
from tilecc.kernels.gemm_plans import DEPTH_BYTES, piece_height

S, T, U, I, J, E, R, M, N, K = tc.symbols("S T U I J E R M N K")  # noqa: E741


def rows_at(x: Any, order: Any, start: Any, stop: Any, repeats: int, index: Any, shape: Any) -> Any:
    """A tile of a group's rows, with zeros past the last."""
    if order is None:
        return x[start:stop].load_tile(index, shape)
    rows = order[start:stop].load_tile(index[:1], shape[:1], pad=-1)[:, None]
    return x.gather((rows // repeats, index[1] * shape[1] + tile.arange(shape[1])[None, :]), pad=0)


@tile.kernel(grid_rank=2, order=16)
def grouped_pieces(
    out: DisjointSlice[S, R, N],
    a: Tensor[T, M, K],
    b: Tensor[T, E, K, N],
    starts: Offsets[I, int],
    order: Distinct[J, R] | None,
    scales: Tensor[U, R] | None,
    repeats: Const[int],
    F: Const,
    BM: Const[int],
    BN: Const[int],
    BK: Const[int],
) -> None:
    tc.require(len(starts) == len(b) + 1 and len(b) > 0)
    j, (group, i) = tile.block_idx.x, ragged.locate(starts, len(out), tile.block_idx.y, BM)
    start, stop = starts[group], starts[group + 1]
    if not 0 <= i * BM < stop - start:
        return
    rows = (
        i * BM + tile.arange(BM)[:, None] + start
        if order is None
        else order[start:stop].load_tile((i,), (BM,))[:, None]
    )
    # Loaded this early, the scales have long arrived when they are needed.
    factors, sums = None if scales is None else scales.gather((rows,), pad=0), tile.zeros((BM, BN), F)
    for k in range(tc.cdiv(a.shape[1], BK)):
        left = rows_at(a, order, start, stop, repeats, (i, k), (BM, BK))
        sums = tile.mma(left, b[group].load_tile((k, j), (BK, BN)), sums)
    values = (sums if factors is None else sums * factors).astype(out.dtype)
    if order is None:
        out[start:stop].store_tile((i, j), values)
    else:
        rows, columns = (
            order[start:stop].load_at((i * BM,), (BM,))[:, None],
            j * BN + tile.arange(BN)[None, :],
        )
        out.scatter((rows, columns), values, mask=(rows >= 0) & (rows < len(out)) & (columns < out.shape[1]))


@tile.kernel(grid_rank=1)
def check_order(order: Tensor[J, R]) -> None:
    """If they are distinct as well, every row has its place."""
    rows = order.load_tile((tile.block_idx.x,), (PIECE_ELEMENTS,))
    assert (rows >= 0) & (rows < len(order)), "`order` is no permutation of the rows"


def _piece(dtype: tc.DType, rows: int, columns: int, info: tc.DeviceInfo) -> tuple[int, int]:
    """`rows` is a group's mean."""
    if dtype.bits >= 32 or columns <= 64:
        return 64, 64
    height = piece_height(rows, 128)
    return height, 256 if height == 128 and columns > 128 and info.has_wgmma else 128


@torch_operator
def grouped_matmul(
    a: Any, b: Any, starts: Any, order: Any = None, scales: Any = None, out: Any = None
) -> Any:
    """Row `r` is `a[r] @ b[g] * scales[r]`, where its group `g` has the rows `starts[g]:starts[g + 1]`.

    With `order`, a permutation of the result's rows, group `g` has those in `order[starts[g]:starts[g + 1]]`.
    If it is `n` times as long as `a`, row `r` takes `a[r // n]`, as when each token goes to `n` experts.
    """
    expect(
        a.ndim == 2 and b.ndim == 3 and a.shape[1] == b.shape[1],
        f"cannot multiply {a.shape} by groups of {b.shape}",
    )
    alike = a.dtype is b.dtype and a.dtype.is_float and not is_f8(a.dtype)
    expect(
        alike, f"`a` and `b` must hold floats of one dtype and 16 bits or more, not {a.dtype} and {b.dtype}"
    )
    expect(ragged.expect_starts("starts", starts) == len(b), f"`starts` must have {len(b) + 1} entries")
    rows = len(a) if order is None else order.size
    repeats = max(rows // max(len(a), 1), 1)
    expect(
        rows == repeats * len(a),
        f"`order` has {rows} entries, which is no multiple of the {len(a)} rows of `a`",
    )
    out = result(out, a, (rows, b.shape[2]), a.dtype)
    BM, BN = _piece(a.dtype, rows // len(b), b.shape[2], tc.device_info(a))
    BK, grid = DEPTH_BYTES // a.dtype.itemsize, (tc.cdiv(b.shape[2], BN), ragged.tile_count(starts, rows, BM))
    if order is not None:
        check_order[tc.cdiv(rows, PIECE_ELEMENTS)](order)
    grouped_pieces[grid](out, a, b, starts, order, scales, repeats, working_dtype(a.dtype), BM, BN, BK)
    return out
