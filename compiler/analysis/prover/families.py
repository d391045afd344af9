"""Groups the accesses to an array, so that an unrolled loop costs one proof and not one for each pair."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tilecc.compiler.analysis.accesses import Effect, effect_of
from tilecc.compiler.analysis.prover import footprints, linear
from tilecc.compiler.analysis.prover.evaluation import Points
from tilecc.compiler.analysis.prover.model import Access
from tilecc.compiler.analysis.prover.paths import LastBarriers
from tilecc.compiler.analysis.prover.pitches import simplest_axes
from tilecc.compiler.analysis.prover.terms import Term, variables_of


@dataclass(eq=False)
class Family:
    """Accesses of one kind, each at `base` plus constant offsets, and all in `phases` if any are given."""

    effect: Effect
    base: tuple[Term, ...]
    phases: LastBarriers
    members: dict[tuple[int, ...], list[Access]] = field(default_factory=dict)
    """By their offsets."""
    _footprints: dict[object, list[Points] | None] = field(default_factory=dict)

    @cached_property
    def accesses(self) -> list[Access]:
        return [access for group in self.members.values() for access in group]

    @property
    def first(self) -> Access:
        return self.accesses[0]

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
        terms = [term for scope in self.phases for phase in scope for term in (*phase.turns, phase.when)]
        for access in self.accesses:
            terms += [*access.element, *access.guards, *(term for _, term in access.counters)]
            terms += [turn.number for turn in access.turns]
        return variables_of(terms)

    def footprint(self, owner: Term, axes: dict[int, Term], ranges: linear.Ranges) -> list[Points] | None:
        """Columns of owners, and of what they access along these axes; None if there are too many."""
        if (key := (owner, *axes.items())) not in self._footprints:
            self._footprints[key] = self._sweep(owner, axes, ranges)
        return self._footprints[key]

    def _sweep(self, owner: Term, axes: dict[int, Term], ranges: linear.Ranges) -> list[Points] | None:
        pieces = []
        for offsets, guards in dict.fromkeys(
            (at, tuple(a.guards)) for at, group in self.members.items() for a in group
        ):
            indices = [index + offsets[axis] for axis, index in axes.items()]
            if (columns := footprints.sweep([owner, *indices], guards, ranges)) is None:
                return None
            pieces.append(columns)
        return [np.concatenate(column) for column in zip(*pieces, strict=True)]


def families_of(accesses: Sequence[Access], facts: Sequence[Term], by_phase: bool) -> list[Family]:
    """For accesses to one array. Their axes need not be the array's: see `pitches`."""
    known = [[*reversed(access.guards), *facts] for access in accesses]
    axes = simplest_axes(zip(*(access.element for access in accesses), strict=True), known)
    families: dict[object, Family] = {}
    for position, access in enumerate(accesses):
        place = [axis[position] for axis in axes]
        phases = access.path.phases if by_phase else LastBarriers()
        kind = effect_of(access.op), tuple(index - index.offset for index in place), phases
        family = families.setdefault(kind, Family(*kind))
        family.members.setdefault(tuple(index.offset for index in place), []).append(access)
    return list(families.values())
