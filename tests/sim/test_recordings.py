"""`sim` gives each hardware instruction the meaning that a GPU gives it."""

import pytest
from numpy.testing import assert_array_equal
from sim.probes import PROBES


@pytest.mark.gpu
@pytest.mark.parametrize("name", PROBES)
def test_sim_matches_this_gpu(name, monkeypatch):
    results = []
    for device in ("sim", "cuda"):
        monkeypatch.setenv("TILECC_DEVICE", device)
        results.append(PROBES[name]())
    assert_array_equal(*results)
