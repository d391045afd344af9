"""Wrap-around of index arithmetic, and the launch requirements that rule it out.

Wrapping is modelled exactly at first. Where that defeats a proof (`row * pitch` does wrap, for a pitch of
2**62), the kernel is modelled again *assuming* that it does not happen. Each assumption is a bound on a
*magnitude*: a polynomial in the absolute values of the launch's symbols, which the host can check.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.ir import SSAValue

from tilecc.compiler.analysis.prover.arithmetic import wrap
from tilecc.compiler.analysis.prover.evaluation import Assignment
from tilecc.compiler.analysis.prover.launch import Launch, is_symbol
from tilecc.compiler.analysis.prover.linear import span
from tilecc.compiler.analysis.prover.terms import Term, combine, constant, product
from tilecc.core.dtypes import DType

_ORDINARY = {32: 1 << 10, 64: 1 << 16}
"""By integer width: an assumption must allow every symbol to be this large at once."""


@dataclass(frozen=True)
class Assumption:
    magnitude: Term
    limit: int
    bits: int

    def implies(self, other: "Assumption") -> bool:
        gap = self.magnitude - other.magnitude
        return self.limit <= other.limit and gap.offset >= 0 and all(c >= 0 for _, c in gap.parts())


@dataclass
class Overflow:
    launch: Launch
    is_assuming: bool
    assumptions: list[Assumption] = field(default_factory=list)
    """Those made or, unless `is_assuming`, those that could be."""
    _magnitudes: dict[SSAValue, tuple[Term, Term]] = field(default_factory=dict)

    def fit(self, exact: Term, dtype: DType, facts: Sequence[Term], magnitude: Term | None) -> Term:
        """What `dtype` holds in place of the exact result."""
        least, most = dtype.limits
        low, high = span(exact, [*facts, *self.launch.sizes])
        if (least <= low and high <= most) or self.assume(magnitude, dtype, low >= 0):
            return exact
        return wrap(exact, least, most)

    def assume(self, magnitude: Term | None, dtype: DType, is_natural: bool) -> bool:
        """Whether a value of this magnitude may be taken to fit."""
        if magnitude is None or dtype.bits < 32 or not (dtype.is_signed or is_natural):
            return False
        # The host computes in f64, so 64-bit limits leave room for its rounding.
        assumption = Assumption(magnitude, min(dtype.limits[1], 1 << 62), dtype.bits)
        if _at(magnitude, _ORDINARY[dtype.bits]) > assumption.limit:
            return False
        if not any(known.implies(assumption) for known in self.assumptions):
            self.assumptions = [*(a for a in self.assumptions if not assumption.implies(a)), assumption]
        return self.is_assuming

    def record(self, value: SSAValue, term: Term, magnitude: Term) -> None:
        """Notes a bound that follows from how the value was computed, as the term alone may not show."""
        self._magnitudes[value] = term, magnitude

    def magnitude_of(self, value: SSAValue, term: Term) -> Term:
        recorded, magnitude = self._magnitudes.get(value, (None, term))
        plain = self.magnitude(term)
        return min(plain, magnitude, key=lambda m: _at(m, _ORDINARY[64])) if recorded is term else plain

    def magnitude(self, term: Term) -> Term:
        if term.kind == "sum":
            return combine(((self.magnitude(atom), abs(c)) for atom, c in term.parts()), abs(term.offset))
        largest = max(-term.low, term.high)
        if largest <= _ORDINARY[32] or term.depth > 12:
            return constant(largest)
        if is_symbol(term):
            return term
        if term in self.launch.blocks:
            return self.launch.grid[self.launch.blocks.index(term)]
        if term.kind == "mul":
            return product(map(self.magnitude, term.args))
        operands = {"div": term.args[:1], "mod": term.args[1:], "ite": term.args[1:], "min": term.args}
        if term.kind not in operands:
            return constant(largest)
        derived = combine((self.magnitude(arg), 1) for arg in operands[term.kind])
        return derived if _at(derived, _ORDINARY[32]) < largest else constant(largest)


def _at(magnitude: Term, size: int) -> int:
    return Assignment(dict.fromkeys(magnitude.variables, size))(magnitude)
