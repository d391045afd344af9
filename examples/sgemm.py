"""Register-blocked f32 matrix product: a block makes 128 x 128 results, and each of its threads 8 x 8."""

import numpy as np

import tilecc as tc
from tilecc import DisjointSlice, Tensor, f32, simt

M, N, K = tc.symbols("M N K")
SIDE, DEPTH, EACH = 128, 8, 8


def element(matrix, row, column):
    return matrix[row, column] if row < matrix.shape[0] and column < matrix.shape[1] else 0.0


def place(thread, i):
    """A thread's rows, or columns, are two runs of four: one 16-byte read each, with no bank conflict."""
    return i // 4 * 64 + thread * 4 + i % 4


@simt.kernel(block=(16, 16), max_registers=128)
def sgemm(c: DisjointSlice[f32, M, N], a: Tensor[f32, M, K], b: Tensor[f32, K, N]):
    a_slab, b_slab = simt.shared((DEPTH, SIDE + 4), f32), simt.shared((DEPTH, SIDE), f32)
    sums = simt.local((EACH, EACH), f32)
    tx, ty = simt.thread_idx.x, simt.thread_idx.y
    t = ty * 16 + tx
    top, left = simt.block_idx.y * SIDE, simt.block_idx.x * SIDE
    for i in range(EACH):
        for j in range(EACH):
            sums[i, j] = 0.0

    for start in range(0, a.shape[1], DEPTH):
        for part in tc.unroll(range(4)):
            row, k = part * 32 + t // DEPTH, t % DEPTH
            a_slab[k, row] = element(a, top + row, start + k)
            k, column = part * 2 + t // SIDE, t % SIDE
            b_slab[k, column] = element(b, start + k, left + column)
        simt.barrier()
        for k in range(DEPTH):
            a_run = tuple(a_slab[k, place(ty, i)] for i in range(EACH))
            b_run = tuple(b_slab[k, place(tx, j)] for j in range(EACH))
            for i in tc.unroll(range(EACH)):
                for j in tc.unroll(range(EACH)):
                    sums[i, j] += a_run[i] * b_run[j]
        simt.barrier()

    for i in range(EACH):
        for j in range(EACH):
            row, column = top + place(ty, i), left + place(tx, j)
            if row < c.shape[0] and column < c.shape[1]:
                c[row, column] = sums[i, j]


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((150, 20), np.float32), rng.standard_normal((20, 131), np.float32)
    c = np.empty((150, 131), np.float32)
    sgemm[tc.cdiv(131, SIDE), tc.cdiv(150, SIDE)](c, a, b).sync()
    np.testing.assert_allclose(c, a.astype(np.float64) @ b, atol=1e-5)
    print(f"sgemm matches NumPy on a {c.shape} product")
