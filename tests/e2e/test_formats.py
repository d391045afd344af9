"""A bundle and a tuning record as release 0.1.0 wrote them, which every later release must be able to use.

Never write the files in formats/v1 again. If a test here fails, teach tilecc to read them as they are.
"""

import runpy
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from fake_cuda import FakeDriver
from numpy.testing import assert_array_equal

import tilecc as tc
from tilecc.core import limits
from tilecc.core.elementwise import FUNCTIONS
from tilecc.runtime import timing
from tilecc.runtime.driver import Geometry

V1 = Path(__file__).parent / "formats" / "v1"
FUNCTION_NAMES = """
    add sub mul div floordiv mod pow neg abs min max fma and or xor not shl shr popcount clz mulhi eq ne lt le
    gt ge select isnan floor ceil trunc sqrt rsqrt exp exp2 log log2 log1p sin cos tanh erf sigmoid tan asin
    acos atan sinh cosh asinh acosh atanh expm1 log10 cbrt atan2 hypot fmod copysign nextafter rint erfc
    lgamma tgamma remainder
"""


@pytest.fixture(scope="module")
def bundle():
    return tc.load(V1 / "bundle.tcb")


@pytest.fixture(params=["sm_80", "sm_90a"])
def arch(request, device, monkeypatch):
    monkeypatch.setenv("TILECC_ARCH", request.param)


def test_matmul(bundle, arch):
    a, b = (np.random.default_rng(0).integers(-3, 4, shape) for shape in ((70, 72), (72, 8)))
    bundle.matmul(c := tc.empty((70, 8)), tc.array(a, tc.bf16), tc.array(b, tc.bf16), BK=64)
    assert_array_equal(c.numpy(), a @ b)


def test_rows(bundle, device):
    x, bias = np.random.default_rng(0).integers(0, 9, (2, 8)), np.arange(8)
    moved = np.roll(np.sort(x), 4, 1).reshape(2, 2, 4).transpose(0, 2, 1).reshape(2, 8)
    sums, most, z = moved.cumsum(1), x.max(1, keepdims=True), tc.empty((2, 8))
    bundle.rows(z, tc.array(x, tc.f32))
    assert_array_equal(z.numpy(), 2 * (sums - most / 2))
    double = runpy.run_path(str(V1 / "shipped.py"))["double"]
    bundle.rows(z, tc.array(x, tc.f32), tc.array(bias, tc.f32), by=3, FINISH=double)
    assert_array_equal(z.numpy(), 2 * (sums - 3 * most + bias[::-1]))
    with pytest.raises(tc.ContractError, match="built with FINISH = double"):
        bundle.rows(z, tc.array(x, tc.f32), FINISH=lambda value: value)


def test_tally(bundle, device):
    table, keys = tc.array(range(70), tc.i32), tc.array(range(64), tc.i32)
    sums, total = tc.zeros(2, tc.i64), tc.zeros(1, tc.i32)
    launch = bundle.tally[lambda arguments: len(arguments["keys"]) // arguments["BLOCK"]]
    launch(sums, total, table, keys, 3)
    assert sums.tolist() == [sum(range(3, 35)) + 16, sum(range(35, 67)) + 16]
    assert total.item() == sum(value.bit_length() + 2 for value in range(3, 67))
    with pytest.raises(tc.ContractError, match="offset = 100"):
        launch(sums, total, table, keys, 100)
    with pytest.raises(tc.KernelError, match=r"axis 0 of `table` \(extent 70\) .* at shipped.py:"):
        launch(sums, total, table, keys, 7).sync()


def test_the_driver_gets_the_stored_ptx_and_the_parameters_that_it_takes(monkeypatch):
    received = {}

    def recording(name, codes):
        def kernel(read):
            received[name] = [read(index, code) for index, code in enumerate(codes)]
            return [], [], lambda: None

        return kernel

    codes = {"matmul": "q" * 17, "rows": "q" * 10 + "fqq", "tally": "q" * 14 + "i"}
    driver = FakeDriver({name: recording(name, each) for name, each in codes.items()}).install(monkeypatch)
    bundle = tc.load(V1 / "bundle.tcb")
    arrays = {
        "matmul": [tc.empty((70, 8)), tc.empty((70, 72), tc.bf16), tc.empty((72, 8), tc.bf16)],
        "rows": [tc.empty((3, 8)), tc.empty((3, 8))],
        "tally": [tc.empty(2, tc.i64), tc.empty(1, tc.i32), tc.empty(70, tc.i32), tc.empty(64, tc.i32)],
    }
    bundle.matmul(*arrays["matmul"])
    bundle.rows(*arrays["rows"])
    bundle.tally[2](*arrays["tally"], 3)

    with zipfile.ZipFile(V1 / "bundle.tcb") as archive:
        files = "matmul/sm_90a-compact.ptx", "rows/sm_90a-bare-compact.ptx", "tally/sm_90a-compact.ptx"
        assert driver.assembled == [archive.read(file).decode() for file in files]
    at = {name: [array._tilecc_record.pointer for array in each] for name, each in arrays.items()}
    (c, a, b), (z, x), (sums, total, table, keys) = at.values()
    assert received["matmul"] == [c, 70, 8, 8, 1, a, 70, 72, 72, 1, b, 72, 8, 8, 1, 2, 1]
    assert driver.tensor_maps == [(a, [72, 70], [144]), (b, [8, 72], [16]), (c, [8, 70], [32])]
    assert received["rows"] == [z, 3, 8, 8, 1, x, 3, 8, 8, 1, 0.5, 3, 1]
    assert received["tally"][:13] == [sums, 2, 1, total, 1, 0, table, 70, 1, keys, 64, 1, 3]
    assert [geometry for geometry, _ in driver.launches] == [
        Geometry((2, 1, 1), (160, 1, 1), 147712, True),
        Geometry((3, 1, 1), (32, 1, 1), 0, True),
        Geometry((2, 1, 1), (32, 1, 1), 128, True),
    ]


def test_what_a_bundle_names_or_assumes_keeps_its_meaning():
    """Manifests and IR name elementwise functions. `compact` and `aligned` stand for these numbers."""
    assert set(FUNCTION_NAMES.split()) <= FUNCTIONS.keys()
    assert (limits.COMPACT_LIMIT, limits.MAX_ELEMENTS, limits.VECTOR_BYTES) == (2**30, 2**40, 16)


@pytest.mark.parametrize(
    ("old", "new", "step"),
    [
        ("import tilecc as tc\n", "import tilecc as tc\n\n# The kernel has moved down.\n", 3),
        ("sign=1", "sign=+1", 1),
        ("(0.5, tc.f32)", "(0.5, tc.f16)", 1),
    ],
    ids=["moved", "another helper", "another capture"],
)
def test_the_tuning_record_serves_its_kernel_and_no_other(tmp_path, monkeypatch, old, new, step):
    monkeypatch.setenv("TILECC_DEVICE", "cpu")
    monkeypatch.delenv("TILECC_ARCH", raising=False)
    monkeypatch.setenv("TILECC_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(timing, "compare", lambda *given: [1.0, 2.0, 3.0])
    shutil.copytree(V1 / "tuning", tmp_path / "tuning")
    source = (V1 / "tuned.py").read_text()
    assert old in source
    (tmp_path / "elsewhere.py").write_text(source.replace(old, new))
    advance = runpy.run_path(str(tmp_path / "elsewhere.py"))["advance"]
    advance(z := tc.zeros((4, 120)), tc.ones(120))
    assert (z.numpy() == step + 0.5).all()
