"""Bounds on how large values get, in a form that the host can check.

A *magnitude* is a polynomial with positive coefficients in the absolute values of the launch's symbols.
"""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from tilecc.compiler.analysis.prover.logic.launch import SymbolicLaunch, is_symbol
from tilecc.compiler.analysis.prover.logic.terms import (
    Term,
    combine,
    constant,
    exact_quotient,
    factors_of,
    product,
)
from tilecc.core.limits import MAX_ELEMENTS

_SMALL, _LARGE = 1 << 10, 1 << 16
"""Sizes for the symbols, at which to compare two bounds."""
_MAX_DEPTH = 12
_MAX_FACTS_CHAINED = 2


def at_size(magnitude: Term, size: int) -> int:
    """Its value if every symbol is this large."""
    return magnitude.offset + sum(c * pow(size, len(factors_of(atom))) for atom, c in magnitude.parts())


def tightest(*magnitudes: Term) -> Term:
    return min(magnitudes, key=lambda magnitude: at_size(magnitude, _LARGE))


class Magnitudes:
    def __init__(self, launch: SymbolicLaunch) -> None:
        self.launch = launch
        self._recorded: dict[SSAValue, dict[Term, Term]] = {}

    def record(self, value: SSAValue, term: Term, magnitude: Term) -> None:
        """Notes a bound that follows from how the value was computed, as the term alone may not show."""
        self._recorded.setdefault(value, {})[term] = magnitude

    def forget(self, value: SSAValue) -> None:
        """It is computed again, perhaps under other facts."""
        self._recorded.pop(value, None)

    def of_value(self, value: SSAValue, term: Term, facts: Sequence[Term]) -> Term:
        plain = self.of(term, facts)
        return tightest(plain, self._recorded.get(value, {}).get(term, plain))

    def of(self, term: Term, facts: Sequence[Term]) -> Term:
        """It bounds the term wherever the facts hold."""
        if term.kind == "sum":
            return combine(((self.of(atom, facts), abs(c)) for atom, c in term.parts()), abs(term.offset))
        largest = max(-term.low, term.high)
        if largest <= _SMALL or term.depth > _MAX_DEPTH:
            return constant(largest)
        if is_symbol(term):
            return term
        if term in self.launch.clusters:
            return self.launch.grid[self.launch.clusters.index(term)]
        if term.kind == "mul":
            return self._of_product(term, facts)
        operands = {"div": term.args[:1], "mod": term.args[1:], "ite": term.args[1:], "min": term.args}
        if term.kind in operands:
            derived = combine((self.of(arg, facts), 1) for arg in operands[term.kind])
        elif largest > MAX_ELEMENTS and facts:
            derived = self._ceiling(term, facts) + self._ceiling(-term, facts)
        else:
            return constant(largest)
        return derived if at_size(derived, _SMALL) < largest else constant(largest)

    def _of_product(self, atom: Term, facts: Sequence[Term]) -> Term:
        """`x // (a * b) * a` is at most `|x| + |a|`, which is far less than `|x| * |a|`."""
        for factor in atom.args:
            others = exact_quotient(atom, factor)
            if factor.kind == "div" and others and exact_quotient(factor.args[1], others) is not None:
                return self.of(factor.args[0], facts) + self.of(others, facts)
        return product(self.of(factor, facts) for factor in atom.args)

    def _ceiling(self, term: Term, facts: Sequence[Term], chain: int = _MAX_FACTS_CHAINED) -> Term:
        """A bound from above alone, which tests such as `k < n` give where an interval does not."""
        total = constant(max(term.offset, 0))
        for atom, coefficient in term.parts():
            signed = atom if coefficient > 0 else -atom
            bounds = [constant(max(signed.high, 0)), self.of(atom, ())]
            if chain and at_size(tightest(*bounds), _SMALL) > MAX_ELEMENTS:
                bounds += [
                    self._ceiling(limit, facts, chain - 1) for limit in _limits(atom, coefficient, facts)
                ]
            total += tightest(*bounds) * abs(coefficient)
        return total


def _limits(atom: Term, sign: int, facts: Sequence[Term]) -> list[Term]:
    """What the facts say that a multiple of the atom, with this sign, does not exceed."""
    gaps = (fact.args[0] for fact in facts if fact.kind == "le")
    return [atom * c - gap for gap in gaps for each, c in gap.parts() if each is atom and c * sign > 0]
