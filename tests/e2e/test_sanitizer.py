"""The examples and the library under NVIDIA's compute-sanitizer."""

import os
import shutil
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import library_tour
import pytest

from tilecc import kernels


def test_the_tour_calls_the_whole_library(monkeypatch):
    monkeypatch.setenv("TILECC_DEVICE", "cpu")
    spies = {name: Mock(wraps=getattr(kernels, name)) for name in kernels.__all__}
    monkeypatch.setattr(library_tour, "kernels", SimpleNamespace(**spies))
    library_tour.visit_library()
    library_tour.visit_serving()
    assert [name for name, spy in spies.items() if not spy.called] == []


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
@pytest.mark.parametrize("tool", ["memcheck", "synccheck", "racecheck"])
def test_the_sanitizer_reports_nothing(tool):
    sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9"]
    command = [*sanitizer, sys.executable, library_tour.__file__]
    run = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TILECC_DEVICE": "cuda"})
    assert run.returncode == 0 and "toured" in run.stdout, run.stdout + run.stderr
