"""A quick run of tests/prover_fuzz.py."""

import pytest
from prover_fuzz import tally

from tilecc.compiler.passes.verification import verify_races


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
