"""Products that between them take each path to the tensor cores. Their sums are exact, so any device must
give what `cpu` gives. `python -m tilecc.cli.product_trials NAME` runs one."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import tilecc as tc
from tilecc import Const, Partition, Tensor, f8e8m0, f32, tile

S, T, M, N, K, G = tc.symbols("S T M N K G")
ROWS, COLUMNS, DEPTH = 300, 272, 384
"""So that pieces are cut by edges."""
PIECES_EACH = 4
"""For each multiprocessor, in a tall trial. A block then uses each of its two slots for sums twice."""
Trial = Callable[[], tuple[Any, tuple[Any, ...]]]
"""Gives a kernel and its arguments, of which the first is the result."""


@tile.kernel
def _product(c: Partition[S, M, N], a: Tensor[T, M, K], b: Tensor[T, K, N], start: Const[int]) -> None:
    (i, j), (BM, BN), BK = c.index, c.tile_shape, 128 // a.dtype.itemsize
    sums = tile.full((BM, BN), start, c.dtype)
    for k in range(tc.cdiv(a.shape[1], BK)):
        sums = tile.mma(a.load_tile((i, k), (BM, BK)), b.load_tile((k, j), (BK, BN)), sums, precision="tf32")
    c.store(sums)


@tile.kernel
def _chain(c: Partition[f32, M, N], a: Tensor[T, M, K], b: Tensor[T, K, N], start: Const[int]) -> None:
    """As in attention, one product feeds another through registers."""
    (i, j), (BM, BN) = c.index, c.tile_shape
    rows, sums = a.load_tile((i, 0), (BM, 64)), tile.full((BM, BN), start, f32)
    for k in range(tc.cdiv(a.shape[1], 64)):
        scores = rows @ b.load_tile((0, k), (64, 64))
        sums = tile.mma((scores % 4).astype(a.dtype), b.load_tile((k, j), (64, BN)), -sums)
    c.store(sums)


@tile.kernel
def _scaled(
    c: Partition[f32, M, N],
    a: Tensor[T, M, K],
    b: Tensor[T, N, K],
    a_scales: Tensor[f8e8m0, M, G],
    b_scales: Tensor[f8e8m0, N, G],
    kind: Const,
    runs: Const[int],
    start: Const[int],
) -> None:
    (i, j), (BM, BN) = c.index, c.tile_shape
    sums = tile.full((BM, BN), start, f32)
    for k in range(tc.cdiv(a.shape[1], 128)):
        left, right = a.load_tile((i, k), (BM, 128)), b.load_tile((j, k), (BN, 128)).T
        across, down = a_scales.load_tile((i, k), (BM, runs)), b_scales.load_tile((j, k), (BN, runs)).T
        sums = tile.mma(left, right, sums, scale_a=across, scale_b=down, kind_a=kind, kind_b=kind)
    c.store(sums)


def _numbers(seed: int, shape: tuple[int, int], dtype: tc.DType, low: int = -1, high: int = 1) -> Any:
    return np.random.default_rng(seed).integers(low, high, shape, endpoint=True).astype(dtype.numpy)


def _rows(piece: tuple[int, int], is_tall: bool) -> int:
    """`sim` needs no more rows, as it launches so few blocks that each takes several pieces anyway."""
    if not is_tall or tc.current_device() != "cuda":
        return ROWS
    across: int = tc.cdiv(COLUMNS, piece[1])
    return ROWS + piece[0] * (PIECES_EACH * tc.device_info().multiprocessors // across)


def _plain(
    kernel: Any,
    dtype: tc.DType,
    piece: tuple[int, int],
    by_rows: bool = False,
    start: int = 0,
    is_tall: bool = False,
) -> Any:
    a, b = _numbers(0, (_rows(piece, is_tall), DEPTH), dtype), _numbers(1, (COLUMNS, DEPTH), dtype).T
    c = np.zeros((len(a), COLUMNS), np.float32 if dtype.is_float else np.int32)
    return kernel.options(tile=piece), (c, a, b.copy() if by_rows else b, start)


def _block_scaled(
    kind: Any, run: int, piece: tuple[int, int] = (128, 128), start: int = 0, is_tall: bool = False
) -> Any:
    values = (tc.u8, 0, 255) if kind else (tc.f8e4m3, -2, 2)
    runs, shape = (256 if kind else 128) // run, (_rows(piece, is_tall), COLUMNS)
    a, b = (_numbers(size, (size, DEPTH), *values) for size in shape)
    codes = (_numbers(size, (size, DEPTH // 128 * runs), tc.u8, 126, 128) for size in shape)
    scales = (each.view(f8e8m0.numpy) for each in codes)
    return _scaled.options(tile=piece), (np.zeros(shape, np.float32), a, b, *scales, kind, runs, start)


TRIALS: dict[str, Trial] = {
    "f16": partial(_plain, _product, tc.f16, (128, 256)),
    "bf16 by rows": partial(_plain, _product, tc.bf16, (128, 128), by_rows=True),
    "16 rows": partial(_plain, _product, tc.bf16, (16, 64)),
    "onto ones": partial(_plain, _product, tc.f16, (256, 32), start=1),
    "tf32": partial(_plain, _product, f32, (64, 128)),
    "f8": partial(_plain, _product, tc.f8e4m3, (128, 64)),
    "i8": partial(_plain, _product, tc.i8, (128, 64)),
    "chained": partial(_plain, _chain, tc.bf16, (128, 64), by_rows=True),
    "mxfp8": partial(_block_scaled, None, 32),
    "mxfp4": partial(_block_scaled, tc.f4e2m1, 32),
    "fp4 in 16s": partial(_block_scaled, tc.f4e2m1, 16),
    "mxfp8 onto ones": partial(_block_scaled, None, 32, start=1),
    "tall bf16": partial(_plain, _product, tc.bf16, (128, 128), is_tall=True),
    "tall mxfp8": partial(_block_scaled, None, 32, (128, 256), is_tall=True),
    "tall mxfp4": partial(_block_scaled, tc.f4e2m1, 32, is_tall=True),
}


def wrong_elements(name: str) -> int:
    """On the current device."""
    results = []
    for device in (None, "cpu"):
        kernel, arguments = TRIALS[name]()
        kernel.options(device=device)(*arguments).sync()
        results.append(arguments[0])
    return int((results[0] != results[1]).sum())


if __name__ == "__main__":
    try:
        count = wrong_elements(sys.argv[1])
    except tc.Error as error:
        sys.exit(str(error).splitlines()[0])
    sys.exit(f"{count:,} elements differ from those of `cpu`" if count else 0)
