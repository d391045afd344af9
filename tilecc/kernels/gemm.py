"""Matrix products, with an optional bias and activation."""

from typing import Any

import tilecc as tc
from tilecc import Const, Partition, Tensor, tile
from tilecc.kernels.activations import ACTIVATIONS, Activation
from tilecc.kernels.arguments import (
    batches,
    broadcast,
    common_shape,
    expect,
    is_f8,
    result,
    sum_dtype,
    with_rows,
)
from tilecc.kernels.dispatch import torch_operator
from tilecc.kernels.elementwise import copy_pieces, over_elements, transpose
from tilecc.kernels.gemm_plans import Product, plan_product

S, T, U, V, P, B, M, N, K = tc.symbols("S T U V P B M N K")
ALIGNMENT = 16
SPLIT_PIECE = 512


def _sums(a: Any, b: Any, index: Any, steps: Any, shape: Any, F: Any, precision: Any) -> Any:
    (batch, i, j, first), (BM, BN, BK) = index, shape
    sums = tile.zeros((BM, BN), F)
    for k in range(steps):
        left, right = (
            a[batch].load_tile((i, first + k), (BM, BK)),
            b[batch].load_tile((first + k, j), (BK, BN)),
        )
        sums = tile.mma(left, right, sums, precision=precision)
    return sums


def _finish(out: Any, sums: Any, bias: Any, activation: Any) -> None:
    if bias is not None:
        sums = sums + (
            bias.load_tile(out.index[2:], out.tile_shape[2:]) if bias.ndim == 1 else bias.load_like(out)
        )
    out.store((sums if activation is None else activation(sums)).astype(out.dtype))


@tile.kernel
def matmul_pieces(
    out: Partition[S, B, M, N],
    a: Tensor[T, B, M, K],
    b: Tensor[U, B, K, N],
    bias: Tensor[V, ...] | None,
    activation: Const,
    F: Const,
    BK: Const[int],
    precision: Const = None,
) -> None:
    tc.require(bias is None or bias.shape[-1] == out.shape[2])
    sums = _sums(a, b, (*out.index, 0), tc.cdiv(a.shape[2], BK), (*out.tile_shape[1:], BK), F, precision)
    _finish(out, sums, bias, activation)


@tile.kernel
def matmul_splits(
    parts: Partition[S, P, B, M, N],
    a: Tensor[T, B, M, K],
    b: Tensor[U, B, K, N],
    steps: int,
    BK: Const[int],
    precision: Const,
) -> None:
    split, *index = parts.index
    parts.store(
        _sums(a, b, (*index, split * steps), steps, (*parts.tile_shape[2:], BK), parts.dtype, precision)
    )


@tile.kernel(stages=1)
def add_splits(
    out: Partition[S, B, M, N],
    parts: Tensor[T, P, B, M, N],
    bias: Tensor[V, ...] | None,
    activation: Const,
    count: Const[int],
) -> None:
    """In the order of the splits, so that every run gives the same bits."""
    tc.require(bias is None or bias.shape[-1] == out.shape[2])
    shape = 1, *out.tile_shape
    sums: Any = tile.zeros(shape, parts.dtype)
    for first in range(0, len(parts), count):
        sums += sum(parts.load_tile((first + k, *out.index), shape) for k in tc.unroll(range(count)))
    _finish(out, sums[0], bias, activation)


