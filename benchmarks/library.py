"""The examples and `tilecc.kernels` against PyTorch, cuBLAS, cuDNN and Triton.

tilecc bench benchmarks/library.py
"""

import os
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import torch
import triton_peers
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch_graphs import Output, normal, record

from tilecc import kernels, tile

sys.path.append(str(Path(__file__).parent.parent))
from examples.add import add as example_add
from examples.matmul import matmul as example_matmul
from examples.rms_norm import rms_norm as example_rms_norm
from examples.softmax import softmax as example_softmax

__all__ = ["JOBS", "record"]

F32 = torch.float32
ELEMENTS, ROWS, WIDTH = 2**28, 32768, 4096
BF16_TOLERANCE, F32_TOLERANCE = 4e-3, 1e-5
BOTH = {"torch": 0.99, "triton": 0.99}


def add(example):
    x, y, out = normal(ELEMENTS, dtype=F32), normal(ELEMENTS, dtype=F32), Output(ELEMENTS, dtype=F32)
    z = out.tensor
    contenders = {
        "tilecc": (lambda: example_add(z, x, y)) if example else (lambda: kernels.add(x, y, out=z)),
        "torch": lambda: torch.add(x, y, out=z),
        "triton": triton_peers.add(z, x, y),
    }
    targets = dict.fromkeys(BOTH, 0.98) if example else BOTH
    return out.job(12 * ELEMENTS, "TB/s", contenders, x.double() + y, F32_TOLERANCE, targets)


def total():
    x, out = normal(ELEMENTS, dtype=F32) + 1, Output(dtype=F32)
    contenders = {
        "tilecc": lambda: kernels.sum(x, out=out.tensor),
        "torch": out.keep(x.sum),
        "triton": triton_peers.total(out.tensor, x),
    }
    return out.job(4 * ELEMENTS, "TB/s", contenders, x.double().sum(), F32_TOLERANCE, BOTH)


def cumsum():
    x, out = normal(ELEMENTS, dtype=F32), Output(ELEMENTS, dtype=F32)
    contenders = {
        "tilecc": lambda: kernels.cumsum(x, out=out.tensor),
        "torch": lambda: torch.cumsum(x, 0, out=out.tensor),
    }
    return out.job(8 * ELEMENTS, "TB/s", contenders, x.double().cumsum(0), 1e-4, {"torch": 0.9})


def transpose():
    x, out = normal(16384, 16384, dtype=F32), Output(16384, 16384, dtype=F32)
    contenders = {
        "tilecc": lambda: kernels.transpose(x, out=out.tensor),
        "torch": lambda: out.tensor.copy_(x.T),
        "triton": triton_peers.transpose(out.tensor, x),
    }
    return out.job(8 * x.numel(), "TB/s", contenders, x.T, 0, BOTH)


def rows(kind, example=False):
    x, w, b, out = normal(ROWS, WIDTH), normal(WIDTH), normal(WIDTH), Output(ROWS, WIDTH)
    arguments, eps, reference = {
        "softmax": ((), 0.0, lambda x, w, b: torch.softmax(x, 1)),
        "rms_norm": ((w,), 1e-6, lambda x, w, b: functional.rms_norm(x, (WIDTH,), w, 1e-6)),
        "layer_norm": ((w, b), 1e-5, lambda x, w, b: functional.layer_norm(x, (WIDTH,), w, b, 1e-5)),
    }[kind]
    if example:
        ours = partial(
            {"softmax": example_softmax, "rms_norm": example_rms_norm}[kind], out.tensor, x, *arguments
        )
    else:
        ours = partial(getattr(kernels, kind), x, *arguments, out=out.tensor)
    contenders = {
        "tilecc": ours,
        "torch": out.keep(lambda: reference(x, w, b)),
        "triton": triton_peers.rows(kind, out.tensor, x, w, b, eps),
    }
    expected = reference(x.double(), w.double(), b.double())
    return out.job(
        4 * x.numel(), "TB/s", contenders, expected, BF16_TOLERANCE, {"triton": 0.97} if example else BOTH
    )


def matmul(
    m, n, k, target, sweep=(lambda c, a, b: kernels.matmul(a, b, out=c),), b_by_rows=False, with_triton=False
):
    a, b, out = normal(m, k), normal(k, n) if b_by_rows else normal(n, k).T, Output(m, n)
    contenders = {
        "tilecc": [partial(ours, out.tensor, a, b) for ours in sweep],
        "cublas": lambda: torch.mm(a, b, out=out.tensor),
    }
    if with_triton:
        contenders["triton"] = triton_peers.matmul(out.tensor, a, b.T)
    return out.job(
        2 * m * n * k, "TFLOP/s", contenders, a.double() @ b.double(), BF16_TOLERANCE, {"cublas": target}
    )


