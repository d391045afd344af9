"""`tilecc compile --report` and `kernel.report` describe the kernel that a launch would run."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import tilecc as tc
from tilecc.compiler import driver

COPY = """
T, M, N = tc.symbols("T M N")

@tile.kernel(tile=(4, 256), warps=4)
def copy(z: Partition[T, M, N], x: Tensor[T, M, N]):
    t = x.load_like(z)
    z.store(t)
"""


@pytest.fixture(autouse=True)
def cpu(monkeypatch):
    monkeypatch.setenv("TILECC_DEVICE", "cpu")


@pytest.fixture
def specializations(monkeypatch):
    """All that the compiler is asked for."""
    asked, compile_kernel = [], driver.compile_kernel

    def spy(definition, specialization, *others):
        asked.append(specialization)
        return compile_kernel(definition, specialization, *others)

    monkeypatch.setattr(driver, "compile_kernel", spy)
    monkeypatch.setenv("TILECC_CACHE_MB", "0")
    return asked


def entries(report, line):
    """What stands under a source line."""
    (part,) = (part for part in report.split("\n\n") if part.startswith(f"k.py:{line} "))
    return [entry.strip() for entry in part.splitlines()[1:]]


def f16(*shape):
    return tc.zeros(shape, tc.f16)


@pytest.mark.parametrize(
    ("options", "source"),
    [
        ("", lambda: f16(32, 48)),
        ("-D N=1000", lambda: f16(32, 1000)),
        ("-D N=1001", lambda: f16(32, 1001)),
        ("--shape x=1x1001", lambda: f16(1, 1001)),
        ("--shape x=5x1001 --strides x=1008,1", lambda: f16(5, 1008)[:, :1001]),
        ("--shape z=8x24 --strides x=1,8", lambda: f16(24, 8).T),
        ("--shape x=8x24 --strides x=-24,1", lambda: f16(8, 24)[::-1]),
        ("--shape x=8x24 --offset x=3", lambda: f16(195)[3:].reshape(8, 24)),
    ],
)
def test_a_report_compiles_what_a_launch_does(tilecc, write, specializations, options, source):
    write(COPY)
    described = tilecc(f"compile k.py -D T=f16 --report {options}").stdout
    copy, x = runpy.run_path(str(Path("k.py").absolute()))["copy"], source()
    real = copy.report(f16(*x.shape), x)
    copy(f16(*x.shape), x)
    assert len(specializations) == 3 and specializations[0] == specializations[1] == specializations[2]
    assert described.partition("  threads")[2] == real.strip().partition("  threads")[2] + "\n"


def test_a_shape_gives_ranks_whole_axes_and_the_width_of_offsets(tilecc, write, specializations):
    write("""
@tile.kernel(tile=(1, None))
def fill(z: Partition[f32, int, int], x: Tensor):
    z.store(x[0, 0, 0])
