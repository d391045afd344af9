"""Makes a partition's indices count from the array's origin, and records what is known of each access to a
tile: `analysis/boxes.py` reads that back. It also drops the markers that only verification reads.

1. Each index of a partition gains its piece's origin.
2. A block's position becomes a constant only along an axis on which some partition has a single piece.
3. A box is `inside` along an axis if its every place lies within the least extent, or it is the block's piece
   of a partition with that very extent, which the piece divides.
4. `width` elements, of at most 16 bytes, are adjacent in one aligned row, from a multiple of their number.
5. A mask is constant over runs of `mask_width`, and never turns true within runs of `prefix_width`.
"""

from tilecc.compiler.analysis.accesses import lanes_of
from tilecc.compiler.analysis.boxes import BoxOp
from tilecc.compiler.analysis.dataflow import find
from tilecc.compiler.analysis.facts.fixpoint import Facts
from tilecc.compiler.analysis.facts.intervals import contains
from tilecc.compiler.analysis.facts.runs import Runs
from tilecc.compiler.analysis.grid import moving_axes, partitions
from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.attributes import Int, Ints
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.dialects.types import Array, array_of
from tilecc.compiler.passes.base import TilePass
from tilecc.compiler.passes.markers import drop_markers
from tilecc.core.dtypes import i64


class PlaceBoxes(TilePass):
    name = "place-boxes"

    def run(self, kernel: tc.KernelOp) -> None:
        drop_markers(kernel)
        moving, pieces = moving_axes(kernel), partitions(kernel)
        for op in list(kernel.walk()):
            if isinstance(op, tc.PositionOp) and op.is_in_grid and op.axis.data not in moving:
                op.result.replace_all_uses_with(
                    Builder.before(op).constant(int(op.kind.data == "blocks"), i64)
                )
            if isinstance(op, tc.AccessOp):
                _add_origin(op, moving)
        facts = Facts(kernel)
        for access in find(kernel, tc.AccessOp):
            if isinstance(access, BoxOp):
                axes = range(len(access.indices))
                inside = (axis for axis in axes if _stays_inside(access, axis, facts, pieces))
                access.attributes["inside"] = Ints(tuple(inside))
            if lanes_of(access):
                _record_runs(access, Runs(access, facts, kernel.target))


def _record_runs(op: tc.AccessOp, runs: Runs) -> None:
    op.attributes["width"] = Int(runs.vector_width())
    if isinstance(op, tc.AtomicOp) and runs.run_width() > runs.vector_width():
        op.attributes["run"] = Int(runs.run_width())
    if not isinstance(op, BoxOp):
        op.attributes["fast"] = Int(runs.axis)
    if op.mask is not None:
        op.attributes["mask_width"] = Int(runs.mask_width())
        op.attributes["prefix_width"] = Int(runs.prefix_width())


def _add_origin(op: tc.AccessOp, moving: list[int]) -> None:
    builder, first = Builder.before(op), op.indices_at
    for axis, size in enumerate(array_of(op.array).piece or ()):
        if size is not None and axis in moving:
            origin = builder.piece_origin(op.array, axis)
            op.operands[first + axis] = builder.apply("add", origin, op.indices[axis])


def _stays_inside(op: BoxOp, axis: int, facts: Facts, pieces: list[Array]) -> bool:
    offset, size, dim = op.indices[axis], lanes_of(op)[axis], array_of(op.array).dims[axis]
    extent = facts.of_extent(op.array, axis)
    if contains((0, extent.interval[0] - size), facts.interval(offset)):
        return True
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
    return dim is not None and is_piece and extent.pattern.multiple >= size
