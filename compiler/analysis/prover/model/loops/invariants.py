"""Bounds on the carried integers that have no closed form: guess many, and keep those that can be proved."""

from collections.abc import Iterator
from typing import NamedTuple

from tilecc.compiler.analysis.prover.logic.arithmetic import Substitution
from tilecc.compiler.analysis.prover.logic.terms import (
    COMPARISONS,
    ONE,
    TRUE,
    ZERO,
    Term,
    conjuncts,
    constant,
    le,
    subterms,
)
from tilecc.compiler.analysis.prover.model.loops.headers import LoopHeader
from tilecc.compiler.analysis.prover.model.loops.probes import Probe
from tilecc.compiler.analysis.prover.solvers.linear import proves
from tilecc.compiler.dialects.types import dtype_of


class Invariant(NamedTuple):
    """The carried value at this position stays on one side of `limit + slope * iterations`."""

    at: int
    is_upper: bool
    limit: Term
    slope: int = 0

    def holds(self, value: Term, iterations: Term) -> Term:
        limit = self.limit + iterations * self.slope
        return le(value, limit) if self.is_upper else le(limit, value)


def find_invariants(
    loop: LoopHeader, probe: Probe, positions: list[int], fill: Substitution
) -> list[Invariant]:
    """The guesses that hold on entry and that every iteration keeps, given each other.

    `fill` puts in the closed forms of the other carried values.
    """
    if not positions:
        return []
    entry, effort = loop.entry.formulas, loop.effort
    facts = conjuncts(
        [*map(fill, probe.facts), *(fact for at in positions for fact in _headroom(loop, probe, at))]
    )
    standing = {
        guess.holds(probe.current[at], loop.iteration): guess
        for at in positions
        for guess in dict.fromkeys(_guesses(loop, probe, at))
        if proves(guess.holds(loop.inits[at], ZERO), entry, effort)
    }
    standing.pop(TRUE, None)
    while True:
        count = len(standing)
        for now, guess in list(standing.items()):
            kept = guess.holds(fill(probe.following[guess.at]), loop.iteration + 1)
            if not proves(kept, [*standing, *facts], effort):
                del standing[now]
        if len(standing) == count:
            return list(standing.values())


def _guesses(loop: LoopHeader, probe: Probe, at: int) -> Iterator[Invariant]:
    init = loop.inits[at]
    for low in (init, constant(init.low), ZERO, ONE):
        yield Invariant(at, False, low)
    for high in (init, constant(init.high), ONE):
        yield Invariant(at, True, high)
    if loop.range:
        yield Invariant(at, True, loop.range.stop - 1)
        yield Invariant(at, True, init, slope=1)
    # What a test compares the value with, as in `if count == 16: break`.
    for test in (term for term in subterms([probe.again]) if term.kind in COMPARISONS):
        if (
            limit := _compared_with(probe.current[at], test.args[0])
        ) and loop.iteration not in limit.variables:
            yield from (Invariant(at, True, limit), Invariant(at, True, limit + 1))


def _compared_with(value: Term, gap: Term) -> Term | None:
    for atom, coefficient in gap.parts():
        inner = atom.args[0] if atom.kind == "wrap" else atom
        if abs(coefficient) == 1 and inner - inner.offset is value:
            return atom - gap * coefficient - inner.offset
    return None


def _headroom(loop: LoopHeader, probe: Probe, at: int) -> Iterator[Term]:
    """In `while step < n: step *= 2`, assumes that `n` leaves the next value room."""
    following, carried = probe.following[at], loop.op.carried[at]
    if following.kind != "wrap" or carried not in loop.values.relevance.indices:
        return
    dtype = dtype_of(carried)
    if limit := probe.limit(at, upper=True):
        greatest = Substitution({probe.current[at]: limit})(following.args[0])
        if loop.values.overflow.assume(loop.magnitude(greatest), dtype, is_natural=True):
            yield le(greatest, dtype.limits[1])
