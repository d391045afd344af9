"""Tile expressions against NumPy."""

import math
import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilecc as tc
from tilecc import Atomic, Const, DisjointSlice, Partition, Tensor, f32, i32, tile

T, M, N = tc.symbols("T M N")
X = np.random.default_rng(0).integers(-9, 9, (8, 16)).astype(np.float32)


@tile.kernel
def transform(z: Partition, x: Tensor[f32, 8, 16], f: Const, shape: Const):
    result = f(x.load_tile((0, 0), (8, 16)))
    tc.static_assert(result.shape == shape)
    z.store(result)


def first_positive(a, b):
    if a > 0:
        return a
    return b


def compose(left, right):
    return left[0] * right[0], left[1] * right[0] + right[1]


def recurrence(x):
    signs, state, rows = np.where(x > 0, 1, -1), 0, []
    for sign, row in zip(signs, x, strict=True):
        rows.append(state := state * sign + row)
    return np.array(rows)


def literal_grows_into_a_tile(t):
    total = 0.0
    for k in range(3):
        total = total + t * k if k != 1 else total
    return total


def flag_grows_into_a_tile(t):
    above = True
    for k in range(3):
        above &= t > k
    return above


EXPRESSIONS = {
    "broadcast": (lambda t: t[:, :1] * t[0] + tile.arange(16), lambda x: x[:, :1] * x[0] + np.arange(16)),
    "new axes": (lambda t: t[:, None, ..., 3] - t[None, :, 2], lambda x: x[:, None, ..., 3] - x[None, :, 2]),
    "slices": (lambda t: t[4:, 1::2] + t[-4:, 3:11], lambda x: x[4:, 1::2] + x[-4:, 3:11]),
    "permute": (
        lambda t: t.reshape(2, -1, 4).permute(2, 0, 1).T,
        lambda x: x.reshape(2, -1, 4).transpose(2, 0, 1).T,
    ),
    "cat": (lambda t: tile.cat([t[:2], t[4:], t[2:4]]), lambda x: np.concatenate([x[:2], x[4:], x[2:4]])),
    "stack": (lambda t: tile.stack((t[0], t[1]), -1), lambda x: np.stack((x[0], x[1]), -1)),
    "where": (lambda t: tc.where((t > 0) & (t < 5), 1.5, -t), lambda x: np.where((x > 0) & (x < 5), 1.5, -x)),
    "chain": (lambda t: -2 < t <= 3, lambda x: (x > -2) & (x <= 3)),
    "zero divisor": (lambda t: 7 // t.astype(i32), lambda x: np.where(x == 0, 0, 7 // np.where(x, x, 1))),
    "sum all": (lambda t: tile.sum(t) + t[0, 1], lambda x: x.sum() + x[0, 1]),
    "sum axes": (lambda t: tile.sum(t.reshape(2, 4, 16), (0, 2)), lambda x: x.reshape(2, 4, 16).sum((0, 2))),
    "count": (lambda t: tile.sum(t > 0, -1, keepdims=True), lambda x: (x > 0).sum(-1, keepdims=True)),
    "any all": (lambda t: tile.any(t > 7, 0) ^ tile.all(t, 0), lambda x: (x > 7).any(0) ^ x.all(0)),
    "argmax": (
        lambda t: tile.argmax(t, 1) * 1000 + tile.argmin(t),
        lambda x: x.argmax(1) * 1000 + x.argmin(),
    ),
    "cumsum": (lambda t: tile.cumsum(t, 0), lambda x: x.cumsum(0)),
    "sort": (lambda t: tile.sort(t, 1), lambda x: np.sort(x, 1)),
    "reduce": (lambda t: tile.reduce(t, first_positive, 0, axis=1), lambda x: x[range(8), (x > 0).argmax(1)]),
    "reduce orders": (
        lambda t: tile.reduce(t, 0, operator.add, 0) + tile.reduce(max, t, -math.inf),
        lambda x: x.sum(0) + x.max(),
    ),
    "reduce keywords": (lambda t: tile.reduce(t, 1, function=min, identity=math.inf), lambda x: x.min(1)),
    "scan": (lambda t: tile.scan(t, 1, max), lambda x: np.maximum.accumulate(x, 1)),
    "scan pairs": (lambda t: tile.scan((tc.where(t > 0, 1.0, -1.0), t), 0, compose)[1], recurrence),
    "matmul": (lambda t: t[:, :8] + t @ t.T, lambda x: x[:, :8] + x @ x.T),
    "matvec": (lambda t: t @ t[0] + t[1] @ t[2], lambda x: x @ x[0] + x[1] @ x[2]),
    "batched": (lambda t: t.reshape(2, 2, 4, 8) @ t, lambda x: x.reshape(2, 2, 4, 8) @ x),
    "flag": (flag_grows_into_a_tile, lambda x: x > 2),
    "scalar chain": (lambda t: -9 <= t[0, 0] < t, lambda x: x[0, 0] < x),
    "scalar's axes": (lambda t: tile.max(t)[..., None, None], lambda x: x.max(keepdims=True)),
    "loop": (literal_grows_into_a_tile, lambda x: 2 * x),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_expression(device, name):
    f, reference = EXPRESSIONS[name]
    expected = np.asarray(reference(X))
    z = np.zeros(expected.shape or 1, np.float32)
    transform(tc.partition(z, z.shape), X, f, expected.shape).sync()
    assert_array_equal(z, expected)


def test_loads_pad_and_stores_clip(device):
    @tile.kernel(tile=8)
    def shifted(z: Partition[f32, N], d: DisjointSlice[f32, N], x: Tensor[f32, N]):
        (i,) = z.index
        v = x.load_at(8 * i - 2, 8, pad=-1.0, mask=tile.arange(8) != 4)
        z.store(v, mask=v != 7)
        d.store_at((8 * i - 1,), z.mask.astype(f32) + i)

    x, z, d = np.arange(11, dtype=np.float32), np.full(11, 99, np.float32), np.zeros(11, np.float32)
    shifted(z, d, x).sync()
    assert z.tolist() == [-1, -1, 0, 1, -1, 3, 4, 5, 6, 99, 8]
    assert d.tolist() == [1] * 7 + [2, 2, 2, 1]


def test_gather_pads_only_when_asked(device):
    @tile.kernel(tile=4)
    def take(z: Partition[f32, 4], x: Tensor[f32, M, N], rows: Tensor[i32, 4], pad: Const):
        z.store(x.gather((rows.load_like(z), 2), pad=pad))

    z, rows = np.zeros(4, np.float32), np.int32([7, -1, 0, 8])
    take(z, X, rows, 0.5).sync()
    assert z.tolist() == [X[7, 2], 0.5, X[0, 2], 0.5]
    with pytest.raises(tc.KernelError):
        take(z, X, rows, None).sync()


def test_a_whole_axis_reached_by_sub_tiles_has_no_size_limit(device):
    @tile.kernel(tile=(1, None))
    def number(z: Partition[i32, M, N]):
        rows, _ = z.tile_shape
        for k in range(tc.cdiv(z.shape[1], 8192)):
            z.store_tile((0, k), tile.full((rows, 8192), k, i32))

    z = np.zeros((1, 70_000), np.int32)
    number(z).sync()
    assert_array_equal(z[0], np.arange(70_000) // 8192)


def test_atomics_broadcast_indices_values_and_masks(device):
    @tile.kernel
    def count(bins: Atomic[i32, 2, 4]):
        lanes = tile.arange(16)
        bins.add((0, lanes % 4), lanes)
        bins.add((1, 0), 1, mask=lanes < 5)
        bins.add((1, 1), 1, mask=tile.full(16, True))
        bins.max((1, 2), lanes, order="acq_rel")

    bins = np.zeros((2, 4), np.int32)
    count[2](bins).sync()
    assert bins.tolist() == [[48, 56, 64, 72], [10, 32, 15, 0]]
