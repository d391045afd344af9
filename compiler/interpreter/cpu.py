"""The `cpu` device: runs source IR of either track."""

import sys
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from tilecc.compiler.dialects import simt, tc
from tilecc.compiler.dialects.dispatch import without_choices
from tilecc.compiler.dialects.module import kernels_of
from tilecc.compiler.interpreter import collectives, common, indexed, tiles
from tilecc.compiler.interpreter.batch import LaunchState, run_batches
from tilecc.compiler.interpreter.blockwise import once_a_block
from tilecc.compiler.interpreter.collectives import meet
from tilecc.compiler.interpreter.program import Program, Rules
from tilecc.core.manifest import Fault

_MOST_LANES = 1 << 14

_RULES: Rules = {
    **common.RULES,
    **collectives.RULES,
    **tiles.RULES,
    **indexed.RULES,
    tc.FenceOp: common.ignore,
    **dict.fromkeys(
        (simt.BarrierOp, simt.WarpBarrierOp), lambda op, program: meet(op, program, op.participants)
    ),
}
_SIMT_RULES: Rules = {kind: once_a_block(rule) for kind, rule in _RULES.items()}


@lru_cache(maxsize=256)
def _translate(kernel: tc.KernelOp) -> tuple[Program, int]:
    program = Program(kernel, _SIMT_RULES if kernel.settings.track == "simt" else _RULES)
    # One block at a time keeps each block's output together.
    most_lanes = 1 if any(isinstance(op, tc.PrintOp) for op in program.ops) else _MOST_LANES
    return program, most_lanes


def run_source(module: ModuleOp, arguments: Sequence[Any], grid: tuple[int, ...]) -> Fault | None:
    """Runs the module's kernel on NumPy arrays, in place. Gives the first check that failed."""
    (kernel,) = map(without_choices, kernels_of(module))
    program, most_lanes = _translate(kernel)
    threads = kernel.settings.block if kernel.settings.track == "simt" else (1, 1, 1)
    given: dict[SSAValue, Any] = dict(zip(kernel.body.block.args, arguments, strict=True))
    launch = LaunchState(kernel, given, grid, grid, threads, program.lanes_for(threads))
    make_batch = partial(indexed.SourceBatch, launch)
    try:
        run_batches(program.batches(launch, make_batch, most_lanes))
    finally:
        sys.stdout.write("".join(launch.output))
    return launch.fault
