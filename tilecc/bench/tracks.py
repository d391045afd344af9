"""The default suite: four jobs, each written in both tracks. It needs nothing but tilecc and a GPU."""

from collections.abc import Callable
from typing import Any

import numpy as np

import tilecc as tc
from tilecc import Atomic, DisjointSlice, Partition, Tensor, f32, i32, kernels, simt, tile
from tilecc.bench.jobs import Job, Run

M, N = tc.symbols("M N")
ELEMENTS, WIDTH = 2**26, 4096
BLOCK, PER_THREAD, SUM_BLOCKS = 256, 4, 2048


@simt.kernel(block=BLOCK)
def simt_add(z: DisjointSlice[f32, N], x: Tensor[f32, N], y: Tensor[f32, N]) -> None:
    tc.require(len(z) % PER_THREAD == 0)
    first = simt.index() * PER_THREAD
    if first < len(z):
        for i in tc.unroll(range(PER_THREAD)):
            z[first + i] = x[first + i] + y[first + i]


@simt.kernel(block=BLOCK)
def simt_sum(total: Atomic[f32, 1], x: Tensor[f32, N]) -> None:
    tc.require(len(x) % PER_THREAD == 0)
    own = f32(0.0)
    for first in range(simt.index() * PER_THREAD, len(x), simt.grid_size() * PER_THREAD):
        for i in tc.unroll(range(PER_THREAD)):
            own += x[first + i]
    own = simt.block_sum(own)
    if simt.thread_idx.x == 0:
        total.add(0, own)


@tile.kernel(tile=1)
def clear(z: Partition[f32, 1]) -> None:
    z.store(0.0)


@tile.kernel(tile=1024)
def tile_gather(z: Partition[f32, N], table: Tensor[f32, M], keys: Tensor[i32, N]) -> None:
    z.store(table.gather((keys.load_like(z),)))


@simt.kernel(block=BLOCK, domain="z")
def simt_gather(z: DisjointSlice[f32, N], table: Tensor[f32, M], keys: Tensor[i32, N]) -> None:
    i = simt.index()
    if i < len(z):
        z[i] = table[keys[i]]


@simt.kernel(block=BLOCK)
def simt_rms_norm(z: DisjointSlice[f32, M, WIDTH], x: Tensor[f32, M, WIDTH], w: Tensor[f32, WIDTH]) -> None:
    row, squares = simt.block_idx.x, f32(0.0)
    if row >= len(z):
        return
    for i in tc.unroll(range(WIDTH // BLOCK)):
        value = x[row, _column(i)]
        squares += value * value
    scale = tc.rsqrt(simt.block_sum(squares) / WIDTH + 1e-6)
    for i in tc.unroll(range(WIDTH // BLOCK)):
        z[row, _column(i)] = x[row, _column(i)] * scale * w[_column(i)]


def _column(i: int) -> Any:
    return (i // PER_THREAD * BLOCK + simt.thread_idx.x) * PER_THREAD + i % PER_THREAD


def _uniform(*shape: int, seed: int = 0) -> tuple[Any, tc.Array]:
    values = np.random.default_rng(seed).random(shape, np.float32)
    return values, tc.array(values)


def _job(moved: int, z: tc.Array, expected: Any, in_tiles: Run, in_threads: Run) -> Job:
    def error() -> float:
        return float(np.linalg.norm(z.numpy() - expected) / np.linalg.norm(expected))

    return Job(moved, "TB/s", {"tile": [in_tiles], "simt": [in_threads]}, lambda: z.fill(np.nan), error, 1e-5)


def add(size: int = ELEMENTS) -> Job:
    (host_x, x), (host_y, y), z = _uniform(size), _uniform(size, seed=1), tc.empty(size, f32)
    grid, expected = tc.cdiv(size, BLOCK * PER_THREAD), host_x.astype(np.float64) + host_y
    return _job(12 * size, z, expected, lambda: kernels.add(x, y, out=z), lambda: simt_add[grid](z, x, y))


def total(size: int = ELEMENTS) -> Job:
    (host, x), z = _uniform(size), tc.empty(1, f32)

    def in_threads() -> None:
        clear(z)
        simt_sum[min(SUM_BLOCKS, tc.cdiv(size, BLOCK))](z, x)

    return _job(4 * size, z, host.sum(dtype=np.float64), lambda: kernels.sum(x, out=z), in_threads)


def gather(size: int = ELEMENTS // 4) -> Job:
    (host, table), z = _uniform(size), tc.empty(size, f32)
    host_keys = np.random.default_rng(1).integers(size, size=size, dtype=np.int32)
    keys = tc.array(host_keys)
    return _job(
        12 * size,
        z,
        host[host_keys],
        lambda: tile_gather(z, table, keys),
        lambda: simt_gather(z, table, keys),
    )


def rms_norm(size: int = ELEMENTS) -> Job:
    (host_x, x), (host_w, w) = _uniform(size // WIDTH, WIDTH), _uniform(WIDTH, seed=1)
    z, exact = tc.empty(x.shape, f32), host_x.astype(np.float64)
    expected = exact / np.sqrt((exact * exact).mean(axis=1, keepdims=True) + 1e-6) * host_w
    return _job(
        8 * size, z, expected, lambda: kernels.rms_norm(x, w, out=z), lambda: simt_rms_norm[len(z)](z, x, w)
    )


JOBS: dict[str, Callable[..., Job]] = {"add": add, "sum": total, "gather": gather, "rms_norm": rms_norm}
