"""OCP's MX formats: FP4 and E8M0 against ml_dtypes, and products with scales against f64."""

import re

import ml_dtypes
import numpy as np
import pytest
from tile_functions import cases

import tilecc as tc
from tilecc import Const, DisjointSlice, Partition, Tensor, f8e8m0, f32, i32, kernels, simt, tile, u8

S, T, U, V, M, N, K, L, G, H = tc.symbols("S T U V M N K L G H")
FP4, E8M0 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e8m0fnu
CODES = np.arange(256, dtype=np.uint8)


def same_bits(found, expected):
    np.testing.assert_array_equal(np.isnan(found), is_nan := np.isnan(expected))
    assert found[~is_nan].tobytes() == expected[~is_nan].tobytes()


def nibbles(packed, axis=-1):
    last = np.moveaxis(packed, axis, -1).copy().view(np.uint8)
    return np.moveaxis(np.stack([last & 15, last >> 4], -1).reshape(*last.shape[:-1], -1), -1, axis)


def near(numbers):
    """Each, its neighbours, and their negatives."""
    found = np.concatenate([numbers, np.nextafter(numbers, -np.inf), np.nextafter(numbers, np.inf)])
    return np.concatenate([found, -found])


@tile.kernel(tile=(256,))
def convert(out: Partition[S, N], x: Tensor[T, N]):
    out.store(x.load_like(out).astype(out.dtype))


