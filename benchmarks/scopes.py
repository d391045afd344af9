"""SIMT kernels that use a cluster, the whole grid or tiles, against CUDA C++ and against their other forms.

tilecc bench benchmarks/scopes.py
"""

import math
import sys
from functools import cache, partial
from pathlib import Path

import cupy
import torch
from torch_graphs import Output, cuda_launch, normal, record

import tilecc as tc
from tilecc import Const, DisjointSlice, Tensor, bf16, f16, f32, i32, simt, tile
from tilecc.bench.jobs import Job

sys.path.append(str(Path(__file__).parent.parent))
from examples import cluster_histogram, jacobi, matmul, nearest
from examples.nearest import POINTS, WIDTH

__all__ = ["JOBS", "record"]

M, N, K = tc.symbols("M N K")
AS_FAST = {"cuda c++": 0.97}
THREADS = 128


@cache
def in_cuda(name, is_cooperative=False, least_blocks=1):
    code = Path(__file__).with_suffix(".cu").read_text()
    return cupy.RawKernel(
        code, name, ("-std=c++17", f"-DLEAST_BLOCKS={least_blocks}"), enable_cooperative_groups=is_cooperative
    )


def counting(bins, size=2**26):
    data = torch.randint(bins, (size,), dtype=torch.int32, device="cuda")
    counts, expected = torch.zeros(bins, dtype=torch.int32, device="cuda"), torch.bincount(data)
    ours, theirs = cluster_histogram.cluster_histogram, in_cuda("cluster_histogram")
    blocks, shared = ours.max_grid(counts, data), 4 * tc.cdiv(bins, cluster_histogram.CLUSTER)
    theirs.max_dynamic_shared_size_bytes = shared
    block = (cluster_histogram.THREADS,)
    runs = {
        "tilecc": [partial(ours[blocks], counts, data)],
        "cuda c++": [cuda_launch(theirs, (blocks,), block, counts, data, bins, size, shared_mem=shared)],
    }
    return Job(
        4 * size, "TB/s", runs, counts.zero_, lambda: float((counts - expected).abs().max()), 0, AS_FAST
    )


def relaxing(side, steps=20):
    """No step comes within a tolerance of zero."""
    plate = normal(side, side, dtype=torch.float32)
    u, moved = torch.stack([plate, plate]), torch.zeros(steps, dtype=torch.int32, device="cuda")
    expected = plate.clone()
    for _ in range(steps):
        sides = expected[:-2, 1:-1] + expected[2:, 1:-1] + expected[1:-1, :-2] + expected[1:-1, 2:]
        expected[1:-1, 1:-1] = sides / 4
    multiprocessors, most = tc.device_info(u).multiprocessors, jacobi.jacobi.max_grid(u, moved, 0.0)
    grids = sorted({min(blocks * multiprocessors, side - 2) for blocks in (1, 2, 3, 4, 6, 8)})
    runs = {"tilecc": [partial(jacobi.jacobi[grid], u, moved, 0.0) for grid in grids if grid <= most]}
    runs["cuda c++"] = [
        cuda_launch(theirs, (grid,), (jacobi.THREADS,), u, moved, 0.0, side, side, steps)
        for blocks in (4, 6, 8)  # On each multiprocessor: more blocks, or more registers for each.
        for theirs in [in_cuda("jacobi", is_cooperative=True, least_blocks=blocks)]
        for grid in grids
        if grid <= blocks * multiprocessors
    ]

    def error():
        return float((u[steps % 2] - expected).abs().max())

    return Job(8 * steps * side**2, "TB/s", runs, lambda: u.copy_(plate), error, 0, AS_FAST)


