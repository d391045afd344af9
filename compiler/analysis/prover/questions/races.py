"""Looks for two threads that touch one element at the same time, at least one of them writing."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import combinations_with_replacement, compress, permutations, product
from operator import sub
from typing import NamedTuple

from xdsl.ir import SSAValue

from tilecc.compiler.analysis.accesses import lanes_of
from tilecc.compiler.analysis.prover.logic.arithmetic import Substitution
from tilecc.compiler.analysis.prover.logic.evaluation import Assignment
from tilecc.compiler.analysis.prover.logic.launch import is_symbol
from tilecc.compiler.analysis.prover.logic.pairs import SCATTERED, Renaming, Rivals
from tilecc.compiler.analysis.prover.logic.terms import (
    FALSE,
    TRUE,
    Term,
    all_of,
    any_of,
    constant,
    eq,
    le,
    negate,
    row_major,
    variables_of,
)
from tilecc.compiler.analysis.prover.model.events import Access, Model
from tilecc.compiler.analysis.prover.model.paths import Path
from tilecc.compiler.analysis.prover.questions.concurrency import (
    Concurrency,
    at_any_time,
    between_barriers,
    within_scatter,
)
from tilecc.compiler.analysis.prover.questions.families import Family, families_of
from tilecc.compiler.analysis.prover.questions.last_blocks import are_ordered
from tilecc.compiler.analysis.prover.questions.rolling import rolled_up
from tilecc.compiler.analysis.prover.solvers import footprints, lemmas
from tilecc.compiler.analysis.prover.solvers.separation import Separation
from tilecc.compiler.analysis.prover.solvers.smt import KERNEL_LIMIT, QUERY_LIMIT, Solver
from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.choices import choice_of
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.dialects.types import array_of

_MAX_REPORTS = 4
_MANY_FAMILIES = _MANY_PHASES = 8
_WORK_IN_BULK = 2 * QUERY_LIMIT
_WORK_TO_GO_ON = KERNEL_LIMIT - QUERY_LIMIT
"""Once the kernel is sure to be rejected, more or better reports are worth only so much time."""

_Pairs = dict[tuple[int, ...], list[tuple[list[Access], list[Access]]]]
"""Members of two families, by the difference of their offsets."""


class Race(NamedTuple):
    first: Access
    second: Access
    rivals: Rivals
    rename: Renaming
    """Gives the second thread's version of a term."""
    point: Assignment | None
    """None if the solver gave up."""
    is_certain: bool = False
    """The point depends on no data and on no value that the model leaves unknown."""
    conditions: tuple[Term, ...] = ()
    """All that the point must meet for the race to happen."""


def is_race_free(model: Model, solver: Solver) -> bool:
    return next(_Search(model, solver, explains=False).races(), None) is None


def find_races(model: Model, solver: Solver, stops_at_a_doubt: bool = False) -> list[Race]:
    """No race exists if this is empty. Each one reported involves a line that the earlier ones do not."""
    search = _Search(model, solver, explains=True)
    found: list[Race] = []
    for race in search.races():
        if stops_at_a_doubt and not found and not race.is_certain:
            return [race]
        found.append(race)
        if race.point is not None:
            search.reported |= {race.first.line, race.second.line}
        if sum(each.point is not None for each in found) == _MAX_REPORTS or solver.work_left < _WORK_TO_GO_ON:
            break
    return [race for race in found if race.point is not None] or found[:1]


def _concurrent(families: list[Family]) -> list[list[Family]]:
    """Those that may follow one barrier which all their rivals pass."""
    by_barrier: dict[int, dict[Family, None]] = {}
    for family in families:
        _, phases = family.phases.by_scope[0]
        for barrier in [phase.barrier for phase in phases] or [0]:
            by_barrier.setdefault(barrier, {})[family] = None
    return [list(group) for group in by_barrier.values()]


