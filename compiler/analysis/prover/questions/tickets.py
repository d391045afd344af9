"""Finds the atomic adds whose results are tickets: ranges that no other add to the element gets.

That takes a counter which only rises and never comes round again. The launch checks a bound on all that its
threads can add. Where there is no such bound, the adds can become takes, which check on the device.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import NamedTuple

from tilecc.compiler.analysis.accesses import array_name, effect_of, lanes_of
from tilecc.compiler.analysis.prover.logic.data_axioms import TICKET, Ticket, atoms_named
from tilecc.compiler.analysis.prover.logic.launch import is_fixed, is_symbol
from tilecc.compiler.analysis.prover.logic.terms import (
    ONE,
    ZERO,
    Term,
    cofactor_of,
    combine,
    constant,
    exact_quotient,
    factors_of,
    le,
    product,
)
from tilecc.compiler.analysis.prover.model.counters import Counters, is_add, may_meet
from tilecc.compiler.analysis.prover.model.events import Access, Check, Model
from tilecc.compiler.analysis.prover.model.magnitudes import Magnitudes, at_size, tightest
from tilecc.compiler.analysis.prover.model.overflow import Assumption
from tilecc.compiler.analysis.prover.model.paths import Path
from tilecc.compiler.analysis.prover.model.tickets import validity
from tilecc.compiler.analysis.prover.solvers import linear
from tilecc.compiler.analysis.prover.solvers.smt import Solver
from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.effects import budget_of
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.dialects.types import array_of

_SYMBOL_BITS, _PRODUCT_BITS = 10, 16
"""The bound must leave each symbol, and each product of symbols, room for so many bits."""
_WORK_LIMIT = 200_000
_UNBOUNDED = "nothing bounds what is added to it"


class Ticketing(NamedTuple):
    model: Model | None
    """The model that assumes the valid tickets, if there are any."""
    obstacles: list[str]
    """Why the others are not valid."""
    unbounded: list[tc.AtomicOp]
    """The adds that stand in their way only because they are no takes."""


def with_tickets(model: Model, counters: Counters) -> Ticketing:
    """Looks only at the tickets that steer an access which could race."""
    steering = [
        term for access in filter(_may_race, model.accesses) for term in (*access.element, *access.guards)
    ]
    used = {Ticket.of(atom).is_valid for atom in atoms_named(TICKET, steering)}
    premises, obstacles, unbounded = [], [], []
    assumptions = list(model.overflow.assumptions) if model.overflow.is_assuming else []
    for number, add in enumerate(counters.adds):
        if validity(number) not in used:
            continue
        if isinstance(limit := _limit(model, counters, add), str):
            obstacles.append(f"`{array_name(add.array)}` hands out no tickets, since {limit}")
            unbounded += [other for other in counters.adds if limit is _UNBOUNDED and may_meet(other, add)]
            continue
        premises.append(Check(add, Path(), (), le(1, validity(number))))
        if limit.magnitude.variables and limit not in assumptions:
            assumptions.append(limit)
    overflow = replace(model.overflow, is_assuming=True, assumptions=assumptions)
    assuming = replace(model, overflow=overflow, requirements=[*model.requirements, *premises])
    if premises and assuming.assumes_too_much:
        premises, obstacles = [], ["a counter may wrap around in any launch that the requirements allow"]
    return Ticketing(assuming if premises else None, list(dict.fromkeys(obstacles)), unbounded)


def _may_race(access: Access) -> bool:
    is_scatter = isinstance(access.op, tc.StoreOp) and bool(lanes_of(access.op))
    return access.op.waiver is None and (array_of(access.op.array).can_race or is_scatter)


def _limit(model: Model, counters: Counters, add: tc.AtomicOp) -> Assumption | str:
    """What keeps the counter from wrapping around, or else why it hands out no tickets."""
    array, total = array_of(add.array), ZERO
    for write in (write for write in counters.writes if may_meet(write, add)):
        if effect_of(write) == "atomic write" and not is_add(write):
            return "the kernel does more than add to it"
        if write.waiver and (array.ownership != "atomic" or write.waiver.data == "bounds"):
            return "it is written in `tc.unsafe`"
    adds = [each for each in model.accesses if is_add(each.op) and may_meet(each.op, add)]
    for access in adds:
        if access.amount is None or not _is_natural(model, access, access.amount):
            return "an amount that is added to it may be negative"
        total += _most_added(model, access, access.amount)
    limit, purpose = budget_of(array.dtype), f"the counter `{array_name(add.array)}` cannot wrap around"
    room = (c << min(_SYMBOL_BITS * len(factors_of(atom)), _PRODUCT_BITS) for atom, c in total.parts())
    if all(isinstance(each.op, tc.AtomicOp) and each.op.kind.data == "take" for each in adds):
        total = ZERO
    elif total.offset + sum(room) > limit:
        is_plain = all(each.amount and each.amount.is_constant and not each.iterations for each in adds)
        return "one block makes it wrap around" if is_plain and at_size(total, 1) > limit else _UNBOUNDED
    return Assumption(total, limit, array.dtype.bits, purpose)


def _is_natural(model: Model, access: Access, amount: Term) -> bool:
    facts, solver = [*reversed(access.guards), *model.facts], Solver(_WORK_LIMIT, lemmas=model.lemmas)
    return linear.proves(le(0, amount), facts) or solver.refutes([le(amount, -1), *facts])


def _most_added(model: Model, access: Access, amount: Term) -> Term:
    """A magnitude of all that one add, in all its threads and iterations, adds to one copy of the array."""
    launch, magnitudes = model.launch, Magnitudes(model.launch)
    threads = int(launch.every_thread.where(access.guards).sum())
    sharers = {Scope.GRID: product(launch.grid), Scope.CLUSTER: constant(launch.cluster_size)}
    blocks = sharers.get(launch.home_of(access.op.array), ONE)
    times = blocks * (threads * prod(lanes_of(access.op)))
    for iteration in (each.number for each in access.iterations if each.number.variables):
        bounds = (
            _per_step(times * magnitudes.of(span, access.guards), step) + times
            for step, span in _progressions(iteration, access.guards)
        )
        times = tightest(times * (iteration.high + 1), *bounds)
    gaps = (guard.args[0] for guard in access.guards if guard.kind == "le")
    ceilings = [amount, *(amount - gap for gap in gaps if is_fixed(amount - gap))]
    greatest = constant(max(linear.span(amount, access.guards)[1], 0))
    return times * tightest(greatest, *(magnitudes.of(ceiling, access.guards) for ceiling in ceilings))


def _progressions(iteration: Term, guards: list[Term]) -> Iterator[tuple[Term, Term]]:
    """Each guard that says `iteration * step <= span`, for a step that is a positive product of symbols."""
    for gap in (guard.args[0] for guard in guards if guard.kind == "le"):
        step = cofactor_of(gap, iteration)
        span = step * iteration - gap
        is_product = step.is_constant or (
            not step.offset
            and len(parts := list(step.parts())) == 1
            and all(is_symbol(factor) and factor.low >= 1 for factor in factors_of(parts[0][0]))
        )
        if step.low >= 1 and is_product and iteration not in span.variables:
            yield step, span


def _per_step(magnitude: Term, step: Term) -> Term:
    """At least the quotient. A factor of the step that does not cancel is 1 or more, and is left out."""
    symbols, size = (ONE, step.low) if step.is_constant else next(iter(step.parts()))
    parts = [
        ((None if symbols is ONE else exact_quotient(atom, symbols)) or atom, -(-coefficient // size))
        for atom, coefficient in magnitude.parts()
    ]
    return combine(parts, -(-magnitude.offset // size))
