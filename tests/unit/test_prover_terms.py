"""The prover's algebra against Python's integers: every simplification, interval and lemma must be true."""

import itertools
import operator
from random import Random

import pytest

from tilecc.compiler.analysis.prover import arithmetic, linear, terms, theory
from tilecc.compiler.analysis.prover.evaluation import Assignment, Grid
from tilecc.compiler.analysis.prover.smt import Solver

VARIABLES = [terms.variable("thread0", 0, 7), terms.variable("turn1", -3, 4), terms.variable("$n", 0, 3)]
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
        for fact in (*facts, *theory.identities(formulas), *theory.lemmas([*formulas, *facts])):
            count += 1
            assert grid(fact).all(), fact
    assert count > 300


def test_the_solvers_refute_only_what_is_impossible():
    random, by_linear, solved = Random(1), 0, 0
    for _ in range(120):
        formulas, is_possible = conjecture(random)
        is_refuted, answer = linear.refutes(formulas), Solver().solve(formulas)
        assert not (is_possible and (is_refuted or answer == "impossible")), formulas
        assert isinstance(answer, str) or (is_possible and all(map(answer, formulas))), formulas
        by_linear, solved = by_linear + is_refuted, solved + (answer != "unknown")
    assert by_linear > 30 and solved > 110
