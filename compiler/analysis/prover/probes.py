"""One turn of a loop, run from unknown carried values."""

from dataclasses import dataclass

from tilecc.compiler.analysis.prover.arithmetic import Substitution
from tilecc.compiler.analysis.prover.launch import Uniformity, is_fixed
from tilecc.compiler.analysis.prover.paths import Values
from tilecc.compiler.analysis.prover.terms import FALSE, TRUE, Term, degree

MAX_UNROLLED_TURNS = 66
_MAX_UNCERTAIN_TURNS = 18
_MAX_DEPTH = 24


@dataclass(frozen=True)
class Probe:
    turn: Term
    current: Values
    following: Values
    levels: dict[int, Uniformity]
    again: Term
    """No exit leaves the loop in this turn."""
    facts: list[Term]
    """All that is known at the end of such a turn."""

    def limit(self, at: int, upper: bool) -> Term | None:
        """A bound on a current value that is the same in every turn, and that holds if the loop goes on."""
        gaps = (fact.args[0] for fact in self.facts if fact.kind == "le")
        limits = (self.current[at] - gap if upper else self.current[at] + gap for gap in gaps)
        return next((limit for limit in limits if self.turn not in limit.variables), None)

    def most_turns(self, inits: Values) -> int | None:
        """The most turns that a `while` loop starts, if constants and bounded symbols alone end it."""
        known, is_certain = inits, True
        for turns in range(1, MAX_UNROLLED_TURNS + 1):
            known = {at: value for at, value in known.items() if _is_simple(value)}
            fill = Substitution({self.current[at]: value for at, value in known.items()})
            if (again := fill(self.again)) is FALSE:
                return turns
            is_certain &= again is TRUE
            if not known or (turns >= _MAX_UNCERTAIN_TURNS and not is_certain):
                break
            known = {at: fill(self.following[at]) for at in known}
        return None


def _is_simple(value: Term) -> bool:
    """The same for all threads, and small: the degree of a product could double with each turn."""
    return is_fixed(value) and degree(value) <= 1 and value.depth <= _MAX_DEPTH
