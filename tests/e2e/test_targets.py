"""The targets from sm_90 on: which instructions each takes, and that its products are right."""

import re
import runpy
import subprocess
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from click.testing import CliRunner
from ptx_steps import holds, steps_of

import tilecc as tc
from tilecc import Partition, Tensor, f16, f32, tile
from tilecc.cli import doctor, main, product_trials
from tilecc.runtime.devices import targets_for

M, N, K = tc.symbols("M N K")
matmul = runpy.run_path(str(Path(__file__).parents[2] / "examples/matmul.py"))["matmul"]


def simulate(monkeypatch, arch):
    monkeypatch.setenv("TILECC_DEVICE", "sim")
    monkeypatch.setenv("TILECC_ARCH", arch)


@pytest.mark.parametrize(
    ("arch", "trial"),
    [
        *(("sm_100a", trial) for trial in ("f16", "bf16 by rows", "16 rows", "tf32", "f8", "chained")),
        ("sm_120", "bf16 by rows"),
        ("sm_100", "chained"),
    ],
)
def test_products_are_right_on_sim(arch, trial, monkeypatch, assembling):
    simulate(monkeypatch, arch)
    monkeypatch.setattr(product_trials, "DEPTH", 128)
    assert product_trials.wrong_elements(trial) == 0


@pytest.mark.gpu
@pytest.mark.parametrize("arch", ["sm_90", "sm_90a"])
@pytest.mark.parametrize("trial", product_trials.TRIALS)
def test_products_are_right_on_a_gpu(arch, trial, monkeypatch):
    monkeypatch.setenv("TILECC_DEVICE", "cuda")
    monkeypatch.setenv("TILECC_ARCH", arch)
    assert product_trials.wrong_elements(trial) == 0


@pytest.mark.parametrize("arch", ["sm_90", "sm_100", "sm_120"])
def test_mma_sync_is_fed_by_a_producer(arch):
    compiled = matmul.options(tile=(128, 128)).compile(arch, T=f16)
    assert compiled.manifest.schedule == "persistent" and compiled.manifest.block == (288, 1, 1)
    assert {*re.findall(r"cp\.async\.(?:bulk|cg)|wgmma|tcgen05|mma\.sync", compiled.ptx)} == {
        "cp.async.bulk",
        "mma.sync",
    }


def test_a_multiplier_goes_on_to_the_next_piece_during_the_epilogue():
    compiled = matmul.compile("sm_100a", T=f16)
    multiplier, consumers = compiled.ir("simt").split("grow_registers")
    assert "simt.tensor_mma" in multiplier and "simt.tensor_load" in consumers
    assert "simt.tensor_mma" not in consumers and "simt.reserve_columns 512" in multiplier, "two slots of 256"


def test_fences_follow_the_isas_canonical_patterns():
    """`sim` checks the IR, and this the PTX. No compiler at hand has `tcgen05.fence` beside an mbarrier."""
    kernel = product_trials._scaled.options(tile=(128, 32))
    steps = steps_of(kernel.compile("sm_100a", T=tc.f8e4m3, kind=None, runs=4, start=0).ptx)
    for first, last, wanted in (
        ("tma", "cp", "wait after"),
        ("cp", "write", "commit wait after"),
        ("st", "ld", "wait_st before arrive wait after"),
        ("ld", "arrive", "wait_ld before"),
        ("ld", "dealloc", "wait_ld before barrier after"),
    ):
        assert holds(steps, first, last, wanted.split()), (first, last, " ".join(steps))
    assert "write proxy before warp arrive" in " ".join(steps), "the scaler passes on what it has waited for"


@pytest.mark.parametrize("trial", ["tall bf16", "tall mxfp8"])
def test_tall_trials_give_each_block_of_a_b200_several_pieces(trial, monkeypatch):
    monkeypatch.setattr(product_trials, "DEPTH", 128)
    monkeypatch.setattr(tc, "current_device", lambda: "cuda")
    monkeypatch.setattr(tc, "device_info", lambda: mock.Mock(multiprocessors=148))
    kernel, (c, *_) = product_trials.TRIALS[trial]()
    assert np.prod(np.ceil(np.divide(c.shape, kernel.definition.options.tile))) >= 4 * 148


def test_products_that_overflow_tensor_memory_take_mma_sync(monkeypatch):
    @tile.kernel(tile=(128, 128), warps=8)
    def many(c: Partition[f32, M, N], a: Tensor[f16, M, K]):
        rows = a.load_tile((0, 0), (128, 16))
        products = tuple(tile.mma(rows, rows.T, k) for k in range(5))
        c.store(sum(product * product for product in products))

    simulate(monkeypatch, "sm_100a")
    a, c = (np.arange(128 * 16) % 3).astype(np.float16).reshape(128, 16), np.zeros((128, 128), np.float32)
    many(c, a).sync()
    wide = a.astype(np.float32)
    np.testing.assert_array_equal(c, sum((wide @ wide.T + k) ** 2 for k in range(5)))
    assert "no product uses tensor memory: the kernel does not fit with it" in many.report(c, a)


def test_what_has_never_run_is_no_default():
    assert targets_for(100)[0] == "sm_100" and targets_for(100)[-1] == "sm_100a"
    assert "sm_100a" not in targets_for(103) + targets_for(120)


def verify(monkeypatch, *options, trials=("16 rows",)):
    monkeypatch.setattr(doctor, "TRIALS", trials)
    return CliRunner().invoke(main, ["doctor", "--verify", *options])


def test_doctor_verifies_a_target(monkeypatch):
    simulate(monkeypatch, "sm_80")
    result = verify(monkeypatch, "--arch", "sm_100a")
    assert result.exit_code == 0 and "1 of 1 products match `cpu`, as sm_100a on sim" in result.output


def test_doctor_outlives_a_hang_and_a_crash(monkeypatch):
    simulate(monkeypatch, "sm_80")
    endings = subprocess.TimeoutExpired("trial", 7), subprocess.CompletedProcess("trial", -11, "", "")
    with mock.patch.object(subprocess, "run", side_effect=endings) as run:
        result = verify(monkeypatch, "--timeout", "7", trials=("f16", "f8"))
    assert result.exit_code == 1 and run.call_args.kwargs["timeout"] == 7
    assert re.search(r"f16: no result in 7 s(.|\n)*f8: .*-11(.|\n)*0 of 2 products match", result.output)


def test_doctor_does_not_verify_cpu_against_itself(monkeypatch):
    monkeypatch.setenv("TILECC_DEVICE", "cpu")
    result = verify(monkeypatch)
    assert result.exit_code == 1 and "needs a GPU" in result.output


def test_stages_that_fit_only_without_tma_still_compile():
    compiled = matmul.options(tile=(128, 128), warps=4, stages=3).compile("sm_120", T=f16)
    assert "cp.async.cg" in compiled.ptx and compiled.manifest.shared_bytes == 3 * 32768
