"""The commands of docs/cli.md, and the demo, run as written."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_manual(tilecc):
    commands = re.findall(r"^tilecc (.*)$", (ROOT / "docs" / "cli.md").read_text("utf-8"), re.MULTILINE)
    for command in commands:
        tilecc(command)
    assert set(os.listdir()) == {"add.ptx", "stages", "matmul.html", "matmul.mlir", "lowered.mlir"}


def test_the_demo():
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    command = ["bash", ROOT / "examples" / "demo.sh"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": path})
    assert done.returncode == 0, done.stderr
    for expected in (
        "tile.mma",
        "simt.tma_load",
        "ptx_kernel",
        ".target sm_90a",
        "matches NumPy",
        "error[E0301]",
    ):
        assert expected in done.stdout