@tile.kernel(tile=(512,))
def unpack(out: Partition[S, N], x: Tensor[T, M]):
    out.store(tile.unpack(x.load_tile(out.index, (2048 // x.dtype.bits,)), tc.f4e2m1, out.dtype))


@tile.kernel(tile=(64,))
def pack(out: Partition[u8, N], x: Tensor[T, M]):
    out.store(tile.pack(x.load_tile(out.index, (128,)), tc.f4e2m1))


@pytest.mark.parametrize("dtype", [tc.f32, tc.bf16, tc.f64], ids=str)
def test_every_scale_widens_as_in_ml_dtypes(device, dtype):
    convert(out := np.zeros(256, dtype.numpy), CODES.view(E8M0)).sync()
    same_bits(out, CODES.view(E8M0).astype(np.float32).astype(dtype.numpy))


def test_floats_round_to_scales_as_in_ml_dtypes(device):
    powers = CODES[1:].view(E8M0).astype(np.float32)
    extremes = np.float32([0, 2.0**-127, 2.0**-128, 2.0**-149, np.inf])
    x = np.concatenate([near(powers), near(powers * 1.5), extremes, -extremes])
    convert(out := np.zeros(len(x), E8M0), x).sync()
    np.testing.assert_array_equal(out.view(np.uint8), x.astype(E8M0).view(np.uint8))


@pytest.mark.parametrize(
    ("words", "dtype"), [(np.uint8, tc.bf16), (np.int32, tc.f16), (np.int64, tc.f32), (np.int8, tc.f8e4m3)]
)
def test_every_fp4_code_unpacks_as_in_ml_dtypes(device, words, dtype):
    unpack(out := np.zeros(512, dtype.numpy), CODES.view(words)).sync()
    same_bits(out, nibbles(CODES).view(FP4).astype(np.float32).astype(dtype.numpy))


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_floats_round_to_fp4_as_in_ml_dtypes(device, dtype):
    x = np.append(near(np.arange(0, 8, 0.125, np.float32)), [np.inf, -np.inf, 1e30, np.nan]).astype(dtype)
    pack(out := np.zeros(len(x) // 2, np.uint8), x).sync()
    np.testing.assert_array_equal(nibbles(out), x.astype(FP4).view(np.uint8))


def test_scales_compute_as_f32_and_pad_with_the_least(device):
    @tile.kernel(tile=(8,))
    def boxes(out: Partition[f32, N], x: Tensor[f8e8m0, M], at: Tensor[i32, N]):
        scales, places = x.load_tile((0,), (8,)), at.load_like(out)
        out.store(
            tc.where(scales > 0, scales * 3, 0) + x.gather(places, mask=places < 3) + tile.zeros(8, f8e8m0)
        )

    @simt.kernel(block=8)
    def threads(out: DisjointSlice[f32, 8], x: Tensor[f8e8m0, M]):
        t = simt.thread_idx.x
        tc.require(simt.grid_dim.x == 1)
        out[t] = -x[t % 3] + (x[0] if t < 4 else 0)

    x, out, least = np.float32([1, 4, 0.5]).astype(E8M0), np.zeros(8, np.float32), 2.0**-127
    boxes(out, x, np.arange(8, dtype=np.int32)).sync()
    assert out.tolist() == [4, 16, 2, *[5 * least] * 5]
    threads[1](out, x).sync()
    assert out.tolist() == [0, -3, 0.5, 0, -4, -0.5, -1, -4]


@tile.kernel
def product(
    c: Partition[f32, M, N],
    a: Tensor[S, M, K],
    b: Tensor[T, N, L],
    a_scales: Tensor[U, M, G] | None,
    b_scales: Tensor[V, N, H] | None,
    kinds: Const,
    run: Const[int],
    BK: Const[int],
):
    (i, j), (BM, BN), sums = c.index, c.tile_shape, tile.zeros(c.tile_shape, f32)
    left, right = (BK if kind is None else BK * 4 // x.dtype.bits for x, kind in zip((a, b), kinds))  # noqa: B905
    for k in range(tc.cdiv(a.shape[1], left)):
        sums = tile.mma(
            a.load_tile((i, k), (BM, left)),
            b.load_tile((j, k), (BN, right)).T,
            sums,
            scale_a=None if a_scales is None else a_scales.load_tile((i, k), (BM, BK // run)),
            scale_b=None if b_scales is None else b_scales.load_tile((j, k), (BN, BK // run)).T,
            kind_a=kinds[0],
            kind_b=kinds[1],
        )
    c.store(sums)


def operand(rng, rows, depth, form, run):
    """As stored, its scales, and the numbers that they mean. Sums of their products are exact in f32."""
    numbers, scale = form
    if isinstance(numbers, tc.DType):
        stored = rng.integers(-4, 5, (rows, depth)).astype(numbers.numpy)
        values = stored.astype(np.float64)
    else:
        stored = rng.integers(0, 256, (rows, depth // 2), np.uint8)
        codes = nibbles(stored)
        values = codes.view(FP4).astype(np.float64) if numbers is tc.f4e2m1 else (codes ^ 8) - 8.0
    if scale is None:
        return stored, None, values
    factors = rng.choice([0.5, 1, 2, 4] if scale is f8e8m0 else [-1.5, 1, 2], (rows, depth // run))
    return stored, factors.astype(scale.numpy), values * factors.repeat(run, 1)


MXFP4, MXFP8, NVFP4 = (tc.f4e2m1, f8e8m0), (tc.f8e4m3, f8e8m0), (tc.f4e2m1, tc.f8e4m3)
# The operands, the run, the sizes of a step, and the kind of instruction that sm_100a takes.
PRODUCTS = {
    "mxfp4": (MXFP4, MXFP4, 32, (128, 128, 256), "mxf4"),
    "mxfp8": (MXFP8, (tc.f8e5m2, f8e8m0), 32, (128, 256, 128), "mxf8f6f4"),
    "bf16 by mxfp4": ((tc.bf16, None), MXFP4, 32, (16, 64, 128), "f16"),
    "f8 by mxfp4": ((tc.f8e4m3, None), MXFP4, 32, (256, 32, 64), "mxf8f6f4"),
    "runs of 16": (MXFP4, MXFP4, 16, (128, 16, 128), "mxf4nvf4"),
    "runs of 128": (MXFP8, MXFP8, 128, (32, 128, 256), "mxf8f6f4"),
    "nvfp4": (NVFP4, NVFP4, 16, (64, 64, 64), "f16"),
    "f16 by mxfp4": ((tc.f16, None), MXFP4, 32, (64, 64, 64), "tf32"),
    "f32 scales": ((tc.f8e4m3, f32), (tc.i4, tc.bf16), 32, (32, 32, 32), None),
    "all f32": ((f32, f32), (f32, None), 16, (16, 16, 16), None),
    "no scales": ((tc.f4e2m1, None), (tc.i4, None), 32, (64, 32, 64), "f8f6f4"),
    "any size": (MXFP4, MXFP8, 32, (96, 48, 96), "f16"),
}


def arguments(case):
    left, right, run, (rows, columns, depth), _ = PRODUCTS[case]
    rng, (m, n, k) = np.random.default_rng(0), (rows + 8, columns + 24, 512 + 128)
    (a, a_scales, x), (b, b_scales, y) = operand(rng, m, k, left, run), operand(rng, n, k, right, run)
    kinds = tuple(None if isinstance(numbers, tc.DType) else numbers for numbers, _ in (left, right))
    given = np.zeros((m, n), np.float32), a, b, a_scales, b_scales, kinds, run, depth
    return product.options(tile=(rows, columns)), given, x @ y.T


@pytest.mark.parametrize("case", PRODUCTS)
def test_scaled_products_are_exact(device, case):
    kernel, given, expected = arguments(case)
    kernel(*given).sync()
    np.testing.assert_array_equal(given[0], expected)


@pytest.mark.parametrize("case", ["mxfp4", "f8 by mxfp4", "runs of 16", "runs of 128", "bf16 by mxfp4"])
def test_tensor_cores_scale_what_they_can(case, monkeypatch, assembling):
    monkeypatch.setenv("TILECC_DEVICE", "sim")
    monkeypatch.setenv("TILECC_ARCH", "sm_100a")
    kernel, given, expected = arguments(case)
    kernel(*given).sync()
    np.testing.assert_array_equal(given[0], expected)
    report, (left, right, *_, kind) = kernel.report(*given) + "\n", PRODUCTS[case]
    assert f"tcgen05, of the kind {kind}\n" in report
    if left == right:  # Neither is converted, so the epilogue overlaps the next piece's products.
        assert "in the scaler warp" in report and re.search(r"spills +0 bytes", report)


def test_extreme_scales_cancel_and_a_nan_spoils_only_its_row(device):
    kernel, (c, a, b, a_scales, b_scales, *rest), expected = arguments("mxfp4")
    a_scales.view(np.uint8)[...] += 120
    b_scales.view(np.uint8)[...] -= 120
    a_scales[3, 5], expected[3] = np.nan, np.nan
    kernel(c, a, b, a_scales, b_scales, *rest).sync()
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, s: tile.mma(x, x.T, scale_b=s), r"`scale_b` has shape \(16, 2\)(.|\n)*\(runs, 16\)"),
        (lambda x, s: tile.mma(x, x.T, scale_a=x[:, :2]), r"must be a tile of floats(.|\n)*tc\.bitcast"),
        (lambda x, s: tile.mma(x, x.T, scale_a=2.0), "must be a tile of floats"),
        (lambda x, s: tile.mma(s, s.T, kind_a=tc.f4e2m1), "with `kind_a`, `a` is a tile of integers"),
        (lambda x, s: tile.mma(x, x.T, kind_b=tc.f16), "`kind_b` must be"),
        (lambda x, s: tile.mma(x, x.T, kind_a=tc.f4e2m1), "the inner sizes differ"),
        (lambda x, s: tile.sort(s, 1, descending=True), "cannot be computed in f8e8m0"),
        (lambda x, s: tile.max(s), "cannot be computed in f8e8m0"),
    ],
)
def test_mistakes_are_named(call, message):
    @tile.kernel(tile=(16, 16))
    def kernel(c: Partition[f32, M, N], x: Tensor[u8, M, K], s: Tensor[f8e8m0, M, G]):
        c.store(call(x.load_tile((0, 0), (16, 32)), s.load_tile((0, 0), (16, 2))))

    with pytest.raises(tc.CompileError, match=message):
        kernel.compile()


def test_quantising_follows_ocp(device):
    rng = np.random.default_rng(0)
    w = (rng.standard_normal((7, 17, 32)) * 2.0 ** rng.integers(-100, 100, (7, 17, 1))).astype(np.float32)
    w[0, 0], w[1, 1], w[2, 2, 2] = 0, 2.0**-126, np.inf
    packed, scales = kernels.quantize_mxfp4(w.reshape(7, -1))
    tc.synchronize()
    with np.errstate(divide="ignore"):
        powers = 2.0 ** np.clip(np.floor(np.log2(abs(w).max(2).astype(np.float64))) - 2, -127, None)
    powers[2, 2] = np.nan
    np.testing.assert_array_equal(scales.astype(np.float64), powers)
    found, expected = nibbles(packed).reshape(w.shape), (w / powers[..., None]).astype(FP4).view(np.uint8)
    np.testing.assert_array_equal(found[~np.isnan(powers)], expected[~np.isnan(powers)])


@pytest.mark.parametrize(
    ("rows", "outputs", "inputs", "dtype"),
    cases(
        [(9, 70, 2080, tc.bf16), (40, 24, 96, tc.f16)], [(300, 520, 1024, tc.bf16), (16, 4096, 2880, tc.bf16)]
    ),
)
def test_the_library_multiplies_mxfp4_weights(device, rows, outputs, inputs, dtype):
    rng = np.random.default_rng(0)
    a, _, x = operand(rng, rows, inputs, (dtype, None), 32)
    packed, scales, w = operand(rng, outputs, inputs, MXFP4, 32)
    found = kernels.matmul_mxfp4(a, packed, scales if dtype is tc.bf16 else scales.view(np.uint8))
    tc.synchronize()
    np.testing.assert_array_equal(found, (x @ w.T).astype(np.float32).astype(dtype.numpy))


def test_the_library_names_what_does_not_fit():
    a, packed, scales = np.zeros((2, 64), np.float16), np.zeros((8, 32), np.uint8), np.zeros((8, 2), E8M0)
    for given, message in (
        ((a, packed, scales.T), r"`scales` holds f8e8m0 or u8 of shape \(8, 2\)"),
        ((a, packed.T, scales), r"`packed` holds u8 of shape \(outputs, 32\)"),
        ((a[:, :48], packed, scales), "runs of 32"),
    ):
        with pytest.raises(tc.ContractError, match=message):
            kernels.matmul_mxfp4(*given)
