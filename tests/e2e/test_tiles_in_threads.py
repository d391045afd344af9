"""Tile operations in SIMT kernels. The fuzzer's `threads` writer covers their loops."""

import numpy as np
import pytest
from tile_functions import cases, numbers

import tilecc as tc
from tilecc import Atomic, Const, DisjointSlice, Tensor, f16, f32, i32, simt, tile

M, N, K = tc.symbols("M N K")


@simt.kernel(block="shape", grid_rank=1)
def rank_rows(out: DisjointSlice[i32, M, 40], counts: Atomic[i32, 40], x: Tensor[i32, M, 40], shape: Const):
    s, row = simt.shared(40, i32), simt.block_idx.x
    t = simt.thread_idx.x + simt.block_dim.x * simt.thread_idx.y
    for j in range(t, 40, simt.block_dim.x * simt.block_dim.y):
        s[j] = x[row, j] * 2
    simt.barrier()
    ordered = tile.cumsum(tile.sort(s.load_tile((0,), (40,))))
    s.store_at((-3,), ordered + simt.block_max(i32(t)) * 0)
    old = simt.atomic(s).add(tile.arange(32), 1)
    out[row].store_tile((0,), s.load_at((0,), (40,)) + tile.sum(old))
    counts.add_tile((0,), tile.ones(64, i32))


@pytest.mark.parametrize(("shape",), cases([(96,), ((16, 4),)], [(32,), (256,), (352,), (1024,)]))
def test_any_block_of_whole_warps_holds_tiles(device, shape):
    x, out, counts = numbers((3, 40)), np.empty((3, 40), np.int32), np.zeros(40, np.int32)
    rank_rows[3](out, counts, x, shape).sync()
    expected = np.concatenate([np.sort(2 * x).cumsum(1)[:, 3:], 2 * x[:, 37:]], axis=1)
    total = expected[:, :32].sum(1, keepdims=True)
    np.testing.assert_array_equal(out, expected + (np.arange(40) < 32) + total)
    assert (counts == 3).all()


@simt.kernel(block=(32, 4), grid_rank=1, domain="first")
def first_positive(
    first: DisjointSlice[i32, M], c: DisjointSlice[f32, M, 64], a: Tensor[f16, M, K], b: Tensor[f16, K, 64]
):
    s, block, total = simt.shared((32, 65), f32), simt.block_idx.x, tile.zeros((32, 64), f32)
    for k in range(tc.cdiv(K, 32)):
        total = tile.mma(a.load_tile((block, k), (32, 32)), b.load_tile((k, 0), (32, 64)), total)
    c.store_tile((block, 0), total)
    s.store_tile((0, 0), total)
    simt.barrier()
    row = block * 32 + simt.thread_idx.x
    if row >= M or simt.thread_idx.y != 3:
        return
    j = 0
    while j < 63 and s[simt.thread_idx.x, j] <= 0:
        j += 1
    first[row] = j


def test_threads_go_their_own_ways_after_a_product(device):
    a, b = numbers((70, 104), np.float16) % 5 - 2, numbers((104, 64), np.float16) % 7 - 3
    first, c = np.empty(70, np.int32), np.empty((70, 64), np.float32)
    first_positive(first, c, a, b).sync()
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b)
    np.testing.assert_array_equal(
        first, np.minimum((np.pad(c, ((0, 0), (0, 1)), constant_values=1) > 0).argmax(1), 63)
    )


def test_their_products_take_the_tile_tracks_fast_paths():
    ptx = first_positive.compile().ptx
    assert "wgmma.mma_async" in ptx and "cp.async.bulk.tensor.2d.shared" in ptx
    assert "cp.async.cg" in first_positive.compile("sm_80").ptx


@simt.kernel(block=128, cluster=2)
def split_k(c: DisjointSlice[f32, 64, 64], a: Tensor[f16, 64, K], b: Tensor[f16, K, 64]):
    tc.require(simt.grid_dim.x == 2)
    s, rank, total = simt.shared((64, 64), f32), simt.cluster_rank, tile.zeros((64, 64), f32)
    for k in range(rank, tc.cdiv(K, 32), 2):
        total = tile.mma(a.load_tile((0, k), (64, 32)), b.load_tile((k, 0), (32, 64)), total)
    s.store_tile((0, 0), total)
    simt.cluster_barrier()
    halves = tuple(s.of_block(block).load_tile((rank, 0), (32, 64)) for block in (0, 1, 2))
    c.store_tile((rank, 0), sum(halves))


def test_tiles_come_from_other_blocks_of_the_cluster(device):
    """There is no third block, so its tile is padding."""
    a, b, c = (
        numbers((64, 160), np.float16) % 5,
        numbers((160, 64), np.float16) % 7,
        np.empty((64, 64), np.float32),
    )
    split_k[2](c, a, b).sync()
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b)


@simt.kernel(block=128)
def powers(a: DisjointSlice[f16, 2, 128, 128], b: Tensor[f16, 128, 128]):
    tc.require(simt.grid_dim.x == 2)
    for step in range(3):
        rows = a[step % 2].load_tile((1 - simt.block_idx.x, 0), (64, 128))
        a[1 - step % 2].store_tile((simt.block_idx.x, 0), f16((rows @ b.load_tile((0, 0), (128, 128))) % 5))
        simt.grid_barrier()


def test_a_grid_barrier_orders_tiles(device):
    a, b = numbers((2, 128, 128), np.float16) % 5, numbers((128, 128), np.float16) % 3
    expected = a[0].astype(np.float32)
    for _ in range(3):
        expected = np.roll(expected, 64, axis=0) @ b % 5
    powers[2](a, b).sync()
    np.testing.assert_array_equal(a[1], expected)
