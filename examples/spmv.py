"""Sparse (CSR) matrix times vector, with a group of lanes for each row: a whole warp if rows are long.

Indices that come from memory cannot be proved in bounds, so those accesses are checked on the device.
"""

import numpy as np

import tilecc as tc
from tilecc import Const, DisjointSlice, Tensor, f32, i32, simt

M, N, NONZEROS = tc.symbols("M N NONZEROS")
THREADS = 256


@simt.kernel(block=THREADS)
def spmv(
    y: DisjointSlice[f32, M],
    starts: Tensor[i32, int],
    columns: Tensor[i32, NONZEROS],
    values: Tensor[f32, NONZEROS],
    x: Tensor[f32, N],
    lanes: Const[int] = 32,
):
    tc.require(len(starts) == len(y) + 1)
    row, lane = simt.index() // lanes, simt.lane_idx % lanes
    if row >= len(y):
        return  # Whole groups leave.
    total = 0.0
    for at in range(starts[row] + lane, starts[row + 1], lanes):
        total += values[at] * x[columns[at]]
    total = simt.warp_sum(total, width=lanes)
    if lane == 0:
        y[row] = total


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    dense = rng.standard_normal((50, 400), np.float32) * (rng.random((50, 400)) < 0.1)
    rows, columns = dense.nonzero()
    starts = np.searchsorted(rows, range(len(dense) + 1)).astype(np.int32)
    x, matrix = rng.standard_normal(400, np.float32), (starts, columns.astype(np.int32), dense[rows, columns])
    for lanes in (4, 32):
        y = np.empty(50, np.float32)
        spmv[tc.cdiv(len(y) * lanes, THREADS)](y, *matrix, x, lanes).sync()
        np.testing.assert_allclose(y, dense.astype(np.float64) @ x, atol=1e-5)
    print(f"spmv matches NumPy on {len(columns)} nonzeros")
