"""Tile kernels whose pieces span the blocks of a cluster."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tile_functions import cases, mapped, numbers

import tilecc as tc
from tilecc import Atomic, DisjointSlice, Partition, Tensor, i32, tile, u8

MOVES = {
    "centre": (lambda x: x - tile.max(x), lambda x: x - x.max()),
    "scan": (lambda x: tile.cumsum(x, 0), lambda x: x.cumsum(0)),
    "flip": (lambda x: tile.flip(x, 0), lambda x: x[::-1]),
    "sort": (lambda x: tile.sort(x, 0), lambda x: np.sort(x, 0)),
}


@pytest.mark.parametrize(
    ("move", "dtype", "cluster"),
    cases(
        [("centre", np.float16, 8), ("scan", np.float64, 4), ("flip", np.int8, 2), ("sort", np.int16, 2)],
        [(move, np.int32, cluster) for move in MOVES for cluster in (2, 4, 8)],
    ),
)
def test_elements_pass_between_blocks(device, assembling, move, dtype, cluster):
    (function, expected), x = MOVES[move], numbers((32, 16), dtype)
    z = np.zeros_like(x)
    mapped.options(tile=x.shape, warps=1, cluster=cluster)(z, x, function, x.shape).sync()
    assert_array_equal(z, expected(x))


@tile.kernel(grid_rank=3, cluster=4, warps=1)
def number_blocks(z: DisjointSlice[i32, int, int, int, 256], visits: Atomic[i32, 1]):
    at, grid = tile.block_idx, tile.grid_dim
    visits.add(0, 1)
    number = (at.x * grid.y + at.y) * grid.z + at.z
    z.store_at((at.x, at.y, at.z, 0), i32(number * 256 + tile.arange(256)).reshape(1, 1, 1, 256))


def test_a_cluster_counts_as_one_block(device):
    z, visits = np.zeros((2, 3, 2, 256), np.int32), np.zeros(1, np.int32)
    number_blocks[2, 3, 2](z, visits).sync()
    assert_array_equal(z.ravel(), np.arange(z.size))
    assert visits[0] == 12 and number_blocks.compile("sm_90a").manifest.cluster == 4


@tile.kernel(grid_rank=1, cluster=2, warps=1)
def drain(total: DisjointSlice[i32, int], tickets: Atomic[i32, 1], x: Tensor[i32, 4, 256]):
    while True:
        ticket = tickets.add(0, 1)
        if ticket >= 4:
            return
        total[tile.block_idx.x] += tile.sum(x.load_tile((ticket, 0), (1, 256)))


def test_a_clusters_blocks_share_each_ticket_and_leave_together(device):
    total, tickets, x = np.zeros(2, np.int32), np.zeros(1, np.int32), numbers((4, 256))
    drain[2](total, tickets, x).sync()
    assert (total.sum(), tickets[0]) == (x.sum(), 6)


@tile.kernel(grid_rank=1, cluster=2, warps=1)
def add_rows(total: DisjointSlice[i32, 256], parts: DisjointSlice[i32, 3, 256], x: Tensor[i32, 3, 256]):
    row = tile.block_idx.x
    parts.store_tile((row, 0), x.load_tile((row, 0), (1, 256)))
    if tc.last_block():
        total.store_at((0,), tile.sum(parts.load_at((0, 0), (4, 256)), 0))


def test_the_last_cluster_sees_what_every_block_stored(device):
    total, x = np.zeros(256, np.int32), numbers((3, 256))
    add_rows[3](total, np.zeros_like(x), x).sync()
    assert_array_equal(total, x.sum(0))


LONG = 1 << 17


def test_a_long_row_spans_a_cluster_where_the_target_has_them():
    @tile.kernel(tile=(LONG,))
    def centre(z: Partition[i32, LONG], x: Tensor[i32, LONG]):
        row = x.load_like(z)
        z.store(row - tile.max(row))

    assert [centre.compile(arch).manifest.cluster for arch in ("sm_90a", "sm_80")] == [8, 1]


@tile.kernel(tile=(1024,))
def look_up(z: Partition[u8, 1024], table: Tensor[u8, LONG], indices: Tensor[i32, 1024]):
    z.store(tile.take_along_axis(table.load_at((0,), (LONG,)), indices.load_like(z) % LONG, 0))


def test_a_piece_that_fits_only_one_block_stays_there_unless_told(device):
    z, table, indices = np.zeros(1024, np.uint8), numbers(LONG, np.uint8), numbers(1024) * 1001
    look_up(z, table, indices).sync()
    assert_array_equal(z, table[indices])
    with pytest.raises(tc.CompileError, match="bytes of shared memory"):
        look_up.options(cluster=8).compile("sm_90a").cubin()


def test_a_grid_counts_every_block_of_its_clusters(monkeypatch):
    monkeypatch.setenv("TILECC_DEVICE", "sim")

    @tile.kernel(grid_rank=1, cluster=8)
    def idle(x: tc.Tensor[tc.f32, 1]):
        pass

    with pytest.raises(tc.ContractError, match="has over"):
        idle[1 << 28](np.zeros(1, np.float32))
