"""The last barrier before an iteration of a loop: one in an earlier iteration, or the one before the loop."""

from functools import cache

from tilecc.compiler.analysis.prover.logic.arithmetic import Substitution, as_number
from tilecc.compiler.analysis.prover.logic.axioms import LATEST
from tilecc.compiler.analysis.prover.logic.terms import (
    FALSE,
    ZERO,
    Term,
    all_of,
    any_of,
    conjuncts,
    eq,
    le,
    lt,
    negate,
    unknown,
)
from tilecc.compiler.analysis.prover.model.loops.headers import LoopHeader
from tilecc.compiler.analysis.prover.model.loops.summaries import Summary
from tilecc.compiler.analysis.prover.model.paths import Arrival, Path, Phases, gathered
from tilecc.compiler.analysis.prover.solvers.linear import proves
from tilecc.compiler.dialects.scopes import Scope


class LoopPhases:
    """The body was run with the barrier `head` standing in for it, and reached its next iteration as
    `onward`."""

    def __init__(self, loop: LoopHeader, head: int, summary: Summary, onward: Arrival | None) -> None:
        self.loop, self.head, self.summary, self.onward = loop, head, summary, onward
        self._before = cache(self._candidates)

    def path(self, path: Path, iteration: Term) -> Path:
        """The same path, in this iteration, with `head` resolved."""

        def resolved(scope: Scope, phases: Phases) -> Phases:
            stand_ins = [phase for phase in phases if phase.barrier == self.head]
            earlier = [
                found.given(phase.when) for phase in stand_ins for found in self._before(iteration, scope)
            ]
            return gathered([*earlier, *(phase for phase in phases if phase.barrier != self.head)])

        return Path(path.conditions, path.phases.mapped(resolved))

    def _in_iteration(self, iteration: Term) -> Substitution:
        return Substitution({self.loop.iteration: iteration, self.loop.started: iteration})

    def _candidates(self, iteration: Term, scope: Scope) -> Phases:
        entry, onward = self.loop.entry.phases[scope], self.onward
        if onward is None or all(phase.barrier == self.head for phase in onward.path.phases[scope]):
            return entry
        known = onward.path.all_since(self.loop.entry)
        ends = onward.path.phases[scope]
        # The condition for an iteration to end without having passed a barrier.
        free = all_of(known, any_of(*(phase.when for phase in ends if phase.barrier == self.head)))
        latest = iteration - 1 if free is FALSE else self._latest(iteration, scope, free)
        values, following = self.summary.values, onward.values
        kept = [
            values[at]
            for at in self.summary.unsolved
            if free is not FALSE
            and proves(eq(following[at], self._in_iteration(self.loop.iteration)(values[at])), [free])
        ]

        def none_from(first: Term) -> Term:
            at_first, at_last, now = (
                self._in_iteration(first),
                self._in_iteration(iteration - 1),
                self._in_iteration(iteration),
            )
            skipped = all_of(
                lt(first, iteration), at_first(free), at_last(free), *(eq(at_first(v), now(v)) for v in kept)
            )
            return any_of(eq(first, iteration), all_of(eq(latest + 1, first), skipped))

        # What the iteration with the barrier handed on links the values on both sides of it.
        then, after = self._in_iteration(latest), self._in_iteration(latest + 1)
        handed = all_of(*(eq(after(values[at]), then(following[at])) for at in self.summary.unsolved))
        since_latest = all_of(le(0, latest), then(known), handed, none_from(latest + 1))
        inside = (phase.rewritten(then).given(since_latest) for phase in ends if phase.barrier != self.head)
        return gathered([*(phase.given(none_from(ZERO)) for phase in entry), *inside])

    def _latest(self, iteration: Term, scope: Scope, free: Term) -> Term:
        """The last iteration before this one that passed a barrier, or -1."""
        launch = self.loop.values.launch
        # One thread's iteration says something of another's only through conditions that they agree on.
        agreed = all_of(*(part for part in conjuncts([free]) if launch.uniformity(part) <= scope))
        has_barrier = as_number(negate(self._in_iteration(iteration)(agreed)))
        args = (*launch.identity(scope), *self.loop.values.iterations, iteration, has_barrier)
        return unknown(f"{LATEST} {self.head} {scope.value}", args, -1, self.loop.iteration.high)
