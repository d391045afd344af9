"""Rolls the unrolled copies of an access up again, so that they cost one proof, as they would in a loop.

Where the copies' polynomials differ in a coefficient, at any depth, a variable takes its place. Each copy is
then the rolled access at some values of those variables, so a proof for it holds for them all.
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from math import gcd

from tilecc.compiler.analysis.accesses import effect_of, lanes_of
from tilecc.compiler.analysis.prover.logic.arithmetic import BITWISE, rebuild
from tilecc.compiler.analysis.prover.logic.pairs import Rivals
from tilecc.compiler.analysis.prover.logic.terms import ONE, TRUE, ZERO, Term, eq, le, ne, variable
from tilecc.compiler.analysis.prover.model.events import Access
from tilecc.compiler.analysis.prover.model.paths import Condition, Path

COPY = "copy"
"""Starts the name of such a variable."""
_MAX_VARIABLES = 3
_ORDERED, _SYMMETRIC = ("div", "mod", "wrap", "app"), ("mul", "min", *BITWISE)
"""The atoms that are rolled up inside."""
_COMPARISONS: dict[str, Callable[[Term, int], Term]] = {"le": le, "eq": eq, "ne": ne}


def rolled_up(accesses: Sequence[Access], rivals: Rivals) -> list[Access]:
    """Stand-ins that do all that the accesses do, and perhaps more."""
    groups: dict[object, list[Access]] = {}
    for access in accesses:
        op = access.op
        kind = access.line, op.location, type(op), effect_of(op), lanes_of(op), access.last_blocks
        groups.setdefault((*kind, access.path.phases.between(rivals)), []).append(access)
    return [access for copies in groups.values() for access in _rolled(copies)]


def _rolled(copies: list[Access]) -> list[Access]:
    counters: dict[tuple[int, ...], Term] = {}
    indices = tuple(_general(axis, counters) for axis in zip(*(copy.indices for copy in copies), strict=True))
    if len(copies) == 1 or len(counters) > _MAX_VARIABLES:
        return copies
    shared = set(copies[0].guards).intersection(*(copy.guards for copy in copies))
    guards = [guard for guard in copies[0].guards if guard in shared]
    # A copy's own tests are its last ones. Before them may come those of earlier copies.
    own = ([guard for guard in reversed(copy.guards) if guard not in shared] for copy in copies)
    for tests in zip(*own, strict=False):
        if (kind := tests[0].kind) in _COMPARISONS and all(test.kind == kind for test in tests):
            needed = dict(counters)
            gap = _general([test.args[0] for test in tests], needed)
            guards += [_COMPARISONS[kind](gap, 0)] if needed == counters else []
    path = Path(tuple(map(Condition, guards)), copies[0].path.phases)
    return [replace(copies[0], path=path, iterations=(), indices=indices, mask=TRUE)]


def _general(polynomials: Sequence[Term], counters: dict[tuple[int, ...], Term]) -> Term:
    """One that covers them all. `counters` gives a variable by its value in each, and gains what it lacks."""
    rows = [dict(polynomial.parts()) for polynomial in polynomials]
    for twins in _twins(rows):
        arguments = zip(
            *(twin.args if twin.kind in _ORDERED else sorted(twin.args, key=_shape) for twin in twins),
            strict=True,
        )
        general = rebuild(twins[0], [_general(each, counters) for each in arguments])
        for row, twin in zip(rows, twins, strict=True):
            coefficient = row.pop(twin)
            row[general] = row.get(general, 0) + coefficient
    for row, polynomial in zip(rows, polynomials, strict=True):
        row[ONE] = row.get(ONE, 0) + polynomial.offset
    total = ZERO
    for atom in dict.fromkeys(atom for row in rows for atom in row):
        coefficients = [row.get(atom, 0) for row in rows]
        total += atom * coefficients[0]
        changes = [coefficient - coefficients[0] for coefficient in coefficients]
        if any(changes) and len(counters) <= _MAX_VARIABLES:
            step = gcd(*changes) * (1 if next(filter(None, changes)) > 0 else -1)
            values = tuple(change // step for change in changes)
            counter = variable(f"{COPY}{len(counters)}", min(values), max(values))
            total += counters.setdefault(values, counter) * atom * step
    return total


def _twins(rows: Sequence[dict[Term, int]]) -> list[list[Term]]:
    """Atoms, one from each row, that differ only in numbers inside: `(i + 1) // n` and `(i + 2) // n`."""
    by_shape: list[dict[int, list[Term]]] = [{} for _ in rows]
    for shapes, row in zip(by_shape, rows, strict=True):
        for atom in (atom for atom in row if atom.kind in (*_ORDERED, *_SYMMETRIC)):
            shapes.setdefault(_shape(atom), []).append(atom)
    groups = ([shapes.get(shape, []) for shapes in by_shape] for shape in by_shape[0])
    found = ([atom for (atom,) in group] for group in groups if all(len(atoms) == 1 for atoms in group))
    return [
        twins
        for twins in found
        if len(set(twins)) > 1 and len({(twin.kind, twin.data, len(twin.args)) for twin in twins}) == 1
    ]


@lru_cache(maxsize=4096)
def _shape(term: Term) -> int:
    """A hash that leaves out coefficients and offsets."""
    if term.kind == "sum":
        return sum(map(_shape, term.args))
    if term.kind not in (*_ORDERED, *_SYMMETRIC):
        return term.key
    args = list(map(_shape, term.args))
    return hash(
        (zlib.crc32(f"{term.kind}{term.data}".encode()), *(args if term.kind in _ORDERED else sorted(args)))
    )
