"""All-pairs gravity. Blocks stage the bodies in shared memory; a body is a `NamedTuple` in registers."""

from typing import NamedTuple

import numpy as np

import tilecc as tc
from tilecc import DisjointSlice, Tensor, f32, simt

(N,) = tc.symbols("N")
BLOCK = 128


class Body(NamedTuple):
    x: float
    y: float
    z: float
    mass: float


def body_at(bodies, i):
    return Body(bodies[i, 0], bodies[i, 1], bodies[i, 2], bodies[i, 3])  # One 16-byte read.


def body_or_nothing(bodies, i):
    return body_at(bodies, i) if i < len(bodies) else Body(0.0, 0.0, 0.0, 0.0)


@simt.kernel(block=BLOCK)
def accelerations(out: DisjointSlice[f32, N, 3], bodies: Tensor[f32, N, 4], softening: float):
    staged = simt.shared((BLOCK, 4), f32)
    i, t = simt.index(), simt.thread_idx.x
    own = body_or_nothing(bodies, i)
    ax = ay = az = 0.0
    for first in range(0, len(bodies), BLOCK):
        staged[t, 0], staged[t, 1], staged[t, 2], staged[t, 3] = body_or_nothing(bodies, first + t)
        simt.barrier()
        for j in range(BLOCK):
            other = body_at(staged, j)
            dx, dy, dz = other.x - own.x, other.y - own.y, other.z - own.z
            closeness = tc.rsqrt(dx * dx + dy * dy + dz * dz + softening)
            pull = other.mass * closeness * closeness * closeness
            ax, ay, az = ax + dx * pull, ay + dy * pull, az + dz * pull
        simt.barrier()
    if i < len(out):
        out[i, 0], out[i, 1], out[i, 2] = ax, ay, az


if __name__ == "__main__":
    bodies = np.random.default_rng(0).random((200, 4), np.float32)
    out = np.empty((len(bodies), 3), np.float32)
    accelerations[tc.cdiv(len(bodies), BLOCK)](out, bodies, 0.01).sync()
    apart = bodies[None, :, :3].astype(np.float64) - bodies[:, None, :3]
    pulls = bodies[:, 3] * ((apart**2).sum(-1) + 0.01) ** -1.5
    np.testing.assert_allclose(out, (apart * pulls[..., None]).sum(1), atol=1e-3)
    print(f"accelerations matches NumPy on {len(bodies)} bodies")
