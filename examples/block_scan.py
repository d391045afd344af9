"""Running sums within each block: shuffles inside a warp, and shared memory between warps.

`simt.block_scan` does the same in one call.
"""

import numpy as np

import tilecc as tc
from tilecc import DisjointSlice, Tensor, simt

T, N = tc.symbols("T N")
BLOCK = 256


def warp_scan(value):
    for distance in (1, 2, 4, 8, 16):
        lower = simt.shuffle_up(value, distance)
        if simt.lane_idx >= distance:
            value += lower
    return value


@simt.kernel(block=BLOCK, domain="out")
def block_scan(out: DisjointSlice[T, N], x: Tensor[T, N]):
    totals = simt.shared(BLOCK // 32, x.dtype)
    i = simt.index()
    running = warp_scan(x[i] if i < len(x) else 0)
    if simt.lane_idx == 31:
        totals[simt.warp_idx] = running
    simt.barrier()
    for earlier in range(simt.warp_idx):
        running += totals[earlier]
    if i < len(out):
        out[i] = running


if __name__ == "__main__":
    x = np.random.default_rng(0).integers(-100, 100, 1000, np.int32)
    out = np.empty_like(x)
    block_scan(out, x).sync()
    blocks = np.split(x, range(BLOCK, len(x), BLOCK))
    np.testing.assert_array_equal(out, np.concatenate([block.cumsum() for block in blocks]))
    print(f"block_scan matches NumPy on {len(blocks)} blocks")
