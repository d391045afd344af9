"""What keeps the solvers honest: sound axioms, exact enumeration, bounded work, and Ctrl-C."""

import itertools
import signal
from random import Random

import pytest
import z3

import tilecc as tc
from tilecc import DisjointSlice, f32, simt
from tilecc.compiler.analysis.prover.logic import arithmetic, axioms, terms
from tilecc.compiler.analysis.prover.logic.evaluation import Assignment, Grid, is_enumerable
from tilecc.compiler.analysis.prover.questions import races, rolling
from tilecc.compiler.analysis.prover.solvers.smt import Solver

N = tc.symbols("N")
FIRST, SECOND = (terms.variable(name, -3, 9) for name in ("thread0", "thread0'"))
HAS_BARRIER = terms.variable("$flag", 0, 1)


def latest(iteration):
    """In a loop of at most four iterations."""
    return terms.unknown(axioms.LATEST, (iteration, HAS_BARRIER), -1, 3)


def test_some_latest_barriers_meet_the_axioms_for_any_iterations():
    atoms = [latest(FIRST), latest(SECOND)]
    made = axioms.axioms_of(atoms)
    binding = 0
    for *iterations, flag in itertools.product(range(-3, 10), range(-3, 10), (0, 1)):
        given = dict(zip((FIRST, SECOND, HAS_BARRIER), (*iterations, flag), strict=True))
        choices = itertools.product(range(-1, 4), repeat=2)
        meets = [all(map(Assignment(given | dict(zip(atoms, c, strict=True))), made)) for c in choices]
        assert any(meets), given
        binding += not all(meets)
    assert binding > 20


def test_some_scan_meets_the_axioms_for_any_addends():
    places = [terms.variable(name, 0, 2) for name in ("lane0", "lane0'")]
    two = terms.constant(2)
    atoms = [
        terms.unknown(axioms.SCAN, (two, *each), 0, 4) for each in zip(places, (FIRST, SECOND), strict=True)
    ]
    made = axioms.axioms_of(atoms)
    for numbers in itertools.product(range(3), range(3), range(-3, 10), range(-3, 10)):
        given = dict(zip((*places, FIRST, SECOND), numbers, strict=True))
        choices = itertools.product(range(5), repeat=2)
        assert any(all(map(Assignment(given | dict(zip(atoms, c, strict=True))), made)) for c in choices)


def test_a_refutation_by_contradictory_axioms_is_no_proof(monkeypatch):
    together = terms.eq(latest(FIRST), latest(SECOND))
    apart = [together, terms.eq(HAS_BARRIER, 1), terms.lt(FIRST, SECOND)]
    inside, beyond = [*apart, terms.eq(FIRST, 2), terms.le(latest(FIRST), 1)], [*apart, terms.eq(FIRST, 7)]
    assert Solver().refutes(inside) and not Solver().refutes(beyond)
    monkeypatch.setattr(axioms, "within", lambda *_: terms.TRUE)
    assert Solver().refutes(inside) and not Solver().refutes(beyond)
    assert Solver().solve(beyond) != "impossible"


@pytest.mark.parametrize("scale", [2**17, 2**18, -(2**19), 2**40])
def test_enumeration_is_exact_where_huge_parts_cancel(scale):
    near = arithmetic.choose(terms.lt(FIRST, 2), terms.constant(2**46 + 1), terms.constant(2**46))
    term, grid = (near - 2**46) * scale + FIRST, Grid({FIRST: (-3, 9)})
    assert is_enumerable(term, grid.variables)
    assert grid(term).tolist() == [t + scale * (t < 2) for t in range(-3, 10)]


def test_a_rolled_polynomial_gives_each_of_its_copies():
    random, rolled = Random(0), 0
    for _ in range(100):
        rules = [
            random.choice((lambda j: 3, lambda j: 5 - 2 * j, lambda j: j * j, lambda j: j % 2)) for _ in "abc"
        ]
        copies = [FIRST * rules[0](j) + SECOND * rules[1](j) + rules[2](j) for j in range(5)]
        counters = {}
        general = rolling._general(copies, counters)
        rolled += bool(counters)
        for j, copy in enumerate(copies):
            assert all(counter.low <= values[j] <= counter.high for values, counter in counters.items())
            fill = {counter: terms.constant(values[j]) for values, counter in counters.items()}
            assert arithmetic.Substitution(fill)(general) is copy
    assert rolled > 80


def test_a_race_in_an_unrolled_loop_is_reported_without_comparing_all_copies(monkeypatch):
    @simt.kernel(block=64)
    def kernel():
        s, t = simt.shared(64, f32), simt.thread_idx.x
        for j in tc.unroll(range(60)):
            s[(t * (2 * j + 1) + 3 * j) % 64] += 1.0

    compared, between = [], races._Search._between
    monkeypatch.setattr(races._Search, "_between", lambda *given: compared.append(1) or between(*given))
    with pytest.raises(tc.SafetyError, match="data race"):
        kernel.compile()
    assert 0 < len(compared) < 10


@pytest.mark.parametrize("place", [(z3.Solver, "check"), (z3.Solver, "__del__")])
def test_ctrl_c_inside_z3_interrupts_and_leaves_no_verdict(place, monkeypatch):
    """A finaliser would swallow it."""

    @simt.kernel(block=32)
    def kernel(a: DisjointSlice[f32, N], gap: int):
        i = simt.index()
        if i < i ^ gap < len(a):
            a[i] = a[i ^ gap]

    monkeypatch.setenv("TILECC_CACHE_MB", "0")
    before, real = signal.signal(signal.SIGINT, signal.default_int_handler), getattr(*place)
    try:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(*place, lambda *given: signal.raise_signal(signal.SIGINT) or real(*given))
            kernel.compile()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert ".entry" in kernel.compile().ptx


def test_z3_does_not_handle_ctrl_c_itself(monkeypatch):
    """Its handler, which is in place only while it searches, ends the search with the answer "unknown"."""
    options, real = {}, z3.Solver.set
    monkeypatch.setattr(z3.Solver, "set", lambda self, **given: options.update(given) or real(self, **given))
    assert Solver().refutes([terms.eq(FIRST * 2, SECOND), terms.eq(SECOND, 3)])
    assert options["ctrl_c"] is False


def test_accesses_that_never_meet_are_not_compared_barrier_by_barrier(monkeypatch):
    @simt.kernel(block=64)
    def kernel(n: int):
        s = simt.shared(64, f32)
        for j in tc.unroll(range(12)):
            if n % 13 == j:
                simt.barrier()
        s[simt.thread_idx.x] = 1.0

    monkeypatch.setattr(races, "between_barriers", lambda *_: pytest.fail("it went through the barriers"))
    assert ".entry" in kernel.compile().ptx
