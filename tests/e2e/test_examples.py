"""Every example runs and checks itself, keeps few device checks, and assembles well for every target."""

import runpy
from pathlib import Path

import pytest

import tilecc as tc
from tilecc.compiler.backend.ptxas import assemble
from tilecc.core.targets import TARGETS
from tilecc.jit.bindings import bindable_names, compile_from_bindings
from tilecc.jit.kernel import Kernel

EXAMPLES = Path(__file__).parents[2] / "examples"
NEEDS_TORCH = {"autograd"}
# These may only fall.
CHECKS = {"block_sums": 1, "compaction": 1, "spmv": 4}
NAMES = sorted(path.stem for path in EXAMPLES.glob("*.py") if path.stem != "train")


def load(name, **options):
    if name in NEEDS_TORCH:
        pytest.importorskip("torch")
    return runpy.run_path(str(EXAMPLES / f"{name}.py"), **options)


def compiled(name, arch="sm_90a"):
    kernels = [value for value in load(name).values() if isinstance(value, Kernel)]
    assert kernels
    for kernel in kernels:
        if int((kernel.definition.options.min_arch or "0").removeprefix("sm_")) > TARGETS[arch].capability:
            pytest.skip(f"it needs {kernel.definition.options.min_arch}")
        is_half = kernel.definition.track == "tile" and "T" in bindable_names(kernel.definition)
        yield compile_from_bindings(kernel.definition, {"T": tc.bf16} if is_half else {}, arch)[0]


@pytest.mark.parametrize("name", NAMES)
def test_runs_as_a_script(device, name, capsys):
    load(name, run_name="__main__")
    assert "match" in capsys.readouterr().out


@pytest.mark.parametrize("name", NAMES)
def test_is_safe_with_few_checks(name):
    compilations = list(compiled(name))
    assert not [note for each in compilations for note in each.notes if note.kind == "unsafe"]
    assert sum(len(each.source_manifest.checks) for each in compilations) == CHECKS.get(name, 0)


@pytest.mark.parametrize("arch", [arch for arch in TARGETS if arch != "sm_90"])  # It is given what sm_100 is.
@pytest.mark.parametrize("name", NAMES)
def test_assembles_without_spills_or_serialised_mma(monkeypatch, name, arch):
    monkeypatch.setenv("TILECC_VERIFY_IR", "0")
    for compilation in compiled(name, arch):
        assembled = assemble(compilation.ptx, TARGETS[arch])
        assert assembled.registers > 0
        assert (assembled.spilled_bytes, assembled.stack_bytes, assembled.slowdowns) == (0, 0, [])