""")
    text = tilecc("compile k.py --report --shape z=1000000x3000 --shape x=1x1x1").stdout
    assert "offsets take 64 bits" in text and "`x`: f32[1, 1, 1], contiguous" in text
    assert specializations[-1].whole_axes == {("z", 1): 4096} and not specializations[-1].compact


def test_a_report_does_not_change_the_code_that_is_written(tilecc, write):
    write(COPY)
    fixed = tilecc("compile k.py -D N=1001").stdout
    both = tilecc("compile k.py -D N=1001 --emit ptx --report")
    assert both.stdout == fixed and "the report is of a launch" in both.stderr
    both = tilecc("compile k.py --shape x=8x1001 --emit ptx --report")
    assert both.stdout != fixed and "the report is of a launch" not in both.stderr


def test_options_override_the_decorator_and_the_config(tilecc, write):
    write(COPY.replace("@tile", '@tc.autotune([{"warps": 1}])\n@tile'))
    text = tilecc("compile k.py --report --warps 2 --max-registers 56").stdout
    assert re.search(r"threads +64 a block.*\n +warps +2 as given\n +max_registers +56\n", text)
    assert "clusters of 4" in tilecc("compile k.py --report --cluster 4").stdout

    def shared_bytes(stages):
        text = tilecc(
            f"compile examples/matmul.py -D T=f16 --arch sm_80 --tile 64x64 --stages {stages} --report"
        )
        return int(re.search(r"shared memory +(\d+)", text.stdout)[1])

    assert shared_bytes(4) - shared_bytes(3) == 2 * 64 * 64 * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("k.py --shape x=4x", "as in --shape"),
        ("k.py --shape x=-4x4", "as in --shape"),
        ("k.py --shape y=4x4", "no kernel here has an array `y`; choose from x, z"),
        ("k.py --shape x=4", "must have rank 2"),
        ("k.py --strides x=1", "has rank 2, but is given 1 strides"),
        ("k.py --shape x=4x4 --shape x=4x8", "two values"),
        ("k.py --shape x=4x4 --shape z=4x8", "N is 8"),
        ("k.py --shape x=4x4 -D N=8", "N is bound to 8, but is 4 in `x`"),
        ("k.py --shape x=9999999x9999999", "spans more than"),
        ("k.py --warps 0", "--warps"),
        ("examples/histogram.py --stages 2", "--stages: no kernel here is a tile kernel"),
    ],
)
def test_a_launch_that_makes_no_sense_is_a_wrong_call(tilecc, write, options, message):
    write(COPY)
    assert message in tilecc(f"compile {options} --report", status=2).stderr


@pytest.mark.parametrize(
    ("access", "options", "reason"),
    [
        ("x.load_like(z)", "", None),
        ("x.load_like(z)", "--strides x=512,2", "no axis of `x` has a stride of one element"),
        ("x.load_at((0, 2), (4, 256))", "", "its offset is not known to be a multiple of 4 along axis 1"),
        ("x.load_tile((0, 0), (4, 1))", "", "the tile is only 1 long along axis 1, where `x` is contiguous"),
        ("x.load_like(z)", "--warps 16", "each of 512 threads holds only 2"),
        ("x.gather((0, 3 * tile.arange(256)), pad=0)", "", "its indices are not known to count up through 2"),
    ],
)
def test_a_narrow_load_has_its_one_reason(tilecc, write, access, options, reason):
    write(COPY.replace("x.load_like(z)", access))
    found = entries(tilecc(f"compile k.py --report {options}").stdout, 6)
    reasons = [entry for entry in found if entry.startswith("narrow:")]
    assert [reason in entry for entry in reasons] == [True] * bool(reason), found


def test_a_mask_that_cuts_vectors_has_an_edge_path(tilecc, write):
    write(COPY.replace("store(t)", "store(t, mask=tile.arange(256) % 3 == 0)"))
    main, edge = entries(tilecc("compile k.py --report").stdout, 7)
    assert "16 bytes" in main and edge.startswith("edge path: writes `z`") and "the mask" in edge


def test_a_layout_that_narrows_an_access_is_traced(tilecc, write):
    write("""
@tile.kernel(tile=(64, 64), warps=4)
def biased(z: Partition[f32, 64, 64], a: Tensor[tc.f16, 64, 64], bias: Tensor[f32, 64]):
    row = bias.load_tile((0,), (64,))
    z.store(a.load_like(z) @ a.load_like(z) + row)
""")
    read, reason = entries(tilecc("compile k.py --report").stdout, 4)
    assert "width 2" in read and "a row or a column of a larger tile" in reason


LOOP = """; T, N = tc.f16, int
@tile.kernel(tile=(64, 64), warps=4, stages=4)
def paged(z: Partition[f32, 64, 64], a: Tensor[T, 64, N], b: Tensor[T, N, 64], pages: Tensor[tc.i32, int]):
    acc = tile.zeros((64, 64))
    for k in range(len(pages)):
        page = pages[k]
        left = a.load_tile((0, k), (64, 64))
        right = b.load_tile((page, 0), (64, 64))
        acc = tile.mma(left, right, acc)
    z.store(acc)
