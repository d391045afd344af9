"""What linear solvers need to be told about atoms. Every formula made here is true at every point."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations, islice

from tilecc.compiler.analysis.prover import arithmetic
from tilecc.compiler.analysis.prover.arithmetic import BITWISE, MAX_SHIFT, floordiv, masked, mod
from tilecc.compiler.analysis.prover.terms import (
    COMPARISONS,
    ZERO,
    Term,
    all_of,
    any_of,
    combine,
    constant,
    divisor_of,
    eq,
    factors_of,
    implies,
    le,
    lt,
    ne,
    negate,
    product,
    subterms,
    within,
)

SCAN = "scan"
"""Starts the name of an exclusive scan of natural numbers. It ends with the thread and its value."""
LATEST = "turn of the latest barrier"
"""Starts the name of that turn before a given one. It ends with the given one, and 1 if it has a barrier."""
_MAX_PAIRS = 120
_MAX_CASES = 65


def is_nonlinear(atom: Term) -> bool:
    """Whether `definition` leaves some of the atom's meaning out."""
    if atom.kind in ("div", "mod"):
        return not atom.args[1].is_constant
    return atom.kind == "mul" or (atom.kind in BITWISE and not any(arg.is_constant for arg in atom.args))


@lru_cache(maxsize=1024)
def definition(atom: Term) -> list[Term]:
    """Formulas that tie an atom to its arguments."""
    if atom.kind in ("div", "mod"):
        return _division(atom, *atom.args)
    if atom.kind == "min":
        return [*(le(atom, arg) for arg in atom.args), any_of(*(le(arg, atom) for arg in atom.args))]
    if atom.kind == "ite":
        condition, then, otherwise = atom.args
        return [any_of(all_of(condition, eq(atom, then)), all_of(negate(condition), eq(atom, otherwise)))]
    if atom.kind == "wrap":
        inner, size = atom.args[0], atom.high - atom.low + 1
        outside = negate(within(inner, atom.low, atom.high))
        return [eq(atom, inner - floordiv(inner - atom.low, size) * size), any_of(eq(atom, inner), outside)]
    if atom.kind == "pow2":
        shift = arithmetic.minimum(arithmetic.maximum(atom.args[0], ZERO), constant(MAX_SHIFT))
        return [any_of(*(all_of(eq(shift, n), eq(atom, 1 << n)) for n in range(shift.low, shift.high + 1)))]
    return _bits(atom, *atom.args) if atom.kind in BITWISE else []


def _division(atom: Term, term: Term, divisor: Term) -> list[Term]:
    quotient = atom if atom.kind == "div" else floordiv(term, divisor)
    remainder = atom if atom.kind == "mod" else mod(term, divisor)
    exact = eq(term, quotient * divisor + remainder)
    if divisor.is_constant:
        return [exact]
    natural = all_of(le(0, quotient), le(quotient, term), le(remainder, term))
    return [
        any_of(
            all_of(lt(0, divisor), exact, within(remainder, 0, divisor - 1), implies(le(0, term), natural)),
            all_of(lt(divisor, 0), exact, within(remainder, divisor + 1, 0)),
            all_of(eq(divisor, 0), eq(quotient, 0), eq(remainder, 0)),
        )
    ]


def _by_constant(kind: str, term: Term, number: int) -> Term:
    common = masked(term, number)
    return common if kind == "and" else term + number - common * (1 if kind == "or" else 2)


def _bits(atom: Term, left: Term, right: Term) -> list[Term]:
    if left.is_constant or right.is_constant:
        number, term = (left, right) if left.is_constant else (right, left)
        return [eq(atom, _by_constant(atom.kind, term, number.low))]
    if atom.kind == "and":
        return [implies(le(0, side), within(atom, 0, side)) for side in (left, right)]
    natural = all_of(le(0, left), le(0, right))
    if atom.kind == "or":
        return [implies(natural, all_of(le(left, atom), le(right, atom), le(atom, left + right)))]
    return [implies(natural, all_of(le(left - right, atom), le(right - left, atom), le(atom, left + right)))]


