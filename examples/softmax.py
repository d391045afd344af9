"""Softmax over rows. `None` makes a piece as wide as the array; `pad` keeps padding out of the sum."""

import math

import numpy as np

import tilecc as tc
from tilecc import Partition, Tensor, f32, tile

T, M, N = tc.symbols("T M N")


@tile.kernel(tile=(1, None))
def softmax(z: Partition[T, M, N], x: Tensor[T, M, N]):
    row = x.load_like(z, pad=-math.inf).astype(f32)
    weights = tc.exp(row - tile.max(row))
    z.store(weights / tile.sum(weights))


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((37, 1000), np.float32)
    z = np.empty_like(x)
    softmax(z, x).sync()
    weights = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(z, weights / weights.sum(axis=1, keepdims=True), rtol=1e-5)
    print(f"softmax matches NumPy on {z.shape}")
