"""Groups the accesses to an array, so that an unrolled loop costs one proof and not one for each pair."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tilecc.compiler.analysis.accesses import Effect, effect_of, lanes_of
from tilecc.compiler.analysis.prover.logic.evaluation import Points
from tilecc.compiler.analysis.prover.logic.pairs import Rivals
from tilecc.compiler.analysis.prover.logic.terms import Term, variables_of
from tilecc.compiler.analysis.prover.model.events import Access
from tilecc.compiler.analysis.prover.model.paths import LastBarriers
from tilecc.compiler.analysis.prover.questions.pitches import simplest_axes
from tilecc.compiler.analysis.prover.solvers import footprints, linear


@dataclass(eq=False)
class Family:
    """Accesses of one kind, each at `base` plus constant offsets, and all in `phases`."""

    effect: Effect
    base: tuple[Term, ...]
    phases: LastBarriers
    keeps_order: bool
    """With others of its kind, as the tile accesses of one block do."""
    members: dict[tuple[int, ...], list[Access]] = field(default_factory=dict)
    """By their offsets."""
    _footprints: dict[tuple[Term, tuple[int, ...]], list[Points] | None] = field(default_factory=dict)

    @cached_property
    def accesses(self) -> list[Access]:
        return [access for group in self.members.values() for access in group]

    @property
    def first(self) -> Access:
        return self.accesses[0]

    @cached_property
    def lines(self) -> set[object]:
        return {access.line for access in self.accesses}

    @cached_property
    def guards(self) -> list[Term]:
        """Those that all members share."""
        shared = set(self.first.guards).intersection(*(access.guards for access in self.accesses))
        return [guard for guard in self.first.guards if guard in shared]

    @cached_property
    def ranges(self) -> linear.Ranges:
        return linear.narrowed(self.guards)

    @cached_property
    def variables(self) -> list[Term]:
        terms = [term for phase in self.phases for term in (*phase.iterations, phase.when)]
        for access in self.accesses:
            terms += [*access.element, *access.guards, *(term for _, term in access.counters)]
            terms += [iteration.number for iteration in access.iterations]
        return variables_of(terms)

    def rests(self, owner: Term) -> list[Term]:
        """For each axis, the part of the index that a footprint leaves out."""
        small = frozenset(self._small_ranges(owner))
        return [index - footprints.enumerable_part(index, small) for index in self.base]

    def footprint(self, owner: Term, axes: tuple[int, ...]) -> list[Points] | None:
        """Columns of owners, and of what they access along these axes; None if there are too many."""
        if (owner, axes) not in self._footprints:
            self._footprints[owner, axes] = self._sweep(owner, axes)
        return self._footprints[owner, axes]

    def _small_ranges(self, owner: Term) -> linear.Ranges:
        return footprints.small_ranges([owner, *self.base], self.ranges)

    def _sweep(self, owner: Term, axes: tuple[int, ...]) -> list[Points] | None:
        ranges, rests, pieces = self._small_ranges(owner), self.rests(owner), []
        for offsets, group in self.members.items():
            indices = [self.base[axis] - rests[axis] + offsets[axis] for axis in axes]
            for guards in dict.fromkeys(tuple(access.guards) for access in group):
                if (columns := footprints.sweep([owner, *indices], guards, ranges)) is None:
                    return None
                pieces.append(columns)
        return [np.concatenate(column) for column in zip(*pieces, strict=True)]


def families_of(accesses: Sequence[Access], facts: Sequence[Term], rivals: Rivals) -> list[Family]:
    """For accesses to one array. Their axes need not be the array's: see `pitches`."""
    known = [[*reversed(access.guards), *facts] for access in accesses]
    axes = simplest_axes(zip(*(access.element for access in accesses), strict=True), known)
    families: dict[object, Family] = {}
    for position, access in enumerate(accesses):
        place = [axis[position] for axis in axes]
        phases = access.path.phases.between(rivals)
        kind = (
            effect_of(access.op),
            tuple(index - index.offset for index in place),
            phases,
            not rivals.span_blocks and bool(lanes_of(access.op)),
        )
        family = families.setdefault(kind, Family(*kind))
        family.members.setdefault(tuple(index.offset for index in place), []).append(access)
    return list(families.values())
