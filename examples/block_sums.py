"""Tree reduction in shared memory. Remove the barrier, and the kernel no longer compiles."""

import numpy as np

import tilecc as tc
from tilecc import DisjointSlice, Tensor, f32, simt

M, N = tc.symbols("M N")


@simt.kernel(block=256)
def block_sums(out: DisjointSlice[f32, M], x: Tensor[f32, N]):
    part = simt.shared(256, f32)
    t, i = simt.thread_idx.x, simt.index()
    part[t] = x[i] if i < len(x) else 0.0
    step = 128
    while step > 0:
        simt.barrier()
        if t < step:
            part[t] += part[t + step]
        step //= 2
    if t == 0:
        out[simt.block_idx.x] = part[0]


if __name__ == "__main__":
    x = np.random.default_rng(0).random(2000, np.float32)
    out = np.empty(tc.cdiv(len(x), 256), np.float32)
    block_sums[len(out)](out, x).sync()
    np.testing.assert_allclose(out, np.add.reduceat(x.astype(np.float64), range(0, len(x), 256)), rtol=1e-6)
    print(f"block_sums matches NumPy on {len(out)} blocks")
