"""The prover's algebra against Python's integers: every simplification, interval and lemma must be true."""

import itertools
import operator
from random import Random
from types import SimpleNamespace

import pytest

from tilecc.compiler.analysis.prover.logic import arithmetic, terms
from tilecc.compiler.analysis.prover.logic.evaluation import Assignment, Grid
from tilecc.compiler.analysis.prover.model.magnitudes import Magnitudes
from tilecc.compiler.analysis.prover.solvers import lemmas, linear, theory
from tilecc.compiler.analysis.prover.solvers.smt import Solver

VARIABLES = [terms.variable("thread0", 0, 7), terms.variable("iteration1", -3, 4), terms.variable("$n", 0, 3)]
POINTS = [
    dict(zip(VARIABLES, values, strict=True))
    for values in itertools.product(*(range(v.low, v.high + 1) for v in VARIABLES))
]
OPERATIONS = [
    *[(operator.add, operator.add), (operator.sub, operator.sub), (operator.mul, operator.mul)] * 3,
    (arithmetic.floordiv, lambda a, b: a // b if b else 0),
    (arithmetic.mod, lambda a, b: a % b if b else 0),
    (arithmetic.minimum, min),
    (arithmetic.maximum, max),
    (lambda a, b: arithmetic.bitwise("and", a, b), operator.and_),
    (lambda a, b: arithmetic.bitwise("or", a, b), operator.or_),
    (lambda a, b: arithmetic.bitwise("xor", a, b), operator.xor),
    (lambda a, b: arithmetic.wrap(a + b, -8, 7), lambda a, b: (a + b + 8) % 16 - 8),
    (lambda a, b: arithmetic.wrap(a * b, 0, 3), lambda a, b: a * b % 4),
    (lambda a, b: arithmetic.choose(terms.lt(a, b), b, a * 2), lambda a, b: b if a < b else a * 2),
    (lambda a, b: arithmetic.as_number(terms.eq(a, b)), lambda a, b: int(a == b)),
    (
        lambda a, b: arithmetic.bitwise("and", a, arithmetic.power_of_two(arithmetic.mod(b, 3) + 1) - 1),
        lambda a, b: a & (1 << b % 3 + 1) - 1,
    ),
    *[
        (
            lambda a, b, kind=kind: arithmetic.bitwise(
                kind, a, arithmetic.power_of_two(arithmetic.mod(b, 3))
            ),
            lambda a, b, compute=compute: compute(a, 1 << b % 3),
        )
        for kind, compute in arithmetic.BITWISE.items()
    ],
]


def expression(random, depth):
    """A term, and its value at each point as Python computes it."""
    if depth == 0 or random.random() < 0.15:
        if random.random() < 0.55:
            variable = random.choice(VARIABLES)
            return variable, [point[variable] for point in POINTS]
        number = random.choice((-8, -4, -3, -1, 0, 1, 2, 3, 4, 6, 7, 8, 12, 16))
        return terms.constant(number), [number] * len(POINTS)
    build, compute = random.choice(OPERATIONS)
    (left, lefts), (right, rights) = expression(random, depth - 1), expression(random, depth - 1)
    return build(left, right), list(map(compute, lefts, rights))


def conjecture(random):
    """A few comparisons, and whether they all hold at some point."""
    formulas, truths = [], []
    for _ in range(3):
        (left, lefts), (right, rights) = expression(random, 2), expression(random, 1)
        build, compute = random.choice(
            ((terms.lt, operator.lt), (terms.eq, operator.eq), (terms.ne, operator.ne))
        )
        formulas.append(build(left, right))
        truths.append(list(map(compute, lefts, rights)))
    return formulas, any(map(all, zip(*truths, strict=True)))


@pytest.mark.parametrize("seed", range(4))
def test_terms_keep_their_values_and_intervals(seed):
    random = Random(seed)
    for _ in range(150):
        term, values = expression(random, 3)
        grid = Grid({variable: (variable.low, variable.high) for variable in reversed(VARIABLES)})
        assert grid(term).tolist() == values, term
        assert term.low <= min(values) and max(values) <= term.high, term
        at = random.randrange(len(POINTS))
        fill = arithmetic.Substitution({v: terms.constant(number) for v, number in POINTS[at].items()})
        assert fill(term) is terms.constant(values[at]) and Assignment(POINTS[at])(term) == values[at], term


def test_definitions_and_lemmas_hold_everywhere():
    random, grid, count = Random(0), Grid({v: (v.low, v.high) for v in VARIABLES}), 0
    for _ in range(60):
        formulas, _ = conjecture(random)
        facts = [fact for term in terms.subterms(formulas) for fact in theory.definition(term)]
        known = [*formulas, *facts, *lemmas.identities(formulas), *lemmas.single_bits(formulas)]
        for fact in (*known[len(formulas) :], *lemmas.relations(known), *lemmas.cases_of_shifts(known)):
            count += 1
            assert grid(fact).all(), fact
    assert count > 300


def test_lemmas_about_related_divisions_and_products_hold_everywhere():
    thread, iteration, n = VARIABLES
    grid = Grid({v: (v.low, v.high) for v in VARIABLES})
    dividend, twin = thread * 5 - 9, arithmetic.Substitution({thread: iteration})
    atoms = [
        arithmetic.floordiv(dividend, divisor) for divisor in (iteration, n, iteration * n, iteration * n * n)
    ]
    atoms += [arithmetic.mod(dividend, iteration), arithmetic.mod(thread + n, thread - 2)]
    formulas = [terms.eq(atom, 1) for atom in atoms]
    products = [(thread, thread + 1), (thread, n - thread)]
    found = [list(lemmas.identities(formulas)), list(lemmas.quadratics(products, [thread * thread], twin))]
    assert list(map(len, found)) == [5, 2]
    for fact in (*found[0], *found[1], *lemmas.relations(formulas)):
        assert grid(fact).all(), fact


def test_a_magnitude_bounds_its_term_wherever_the_facts_hold():
    random, magnitudes, by_facts = Random(2), Magnitudes(SimpleNamespace(clusters=())), 0
    wide = [terms.variable(name, -(1 << 62), 1 << 62) for name in ("iteration1", "iteration2", "$m", "$n")]
    first, second, m, n = wide

    def linear_term():
        return terms.combine(
            ((random.choice(wide), random.randint(-2, 2)) for _ in range(2)), random.randint(-2, 2)
        )

    for _ in range(150):
        facts = [terms.le(linear_term(), linear_term()) for _ in range(2)]
        facts += [terms.le(first, second), terms.le(second, n + 1), terms.le(-m, first)][
            : random.randint(1, 3)
        ]
        quotient = arithmetic.floordiv(linear_term(), m * n)
        term = random.choice((linear_term(), first * n, quotient * m, quotient * m * m, quotient * m * n))
        magnitude = magnitudes.of(term, facts)
        by_facts += magnitude is not magnitudes.of(term, ())
        for _ in range(60):
            point = Assignment({variable: random.randint(-6, 6) for variable in wide})
            if all(map(point, facts)):
                assert abs(point(term)) <= Assignment({s: abs(point(s)) for s in (m, n)})(magnitude), term
    assert by_facts > 20


def test_the_solvers_refute_only_what_is_impossible():
    random, by_linear, solved = Random(1), 0, 0
    for _ in range(120):
        formulas, is_possible = conjecture(random)
        is_refuted, answer = linear.refutes(formulas), Solver().solve(formulas)
        assert not (is_possible and (is_refuted or answer == "impossible")), formulas
        assert isinstance(answer, str) or (is_possible and all(map(answer, formulas))), formulas
        by_linear, solved = by_linear + is_refuted, solved + (answer != "unknown")
    assert by_linear > 30 and solved > 110
