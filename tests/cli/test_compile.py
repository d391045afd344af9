"""`tilecc compile`."""

import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from tile_functions import cases

from tilecc.core.targets import TARGETS
from tilecc.report.resources import resident_blocks

EXAMPLES = Path(__file__).parents[2] / "examples"
TWO = """
@tile.kernel(tile=32)
def ones(z: Partition[f32, int], value: Const[float] = 1.0):
    z.store(value)

@simt.kernel(block=32)
def zeros(out: DisjointSlice[f32, int]):
    out[simt.index()] = 0.0
"""


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("", ".target sm_90a"),
        ("--arch sm_80 --emit ptx", ".target sm_80"),
        ("--emit tile --tile 512 -D T=bf16", "!tile.tile<512xbf16>"),
        ("--emit simt", "simt.read"),
        ("--emit llvm", "ptx_kernel"),
    ],
)
def test_each_stage_goes_to_standard_output(tilecc, option, expected):
    assert expected in tilecc(f"compile examples/add.py {option}").stdout


def test_output_goes_to_a_file(tilecc):
    assert tilecc("compile examples/add.py::add -o add.ptx").stdout == ""
    assert Path("add.ptx").read_text() == tilecc("compile examples/add.py").stdout
    tilecc("compile examples/add.py --emit cubin -o add.cubin")
    assert Path("add.cubin").read_bytes().startswith(b"\x7fELF")


def test_a_dash_is_standard_output(tilecc):
    text = tilecc("compile examples/add.py --emit tile -o -").stdout
    assert tilecc("opt - -o -", input=text).stdout == text
    assert tilecc("build examples/add.py -o -").stdout_bytes.startswith(b"PK")
    assert os.listdir() == []


def test_a_const_takes_dotted_names_and_tuples(tilecc, write):
    write("""
@tile.kernel(tile=32)
def apply(z: Partition[f32, int], F: Const, PAIR: Const[tuple], x: Tensor[f32, int] = None):
    z.store(F(z.load()).astype(PAIR[0]) * PAIR[1] if x is None else x.load_like(z))
""")
    text = tilecc("compile k.py --emit tile -D F=tc.tanh -D 'PAIR=(bf16, -2.5)' -D x=None").stdout
    assert "tanh" in text and "bf16" in text and "-2.5" in text


def test_every_kernel_of_a_file_is_taken_with_the_options_that_fit_it(tilecc, write):
    write(TWO)
    text = tilecc("compile k.py --emit tile -D value=2.5 --tile 64 --dump dumps").stdout
    assert re.findall(r"tc.kernel (\w+)", text) == ["ones", "zeros"] and "2.5" in text and "64xf32" in text
    assert sorted(os.listdir("dumps")) == ["ones", "zeros"]
    assert tilecc("opt -", input=text).stdout.count("tc.kernel") == 2
    assert "one of ones, zeros" in tilecc("compile k.py --emit cubin -o k.cubin", status=2).stderr


LONG_EXAMPLES = {"moe.py", "ragged_attention.py", "sgemm.py"}
SHORT_EXAMPLES = {path.name for path in EXAMPLES.glob("*.py")} - LONG_EXAMPLES - {"train.py"}


@pytest.mark.parametrize(("example",), cases(zip(sorted(SHORT_EXAMPLES)), zip(sorted(LONG_EXAMPLES))))
def test_dumps_parse_back(tilecc, example):
    """Of an example's dumps, the last and those with a word that is new."""
    if "import torch" in (EXAMPLES / example).read_text():
        pytest.importorskip("torch")
    tilecc(f"compile examples/{example} --dump dumps" + " -D T=bf16" * (example == "matmul.py"))
    dumps = sorted(Path("dumps").rglob("*.mlir"))
    assert dumps[0].name == "00-frontend.mlir" and "lowered" in dumps[-1].read_text()
    seen = set()
    for path in dumps:
        words = set(re.findall(r"(?<![%^\w])[a-z_.]+", text := path.read_text()))
        if not words <= seen or path == dumps[-1]:
            assert tilecc(f"opt {path}").stdout == text
        seen |= words


