"""Every atomic operation, shuffle and collective, on every dtype that has it."""

import numpy as np
import pytest
from atomic_kernels import (
    CELLS,
    ORDERS,
    WIDE,
    collectives,
    contend,
    contend_in_shared,
    copy_atomically,
    kinds_for,
    shuffles,
    swap,
)
from numpy.testing import assert_array_equal
from operands import operands

import tilecc as tc
from tilecc import Atomic, simt
from tilecc.core.dtypes import DTYPES

pytestmark = pytest.mark.usefixtures("assembling")

UFUNCS = {"add": np.add, "min": np.minimum, "max": np.maximum}
UFUNCS |= {"and_": np.bitwise_and, "or_": np.bitwise_or, "xor": np.bitwise_xor}
COMPUTED = [dtype for dtype in DTYPES.values() if dtype is not tc.f8e8m0]
each_dtype = pytest.mark.parametrize("dtype", COMPUTED, ids=str)


def order_for(dtype):
    """Goes through all the orders, without multiplying the number of cases."""
    return ORDERS[COMPUTED.index(dtype) % len(ORDERS)]


def small_numbers(dtype, size):
    """Whose sums are exact in any order."""
    return dtype(np.random.default_rng(1).integers(0 if dtype.kind in ("unsigned", "bool") else -4, 5, size))


def check_contention(launch, dtype, order, x):
    kinds, active = kinds_for(dtype), np.flatnonzero(np.arange(128) % 3)
    cells = np.ones((len(kinds), CELLS), dtype.numpy)
    expected = cells.copy()
    with np.errstate(invalid="ignore"):
        for row, kind in zip(expected, kinds, strict=True):
            UFUNCS[kind].at(row, active % CELLS, x[active])
    launch(cells, x, kinds, order).sync()
    assert_array_equal(cells, expected)


@pytest.mark.parametrize("launch", [contend[2], contend_in_shared[1]], ids=["global", "shared"])
@pytest.mark.parametrize("dtype", [*WIDE, tc.f16, tc.bf16], ids=str)
def test_contended_updates(device, launch, dtype):
    x = small_numbers(dtype, 128) if dtype.is_float else operands(dtype, 64)[0][-128:]
    check_contention(launch, dtype, order_for(dtype), x)


@pytest.mark.parametrize("dtype", [tc.f32, tc.f64], ids=str)
def test_a_nan_of_either_sign_wins_atomic_min_and_max(device, dtype):
    x = small_numbers(dtype, 128)
    x[[1, 2]] = np.nan, -np.nan
    check_contention(contend[2], dtype, "relaxed", x)


def test_a_constant_zero_operand(device):
    @simt.kernel(block=2, domain="cells")
    def rectify(cells: Atomic[tc.f32, 2]):
        cells.max(simt.index(), 0.0)

    cells = np.float32([-3, 4])
    rectify(cells).sync()
    assert cells.tolist() == [0, 4]


def test_bf16_add_without_the_instruction(device, monkeypatch):
    monkeypatch.setenv("TILECC_ARCH", "sm_80")
    check_contention(contend[2], tc.bf16, "relaxed", small_numbers(tc.bf16, 128))


@pytest.mark.parametrize("dtype", WIDE, ids=str)
def test_updates_give_the_old_value(device, dtype):
    seen, cells = np.zeros((6, 2), dtype.numpy), np.array([11, 12], dtype.numpy)
    swap(seen, cells, np.array([5, 6], dtype.numpy), order_for(dtype)).sync()
    assert seen.T.tolist() == [[11, 5, 9, 10, 10, 2], [12, 6, 6, 7, 0, 8]]


@each_dtype
def test_atomic_load_and_store(device, dtype):
    source = operands(dtype, 30)[0][-45:]
    target = np.zeros_like(source)
    copy_atomically(target, source, order_for(dtype)).sync()
    assert target.tobytes() == source.tobytes()


@each_dtype
def test_shuffles(device, dtype):
    x, lane = operands(dtype, 64)[0][-128:], np.arange(32)
    out = np.zeros((4, 128), dtype.numpy)
    shuffles(out, x).sync()
    sources = 3 * lane % 32, lane ^ 5, np.where(lane < 2, lane, lane - 2), np.where(lane > 24, lane, lane + 7)
    assert out.tobytes() == np.stack([x.reshape(4, 32)[:, source] for source in sources]).tobytes()


@pytest.mark.parametrize(
    ("dtype", "threads"),
    [*((dtype, 96) for dtype in COMPUTED), (tc.i32, 32), (tc.f32, 256), (tc.i64, 1024)],
    ids=str,
)
def test_collectives(device, dtype, threads):
    x, out = small_numbers(dtype, 2 * threads), np.zeros((8, 2 * threads))
    collectives(out, x, threads, 2).sync()
    blocks = x.astype(np.float64).reshape(2, threads)
    reductions = [
        np.repeat(function(blocks.reshape(-1, group), axis=1), group)
        for group in (32, threads)
        for function in (np.sum, np.max, np.min)
    ]
    assert_array_equal(out, [*reductions, blocks.cumsum(1).ravel(), (blocks.cumsum(1) - blocks).ravel()])
