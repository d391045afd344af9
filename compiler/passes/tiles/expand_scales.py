"""Unpacks and scales the operands of products, unless tensor cores take them as they are.

They do so only on `tcgen05`, and only if:
1. the operands hold f8 or E2M1 numbers, and their scales are E8M0;
2. each run has 32 numbers or a multiple, or else 16 where both operands are E2M1 in bytes;
3. the product has rank 2, sizes that are powers of two, 32 bytes of k, and a side of 128 or more and another
   of 16 or more.
"""

from dataclasses import dataclass

from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.dataflow import find
from tilecc.compiler.dialects import tc, tile
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.hardware import MMA_DEPTH_BYTES
from tilecc.compiler.dialects.packed import dequantized, stretched, unpacked
from tilecc.compiler.dialects.types import dtype_of, shape_of, tile_type
from tilecc.compiler.passes.base import TilePass, note_slow_path
from tilecc.compiler.passes.simplify import remove_dead_code
from tilecc.core.dtypes import f4e2m1, f8e4m3, f8e5m2, f8e8m0, u8

RUN, SHORT_RUN = 32, 16
Sides = tuple[tile.DequantizeOp, tile.DequantizeOp]


@dataclass(frozen=True)
class ExpandScales(TilePass):
    name = "expand-scales"
    uses_tensor_memory: bool = True

    def run(self, kernel: tc.KernelOp) -> None:
        has_unit = self.uses_tensor_memory and kernel.target.matrix_unit == "tcgen05"
        for op in find(kernel, tile.MmaOp) if has_unit else ():
            if isinstance(a := op.a.owner, tile.DequantizeOp) and isinstance(
                b := op.b.owner, tile.DequantizeOp
            ):
                if obstacle := _obstacle(op, (a, b)):
                    note_slow_path(op, "this product's operands are converted", obstacle)
                elif a.scales or b.scales:
                    _hand_over(op, (a, b))
        if expanded := find(kernel, tile.DequantizeOp):
            for each in expanded:
                Rewriter.replace_op(each, [], [dequantized(Builder.before(each), each)])
            remove_dead_code(kernel.body.block)


def _stay_packed(sides: Sides) -> bool:
    return all(side.kind and dtype_of(side.input).bits == 8 for side in sides)


def _run_length(sides: Sides) -> int:
    depth = shape_of(sides[0].result)[-1]
    return min([RUN, *(depth // shape_of(side.scales)[side.axis.data] for side in sides if side.scales)])


def _obstacle(op: tile.MmaOp, sides: Sides) -> str | None:
    if any((side.packed_kind or dtype_of(side.input)) not in (f4e2m1, f8e4m3, f8e5m2) for side in sides):
        return "tensor cores scale only f8 and E2M1 numbers"
    if any(side.scales and dtype_of(side.scales) is not f8e8m0 for side in sides):
        return "its scales are not E8M0"
    if _run_length(sides) < (SHORT_RUN if _stay_packed(sides) else RUN):
        return "its runs are too short"
    shape, depth = shape_of(op.result), shape_of(op.a)[-1]
    if len(shape) > 2 or any(size & size - 1 for size in (*shape, depth)):
        return "it is batched, or has a size that is no power of two"
    if max(shape) < 128 or min(shape) < 16 or depth < MMA_DEPTH_BYTES << _stay_packed(sides):
        return f"it is smaller than 128 by 16, by {MMA_DEPTH_BYTES} bytes"
    return None


def _numbers(builder: Builder, side: tile.DequantizeOp, stays_packed: bool) -> SSAValue:
    if stays_packed:
        return builder.bitcast(side.input, u8)
    return unpacked(builder, side.input, f4e2m1, f8e4m3, side.axis.data) if side.kind else side.input


def _scales(builder: Builder, side: tile.DequantizeOp, runs: int) -> SSAValue:
    axis = side.axis.data
    if side.scales is None:
        return builder.constant(1.0, tile_type((shape_of(side.result)[1 - axis], runs), f8e8m0))
    scales = stretched(builder, side.scales, axis, runs)
    return scales if axis else builder.value(tile.PermuteOp(scales, (1, 0)))


def _hand_over(op: tile.MmaOp, sides: Sides) -> None:
    builder, runs = Builder.before(op), shape_of(op.a)[1] // _run_length(sides)
    a, b = (_numbers(builder, side, _stay_packed(sides)) for side in sides)
    scales = [_scales(builder, side, runs) for side in sides]
    Rewriter.replace_op(op, [], [builder.value(tile.MmaOp(a, b, op.accumulator, scales=scales))])
