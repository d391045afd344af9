"""Tiles whose sizes are no powers of two: they compute as in NumPy, and cost what they hold."""

import ctypes
import math
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tile_functions import cases, check, numbers

import tilecc as tc
from tilecc import Const, Partition, Tensor, f16, f32, i32, tile

T, M, N, K = tc.symbols("T M N K")


@pytest.mark.parametrize(
    ("piece", "shape"), cases([((2, 96), (3, 200))], [((1, 5120), (2, 5120)), ((20, 7), (21, 9))])
)
def test_pieces_cover_the_array_and_clip(device, piece, shape):
    @tile.kernel(tile=piece)
    def update(z: Partition[i32, M, N], x: Tensor[i32, M, N]):
        columns = z.index[1] * piece[1] + tile.arange(piece[1])
        z.store(z.load() + x.load_like(z) * columns + tile.sum(z.mask, axis=0))

    x, whole = numbers(shape), tc.array(np.ones((shape[0] + 1, shape[1] + 8), np.int32))
    update(whole[:-1, :-8], tc.array(x))
    rows = np.minimum(shape[0] - np.arange(shape[0]) // piece[0] * piece[0], piece[0])[:, None]
    expected = np.pad(x * np.arange(shape[1]) + rows, ((0, 1), (0, 8))) + 1
    assert_array_equal(whole.numpy(), expected)


def last_positive(a, b):
    return tc.where(b > 0, b, a)


@pytest.mark.parametrize(("rows", "columns"), cases([(2, 6)], [(3, 96), (6, 22)]))
def test_folds(device, rows, columns):
    def function(t):
        plain = tile.sum(t, 1, keepdims=True) + tile.argmax(t, 0) + tile.max(t) + tile.argmin(t)
        return tile.cumsum(t) + plain + tile.reduce(tc.maximum(t, 0), last_positive, 0, 1, True) * 1000

    x = numbers((rows, columns))
    plain = x.sum(1, keepdims=True) + x.argmax(0) + x.max() + x.argmin()
    check(function, x, x.cumsum(1) + plain + np.array([row[row > 0][-1:] for row in x]) * 1000)


@pytest.mark.parametrize(
    ("shape", "function"),
    cases(
        [((2, 96), lambda t: t.T[7:31, 1:]), ((20, 3), lambda t: t.reshape(2, 30)[:, :16])],
        [((4, 128), lambda t: t[:3, :96].reshape(9, 32)), ((1, 96), lambda t: t.reshape(4, 24)[::-1, ::3])],
    ),
)
def test_rearrangements(device, shape, function):
    x = numbers(shape)
    check(function, x, function(x))


@pytest.mark.gpu
def test_joins(device):
    def function(t):
        return tile.cat((t[:, :5], tile.stack((t[0], t[1], -t[0])), t[:, 3:]), axis=1)

    x = numbers((3, 16))
    check(function, x, np.concatenate((x[:, :5], np.stack((x[0], x[1], -x[0])), x[:, 3:]), axis=1))


def test_control_flow(device):
    def function(t):
        total, other = t, t[:, :8]
        while tile.max(total) < 400:
            for k in range(tile.max(other)):
                if k == 3:
                    break
                total = total + t if k % 2 else total + 30
        return total

    expected = x = numbers((3, 24))
    while expected.max() < 400:
        expected = expected + x + 60
    check(function, x, expected)


@tile.kernel
def product(c: Partition[f32, M, N], a: Tensor[f16, M, K], b: Tensor[f16, N, K], depth: Const[int]):
    (i, j), (rows, columns) = c.index, c.tile_shape
    total = tile.zeros(c.tile_shape, f32)
    for k in range(tc.cdiv(K, depth)):
        total = tile.mma(a.load_tile((i, k), (rows, depth)), b.load_tile((j, k), (columns, depth)).T, total)
    c.store(total)


@pytest.mark.parametrize(("piece", "depth"), cases([((16, 24), 24)], [((64, 96), 48), ((192, 192), 80)]))
def test_products(device, piece, depth):
    a, b, c = numbers((70, 80), np.float16), numbers((104, 80), np.float16), np.zeros((70, 104), np.float32)
    product.options(tile=piece)(c, a, b, depth).sync()
    assert_array_equal(c, a.astype(np.float32) @ b.T)


@tile.kernel
def attend(out: Partition[f16, M, K], q: Tensor[f16, M, K], k: Tensor[f16, N, K], v: Tensor[f16, N, K]):
    rows, width = out.tile_shape
    queries, result = q.load_like(out), tile.zeros(out.tile_shape, f32)
    peak, mass = tile.full((rows, 1), -math.inf, f32), tile.zeros((rows, 1), f32)
    for j in range(N // 64):
        scores = queries @ k.load_tile((j, 0), (64, width)).T
        higher = tc.maximum(peak, tile.max(scores, 1, keepdims=True))
        weights, decay = tc.exp2(scores - higher), tc.exp2(peak - higher)
        peak, mass = higher, mass * decay + tile.sum(weights, 1, keepdims=True)
        result = tile.mma(weights.astype(f16), v.load_tile((j, 0), (64, width)), result * decay)
    out.store(result / mass)


@pytest.mark.gpu
def test_attention(device):
    q, k, v = np.random.default_rng(0).normal(0, 0.5, (3, 128, 96)).astype(np.float16)
    out = np.zeros_like(q)
    attend.options(tile=(128, 96))(out, q, k, v).sync()
    weights = np.exp2(q.astype(np.float32) @ k.T)
    assert_allclose(out, weights @ v / weights.sum(1, keepdims=True), atol=2e-3)


def test_attention_does_no_padded_work():
    compiled = attend.options(tile=(128, 96)).compile("sm_90a")
    columns = re.findall(r"wgmma.mma_async.sync.aligned.m64n(\d+)k16", compiled.ptx)
    # The loop, and its first iteration on its own, each hold both products for 64 keys.
    assert sum(map(int, columns)) * 16 == 2 * 2 * 64 * 96
    assert "mma.sync" not in compiled.ptx


def test_a_long_row_is_held_once():
    @tile.kernel(tile=(1, 5120))
    def normalize(z: Partition[f16, M, 5120], x: Tensor[f16, M, 5120]):
        row = x.load_like(z).astype(f32)
        z.store(row * tc.rsqrt(tile.sum(row * row)))

    ptx = normalize.compile("sm_90a").ptx
    threads = int(re.search(r"\.(?:reqntid|maxntid) (\d+)", ptx)[1])
    assert len(re.findall(r"ld\.global\S*\.v4\.b32", ptx)) * 8 * threads == 5120
    assert ptx.count("bar.sync") == 1


def test_padding_is_not_printed(device, capfd):
    @tile.kernel(grid_rank=1)
    def show(x: Tensor[i32, 2, 3]):
        print(x.load_tile((0, 0), (2, 3)), 7)

    show[1](np.int32([[1, 2, 3], [4, 5, 6]])).sync()
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == "[[1, 2, 3], [4, 5, 6]] 7\n"
