"""The disk cache, and what a process has to import."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from click.testing import CliRunner

import tilecc as tc
from tilecc import Partition, f32, tile
from tilecc.cli import main
from tilecc.compiler import driver
from tilecc.jit import cache, tuning_records
from tilecc.runtime import timing

N = tc.symbols("N")
SCRIPT = """
import sys
import tilecc as tc
import helper

@tc.simt.kernel(block=32)
def fill(z: tc.DisjointSlice[tc.f32, 32]):
    z[tc.simt.index()] = helper.value()

ptx = fill.compile().ptx
print(sorted({"xdsl", "llvmlite", "z3"} & sys.modules.keys()), hash(ptx))
"""


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.setenv("TILECC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TILECC_DEVICE", "cpu")
    return tmp_path / "cache"


@pytest.fixture
def run(monkeypatch):
    """Defines a kernel afresh and launches it. Gives whether that compiled."""
    compiles, compile_kernel = [], driver.compile_kernel
    monkeypatch.setattr(driver, "compile_kernel", lambda *given: compiles.append(0) or compile_kernel(*given))

    def run(value=1, **options):
        @tile.kernel(tile=32)
        def fill(z: Partition[f32, N]):
            z.store(value)

        z, before = np.zeros(8, np.float32), len(compiles)
        fill.options(**options)(z)
        assert (z == value).all()
        return len(compiles) > before

    return run


def test_a_hit_runs_on_each_device(device, run):
    assert [run(), run()] == [True, False]


def test_any_change_misses(run, monkeypatch):
    assert [run(1), run(2), run(1), run(2), run(1, warps=2), run(1, tile=64)] == [1, 1, 0, 0, 1, 1]
    monkeypatch.setenv("TILECC_ARCH", "sm_80")
    assert [run(), run()] == [True, False]
    monkeypatch.setattr(cache, "TILECC_DIGEST", "another release")
    assert run()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"1.0", b"7.0"),
        bytes.upper,
    ],
)
def test_a_damaged_entry_costs_one_recompile(run, damage):
    run()
    (entry,) = cache.entries()
    entry.path.write_bytes(damage(entry.path.read_bytes()))
    assert [run(), run()] == [True, False]


def test_an_entry_under_another_key_is_not_used(run):
    run(1), run(2)
    first, second = (entry.path for entry in cache.entries())
    second.write_bytes(first.read_bytes())
    assert run(1) + run(2) == 1


def test_an_unusable_folder_costs_only_recompiles(run, folder):
    folder.write_text("a file stands in the way")
    assert [run(), run()] == [True, True]


def test_the_least_recently_used_entries_go_first(monkeypatch):
    monkeypatch.setenv("TILECC_CACHE_MB", "0.01")
    for number in range(3):
        cache.store(f"key{number}", bytes(3000))
        os.utime(cache.entries()[-1].path, (number, number))
    assert list(cache.load("key0"))
    cache.store("key3", bytes(3000))
    assert {entry.path.parent.name for entry in cache.entries()} == {"key0", "key2", "key3"}


def test_the_command_lists_and_clears_only_its_own_files(run, folder):
    run()
    (folder / "kernels" / "notes.txt").write_text("mine")
    assert "fill(f32) for cpu" in CliRunner().invoke(main, ["cache"]).output
    assert CliRunner().invoke(main, ["cache", "clear"]).exit_code == 0
    assert [path.name for path in folder.rglob("*") if path.is_file()] == ["notes.txt"]


def test_a_hit_in_a_new_process_imports_no_compiler(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)

    def start():
        environment = os.environ | {"PYTHONHASHSEED": "0", "PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, tmp_path / "script.py"]
        return subprocess.check_output(command, text=True, env=environment).rsplit(" ", 1)

    (tmp_path / "helper.py").write_text("def value():\n    return 1.0\n")
    _, ptx = start()
    assert start() == ["[]", ptx]
    (tmp_path / "helper.py").write_text("def value():\n    return 2.0\n")
    imported, changed = start()
    assert "xdsl" in imported and changed != ptx


def tuned():
    @tc.autotune([{"warps": 1}, {"warps": 2}])
    @tile.kernel(tile=32)
    def fill(z: Partition[f32, N]):
        z.store(5)

    return fill


def test_eight_processes_compile_and_tune_one_kernel_at_once(folder, monkeypatch):
    forking = multiprocessing.get_context("fork")
    together, results, write = forking.Barrier(8), forking.SimpleQueue(), cache.write

    def use():
        kernel, z = tuned(), np.zeros(8, np.float32)
        kernel(z)
        return z.tolist(), hash(kernel.compile().ptx)

    def rank():
        # No process writes an entry until all eight have missed it and made their own.
        cache.write = lambda *given: (together.wait(120), write(*given))
        results.put(use())

    ranks = [forking.Process(target=rank) for _ in range(8)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    assert [process.exitcode for process in ranks] == [0] * 8
    monkeypatch.setattr(driver, "compile_kernel", None)
    monkeypatch.setattr(timing, "compare", None)
    assert [results.get() for _ in ranks] == [([5] * 8, use()[1])] * 8
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert (len(cache.entries()), len(tuning_records.entries()), len(files)) == (3, 1, 4)


def test_a_worker_forked_during_a_compile_can_compile(run, monkeypatch):
    inside, forking, store = threading.Event(), threading.Event(), cache.store
    monkeypatch.setattr(cache, "store", lambda *given: (inside.set(), forking.wait(), store(*given)))
    # The newest hook runs first, so the compile is still under way when the fork begins.
    os.register_at_fork(before=forking.set)
    (thread := threading.Thread(target=run, args=(1,))).start()
    inside.wait()
    worker = multiprocessing.get_context("fork").Process(target=lambda: (signal.alarm(60), run(2)))
    worker.start()
    worker.join()
    thread.join()
    assert worker.exitcode == 0


def test_tuning_records_outlast_trimming_and_upgrades(run, monkeypatch):
    tuned()(np.zeros(8, np.float32))
    monkeypatch.setenv("TILECC_CACHE_MB", "0.0001")
    run()
    assert cache.entries() == []
    monkeypatch.setattr(cache, "TILECC_DIGEST", "another release")
    (kernel := tuned())(np.zeros(8, np.float32))
    assert kernel.trials == []
    assert "fill(f32) at ((8,),) on cpu: config" in CliRunner().invoke(main, ["cache"]).output
    CliRunner().invoke(main, ["cache", "clear"])
    assert tuning_records.entries() == []


@pytest.mark.parametrize(("old", "new"), [("}\n", ""), ('"choice": ', '"choice": -1, "x": '), ("f32", "f16")])
def test_a_damaged_tuning_record_costs_one_tuning(old, new):
    tuned()(np.zeros(8, np.float32))
    (entry,) = tuning_records.entries()
    entry.path.write_text(entry.path.read_text().replace(old, new))
    for tunes in (True, False):
        (kernel := tuned())(np.zeros(8, np.float32))
        assert bool(kernel.trials) == tunes


def test_concurrent_writers_never_show_a_part_of_an_entry():
    cache.store("key", bytes([255]) * 100_000)
    writers = []
    for number in range(8):
        if (child := os.fork()) == 0:
            for _ in range(20):
                cache.store("key", bytes([number]) * 100_000)
            os._exit(0)
        writers.append(child)
    while writers:
        assert 100_000 in [len(content) for content in cache.load("key")]
        writers = [child for child in writers if os.waitpid(child, os.WNOHANG) == (0, 0)]
    assert len(cache.entries()) == 1
