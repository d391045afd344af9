"""Matrix products, with an optional bias and activation."""

import math
from collections.abc import Callable
from typing import Any

import tilecc as tc
from tilecc import Const, Partition, Tensor, tile
from tilecc.kernels.arguments import batches, broadcast, common_shape, expect, result, sum_dtype

S, T, U, V, B, M, N, K = tc.symbols("S T U V B M N K")

ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "relu": lambda x: tc.maximum(x, 0),
    "gelu": lambda x: 0.5 * x * (1.0 + tc.erf(x * math.sqrt(0.5))),
    "gelu_tanh": lambda x: x * tc.sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x)),
    "silu": lambda x: x * tc.sigmoid(x),
}
PIECES = ((128, 256), (128, 128), (64, 128), (64, 64))
"""Largest first: a larger piece loads less for each product, but makes fewer blocks."""
ENOUGH_BLOCKS = 100
DEPTH_BYTES = 128


@tile.kernel
def matmul_pieces(
    c: Partition[S, B, M, N],
    a: Tensor[T, B, M, K],
    b: Tensor[U, B, K, N],
    bias: Tensor[V, N] | None,
    activation: Const,
    F: Const,
    BK: Const[int],
) -> None:
    batch, i, j = c.index
    _, BM, BN = c.tile_shape
    acc = tile.zeros((BM, BN), F)
    for k in range(tc.cdiv(a.shape[2], BK)):
        left = a.load_tile((batch, i, k), (1, BM, BK)).reshape(BM, BK)
        right = b.load_tile((batch, k, j), (1, BK, BN)).reshape(BK, BN)
        acc = tile.mma(left, right, acc)
    if bias is not None:
        acc = acc + bias.load_tile((j,), (BN,))
    c.store((acc if activation is None else activation(acc)).astype(c.dtype))


def _piece(dtype: tc.DType, count: int, rows: int, columns: int) -> tuple[int, int]:
    # Wider types run on FMAs, which need their registers for operands.
    for height, width in PIECES if dtype.bits < 32 else ():
        fills_the_gpu = count * tc.cdiv(rows, height) * tc.cdiv(columns, width) >= ENOUGH_BLOCKS
        if fills_the_gpu and 2 * rows > height and 2 * columns > width:
            return height, width
    return PIECES[-1]


def matmul(
    a: Any, b: Any, bias: Any = None, activation: str | Callable[[Any], Any] | None = None, out: Any = None
) -> Any:
    """`activation(a @ b + bias)`, with any leading batch axes broadcast together.

    `activation` is "relu", "gelu", "gelu_tanh", "silu" or a function on tiles. The result has the operands'
    dtype, but f8 gives f32 and narrow integers give i32; `out` may have any.
    """
    left, right = tc.asarray(a), tc.asarray(b)
    expect(left.ndim >= 2 and right.ndim >= 2, "`a` and `b` need at least two axes")
    expect(left.shape[-1] == right.shape[-2], f"cannot multiply shapes {left.shape} and {right.shape}")
    if isinstance(activation, str):
        expect(
            activation in ACTIVATIONS,
            f"unknown activation {activation!r}; choose from {', '.join(ACTIVATIONS)}",
        )
        activation = ACTIVATIONS[activation]
    batch, dtype = common_shape(left.shape[:-2], right.shape[:-2]), left.dtype
    left, right = (
        broadcast("a", left, batch + left.shape[-2:]),
        broadcast("b", right, batch + right.shape[-2:]),
    )
    keeps_dtype = dtype.is_float and dtype.bits > 8
    out = result(
        out, a, (*batch, left.shape[-2], right.shape[-1]), dtype if keeps_dtype else sum_dtype(dtype)
    )
    for c, *operands in batches(2, tc.asarray(out), left, right):
        kernel = matmul_pieces.options(tile=(1, *_piece(dtype, *c.shape)))
        kernel(c, *operands, bias, activation, sum_dtype(dtype), DEPTH_BYTES // dtype.itemsize)
    return out
