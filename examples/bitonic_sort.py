"""Sorts each row in shared memory. A thread and its XOR partner share a pair, which the lower one swaps."""

import numpy as np

import tilecc as tc
from tilecc import DisjointSlice, simt

T, M = tc.symbols("T M")
LENGTH = 256


@simt.kernel(block=LENGTH)
def bitonic_sort(rows: DisjointSlice[T, M, LENGTH]):
    keys = simt.shared(LENGTH, rows.dtype)
    row, t = simt.block_idx.x, simt.thread_idx.x
    if row >= rows.shape[0]:
        return
    keys[t] = rows[row, t]
    run = 2
    while run <= LENGTH:
        distance = run // 2
        while distance > 0:
            simt.barrier()
            partner = t ^ distance
            if t < partner:
                low, high = keys[t], keys[partner]
                if (low > high) == (t & run == 0):
                    keys[t], keys[partner] = high, low
            distance //= 2
        run *= 2
    simt.barrier()
    rows[row, t] = keys[t]


if __name__ == "__main__":
    rows = np.random.default_rng(0).standard_normal((3, LENGTH), np.float32)
    expected = np.sort(rows)
    bitonic_sort[len(rows)](rows).sync()
    np.testing.assert_array_equal(rows, expected)
    print(f"bitonic_sort matches NumPy on {len(rows)} rows")
