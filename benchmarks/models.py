"""`tilecc.kernels` on the shapes of real models, against cuBLAS, cuDNN and PyTorch.

tilecc bench benchmarks/models.py

A kernel that only moves data is judged by its bandwidth, as a share of the first job's.
"""

from functools import partial

import torch
from library import add
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch_graphs import DEVICE, Output, normal, record

import tilecc as tc
from tilecc import kernels
from tilecc.kernels import flash
from tilecc.kernels.flash_plans import plan_for
from tilecc.kernels.scoring import scoring_for

__all__ = ["JOBS", "record"]

ROW_ELEMENTS, TOLERANCE, LEVEL = 1 << 27, 6e-3, 0.9
CACHE_BYTES = 100e6
"""Weights are rotated until they fill twice the L2 cache, as a model's are."""


def job(amount, unit, expected, contenders, target=LEVEL):
    """Each contender allocates its result. The first is tilecc."""
    out = Output(*expected.shape)
    runs = {name: out.keep(run) for name, run in contenders.items()}
    return out.job(amount, unit, runs, expected.float(), TOLERANCE, dict.fromkeys(contenders, target))


def copies_of(weights):
    return [weights.clone() for _ in range(min(int(CACHE_BYTES // weights.nbytes) + 1, 4))]


def matmul(m, n, k, batch=(), dtype=torch.bfloat16, a_by_columns=False):
    a = normal(*batch, k, m, dtype=dtype).mT if a_by_columns else normal(*batch, m, k, dtype=dtype)
    b = normal(*batch, n, k, dtype=dtype).mT
    weights = copies_of(b) if m <= 512 and not batch else [b]
    contenders = {
        name: lambda multiply=multiply: [multiply(a, each) for each in weights][-1]
        for name, multiply in (("tilecc", kernels.matmul), ("cublas", torch.matmul))
    }
    return job(2 * a.numel() * n * len(weights), "TFLOP/s", a.float() @ b.float(), contenders)


def padded_attention(q, k, v, causal):
    """The library's kernel, with the tiles and the plan that it has for the next power of two."""
    out, queries, width = torch.empty_like(q), tc.asarray(q), tc.next_power_of_2(q.shape[3])
    scoring = scoring_for(queries, k.shape[1], q.shape[1], causal, None, None, None)
    plan = plan_for(queries, k.shape[2], width, scoring, is_ragged=False)
    kernel = flash.attend[flash.grid_for(queries, None, plan.queries)]
    kernel(out, None, None, None, q, k, v, None, None, scoring, *plan, width)
    return out


def attention(batch, heads, groups, rows, length, width, causal=False):
    q, k, v = normal(batch, heads, rows, width), *normal(2, batch, groups, length, width)

    def peer(backend):
        with sdpa_kernel(backend):
            return functional.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)

    contenders = {
        "tilecc": partial(kernels.attention, q, k, v, causal),
        "cudnn": partial(peer, SDPBackend.CUDNN_ATTENTION),
        "flash 2": partial(peer, SDPBackend.FLASH_ATTENTION),
    }
    if width != tc.next_power_of_2(width):
        contenders["padded"] = partial(padded_attention, q, k, v, causal)
    return job(4 * q.numel() * length / (1 + causal), "TFLOP/s", contenders["flash 2"](), contenders)


def paged_decode(sequences=64, heads=32, groups=8, width=128, page=16, pages=288):
    lengths = torch.randint(page * pages * 7 // 9, page * pages + 1, (sequences,), device=DEVICE)
    table = torch.randperm(sequences * pages, device=DEVICE).view(sequences, pages)
    q, caches = normal(sequences, heads, width), normal(2, sequences * pages, page, groups, width)

    def alone(query, own, length):
        k, v = caches[:, own].flatten(1, 2)[:, :length].transpose(1, 2).float()
        return functional.scaled_dot_product_attention(query[:, None].float(), k, v, enable_gqa=True)[:, 0]

    expected = torch.stack(list(map(alone, q, table, lengths.tolist())))
    ours = partial(kernels.paged_attention, q, *caches, table.int(), lengths.int())
    return job(int(lengths.sum()) * 4 * groups * width, "TB/s", expected, {"tilecc": ours})


def rows(kind, length):
    x, w = normal(ROW_ELEMENTS // length, length), normal(length)
    ours, theirs = {
        "softmax": (lambda: kernels.softmax(x), lambda x, w: x.softmax(1)),
        "rms_norm": (lambda: kernels.rms_norm(x, w), lambda x, w: functional.rms_norm(x, (length,), w, 1e-6)),
        "add": (lambda: kernels.add(x, w), torch.add),
    }[kind]
    contenders = {"tilecc": ours, "torch": partial(theirs, x, w)}
    return job(2 * x.nbytes, "TB/s", theirs(x.float(), w.float()), contenders)


def transpose(*shape):
    x = normal(*shape)
    return job(2 * x.nbytes, "TB/s", x.T, {"tilecc": partial(kernels.transpose, x), "torch": x.T.contiguous})


def cross_entropy(classes):
    logits = normal(ROW_ELEMENTS // classes, classes)
    targets = torch.randint(classes, (len(logits),), device=DEVICE)
    expected = logits.float().softmax(1) - functional.one_hot(targets, classes)
    contenders = {"tilecc": lambda: kernels.cross_entropy_with_gradient(logits, targets)[1]}
    return job(2 * logits.nbytes, "TB/s", expected, contenders)


def matmul_4bit(m, n, k, target, group=128):
    a, codes = normal(m, k), torch.randint(16, (n, k), device=DEVICE, dtype=torch.int32)
    scales = normal(k // group, n).abs() / 64
    w, packed = (codes - 8) * scales.T.repeat_interleave(group, 1), kernels.pack_4bit(codes)
    contenders = {"tilecc": partial(kernels.matmul_4bit, a, packed, scales), "cublas": lambda: a @ w.T}
    return job(2 * m * n * k, "TFLOP/s", a.float() @ w.T.float(), contenders, target)


def matmul_mxfp4(m, n, k, target):
    a, (packed, scales) = normal(m, k), kernels.quantize_mxfp4(normal(n, k) / 64)
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device=DEVICE, dtype=a.dtype)
    numbers = torch.cat([sizes, -sizes])[torch.stack([packed & 15, packed >> 4], 2).int()]
    w = (numbers.view(n, -1, 32) * scales.to(a.dtype)[:, :, None]).view(n, k)
    contenders = {"tilecc": partial(kernels.matmul_mxfp4, a, packed, scales), "cublas": lambda: a @ w.T}
    return job(2 * m * n * k, "TFLOP/s", a.float() @ w.T.float(), contenders, target)


def experts(tokens=8192, count=8, n=7168, k=4096):
    a, weights, gates = normal(tokens, k), normal(count, n, k).mT / 64, normal(2 * tokens).abs()
    chosen = (torch.rand(tokens, count) + torch.linspace(0, 0.3, count)).topk(2).indices.flatten().to(DEVICE)
    order = chosen.argsort(stable=True)
    starts = functional.pad(chosen.bincount(minlength=count).cumsum(0), (1, 0)).int()
    sources, factors, back, ends = order // 2, gates[order, None], order.argsort(), starts[1:].clone()

    def peer():
        return torch._grouped_mm(a.index_select(0, sources).mul_(factors), weights, offs=ends)[back]

    ours = partial(kernels.grouped_matmul, a, weights, starts, order.int(), gates)
    return job(4 * tokens * n * k, "TFLOP/s", peer(), {"tilecc": ours, "torch": peer}, 1.25)


PRODUCTS = (
    *((1, 4096, 14336), (16, 4096, 14336), (16, 28672, 4096), (64, 4096, 4096), (256, 6144, 4096)),
    *((512, 4096, 14336), (1536,) * 3, (3072,) * 3, (65536, 320, 320), (8192, 50257, 768), (4095,) * 3),
)
ATTENTIONS = {
    "width 64": (4, 32, 32, 4096, 4096, 64),
    **{
        f"width {width}, {length} keys{' causal' * causal}": (batch, 32, 32, length, length, width, causal)
        for width, sizes in {96: [(4, 2048), (4, 4096), (1, 16384)], 192: [(4, 4096)]}.items()
        for batch, length in sizes
        for causal in (False, True)
    },
    "width 256 causal": (2, 16, 16, 4096, 4096, 256, True),
    "512 keys": (64, 16, 16, 512, 512, 64),
    "197 keys": (256, 12, 12, 197, 197, 64),
    "16384 keys causal": (1, 32, 8, 16384, 16384, 128, True),
    "64 queries": (64, 32, 8, 1, 4096, 128),
    "1 query": (1, 32, 8, 1, 65536, 128),
}
JOBS = {
    "add": partial(add, example=False),
    **{f"matmul {m}x{n}x{k}": partial(matmul, m, n, k) for m, n, k in PRODUCTS},
    "matmul 1024x1024x65536 gradient": partial(matmul, 1024, 1024, 65536, a_by_columns=True),
    "matmul 256 of 512x512x64": partial(matmul, 512, 512, 64, (256,)),
    "matmul f32 4096": partial(matmul, 4096, 4096, 4096, dtype=torch.float32),
    **{f"attention {name}": partial(attention, *shape) for name, shape in ATTENTIONS.items()},
    **{f"softmax {n}": partial(rows, "softmax", n) for n in (128, 1000, 5120, 50257, 128256)},
    **{f"rms_norm {n}": partial(rows, "rms_norm", n) for n in (128, 768, 5120, 18432)},
    "add bias 1000": partial(rows, "add", 1000),
    "transpose 11111x12345": partial(transpose, 11111, 12345),
    "paged decode": paged_decode,
    **{f"cross-entropy {n}": partial(cross_entropy, n) for n in (32000, 50257, 128256)},
    "4-bit 16x28672x8192": partial(matmul_4bit, 16, 28672, 8192, 2.0),
    "4-bit 4096x8192x8192": partial(matmul_4bit, 4096, 8192, 8192, 0.75),
    "mxfp4 16x28672x8192": partial(matmul_mxfp4, 16, 28672, 8192, 1.8),
    "mxfp4 4096x8192x8192": partial(matmul_mxfp4, 4096, 8192, 8192, 0.75),
    "experts": experts,
}
