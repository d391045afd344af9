"""Finds indices that are certainly out of bounds. The others that stay in doubt are checked on the device.

An index is certainly wrong if some thread takes it outside whatever the data, in every launch that the
requirements allow, on arrays that are not empty, in which the loops around it run. For an index into a shared
or local array, it is enough that the block is a full one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np
from xdsl.ir import Operation

from tilecc.compiler.analysis.accesses import Bound
from tilecc.compiler.analysis.prover.logic.arithmetic import Substitution, floordiv, mod
from tilecc.compiler.analysis.prover.logic.evaluation import (
    MAX_POINTS,
    MAX_VALUES,
    Grid,
    is_enumerable,
)
from tilecc.compiler.analysis.prover.logic.launch import is_fixed, is_iteration, is_symbol
from tilecc.compiler.analysis.prover.logic.polynomials import own_part
from tilecc.compiler.analysis.prover.logic.terms import (
    FALSE,
    ZERO,
    Term,
    conjuncts,
    constant,
    le,
    negate,
    variables_of,
    within,
)
from tilecc.compiler.analysis.prover.model.events import Access, Check, Model
from tilecc.compiler.analysis.prover.model.paths import Path
from tilecc.compiler.analysis.prover.questions.bounds import Doubts
from tilecc.compiler.analysis.prover.solvers import footprints, linear
from tilecc.compiler.dialects.types import array_of
from tilecc.core.limits import MAX_ELEMENTS

_MAX_SPLITS = 300


@dataclass(frozen=True)
class Overrun:
    event: Access | Check
    bound: Bound | None
    """None for a check, as of a slice's edge."""
    last: Term
    """The greatest index allowed."""
    witness: dict[Term, Term]
    """The thread, its block and its iterations, which may depend on the launch."""
    index: Term
    """For that witness."""


def find_overruns(model: Model, doubts: Doubts) -> list[Overrun]:
    search, found = _Search(model), dict[Operation, Overrun]()
    for access in model.accesses:
        for bound in doubts.accesses.get(access.op, ()):
            if access.op not in found and (overrun := next(search.overruns(access, bound), None)):
                found[access.op] = overrun
    for check in model.events:
        is_open = check.op in doubts.checks and check.op not in found
        if is_open and isinstance(check, Check) and (overrun := next(search.failures(check), None)):
            found[check.op] = overrun
    return list(found.values())


