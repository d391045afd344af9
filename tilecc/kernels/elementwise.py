"""Kernels that read and write each element once."""

from collections.abc import Sequence
from typing import Any

import tilecc as tc
from tilecc import Partition, Tensor, tile
from tilecc.kernels.arguments import batches, broadcast, can_flatten, common_shape, expect, result
from tilecc.kernels.dispatch import torch_operator

S, T, B, M, N = tc.symbols("S T B M N")
PIECE_BYTES = 4096


def over_elements(kernel: tc.Kernel, arrays: Sequence[tc.Array], *rest: Any) -> None:
    """Launches a kernel of any rank on arrays of one shape."""
    size = PIECE_BYTES // arrays[-1].dtype.itemsize
    if can_flatten(*arrays):
        kernel.options(tile=size)(*(array.reshape(array.size) for array in arrays), *rest)
        return
    width = min(tc.next_power_of_2(arrays[0].shape[-1]), size)
    for views in batches(1, *arrays):
        kernel.options(tile=(size // width, width))(*views, *rest)


@tile.kernel
def copy_pieces(out: Partition[S, ...], x: Tensor[T, ...]) -> None:
    out.store(x.load_like(out).astype(out.dtype))


@tile.kernel
def add_pieces(out: Partition[T, ...], x: Tensor[T, ...], y: Tensor[T, ...]) -> None:
    out.store(x.load_like(out) + y.load_like(out))


@torch_operator
def add(x: Any, y: Any, out: Any = None) -> Any:
    """`x + y`, broadcast together."""
    left, right = tc.asarray(x), tc.asarray(y)
    shape = common_shape(left.shape, right.shape)
    operands = broadcast("x", left, shape), broadcast("y", right, shape)
    out = result(out, x, shape, left.dtype)
    over_elements(add_pieces, (tc.asarray(out), *operands))
    return out


@tile.kernel(tile=(1, 64, 64), warps=16)
def transpose_pieces(out: Partition[T, B, N, M], x: Tensor[T, B, M, N]) -> None:
    batch, i, j = out.index
    _, rows, columns = out.tile_shape
    out.store(x.load_tile((batch, j, i), (1, columns, rows)).permute(0, 2, 1))


@torch_operator
def transpose(x: Any, out: Any = None) -> Any:
    """A copy of `x` with its last two axes swapped."""
    source = tc.asarray(x)
    expect(source.ndim >= 2, "`x` needs at least two axes")
    out = result(out, x, (*source.shape[:-2], source.shape[-1], source.shape[-2]), source.dtype)
    # Narrow elements need a longer side to fill whole cache lines both ways.
    kernel = transpose_pieces.options(tile=(1, 128, 128) if source.dtype.itemsize < 4 else None)
    for views in batches(2, tc.asarray(out), source):
        kernel(*views)
    return out
