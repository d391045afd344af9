"""Each differentiable library function beside PyTorch's own, with the shapes of its arguments."""

import math
from functools import partial

import torch
from torch.nn import functional

from tilecc import kernels

ACTIVATIONS = {
    "relu": torch.relu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
}


def attention(q, k, v, causal=False, scale=None, window=None, softcap=None, return_lse=False):
    behind = torch.arange(-q.shape[2], 0)[:, None] + k.shape[2] - torch.arange(k.shape[2])
    is_hidden = (behind < 0) & causal | (behind.abs() >= (window or math.inf))
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q @ k.mT * (scale or q.shape[3] ** -0.5)
    scores = (softcap * (scores / softcap).tanh() if softcap else scores).masked_fill(
        is_hidden.to(q.device), -math.inf
    )
    return (scores.softmax(-1) @ v, scores.logsumexp(-1)) if return_lse else scores.softmax(-1) @ v


def with_lse(function):
    def both(q, k, v):
        out, lse = function(q, k, v, window=20, softcap=1.5, return_lse=True)
        return out + lse[..., None]

    return both


STARTS, KEY_STARTS = [0, 37, 37, 42], [0, 40, 43, 50]


def ragged(q, k, v):
    starts, key_starts = (torch.tensor(each, device=q.device) for each in (STARTS, KEY_STARTS))
    return kernels.ragged_attention(q, k, v, starts, True, key_starts=key_starts)


def one_by_one(q, k, v):
    parts = (
        x.transpose(0, 1)[None].tensor_split(at[1:-1], 2)
        for x, at in ((q, STARTS), (k, KEY_STARTS), (v, KEY_STARTS))
    )
    return torch.cat([attention(*each, causal=True) for each in zip(*parts, strict=True)], 2)[0].transpose(
        0, 1
    )


def grouped(a, b, scales=None):
    order = None if scales is None else torch.arange(42, device=a.device) * 5 % 42
    return kernels.grouped_matmul(a, b.mT, torch.tensor(STARTS, device=a.device), order, scales)


