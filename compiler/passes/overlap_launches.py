"""Lets a kernel start while the one before it in the stream is still finishing."""

from dataclasses import dataclass

from xdsl.ir import Operation

from tilecc.compiler.dialects import hardware, memory, simt, tc
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.types import array_of
from tilecc.compiler.passes.base import KernelPass

_REACH_OUTSIDE = (
    hardware.TmaLoadOp, hardware.TmaStoreOp, hardware.CopyAsyncOp, simt.PtxOp, tc.PrintOp, tc.CheckOp, tc.ReturnOp,
)  # fmt: skip


@dataclass(frozen=True)
class OverlapLaunches(KernelPass):
    """Every thread waits for the previous kernel before it touches global memory or ends, so that a kernel
    never finishes ahead of its predecessor. Then it lets the next one start, which waits in the same way."""

    name = "overlap-launches"

    def run(self, kernel: tc.KernelOp) -> None:
        if kernel.target.capability < 90:
            return
        first = next((op for op in kernel.body.block.ops if any(map(_reaches_outside, op.walk()))), None)
        if first is not None:
            builder = Builder.before(first)
            builder.insert(hardware.InstructionOp("wait_for_previous_grid"))
            builder.insert(hardware.InstructionOp("launch_next_grid"))


def _reaches_outside(op: Operation) -> bool:
    return isinstance(op, _REACH_OUTSIDE) or (
        isinstance(op, memory.FlatAccessOp) and array_of(op.array).is_global
    )
