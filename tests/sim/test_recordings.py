"""`sim` gives each hardware instruction the meaning that a GPU gives it."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal
from sim.probes import PROBES, digest

RECORDED = json.loads(Path(__file__).with_name("recordings.json").read_text())["digests"]


@pytest.mark.parametrize("name", RECORDED)
def test_sim_matches_what_a_gpu_gave(name, monkeypatch):
    monkeypatch.setenv("TILECC_DEVICE", "sim")
    monkeypatch.delenv("TILECC_ARCH", raising=False)
    assert digest(PROBES[name]()) == RECORDED[name]


@pytest.mark.gpu
@pytest.mark.parametrize("name", PROBES)
def test_sim_matches_this_gpu(name, monkeypatch):
    results = []
    for device in ("sim", "cuda"):
        monkeypatch.setenv("TILECC_DEVICE", device)
        results.append(PROBES[name]())
    assert_array_equal(*results)