class _Search:
    def __init__(self, model: Model) -> None:
        self.model, self.launch = model, model.launch
        extents = filter(self.launch.is_extent, self.launch.origins)
        self.facts = [*(le(1, extent) for extent in extents), *(r.condition for r in model.requirements)]
        self._grid = dict(zip(self.launch.clusters, self.launch.counts, strict=True))
        self.effort = linear.Effort(each=4, left=_MAX_SPLITS)

    def overruns(self, access: Access, bound: Bound) -> Iterator[Overrun]:
        index, last = access.limit(bound, self.launch)
        tests = conjuncts([access.mask, access.path.tests_since(Path())])
        if not array_of(access.op.array).is_global and index.variables.isdisjoint(self.launch.blocks):
            tests = [test for test in tests if not self._is_edge_test(test)]
        for point in self._witnesses(index, last, tests):
            yield Overrun(access, bound, last, point, Substitution(point)(index))

    def failures(self, check: Check) -> Iterator[Overrun]:
        if not check.details:
            return
        (index, extent), fails = check.details, negate(check.condition)
        for point in self._witnesses(index, extent - 1, conjuncts([check.path.tests_since(Path())])):
            fill = Substitution(point)
            if linear.proves(fill(fails), self.facts, self.effort):
                yield Overrun(check, None, fill(extent - 1), point, fill(index))

    def _witnesses(self, index: Term, last: Term, tests: list[Term]) -> Iterator[dict[Term, Term]]:
        for outside in (le(index, -1), le(last + 1, index)):
            for point in self._suspects(outside, tests) if outside is not FALSE else ():
                fill = Substitution(point)
                needed = [
                    fill(outside),
                    *(self._exists(variable, value) for variable, value in point.items()),
                ]
                needed += [fill(test) for test in tests if not self._starts_a_loop(test, fill)]
                if all(linear.proves(formula, self.facts, self.effort) for formula in needed):
                    yield point

    def _exists(self, variable: Term, value: Term) -> Term:
        return within(value, 0, self._grid[variable] - 1 if variable in self._grid else variable.high)

    def _suspects(self, outside: Term, tests: list[Term]) -> Iterator[dict[Term, Term]]:
        """In the first block; in any block that every launch has; in the last; and right at the edge."""
        yield from self._farthest(outside, tests, {})
        inputs = [variable for variable in variables_of([outside, *tests]) if not is_symbol(variable)]
        sizes = {block: size for block, size in self._grid.items() if block in inputs}
        if any(size.low > 1 for size in sizes.values()):
            yield from self._farthest(outside, tests, {block: size.low - 1 for block, size in sizes.items()})
        if last := {block: size - 1 for block, size in sizes.items() if block in outside.variables}:
            fill = Substitution(last)
            yield from (point | last for point in self._farthest(fill(outside), list(map(fill, tests)), {}))
        if edge := _at_the_edge(outside):
            yield dict.fromkeys(inputs, ZERO) | edge

    def _farthest(
        self, outside: Term, tests: list[Term], blocks: dict[Term, int]
    ) -> Iterator[dict[Term, Term]]:
        """The thread and the iterations that go farthest out; then the same in the last iteration of a long
        loop."""
        inputs = [variable for variable in variables_of([outside, *tests]) if not is_symbol(variable)]
        tried = {v: v.high if v.high < MAX_VALUES and v not in self._grid else 0 for v in inputs}
        tried |= blocks
        if prod(high + 1 for high in tried.values()) > MAX_POINTS:
            return
        grid = Grid({variable: (0, high) for variable, high in tried.items()})
        live = grid.where(tests)
        slack = footprints.enumerable_part(outside.args[0], grid.variables) if outside.kind == "le" else ZERO
        if not live.any() or not is_enumerable(slack, grid.variables):
            return
        # The first that fails reads best in a message.
        ranking = ~grid(outside) if is_enumerable(outside, grid.variables) else grid(slack)
        best = np.flatnonzero(live)[np.argmin(ranking[live])]
        point = {variable: constant(int(grid(variable)[best])) for variable in tried}
        yield point
        for test in (test for test in tests if test.kind == "le"):
            for iteration, coefficient in test.args[0].parts():
                if coefficient == 1 and iteration in outside.variables and is_iteration(iteration):
                    yield point | {iteration: Substitution(point)(iteration - test.args[0])}

    def _starts_a_loop(self, test: Term, fill: Substitution) -> bool:
        """Whether it only asks, of a launch that may say yes, that a loop has a first iteration."""
        inputs = [variable for variable in test.variables if not is_symbol(variable)]
        is_first_iteration = bool(inputs) and all(is_iteration(v) and fill(v) is ZERO for v in inputs)
        is_over_symbols = test.kind == "le" and all(atom.kind == "var" for atom, _ in test.args[0].parts())
        return is_first_iteration and is_over_symbols and not linear.proves(negate(fill(test)), self.facts)

    def _is_edge_test(self, test: Term) -> bool:
        """A test such as `simt.index() < len(x)`, which whole blocks pass once the array is long enough."""
        if test.kind != "le" or test.variables.isdisjoint(self.launch.blocks):
            return False
        parts = dict(test.args[0].parts())
        symbols = [atom for atom in parts if is_symbol(atom)]
        is_free = all(parts[symbol] < 0 and symbol.high >= MAX_ELEMENTS for symbol in symbols)
        return bool(symbols) and is_free and all(atom.kind == "var" for atom in parts)


def _at_the_edge(outside: Term) -> dict[Term, Term] | None:
    """The first to be outside, if the index counts blocks, threads and iterations as a number's digits do."""
    if outside.kind != "le":
        return None
    gap = outside.args[0]
    digits = sorted(((atom, -c) for atom, c in gap.parts() if not is_fixed(atom)), key=lambda part: -part[1])
    if not digits or any(atom.kind != "var" or weight < 0 for atom, weight in digits):
        return None
    rest, point = gap - own_part(gap) + (digits[-1][1] - 1), {}
    for variable, weight in digits:
        point[variable], rest = floordiv(rest, weight), mod(rest, weight)
    return point
