"""Matrix transpose through shared memory, so that reads and writes both run along rows."""

import numpy as np

import tilecc as tc
from tilecc import DisjointSlice, Tensor, simt

T, M, N = tc.symbols("T M N")
SIDE, ROWS = 32, 8


@simt.kernel(block=(SIDE, ROWS))
def transpose(out: DisjointSlice[T, N, M], x: Tensor[T, M, N]):
    square = simt.shared((SIDE, SIDE + 1), x.dtype)  # The spare column keeps a column's banks apart.
    tx, ty = simt.thread_idx.x, simt.thread_idx.y
    top, left = simt.block_idx.y * SIDE, simt.block_idx.x * SIDE
    for down in tc.unroll(range(0, SIDE, ROWS)):
        row, column = top + ty + down, left + tx
        square[ty + down, tx] = x[row, column] if row < x.shape[0] and column < x.shape[1] else 0
    simt.barrier()
    for down in tc.unroll(range(0, SIDE, ROWS)):
        row, column = left + ty + down, top + tx
        if row < out.shape[0] and column < out.shape[1]:
            out[row, column] = square[tx, ty + down]


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((100, 77), np.float32)
    out = np.empty((77, 100), np.float32)
    transpose[tc.cdiv(77, SIDE), tc.cdiv(100, SIDE)](out, x).sync()
    np.testing.assert_array_equal(out, x.T)
    print(f"transpose matches NumPy on a {x.shape} matrix")
