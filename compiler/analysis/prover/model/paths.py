"""How a thread got somewhere: the conditions it met, and the last barrier it passed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from xdsl.ir import Operation

from tilecc.compiler.analysis.prover.logic.arithmetic import choose
from tilecc.compiler.analysis.prover.logic.pairs import Rivals
from tilecc.compiler.analysis.prover.logic.terms import (
    FALSE,
    TRUE,
    Term,
    all_of,
    any_of,
    conjuncts,
    le,
    unknown,
)
from tilecc.compiler.dialects.scopes import Scope

Rewrite = Callable[[Term], Term]
Values = dict[int, Term]
"""The results or carried values that matter to a proof, by position."""
_MAX_DEPTH = 100


@dataclass(frozen=True)
class Condition:
    """A test that `origin` made or, without one, a fact that follows from the tests before it.

    The tests are exact: a thread gets here if and only if they hold. Convergence rests on that.
    """

    formula: Term
    origin: Operation | None = None


@dataclass(frozen=True)
class Phase:
    """One candidate for the last barrier passed: this one, in these iterations of the loops around it.

    Two threads run at the same time only if they share the last barrier that both had to pass.
    """

    barrier: int
    iterations: tuple[Term, ...] = ()
    when: Term = TRUE

    def given(self, formula: Term) -> "Phase":
        return Phase(self.barrier, self.iterations, all_of(self.when, formula))

    def rewritten(self, rewrite: Rewrite) -> "Phase":
        return Phase(self.barrier, tuple(map(rewrite, self.iterations)), rewrite(self.when))


Phases = tuple[Phase, ...]


START: Phases = (Phase(0),)


@dataclass(frozen=True)
class LastBarriers:
    """For each scope of the kernel's barriers, the widest first: the last that was at least as wide."""

    by_scope: tuple[tuple[Scope, Phases], ...] = ()

    def __iter__(self) -> Iterator[Phase]:
        return (phase for _, phases in self.by_scope for phase in phases)

    def __getitem__(self, scope: Scope) -> Phases:
        return next((phases for own, phases in reversed(self.by_scope) if own <= scope), START)

    def mapped(self, change: Callable[[Scope, Phases], Phases]) -> "LastBarriers":
        return LastBarriers(tuple((scope, change(scope, phases)) for scope, phases in self.by_scope))

    def after(self, barrier: Scope, here: Phase) -> "LastBarriers":
        return self.mapped(lambda scope, phases: (here,) if scope >= barrier else phases)

    def between(self, rivals: Rivals) -> "LastBarriers":
        """Those that may order some such rivals, starting with the one that all of them pass."""
        inner = (each for each in self.by_scope if rivals.together < each[0] < rivals.apart)
        return LastBarriers(((rivals.together, self[rivals.together]), *inner))


def gathered(phases: Iterable[Phase]) -> Phases:
    cases: dict[tuple[int, tuple[Term, ...]], list[Term]] = {}
    for phase in phases:
        if phase.when is not FALSE:
            cases.setdefault((phase.barrier, phase.iterations), []).append(phase.when)
    return tuple(Phase(*key, _bounded(any_of(*whens))) for key, whens in cases.items())


def _bounded(formula: Term) -> Term:
    """Gives up on a formula that has grown too deep: the phase may then be any thread's."""
    return formula if formula.depth <= _MAX_DEPTH else le(unknown("possibly", (), 0, 1), 0)


@dataclass(frozen=True)
class Path:
    conditions: tuple[Condition, ...] = ()
    phases: LastBarriers = field(default_factory=LastBarriers)

    @cached_property
    def formulas(self) -> list[Term]:
        return conjuncts(condition.formula for condition in self.conditions)

    def then(self, formula: Term, origin: Operation | None = None) -> "Path":
        return self if formula is TRUE else Path((*self.conditions, Condition(formula, origin)), self.phases)

    def tests_since(self, start: "Path") -> Term:
        return all_of(*(c.formula for c in self.conditions[len(start.conditions) :] if c.origin))

    def all_since(self, start: "Path") -> Term:
        return all_of(*(c.formula for c in self.conditions[len(start.conditions) :]))


@dataclass(frozen=True)
class Arrival:
    """One way to reach the end of a region, or of an iteration."""

    path: Path
    values: Values = field(default_factory=dict)


@dataclass(frozen=True)
class Exit:
    """A break, continue or return on its way to `destination`, which a return lacks."""

    op: Operation
    destination: Operation | None
    arrival: Arrival


def merge(start: Path, arrivals: Sequence[Arrival], leaver: Operation | None) -> Arrival | None:
    """Joins paths that part after `start`. `leaver` is an exit that some take instead, if there is one."""
    if not arrivals:
        return None
    paths = [arrival.path for arrival in arrivals]
    if len(arrivals) == 1 and (leaver is not None or paths[0].conditions == start.conditions):
        return arrivals[0]
    tests, known = [p.tests_since(start) for p in paths], [p.all_since(start) for p in paths]
    values = dict(arrivals[-1].values)
    for test, arrival in zip(tests[-2::-1], arrivals[-2::-1], strict=True):
        values = {at: choose(test, arrival.values[at], value) for at, value in values.items()}

    def phases(scope: Scope, first: Phases) -> Phases:
        if all(path.phases[scope] == first for path in paths):
            return first
        return gathered(
            p.given(when) for path, when in zip(paths, known, strict=True) for p in path.phases[scope]
        )

    path = Path(start.conditions, paths[0].phases.mapped(phases))
    if leaver is not None:
        path = path.then(any_of(*tests), leaver)
    if known != tests or len(arrivals) == 1:
        path = path.then(any_of(*known))
    return Arrival(path, values)
