"""X"""

from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.dataflow import find
from tilecc.compiler.dialects import tc, tile
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.packed import dequantized
from tilecc.compiler.passes.base import TilePass


class ExpandScales(TilePass):
    name = "expand-scales"

    def run(self, kernel: tc.KernelOp) -> None:
        for op in find(kernel, tile.DequantizeOp):
            Rewriter.replace_op(op, [], [dequantized(Builder.before(op), op)])
