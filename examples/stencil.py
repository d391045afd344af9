"""Five-point Laplacian. A block loads its square and a halo round it into shared memory."""

import numpy as np

import tilecc as tc
from tilecc import DisjointSlice, Tensor, f32, simt

M, N = tc.symbols("M N")
SIDE = 16
PADDED = SIDE + 2


@simt.kernel(block=(SIDE, SIDE), domain="out")
def laplacian(out: DisjointSlice[f32, M, N], x: Tensor[f32, M, N]):
    patch = simt.shared((PADDED, PADDED), f32)
    tx, ty = simt.thread_idx.x, simt.thread_idx.y
    top, left = simt.block_idx.y * SIDE - 1, simt.block_idx.x * SIDE - 1
    for cell in range(ty * SIDE + tx, PADDED * PADDED, SIDE * SIDE):
        i, j = cell // PADDED, cell % PADDED
        inside = 0 <= top + i < x.shape[0] and 0 <= left + j < x.shape[1]
        patch[i, j] = x[top + i, left + j] if inside else 0.0
    simt.barrier()
    column, row = simt.index()
    if row < out.shape[0] and column < out.shape[1]:
        i, j = ty + 1, tx + 1
        around = patch[i - 1, j] + patch[i + 1, j] + patch[i, j - 1] + patch[i, j + 1]
        out[row, column] = around - 4 * patch[i, j]


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((45, 70), np.float32)
    out = np.empty_like(x)
    laplacian(out, x).sync()
    edged = np.pad(x.astype(np.float64), 1)
    around = edged[:-2, 1:-1] + edged[2:, 1:-1] + edged[1:-1, :-2] + edged[1:-1, 2:]
    np.testing.assert_allclose(out, around - 4 * x, atol=1e-5)
    print(f"laplacian matches NumPy on a {x.shape} grid")