def row_by_row(a, b, scales=None):
    groups = (torch.arange(42, device=a.device) * (1 if scales is None else 17) % 42 >= 37) * 2
    rows = torch.einsum("rk,rnk->rn", a.repeat_interleave(42 // len(a), 0), b[groups])
    return rows if scales is None else rows * scales[:, None]


def classes(logits):
    return torch.tensor([[3, -100, 36]], device=logits.device)


def placed(x):
    return torch.tensor([2, 0, 2], device=x.device)


def tables(x):
    length, half = x.shape[-2], x.shape[-1] // 2
    angles = torch.arange(length * half, device=x.device, dtype=torch.float32).view(length, half)
    return angles.cos(), angles.sin()


def rope(x):
    (cos, sin), (low, high) = tables(x), x.chunk(2, -1)
    return torch.cat((low * cos - high * sin, high * cos + low * sin), -1)


def ids(table):
    return torch.arange(14, device=table.device).square().remainder(len(table)).view(2, 7)


def attending(**settings):
    return partial(kernels.attention, **settings), partial(attention, **settings)


def linear(activation):
    return partial(kernels.matmul, activation=activation), lambda a, b, c: ACTIVATIONS[activation](a @ b + c)


ADD, MATMUL = (kernels.add, torch.add), (kernels.matmul, torch.matmul)
SOFTMAX = kernels.softmax, lambda x: x.softmax(-1)
RMS_NORM = kernels.rms_norm, lambda x, w: functional.rms_norm(x, w.shape, w, 1e-6)
LAYER_NORM = kernels.layer_norm, lambda x, w, b: functional.layer_norm(x, w.shape, w, b)
CUMSUM = kernels.cumsum, lambda x: x.cumsum(-1)

TWINS = {
    "add": (*ADD, [(5, 7), (5, 7)]),
    "add, broadcast": (*ADD, [(3, 1, 5, 1), (4, 1, 130)]),
    "add, a number": (*ADD, [(), (40000,)]),
    "transpose": (kernels.transpose, lambda x: x.mT, [(2, 5, 7)]),
    "sum": (kernels.sum, torch.sum, [(5, 7)]),
    "cumsum": (*CUMSUM, [(3, 37)]),
    "cumsum, long": (*CUMSUM, [(5000,)]),
    "softmax": (*SOFTMAX, [(2, 3, 37)]),
    "softmax, long": (*SOFTMAX, [(2, 17000)]),
    "rms_norm": (*RMS_NORM, [(3, 100, 130), (130,)]),
    "layer_norm": (*LAYER_NORM, [(2, 5, 37), (37,), (37,)]),
    "layer_norm, long": (*LAYER_NORM, [(2, 5001), (5001,), (5001,)]),
    "layer_norm, no rows": (*LAYER_NORM, [(0, 37), (37,), (37,)]),
    "swiglu": (kernels.swiglu, lambda gate, x: functional.silu(gate) * x, [(5, 37), (5, 37)]),
    "rope": (lambda x: kernels.rope(x, *tables(x)), rope, [(2, 3, 9, 12)]),
    "rope, positions": (
        lambda x: kernels.rope(x, *tables(x), positions=placed(x)),
        lambda x: torch.stack(
            [rope(head[:, None].expand(-1, 5, -1))[:, at] for head, at in zip(x, placed(x), strict=True)]
        ),
        [(3, 5, 12)],
    ),
    "cross_entropy": (
        lambda x: kernels.cross_entropy(x, classes(x)),
        lambda x: functional.cross_entropy(x.mT, classes(x), reduction="none"),
        [(1, 3, 37)],
    ),
    "grouped_matmul": (grouped, row_by_row, [(14, 20), (3, 19, 20), (42,)]),
    "grouped_matmul, in order": (grouped, row_by_row, [(42, 20), (3, 19, 20)]),
    "ragged_attention": (ragged, one_by_one, [(42, 2, 16), *[(50, 1, 16)] * 2]),
    "attention, window": (
        with_lse(kernels.attention),
        with_lse(attention),
        [(1, 2, 70, 16), *[(1, 2, 75, 16)] * 2],
    ),
    "attention, few queries": (*attending(causal=True), [(1, 4, 2, 16), *[(1, 1, 45, 16)] * 2]),
    "matmul, residual": (kernels.matmul, lambda a, b, c: a @ b + c, [(5, 7), (7, 4), (5, 4)]),
    "embedding": (lambda table: kernels.embedding(table, ids(table)), lambda t: t[ids(t)], [(11, 37)]),
    "matmul": (*MATMUL, [(37, 70), (70, 19)]),
    "matmul, weight.T": (lambda x, w: kernels.matmul(x, w.T), functional.linear, [(2, 9, 70), (19, 70)]),
    "matmul, broadcast": (*MATMUL, [(2, 1, 5, 7), (3, 7, 4)]),
    "matmul, vector first": (*MATMUL, [(7,), (3, 7, 4)]),
    "matmul, vector second": (*MATMUL, [(3, 4, 7), (7,)]),
    "matmul, two vectors": (*MATMUL, [(7,), (7,)]),
    "matmul, no depth": (*MATMUL, [(3, 0), (0, 4)]),
    **{f"matmul, {name}": (*linear(name), [(2, 9, 20), (20, 19), (19,)]) for name in ACTIVATIONS},
    "attention": (*attending(scale=0.3), [(2, 2, 37, 24), *[(2, 2, 45, 24)] * 2]),
    "attention, causal": (
        *attending(causal=True),
        [(1, 4, 45, 24), *[(1, 2, 70, 24)] * 2],
    ),
}


def leaves(shapes, where, dtype=torch.float32):
    return [torch.randn(shape, device=where).to(dtype).requires_grad_() for shape in shapes]


def assert_gradients_match(ours, theirs, inputs, tolerance=1e-5, incoming=torch.randn_like):
    """The result and each gradient are within this share of the largest element of PyTorch's in f64."""
    exact = [x.detach().double().requires_grad_(x.requires_grad) for x in inputs]
    result, wanted = ours(*inputs), theirs(*exact)
    d_out = incoming(result)
    found = torch.autograd.grad(result, [x for x in inputs if x.requires_grad], d_out)
    expected = torch.autograd.grad(wanted, [x for x in exact if x.requires_grad], d_out.double())
    for mine, right in zip((result, *found), (wanted, *expected), strict=True):
        scale = right.abs().max().item() if right.numel() else 0
        torch.testing.assert_close(mine.double(), right, rtol=0, atol=tolerance * scale)
