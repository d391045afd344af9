"""The disk cache, and what a process has to import."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import tilecc as tc
from tilecc import Partition, f32, tile
from tilecc.cli import main
from tilecc.compiler import driver
from tilecc.jit import cache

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
        cache.store("kernels", f"key{number}", bytes(3000))
        os.utime(cache.entries()[-1].path, (number, number))
    assert list(cache.load("kernels", "key0"))
    cache.store("kernels", "key3", bytes(3000))
    assert {entry.path.parent.name for entry in cache.entries()} == {"key0", "key2", "key3"}


def test_the_command_lists_and_clears_only_its_own_files(run, folder):
    run()
    (folder / "kernels" / "notes.txt").write_text("mine")
    assert "fill(f32) for cpu" in CliRunner().invoke(main, ["cache"]).output
    assert CliRunner().invoke(main, ["cache", "clear"]).exit_code == 0
    assert [path.name for path in folder.rglob("*") if path.is_file()] == ["notes.txt"]


def test_processes_share_entries_and_a_hit_imports_no_compiler(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)

    def start(count):
        environment = os.environ | {"PYTHONHASHSEED": "0", "PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, tmp_path / "script.py"]
        started = [
            subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)
            for _ in range(count)
        ]
        outputs = [process.communicate()[0].rsplit(" ", 1) for process in started]
        assert [process.returncode for process in started] == [0] * count
        return outputs

    (tmp_path / "helper.py").write_text("def value():\n    return 1.0\n")
    racers = start(2)
    ((imported, ptx),) = start(1)
    assert imported == "[]" and {digest for _, digest in racers} == {ptx}
    (tmp_path / "helper.py").write_text("def value():\n    return 2.0\n")
    ((imported, changed),) = start(1)
    assert "xdsl" in imported and changed != ptx


def test_concurrent_writers_never_show_a_part_of_an_entry():
    cache.store("kernels", "key", bytes([255]) * 100_000)
    writers = []
    for number in range(8):
        if (child := os.fork()) == 0:
            for _ in range(20):
                cache.store("kernels", "key", bytes([number]) * 100_000)
            os._exit(0)
        writers.append(child)
    while writers:
        assert 100_000 in [len(content) for content in cache.load("kernels", "key")]
        writers = [child for child in writers if os.waitpid(child, os.WNOHANG) == (0, 0)]
    assert len(cache.entries()) == 1


@pytest.mark.parametrize(
    ("part", "allowed"),
    [("core", {"core"}), ("runtime", {"core", "runtime"}), ("compiler", {"core", "compiler"})],
)
def test_the_import_graph(part, allowed):
    imported = set()
    for path in (Path(tc.__file__).parent / part).resolve().rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                imported |= {f"{node.module}.{alias.name}" for alias in node.names}
            elif isinstance(node, ast.Import):
                imported |= {f"{alias.name}." for alias in node.names}
    assert {name.split(".")[1] for name in imported if name.startswith("tilecc.")} == allowed
