"""One value has one bit pattern: on every device, and in every thread, layout and copy of an op."""

import math
import operator
import re
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from operands import apply_all, on_scalars, on_tiles, operands, rounded

import tilecc as tc
from tilecc import Const, DisjointSlice, Partition, Tensor, f16, f32, f64, i32, kernels, simt, tile, u32
from tilecc.core.dtypes import DTYPES

pytestmark = [pytest.mark.filterwarnings("ignore::RuntimeWarning"), pytest.mark.usefixtures("assembling")]
T, U, M, N = tc.symbols("T U M N")
FLOATS = [dtype for dtype in DTYPES.values() if dtype.is_float and dtype is not tc.f8e8m0]
"""Those that have arithmetic of their own."""


def bits(values):
    return values.view(f"u{values.itemsize}")


def canonical_nan(dtype):
    return (1 << dtype.bits - 1) - 1


def awkward(dtype, size, seed):
    """Inexact numbers, zeros of both signs, or NaNs of both signs with payloads."""
    rng = np.random.default_rng(seed)
    signs = rng.integers(0, 2, size).astype(f"u{dtype.itemsize}") << dtype.bits - 1
    nans = (signs | canonical_nan(dtype) - rng.integers(0, 4, size).astype(signs.dtype)).view(dtype.numpy)
    return [dtype(rng.standard_normal(size)), signs.view(dtype.numpy), nans]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_fma_rounds_once(device, dtype):
    @simt.kernel(block=128, domain="z")
    def fused(z: DisjointSlice[T, N], x: Tensor[T, 3, N]):
        i = simt.index()
        if i < len(z):
            z[i] = tc.fma(x[0, i], x[1, i], x[2, i])

    (a, b), (c, _) = operands(dtype, 300), operands(dtype, 300, seed=1)
    # A product halfway between two numbers, and an addend too small for a wider type to keep beside it.
    eps, tiny = (float(getattr(ml_dtypes.finfo(dtype.numpy), name)) for name in ("eps", "smallest_subnormal"))
    ties = dtype(np.array([[96.0] * 2, [1 + eps, 1 + 3 * eps], [-tiny, tiny]]))
    x = np.concatenate([[a, b, np.roll(c, 7)], [a, b, -(a * b)], ties], axis=1)
    x = x[:, np.isfinite(x.astype(np.float64)).all(axis=0)]
    z = np.zeros(x.shape[1], dtype.numpy)
    fused(z, x).sync()
    exact = [Fraction(a) * Fraction(b) + Fraction(c) for a, b, c in x.astype(np.float64).T]
    assert_array_equal(z.astype(np.float64), [rounded(value, dtype) for value in exact])


EXACT = [
    operator.add,
    operator.sub,
    operator.mul,
    tc.minimum,
    tc.maximum,
    lambda a, b: a * b - a,
    lambda a, b: tc.fma(a, b, b),
    lambda a, b: -a,
    lambda a, b: abs(a),
    lambda a, b: a * 1.0,
    lambda a, b: a - 0.0,
    lambda a, b: tc.sqrt(a),
    lambda a, b: math.copysign(b, a),
    lambda a, b: math.copysign(1.0, a * 1.0),
    lambda a, b: tc.where(a < b, a + b, a),
    lambda a, b: tc.where(b < 0, math.nan, a),
    *(lambda a, b, dtype=dtype: a.dtype(dtype(a)) for dtype in FLOATS),
]


