"""Tile kernels: blocks race with blocks, and the elements of a scatter with each other."""

import tilecc as tc
from tilecc import DisjointSlice, Partition, Tensor, f32, i32, tile

M, N, K = tc.symbols("M N K")


@tile.kernel()
def persistent(out: DisjointSlice[f32, N], x: Tensor[f32, N]):
    for piece in range(tile.block_idx.x, tc.cdiv(len(x), 128), tile.grid_dim.x):
        out.store_tile((piece,), x.load_tile((piece,), (128,)))


@tile.kernel()
def persistent_over_two_axes(out: DisjointSlice[f32, M, N]):
    rows, columns = tc.cdiv(out.shape[0], 64), tc.cdiv(out.shape[1], 64)
    for piece in range(tile.block_idx.x, rows * columns, tile.grid_dim.x):
        out.store_tile((piece // columns, piece % columns), tile.zeros((64, 64), f32))


@tile.kernel()
def banded(out: DisjointSlice[f32, M, N]):
    rows, columns = tc.cdiv(out.shape[0], 64), tc.cdiv(out.shape[1], 64)
    piece = tile.block_idx.x
    if piece < rows * columns:
        band, place = piece // (8 * columns), piece % (8 * columns)
        height = min(rows - 8 * band, 8)
        i, j = 8 * band + place % height, place // height  # checked
        out.store_tile((i, j), tile.zeros((64, 64), f32))


@tile.kernel()
def boxes_overlap(out: DisjointSlice[f32, N]):
    out.store_at((tile.block_idx.x * 126,), tile.zeros((128,), f32))  # error: E0301


@tile.kernel()
def overlap_masked(out: DisjointSlice[f32, N]):
    out.store_at((tile.block_idx.x * 126,), tile.zeros((128,), f32), mask=tile.arange(128) < 126)


@tile.kernel()
def overlap_clipped(out: DisjointSlice[f32, M, 64]):
    out.store_at((tile.block_idx.x, 0), tile.zeros((1, 128), f32))


@tile.kernel()
def reads_a_neighbour(a: DisjointSlice[f32, N]):
    b = tile.block_idx.x
    a.store_tile((b,), a.load_at((b * 128 + 1,), (128,)))  # error: E0301


@tile.kernel(tile=(32, 32))
def transposed_copy(z: Partition[f32, M, N], copy: DisjointSlice[f32, N, M]):
    i, j = z.index
    copy.store_tile((j, i), z.load().T)


@tile.kernel(tile=(32, 32))
def one_sum_for_a_row_of_blocks(z: Partition[f32, M, N], sums: DisjointSlice[f32, M]):
    sums.store_tile((z.index[0],), tile.sum(z.load(), axis=1))  # error: E0301


@tile.kernel(tile=(32, None))
def one_block_for_a_row(z: Partition[f32, M, N], sums: DisjointSlice[f32, M]):
    sums.store_tile((z.index[0],), tile.zeros((32,), f32))


@tile.kernel(tile=(32, 32))
def one_column_of_blocks(z: Partition[f32, M, 32], sums: DisjointSlice[f32, M]):
    sums.store_tile((z.index[0],), tile.sum(z.load(), axis=1))


@tile.kernel(tile=128)
def one_element_for_a_block(z: Partition[f32, N], sums: DisjointSlice[f32, M]):
    tc.require(len(sums) == tc.cdiv(len(z), 128))
    sums[z.index[0]] = tile.sum(z.load())


@tile.kernel()
def reversed_scatter(out: DisjointSlice[f32, N]):
    i = tile.block_idx.x * 64 + tile.arange(64)
    out.scatter((len(out) - 1 - i,), tile.zeros((64,), f32), mask=i < len(out))


@tile.kernel()
def scatter_in_a_loop(out: DisjointSlice[f32, N]):
    places = tile.block_idx.x * 1024 + tile.arange(64)
    for _ in range(16):
        out.scatter((places,), tile.zeros((64,), f32), mask=places < len(out))
        places += 64


@tile.kernel()
def lanes_collide(out: DisjointSlice[f32, N]):
    out.scatter((tile.block_idx.x * 64 + tile.arange(64) // 2,), tile.zeros((64,), f32))  # error: E0303


@tile.kernel()
def broadcast_lanes_collide(out: DisjointSlice[f32, N]):
    places = tile.block_idx.x * 8 + tile.arange(8)
    out.scatter((places[:, None],), tile.zeros((8, 8), f32))  # error: E0303


@tile.kernel()
def reshaped_lanes(out: DisjointSlice[f32, N]):
    places = tile.arange(64).reshape((8, 8)).T.reshape((64,))
    out.scatter((tile.block_idx.x * 64 + places,), tile.zeros((64,), f32))  # checked


@tile.kernel(tile=64)
def lanes_collide_in_a_piece(z: Partition[f32, N], keys: Tensor[i32, N]):
    z.scatter((keys.load_like(z) % 64,), z.load())  # error: E0303


@tile.kernel(tile=64)
def piece_permuted(z: Partition[f32, N]):
    tc.require(len(z) % 64 == 0)
    z.scatter((tile.arange(64) ^ 5,), z.load())


@tile.kernel(tile=64)
def ragged_piece(z: Partition[f32, N]):
    z[0] = 1.0
    z[63] = 1.0  # checked


@tile.kernel(tile=64)
def past_the_piece(z: Partition[f32, N]):
    for k in range(3):
        z.store_tile((k,), tile.zeros((32,), f32))  # error: E0601


@tile.kernel(tile=64)
def perhaps_past_the_piece(z: Partition[f32, N], k: int):
    z.store_tile((k,), tile.zeros((32,), f32))  # checked


@tile.kernel(tile=(1, None))
def whole_axis_may_be_empty(z: Partition[f32, M, N]):
    z.store(z.load() + z[0, 0])  # checked


@tile.kernel()
def compacted_rows(out: DisjointSlice[f32, M, 64], x: Tensor[f32, M, 64]):
    row = tile.block_idx.x
    if row < len(x):
        v = x.load_tile((row, 0), (1, 64))
        out.scatter((row, tile.cumsum((v > 0).astype(i32), 1) - 1), v, mask=v > 0)


@tile.kernel()
def compacted_without_the_mask(out: DisjointSlice[f32, M, 64], x: Tensor[f32, M, 64]):
    v = x.load_tile((tile.block_idx.x, 0), (1, 64))
    out.scatter((tile.block_idx.x, tile.cumsum((v > 0).astype(i32), 1)), v)  # error: E0303


@tile.kernel(tile=64)
def a_box_that_leaves_its_piece_reads_nothing(z: Partition[i32, 64], first: int):
    moved, fixed = z.load_at((first,), (32,)), z.load_at((32,), (32,))
    if first == 48:
        z.scatter((tile.arange(16) + moved[:16] - fixed[16:],), 1)  # error: E0303
