import shlex
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from tilecc.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def tilecc(tmp_path, monkeypatch):
    """Runs a command line in this process and an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(line, status=0, input=None):
        arguments = [word.replace("examples/", f"{EXAMPLES}/") for word in shlex.split(line)]
        result = CliRunner().invoke(main, arguments, input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def write(tmp_path):
    """Writes a file of kernels, below the usual imports on line 1."""

    def write(text, name="k.py"):
        imports = (
            "import tilecc as tc; from tilecc import Const, DisjointSlice, Partition, Tensor, f32, simt, tile"
        )
        (tmp_path / name).write_text(imports + text, encoding="utf-8")

    return write
