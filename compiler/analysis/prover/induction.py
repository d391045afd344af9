"""What a loop's carried values are in an arbitrary turn: a closed form, or else invariants."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from tilecc.compiler.analysis.prover.arithmetic import Substitution, choose, congruent, mod, wrap
from tilecc.compiler.analysis.prover.launch import Uniformity
from tilecc.compiler.analysis.prover.linear import narrowed, proves
from tilecc.compiler.analysis.prover.paths import Values
from tilecc.compiler.analysis.prover.terms import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Term,
    all_of,
    any_of,
    conjuncts,
    constant,
    eq,
    factors_of,
    le,
    subterms,
    within,
)
from tilecc.compiler.dialects.types import dtype_of

if TYPE_CHECKING:
    from tilecc.compiler.analysis.prover.loops import Loop

MAX_UNROLLED_TURNS = 66
_MAX_UNCERTAIN_TURNS = 18
_MAX_PERIOD = 8

Guess = Callable[[Term, Term], Term]
"""A likely invariant, as a formula about a value and the number of turns so far."""


@dataclass(frozen=True)
class Probe:
    """One turn, from unknown `current` values to the `following` ones."""

    current: Values
    following: Values
    levels: dict[int, Uniformity]
    again: Term
    """No exit leaves the loop in this turn."""
    facts: list[Term]
    """All that is known at the end of such a turn."""


@dataclass
class Summary:
    """`values` and `facts` hold once `Loop.started` turns are over."""

    values: Values
    alive: Callable[[Term], Term]
    """No exit left the loop before this turn."""
    exit_level: Uniformity
    facts: Term = TRUE
    magnitudes: Values = field(default_factory=dict)
    unsolved: list[int] = field(default_factory=list)
    """The integers and bools that have no closed form."""


def nothing_known(loop: "Loop") -> Summary:
    values = {at: loop.unknown_value(at, Uniformity.THREAD, loop.started) for at in loop.inits}
    return Summary(values, _unknown_survival(loop, Uniformity.THREAD), Uniformity.THREAD)


def _unknown_survival(loop: "Loop", level: Uniformity) -> Callable[[Term], Term]:
    return lambda turn: any_of(eq(turn, 0), le(1, loop.unknown_number("reached", level, 1, turn)))


def constant_turns(probe: Probe, inits: Values) -> int | None:
    """The most turns that a `while` loop starts, if its constant carried values alone end it."""
    known, is_certain = {at: init for at, init in inits.items() if init.is_constant}, True
    for turns in range(1, MAX_UNROLLED_TURNS + 1):
        fill = Substitution({probe.current[at]: value for at, value in known.items()})
        if (again := fill(probe.again)) is FALSE:
            return turns if is_certain or turns <= _MAX_UNCERTAIN_TURNS else None
        is_certain &= again is TRUE
        known = {at: value for at in known if (value := fill(probe.following[at])).is_constant}
        if not known:
            break
    return None


def closed_forms(loop: "Loop", probe: Probe) -> tuple[Values, Values]:
    """The carried values that have one, and the magnitudes of some of those."""
    closed: Values = {}
    magnitudes: Values = {}
    for at in probe.current:
        if (form := _affine(loop, probe, at, magnitudes) or _periodic(loop, probe, at)) is not None:
            closed[at] = form
    return closed, magnitudes


def summarize(loop: "Loop", probe: Probe, closed: Values, magnitudes: Values) -> Summary:
    in_turn = Substitution({loop.started: loop.turn})
    fill = Substitution({probe.current[at]: in_turn(form) for at, form in closed.items()})
    others = [at for at in probe.current if at not in closed]
    invariants = _invariants(loop, probe, list(filter(loop.is_integer, others)), fill)
    ranges = narrowed(filter(_is_plain, invariants))
    values = closed | {
        at: loop.unknown_value(at, probe.levels[at], loop.started, ranges.get(probe.current[at]))
        for at in others
    }
    again = Substitution({probe.current[at]: in_turn(value) for at, value in values.items()})(probe.again)
    level = loop.execution.launch.uniformity(again)
    facts = all_of(*(guess(values[at], loop.started) for at, guess in invariants.values()))
    unsolved = [at for at in others if not dtype_of(loop.op.carried[at]).is_float]
    if loop.op in loop.execution.relevance.with_barriers:
        first = all_of(*(eq(values[at], loop.inits[at]) for at in unsolved))
        facts = all_of(facts, any_of(le(1, loop.started), first))
    return Summary(values, _survival(loop, again, level), level, facts, magnitudes, unsolved)


def _is_plain(fact: Term) -> bool:
    """Whether it compares one atom with a constant."""
    return fact.kind == "le" and len(list(fact.args[0].parts())) == 1


def _survival(loop: "Loop", again: Term, level: Uniformity) -> Callable[[Term], Term]:
    """An inequality that is linear in the turn holds in all earlier ones if it does in the first and last."""

    def is_convex(test: Term) -> bool:
        if loop.turn not in test.variables:
            return True
        return test.kind == "le" and all(
            [factor for factor in factors_of(atom) if loop.turn in factor.variables] in ([], [loop.turn])
            for atom, _ in test.args[0].parts()
        )

    if not all(map(is_convex, conjuncts([again]))):
        return _unknown_survival(loop, level)

    def alive(turn: Term) -> Term:
        ends = (Substitution({loop.turn: end})(again) for end in (ZERO, turn - 1))
        return any_of(eq(turn, 0), all_of(*ends))

    return alive


def _affine(loop: "Loop", probe: Probe, at: int, magnitudes: Values) -> Term | None:
    """`init + stride * turn`, if each turn adds the same."""
    current, following, init = probe.current[at], probe.following[at], loop.inits[at]
    dtype = dtype_of(loop.op.carried[at])
    if following is current:
        return init
    if not dtype.is_integer:
        return None
    low, high = dtype.limits
    stride = following - current
    may_wrap = loop.turn in stride.variables
    if may_wrap:
        stride = congruent(following, 1 << dtype.bits) - current
    if loop.turn in stride.variables:
        return None
    exact = init + stride * loop.started
    magnitude = (
        _reach(loop, probe, at, stride) if loop.op.carried[at] in loop.execution.relevance.indices else None
    )
    if (
        not may_wrap
        or (low <= exact.low and exact.high <= high)
        or proves(within(current + stride, low, high), probe.facts, loop.execution.invariant_effort)
        or loop.execution.overflow.assume(magnitude, dtype, is_natural=exact.low >= 0)
    ):
        if magnitude is not None:
            magnitudes[at] = magnitude
        return exact
    return wrap(exact, low, high)


def _reach(loop: "Loop", probe: Probe, at: int, stride: Term) -> Term | None:
    """The magnitude of an affine value, from the loop's length or from a limit that the value is held to."""
    magnitude, current = loop.execution.overflow.magnitude, probe.current[at]
    first = magnitude(loop.inits[at])
    direction = 1 if stride.low >= 0 else -1 if stride.high <= 0 else 0
    for fact in probe.facts:
        if (
            direction
            and fact.kind == "le"
            and loop.turn not in (limit := fact.args[0] - current * direction).variables
        ):
            return first + magnitude(limit) + magnitude(stride)
    if loop.range is None:
        return None
    return first + magnitude(stride) * (magnitude(loop.range.start) + magnitude(loop.range.stop))


