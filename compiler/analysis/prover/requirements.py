"""Whether a kernel's requirements can hold."""

from collections.abc import Sequence

from tilecc.compiler.analysis.prover import linear
from tilecc.compiler.analysis.prover.guessing import guess
from tilecc.compiler.analysis.prover.model import Check, Model
from tilecc.compiler.analysis.prover.smt import Solver
from tilecc.compiler.analysis.prover.terms import conjuncts

_GUESSING = 10_000


def first_impossible(model: Model) -> Sequence[Check]:
    """The shortest run of requirements, from the first, that no launch can meet; or none."""
    checks = model.requirements
    if not _cannot_hold(checks):
        return ()
    return next(checks[:count] for count in range(1, len(checks) + 1) if _cannot_hold(checks[:count]))


def _cannot_hold(checks: Sequence[Check]) -> bool:
    formulas = conjuncts(check.condition for check in checks)
    # A lucky guess spares ordinary requirements z3.
    if guess(formulas, _GUESSING) is not None:
        return False
    return linear.refutes(formulas) or Solver().refutes(formulas)
