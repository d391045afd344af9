"""A lowered kernel as an LLVM module."""

from math import prod

from tilecc.compiler.analysis.dataflow import all_ops

# Importing these registers their rules with the emitter.
from tilecc.compiler.backend import (  # noqa: F401
    accesses,
    atomics,
    control,
    copies,
    inline_ptx,
    printing,
    tensor_cores,
    tensor_memory,
    values,
    warps,
)
from tilecc.compiler.backend.abi import entry_name
from tilecc.compiler.backend.addresses import SHARED_BLOCK
from tilecc.compiler.backend.checks import begin_checks, report_checks
from tilecc.compiler.backend.emitter import Emitter
from tilecc.compiler.backend.parameters import declare_parameters
from tilecc.compiler.dialects import simt, tc

_REGISTERS = 65536


def emit_llvm(kernel: tc.KernelOp) -> str:
    name = entry_name(kernel.kernel_name.data)
    e = Emitter(kernel, name)
    parameters = declare_parameters(e)
    begin_checks(e)
    with e.code.region():
        e.emit(kernel.body.block)
    e.code.enter(e.exits[kernel].after)
    report_checks(e)
    e.code.statement("ret void")
    alignment = max((op.alignment.data for op in all_ops(kernel) if isinstance(op, simt.AllocOp)), default=16)
    lines = [
        'target triple = "nvptx64-nvidia-cuda"',
        f"{SHARED_BLOCK.text} = external addrspace(3) global [0 x i8], align {alignment}",
        *e.code.globals.values(),
        f"\ndefine ptx_kernel void @{name}({', '.join(parameters)})",
        f"    {' '.join(_launch_bounds(kernel))} nounwind convergent !dbg {e.lines.function} {{",
        e.code.render(),
        "}\n",
        *e.lines.module_lines,
        *e.code.nodes,
    ]
    return "\n".join(lines) + "\n"


def _launch_bounds(kernel: tc.KernelOp) -> list[str]:
    settings = kernel.settings
    # A block whose registers do not fit one of the multiprocessor's four quarters could not be launched.
    fitting = min(_REGISTERS // 4 // 32 // -(-prod(settings.block) // 128) // 8 * 8, 255)
    bounds = {
        "reqntid": ",".join(map(str, settings.block)),
        "minctasm": settings.min_blocks,
        "maxnreg": settings.max_registers and min(settings.max_registers, fitting),
        "cluster_dim": f"{settings.cluster},1,1" if settings.cluster > 1 else None,
    }
    return [f'"nvvm.{name}"="{value}"' for name, value in bounds.items() if value]
