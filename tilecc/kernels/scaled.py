"""Products of f8 operands that have a scale for each block."""

from typing import Any

import tilecc as tc
from tilecc import Const, Partition, Tensor, f32, tile
from tilecc.kernels.arguments import expect, is_f8, result
from tilecc.kernels.dispatch import torch_operator
from tilecc.kernels.gemm_plans import piece_height

S, T, U, M, N, K, G = tc.symbols("S T U M N K G")
BLOCK = 128


@tile.kernel
def multiply_scaled(
    out: Partition[S, M, N],
    a: Tensor[T, M, K],
    b: Tensor[U, K, N],
    a_scales: Tensor[f32, M, G],
    b_scales: Tensor[f32, G, int],
    by_columns: Const[bool],
) -> None:
    """Tensor cores add f8 with few bits, so each block's sum goes on in f32."""
    (i, j), (BM, BN) = out.index, out.tile_shape
    sums = tile.zeros((BM, BN), f32)
    for k in range(a_scales.shape[1]):
        right = (
            b_scales.load_tile((k, j), (1, BN))
            if by_columns
            else b_scales.gather((k, j * BN // BLOCK), pad=0)
        )
        product = a.load_tile((i, k), (BM, BLOCK)) @ b.load_tile((k, j), (BLOCK, BN))
        sums += product * (a_scales.load_tile((i, k), (BM, 1)) * right)
    out.store(sums.astype(out.dtype))


@torch_operator
def scaled_matmul(a: Any, b: Any, a_scales: Any, b_scales: Any, out: Any = None) -> Any:
    """`a @ b` for f8 matrices, each block of which is first multiplied by its f32 scale. It gives bf16.

    A block of `a` is 128 elements of a row, so `a_scales` has shape (rows, k / 128), rounded up. One of `b`
    is 128 by 128, or 128 elements of a column, as the shape of `b_scales` tells.
    """
    expect(a.ndim == b.ndim == 2 and a.shape[1] == len(b), f"cannot multiply shapes {a.shape} and {b.shape}")
    expect(is_f8(a.dtype) and is_f8(b.dtype), f"`a` and `b` must hold f8, not {a.dtype} and {b.dtype}")
    rows, columns, blocks = len(a), b.shape[1], tc.cdiv(len(b), BLOCK)
    expect(
        a_scales.shape == (rows, blocks), f"`a_scales` must have shape {(rows, blocks)}, not {a_scales.shape}"
    )
    shapes = (blocks, tc.cdiv(columns, BLOCK)), (blocks, columns)
    expect(
        b_scales.shape in shapes,
        f"`b_scales` must have shape {shapes[0]} or {shapes[1]}, not {b_scales.shape}",
    )
    out = result(out, a, (rows, columns), tc.bf16)
    piece = (128, 128) if rows > 64 else (piece_height(rows, 64), 64)
    multiply_scaled.options(tile=piece)(out, a, b, a_scales, b_scales, b_scales.shape != shapes[0])
    return out