def _steadiness(term: Term) -> tuple[bool, bool, int]:
    """Sorts first what two threads are likeliest to share, and then what has few values."""
    names = [variable.data[0] for variable in term.variables]
    is_own = any(name.startswith(("thread", "lane")) for name in names)
    return is_own, not all(name.startswith("$") for name in names), term.high - term.low


def pivots(atom: Term) -> list[Term]:
    """The arguments of a nonlinear atom that make it linear once they are fixed."""
    if atom.kind in ("div", "mod"):
        return [atom.args[1]]
    return list(dict.fromkeys(sorted(atom.args, key=_steadiness)[:-1]))


def case(atom: Term, numbers: Sequence[int]) -> Term:
    """What a nonlinear atom is when its pivots have these values."""
    fixed = dict(zip(pivots(atom), numbers, strict=True))
    if atom.kind in BITWISE:
        value = _by_constant(atom.kind, next(arg for arg in atom.args if arg not in fixed), numbers[0])
    else:
        value = arithmetic.rebuild(atom, [constant(fixed[a]) if a in fixed else a for a in atom.args])
    return implies(all_of(*(eq(pivot, number) for pivot, number in fixed.items())), eq(atom, value))


def _all_cases(atom: Term) -> Iterator[Term]:
    """Makes an atom linear outright, if its pivot has few values."""
    pivot, *others = pivots(atom)
    if not others and pivot.kind == "pow2":
        yield from (case(atom, [1 << n]) for n in range(pivot.low.bit_length() - 1, pivot.high.bit_length()))
    elif not others and pivot.high - pivot.low < (_MAX_CASES if atom.kind != "mul" else 3):
        yield from (case(atom, [number]) for number in range(pivot.low, pivot.high + 1))


def identities(formulas: Sequence[Term]) -> Iterator[Term]:
    """Ties together two ways to write one value. The atoms that they bring need `lemmas` in turn."""
    found = dict.fromkeys(term for term in subterms(formulas) if is_nonlinear(term))
    for atom in found:
        if (
            atom.kind == "div"
            and (whole := atom.args[1]).kind == "mul"
            and all(f.low >= 0 for f in whole.args)
        ):
            for factor in whole.args:
                if (partial := floordiv(atom.args[0], factor)) in found:
                    yield eq(atom, floordiv(partial, cofactor_of(whole, factor)))
        for term, mask in _both_ways(atom) if atom.kind == "and" else ():
            if (overlap := arithmetic.bitwise("and", mask, mask + 1)) in found and overlap is not atom:
                yield implies(all_of(le(0, mask), eq(overlap, 0)), eq(atom, mod(term, mask + 1)))


def lemmas(formulas: Sequence[Term]) -> list[Term]:
    """Relations among the nonlinear atoms and the ordered unknowns of these formulas."""
    found = list(subterms(formulas))
    made = [lemma for atom in found if is_nonlinear(atom) for lemma in _all_cases(atom)]
    made += _exclusive_ors([atom for atom in found if atom.kind == "xor" and is_nonlinear(atom)])
    made += _orders(
        [atom for atom in found if atom.kind == "app" and atom.data[0].startswith((SCAN, LATEST))]
    )
    signs = list(_products(found))
    if any(atom.kind == "mul" and len(atom.args) > 2 for atom in found):
        signs += _products(list(subterms([*formulas, *(cofactor for _, cofactor in signs)])), signs)
    return made + [_sign_rule(factor, cofactor) for factor, cofactor in dict.fromkeys(signs)]


