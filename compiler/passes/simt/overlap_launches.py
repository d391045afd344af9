"""Lets a kernel start while the one before it in the stream is still finishing.

1. Every thread waits for the previous kernel before it touches global memory, checks, prints, runs inline
   PTX or ends, so that a kernel never finishes ahead of its predecessor.
2. Only after that wait does it let the next kernel start.
3. The target is sm_90 or later.
4. The launch is not cooperative: its blocks need the whole GPU from the start.
5. It waits before it reserves tensor memory, which the previous kernel's last blocks may still need.
"""

from xdsl.ir import Operation

from tilecc.compiler.dialects import hardware, memory, simt, tc, tensor_memory
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.types import array_of
from tilecc.compiler.passes.base import KernelPass

_COPIES = (hardware.TmaLoadOp, hardware.TmaStoreOp, hardware.CopyAsyncOp)
_REACH_OUTSIDE = (*_COPIES, tensor_memory.ReserveOp, simt.PtxOp, tc.PrintOp, tc.CheckOp, tc.ReturnOp)


class OverlapLaunches(KernelPass):
    """Such a kernel cannot use non-coherent loads, the only ones that ptxas moves above stores. A SIMT kernel
    whose inner loop both reads and writes global memory gains more from those, and is left alone. So is one
    whose only loops step through barriers on chip: its blocks are bound by latency, which the pair adds to.
    And clusters that start as others end are spread unevenly.
    """

    name = "overlap-launches"

    def run(self, kernel: tc.KernelOp) -> None:
        settings = kernel.settings
        is_better_alone = settings.track == "simt" and (settings.cluster > 1 or _loses_by_overlap(kernel))
        if kernel.target.capability < 90 or settings.cooperative or is_better_alone:
            return
        first = next((op for op in kernel.body.block.ops if any(map(_reaches_outside, op.walk()))), None)
        if first is not None:
            builder = Builder.before(first)
            builder.insert(hardware.InstructionOp("wait_for_previous_grid"))
            builder.insert(hardware.InstructionOp("launch_next_grid"))


def _loses_by_overlap(kernel: tc.KernelOp) -> bool:
    return not kernel.settings.warps and (_streams(kernel) or _is_latency_bound(kernel))


def _streams(kernel: tc.KernelOp) -> bool:
    for loop in (op for op in kernel.walk() if isinstance(op, tc.ForOp | tc.LoopOp)):
        inside = list(loop.body.walk())
        if not any(isinstance(op, tc.ForOp | tc.LoopOp | simt.BarrierOp) for op in inside):
            arrays = [(type(op), array_of(op.array)) for op in inside if isinstance(op, memory.FlatAccessOp)]
            writes = any(kind is memory.WriteOp and array.is_global for kind, array in arrays)
            if writes and any(array.ownership == "tensor" for _, array in arrays):
                return True
    return False


def _is_latency_bound(kernel: tc.KernelOp) -> bool:
    loops = [op for op in kernel.walk() if isinstance(op, tc.ForOp | tc.LoopOp)]
    return bool(loops) and all(map(_is_barrier_ladder, loops))


def _is_barrier_ladder(loop: Operation) -> bool:
    inside = list(loop.walk())
    touches_global = any(isinstance(op, memory.FlatAccessOp) and _reaches_outside(op) for op in inside)
    return not touches_global and any(isinstance(op, simt.BarrierOp) for op in inside)


def _reaches_outside(op: Operation) -> bool:
    return isinstance(op, _REACH_OUTSIDE) or (
        isinstance(op, memory.FlatAccessOp) and array_of(op.array).is_global
    )