def _periodic(loop: "Loop", probe: Probe, at: int) -> Term | None:
    """A table over `turn % period`, for constants that cycle, as the index of a double buffer does."""
    group = [at]
    for member in group:
        used = set(subterms([probe.following[member]]))
        group += [other for other, value in probe.current.items() if value in used and other not in group]
    states = [[loop.inits[member] for member in group]]
    while all(value.is_constant for value in states[-1]) and len(states) <= _MAX_PERIOD:
        fill = Substitution({probe.current[m]: value for m, value in zip(group, states[-1], strict=True)})
        if (state := [fill(probe.following[member]) for member in group]) == states[0]:
            place, first = mod(loop.started, len(states)), states[0][0]
            table = states[-1][0]
            for index in reversed(range(len(states) - 1)):
                table = choose(eq(place, index), states[index][0], table)
            slope = states[1 % len(states)][0] - first
            is_linear = all(row[0] is first + slope * index for index, row in enumerate(states))
            return first + slope * place if is_linear else table
        states.append(state)
    return None


def _guesses(loop: "Loop", init: Term) -> Iterator[Guess]:
    for low in dict.fromkeys((init, constant(init.low), ZERO, ONE)):
        yield partial(_at_least, low)
    for high in dict.fromkeys(
        (init, constant(init.high), ONE, *([loop.range.stop - 1] if loop.range else ()))
    ):
        yield partial(_at_most, high)
    if loop.range:
        yield lambda value, turn: le(value, init + turn)


def _at_least(low: Term, value: Term, _: Term) -> Term:
    return le(low, value)


def _at_most(high: Term, value: Term, _: Term) -> Term:
    return le(value, high)


def _invariants(
    loop: "Loop", probe: Probe, positions: list[int], fill: Substitution
) -> dict[Term, tuple[int, Guess]]:
    """The guesses that hold on entry and that every turn keeps, given each other, by what they say now."""
    entry, facts = loop.entry.formulas, conjuncts(map(fill, probe.facts)) if positions else []
    effort = loop.execution.invariant_effort
    standing = {
        guess(probe.current[at], loop.turn): (at, guess)
        for at in positions
        for guess in _guesses(loop, loop.inits[at])
        if proves(guess(loop.inits[at], ZERO), entry, effort)
    }
    standing.pop(TRUE, None)
    while True:
        count = len(standing)
        for now, (at, guess) in list(standing.items()):
            if not proves(guess(fill(probe.following[at]), loop.turn + 1), [*standing, *facts], effort):
                del standing[now]
        if len(standing) == count:
            return standing
