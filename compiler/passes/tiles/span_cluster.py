"""Spreads a piece's warps over the blocks of a cluster. Until here they were lowered as one large block.

1. Threads are numbered through the cluster, and a cluster stands where a block did.
2. A barrier is the cluster's, and orders memory across it.
3. Nothing is sent to a block before it has set up its mbarriers.
"""

from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.dataflow import find
from tilecc.compiler.dialects import hardware, memory, simt, tc
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.passes.base import TilePass


class SpanCluster(TilePass):
    name = "span-cluster"

    def run(self, kernel: tc.KernelOp) -> None:
        if (blocks := kernel.span) == 1:
            return
        threads = kernel.settings.block[0] // blocks
        kernel.update(block=(threads, 1, 1), cluster=blocks)
        for position in find(kernel, tc.PositionOp):
            _renumber(position, blocks, threads)
        for barrier in find(kernel, simt.BarrierOp):
            Builder.before(barrier).insert(simt.BarrierOp(across=Scope.CLUSTER))
            Rewriter.erase_op(barrier)
        if sends := find(kernel, memory.SendOp):
            # As late as it can be, so that the loads before it are under way.
            first = kernel.body.block.find_ancestor_op_in_block(sends[0]) or sends[0]
            Builder.before(first).insert(hardware.InstructionOp("fence_mbarrier_init"))
            Builder.before(first).insert(hardware.InstructionOp("cluster_barrier"))


def _renumber(op: tc.PositionOp, blocks: int, threads: int) -> None:
    builder, uses = Builder.after(op), list(op.result.uses)
    if op.kind.data == "thread":
        rank = builder.apply("and", builder.position("block"), blocks - 1)
        number = builder.apply("add", op.result, builder.apply("mul", rank, threads))
    elif op.kind.data == "block":
        number = builder.apply("floordiv", op.result, blocks)
    else:
        return
    for use in uses:
        use.operation.operands[use.index] = number
