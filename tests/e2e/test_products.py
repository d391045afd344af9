"""`tile.mma` on every path: wgmma with TMA, mma.sync with and without cp.async, and FMAs."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilecc as tc
from tilecc import Const, Partition, Tensor, f32, tile

S, T, B, M, N, K = tc.symbols("S T B M N K")


@pytest.fixture(params=["sm_90a", "sm_80"])
def arch(request, device, monkeypatch):
    if device == "cpu" and request.param != "sm_90a":
        pytest.skip("the cpu device has no target")
    monkeypatch.setenv("TILECC_ARCH", request.param)


@tile.kernel(tile=(128, 256))
def matmul(
    c: Partition[S, M, N], a: Tensor[T, M, K], b: Tensor[T, K, N], BK: Const[int] = 64, F: Const = f32
):
    i, j = c.index
    BM, BN = c.tile_shape
    acc = tile.zeros((BM, BN), F)
    for k in range(tc.cdiv(a.shape[1], BK)):
        acc = tile.mma(a.load_tile((i, k), (BM, BK)), b.load_tile((k, j), (BK, BN)), acc)
    c.store(acc.astype(c.dtype))


@tile.kernel(tile=(128, 256))
def linear_gelu(c: Partition[T, M, N], a: Tensor[T, M, K], b: Tensor[T, K, N], bias: Tensor[T, N]):
    i, j = c.index
    acc = tile.zeros((128, 256), f32)
    for k in range(tc.cdiv(a.shape[1], 64)):
        acc = tile.mma(a.load_tile((i, k), (128, 64)), b.load_tile((k, j), (64, 256)), acc)
    acc = acc + bias.load_tile((j,), (256,))
    c.store(0.5 * acc * (1.0 + tc.erf(acc * math.sqrt(0.5))))


@tile.kernel(tile=(128, 128))
def gated(c: Partition[T, M, N], a: Tensor[T, M, K], up: Tensor[T, K, N], gate: Tensor[T, K, N]):
    i, j = c.index
    first, second = tile.zeros((128, 128), f32), tile.zeros((128, 128), f32)
    for k in range(tc.cdiv(a.shape[1], 64)):
        rows = a.load_tile((i, k), (128, 64))
        first = tile.mma(rows, up.load_tile((k, j), (64, 128)), first)
        second = tile.mma(rows, gate.load_tile((k, j), (64, 128)), second)
    c.store(first * second)


@tile.kernel(tile=(128, 256))
def transposed(c: Partition[T, M, N], a: Tensor[T, K, M], b: Tensor[T, N, K]):
    i, j = c.index
    acc = tile.zeros((128, 256), f32)
    for k in range(tc.cdiv(a.shape[0], 64)):
        acc = tile.mma(a.load_tile((k, i), (64, 128)).T, b.load_tile((j, k), (256, 64)).T, acc)
    c.store(acc)


def small_integers(shape, seed=0):
    """Their products and sums are exact in every dtype, so results compare equal."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(np.float64)