def _conflicting(groups: list[list[Family]]) -> Iterable[tuple[Family, Family]]:
    """The pairs of one group in which one writes, unless both are atomic or they keep their order."""
    return dict.fromkeys(
        (a, b)
        for group in groups
        for a, b in combinations_with_replacement(group, 2)
        if "write" in a.effect + b.effect and not ("atomic" in a.effect and "atomic" in b.effect)
        if not (a.keeps_order and b.keeps_order)
    )


class _Search:
    def __init__(self, model: Model, solver: Solver, explains: bool) -> None:
        self.model, self.launch, self.solver, self.explains = model, model.launch, solver, explains
        self.facts = model.facts
        self.reported: set[object] = set()

    def races(self) -> Iterator[Race]:
        arrays: dict[SSAValue, list[Access]] = {}
        for access in self.model.accesses:
            op = access.op
            if op.waiver is None and isinstance(op, tc.StoreOp) and lanes_of(op):
                (scatter,) = families_of([access], self.facts, SCATTERED)
                yield from self._between(scatter, scatter, within_scatter(self.launch, scatter))
            if op.waiver is None and array_of(op.array).can_race:
                arrays.setdefault(op.array, []).append(access)
        for array, accesses in arrays.items():
            # Nothing races on an empty array.
            axes = () if choice_of(array) else range(array_of(array).rank)
            extents = (self.launch.extent(array, axis) for axis in axes)
            facts = [*self.facts, *(le(1, extent) for extent in extents)]
            # Blocks come first: a block's barrier cannot mend their races, so the advice would mislead.
            if (home := self.launch.home_of(array)) < Scope.BLOCK:
                yield from self._among(accesses, facts, Rivals(home, Scope.BLOCK))
            if self.launch.thread.variables:
                yield from self._among(accesses, facts, Rivals(Scope.BLOCK, Scope.THREAD))

    def _among(self, accesses: list[Access], facts: list[Term], rivals: Rivals) -> Iterator[Race]:
        """Unrolled code is first taken in bulk. A tile access counts as made by every thread of its block."""
        groups = _concurrent(families_of(accesses, facts, rivals))
        if not rivals.span_blocks:
            groups = [self._contenders(group) if len(group) >= _MANY_FAMILIES else group for group in groups]
        pairs = _conflicting(groups)
        is_crowded = any(len(group) >= _MANY_FAMILIES for group in groups)
        if is_crowded and 2 * len(rolled := rolled_up(accesses, rivals)) <= len(accesses):
            suspects = self._suspects(families_of(rolled, facts, rivals), rivals)
            pairs = ((a, b) for a, b in pairs if not suspects.isdisjoint(product(a.lines, b.lines)))
        yield from self._in_pairs(pairs, rivals)

    def _suspects(self, rolled: list[Family], rivals: Rivals) -> set[tuple[object, ...]]:
        """The pairs of lines that are not proved in bulk. The attempt takes no work from their own proof."""
        solver = replace(self.solver, work_left=min(self.solver.work_left, _WORK_IN_BULK))
        attempt = _Search(self.model, solver, explains=False)
        races = attempt._in_pairs(_conflicting(_concurrent(rolled)), rivals)
        return {pair for race in races for pair in permutations((race.first.line, race.second.line))}

    def _contenders(self, group: list[Family]) -> list[Family]:
        """Leaves out the families that, by enumeration, share no written element with another thread."""
        owner, common = self.launch.thread, frozenset(self.launch.blocks)
        columns = enumerate(zip(*(family.rests(owner) for family in group), strict=True))
        axes = tuple(
            axis
            for axis, (rest, *others) in columns
            if {*others} <= {rest} and all(is_symbol(v) or v in common for v in rest.variables)
        )
        touched = [found for family in group if (found := family.footprint(owner, axes)) is not None]
        if len(touched) < len(group):
            return group
        return list(compress(group, footprints.contend(touched, ["write" in each.effect for each in group])))

    def _in_pairs(self, pairs: Iterable[tuple[Family, Family]], rivals: Rivals) -> Iterator[Race]:
        launch = self.launch
        for left, right in pairs:
            if left.lines <= self.reported and right.lines <= self.reported:
                continue
            # Conditional barriers in loops can give thousands of ways to meet.
            has_many_phases = len(list(left.phases)) >= _MANY_PHASES
            if has_many_phases and not self._unseparated(left, right, at_any_time(launch, rivals, right)):
                continue
            for concurrency in between_barriers(launch, rivals, left, right):
                yield from self._between(left, right, concurrency)

    def _unseparated(self, left: Family, right: Family, concurrency: Concurrency) -> _Pairs:
        """The members that the cheap proofs do not keep apart."""
        pairs: _Pairs = {}
        for (here, a), (there, b) in product(left.members.items(), right.members.items()):
            pairs.setdefault(tuple(map(sub, here, there)), []).append((a, b))
        indices, ranges = (left.base, right.base), (left.ranges, right.ranges)
        reach = max((abs(offset) for offsets in pairs for offset in offsets), default=0)
        separation = Separation(self.launch, concurrency.rename, concurrency.identity, indices, ranges, reach)
        pairs = {offsets: members for offsets, members in pairs.items() if not separation.holds(offsets)}
        return {} if not pairs or self._footprints_apart(left, right, concurrency) else pairs

    def _between(self, left: Family, right: Family, concurrency: Concurrency) -> Iterator[Race]:
        """Tries the cheap proofs, then z3 on whole families, then z3 on each pair that is left."""
        rename = concurrency.rename
        setting = [*concurrency.conditions, rename.differs(concurrency.identity)]
        if all_of(*setting) is FALSE or not (pairs := self._unseparated(left, right, concurrency)):
            return
        setting += [*self.facts, *map(rename, self.facts)]
        setting += lemmas.quadratics(self.model.products, left.base, rename)
        gaps = [rename(b) - a for a, b in zip(left.base, right.base, strict=True)]
        same = {offsets: all_of(*map(eq, gaps, offsets)) for offsets in pairs}
        if len(left.accesses) + len(right.accesses) > 2 and self.solver.refutes(
            [any_of(*same.values()), *setting, *left.guards, *map(rename, right.guards)]
        ):
            return
        for offsets, members in pairs.items():
            for first, second in (pair for groups in members for pair in product(*groups)):
                is_news = not {first.line, second.line} <= self.reported
                if is_news and (race := self._solve(first, second, concurrency, [same[offsets], *setting])):
                    yield race

    def _solve(
        self, first: Access, second: Access, concurrency: Concurrency, setting: list[Term]
    ) -> Race | None:
        rename = concurrency.rename
        exact = [*setting, first.happens(self.launch), rename(second.happens(self.launch))]
        if concurrency.rivals.span_blocks:
            exact.append(negate(are_ordered(first, second, rename)))
        query = [*exact, *first.guards, *map(rename, second.guards)]
        if not self.explains:
            return (
                None if self.solver.refutes(query) else Race(first, second, concurrency.rivals, rename, None)
            )
        if (point := self.solver.solve(query)) == "impossible":
            return None
        if isinstance(point, str):
            return Race(first, second, concurrency.rivals, rename, None)
        exact += [first.path.tests_since(Path()), rename(second.path.tests_since(Path()))]
        fill = Substitution({variable: constant(point(variable)) for variable in variables_of(exact)})
        is_certain = all(fill(formula) is TRUE for formula in exact)
        return Race(first, second, concurrency.rivals, rename, point, is_certain, tuple(exact))

    def _footprints_apart(self, left: Family, right: Family, concurrency: Concurrency) -> bool:
        if concurrency.rivals.span_blocks:
            return False
        owner = concurrency.identity[0]
        if concurrency.rivals == SCATTERED:
            owner = row_major(concurrency.identity, lanes_of(left.first.op))
        # An axis counts only if what cannot be enumerated of it is the same for both.
        rests = enumerate(zip(left.rests(owner), right.rests(owner), strict=True))
        axes = tuple(axis for axis, (mine, theirs) in rests if mine is concurrency.rename(theirs))
        here, there = left.footprint(owner, axes), right.footprint(owner, axes)
        return here is not None and there is not None and footprints.never_shared(here, there)