def finish_splits(out: tc.Array, parts: tc.Array, bias: Any = None, activation: Any = None) -> None:
    width = min(tc.next_power_of_2(out.shape[2]), SPLIT_PIECE)
    kernel = add_splits.options(tile=(1, SPLIT_PIECE // width, width))
    kernel(out, parts, bias, activation, min(tc.next_power_of_2(len(parts)), 8))


def _relaid(x: tc.Array, uses: int, fast: int | None) -> tc.Array:
    """An operand that many pieces read repays a copy with aligned rows, along any `fast` axis."""
    own = 1 if x.strides[2] != 1 and x.strides[1] == 1 else 2
    axes, vector = (0, 2, 1) if (fast or own) == 1 else (0, 1, 2), ALIGNMENT // x.dtype.itemsize
    rows = x.permute(axes)
    steps = [step for step, size in zip(rows.strides[:2], rows.shape, strict=False) if size > 1]
    if uses < 4 or 0 in steps or (rows.strides[2] == 1 and not any(step % vector for step in steps)):
        return x
    padded = tc.asarray(tc.empty_like(x, (*rows.shape[:2], tc.cdiv(rows.shape[2], vector) * vector)))
    copy = padded[:, :, : rows.shape[2]]
    if fast in (None, own):
        over_elements(copy_pieces, (copy, rows))
    else:
        transpose(rows.permute(0, 2, 1), out=copy)
    return copy.permute(axes)


def _fast_axes(dtype: tc.DType, precision: Any) -> tuple[int | None, int | None]:
    """Tensor cores transpose only 16-bit operands. FMAs read `b` a row at a time."""
    return (None, None) if dtype.bits == 16 else (2, 1) if dtype.bits == 8 or precision else (None, 2)


def _multiply(out: tc.Array, a: tc.Array, b: tc.Array, bias: Any, activation: Any, precision: Any) -> None:
    F, (count, rows, columns), depth = sum_dtype(a.dtype), out.shape, a.shape[2]
    product = Product(count, rows, columns, depth, a.dtype.itemsize)
    plan = plan_product(tc.device_info(a), product, bool(a.dtype.bits < 32 or precision))
    uses = columns // plan.columns, rows // plan.rows
    a, b = map(_relaid, (a, b), uses, _fast_axes(a.dtype, precision))
    piece, options = (1, plan.rows, plan.columns), {"warps": plan.warps, "cluster": plan.cluster}
    if plan.splits == 1:
        matmul_pieces.options(tile=piece, **options)(out, a, b, bias, activation, F, plan.depth, precision)
        return
    parts = tc.asarray(tc.empty_like(a, (plan.splits, *out.shape), F))
    steps = tc.cdiv(depth, plan.depth * plan.splits)
    matmul_splits.options(tile=(1, *piece), **options)(parts, a, b, steps, plan.depth, precision)
    finish_splits(out, parts, bias, activation)


def _operand_dtype(left: tc.DType, right: tc.DType) -> tc.DType:
    alike = left is right or (is_f8(left) and is_f8(right))
    message = f"`a` and `b` must hold numbers of one dtype, not {left} and {right}"
    expect(alike and left is not tc.bool_, message)
    return left


def _activation(given: str | Activation | None) -> Activation | None:
    if given is None or callable(given):
        return given
    expect(given in ACTIVATIONS, f"unknown activation {given!r}; choose from {', '.join(ACTIVATIONS)}")
    return ACTIVATIONS[given]


@torch_operator
def matmul(
    a: Any,
    b: Any,
    bias: Any = None,
    activation: str | Activation | None = None,
    out: Any = None,
    *,
    precision: str | None = None,
) -> Any:
    """`activation(a @ b + bias)`, with any leading batch axes broadcast together, and vectors as in NumPy.

    `activation` is "relu", "gelu", "gelu_tanh", "silu" or a function on tiles. The result has the operands'
    dtype, but f8 gives f32 and narrow integers give i32; `out` may have any. `bias` broadcasts to the result.
    With `precision="tf32"`, f32 operands are rounded to 10 mantissa bits, and tensor cores multiply them.
    """
    first, second = with_rows("a", a), with_rows("b", b)
    left, right = first[None] if first.ndim == 1 else first, second[:, None] if second.ndim == 1 else second
    expect(left.shape[-1] == right.shape[-2], f"cannot multiply shapes {first.shape} and {second.shape}")
    dtype, activation = _operand_dtype(left.dtype, right.dtype), _activation(activation)
    batch, rows, columns = common_shape(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1]
    left = broadcast("a", left, batch + left.shape[-2:])
    right = broadcast("b", right, batch + right.shape[-2:])
    shape = batch + (rows,) * (first.ndim > 1) + (columns,) * (second.ndim > 1)
    out = result(out, a, shape, dtype if dtype.is_float and not is_f8(dtype) else sum_dtype(dtype))
    expect(precision in (None, "tf32"), f'`precision` is None or "tf32", not {precision!r}')
    arrays = [tc.asarray(out)]
    if bias is not None and (bias := tc.asarray(bias)).shape != (columns,):
        arrays.append(broadcast("bias", bias, shape))
    if second.ndim == 1:
        arrays = [x[..., None] for x in arrays]
    if first.ndim == 1:
        arrays = [x[..., None, :] for x in arrays]
    for c, x, y, *own_bias in batches(2, arrays[0], left, right, *arrays[1:]):
        _multiply(
            c, x, y, own_bias[0] if own_bias else bias, activation, precision if dtype is tc.f32 else None
        )
    return out
