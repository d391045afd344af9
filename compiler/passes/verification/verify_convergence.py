"""Proves that all the threads of its scope reach each barrier and collective together, and a whole block each
op on tiles.

1. A kernel is rejected where that is not proved.
2. An op of lanes needs a block of whole groups, and one on tiles a block of whole warps.
3. The proof assumes that arithmetic does not overflow only if that settles it, and the launch then checks so.
4. The threads of a block agree on each scalar that an op on tiles takes.
"""

from math import prod

from tilecc.compiler.analysis.participants import touches_tiles
from tilecc.compiler.analysis.prover.modelling import Models
from tilecc.compiler.analysis.prover.questions.convergence import find_divergences
from tilecc.compiler.dialects import simt, tc
from tilecc.compiler.dialects.layout import WARP_SIZE
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.passes.base import KernelPass, note
from tilecc.core.errors import reject, rejection


class VerifyConvergence(KernelPass):
    name = "verify-convergence"
    tracks = ("simt",)

    def run(self, kernel: tc.KernelOp) -> None:
        _expect_whole_groups(kernel)
        models = Models.of(kernel)
        found = find_divergences(models.exact)
        if found and (assuming := models.assuming) and not find_divergences(assuming):
            for added in models.adopt(assuming):
                note(added)
        elif found:
            from tilecc.compiler.analysis.prover.reports.findings import divergence_report

            raise rejection(*(divergence_report(each, models.exact) for each in found))


def _expect_whole_groups(kernel: tc.KernelOp) -> None:
    threads = prod(kernel.settings.block)
    for op in kernel.walk() if threads % WARP_SIZE else ():
        if isinstance(op, simt.JointOp) and op.participants > Scope.BLOCK:
            what, width = "a warp operation", op.participants.width
        elif touches_tiles(op):
            what, width = "a tile operation", WARP_SIZE
        else:
            continue
        if threads % width:
            whole = "warps" if width == WARP_SIZE else f"groups of {width} lanes"
            message = f"{what} needs whole {whole}, but the block has {threads} threads"
            raise reject("E0503", message, span_of(op), f"make the block a multiple of {width} threads")
