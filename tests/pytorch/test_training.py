"""examples/train.py, which holds its losses against PyTorch's."""

import runpy
from pathlib import Path

from click.testing import CliRunner

MAIN = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "train.py"))["main"]


def test_the_loss_falls_as_in_pytorch(where):
    options = [] if where == "cuda" else ["--steps", "3", "--width", "32", "--layers", "1", "--length", "8"]
    result = CliRunner().invoke(MAIN, options, catch_exceptions=False)
    losses = [float(line.split()[3].rstrip(",")) for line in result.stdout.splitlines()]
    assert result.exit_code == 0 and losses[-1] < losses[0] - 0.05
