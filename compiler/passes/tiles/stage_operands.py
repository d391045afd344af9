"""Says where each product takes its operands from: a fetched buffer, registers, or a staged buffer.

1. A fetched buffer serves only if the unit can read it as it lies, a descriptor finds tf32 rounded, and
   the block cannot leave between the fetch and the product, which would keep the slot for ever.
2. Tensor cores take a first operand from registers if it comes from another product or is decoded from loads,
   but never one with scales.
"""

from itertools import dropwhile, takewhile

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.copies import swizzled
from tilecc.compiler.analysis.dataflow import find, may_exit
from tilecc.compiler.analysis.mma_layouts import Product, is_async, unit_of
from tilecc.compiler.analysis.operands import Origin, comes_from_product, has_descriptor, is_decoded
from tilecc.compiler.dialects import staging, tc, tile
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.layout import Placement
from tilecc.compiler.dialects.types import dtype_of, shape_of
from tilecc.compiler.passes.base import TilePass, note_slow_path

MOST_COPIES = 2
"""Of an operand that each warp decodes for itself."""


class StageOperands(TilePass):
    name = "stage-operands"

    def run(self, kernel: tc.KernelOp) -> None:
        staged: dict[tuple[SSAValue, Placement], SSAValue] = {}
        for op in find(kernel, tile.MmaOp):
            for position in (0, 1):
                op.operands[position] = _fetched(op, position) or _from_registers(
                    kernel, op, position, staged
                )


def _viewed(op: tile.MmaOp, position: int, buffer: SSAValue, origin: Origin) -> SSAValue:
    if not origin.views:
        return buffer
    view = staging.ViewOp(buffer, shape_of(op.operands[position]), origin.viewed_placement)
    return Builder.before(op).value(view)


def _is_rounded(operand: SSAValue) -> bool:
    read = Origin.of(operand).root.owner
    ring = staging.ring_behind(read.buffer) if isinstance(read, staging.ReadOp) else None
    return ring is not None and ring.rounds_to_tf32 is not None


def _may_leave_between(read: Operation, product: Operation) -> bool:
    assert read.parent is not None
    user = read.parent.find_ancestor_op_in_block(product)
    following = dropwhile(lambda op: op is not read, read.parent.ops)
    return any(map(may_exit, takewhile(lambda op: op.prev_op is not user, following)))


def _fetched(op: tile.MmaOp, position: int) -> SSAValue | None:
    operand = op.operands[position]
    origin = Origin.of(operand)
    if not isinstance(read := origin.root.owner, staging.ReadOp):
        return None
    if is_async(op) and not has_descriptor(operand, 1 - position):
        why = (
            "tensor cores cannot read it as it is stored; types under or over 16 bits need k to be contiguous"
        )
    elif is_async(op) and op.precision and not _is_rounded(operand):
        why = "it has to be rounded to tf32, which only TMA does on the way"
    elif _may_leave_between(read, op):
        why = "the block may leave between the load and the product"
    else:
        return _viewed(op, position, read.buffer, origin)
    note_slow_path(read, "this operand passes through registers", why)
    return None


def _stays_in_registers(kernel: tc.KernelOp, op: tile.MmaOp) -> bool:
    if unit_of(op) == "fma" or op.scales:
        return False
    source = Origin.of(op.a).root.owner
    is_fresh = source.parent is op.parent and (isinstance(source, staging.ReadOp) or is_decoded(op.a))
    copies = 1 << Product.of(op, kernel.warps).a.warps.count(0)
    return comes_from_product(op.a) or (is_fresh and copies <= MOST_COPIES)


def _from_registers(
    kernel: tc.KernelOp, op: tile.MmaOp, position: int, staged: dict[tuple[SSAValue, Placement], SSAValue]
) -> SSAValue:
    operand = op.operands[position]
    stays = position == 0 and _stays_in_registers(kernel, op)
    if op.precision and is_async(op) and not _is_rounded(operand):
        operand = Builder.after_value(operand).apply("round_to_tf32", operand)
    if stays:
        return operand
    origin = Origin.of(operand)
    placement = origin.placement
    if is_async(op) and not has_descriptor(operand, 1 - position):
        origin = Origin(operand, ())
        placement = swizzled(shape_of(operand), 1 - position, dtype_of(operand).itemsize)
    if (key := (origin.root, placement)) not in staged:
        staged[key] = Builder.after_value(origin.root).value(staging.StageOp(*key))
    return _viewed(op, position, staged[key], origin)
