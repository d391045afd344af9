"""Proves that every thread of the blocks that a `tc.last_block` counts reaches it, once.

1. A call stands in no loop.
2. A kernel is rejected unless those threads are proved to reach the call together or not at all.
"""

from collections.abc import Callable

from tilecc.compiler.analysis.dataflow import find, in_loop
from tilecc.compiler.analysis.prover.logic.launch import SymbolicLaunch
from tilecc.compiler.analysis.prover.logic.terms import Term
from tilecc.compiler.analysis.prover.modelling import Models
from tilecc.compiler.analysis.prover.questions.last_blocks import Absence, find_absences
from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.passes.base import KernelPass
from tilecc.core.diagnostics import Diagnostic, Label
from tilecc.core.errors import reject, rejection


class VerifyLastBlocks(KernelPass):
    name = "verify-last-blocks"

    def run(self, kernel: tc.KernelOp) -> None:
        calls = find(kernel, tc.LastBlockOp)
        for op in calls:
            if in_loop(op):
                message = "`tc.last_block` may be reached only once, and this call stands in a loop"
                raise reject("E0504", message, span_of(op), "move it after the loop, or use `tc.unroll`")
        if calls and (found := list(find_absences(model := Models.of(kernel).exact))):
            raise rejection(*(_report(absence, model.launch) for absence in found))


def _report(found: Absence, launch: SymbolicLaunch) -> Diagnostic:
    def who(value: Callable[[Term], int]) -> str:
        block = f"block {[value(axis) for axis in launch.coordinates]}"
        return f"thread {value(launch.thread)} of {block}" if launch.thread.variables else block

    point, cause = found.point, found.cause.origin and span_of(found.cause.origin)
    absent = who(lambda term: point(found.rename(term))) if point else "another block"
    return Diagnostic(
        "E0504",
        "not every thread of the blocks that `tc.last_block` counts is sure to reach it",
        span_of(found.event.op),
        f"{who(point)} gets here" if point else "",
        (Label(cause, f"{absent} may go the other way here"),) if cause else (),
        help="let every block go on to the call, and guard only its work with an `if`",
    )