@simt.kernel(block=THREADS)
def nearest_by_threads(
    found: DisjointSlice[i32, M, 2],
    queries: Tensor[f16, M, WIDTH],
    points: Tensor[f16, N, WIDTH],
    each: Const[int],
):
    """A thread holds its queries in registers, and the block shares the points, widened once."""
    some, norms = simt.shared((POINTS, WIDTH), f32), simt.shared(POINTS, f32)
    own, best, best_at = (
        simt.local((each, WIDTH), f32),
        simt.local((each, 2), f32),
        simt.local((each, 2), i32),
    )
    t, start = simt.thread_idx.x, simt.index() * each
    tc.require(len(points) % POINTS == 0 and len(queries) == simt.grid_size() * each)
    for q in tc.unroll(range(each)):
        best[q, 0], best[q, 1] = math.inf, math.inf
        for k in tc.unroll(range(WIDTH)):
            own[q, k] = -2 * f32(queries[start + q, k])
    for first in range(0, len(points), POINTS):
        norm = f32(0)
        for k in tc.unroll(range(WIDTH // 2)):
            value = f32(points[first + t // 2, t % 2 * (WIDTH // 2) + k])
            some[t // 2, t % 2 * (WIDTH // 2) + k] = value
            norm += value * value
        norm = simt.warp_sum(norm, width=2)
        if t % 2 == 0:
            norms[t // 2] = norm
        simt.barrier()
        for j in range(POINTS):
            point = tuple(some[j, k] for k in range(WIDTH))
            for q in tc.unroll(range(each)):
                score = norms[j]
                for k in tc.unroll(range(WIDTH)):
                    score += own[q, k] * point[k]
                if score < best[q, 0]:
                    best[q, 1], best_at[q, 1], best[q, 0], best_at[q, 0] = (
                        best[q, 0],
                        best_at[q, 0],
                        score,
                        first + j,
                    )
                elif score < best[q, 1]:
                    best[q, 1], best_at[q, 1] = score, first + j
        simt.barrier()
    for q in tc.unroll(range(each)):
        found[start + q, 0], found[start + q, 1] = best_at[q, 0], best_at[q, 1]


def searching(count=132 * 6 * THREADS, among=2**13):
    """Small integers make every distance exact."""
    queries, points = (torch.randint(-8, 9, (n, WIDTH), device="cuda").half() for n in (count, among))
    found, wide = torch.empty(count, 2, dtype=torch.int32, device="cuda"), points.float()
    scores = wide.square().sum(1) - 2 * queries[::64].float() @ wide.T
    expected = scores.argsort(dim=1, stable=True)[:, :2]
    runs = {
        "tilecc": [partial(nearest.nearest[count // nearest.QUERIES], found, queries, points)],
        "no tiles": [
            partial(nearest_by_threads[count // (THREADS * each)], found, queries, points, each)
            for each in (1, 2, 3)
        ],
    }

    def error():
        return float((found[::64] != expected).sum())

    return Job(2 * count * among * WIDTH, "TFLOP/s", runs, found.zero_, error, 0, {"no tiles": 3})


@simt.kernel(block=256, grid_rank=2)
def product(c: DisjointSlice[bf16, M, N], a: Tensor[bf16, M, K], b: Tensor[bf16, K, N]):
    i, j, total = simt.block_idx.y, simt.block_idx.x, tile.zeros((128, 256), f32)
    for k in range(tc.cdiv(K, 64)):
        total = tile.mma(a.load_tile((i, k), (128, 64)), b.load_tile((k, j), (64, 256)), total)
    c.store_tile((i, j), total.astype(bf16))


def multiplying(side):
    a, b, out = normal(side, side), normal(side, side), Output(side, side)
    runs = {
        "tilecc": partial(product[side // 256, side // 128], out.tensor, a, b),
        "tile track": partial(matmul.matmul, out.tensor, a, b),
    }
    return out.job(2 * side**3, "TFLOP/s", runs, a.float() @ b.float(), 4e-3, {"tile track": 0.8})


JOBS = {
    **{f"cluster histogram, {bins} bins": partial(counting, bins) for bins in (2**16, 200_000)},
    **{f"jacobi {side}": partial(relaxing, side) for side in (512, 2048, 8192)},
    "nearest": searching,
    **{f"product {side}": partial(multiplying, side) for side in (4096, 8192)},
}
