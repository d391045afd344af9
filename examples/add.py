"""Vector addition: each block owns one piece of the output, so there is nothing to race on."""

import numpy as np

import tilecc as tc
from tilecc import Partition, Tensor, tile

T, N = tc.symbols("T N")


@tile.kernel(tile=1024)
def add(z: Partition[T, N], x: Tensor[T, N], y: Tensor[T, N]):
    z.store(x.load_like(z) + y.load_like(z))


if __name__ == "__main__":
    x, y = np.random.default_rng(0).standard_normal((2, 10_000), np.float32)
    z = np.empty_like(x)
    add(z, x, y).sync()
    np.testing.assert_array_equal(z, x + y)
    print(f"add matches NumPy on {z.size} elements")
