"""What is known of a loop before its body is run: how it is entered, and how it counts."""

from functools import cached_property
from typing import NamedTuple

from tilecc.compiler.analysis.prover.logic.arithmetic import floordiv, maximum
from tilecc.compiler.analysis.prover.logic.terms import (
    TRUE,
    ZERO,
    Term,
    all_of,
    any_of,
    eq,
    lt,
    negate,
    unknown,
    variable,
)
from tilecc.compiler.analysis.prover.model.paths import (
    Path,
    Values,
)
from tilecc.compiler.analysis.prover.model.values import Environment
from tilecc.compiler.analysis.prover.solvers.linear import Effort, span
from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.dialects.types import dtype_of

_MAX_ITERATIONS = 1 << 64


class Range(NamedTuple):
    start: Term
    stop: Term
    step: Term

    def at(self, iteration: Term) -> Term:
        return self.start + self.step * iteration

    def reaches(self, iteration: Term) -> Term:
        counter = self.at(iteration)
        rising, falling = lt(0, self.step), lt(self.step, 0)
        return any_of(all_of(rising, lt(counter, self.stop)), all_of(falling, lt(self.stop, counter)))

    def most_iterations(self, facts: list[Term]) -> int:
        low, high = span(self.stop - self.start, facts)
        rising = -(-high // max(self.step.low, 1)) if self.step.high > 0 else 0
        falling = -(low // max(-self.step.high, 1)) if self.step.low < 0 else 0
        return max(rising, falling, 0)

    def length(self) -> tuple[Term, Term]:
        """The number of iterations, and a fact about it."""
        if self.step.is_constant:
            return maximum(-floordiv(self.start - self.stop, self.step), ZERO), TRUE
        count = unknown("iterations", (self.start, self.stop, self.step), 0, _MAX_ITERATIONS)
        return count, all_of(negate(self.reaches(count)), any_of(eq(count, 0), self.reaches(count - 1)))


class LoopHeader:
    """Of the iterations that are left once the first `skipped` have been unrolled."""

    def __init__(
        self,
        values: Environment,
        op: tc.ForOp | tc.LoopOp,
        entry: Path,
        inits: Values,
        effort: Effort,
        skipped: int,
    ) -> None:
        self.skipped = skipped
        self.values, self.op, self.entry, self.inits, self.effort = values, op, entry, inits, effort
        self.has_barriers = op in values.relevance.with_barriers
        self.range: Range | None = None
        most = _MAX_ITERATIONS
        if isinstance(op, tc.ForOp):
            start, stop, step = (values[bound] for bound in (op.start, op.stop, op.step))
            self.range = Range(start + step * skipped, stop, step)
            most = self.range.most_iterations(entry.formulas)
        self.most_iterations = most
        self.iteration = variable(f"iteration{self.values.fresh()}", 0, max(most - 1, 1))
        self.started = variable(f"{self.iteration} or end", 0, max(most, 1))
        """Like `iteration`, but it may also be the count at which a `for` loop ends."""

    def is_integer(self, at: int) -> bool:
        return dtype_of(self.op.carried[at]).is_integer

    def magnitude(self, term: Term) -> Term:
        """Of a term that is the same in every iteration."""
        return self.values.magnitudes.of(term, self.entry.formulas)

    def magnitude_of_init(self, at: int) -> Term:
        return self.values.magnitudes.of_value(self.op.inits[at], self.inits[at], self.entry.formulas)

    @cached_property
    def magnitude_of_range(self) -> Term:
        """Bounds both the counter and the number of iterations."""
        assert isinstance(self.op, tc.ForOp)
        return self.values.magnitude(self.op.start, self.entry) + self.values.magnitude(
            self.op.stop, self.entry
        )

    def reaches(self, iteration: Term) -> Term:
        return self.range.reaches(iteration) if self.range else TRUE

    def unknown_value(
        self, at: int, level: Scope, iteration: Term, limits: tuple[int, int] | None = None
    ) -> Term:
        return self.values.opaque(self.op.carried[at], level, limits, iteration)

    def unknown_number(self, name: str, level: Scope, high: int, *more: Term) -> Term:
        args = (*self.values.launch.identity(level), *self.values.iterations, *more)
        return unknown(f"iteration {name} of {self.iteration}", args, 0, high)
