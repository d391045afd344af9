"""RMS normalisation of rows, computed in f32 whatever the arrays hold."""

import numpy as np

import tilecc as tc
from tilecc import Partition, Tensor, f32, tile

T, M, N = tc.symbols("T M N")


@tile.kernel(tile=(1, None))
def rms_norm(z: Partition[T, M, N], x: Tensor[T, M, N], w: Tensor[T, N], eps: float = 1e-6):
    row = x.load_like(z).astype(f32)
    weight = w.load_tile((0,), (z.tile_shape[1],))
    z.store(row * tc.rsqrt(tile.sum(row * row) / x.shape[1] + eps) * weight)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((37, 1000), np.float32), rng.standard_normal(1000, np.float32)
    z = np.empty_like(x)
    rms_norm(z, x, w).sync()
    exact = x.astype(np.float64)
    np.testing.assert_allclose(
        z, exact / np.sqrt((exact**2).mean(axis=1, keepdims=True) + 1e-6) * w, rtol=1e-5
    )
    print(f"rms_norm matches NumPy on {z.shape}")
