"""Whether a kernel's requirements can hold, and new ones for what a proof assumed."""

from collections.abc import Sequence
from random import Random

from tilecc.compiler.analysis.prover import linear
from tilecc.compiler.analysis.prover.evaluation import Assignment
from tilecc.compiler.analysis.prover.model import Check, Model
from tilecc.compiler.analysis.prover.smt import Solver
from tilecc.compiler.analysis.prover.terms import Term, conjuncts, subterms

_ATTEMPTS = 300


def first_impossible(model: Model) -> Sequence[Check]:
    """The shortest run of requirements, from the first, that no launch can meet; or none."""
    checks = model.requirements
    if not _cannot_hold(checks):
        return ()
    return next(checks[:count] for count in range(1, len(checks) + 1) if _cannot_hold(checks[:count]))


def _cannot_hold(checks: Sequence[Check]) -> bool:
    formulas = conjuncts(check.condition for check in checks)
    if _is_met_by_a_guess(formulas):
        return False
    return linear.refutes(formulas) or Solver().refutes(formulas)


def _is_met_by_a_guess(formulas: Sequence[Term]) -> bool:
    """A short local search, which spares ordinary requirements z3."""
    leaves = [term for term in subterms(formulas) if term.kind in ("var", "app")]
    random, point = Random(0), dict.fromkeys(leaves, 0)
    for _ in range(_ATTEMPTS):
        value = Assignment({leaf: min(max(number, leaf.low), leaf.high) for leaf, number in point.items()})
        if not (broken := [formula for formula in formulas if not value(formula)]):
            return True
        inside = list(subterms([random.choice(broken)]))
        if not (movable := [term for term in inside if term in point]):
            return False
        leaf, other = random.choice(movable), value(random.choice(inside))
        point[leaf] = random.choice(
            (value(leaf) + other, value(leaf) - other, other, 1 << random.randrange(13))
        )
    return False
