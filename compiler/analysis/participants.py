"""Which threads of a SIMT kernel must run an op together."""

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.dataflow import Exit, Structured, all_ops, ancestors, defined_in
from tilecc.compiler.dialects import simt, tc
from tilecc.compiler.dialects.choices import choice_of
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.dialects.types import ArrayType, is_tile


def touches_tiles(op: Operation) -> bool:
    return any(map(is_tile, op.operands)) or any(map(is_tile, op.results))


def holds_tiles(op: Operation) -> bool:
    return any(map(touches_tiles, all_ops(op)))


def block_wide_ops(kernel: tc.KernelOp) -> set[Operation]:
    """A SIMT kernel's ops on tiles, and the control flow around them, where lowering may put a barrier."""
    found = [op for op in all_ops(kernel) if touches_tiles(op)] if kernel.settings.track == "simt" else []
    return {each for op in found for each in (op, *ancestors(op))}


def tile_scalars(op: Operation) -> list[SSAValue]:
    """Those that a block-wide op mixes with tiles. What control flow passes on beside them is not."""
    if isinstance(op, Structured | Exit | tc.YieldOp):
        return []
    operands = (value for inner in all_ops(op) for value in inner.operands)
    used = dict.fromkeys(choice.position if (choice := choice_of(value)) else value for value in operands)
    return [v for v in used if not (is_tile(v) or isinstance(v.type, ArrayType) or defined_in(v, op))]


def is_per_thread(op: Operation, kernel: tc.KernelOp) -> bool:
    """In a tile kernel, even an op on scalars happens once for the block."""
    return kernel.settings.track == "simt" and not touches_tiles(op)


def participants(op: Operation) -> Scope:
    """Of a barrier, a collective or a block-wide op."""
    return op.participants if isinstance(op, simt.JointOp) else Scope.BLOCK