def stored(values, dtype, order="C", padded=True):
    """A device view of the values, in rows or columns that start on 16-byte boundaries if `padded`."""
    if order == "F":
        return stored(values.T, dtype, padded=padded).T
    rows, columns = values.shape
    whole = np.full((rows, (columns + 16) // 16 * 16 if padded else columns), 7).astype(dtype.numpy)
    whole[:, :columns] = values.astype(dtype.numpy)
    return tc.array(whole)[:, :columns]


def check(kernel, size, dtype=tc.bf16, orders="CCC", padded=True, out=f32, **constants):
    m, n, k = size
    a, b = small_integers((m, k)), small_integers((k, n), 1)
    c = stored(np.full((m, n), 5.0), out, orders[2], padded)
    kernel(c, stored(a, dtype, orders[0], padded), stored(b, dtype, orders[1], padded), **constants)
    assert_array_equal(c.numpy(), (a @ b).astype(out.numpy))


@pytest.mark.parametrize("orders", ["CCC", "CFC", "FCC", "FFF"])
def test_either_operand_may_be_row_or_column_major(arch, orders):
    check(matmul, (300, 300, 333), orders=orders, out=tc.bf16)


@pytest.mark.parametrize("padded", [True, False])
@pytest.mark.parametrize(
    "size",
    [
        (300, 277, 333),
        pytest.param((1000, 777, 333), marks=pytest.mark.gpu),
        (1, 1, 1),
        (16, 16, 0),
        (0, 16, 16),
    ],
)
def test_ragged_sizes(device, size, padded):
    check(matmul, size, padded=padded, out=tc.bf16)


def test_stores_leave_the_padding_of_a_row_alone(device):
    whole = tc.array(np.full((130, 272), 9, np.float16))
    a, b = small_integers((129, 64)), small_integers((64, 259))
    matmul(whole[:129, :259], stored(a, tc.f16), stored(b, tc.f16))
    expected = np.full((130, 272), 9, np.float16)
    expected[:129, :259] = a @ b
    assert_array_equal(whole.numpy(), expected)


@pytest.mark.parametrize(
    ("piece", "depth", "options"),
    [
        ((64, 64), 32, {}),
        ((64, 8), 16, {}),
        ((64, 16), 16, {"stages": 1}),
        ((256, 128), 64, {"stages": 2}),
        ((64, 256), 128, {"warps": 8}),
        ((128, 32), 64, {"warps": 4}),
        ((32, 32), 16, {"warps": 2}),
        ((4, 2), 16, {}),
        ((1, 64), 64, {}),
        ((8, 8), 4, {}),
    ],
)
def test_tile_shapes_and_options(arch, piece, depth, options):
    size = (2 * piece[0] + 1, piece[1] + 1, 2 * depth + 3)
    check(matmul.options(tile=piece, **options), size, tc.f16, BK=depth)


@pytest.mark.parametrize("orders", ["CFC", "CCC"])
@pytest.mark.parametrize("dtype", [tc.f8e4m3, tc.f8e5m2, tc.i8, f32, tc.f64, tc.i32])
def test_dtypes(arch, dtype, orders):
    accumulator = dtype if dtype.bits >= 32 else f32 if dtype.is_float else tc.i32
    check(matmul.options(tile=(64, 64)), (70, 65, 100), dtype, orders, out=accumulator, BK=32, F=accumulator)


def test_tf32_rounds_its_operands_to_nearest(arch):
    @tile.kernel(tile=(64, 64))
    def product(c: Partition[f32, 64, 64], a: Tensor[f32, 64, 64], b: Tensor[f32, 64, 64]):
        c.store(tile.mma(a.load_like(c), b.load_like(c), tile.zeros((64, 64), f32), precision="tf32"))

    a, c = small_integers((64, 64)).astype(np.float32), np.zeros((64, 64), np.float32)
    product(c, a, np.eye(64, dtype=np.float32) * np.float32(1 + 3 * 2**-12)).sync()
    assert_array_equal(c, a * (1 + 2**-10))


@pytest.mark.parametrize("count", [2, 8])
def test_batched_operands(arch, count):
    @tile.kernel(tile=(count, 16, 32))
    def product(c: Partition[f32, B, 16, 32], a: Tensor[T, B, 16, 32], b: Tensor[T, B, 32, 32]):
        c.store(a.load_like(c) @ b.load_tile(c.index, (count, 32, 32)))

    a, b, c = small_integers((9, 16, 32)), small_integers((9, 32, 32), 1), np.zeros((9, 16, 32), np.float32)
    product(c, a.astype(np.float16), b.astype(np.float16)).sync()
    assert_array_equal(c, a @ b)


def test_bias_and_gelu(arch):
    a, b, bias = small_integers((130, 72)) / 4, small_integers((72, 264), 1) / 4, small_integers(264, 2)
    c = tc.zeros((130, 264), tc.f16)
    linear_gelu(c, stored(a, tc.f16), stored(b, tc.f16), bias.astype(np.float16)).sync()
    exact = a @ b + bias
    assert_allclose(
        c.numpy(), 0.5 * exact * (1 + np.vectorize(math.erf)(exact / 2**0.5)), rtol=1e-3, atol=1e-5
    )


def test_two_accumulators(arch):
    a, up, gate = small_integers((130, 200)), small_integers((200, 136), 1), small_integers((200, 136), 2)
    c = tc.zeros((130, 136), tc.bf16)
    gated(c, *(stored(values, tc.bf16) for values in (a, up, gate)))
    assert_array_equal(c.numpy(), ((a @ up) * (a @ gate)).astype(tc.bf16.numpy))


def test_transposed_operands(arch):
    check(lambda c, a, b: transposed(c, a.T, b.T), (130, 264, 200), orders="FFC", out=tc.bf16)


def test_computed_operand_and_early_exits(arch):
    @tile.kernel(tile=(64, 64))
    def sparse(c: Partition[f32, M, N], a: Tensor[T, M, K], b: Tensor[T, K, N], skip: Tensor[tc.i32, 8]):
        i, j = c.index
        if i == 1:
            return
        acc = c.load()
        for k in range(8):
            if skip[k] == 1:
                continue
            if skip[k] == 2:
                break
            acc = tile.mma(a.load_tile((i, k), (64, 32)), b.load_tile((k, j), (32, 64)) * 2, acc)
        c.store(acc)

    a, b, c = small_integers((192, 256)), small_integers((256, 128), 1), tc.ones((192, 128), f32)
    sparse(c, stored(a, tc.f16), stored(b, tc.f16), np.int32([0, 1, 0, 0, 1, 0, 2, 0])).sync()
    expected = 1 + 2 * (a * np.repeat([1, 0, 1, 1, 0, 1, 0, 0], 32)) @ b
    expected[64:128] = 1
    assert_array_equal(c.numpy(), expected)


@pytest.mark.parametrize("kernel", [matmul, linear_gelu, gated, transposed])
def test_a_changed_body_keeps_the_fast_path(kernel):
    ptx = kernel.compile(arch="sm_90a", T=tc.bf16, **({"S": tc.bf16} if kernel is matmul else {})).ptx
    for instruction in (
        "wgmma.mma_async",
        "mbarrier.try_wait",
        "global.shared::cta",
        "stmatrix",
        "setmaxnreg",
    ):
        assert instruction in ptx
    assert "wgmma.wait_group.sync.aligned 0" in ptx and "mma.sync" not in ptx


def test_many_loads_share_a_ring(arch):
    @tile.kernel(tile=(128, 128))
    def unrolled(c: Partition[f32, M, N], a: Tensor[T, M, K], b: Tensor[T, K, N]):
        acc = tile.zeros((128, 128), f32)
        for k in tc.unroll(range(9)):
            acc = tile.mma(a.load_tile((0, k), (128, 64)), b.load_tile((k, 0), (64, 128)), acc)
        c.store(acc)

    check(unrolled, (100, 100, 9 * 64))


def test_operands_and_old_accumulators_carried_round_the_loop(arch):
    @tile.kernel(tile=(64, 64))
    def carried(c: Partition[f32, 64, 64], a: Tensor[T, 64, K]):
        left = a.load_tile((0, 0), (64, 64))
        old = acc = tile.full((64, 64), 1.0, f32)
        for k in range(3):
            old, acc = acc, tile.mma(left, a.load_tile((0, k), (64, 64)), acc)
            left = a.load_tile((0, k + 1), (64, 64))
        c.store((acc - 2 * old).T)

    a, c = small_integers((64, 192)), tc.zeros((64, 64), f32)
    carried(c, stored(a, tc.f16))
    first, second, third = (part @ part for part in np.split(a, 3, axis=1))
    assert_array_equal(c.numpy().T, third - second - first - 1)


def test_split_k_by_atomics(arch):
    @tile.kernel(grid_rank=2)
    def split(c: tc.Atomic[f32, M, 64], a: Tensor[T, M, K], b: Tensor[T, K, 64]):
        i, acc = tile.block_idx.x, tile.zeros((64, 64), f32)
        for k in range(tile.block_idx.y, tc.cdiv(a.shape[1], 32), tile.grid_dim.y):
            acc += a.load_tile((i, k), (64, 32)) @ b.load_tile((k, 0), (32, 64))
        rows = (i * 64 + tile.arange(64))[:, None]
        c.add((rows, tile.arange(64)[None, :]), acc, mask=rows < len(c))

    a, b, c = small_integers((100, 160)), small_integers((160, 64), 1), tc.zeros((100, 64), f32)
    split[2, 3](c, stored(a, tc.f16), stored(b, tc.f16))
    assert_array_equal(c.numpy(), a @ b)


def test_the_producer_and_the_consumers_round_a_count_alike(arch):
    @tile.kernel(tile=(64, 64))
    def part(c: Partition[f32, 64, 64], a: Tensor[tc.f16, 64, K], b: Tensor[tc.f16, K, 64], share: f32):
        acc = tile.zeros((64, 64), f32)
        for k in range(int((share * share - (1 + 2.0**-11)) * 2.0**24) + 1):
            acc = tile.mma(a.load_tile((0, k), (64, 64)), b.load_tile((k, 0), (64, 64)), acc)
        c.store(acc)

    # Fused, the difference is 2^-24 and the count is 2. With the product rounded, they are 0 and 1.
    a, b, c = small_integers((64, 192)), small_integers((192, 64), 1), tc.zeros((64, 64), f32)
    part(c, stored(a, tc.f16), stored(b, tc.f16), 1 + 2.0**-12)
    assert_array_equal(c.numpy(), a[:, :128] @ b[:128])
    assert "cp.async.bulk.tensor" in part.compile("sm_90a").ptx


@tile.kernel(tile=(64, 64))
def chained(
    c: Partition[f32, M, N], a: Tensor[T, M, N], b: Tensor[T, 256, N], start: int, stop: int, step: Const[int]
):
    left, acc = a.load_like(c), tile.zeros(c.tile_shape, f32)
    for k in range(start, stop, step):
        scores = left @ b.load_tile((k & 1, 0), c.tile_shape).T
        acc = tile.mma(scores.astype(b.dtype), b.load_tile((k & 1, 0), c.tile_shape), acc)
    c.store(acc)


def check_chained(width, iterations, **options):
    a, b = (np.sign(small_integers((rows, width), rows)) for rows in (128, 256))
    c = tc.zeros((128, width), f32)
    kernel = chained.options(tile=(min(width, 128), width), **options)
    kernel(c, stored(a, tc.f16), stored(b, tc.f16), iterations.start, iterations.stop, iterations.step)
    parts = np.split(b, 256 // min(width, 128))
    assert_array_equal(c.numpy(), sum(a @ parts[k & 1].T @ parts[k & 1] for k in iterations))


def test_two_warp_groups_do_not_deadlock_over_one_slot(device):
    check_chained(256, range(2), stages=1)


@pytest.mark.parametrize("iterations", [range(-(2**63), 2**62, 2**61 + 1), range(0, 2**62 + 5, 2**62 + 1)])
def test_pipelined_loops_reach_the_limits_of_their_counters(arch, iterations):
    check_chained(64, iterations)


def test_two_warp_groups_do_not_deadlock_in_a_conversion(device):
    @tile.kernel(tile=(128, 128))
    def seeded(c: Partition[f32, 128, 128], a: Tensor[T, 128, 128]):
        left = a.load_like(c)
        acc = a.load_tile((0, 0), (128, 8)) @ a.load_tile((0, 0), (8, 128))  # On FMAs, in their layout.
        for _ in range(2):
            acc = tile.mma((left @ a.load_like(c).T).astype(a.dtype), a.load_like(c), acc)
        c.store(acc)

    a, c = np.sign(small_integers((128, 128))), tc.zeros((128, 128), f32)
    seeded(c, stored(a, tc.f16))
    assert_array_equal(c.numpy(), a[:, :8] @ a[:8] + 2 * a @ a.T @ a)


def test_a_loop_without_iterations_keeps_negative_zero(arch):
    @tile.kernel(tile=(64, 64))
    def onto(c: Partition[f32, 64, 64], a: Tensor[T, 64, K], steps: int):
        acc = c.load()
        for k in range(steps):
            part = a.load_tile((0, k), (64, 64))
            acc = tile.mma(part, part, acc)
        c.store(acc)

    c = tc.array(np.full((64, 64), -0.0, np.float32))
    onto(c, stored(small_integers((64, 64)), tc.f16), 0)
    assert np.signbit(c.numpy()).all()
