"""Laplace's equation by Jacobi's method, in one cooperative launch that stops once no cell moves much."""

import numpy as np

import tilecc as tc
from tilecc import DisjointSlice, f32, i32, simt

M, N, STEPS = tc.symbols("M N STEPS")
THREADS = 256


@simt.kernel(block=THREADS)
def jacobi(u: DisjointSlice[f32, 2, M, N], moved: DisjointSlice[i32, STEPS], tolerance: f32):
    """Step k reads `u[k % 2]` and writes the other's interior. It sets `moved[k]`, unless it is the last."""
    for step in range(len(moved)):
        old, new, change = u[step % 2], u[1 - step % 2], f32(0)
        for y in range(1 + simt.block_idx.x, M - 1, simt.grid_dim.x):
            for x in range(1 + simt.thread_idx.x, N - 1, THREADS):
                mean = (old[y - 1, x] + old[y + 1, x] + old[y, x - 1] + old[y, x + 1]) / 4
                change = max(change, abs(mean - old[y, x]))
                new[y, x] = mean
        if simt.any(change > tolerance) and simt.lane_idx == 0:
            simt.atomic(moved).store(step, 1)
        simt.grid_barrier()
        if not moved[step]:  # The whole grid reads the same, so it leaves together.
            break


if __name__ == "__main__":
    plate = np.zeros((12, 300), np.float32)
    plate[0] = 1
    u, moved = np.stack([plate, plate]), np.zeros(200, np.int32)
    jacobi[min(len(plate) // 2, jacobi.max_grid(u, moved, 5e-3))](u, moved, 5e-3).sync()
    steps, change = 0, np.inf
    while change > 5e-3:
        mean = (plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]) / 4
        steps, change, plate[1:-1, 1:-1] = steps + 1, abs(mean - plate[1:-1, 1:-1]).max(), mean
    assert moved.sum() == steps - 1
    np.testing.assert_array_equal(u[steps % 2], plate)
    print(f"jacobi matches NumPy after {steps} steps")
