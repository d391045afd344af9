"""Makes the threads of a SIMT kernel that has tiles the warps that tile lowering works with.

1. The threads lie along x, in their own order, so that a producer can follow them.
2. Tiles are laid out over the greatest power of two of the warps. The others hold copies.
3. A shared array's rows count as aligned only if their size says so.
"""

from dataclasses import replace
from math import prod

from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.dataflow import find
from tilecc.compiler.analysis.participants import holds_tiles
from tilecc.compiler.dialects import memory, simt, tc
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.layout import WARP_SIZE, log2
from tilecc.compiler.dialects.types import Array, ArrayType, array_of
from tilecc.compiler.passes.base import KernelPass, note_slow_path
from tilecc.core.limits import VECTOR_BYTES
from tilecc.core.specialization import ArrayFacts, Stride


class EnlistThreads(KernelPass):
    name = "enlist-threads"

    def applies_to(self, kernel: tc.KernelOp) -> bool:
        return kernel.settings.track == "simt" and holds_tiles(kernel)

    def run(self, kernel: tc.KernelOp) -> None:
        block = kernel.settings.block
        for op in find(kernel, tc.PositionOp) if block[1:] != (1, 1) else ():
            if op.kind.data == "thread":
                builder, axis = Builder.before(op), op.axis.data
                rows = builder.apply("floordiv", builder.position("thread"), prod(block[:axis]))
                Rewriter.replace_op(op, [], [builder.apply("mod", rows, block[axis])])
        kernel.update(
            block=(prod(block), 1, 1), declared_block=block, warps=1 << log2(prod(block) // WARP_SIZE)
        )
        if kernel.has_spare_warps:
            note_slow_path(kernel, f"only {kernel.warps} warps work on tiles", "they must be a power of two")
        for value in [op.result for op in kernel.walk() if isinstance(op, simt.AllocOp | memory.PeerOp)]:
            if (array := array_of(value)).ownership != "local" and array.rank:
                Rewriter.replace_value_with_new_type(value, ArrayType(replace(array, facts=_dense(array))))


def _dense(array: Array) -> ArrayFacts:
    def stride(axis: int) -> Stride:
        row = prod(dim for dim in array.dims[axis + 1 :] if isinstance(dim, int))
        return "any" if row * array.dtype.itemsize % VECTOR_BYTES else "aligned"

    return replace(array.facts, strides=(*map(stride, range(array.rank - 1)), "unit"), aligned=True)
