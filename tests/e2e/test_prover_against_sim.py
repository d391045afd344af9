"""A quick run of tests/prover_fuzz.py."""

import runpy

import pytest
from prover_fuzz import tally
from prover_steering_programs import steering_program

import tilecc as tc
from tilecc.compiler.analysis import participants
from tilecc.compiler.analysis.prover.model.relevance import Relevance
from tilecc.compiler.passes.verification import verify_races
from tilecc.jit.bindings import compile_from_bindings


def test_verdicts_and_claims_agree_with_the_simulator():
    outcomes = tally(range(20))
    assert outcomes["accepted, and ran clean"] >= 5 and outcomes["certain race, reproduced"] >= 3


def test_so_they_do_at_every_scope():
    outcomes = tally(range(-12, 0), claims_every=6)
    assert outcomes["accepted, and ran clean"] >= 3 and outcomes["certain race, reproduced"] >= 1


def test_a_prover_that_finds_no_race_is_caught(monkeypatch):
    monkeypatch.setattr(verify_races, "find_races", lambda *_: [])
    with pytest.raises(AssertionError, match="the prover missed a race"):
        tally(range(40))


def misjudged(seeds, folder):
    for seed in seeds:
        source, differs = steering_program(seed)
        (path := folder / f"steered_{seed}.py").write_text(source)
        try:
            compile_from_bindings(runpy.run_path(str(path))["kernel"].definition, {})
            refusal = None
        except tc.SafetyError as error:
            refusal = error.kind
        if refusal != ("divergence" if differs else None):
            yield f"seed {seed}: {refusal}\n{source}"


def test_a_tile_steers_a_barrier_only_if_all_threads_see_the_same(tmp_path):
    assert list(misjudged(range(24), tmp_path)) == []


@pytest.mark.parametrize(
    ("owner", "rule", "nothing"),
    [(Relevance, "_after_racy_loads", lambda _: set()), (participants, "choice_of", lambda _: None)],
)
def test_a_prover_that_takes_threads_to_see_the_same_is_caught(monkeypatch, tmp_path, owner, rule, nothing):
    monkeypatch.setattr(owner, rule, nothing)
    assert ": None" in next(misjudged(range(24), tmp_path))
