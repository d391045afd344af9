"""Makes a partition's indices count from the array's origin, and records what is known of each box.

It also drops the markers that only verification reads.
"""

from dataclasses import dataclass

from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.boxes import BoxOp, aligned_width, box_of, extent_divides
from tilecc.compiler.analysis.grid import moving_axes, partitions
from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.attributes import Int, Ints
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.dialects.types import Array, array_of, shape_of
from tilecc.compiler.passes.base import TilePass
from tilecc.core.dtypes import i64


@dataclass(frozen=True)
class PlaceBoxes(TilePass):
    name = "place-boxes"

    def run(self, kernel: tc.KernelOp) -> None:
        moving, pieces = moving_axes(kernel), partitions(kernel)
        for op in list(kernel.walk()):
            if isinstance(op, tc.PositionOp) and op.axis.data not in moving:
                op.result.replace_all_uses_with(
                    Builder.before(op).constant(int(op.kind.data == "blocks"), i64)
                )
            if isinstance(op, tc.RequireOp | tc.UnsafeOp):
                Rewriter.erase_op(op)
            if isinstance(op, tc.AccessOp):
                _add_origin(op, moving)
            if isinstance(op, BoxOp):
                array, shape = array_of(op.array), shape_of(box_of(op))
                inside = [
                    a for a, at in enumerate(op.indices) if _stays_inside(array, a, at, shape[a], pieces)
                ]
                op.attributes["inside"] = Ints(tuple(inside))
                op.attributes["width"] = Int(aligned_width(array, shape, list(op.indices)))


def _add_origin(op: tc.AccessOp, moving: list[int]) -> None:
    builder, first = Builder.before(op), len(op.operands) - len(op.indices) - (op.mask is not None)
    for axis, size in enumerate(array_of(op.array).piece or ()):
        if size is not None and axis in moving:
            origin = builder.apply("mul", builder.position("block", axis), size)
            op.operands[first + axis] = builder.apply("add", origin, op.indices[axis])


def _stays_inside(array: Array, axis: int, offset: SSAValue, size: int, pieces: list[Array]) -> bool:
    dim = array.dims[axis]
    if (start := constant_of(offset)) is not None:
        return isinstance(dim, int) and 0 <= start <= dim - size
    block, scale = offset.owner, 1
    if isinstance(block, tc.ApplyOp) and block.function.name == "mul":
        index, factor = block.inputs
        block, scale = index.owner, int(constant_of(factor) or 0)
    if not isinstance(block, tc.PositionOp) or block.kind.data != "block" or scale != size:
        return False
    # The box is a piece of a partition with this very extent, and no piece of it is ragged.
    along = block.axis.data
    is_piece = any(
        other.piece and along < other.rank and (other.dims[along], other.piece[along]) == (dim, size)
        for other in pieces
    )
    return dim is not None and is_piece and extent_divides(array, axis, size)