def _exclusive_ors(atoms: Sequence[Term]) -> Iterator[Term]:
    """`a ^ b = c` ties its three values alike: any two of them give the third."""
    for atom in atoms:
        a, b = atom.args
        for zero, (x, y) in ((a, (atom, b)), (b, (atom, a)), (atom, (a, b))):
            yield any_of(all_of(eq(zero, 0), eq(x, y)), all_of(ne(zero, 0), ne(x, y)))
    for first, second in islice(combinations(atoms, 2), _MAX_PAIRS // 8):
        for (shared, a), (twin, b) in ((p, q) for p in _both_ways(first) for q in _both_ways(second)):
            for x, y in ((b, second), (second, b)):
                alike = any_of(all_of(eq(a, x), eq(first, y)), all_of(ne(a, x), ne(first, y)))
                yield implies(eq(shared, twin), alike)


def _both_ways(atom: Term) -> tuple[tuple[Term, ...], ...]:
    return atom.args, atom.args[::-1]


def _orders(atoms: Sequence[Term]) -> Iterator[Term]:
    for one, other in islice(combinations(atoms, 2), _MAX_PAIRS):
        if one.data == other.data:
            together = all_of(*(eq(a, b) for a, b in zip(one.args[:-2], other.args[:-2], strict=True)))
            for early, late in ((one, other), (other, one)):
                before = all_of(together, lt(early.args[-2], late.args[-2]))
                place, amount = early.args[-2:]
                is_scan = one.data[0].startswith(SCAN)
                yield implies(
                    before, le(early + amount, late) if is_scan else any_of(le(amount, 0), le(place, late))
                )


def _products(found: Sequence[Term], known: Sequence[tuple[Term, Term]] = ()) -> Iterator[tuple[Term, Term]]:
    """Pairs (factor, cofactor) whose product the formulas hold, or the difference of two such products."""
    polynomials = [term.args[0] for term in found if term.kind in COMPARISONS] + [c for _, c in known]
    polynomials += [atom for atom in found if atom.kind == "mul"]
    for factor in dict.fromkeys(pivot for atom in found if atom.kind == "mul" for pivot in pivots(atom)):
        cofactors: dict[Term, None] = {}
        for polynomial in polynomials:
            whole = cofactor_of(polynomial, factor)
            if not whole.is_constant:
                cofactors |= dict.fromkeys((_primitive(whole), _primitive(whole - whole.offset)))
        pairs = islice(combinations(cofactors, 2), _MAX_PAIRS // 2)
        mixed = [
            _primitive(a + b * sign) for a, b in pairs for sign in (-1, 1) if sign < 0 or _is_mixed(a, b)
        ]
        yield from ((factor, cofactor) for cofactor in (*cofactors, *mixed) if not cofactor.is_constant)


def _is_mixed(*terms: Term) -> bool:
    return any(coefficient < 0 for term in terms for _, coefficient in term.parts())


def cofactor_of(polynomial: Term, factor: Term) -> Term:
    """What the polynomial multiplies this atom by."""

    def without(atom: Term) -> Term:
        rest = list(factors_of(atom))
        rest.remove(factor)
        return product(rest)

    return combine((without(atom), c) for atom, c in polynomial.parts() if factor in factors_of(atom))


def _primitive(term: Term) -> Term:
    """Scaled down to coprime coefficients, the first of them positive."""
    if term.is_constant:
        return term
    common = divisor_of(term) * (1 if next(iter(term.parts()))[1] > 0 else -1)
    return combine(((atom, c // common) for atom, c in term.parts()), term.offset // common)


@lru_cache(maxsize=1024)
def _sign_rule(factor: Term, cofactor: Term) -> Term:
    whole = factor * cofactor
    rules = [implies(any_of(eq(cofactor, 0), eq(factor, 0)), eq(whole, 0))]
    for a in (1, -1):
        for b in (1, -1):
            x, y = factor * a, cofactor * b
            rules.append(implies(all_of(le(1, x), le(1, y)), le(x + y - 1, whole * (a * b))))
    return all_of(*rules)
