"""A loop's carried values as exact functions of the number of iterations, where they follow a simple rule."""

from typing import NamedTuple

from tilecc.compiler.analysis.prover.logic.arithmetic import Substitution, choose, congruent, mod, wrap
from tilecc.compiler.analysis.prover.logic.terms import Term, eq, subterms, variable, within
from tilecc.compiler.analysis.prover.model.loops.headers import LoopHeader
from tilecc.compiler.analysis.prover.model.loops.probes import Probe
from tilecc.compiler.analysis.prover.solvers.linear import proves
from tilecc.compiler.dialects.types import dtype_of

_MAX_PERIOD = 8


class ClosedForm(NamedTuple):
    term: Term
    """The value once `LoopHeader.started` iterations are over."""
    magnitude: Term | None = None


def closed_forms(loop: LoopHeader, probe: Probe) -> dict[int, ClosedForm]:
    """Of the carried values that have one."""
    return {
        at: form
        for at in probe.current
        if (form := _affine(loop, probe, at) or _periodic(loop, probe, at) or _rotating(loop, probe, at))
    }


def _affine(loop: LoopHeader, probe: Probe, at: int) -> ClosedForm | None:
    """`init + stride * iteration`, if each iteration adds the same."""
    carried = loop.op.carried[at]
    current, following, init = probe.current[at], probe.following[at], loop.inits[at]
    dtype = dtype_of(carried)
    if following is current:
        return ClosedForm(init)
    if not dtype.is_integer:
        return None
    low, high = dtype.limits
    stride = following - current
    may_wrap = loop.iteration in stride.variables
    if may_wrap:
        stride = congruent(following, 1 << dtype.bits) - current
    if loop.iteration in stride.variables:
        return None
    exact = init + stride * loop.started
    magnitude = _reach(loop, probe, at, stride) if carried in loop.values.relevance.indices else None
    if (
        not may_wrap
        or (low <= exact.low and exact.high <= high)
        or proves(within(current + stride, low, high), probe.facts, loop.effort)
        or loop.values.overflow.assume(magnitude, dtype, is_natural=exact.low >= 0)
    ):
        return ClosedForm(exact, magnitude)
    return ClosedForm(wrap(exact, low, high))


def _reach(loop: LoopHeader, probe: Probe, at: int, stride: Term) -> Term | None:
    """The magnitude of an affine value, from a limit that the value is held to or from the loop's length."""
    first, step = loop.magnitude_of_init(at), loop.magnitude(stride)
    is_rising = stride.low >= 0
    if (is_rising or stride.high <= 0) and (limit := probe.limit(at, upper=is_rising)):
        return first + loop.magnitude(limit) + step
    if loop.range:
        return first + step * loop.magnitude_of_range
    return _reach_of_lookahead(loop, probe, at, first + step) if is_rising else None


def _reach_of_lookahead(loop: LoopHeader, probe: Probe, at: int, slack: Term) -> Term | None:
    """In `while i + ahead < n`, the test holds a rising `i` only if the sum is assumed not to wrap."""
    dtype = dtype_of(loop.op.carried[at])
    for gap in (fact.args[0] for fact in probe.facts if fact.kind == "le"):
        for atom, _ in gap.parts():
            if atom.kind == "wrap" and dtype.is_signed and (atom.low, atom.high) == dtype.limits:
                ahead, limit = atom.args[0] - probe.current[at], atom - gap
                if loop.iteration not in ahead.variables | limit.variables:
                    magnitude = slack + loop.magnitude(limit) + loop.magnitude(ahead) * 2
                    is_assumed = loop.values.overflow.assume(magnitude, dtype, is_natural=False)
                    return magnitude if is_assumed else None
    return None


def _periodic(loop: LoopHeader, probe: Probe, at: int) -> ClosedForm | None:
    """A table over `iteration % period`, for constants that cycle, as the index of a double buffer does."""
    group = [at]
    for member in group:
        used = set(subterms([probe.following[member]]))
        group += [other for other, value in probe.current.items() if value in used and other not in group]
    states = [[loop.inits[member] for member in group]]
    while all(value.is_constant for value in states[-1]) and len(states) <= _MAX_PERIOD:
        fill = Substitution({probe.current[m]: value for m, value in zip(group, states[-1], strict=True)})
        if (state := [fill(probe.following[member]) for member in group]) == states[0]:
            return ClosedForm(_table([row[0] for row in states], mod(loop.started, len(states))))
        states.append(state)
    return None


def _table(entries: list[Term], place: Term) -> Term:
    slope = entries[1 % len(entries)] - entries[0]
    if all(entry is entries[0] + slope * index for index, entry in enumerate(entries)):
        return entries[0] + slope * place
    table = entries[-1]
    for index in reversed(range(len(entries) - 1)):
        table = choose(eq(place, index), entries[index], table)
    return table


def _rotating(loop: LoopHeader, probe: Probe, at: int) -> ClosedForm | None:
    """`(init + stride * iteration) % size`, for a place in a ring that each iteration moves on by a
    constant."""
    following, init = probe.following[at], loop.inits[at]
    if following.kind != "mod" or not (size := following.args[1]).is_constant:
        return None
    # A value inside the ring cannot wrap on its way to the next.
    place = variable("place in a ring", 0, size.low - 1)
    moved = Substitution({probe.current[at]: place})(following)
    if moved.kind != "mod" or moved.args[1] is not size or not (stride := moved.args[0] - place).is_constant:
        return None
    if not proves(within(init, 0, size - 1), loop.entry.formulas, loop.effort):
        return None
    return ClosedForm(mod(init + stride * loop.started, size))
