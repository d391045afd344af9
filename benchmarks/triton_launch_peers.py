"""The Triton kernels whose launch and compile times `launch.py` takes. One config each, and no tuning."""

import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def add(z, x, y, length, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < length
    tl.store(z + at, tl.load(x + at, mask=inside) + tl.load(y + at, mask=inside), mask=inside)


@triton.jit
def _matmul(c, a, b, depth, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    row, column = tl.program_id(0) * BM, tl.program_id(1) * BN
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, depth, BK):
        acc = tl.dot(a.load([row, k]), b.load([k, column]), acc)
    c.store([row, column], acc.to(tl.bfloat16))


def multiply(c, a, b):
    boxes = (c, [128, 256]), (a, [128, 64]), (b, [64, 256])
    descriptors = [TensorDescriptor.from_tensor(tensor, box) for tensor, box in boxes]
    grid = triton.cdiv(c.shape[0], 128), triton.cdiv(c.shape[1], 256)
    _matmul[grid](*descriptors, a.shape[1], 128, 256, 64, num_warps=8, num_stages=3)
