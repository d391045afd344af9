"""One iteration of a loop, run from unknown carried values."""

from typing import NamedTuple

from tilecc.compiler.analysis.prover.logic.arithmetic import Substitution
from tilecc.compiler.analysis.prover.logic.launch import is_fixed
from tilecc.compiler.analysis.prover.logic.terms import FALSE, TRUE, Term, degree, subterms
from tilecc.compiler.analysis.prover.model.paths import Values
from tilecc.compiler.dialects.scopes import Scope

MAX_UNROLLED_ITERATIONS = 66
_MAX_UNCERTAIN_ITERATIONS = 18
_MAX_DEPTH = 24


class Probe(NamedTuple):
    iteration: Term
    current: Values
    following: Values
    levels: dict[int, Scope]
    again: Term
    """No exit leaves the loop in this iteration."""
    facts: list[Term]
    """All that is known at the end of such an iteration."""

    def limit(self, at: int, upper: bool) -> Term | None:
        """A bound on a current value that is the same in every iteration, and that holds if the loop goes
        on."""
        gaps = (fact.args[0] for fact in self.facts if fact.kind == "le")
        limits = (self.current[at] - gap if upper else self.current[at] + gap for gap in gaps)
        return next((limit for limit in limits if self.iteration not in limit.variables), None)

    def is_kept(self, at: int) -> bool:
        """Whether the next value may depend on the current one."""
        return self.current[at] in subterms([self.following[at]])

    def is_stepped(self, at: int) -> bool:
        """Whether the next value is computed from the current one, which a flag only keeps or replaces."""
        sides = dict.fromkeys([self.following[at]])
        while choices := [side for side in sides if side.kind == "ite"]:
            sides = dict.fromkeys(each for s in sides for each in (s.args[1:] if s in choices else [s]))
        return self.current[at] in subterms(side for side in sides if side is not self.current[at])

    def most_iterations(self, inits: Values) -> int | None:
        """The most iterations that a `while` loop starts, if constants and bounded symbols alone end it."""
        known, is_certain = inits, True
        for iterations in range(1, MAX_UNROLLED_ITERATIONS + 1):
            known = {at: value for at, value in known.items() if _is_simple(value)}
            fill = Substitution({self.current[at]: value for at, value in known.items()})
            if (again := fill(self.again)) is FALSE:
                return iterations
            is_certain &= again is TRUE
            if not known or (iterations >= _MAX_UNCERTAIN_ITERATIONS and not is_certain):
                break
            known = {at: fill(self.following[at]) for at in known}
        return None


def _is_simple(value: Term) -> bool:
    """The same for all threads, and small: the degree of a product could double with each iteration."""
    return is_fixed(value) and degree(value) <= 1 and value.depth <= _MAX_DEPTH
