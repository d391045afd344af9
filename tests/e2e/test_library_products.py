"""The library's split, grouped and quantised products. Small integers keep every sum exact."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from numpy_layers import normal
from tile_functions import cases

import tilecc as tc
from tilecc import kernels
from tilecc.kernels.gemm_plans import Product, plan_product

H100 = tc.DeviceInfo("sm_90a", 227 * 1024, True, True, 132, 1_980_000_000, 3_350_000_000_000)


def small(*shape, dtype=np.float16, seed=0):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def planned(rows, columns, depth, info=H100):
    return plan_product(info, Product(1, rows, columns, depth, 2), True)


def test_a_plan_follows_the_device():
    """The widest piece makes 288, which fill two waves of 144 multiprocessors, but spill over on 132."""
    full, spilling = (planned(3072, 3072, 3072, H100._replace(multiprocessors=n)) for n in (144, 132))
    assert full[:2] == (128, 256)
    assert 0.9 * 3 * 132 < Product(1, 3072, 3072, 3072, 2).pieces(spilling) <= 3 * 132
    for count in (84, 132, 144):
        plan = planned(3072, 3072, 3072, H100._replace(multiprocessors=count))
        pieces = Product(1, 3072, 3072, 3072, 2).pieces(plan) * plan.splits
        assert pieces / (tc.cdiv(pieces, count) * count) > 0.9
    assert planned(512, 512, 1 << 16).splits > 1 == planned(8192, 8192, 1 << 16).splits
    assert planned(1536, 1536, 1536, H100._replace(has_wgmma=False)).columns.bit_count() == 1


@pytest.mark.parametrize(
    ("rows", "columns", "depth"),
    cases([(3, 70, 2200)], [(130, 200, 9000), (1536, 1536, 200), (700, 1001, 333), (3072, 3072, 64)]),
)
def test_any_plan_with_a_residual(device, rows, columns, depth):
    a, b, residual = (
        small(rows, depth),
        small(columns, depth, seed=1).T,
        small(rows, columns, dtype=np.float32),
    )
    out = kernels.matmul(a, b, residual, "relu", np.empty_like(residual))
    assert_array_equal(out, np.maximum(a.astype(np.float32) @ b + residual, 0))


def test_unaligned_operands_are_copied_first():
    a, b = small(300, 37), small(37, 259, seed=1)
    assert_array_equal(kernels.matmul(a, b), a @ b)


def test_tf32_rounds_the_operands(device):
    a, b = np.full((40, 32), 1 + 2.0**-12, np.float32), np.ones((40, 32), np.float32).T
    assert_array_equal(kernels.matmul(a, b, precision="tf32"), 32)
    assert_array_equal(kernels.matmul(a, b), 32 + 2.0**-7)


@pytest.mark.parametrize(
    ("sizes", "repeats", "columns"),
    cases(
        [([70, 0, 3, 35], 2, 72), ([5, 40], None, 24)], [([300, 1, 0, 259], 4, 520), ([500, 140], None, 300)]
    ),
)
def test_grouped_products(device, sizes, repeats, columns):
    starts, rows = np.cumsum([0, *sizes], dtype=np.int32), sum(sizes)
    a, b, scales = (
        small(rows // (repeats or 1), 80),
        small(len(sizes), columns, 80).swapaxes(1, 2),
        small(rows),
    )
    order = np.random.default_rng(0).permutation(rows) if repeats else np.arange(rows)
    groups = np.repeat(np.arange(len(sizes)), sizes)[order.argsort()]
    expected = np.einsum("rk,rkn->rn", a.repeat(repeats or 1, 0), b[groups]) * scales[:, None]
    assert_array_equal(kernels.grouped_matmul(a, b, starts, order if repeats else None, scales), expected)


@pytest.mark.parametrize("order", [[0, 0], [0, 2], [-1, 1]])
def test_an_order_must_be_a_permutation(order):
    with pytest.raises(tc.KernelError):
        kernels.grouped_matmul(small(2, 8), small(1, 8, 8), np.int32([0, 2]), np.int32(order))


@pytest.mark.parametrize(
    ("rows", "depth", "group", "has_zeros"),
    cases([(3, 160, 32, True)], [(16, 8192, 128, False), (300, 512, 64, True), (50, 200, 200, False)]),
)
def test_4bit_weights(device, rows, depth, group, has_zeros):
    codes = np.random.default_rng(0).integers(0, 16, (70, depth), np.uint8)
    a, scales = small(rows, depth), small(depth // group, 70)
    zeros = small(*scales.shape, seed=1) + 7 if has_zeros else None
    weights = (codes.T - (zeros.repeat(group, 0) if has_zeros else 8.0)) * scales.repeat(group, 0)
    out = kernels.matmul_4bit(a, kernels.pack_4bit(codes), scales, zeros, np.empty((rows, 70), np.float32))
    assert_array_equal(out, a.astype(np.float32) @ weights)


def test_quantising_takes_the_nearest_code(device):
    w = normal(5, 128, dtype=np.float16)
    w[0, :32] = 0
    packed, scales = kernels.quantize_4bit(w, 32)
    found, steps = (
        kernels.matmul_4bit(np.eye(128, dtype=np.float16), packed, scales),
        abs(scales).repeat(32, 0),
    )
    assert_allclose(steps * 8, abs(w).reshape(5, 4, 32).max(2).T.repeat(32, 0))
    # The lesser extreme may lie one step past the last code.
    assert (abs(found - w.T) <= np.where(abs(w.T) > 7.5 * steps, 1.01, 0.51) * steps).all()


@pytest.mark.parametrize(("rows", "scales"), cases([(70, 2)], [(5, 136), (300, 136)]))
def test_block_scaled_f8(device, rows, scales):
    a, b = small(rows, 144, dtype=ml_dtypes.float8_e4m3fn), small(136, 144, dtype=ml_dtypes.float8_e4m3fn).T
    a_scales, b_scales = small(rows, 2, dtype=np.float32), small(2, scales, dtype=np.float32, seed=1)
    right = b_scales.repeat(128, 0)[:144].repeat(128 if scales == 2 else 1, 1)[:, :136]
    expected = (a * a_scales.repeat(128, 1)[:, :144]) @ (b * right)
    assert_array_equal(kernels.scaled_matmul(a, b, a_scales, b_scales, np.empty_like(expected)), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kernels.matmul(small(2), small(2), precision="bf16"), "None or"),
        (lambda: kernels.matmul(small(2, 2), small(2, 2), small(3)), "does not broadcast"),
        (lambda: kernels.grouped_matmul(small(2, 8), small(2, 8, 8), np.int32([0, 2])), "3 entries"),
        (
            lambda: kernels.grouped_matmul(small(2, 8), small(1, 8, 8), np.int32([0, 3]), np.arange(3)),
            "no multiple",
        ),
        (lambda: kernels.quantize_4bit(small(2, 96), 48), "power of two"),
        (lambda: kernels.matmul_4bit(small(2, 64), np.zeros((2, 32), np.uint8), small(1, 2)), "pack_4bit"),
        (lambda: kernels.matmul_4bit(small(2, 64), np.zeros((2, 8), np.int32), small(3, 2)), "power of two"),
        (lambda: kernels.scaled_matmul(*[small(2, 2)] * 4), "must hold f8"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(tc.ContractError, match=message):
        call()


def test_a_code_past_15_is_reported():
    with pytest.raises(tc.KernelError, match="outside 0 to 15"):
        kernels.pack_4bit(np.full((1, 4), 16))


@pytest.mark.gpu
def test_paired_blocks_outlast_each_others_arrivals(monkeypatch):
    """With one step of k, a block reaches its end just as its partner releases the slots that they share."""
    monkeypatch.setenv("TILECC_DEVICE", "cuda")
    a, out = tc.ones((256, 512, 64), tc.f16), tc.empty((256, 512, 512), tc.f16)
    kernels.matmul(a, a.permute(0, 2, 1), out=out)
    with tc.graph() as graph:
        for _ in range(5):
            kernels.matmul(a, a.permute(0, 2, 1), out=out)
    for _ in range(300):
        graph.replay()
    assert (out[-1].numpy() == 64).all()
