"""The package, installed away from the checkout from a wheel and from a git URL."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=cwd, env=environment | {"TILECC_DEVICE": "sim"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.skipif(not (CHECKOUT / ".git").exists(), reason="needs a git checkout")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_compiles_and_runs_an_example(tmp_path, source):
    requirement = f"git+{CHECKOUT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", requirement, cwd=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    home = tmp_path / "environment"
    venv.create(home)
    python = home / "bin" / "python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", requirement, cwd=tmp_path)
    # The dependencies are borrowed to spare a download. A path file does not bring the editable install.
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    shutil.copy(CHECKOUT / "examples" / "block_sums.py", tmp_path)

    assert run(python, "-c", "import tilecc.compiler as c; print(c.__file__)", cwd=tmp_path).startswith(
        str(home)
    )
    assert ".entry block_sums" in run(home / "bin" / "tilecc", "compile", "block_sums.py", cwd=tmp_path)
    assert "matches NumPy" in run(python, "block_sums.py", cwd=tmp_path)
    assert "E0301" in run(home / "bin" / "tilecc", "explain", "E0301", cwd=tmp_path)
    assert (packages / "tilecc" / "py.typed").exists()
    assert {path.name for path in packages.iterdir() if path.is_dir() and "info" not in path.name} == {
        "tilecc"
    }
