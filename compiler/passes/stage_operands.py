"""Puts the operands of products in shared memory: by a copy engine where one can, else from registers.

A first operand that comes from another product stays in registers.
"""

from dataclasses import dataclass

from xdsl.ir import Block, SSAValue

from tilecc.compiler.analysis.boxes import swizzled
from tilecc.compiler.analysis.mma_layouts import unit_of
from tilecc.compiler.analysis.operands import (
    Origin,
    can_copy_ahead,
    comes_from_product,
    tma_obstacle,
    wgmma_can_read,
)
from tilecc.compiler.dialects import staging, tc, tile
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.types import dtype_of, shape_of
from tilecc.compiler.passes.base import TilePass, note_slow_path


@dataclass(frozen=True)
class StageOperands(TilePass):
    name = "stage-operands"

    def run(self, kernel: tc.KernelOp) -> None:
        products = [op for op in kernel.walk() if isinstance(op, tile.MmaOp)]
        specialised = any(unit_of(op) == "wgmma" for op in products)
        # Decided before anything changes, as the tests look at the loads around them.
        engines = [
            (op, position, _engine(kernel, op, position, specialised))
            for op in products
            for position in (0, 1)
            if position or unit_of(op) == "fma" or not comes_from_product(op.a)
        ]
        buffers: dict[tuple[SSAValue, str | None], SSAValue] = {}
        for op, position, engine in engines:
            operand = op.operands[position]
            if unit_of(op) == "wgmma" and not wgmma_can_read(operand, 1 - position):
                k_major = swizzled(shape_of(operand), 1 - position, dtype_of(operand).itemsize)
                op.operands[position] = Builder.after_value(operand).value(staging.StageOp(operand, k_major))
                continue
            origin = Origin.of(operand)
            if (origin.root, engine) not in buffers:
                buffers[origin.root, engine] = _buffer(kernel, origin, engine)
            buffer = buffers[origin.root, engine]
            if origin.views:
                view = staging.ViewOp(buffer, shape_of(operand), origin.viewed_placement)
                buffer = Builder.before(op).value(view)
            op.operands[position] = buffer


def _engine(kernel: tc.KernelOp, op: tile.MmaOp, position: int, specialised: bool) -> str | None:
    operand = op.operands[position]
    if unit_of(op) == "wgmma":
        obstacle = tma_obstacle(kernel, op, operand, 1 - position)
        if obstacle:
            note_slow_path(op, f"TMA does not fetch the {('first', 'second')[position]} operand", obstacle)
        return None if obstacle else "tma"
    load = Origin.of(operand).load
    return "cp_async" if not specialised and load and can_copy_ahead(load) else None


def _buffer(kernel: tc.KernelOp, origin: Origin, engine: str | None) -> SSAValue:
    builder, load = Builder.after_value(origin.root), origin.load
    if engine is None or load is None:
        return builder.value(staging.StageOp(origin.root, origin.placement))
    # A TMA ring runs on from one output tile to the next; a `cp_async` ring belongs to its loop.
    first = kernel.body.block.first_op if engine == "tma" else load.parent_op()
    assert first is not None and isinstance(first.parent, Block)
    with builder.inside(first.parent, first):
        ring = builder.value(staging.RingOp(engine, load.result, origin.placement))
    return builder.value(staging.FetchOp(ring, load.array, load.indices))