@pytest.mark.parametrize("kernel", [on_scalars, on_tiles], ids=["scalars", "tiles"])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("device", ["sim", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)
def test_exact_operations_give_the_bits_of_cpu(device, dtype, kernel, monkeypatch):
    x, y = operands(dtype, 20_000 if device == "cuda" else 100)
    found = apply_all(kernel, EXACT, x, y, dtype)
    monkeypatch.setenv("TILECC_DEVICE", "cpu")
    for row, expected in enumerate(apply_all(kernel, EXACT, x, y, dtype)):
        assert_array_equal(bits(found[row]), bits(expected), f"row {row}")


@pytest.mark.parametrize("dtype", [f16, f32, f64], ids=str)
def test_arithmetic_gives_the_canonical_nan_and_moves_keep_theirs(device, dtype):
    functions = [lambda a, b: a * 1.0, lambda a, b: -a, lambda a, b: tc.where(b > 0, a, a + b)]
    (y, _, x), expected = awkward(dtype, 64, 0), canonical_nan(dtype)
    scaled, negated, chosen = bits(apply_all(on_tiles, functions, x, y, dtype))
    assert {*scaled, *negated} == {expected}
    assert_array_equal(chosen, np.where(y > 0, bits(x), expected))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_negative_zero_is_the_lesser(device, dtype):
    x, y = dtype(np.array([0.0, -0.0])), dtype(np.array([-0.0, 0.0]))
    least, greatest = apply_all(on_scalars, [tc.minimum, tc.maximum], x, y, dtype).astype(np.float32)
    assert np.signbit(least).all() and not np.signbit(greatest).any()


@pytest.mark.parametrize("dtype", [f32, f64], ids=str)
def test_atomics_take_negative_zero_as_the_lesser(device, dtype):
    @simt.kernel(block=1)
    def extremes(low: tc.Atomic[T, 2], high: tc.Atomic[T, 2], x: Tensor[T, 2]):
        for i in range(2):
            low.min(i, x[i])
            high.max(i, x[i])

    low, high = dtype(np.array([[0.0, -0.0]] * 2))
    extremes[1](low, high, dtype(np.array([-0.0, 0.0]))).sync()
    assert np.signbit(low).all() and not np.signbit(high).any()


def test_an_accumulator_is_made_canonical_once(device):
    @simt.kernel(block=1)
    def accumulate(z: DisjointSlice[f64, 2], x: Tensor[f64, N]):
        tc.require(simt.grid_dim.x == 1)
        total, sums = z[0], simt.local(1, f64)
        sums[0] = z[1]
        for i in range(len(x)):
            total += x[i]
            sums[0] += x[i]
        z[0], z[1] = total, sums[0]

    for length in (0, 3):
        z = awkward(f64, 2, 4)[2]
        accumulate[1](z, np.ones(length)).sync()
        assert {*bits(z)} == {canonical_nan(f64)}
    assert accumulate.compile().ptx.count("setp.nan") == 2


def test_a_product_fuses_only_into_its_one_user(device):
    def shared_product(a, b):
        product = a * a
        return product - tc.maximum(product, b)

    x, y = np.float32([1 + 2**-12]), np.float32([1 + 2**-11])
    for kernel in (on_scalars, on_tiles):
        functions = [lambda a, b: a * a - b, lambda a, b: b - a * a, shared_product]
        assert apply_all(kernel, functions, x, y, f32).ravel().tolist() == [2**-24, -(2**-24), 0]


def test_nothing_is_left_for_the_assembler_to_fuse():
    @tile.kernel(tile=(4, 64))
    def mixed(z: Partition[T, M, 64], x: Tensor[T, M, 64]):
        v = x.load_like(z)
        z.store(tile.sum(v * v, axis=1, keepdims=True) / tc.sin(v) + v**v + math.erfc(v) + math.gamma(v))

    for dtype in (f16, f32, f64):
        ptx = mixed.compile(T=dtype).ptx
        assert re.search(r"add\.rn\.f", ptx) and not re.search(r"\b(add|sub|mul|mad)(\.ftz)?\.b?f\d", ptx)


@pytest.mark.parametrize("threads", [32, 96, 40])
@pytest.mark.parametrize("dtype", [f16, f32, f64], ids=str)
def test_all_threads_get_the_same_bits_from_a_collective(device, dtype, threads):
    @simt.kernel(block="threads")
    def collect(z: DisjointSlice[U, N, 3], x: Tensor[T, N], threads: Const[int]):
        i = simt.index()
        v = x[i]
        z[i, 0], z[i, 1], z[i, 2] = simt.block_sum(v * abs(v)), simt.block_max(v), simt.block_min(v)

    for x in awkward(dtype, threads, 1):
        z = np.zeros((threads, 3), dtype.numpy)
        collect[1](z, x, threads).sync()
        assert (bits(z) == bits(z)[0]).all()


@pytest.mark.parametrize("width", [32, 512])
@pytest.mark.parametrize("dtype", [f32, f64], ids=str)
def test_all_copies_of_a_reduction_have_the_same_bits(device, dtype, width):
    @tile.kernel(tile=(4, 2, None), warps=4)
    def spread(z: Partition[T, 4, 2, N], x: Tensor[T, 2, N]):
        v = x.load_tile((0, 0), z.tile_shape[1:])
        folds = (tile.sum(v * abs(v), 1), tile.max(v, 1), tile.min(v, 1), tile.prod(v, 1))
        for row in tc.unroll(range(4)):
            z.store_tile((row, 0, 0), tile.broadcast_to(folds[row][None, :, None], (1, *v.shape)))

    for x in awkward(dtype, 2 * width, 2):
        z = np.zeros((4, 2, width), dtype.numpy)
        spread(z, x.reshape(2, width)).sync()
        assert (bits(z) == bits(z)[..., :1]).all()


APPROXIMATE = {
    "quotient": lambda v, d: v / d,
    "reciprocal": lambda v, d: d / v,
    "constant quotient": lambda v, d: 1.0 / v,
    "exp2": lambda v, d: tc.exp2(v) + tc.exp2(v * 0.7 - 1.0),
    "others": lambda v, d: tc.exp(v) * tc.rsqrt(v) * tc.tanh(v) * tc.erf(v) * tc.sigmoid(v) * tc.log1p(v),
    "libdevice": lambda v, d: v**1.3 * math.atan(v) * math.cbrt(v),
}


@pytest.mark.parametrize("name", APPROXIMATE)
def test_a_tile_is_the_same_in_registers_and_across_lanes(device, name):
    """In one thread's registers, an `arange` is constants, which every stage of compiling would fold."""

    @tile.kernel(tile=(32, 32), warps=1)
    def both_ways(z: Partition[u32, 32, 32], d: f32, function: Const):
        q = tc.bitcast(function(tile.arange(32).astype(f32) * 0.11 + 0.07, d), u32)
        z.store(q[:, None] ^ q[None, :])

    z = np.ones((32, 32), np.uint32)
    # Every other column, so that each lane holds one column and all the rows.
    for out in (z, np.ones((32, 64), np.uint32)[:, ::2]):
        both_ways(out, 7.0, APPROXIMATE[name]).sync()
        assert not out.diagonal().any() and out.any()


@pytest.mark.parametrize("name", APPROXIMATE)
def test_an_unrolled_loop_gives_the_bits_of_a_rolled_one(device, name):
    @simt.kernel(block=1)
    def twice(z: DisjointSlice[f32, 2, 16], n: int, d: f32, function: Const):
        tc.require(simt.grid_dim.x == 1 and n <= 16)
        for k in range(16):
            z[0, k] = function(f32(k) * 0.11 + 0.07, d)
        for k in range(n):
            z[1, k] = function(f32(k) * 0.11 + 0.07, d)

    z = np.zeros((2, 16), np.float32)
    twice[1](z, 16, 7.0, APPROXIMATE[name]).sync()
    assert z.all() and (bits(z[0]) == bits(z[1])).all()


def test_a_shared_copy_of_a_library_function_gives_the_inlined_bits(device):
    @tile.kernel(tile=(256, 32), warps=1)
    def sines(z: Partition[f32, 256, 32], x: Tensor[f32, 256, 32]):
        z.store(tc.sin(x.load_like(z)))

    x, z = np.tile(np.linspace(-1e6, 9, 32, dtype=np.float32), (256, 1)), np.zeros((256, 32), np.float32)
    sines(z, x).sync()
    assert (bits(z) == bits(z)[0]).all() and "call.uni" in sines.compile().ptx
    assert_allclose(z, np.sin(x.astype(np.float64)), atol=2e-7)


@pytest.mark.parametrize("side", [16, 64])
def test_a_product_gives_the_canonical_nan(device, side):
    @tile.kernel(tile=(side, side))
    def product(z: Partition[f32, side, side], x: Tensor[f16, side, side]):
        rows = x.load_like(z)
        z.store(tile.mma(rows, rows.T, z.load()))

    finite, _, nans = (x.reshape(side, side) for x in awkward(f16, side * side, 3))
    for z, x in ((np.zeros((side, side), np.float32), nans), (nans.astype(np.float32), finite)):
        product(z, x).sync()
        assert {*bits(z).ravel()} == {canonical_nan(f32)}


def test_a_float_sum_may_place_a_fetched_operand(device):
    """The producer warp and the consumers both compute the index."""

    @tile.kernel(tile=(64, 64))
    def product(z: Partition[f32, 64, 64], x: Tensor[f16, 128, 64], a: f32, b: f32):
        rows = x.load_tile((i32(a * a - b > 0), 0), (64, 64))
        z.store(rows @ rows.T)

    x, z = np.repeat(np.float16([1, 2]), 64 * 64).reshape(128, 64), np.zeros((64, 64), np.float32)
    product(z, x, 1 + 2**-12, 1 + 2**-11).sync()
    assert (z == 256).all() and "cp.async.bulk.tensor" in product.compile("sm_90a").ptx


@pytest.mark.parametrize("size", [3e2, 3001, 3500, 6e4, -6e4])
def test_attention_takes_scores_of_any_size(device, size):
    q, k = np.full((1, 1, 4, 64), abs(size), np.float16), np.full((1, 1, 300, 64), size, np.float16)
    v = np.random.default_rng(0).standard_normal(k.shape).astype(np.float16)
    assert_allclose(kernels.attention(q, k, v)[0, 0, 0], v[0, 0].astype(np.float32).mean(0), atol=1e-3)
