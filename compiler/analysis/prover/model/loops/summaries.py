"""What is known of a loop after any number of iterations: its carried values, and whether it still runs."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tilecc.compiler.analysis.prover.logic.arithmetic import Substitution
from tilecc.compiler.analysis.prover.logic.terms import (
    TRUE,
    ZERO,
    Term,
    all_of,
    any_of,
    conjuncts,
    eq,
    factors_of,
    le,
)
from tilecc.compiler.analysis.prover.model.loops.closed_forms import ClosedForm
from tilecc.compiler.analysis.prover.model.loops.counters import counter
from tilecc.compiler.analysis.prover.model.loops.headers import LoopHeader
from tilecc.compiler.analysis.prover.model.loops.history import history
from tilecc.compiler.analysis.prover.model.loops.invariants import find_invariants
from tilecc.compiler.analysis.prover.model.loops.probes import Probe
from tilecc.compiler.analysis.prover.model.paths import Values
from tilecc.compiler.analysis.prover.solvers.linear import narrowed
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.dialects.types import dtype_of


@dataclass
class Summary:
    """`values` and `facts` hold once `LoopHeader.started` iterations are over."""

    values: Values
    alive: Callable[[Term], Term]
    """No exit left the loop before this iteration."""
    exit_level: Scope
    facts: Term = TRUE
    magnitudes: Values = field(default_factory=dict)
    unsolved: list[int] = field(default_factory=list)
    """The integers and bools that have no closed form."""
    shared_counters: list[int] = field(default_factory=list)
    """Those of them that are `counters`, and whose counts several threads agree on."""


def nothing_known(loop: LoopHeader) -> Summary:
    values = {at: loop.unknown_value(at, Scope.THREAD, loop.started) for at in loop.inits}
    return Summary(values, _survival(loop, TRUE, Scope.THREAD), Scope.THREAD)


def summarize(loop: LoopHeader, probe: Probe, closed: dict[int, ClosedForm], is_thorough: bool) -> Summary:
    in_iteration = Substitution({loop.started: loop.iteration})

    def filling(values: Values) -> Substitution:
        return Substitution({probe.current[at]: in_iteration(value) for at, value in values.items()})

    values = {at: form.term for at, form in closed.items()}
    others = [at for at in probe.current if at not in closed]
    invariants = find_invariants(loop, probe, list(filter(loop.is_integer, others)), filling(values))
    ranges = narrowed(
        filter(_is_plain, (each.holds(probe.current[each.at], loop.iteration) for each in invariants))
    )
    for at in others:
        values[at] = loop.unknown_value(at, probe.levels[at], loop.started, ranges.get(probe.current[at]))
    counting = filter(loop.is_integer, others if is_thorough else ())
    counters = {at: found for at in counting if (found := counter(loop, probe, at, closed))}
    values |= {at: each.term for at, each in counters.items()}

    facts = all_of(*(each.holds(values[each.at], loop.started) for each in invariants))
    unsolved = [at for at in others if not dtype_of(loop.op.carried[at]).is_float]
    if is_thorough and unsolved:
        facts = all_of(
            facts, *(each.fact for each in counters.values()), *history(loop, probe, values, unsolved)
        )
    elif loop.has_barriers:
        first = all_of(*(eq(values[at], loop.inits[at]) for at in unsolved))
        facts = all_of(facts, any_of(le(1, loop.started), first))

    again = filling(values)(probe.again)
    level = loop.values.launch.uniformity(again)
    convex = all_of(*(test for test in conjuncts([again]) if _is_convex(test, loop.iteration)))
    alive = _survival(loop, convex, None if convex is again else level)
    magnitudes = {at: form.magnitude for at, form in closed.items() if form.magnitude is not None}
    magnitudes |= {at: each.magnitude for at, each in counters.items() if each.magnitude is not None}
    shared = [at for at, each in counters.items() if loop.values.launch.uniformity(each.count) < Scope.THREAD]
    return Summary(values, alive, level, facts, magnitudes, unsolved, shared)


def _is_plain(fact: Term) -> bool:
    """Whether it compares one atom with a constant."""
    return fact.kind == "le" and len(list(fact.args[0].parts())) == 1


def _is_convex(test: Term, iteration: Term) -> bool:
    """An inequality that is linear in the iteration holds in all earlier ones if it does in the first and
    last."""
    if iteration not in test.variables:
        return True
    return test.kind == "le" and all(
        [factor for factor in factors_of(atom) if iteration in factor.variables] in ([], [iteration])
        for atom, _ in test.args[0].parts()
    )


def _survival(loop: LoopHeader, convex: Term, others: Scope | None) -> Callable[[Term], Term]:
    """The loop goes on while `convex` holds, and perhaps other tests, of which only the level is known."""

    def alive(iteration: Term) -> Term:
        tests = [Substitution({loop.iteration: end})(convex) for end in (ZERO, iteration - 1)]
        if others is not None:
            tests.append(le(1, loop.unknown_number("reached", others, 1, iteration)))
        return any_of(eq(iteration, 0), all_of(*tests))

    return alive
