"""Sorts every bound into proved, certainly broken, or to be checked on the device."""

from collections import Counter
from dataclasses import dataclass, field
from math import prod
from typing import Literal

import numpy as np
from xdsl.ir import Operation

from tilecc.compiler.analysis.accesses import Bound, bounds_of
from tilecc.compiler.analysis.prover import footprints, linear, theory
from tilecc.compiler.analysis.prover.arithmetic import BITWISE, Substitution
from tilecc.compiler.analysis.prover.evaluation import Assignment, Grid, is_enumerable
from tilecc.compiler.analysis.prover.launch import is_symbol
from tilecc.compiler.analysis.prover.model import Access, Check, Model
from tilecc.compiler.analysis.prover.pairs import variables_of
from tilecc.compiler.analysis.prover.smt import Solver
from tilecc.compiler.analysis.prover.terms import TRUE, ZERO, Term, conjuncts, constant, le, negate, subterms
from tilecc.compiler.dialects.types import array_of
from tilecc.core.limits import MAX_ELEMENTS

Side = Literal["low", "high"]
_WORK_LIMIT = 1_000_000
_QUERY_LIMIT = 100_000
_MAX_SPLITS = 2_000
_MAX_FAILURES = 4
"""For one place in the source. Its other unrolled copies would only fail likewise."""
_MAX_POINTS = 1 << 18


@dataclass(frozen=True)
class Overrun:
    access: Access
    bound: Bound
    point: Assignment


@dataclass
class Doubts:
    """What could not be proved. An op that is in neither needs no check, or is never reached."""

    accesses: dict[Operation, dict[Bound, set[Side]]] = field(default_factory=dict)
    checks: set[Operation] = field(default_factory=set)

    def __len__(self) -> int:
        return len(self.checks) + sum(map(len, self.accesses.values()))


def find_doubts(model: Model) -> Doubts:
    prover, doubts = _Prover(model), Doubts()
    for event in model.events:
        if isinstance(event, Check) and event.op not in doubts.checks:
            if not prover.proves(event.op, event.condition, event.path.formulas):
                doubts.checks.add(event.op)
        elif isinstance(event, Access):
            for bound in bounds_of(event.op):
                index, last = event.limit(bound, model.launch)
                goals: dict[Side, Term] = {"low": le(0, index), "high": le(index, last)}
                for side, goal in goals.items():
                    is_doubted = side in doubts.accesses.get(event.op, {}).get(bound, ())
                    if not is_doubted and not prover.proves(event.op, goal, event.guards):
                        doubts.accesses.setdefault(event.op, {}).setdefault(bound, set()).add(side)
    return doubts


class _Prover:
    def __init__(self, model: Model) -> None:
        self.facts = conjuncts(model.facts)
        self.solver = Solver(_WORK_LIMIT, _QUERY_LIMIT)
        # A failed proof only leaves a check, which is not worth loading z3 for if nothing can race.
        owners = {array_of(access.op.array).ownership for access in model.accesses}
        self.may_use_z3 = model.launch.kernel.settings.track == "simt" or "disjoint" in owners
        self.effort = linear.Effort(left=_MAX_SPLITS)
        self._failures: Counter[object] = Counter()
        self._answers: dict[tuple[Term, ...], bool] = {}

    def proves(self, op: Operation, goal: Term, guards: list[Term]) -> bool:
        if goal is TRUE:
            return True
        if (key := (goal, *guards)) not in self._answers:
            facts = [*reversed(guards), *self.facts]
            self._answers[key] = (
                linear.proves(goal, facts, self.effort)
                or _holds_throughout(goal, guards)
                or self._by_z3(op, goal, facts)
            )
        return self._answers[key]

    def _by_z3(self, op: Operation, goal: Term, facts: list[Term]) -> bool:
        """Only where `linear` is weak, and where something could bound each unknown in the goal."""
        if not self.may_use_z3 or self._failures[op.location] >= _MAX_FAILURES:
            return False
        query = linear.related(negate(goal), facts)
        atoms = [atom for atom, _ in goal.args[0].parts()] if goal.kind == "le" else []
        compared = {atom for term in subterms(query[1:]) if term.kind != "app" for atom in term.args}
        if any((atom.kind == "app" or is_symbol(atom)) and atom not in compared for atom in atoms):
            return False
        is_hard = any(theory.is_nonlinear(term) or term.kind in BITWISE for term in subterms(query))
        is_proved = is_hard and self.solver.refutes(query)
        self._failures[op.location] += is_hard and not is_proved
        return is_proved


def _holds_throughout(goal: Term, guards: list[Term]) -> bool:
    if any(map(is_symbol, goal.variables)):
        return False
    values = footprints.sweep([goal], guards, footprints.small_ranges([goal], guards))
    return values is not None and bool(values[0].all())


def find_overruns(model: Model, doubts: Doubts) -> list[Overrun]:
    found: dict[Operation, Overrun] = {}
    for access in model.accesses:
        for bound in doubts.accesses.get(access.op, ()):
            if access.op not in found and (point := _certain_overrun(model, access, bound)) is not None:
                found[access.op] = Overrun(access, bound, point)
    return list(found.values())


def _certain_overrun(model: Model, access: Access, bound: Bound) -> Assignment | None:
    """A thread of the first block that leaves the bound whatever the data, in every launch on arrays that
    are not empty. For an index into a shared or local array, it is enough that the block is a full one."""
    launch = model.launch
    index, last = access.limit(bound, launch)
    tests = conjuncts([access.mask, *(c.formula for c in access.path.conditions if c.origin)])
    if not array_of(access.op.array).is_global and index.variables.isdisjoint(launch.blocks):
        tests = [test for test in tests if not _is_edge_test(model, test)]
    inputs = [v for v in variables_of([index, *tests]) if not is_symbol(v)]
    ranges = {v: (0, v.high if v.high < 1 << 12 and v not in launch.blocks else 0) for v in inputs}
    if prod(high + 1 for _, high in ranges.values()) > _MAX_POINTS:
        return None
    grid = Grid(ranges)
    live = np.ones(grid.size, np.bool_)
    for test in tests:
        if is_enumerable(test, grid.variables):
            live &= grid(test)
    extents = [symbol for symbol, (array, axis) in launch.origins.items() if None not in (array, axis)]
    facts = [*(le(1, extent) for extent in extents), *(r.condition for r in model.requirements)]
    for outside in (le(index, -1), le(last + 1, index)):
        slack = footprints.split(outside.args[0], grid.variables)[0] if outside.kind == "le" else ZERO
        if not live.any() or not is_enumerable(slack, grid.variables):
            continue
        candidates, depth = np.flatnonzero(live), grid(slack)[live]
        plain = is_enumerable(outside, grid.variables)
        best = candidates[np.argmax(grid(outside)[live]) if plain else np.argmin(depth)]
        point = {variable: int(grid(variable)[best]) for variable in ranges}
        fill = Substitution({variable: constant(value) for variable, value in point.items()})
        if all(linear.proves(fill(formula), facts) for formula in (outside, *tests)):
            return Assignment(point)
    return None


def _is_edge_test(model: Model, test: Term) -> bool:
    """A test such as `simt.index() < len(x)`, which whole blocks pass once the array is long enough."""
    if test.kind != "le" or test.variables.isdisjoint(model.launch.blocks):
        return False
    parts = dict(test.args[0].parts())
    symbols = [atom for atom in parts if is_symbol(atom)]
    is_free = all(parts[s] < 0 and s.high >= MAX_ELEMENTS for s in symbols) and not model.requirements
    return bool(symbols) and is_free and all(atom.kind == "var" for atom in parts)