"""


@pytest.mark.parametrize(
    ("arch", "rows"),
    [
        (
            "sm_90a",
            [
                "stage 0  line 6  load `pages` in the producer warp",
                "stage 0  line 8  await `b` in a ring of 4 slots (TMA, from the producer warp)",
                "stage 0  line 9  product on wgmma",
            ],
        ),
        (
            "sm_80",
            [
                "stage 0  line 6  load `pages` into registers, 4 iterations ahead",
                "stage 1  line 8  fetch `b` by cp.async into a ring of 4 slots, 3 iterations ahead",
                "stage 4  line 9  product on mma.sync (3 times)",
                "stage 5  line 9  product on mma.sync, 1 iteration behind",
            ],
        ),
    ],
)
def test_a_loop_shows_its_schedule(tilecc, write, arch, rows):
    write(LOOP)
    title, *found = entries(tilecc(f"compile k.py --report --arch {arch}").stdout, 5)
    assert title.startswith("schedule") and set(rows) <= set(found), found


def test_a_loop_that_is_not_pipelined_says_so_and_why(tilecc, write):
    write(LOOP.replace("    z.store", "        if page == 7:\n            break\n    z.store"))
    text = tilecc("compile k.py --report --arch sm_80").stdout
    assert entries(text, 5)[:2] == ["no schedule; it runs as written:", "line 6  load `pages` into registers"]
    assert any("this load is not issued ahead of its iteration: " in entry for entry in entries(text, 8))


def test_only_code_for_ragged_rows_is_an_edge_path(tilecc, write):
    write(COPY)
    assert "edge path" not in tilecc("compile k.py --report -D N=1000").stdout
    text = tilecc("compile k.py --report -D N=1001 --strides x=1004,1 --strides z=1004,1").stdout
    main, edge = entries(text, 6)
    assert "16 bytes" in main and edge.startswith("edge path: reads `x`, vector width 1")
    write(COPY.replace("x.load_like(z)", "sum(x.load_at((0, k), (4, 256)) for k in (0, 1))"))
    assert "edge path" not in tilecc("compile k.py --report").stdout


@pytest.mark.parametrize(
    ("update", "arch", "expected"),
    [
        ("add(at, v)", "sm_90a", ["atomic add on `sums`, vector width 4 (16 bytes)"]),
        ("add(at, v)", "sm_80", ["atomic add on `sums`", "sm_80 has no wider atomic add of f32"]),
        ("max(at, v)", "sm_90a", ["atomic max on `sums`", "sm_90a has no wider atomic max of f32"]),
        ("add(at, v, order='release')", "sm_90a", ["atomic add on `sums`", "only relaxed atomics"]),
        ("add(2 * at, v)", "sm_90a", ["atomic add on `sums`", "its indices are not known to count up"]),
    ],
)
def test_an_atomic_is_listed_with_its_reason(tilecc, write, update, arch, expected):
    write(f"""
@tile.kernel(grid_rank=1, warps=1)
def count(sums: tc.Atomic[f32, 256], x: Tensor[f32, 128]):
    at, v = tile.arange(128), x.load_tile((0,), (128,))
    sums.{update}
""")
    found = entries(tilecc(f"compile k.py --report --arch {arch}").stdout, 5)
    assert all(part in entry for part, entry in zip(expected, found, strict=True)), found


def test_atomics_of_threads_are_listed(tilecc):
    text = tilecc("compile examples/histogram.py --report").stdout
    assert "atomic add on `own` in shared memory" in text and "atomic add on `counts`" in text


@tc.tile.kernel(tile=64)
def fill(z: tc.Partition[tc.f32, int], BY: tc.Const[int] = 1):
    tc.require(len(z) % BY == 0)
    z.store(1)


def test_a_report_on_real_arguments_runs_nothing_and_refuses_what_a_launch_would(monkeypatch):
    z = np.zeros(10, np.float32)
    monkeypatch.setenv("TILECC_ARCH", "sm_80")
    text = fill.options(warps=2).report(tc.partition(z, 256), BY=5)
    assert text.startswith("fill for sm_80") and "2 as given" in text and not z.any()
    with pytest.raises(tc.ContractError, match="BY"):
        fill.report(z, 3)
    with pytest.raises(tc.ContractError, match="grid"):
        fill[7].report(z)


def test_a_tuned_kernel_reports_the_config_that_would_run():
    configs, z = [{"BY": 4, "warps": 1}, {"BY": 5, "warps": 2}], np.zeros(10, np.float32)
    tuned = tc.autotune(configs)(fill)
    assert f"{configs[1]}, the first that fits" in tuned.report(z) and not tuned.trials
    tuned(z)
    for kernel in (tuned, tc.autotune(configs)(fill)):
        assert f"{configs[1]}\n" in kernel.report(np.zeros(15, np.float32))
    assert f"{configs[0]}\n" in tuned.report(np.zeros(12, np.float32))


@pytest.mark.gpu
def test_a_report_on_a_gpu_is_for_its_target(monkeypatch):
    monkeypatch.setenv("TILECC_DEVICE", "cuda")
    z = tc.zeros(1000)
    assert fill.report(z) == fill.report(np.zeros(1000, np.float32))
    assert fill.report(z).startswith("fill for sm_") and not z.numpy().any()
