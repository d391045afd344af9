"""Looks for two threads that touch one element at the same time, at least one of them writing."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement, product
from operator import sub

from xdsl.ir import SSAValue

from tilecc.compiler.analysis.accesses import lanes_of
from tilecc.compiler.analysis.prover import footprints, lemmas
from tilecc.compiler.analysis.prover.arithmetic import Substitution
from tilecc.compiler.analysis.prover.evaluation import Assignment
from tilecc.compiler.analysis.prover.families import Family, families_of
from tilecc.compiler.analysis.prover.meetings import Meeting, between_blocks, within_block, within_scatter
from tilecc.compiler.analysis.prover.model import Access, Model
from tilecc.compiler.analysis.prover.pairs import Renaming, Rivals
from tilecc.compiler.analysis.prover.paths import Path
from tilecc.compiler.analysis.prover.separation import Separation
from tilecc.compiler.analysis.prover.smt import KERNEL_LIMIT, QUERY_LIMIT, Solver
from tilecc.compiler.analysis.prover.terms import (
    FALSE,
    TRUE,
    Term,
    all_of,
    any_of,
    constant,
    eq,
    le,
    row_major,
    variables_of,
)
from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.dialects.types import array_of

_MAX_REPORTS = 4
_WORK_TO_GO_ON = KERNEL_LIMIT - QUERY_LIMIT
"""Once the kernel is sure to be rejected, more or better reports are worth only so much time."""


@dataclass(frozen=True)
class Race:
    first: Access
    second: Access
    rivals: Rivals
    rename: Renaming
    """Gives the second thread's version of a term."""
    point: Assignment | None
    """None if the solver gave up."""
    is_certain: bool = False
    """The point depends on no data and on no value that the model leaves unknown."""


def is_race_free(model: Model, solver: Solver) -> bool:
    return next(_Search(model, solver, explains=False).races(), None) is None


def find_races(model: Model, solver: Solver) -> list[Race]:
    """No race exists if this is empty. Each one reported involves a line that the earlier ones do not."""
    search = _Search(model, solver, explains=True)
    found: list[Race] = []
    for race in search.races():
        found.append(race)
        if race.point is not None:
            search.reported |= _lines(race.first, race.second)
        if sum(each.point is not None for each in found) == _MAX_REPORTS or solver.work_left < _WORK_TO_GO_ON:
            break
    return [race for race in found if race.point is not None] or found[:1]


def _conflicting(families: Iterable[Family]) -> Iterator[tuple[Family, Family]]:
    """The pairs in which one writes, unless both are atomic."""
    for pair in combinations_with_replacement(families, 2):
        if any("write" in each.effect for each in pair) and not all("atomic" in each.effect for each in pair):
            yield pair


def _lines(*accesses: Access) -> set[object]:
    return {(span.file, span.line, span.caller) if (span := span_of(a.op)) else a.op for a in accesses}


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
                (scatter,) = families_of([access], self.facts, by_phase=False)
                yield from self._between(scatter, scatter, within_scatter(self.launch, scatter))
            if op.waiver is None and array_of(op.array).ownership in ("disjoint", "shared"):
                arrays.setdefault(op.array, []).append(access)
        for array, accesses in arrays.items():
            # Nothing races on an empty array.
            extents = (self.launch.extent(array, axis) for axis in range(array_of(array).rank))
            facts = [*self.facts, *(le(1, extent) for extent in extents)]
            # Blocks come first: a barrier cannot mend their races, so the advice would mislead.
            if array_of(array).is_global:
                for left, right in _conflicting(families_of(accesses, facts, by_phase=False)):
                    yield from self._between(left, right, between_blocks(self.launch, right))
            if self.launch.thread.variables:
                yield from self._within_block(families_of(accesses, facts, by_phase=True))

    def _within_block(self, families: list[Family]) -> Iterator[Race]:
        by_barrier: dict[int, dict[Family, None]] = {}
        for family in families:
            for phase in family.phases.by_block:
                by_barrier.setdefault(phase.barrier, {})[family] = None
        pairs = dict.fromkeys(pair for group in by_barrier.values() for pair in _conflicting(group))
        for left, right in pairs:
            for meeting in within_block(self.launch, left, right):
                yield from self._between(left, right, meeting)

    def _between(self, left: Family, right: Family, meeting: Meeting) -> Iterator[Race]:
        """Tries the cheap proofs, then z3 on whole families, then z3 on each pair that is left."""
        rename = meeting.rename
        setting = [*meeting.conditions, rename.differs(meeting.identity)]
        if all_of(*setting) is FALSE:
            return
        pairs: dict[tuple[int, ...], list[tuple[list[Access], list[Access]]]] = {}
        for (here, a), (there, b) in product(left.members.items(), right.members.items()):
            pairs.setdefault(tuple(map(sub, here, there)), []).append((a, b))
        indices, ranges = (left.base, right.base), (left.ranges, right.ranges)
        reach = max((abs(offset) for offsets in pairs for offset in offsets), default=0)
        separation = Separation(self.launch, rename, meeting.identity, indices, ranges, reach)
        pairs = {offsets: members for offsets, members in pairs.items() if not separation.holds(offsets)}
        if not pairs or self._footprints_apart(left, right, meeting):
            return
        setting += [*self.facts, *map(rename, self.facts)]
        setting += lemmas.quadratics(self.model.products, left.base, rename)
        gaps = [rename(b) - a for a, b in zip(*indices, strict=True)]
        same = {offsets: all_of(*map(eq, gaps, offsets)) for offsets in pairs}
        if len(left.accesses) + len(right.accesses) > 2 and self.solver.refutes(
            [any_of(*same.values()), *setting, *left.guards, *map(rename, right.guards)]
        ):
            return
        for offsets, members in pairs.items():
            for first, second in (pair for groups in members for pair in product(*groups)):
                is_news = not _lines(first, second) <= self.reported
                if is_news and (race := self._solve(first, second, meeting, [same[offsets], *setting])):
                    yield race

    def _solve(self, first: Access, second: Access, meeting: Meeting, setting: list[Term]) -> Race | None:
        rename = meeting.rename
        exact = [*setting, first.happens(self.launch), rename(second.happens(self.launch))]
        query = [*exact, *first.guards, *map(rename, second.guards)]
        if not self.explains:
            return None if self.solver.refutes(query) else Race(first, second, meeting.rivals, rename, None)
        if (point := self.solver.solve(query)) == "impossible":
            return None
        if isinstance(point, str):
            return Race(first, second, meeting.rivals, rename, None)
        exact += [first.path.tests_since(Path()), rename(second.path.tests_since(Path()))]
        fill = Substitution({variable: constant(point(variable)) for variable in variables_of(exact)})
        is_certain = all(fill(formula) is TRUE for formula in exact)
        return Race(first, second, meeting.rivals, rename, point, is_certain)

    def _footprints_apart(self, left: Family, right: Family, meeting: Meeting) -> bool:
        if meeting.rivals == "blocks":
            return False
        owner = meeting.identity[0]
        if meeting.rivals == "lanes":
            owner = row_major(meeting.identity, lanes_of(left.first.op))
        # An axis counts only if what cannot be enumerated of it is the same for both.
        rests = enumerate(zip(left.rests(owner), right.rests(owner), strict=True))
        axes = tuple(axis for axis, (mine, theirs) in rests if mine is meeting.rename(theirs))
        here, there = left.footprint(owner, axes), right.footprint(owner, axes)
        return here is not None and there is not None and footprints.never_shared(here, there)
