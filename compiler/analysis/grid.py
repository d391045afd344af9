"""The grid of a tile kernel, as its partitions give it."""

from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.types import Array, ArrayType


def partitions(kernel: tc.KernelOp) -> list[Array]:
    arrays = [arg.type.data for arg in kernel.body.block.args if isinstance(arg.type, ArrayType)]
    return [array for array in arrays if array.ownership == "partition"]


def _has_one_piece(array: Array, axis: int) -> bool:
    if array.piece is None or axis >= array.rank or axis in array.whole_axes:
        return True
    piece, dim = array.piece[axis], array.dims[axis]
    return piece is None or (isinstance(dim, int) and dim <= piece)


def moving_axes(kernel: tc.KernelOp) -> list[int]:
    """The axes that may have several blocks, the one that neighbouring blocks differ in first."""
    arrays, axes = partitions(kernel), range(kernel.settings.grid_rank)
    if not arrays:
        return list(axes)
    return [axis for axis in reversed(axes) if not any(_has_one_piece(array, axis) for array in arrays)]
