"""Turns a SIMT kernel's accesses by index into accesses by flat offset.

1. An access keeps its mask, and a load its pad.
2. An atomic keeps its ordering.
"""

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.dataflow import all_ops
from tilecc.compiler.dialects import memory, simt, tc
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.types import dtype_of
from tilecc.compiler.passes.base import KernelPass
from tilecc.compiler.passes.markers import drop_markers


class FlattenAccesses(KernelPass):
    """Also drops the markers that only verification and the manifest read."""

    name = "flatten-accesses"

    def run(self, kernel: tc.KernelOp) -> None:
        drop_markers(kernel)
        for op in all_ops(kernel):
            if isinstance(op, tc.LoadOp | tc.StoreOp | tc.AtomicOp):
                builder = Builder.before(op)
                flat = builder.insert(_flattened(op, builder.offset(op.array, op.indices)))
                Rewriter.replace_op(op, [], flat.results)
            elif isinstance(op, simt.AddressOp) and op.indices:
                builder, itemsize = Builder.before(op), dtype_of(op.array).itemsize
                offset = builder.apply("mul", builder.offset(op.array, op.indices), itemsize)
                start = builder.value(simt.AddressOp(op.array, ()))
                Rewriter.replace_op(
                    op, [], [builder.apply("add", start, builder.cast(offset, dtype_of(start)))]
                )


def _flattened(op: tc.LoadOp | tc.StoreOp | tc.AtomicOp, offset: SSAValue) -> Operation:
    if isinstance(op, tc.LoadOp):
        return memory.ReadOp(op.array, offset, dtype_of(op.array), mask=op.mask, pad=op.pad)
    if isinstance(op, tc.StoreOp):
        return memory.WriteOp(op.array, offset, op.value, mask=op.mask)
    return memory.UpdateOp(op.kind.data, op.array, offset, op.values, op.mask, op.order.data)
