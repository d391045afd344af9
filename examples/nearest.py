"""Each query's two nearest points. Tensor cores give a block's distances, and each thread keeps its best."""

import math

import numpy as np

import tilecc as tc
from tilecc import DisjointSlice, Tensor, f16, f32, i32, simt, tile

M, N = tc.symbols("M N")
WIDTH, QUERIES, POINTS = 64, 128, 64


@simt.kernel(block=QUERIES)
def nearest(found: DisjointSlice[i32, M, 2], queries: Tensor[f16, M, WIDTH], points: Tensor[f16, N, WIDTH]):
    scores = simt.shared((POINTS, QUERIES + 8), f32)  # The padding spreads the tile's rows over the banks.
    own = queries.load_tile((simt.block_idx.x, 0), (QUERIES, WIDTH))
    best, second, best_at, second_at = f32(math.inf), f32(math.inf), i32(-1), i32(-1)
    for first in range(0, len(points), POINTS):
        some = points.load_at((first, 0), (POINTS, WIDTH))
        norms = tile.sum(some.astype(f32) ** 2, axis=1)
        norms = tc.where(first + tile.arange(POINTS) < len(points), norms, math.inf)
        # A query's own norm would change no ranking.
        scores.store_tile((0, 0), norms[:, None] - 2 * tile.mma(some, own.T))
        simt.barrier()
        for j in range(POINTS):
            score = scores[j, simt.thread_idx.x]
            if score < second:
                second, second_at = score, i32(first + j)
                if score < best:
                    best, second, best_at, second_at = second, best, second_at, best_at
        simt.barrier()
    if simt.index() < len(queries):
        found[simt.index(), 0], found[simt.index(), 1] = best_at, second_at


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    queries, points = (rng.integers(-8, 9, (count, WIDTH)).astype(np.float16) for count in (150, 200))
    found = np.empty((len(queries), 2), np.int32)
    nearest[tc.cdiv(len(queries), QUERIES)](found, queries, points).sync()
    distances = ((queries[:, None].astype(np.float32) - points) ** 2).sum(axis=2)
    np.testing.assert_array_equal(found, distances.argsort(axis=1, kind="stable")[:, :2])
    print(f"nearest matches NumPy on {len(queries)} queries")
