"""Runs every example and library kernel once at a small, ragged size, for a sanitizer to watch."""

import runpy
from pathlib import Path

import numpy as np

import tilecc as tc
from tilecc import kernels


def normal(*shape, dtype=np.float16):
    return tc.array(np.random.default_rng(0).standard_normal(shape).astype(dtype))


def visit_library():
    x, w, long = normal(37, 1000), normal(1000), normal(2, 20_000, dtype=np.float32)
    kernels.add(x, w)
    kernels.transpose(x)
    kernels.rms_norm(x, w)
    kernels.layer_norm(x, w, w)
    for function in (kernels.sum, kernels.cumsum, kernels.argmax, kernels.softmax):
        function(x)
        function(long)
    kernels.matmul(x, normal(1000, 200), normal(200), "gelu")
    kernels.matmul(x[:, :333], normal(333, 77))
    kernels.embedding(x, tc.array(np.int32([36, 0])))
    q, keys = normal(1, 4, 300, 128), normal(1, 2, 300, 128)
    kernels.attention(q, keys, keys, causal=True)
    kernels.rope(q, normal(300, 64), normal(300, 64))
    kernels.swiglu(x, x)
    kernels.matvec(x, w, norm=w, gate=x)
    kernels.matvec(x, w, accumulate=True, out=normal(37))
    kernels.sample(long, 0.7)
    token, angles, norm = normal(2, 128), normal(300, 64), normal(128)
    caches, position = (normal(2, 300, 128) for _ in range(2)), tc.array(np.int64([290]))
    kernels.decode_attention(
        normal(6, 128), token, token, *caches, position, angles, angles, q_norm=norm, k_norm=norm
    )


def visit_serving():
    starts, ids = tc.array(np.int32([0, 130, 130, 300])), tc.array(np.arange(300)[::-1].copy())
    q, keys, caches, x = normal(300, 4, 96), normal(300, 2, 96), normal(2, 19, 16, 2, 96), normal(150, 256)
    kernels.ragged_attention(q, keys, keys, starts, causal=True, window=100, softcap=5.0, return_lse=True)
    kernels.append_to_cache(*caches, keys, keys, ids)
    kernels.paged_attention(q[:1], *caches, ids[None, -19:], starts[-1:])
    kernels.grouped_matmul(x, normal(3, 256, 200), starts, ids, normal(300))
    kernels.matmul_4bit(x[:9], *kernels.quantize_4bit(x))
    kernels.matmul_mxfp4(x[:9], *kernels.quantize_mxfp4(x))
    kernels.pack_4bit(tc.ones((5, 64), tc.i32))
    f8, scales = tc.ones((130, 256), tc.f8e4m3), tc.ones((130, 2), tc.f32)
    kernels.scaled_matmul(f8, f8.T, scales, scales.T)
    kernels.cross_entropy(x[:3], starts[:3])
    kernels.softmax(normal(17, 1031))
    kernels.matmul(normal(3, 3000), normal(3000, 70))
    kernels.cross_entropy_with_gradient(long := normal(2, 50257), starts[:2])
    kernels.sample(long, top_k=5, top_p=0.9)


def visit_examples():
    for example in sorted((Path(__file__).parent.parent / "examples").glob("*.py")):
        if "import torch" not in example.read_text():
            runpy.run_path(str(example), run_name="__main__")


if __name__ == "__main__":
    visit_library()
    visit_serving()
    visit_examples()
    tc.synchronize()
    print("toured")
