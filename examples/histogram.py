"""Histogram of bytes: each block counts in shared memory, then adds its counts to the result."""

import numpy as np

import tilecc as tc
from tilecc import Atomic, Tensor, i32, simt, u8

(N,) = tc.symbols("N")
BINS = 256


@simt.kernel(block=BINS)
def histogram(counts: Atomic[i32, BINS], data: Tensor[u8, N]):
    own = simt.shared(BINS, i32)
    t = simt.thread_idx.x
    own[t] = 0
    simt.barrier()
    for i in range(simt.index(), len(data), simt.grid_size()):
        simt.atomic(own).add(data[i], 1)  # A byte is always a bin, so this needs no check.
    simt.barrier()
    counts.add(t, own[t])


if __name__ == "__main__":
    data = np.random.default_rng(0).integers(0, BINS, 10_000, np.uint8)
    counts = np.zeros(BINS, np.int32)
    histogram[4](counts, data).sync()
    np.testing.assert_array_equal(counts, np.bincount(data, minlength=BINS))
    print(f"histogram matches NumPy on {len(data)} bytes")
