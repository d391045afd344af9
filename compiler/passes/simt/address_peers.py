"""Gives each block its own part of a distributed array, and has it reach the others' as `simt.peer`s.

1. Only an access at the block's own rank stays in the block.
2. A box at a rank that the cluster lacks is clipped away whole.
3. Every block has started before a peer is accessed: a cluster barrier comes first, on every path.
4. No block ends while it may be accessed: a cluster barrier comes last, on every path.
"""

from dataclasses import replace

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.accesses import block_of, is_box
from tilecc.compiler.analysis.dataflow import find, holds
from tilecc.compiler.dialects import memory, simt, tc
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.dialects.dispatch import clamped
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.dialects.types import ArrayType, array_of
from tilecc.compiler.passes.base import KernelPass
from tilecc.compiler.passes.markers import drop_markers
from tilecc.core.dtypes import i64


class AddressPeers(KernelPass):
    name = "address-peers"
    tracks = ("simt",)

    def run(self, kernel: tc.KernelOp) -> None:
        for allocation in find(kernel, simt.AllocOp):
            if (array := array_of(allocation.result)).ownership == "distributed":
                users = [use.operation for use in allocation.result.uses]
                part = replace(array, ownership="shared", dims=(1, *array.dims[1:]))
                Rewriter.replace_value_with_new_type(allocation.result, ArrayType(part))
                for op in users:
                    if isinstance(op, tc.AccessOp | simt.AddressOp):
                        _address(op, kernel.settings.cluster)
        if holds(kernel, memory.PeerOp):
            _keep_blocks_alive(kernel)


def _is_own(rank: SSAValue, blocks: int) -> bool:
    op = rank.owner
    if not (isinstance(op, tc.ApplyOp) and op.function.name == "mod" and constant_of(op.inputs[1]) == blocks):
        return False
    place = op.inputs[0].owner
    return isinstance(place, tc.PositionOp) and (place.kind.data, place.axis.data) == ("block", 0)


def _address(op: tc.AccessOp | simt.AddressOp, blocks: int) -> None:
    builder, rank, at = Builder.before(op), block_of(op), op.operands.index(op.array)
    assert rank is not None
    rank = builder.constant(rank, i64) if isinstance(rank, int) else rank
    index = builder.constant(0, op.indices[0].type)
    if not _is_own(rank, blocks):
        existing = clamped(builder, rank, blocks)
        if is_box(op):
            index = builder.apply("sub", rank, existing)
        if blocks > 1:
            op.operands[at] = builder.value(memory.PeerOp(op.array, existing))
    op.operands[at + 1] = index


def _meets_cluster(op: Operation) -> bool:
    return isinstance(op, simt.BarrierOp) and op.participants <= Scope.CLUSTER


def _keep_blocks_alive(kernel: tc.KernelOp) -> None:
    drop_markers(kernel)
    ops = list(kernel.body.block.ops)
    first, *_, last = 2 * [at for at, op in enumerate(ops) if holds(op, memory.PeerOp)]
    closing = next((at for at in range(last, len(ops)) if _meets_cluster(ops[at])), None)
    builder = Builder.before(ops[0])
    if not any(map(_meets_cluster, ops[:first])):
        builder.insert(simt.BarrierOp(across=Scope.CLUSTER))
    if closing is None or any(holds(op, tc.ReturnOp) for op in ops[first:closing]):
        builder.scope_without_returns(ops, "stay")
        builder.anchor = None
        builder.insert(simt.BarrierOp(across=Scope.CLUSTER))
        builder.insert(tc.ReturnOp())
