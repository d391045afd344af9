"""Recovers the axes of a flattened index, which takes the run-time product out of the race proof.

If every access to an array is at `row * pitch + column` with `0 <= column < pitch`, then two of them meet
exactly when their rows and their columns are equal. A grid-stride loop has this form too.
"""

from collections.abc import Iterator, Sequence
from math import gcd

from tilecc.compiler.analysis.prover import linear
from tilecc.compiler.analysis.prover.launch import is_symbol
from tilecc.compiler.analysis.prover.terms import Term, combine, divisor_of, factors_of, within
from tilecc.compiler.analysis.prover.theory import cofactor_of

Column = Sequence[Term]
"""One axis: its index in each access."""


def unflatten(column: Column, facts: Sequence[Sequence[Term]]) -> list[Column]:
    """As many axes as this one can be split into, given what is known at each access."""
    for pitch, rows in _candidates(column):
        rests = [index - row * pitch for index, row in zip(column, rows, strict=True)]
        cases = zip(rests, facts, strict=True)
        if all(linear.proves(within(rest, 0, pitch - 1), known) for rest, known in cases):
            return [*unflatten(rows, facts), *unflatten(rests, facts)]
    return [column]


def _candidates(column: Column) -> Iterator[tuple[Term, Column]]:
    products = (atom for index in column for atom, _ in index.parts() if atom.kind == "mul")
    for factor in dict.fromkeys(factor for atom in products for factor in factors_of(atom)):
        # All threads must mean the same pitch.
        if all(map(is_symbol, factor.variables)):
            rows = [cofactor_of(index, factor) for index in column]
            common = gcd(*(gcd(divisor_of(row), row.offset) for row in rows))
            for scale in dict.fromkeys((common, 1)):
                yield factor * scale, [_divided(row, scale) for row in rows]


def _divided(term: Term, number: int) -> Term:
    return combine(((atom, c // number) for atom, c in term.parts()), term.offset // number)
