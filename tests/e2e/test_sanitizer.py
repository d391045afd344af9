"""The examples and the library under NVIDIA's compute-sanitizer."""

import os
import shutil
import subprocess
import sys

import library_tour
import pytest


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
@pytest.mark.parametrize("tool", ["memcheck", "synccheck", "racecheck"])
def test_the_sanitizer_reports_nothing(tool):
    command = [
        "compute-sanitizer",
        "--tool",
        tool,
        "--error-exitcode",
        "9",
        sys.executable,
        library_tour.__file__,
    ]
    run = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TILECC_DEVICE": "cuda"})
    assert run.returncode == 0 and "toured" in run.stdout, run.stdout + run.stderr
