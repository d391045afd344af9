"""Gradients of a matrix product, its bias and its activation."""

from functools import partial
from math import prod
from typing import Any

import tilecc as tc
from tilecc import Const, Partition, Tensor, tile
from tilecc.kernels import gemm
from tilecc.kernels.activations import SLOPES
from tilecc.kernels.arguments import expect, is_f8
from tilecc.kernels.backward.sums import dense, scratch, sum_to
from tilecc.kernels.elementwise import over_elements

S, T = tc.symbols("S T")


@tile.kernel
def times_slope(out: Partition[T, ...], d_out: Tensor[T, ...], before: Tensor[S, ...], slope: Const) -> None:
    out.store(slope(before.load_like(out)) * d_out.load_like(out))


def _swapped(x: tc.Array) -> tc.Array:
    return x.permute(*range(x.ndim - 2), x.ndim - 1, x.ndim - 2)


def _rows(x: tc.Array) -> tc.Array:
    return x if x.ndim == 2 else dense(x).reshape(prod(x.shape[:-1]), x.shape[-1])


def _product_into(
    out: tc.Array, left: tc.Array, right: tc.Array, batch: tuple[int, ...], precision: Any
) -> None:
    multiply = partial(gemm.matmul, precision=precision)
    if out.shape[:-2] != batch:
        sum_to(out, multiply(left, right, out=scratch(out, batch + out.shape[-2:])))
    elif out.strides[-1] > out.strides[-2]:  # As for `weight.T`.
        multiply(_swapped(right), _swapped(left), out=_swapped(out))
    else:
        multiply(left, right, out=out)


@tc.planned
def matmul(
    d_a: Any, d_b: Any, d_bias: Any, d_out: Any, a: Any, b: Any, bias: Any, activation: Any, precision: Any
) -> None:
    """With an activation, the product is computed again."""
    first, second, incoming = tc.asarray(a), tc.asarray(b), dense(tc.asarray(d_out))
    expect(not is_f8(first.dtype), "matmul has no backward pass for f8 operands")
    if activation is not None:
        before = gemm.matmul(a, b, bias, out=scratch(incoming, incoming.shape), precision=precision)
        sloped = tc.asarray(tc.empty_like(incoming))
        over_elements(times_slope, (sloped, incoming, before), SLOPES[activation])
        incoming = sloped

    def as_left(x: tc.Array) -> tc.Array:
        return x[..., None, :] if first.ndim == 1 else x

    def as_right(x: tc.Array) -> tc.Array:
        return x[..., None] if second.ndim == 1 else x

    if d_bias is not None:
        sum_to(d_bias, incoming[None])
    left, right, incoming = as_left(first), as_right(second), as_left(as_right(incoming))
    if d_a is not None:
        _product_into(as_left(tc.asarray(d_a)), incoming, _swapped(right), incoming.shape[:-2], precision)
    if d_b is not None:
        if right.ndim == 2:  # One long product sums over the batch too.
            left, incoming = _rows(left), _rows(incoming)
        _product_into(as_right(tc.asarray(d_b)), _swapped(left), incoming, incoming.shape[:-2], precision)
