"""Makes a kernel with a grid barrier cooperative, and lends it the word that the barrier counts in.

1. Any grid barrier does so, wherever it stands.
"""

from tilecc.compiler.analysis.dataflow import find
from tilecc.compiler.dialects import simt, tc
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.passes.base import KernelPass
from tilecc.compiler.passes.verification.lent_counters import lent_counters


class CountGridBarriers(KernelPass):
    name = "count-grid-barriers"
    tracks = ("simt",)

    def run(self, kernel: tc.KernelOp) -> None:
        if any(op.participants is Scope.GRID for op in find(kernel, simt.BarrierOp)):
            lent_counters(kernel)
            kernel.update(cooperative=True)
