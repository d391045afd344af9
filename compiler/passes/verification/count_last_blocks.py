"""Turns each `tc.last_block` into a count of arrivals, in an array that the runtime lends to the launch.

1. Each call has its own counter for each group of blocks.
2. A block adds to it once, when all its threads have arrived, with release and acquire order. So the block
   that finds the count complete has seen all that the others did.
3. That block sets the counter back to zero, as the next launch expects it.

In a tile kernel, `order-accesses` and `order-bulk-stores` add the barriers that such an atomic needs.
"""

from collections.abc import Callable
from functools import partial, reduce

from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.dataflow import find
from tilecc.compiler.dialects import simt, tc
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.types import scratch_type
from tilecc.compiler.passes.base import KernelPass
from tilecc.compiler.passes.verification.lent_counters import lent_counters
from tilecc.core.dtypes import bool_, i64


class CountLastBlocks(KernelPass):
    name = "count-last-blocks"

    def run(self, kernel: tc.KernelOp) -> None:
        if not (calls := find(kernel, tc.LastBlockOp)):
            return
        counters, settings = lent_counters(kernel), kernel.settings
        groups = tuple(op.shared_axes(settings.grid_rank) for op in calls)
        kernel.update(counters=groups)
        first = settings.cooperative + settings.budgets
        for site, (op, shared) in enumerate(zip(calls, groups, strict=True)):
            builder, follows_barrier = Builder.before(op), isinstance(op.prev_op, simt.BarrierOp)
            group, size = builder.constant(0, i64), builder.constant(1, i64)
            for axis in range(settings.grid_rank):
                blocks = builder.position("blocks", axis)
                if axis in shared:
                    group = builder.apply(
                        "add", builder.apply("mul", group, blocks), builder.position("block", axis)
                    )
                else:
                    size = builder.apply("mul", size, blocks)
            index = builder.apply("add", builder.apply("mul", group, len(calls)), first + site)
            arrive = partial(_arrive, builder, counters, index, size)
            is_tile = settings.track == "tile"
            is_last = arrive() if is_tile else _by_one_thread(kernel, builder, arrive, follows_barrier)
            Rewriter.replace_op(op, [], [is_last])


def _arrive(builder: Builder, counters: SSAValue, index: SSAValue, size: SSAValue) -> SSAValue:
    one = builder.constant(1, i64)
    earlier = builder.value(tc.AtomicOp("add", counters, [index], [one], order="acq_rel"))
    is_last = builder.apply("eq", earlier, builder.apply("sub", size, one))
    builder.insert(tc.AtomicOp("store", counters, [index], [builder.constant(0, i64)], is_last))
    return is_last


def _by_one_thread(
    kernel: tc.KernelOp, builder: Builder, arrive: Callable[[], SSAValue], follows_barrier: bool
) -> SSAValue:
    with builder.inside(kernel.body.block, kernel.body.block.first_op):
        answer = builder.value(simt.AllocOp("last_block", scratch_type("shared", (1,), bool_)))
    zero = builder.constant(0, i64)
    places = (builder.position("thread", axis) for axis, size in enumerate(kernel.settings.block) if size > 1)
    is_first = builder.apply("eq", reduce(partial(builder.apply, "or"), places, zero), 0)

    def tell() -> None:
        builder.insert(tc.StoreOp(answer, [zero], arrive()))

    if not follows_barrier:
        builder.insert(simt.BarrierOp())
    builder.branch(is_first, tell)
    builder.insert(simt.BarrierOp())
    return builder.value(tc.LoadOp(answer, [zero]))
