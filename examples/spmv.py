"""Sparse (CSR) matrix times vector, one warp to a row.

Indices that come from memory cannot be proved in bounds, so those accesses are checked on the device.
"""

import numpy as np

import tilecc as tc
from tilecc import DisjointSlice, Tensor, f32, i32, simt

M, N, NONZEROS = tc.symbols("M N NONZEROS")
ROWS_PER_BLOCK = 8


@simt.kernel(block=32 * ROWS_PER_BLOCK)
def spmv(
    y: DisjointSlice[f32, M],
    starts: Tensor[i32, int],
    columns: Tensor[i32, NONZEROS],
    values: Tensor[f32, NONZEROS],
    x: Tensor[f32, N],
):
    tc.require(len(starts) == len(y) + 1)
    row = simt.block_idx.x * ROWS_PER_BLOCK + simt.warp_idx
    if row >= len(y):
        return
    total = 0.0
    for at in range(starts[row] + simt.lane_idx, starts[row + 1], 32):
        total += values[at] * x[columns[at]]
    total = simt.warp_sum(total)
    if simt.lane_idx == 0:
        y[row] = total


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    dense = rng.standard_normal((50, 400), np.float32) * (rng.random((50, 400)) < 0.1)
    rows, columns = dense.nonzero()
    starts = np.searchsorted(rows, range(len(dense) + 1)).astype(np.int32)
    x, y = rng.standard_normal(400, np.float32), np.empty(50, np.float32)
    spmv[tc.cdiv(len(y), ROWS_PER_BLOCK)](y, starts, columns.astype(np.int32), dense[rows, columns], x).sync()
    np.testing.assert_allclose(y, dense.astype(np.float64) @ x, atol=1e-5)
    print(f"spmv matches NumPy on {len(columns)} nonzeros")
