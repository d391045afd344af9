"""Compile time against kernel length, and the time to reach each limit. Needs no GPU.

python benchmarks/compile_scaling.py
"""

import itertools
import os
import resource
import runpy
import tempfile
import time
from pathlib import Path

import tilecc as tc

HEADER = """\
import tilecc as tc
from tilecc import DisjointSlice, Partition, Tensor, f32, simt, tile
M, N = tc.symbols("M N")
"""
SIMT = """\
@simt.kernel(block=128)
def k(out: DisjointSlice[f32, N], x: Tensor[f32, N], n: int):
    i, v = simt.index(), f32(0)
{body}    if i < N:
        out[i] = v
"""
TILE = """\
@tile.kernel(tile=(4, 128))
def k(z: Partition[f32, M, N], x: Tensor[f32, M, N], n: int):
    v = x.load_like(z)
{body}    z.store(v)
"""
STEPS = {
    "simt": (SIMT, "    if i + {k} < N:\n        v += x[i + {k}] * {k}.5\n    v = max(v, -{k}.0)\n"),
    "tile": (
        TILE,
        "    v += x.load_at((n, {k}), (4, 128))\n    v -= tile.max(v, 1, keepdims=True) * {k}.5\n",
    ),
}
USUAL_STEPS = 10
DOUBLING = "def g0(v):\n    return v * 2\n" + "".join(
    f"def g{k + 1}(v):\n    return g{k}(g{k}(v))\n" for k in range(30)
)
UNROLLED = (
    "    for a in tc.unroll(range(4096)):\n        for b in tc.unroll(range(4096)):\n            v += x[a]\n"
)
OVER_LIMITS = {
    "tile size": TILE.format(body="    v = tile.zeros((1 << 20, 1 << 20), f32)\n"),
    "unrolling": SIMT.format(body=UNROLLED),
    "inlining": DOUBLING + SIMT.format(body="    v = g30(x[i])\n"),
    "shared memory": SIMT.format(body="    v = simt.shared(1 << 30, f32)[0]\n"),
}
_numbers = itertools.count()


def compile_seconds(folder, text, limited=False):
    """Processor time from source to PTX, or to the `limit` error."""
    path = Path(folder, f"kernel{next(_numbers)}.py")
    path.write_text(HEADER + text)
    kernel = runpy.run_path(str(path))["k"]
    start = time.process_time()
    try:
        assert kernel.compile().ptx and not limited
    except tc.CompileError as error:
        if not limited or error.kind != "limit":
            raise
    return time.process_time() - start


def main():
    os.environ["TILECC_CACHE_MB"] = "0"
    with tempfile.TemporaryDirectory() as folder:
        for track, (template, step) in STEPS.items():
            usual, tenfold = (
                min(compile_seconds(folder, template.format(body=body)) for _ in range(3))
                for length in (USUAL_STEPS, 10 * USUAL_STEPS)
                for body in ["".join(step.format(k=k) for k in range(length))]
            )
            print(f"{track}: {usual:.2f} s, and {tenfold:.2f} s at 10x the length ({tenfold / usual:.1f}x)")
        for name, text in OVER_LIMITS.items():
            print(f"limit on {name}: {compile_seconds(folder, text, limited=True):.2f} s")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")


if __name__ == "__main__":
    main()
