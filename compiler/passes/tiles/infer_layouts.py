"""Writes each tile's layout into its type, and converts where an op wants another.

1. An elementwise op, an access by element or a combination has all its tiles in one layout. So have a take's
   indices and result.
2. A broadcast, permute or cat takes its operands in the layout that gives its result with no data moved.
3. A reduction's or slice's result has the layout that follows from its operand's. A slice has such a layout
   only if it starts at a multiple of its size and takes nothing from another warp.
4. A product takes its accumulator, its scales and a first operand in registers as its instruction wants.
5. A value passes through control flow in the layout of what it becomes.
6. A tile is made again, in place of a conversion, only from scalars, from a smaller tile or from a `Tensor`.
   A copy made from scalars serves only its own block; any other stands beside its original and serves all.
7. A ring is private only if one read takes it, in a layout with 16-byte runs and no copies.
"""

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.dataflow import Elementwise, Structured, flows
from tilecc.compiler.analysis.layouts import (
    Layouts,
    alike,
    compact,
    moves_vectors,
    operand_layout,
    result_layout,
    suits_copies,
    tiles,
)
from tilecc.compiler.analysis.lookahead import is_tensor_load
from tilecc.compiler.analysis.mma_layouts import Product
from tilecc.compiler.analysis.tensor_layouts import scale_cells
from tilecc.compiler.dialects import staging, tc, tile
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.layout import Layout
from tilecc.compiler.dialects.types import dtype_of, is_tile, shape_of, tile_type
from tilecc.compiler.passes.base import TilePass
from tilecc.compiler.passes.simplify import remove_dead_code

REBUILD_DEPTH = 12


class InferLayouts(TilePass):
    name = "infer-layouts"

    def run(self, kernel: tc.KernelOp) -> None:
        _Applier(Layouts(kernel), kernel.has_spare_warps).apply(kernel)


class _Applier:
    def __init__(self, layouts: Layouts, has_spare_warps: bool) -> None:
        self.layouts, self.chosen, self.has_spare_warps = layouts, layouts.chosen, has_spare_warps
        self.copies: dict[tuple[SSAValue, Layout, Block | None], SSAValue] = {}

    def apply(self, kernel: tc.KernelOp) -> None:
        for op in list(kernel.walk()):
            if not any(result in self.layouts.recomputable for result in op.results):
                for position, layout in self._wanted(op).items():
                    op.operands[position] = self._in_layout(op.operands[position], layout, op)
        for value, layout in self.chosen.items():
            Rewriter.replace_value_with_new_type(value, tile_type(shape_of(value), dtype_of(value), layout))
        remove_dead_code(kernel.body.block)

    def _wanted(self, op: Operation) -> dict[int, Layout]:
        """The layout of each tile operand, by position. It settles those results that follow from the op."""
        operands, results = tiles(op.operands), tiles(op.results)
        if isinstance(op, Structured | tc.YieldOp | tc.LabelledExit):
            return self._passed_on(op)
        if isinstance(op, tile.MmaOp):
            a = {0: compact(Product.of(op, self.layouts.warps).a)} if is_tile(op.a) else {}
            scales = (compact(scale_cells(shape_of(each), self.layouts.warps).layout) for each in op.scales)
            return a | dict(enumerate((self.chosen[op.result], *scales), 2))
        if isinstance(op, tc.PrintOp):
            return {at: self._own([value]) for at, value in enumerate(op.operands) if is_tile(value)}
        if isinstance(op, tile.TakeOp):
            layout = self.chosen[op.result]
            source = self.chosen.get(op.input) or (layout if op.input in alike(op) else self._own([op.input]))
            return {
                at: source if value is op.input is not op.indices else layout
                for at, value in enumerate(op.operands)
            }
        if isinstance(op, staging.FetchOp):
            layout = self._for_fetch(op)
        elif moves_vectors(op):
            # The data decides. Indices and masks follow it cheaply.
            data = [*results, *(v for v in operands if v not in (*op.indices, op.mask))]
            layout = self.layouts.for_access(
                op, next((self.chosen[v] for v in data if v in self.chosen), None)
            )
            self.chosen |= dict.fromkeys(results, layout)
        elif isinstance(op, tile.ReduceOp | tile.SliceOp):
            layout = self._own(operands)
            self.chosen |= {result: result_layout(op, layout) or self.chosen[result] for result in results}
        elif results:
            self.chosen |= dict.fromkeys(results, self.chosen[results[0]])
            layout = operand_layout(op, self.chosen[results[0]])
        elif operands:
            layout = self._own(operands)
        return {position: layout for position, value in enumerate(op.operands) if is_tile(value)}

    def _for_fetch(self, op: staging.FetchOp) -> Layout:
        """A thread that copies just what it will read needs no barrier."""
        layout, ring = self.layouts.for_copies(op.result), staging.ring_of(op.ring)
        if staging.is_copied(op):
            first, *others = [use.operation for use in op.result.uses] or [op]
            if (
                isinstance(first, staging.ReadOp)
                and not others
                and not self.has_spare_warps
                and suits_copies(op.result, self.chosen[first.result])
            ):
                layout, ring.private = self.chosen[first.result], UnitAttr()
            ring.copied_as = tile_type(shape_of(op.result), dtype_of(op.result), layout)
        return layout

    def _passed_on(self, op: Operation) -> dict[int, Layout]:
        if isinstance(op, tc.ForOp):
            self.chosen |= {
                out: self.chosen[arg] for arg, out in zip(op.carried, op.outputs, strict=True) if is_tile(arg)
            }
        return {position: self.chosen[target] for position, target in flows(op) if is_tile(target)}

    def _own(self, values: list[SSAValue]) -> Layout:
        chosen = (self.chosen[value] for value in values if value in self.chosen)
        return next(chosen, None) or self.layouts.default(values[0])

    def _in_layout(self, value: SSAValue, layout: Layout, user: Operation) -> SSAValue:
        if self.chosen.get(value) == layout:
            return value
        recompute = value in self.layouts.recomputable
        key = value, layout, user.parent if recompute else None
        if key not in self.copies:
            op = value.owner
            if recompute or self._is_cheap(value, layout):
                assert isinstance(op, Operation)
                # Any other copy stands beside its original, which keeps it out of loops.
                place = user if recompute else op
                source = operand_layout(op, layout) if tiles(op.operands) else layout
                names = {v: self._in_layout(v, source, place) for v in tiles(op.operands)}
                Builder.before(place).copy([op], names)
                self.copies[key] = names[value]
            else:
                self.copies[key] = Builder.after_value(value).value(staging.ConvertOp(value, layout))
            self.chosen[self.copies[key]] = layout
        return self.copies[key]

    def _is_cheap(self, value: SSAValue, layout: Layout, depth: int = REBUILD_DEPTH) -> bool:
        """Whether making the tile again in this layout beats converting it: it is a `Tensor`'s box that loads
        well so, or is spread from a smaller tile, or is indices or a mask made from such tiles."""
        op = value.owner
        if value in self.layouts.recomputable or isinstance(op, tile.BroadcastOp):
            return True
        if isinstance(op, tile.LoadOp) and is_tensor_load(op) and not tiles(op.operands):
            return layout.copies_mask != 0
        is_light = isinstance(op, Elementwise) and not dtype_of(op.operands[-1]).is_float
        if not depth or not (is_light or isinstance(op, tile.ReshapeOp | tile.PermuteOp)):
            return False
        assert isinstance(op, Operation)
        return all(self._is_cheap(v, operand_layout(op, layout), depth - 1) for v in tiles(op.operands))
