"""Matrix product. On an H100 the compiler turns this loop into a persistent TMA and `wgmma` pipeline.

tilecc compile examples/matmul.py -D T=bf16 --report
"""

import numpy as np

import tilecc as tc
from tilecc import Const, Partition, Tensor, f32, tile

T, M, N, K = tc.symbols("T M N K")


@tile.kernel(tile=(128, 256))
def matmul(c: Partition[T, M, N], a: Tensor[T, M, K], b: Tensor[T, K, N], BK: Const[int] = 64):
    i, j = c.index
    BM, BN = c.tile_shape
    acc = tile.zeros((BM, BN), f32)
    for k in range(tc.cdiv(a.shape[1], BK)):
        acc = tile.mma(a.load_tile((i, k), (BM, BK)), b.load_tile((k, j), (BK, BN)), acc)
    c.store(acc.astype(c.dtype))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape).astype(np.float16) for shape in ((200, 136), (136, 312)))
    c = np.empty((200, 312), np.float16)
    matmul(c, a, b).sync()
    np.testing.assert_allclose(c, a.astype(np.float64) @ b.astype(np.float64), rtol=1e-3, atol=1e-3)
    print(f"matmul matches NumPy on {a.shape} @ {b.shape}")