def on_mma_sync(arch, depth, **options):
    kernel = tile.kernel(**options)(example_matmul.definition.function)

    def run(c, a, b):
        with mock.patch.dict(os.environ, TILECC_ARCH=arch):
            kernel(c, a, b, depth)

    return run


BY_CP_ASYNC = [
    on_mma_sync("sm_80", 64, tile=(128, 256)),
    on_mma_sync("sm_80", 64, tile=(128, 128), warps=4, stages=3),
    on_mma_sync("sm_80", 32, tile=(128, 128), warps=4, stages=4),
]
BY_TMA = [
    on_mma_sync("sm_90", depth, tile=(128, 128), warps=warps) for depth in (64, 128) for warps in (4, 8)
]


def matmul_by_tma(side=4096):
    """What sm_100 and sm_120 run, against what they would without TMA."""
    a, b, out = normal(side, side), normal(side, side).T, Output(side, side)
    sweeps = {"tilecc": BY_TMA, "cp.async": BY_CP_ASYNC}
    contenders = {name: [partial(run, out.tensor, a, b) for run in sweep] for name, sweep in sweeps.items()}
    return out.job(
        2 * side**3, "TFLOP/s", contenders, a.double() @ b.double(), BF16_TOLERANCE, {"cp.async": 1.0}
    )


def linear_gelu():
    a, w, bias, out = normal(4096, 4096), normal(4096, 4096) / 64, normal(4096), Output(4096, 4096)
    contenders = {
        "tilecc": lambda: kernels.matmul(a, w.T, bias, "gelu", out=out.tensor),
        "torch": out.keep(lambda: functional.gelu(functional.linear(a, w, bias))),
    }
    expected = functional.gelu(functional.linear(a.double(), w.double(), bias.double()))
    return out.job(2 * 4096**3, "TFLOP/s", contenders, expected, BF16_TOLERANCE, {"torch": 1.05})


def matmul_f8():
    a, b = (normal(8192, 8192, dtype=torch.float8_e4m3fn) for _ in range(2))
    one, out = torch.ones((), device="cuda"), Output(8192, 8192)
    scaled = partial(torch._scaled_mm, a, b.T, one, one, out_dtype=torch.bfloat16)
    contenders = {
        "tilecc": lambda: kernels.matmul(a, b.T, out=out.tensor),
        "torch": out.keep(scaled),
        "torch, fast": out.keep(partial(scaled, use_fast_accum=True)),
    }
    return out.job(2 * 8192**3, "TFLOP/s", contenders, a.double() @ b.T.double(), 1e-2, {"torch": 0.9})


def attention(causal):
    shape = 1, 64, 4096, 128
    (q, k, v), out = (normal(*shape) for _ in range(3)), Output(*shape)

    def cudnn():
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return functional.scaled_dot_product_attention(q, k, v, is_causal=causal)

    def some_heads(x):
        return x[:, ::21]

    contenders = {
        "tilecc": lambda: kernels.attention(q, k, v, causal, out=out.tensor),
        "cudnn": out.keep(cudnn),
        "triton": triton_peers.attention(out.tensor, q, k, v, causal),
    }
    expected = functional.scaled_dot_product_attention(
        *(some_heads(x).double() for x in (q, k, v)), is_causal=causal
    )
    flops, targets = (
        4 * 64 * 4096**2 * 128 / (1 + causal),
        {"cudnn": 0.9} if causal else {"cudnn": 0.95, "triton": 1.1},
    )
    return out.job(flops, "TFLOP/s", contenders, expected, BF16_TOLERANCE, targets, some_heads)


SHAPES = (
    (1024,) * 3,
    (2048,) * 3,
    (8192, 8192, 512),
    (128, 8192, 8192),
    (4096, 14336, 4096),
    (4000, 4008, 4016),
)
JOBS = {
    "example add": partial(add, example=True),
    "example softmax": partial(rows, "softmax", example=True),
    "example rms_norm": partial(rows, "rms_norm", example=True),
    **{
        f"example matmul {size} B={order}": partial(
            matmul, size, size, size, 0.9, [example_matmul], order == "KxN"
        )
        for size in (4096, 8192)
        for order in ("KxN", "NxK")
    },
    "add": partial(add, example=False),
    "sum": total,
    "cumsum": cumsum,
    "transpose": transpose,
    **{kind: partial(rows, kind) for kind in ("softmax", "rms_norm", "layer_norm")},
    **{f"matmul {size}": partial(matmul, size, size, size, 1.0, with_triton=True) for size in (4096, 8192)},
    **{f"matmul {m}x{n}x{k}": partial(matmul, m, n, k, 0.85) for m, n, k in SHAPES},
    "matmul bias gelu": linear_gelu,
    "matmul f8": matmul_f8,
    "matmul for sm_80": partial(matmul, 4096, 4096, 4096, 0.55, BY_CP_ASYNC),
    "matmul for sm_90": matmul_by_tma,
    "attention": partial(attention, causal=False),
    "attention causal": partial(attention, causal=True),
}