def test_the_passes_give_the_same_from_text(tilecc):
    tilecc("compile examples/matmul.py -D T=f16 --dump dumps")
    lowered = tilecc("opt dumps/00-frontend.mlir -p verification,tile-lowering -p simt-lowering").stdout
    direct = max(Path("dumps").glob("*.mlir")).read_text()
    assert re.sub(r"%\w+", "%", lowered).splitlines()[1:] == re.sub(r"%\w+", "%", direct).splitlines()[1:]


SCALED = """
@tile.kernel(tile=(128, 16), warps=2)
def scaled(c: Partition[f32, 128, 16], a: Tensor[tc.f8e4m3, 128, 32], s: Tensor[tc.f8e8m0, 128, 1]):
    rows = a.load_tile((0, 0), (128, 32))
    c.store(tile.mma(rows, rows[:16].T, scale_a=s.load_tile((0, 0), (128, 1))))
"""


def test_only_the_lowering_that_fits_is_dumped(tilecc, write):
    """The first ones leave the scales to `tcgen05`, for which two warps then prove too few."""
    write(SCALED)
    tilecc("compile k.py --arch sm_100a --dump dumps")
    (dump,) = Path("dumps").glob("*-expand-scales.mlir")
    assert not re.search(r"tile\.mma .* scales", dump.read_text())


def test_the_report_tells_of_the_fast_path(tilecc):
    text = tilecc("compile examples/matmul.py -D T=bf16 --report").stdout
    assert re.search(r"registers +\d+ a thread\n +spills +0 bytes", text) and "occupancy" in text
    assert re.search(r"matmul.py:\d+  acc = tile.mma.*\n(  .*\n)*  tensor cores: wgmma m64n256", text)
    assert "missed" not in text and ".target" not in text


def test_the_report_gives_widths_conversions_checks_and_reasons_by_line(tilecc, write):
    write("""
@tile.kernel(tile=(64, 64))
def slow(z: Partition[f32, 64, 64], x: Tensor[f32, 64, 64], keys: Tensor[tc.i32, int]):
    t = x.load_like(z)
    t = t + t.T
    t = t @ t
    z.store(t + x[keys[0], 0])
""")
    lines = {part.split()[0]: part for part in tilecc("compile k.py --report").stdout.split("\n\n")}
    assert "reads `x`, vector width 4 (16 bytes)" in lines["k.py:4"]
    assert "layout conversion of 64x64 f32 through shared memory" in "".join(lines.values())
    assert "missed fast path: this product runs on FMAs" in lines["k.py:6"]
    assert "check: the index along axis 0 of `x`" in lines["k.py:7"]


@pytest.mark.parametrize(
    ("warps", "registers", "shared", "expected"),
    [
        (8, 24, 0, (8, "warps")),
        (1, 24, 0, (32, "blocks")),
        (8, 65, 0, (3, "registers")),
        (4, 32, 76 * 1024, (2, "shared memory")),
    ],
)
def test_occupancy(warps, registers, shared, expected):
    assert resident_blocks(TARGETS["sm_90a"], warps, registers, shared) == expected


def test_version(tilecc):
    assert tilecc("--version").stdout == f"tilecc {version('tilecc')}\n"


@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_it_is_declined(no_color, is_coloured):
    reader, terminal = pytest.importorskip("pty").openpty()
    command = [sys.executable, "-m", "tilecc", "compile", EXAMPLES / "add.py", "--emit", "tile"]
    environment = os.environ | {"NO_COLOR": no_color, "TERM": "xterm"}
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment) as process:
        os.close(terminal)
        shown = b""
        with open(reader, "rb", buffering=0) as screen:
            while b"tc.return" not in shown:
                shown += screen.read(1 << 16)
            process.wait()
    notes, code = shown.split(b"builtin.module")
    assert (b"\x1b[" in notes, b"\x1b[" in code) == (is_coloured, is_coloured)
