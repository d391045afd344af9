"""Shares products of 192 rows among three warp groups. Each runs the kernel on a *strip* of the rows.

No layout describes twelve warps. So from here on the kernel is one strip's, with four warps and a position.
With three groups, two can compute while the third waits for tensor cores, and all share what TMA fetches.

1. No op combines or moves elements along the rows, and every product has them.
2. A box or an `arange` starts at its strip's first row.
3. Whatever has an effect accesses only its strip's rows, since every strip runs it.
4. Nothing orders the strips. So an array that may be written has one access, in no loop, and it is relaxed.
5. A product's sums leave a thread registers for its operands.

Lowering gives up on strips if a strip's warps have to exchange anything but a product's operand.
"""

from collections import Counter
from dataclasses import dataclass

from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.traits import Pure

from tilecc.compiler.analysis.boxes import BoxOp, box_of
from tilecc.compiler.analysis.dataflow import Exit, Structured, all_ops, find, in_loop
from tilecc.compiler.analysis.lookahead import Load, is_tensor_load
from tilecc.compiler.analysis.mma_layouts import WARP_GROUP, WGMMA_ROWS
from tilecc.compiler.analysis.operands import Origin
from tilecc.compiler.analysis.roles import widest_wgmma
from tilecc.compiler.analysis.strips import STRIPS, Rows, product_in_thirds
from tilecc.compiler.dialects import tc, tile
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.types import dtype_of, resized, shape_of, size_of, tile_type
from tilecc.compiler.passes.base import TilePass, note_slow_path

_Repeatable = Structured | Exit | tc.YieldOp | tc.CheckOp | tc.RequireOp | tc.UnsafeOp | tc.ObserveOp
MOST_SUMS = STRIPS * WGMMA_ROWS * widest_wgmma(STRIPS * WARP_GROUP)
_UNSHARED = "no three warp groups share this kernel's rows"


@dataclass(frozen=True)
class SplitStrips(TilePass):
    name = "split-strips"
    has_failed: bool = False
    """Whether lowering has given up on them."""

    def run(self, kernel: tc.KernelOp) -> None:
        kernel.update(strips=1)
        if (product := product_in_thirds(kernel)) is None:
            return
        rows, accesses = Rows(kernel, product), Counter(op.array for op in find(kernel, tc.AccessOp))
        for op in all_ops(kernel.body.block):
            if why := _obstacle(op, rows, accesses):
                note_slow_path(op, _UNSHARED, why)
                return
        if self.has_failed:
            why = "they need loads by TMA, room for their rings, and no layout conversions through memory"
            note_slow_path(product, _UNSHARED, why)
        else:
            _split(kernel, rows, shape_of(product.result)[0] // STRIPS)


def _obstacle(op: Operation, rows: Rows, accesses: Counter[SSAValue]) -> str | None:
    has_rows = any(value in rows.axes for value in (*op.operands, *op.results))
    if rows.meet_in(op):
        return "this combines or moves elements of different rows"
    if isinstance(op, tile.MmaOp) and not has_rows:
        return "this product has other rows"
    if isinstance(op, tile.MmaOp) and not all(
        x in rows.axes or isinstance(Origin.of(x).root.owner, Load) for x in (op.a, op.b)
    ):
        return "each would compute this product's other operand"
    if isinstance(op, tile.MmaOp) and size_of(op.result) > MOST_SUMS:
        return "a thread would start with too few registers for this product's sums"
    if isinstance(op, _Repeatable) or is_tensor_load(op) or op.has_trait(Pure):
        return None
    if not (isinstance(op, tc.AccessOp) and has_rows):
        return "each would repeat this"
    is_only = isinstance(op.array, BlockArgument) and accesses[op.array] == 1 and not in_loop(op)
    if not is_only or (isinstance(op, tc.AtomicOp) and op.order.data != "relaxed"):
        return "they could not keep this access in order with others"
    return None


def _split(kernel: tc.KernelOp, rows: Rows, height: int) -> None:
    builder = Builder(kernel.body.block, kernel.body.block.first_op)
    first_row = builder.apply("mul", builder.position("strip"), height)
    for op in all_ops(kernel):
        if isinstance(op, BoxOp):
            for axis in rows.axes.get(box_of(op), ()):
                at = op.indices_at + axis
                op.operands[at] = Builder.before(op).apply("add", op.operands[at], first_row)
    counting = [op for op in find(kernel, tile.ArangeOp) if op.axis.data in rows.axes.get(op.result, ())]
    for value, (axis,) in rows.axes.items():
        shape = resized(shape_of(value), axis, height)
        Rewriter.replace_value_with_new_type(value, tile_type(shape, dtype_of(value)))
    for op in counting:
        builder = Builder.before(op)
        Rewriter.replace_op(op, [], [builder.apply("add", builder.value(op.clone()), first_row)])
    kernel.update(warps=WARP_GROUP, strips=STRIPS)
