"""The library's gradients against PyTorch's."""

import pytest
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint
from torch_twins import TWINS, assert_gradients_match, attention, leaves

import tilecc as tc
from tilecc import kernels

ONE_OF_EACH = [name for name in TWINS if "," not in name] + ["matmul, gelu"]


@pytest.mark.parametrize("name", TWINS)
def test_gradients_in_f32(where, name):
    ours, theirs, shapes = TWINS[name]
    assert_gradients_match(ours, theirs, leaves(shapes, where))


@pytest.mark.parametrize("name", [*ONE_OF_EACH, "attention, causal"])
def test_gradients_in_bf16(device, assembling, name):
    ours, theirs, shapes = TWINS[name]
    inputs = leaves(shapes, "cuda" if device == "cuda" else "cpu", torch.bfloat16)
    assert_gradients_match(ours, theirs, inputs, tolerance=2e-2)


INCOMING = {
    "expanded": lambda out: torch.randn(out.shape[-1], device=out.device).expand(out.shape),
    "sliced": lambda out: torch.randn(*out.shape, 3, device=out.device)[..., 1],
    "permuted": lambda out: torch.randn(out.shape[::-1], device=out.device).permute(*range(out.ndim)[::-1]),
}


@pytest.mark.parametrize("kind", INCOMING)
@pytest.mark.parametrize("name", [name for name in ONE_OF_EACH if name != "sum"])
def test_incoming_gradients_of_any_strides(where, name, kind):
    ours, theirs, shapes = TWINS[name]
    assert_gradients_match(ours, theirs, leaves(shapes, where), incoming=INCOMING[kind])


@pytest.mark.parametrize("name", ["add, broadcast", "layer_norm", "swiglu", "matmul, gelu", "attention"])
def test_one_argument_at_a_time(where, name):
    ours, theirs, shapes = TWINS[name]
    for wanted in range(len(shapes)):
        inputs = [x.detach().requires_grad_(at == wanted) for at, x in enumerate(leaves(shapes, where))]
        assert_gradients_match(ours, theirs, inputs)


def test_arguments_of_any_strides(where):
    def ours(x, w):
        heads = kernels.rms_norm(x[:, ::2], w[::2]).unflatten(-1, (2, 8)).transpose(1, 2)
        return kernels.softmax(kernels.attention(heads, heads, heads, causal=True).mT)

    def theirs(x, w):
        heads = functional.rms_norm(x[:, ::2], (16,), w[::2], 1e-6).unflatten(-1, (2, 8)).transpose(1, 2)
        return attention(heads, heads, heads, causal=True).mT.softmax(-1)

    assert_gradients_match(ours, theirs, leaves([(2, 9, 16), (32,)], where))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_the_widest_heads_fit_the_least_shared_memory(monkeypatch, dtype):
    monkeypatch.setenv("TILECC_DEVICE", "sim")
    monkeypatch.setenv("TILECC_ARCH", "sm_86")
    inputs = leaves([(1, 1, 5, 256)] * 3, "cpu", dtype)
    assert_gradients_match(kernels.attention, attention, inputs, tolerance=2e-2)


def test_attention_with_large_scores_has_finite_gradients(where):
    q, k = (torch.full((1, 1, 6, 64), 6e4, device=where).half().requires_grad_() for _ in range(2))
    (v,) = leaves([q.shape], where, torch.float16)
    (d_v,) = torch.autograd.grad(kernels.attention(q, k, v).sum(), v)
    torch.testing.assert_close(d_v, torch.ones_like(v))


def block(x, norm, weight, lowered=lambda x: x, widened=lambda x: x):
    hidden = kernels.matmul(lowered(kernels.rms_norm(x, norm)), lowered(weight))
    heads = hidden.unflatten(-1, (2, 8)).transpose(1, 2)
    return kernels.add(x, widened(kernels.attention(heads, heads, heads).transpose(1, 2).flatten(2)))


BLOCK = [(2, 9, 16), (16,), (16, 16)]


def test_autocast_does_what_casts_would(where):
    x, norm, weight = inputs = leaves(BLOCK, where)
    with torch.autocast(where, torch.bfloat16):
        found = block(*inputs)
    wanted = block(*inputs, torch.Tensor.bfloat16, torch.Tensor.float)
    pairs = ((each, *torch.autograd.grad(each.square().sum(), inputs)) for each in (found, wanted))
    torch.testing.assert_close(*pairs, rtol=0, atol=0)
    with torch.autocast(where, torch.bfloat16):
        assert kernels.matmul(x.detach(), weight.detach()).dtype is torch.float32
        assert kernels.matmul(x.detach().bfloat16(), weight.detach()).dtype is torch.bfloat16
        assert kernels.rms_norm(x, norm).dtype is torch.float32
    with torch.no_grad():
        assert [kernels.matmul(x, weight).dtype for _ in range(2)] == [torch.float32] * 2
        with torch.autocast(where, torch.bfloat16):
            assert kernels.matmul(x, weight).dtype is torch.bfloat16


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpointing_changes_no_bit(where, use_reentrant):
    inputs = leaves(BLOCK, where)
    wanted = torch.autograd.grad(block(*inputs).square().sum(), inputs)
    checkpoint(block, *inputs, use_reentrant=use_reentrant).square().sum().backward()
    torch.testing.assert_close(tuple(x.grad for x in inputs), wanted, rtol=0, atol=0)


def test_only_what_a_backward_pass_reads_must_stay_unchanged(where):
    x, y = leaves([(4,), (4,)], where)
    kernels.add(x, y).mul_(3).sum().backward()
    assert x.grad.tolist() == [3] * 4
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        kernels.softmax(x).mul_(3).sum().backward()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: kernels.matvec(x, x[0]), "`kernels.matvec` has no backward pass for `w`"),
        (lambda x: kernels.rope(x.detach(), x[:, :2], x[:, 2:]), "no backward pass for `cos`"),
        (
            lambda x: kernels.matmul(x, x, activation=lambda t: t * t),
            "given as a function",
        ),
    ],
)
def test_a_missing_backward_pass_raises_only_when_it_is_asked_for(where, call, message):
    (x,) = leaves([(4, 4)], where)
    result = call(x)
    with torch.no_grad():
        assert torch.equal(result, call(x))
    with pytest.raises(tc.ContractError, match=message):
        result.sum().backward()


def test_a_second_derivative_is_refused(where):
    (x,) = leaves([(4,)], where)
    with pytest.raises(tc.ContractError, match="`softmax` has no second derivative"):
        torch.autograd.grad(kernels.softmax(x)[0], x, create_graph=True)


def test_bad_arguments_get_the_functions_own_errors(where):
    (x,) = leaves([(4, 3)], where)
    with pytest.raises(tc.ContractError, match="cannot multiply shapes"):
        kernels.matmul(x, x)
    with pytest.raises(tc.ContractError, match="unknown activation 'a:b'"):
        kernels.matmul(x, x.T, activation="a:b")
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'w'"):
        kernels.rms_norm(x)


def test_a_dispatch_mode_sees_the_op(where):
    """As selective checkpointing must."""
    seen, (x,) = [], leaves([(2, 8)], where)

    class Watching(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            seen.append(op)
            return op(*args, **kwargs or {})

    with Watching():
        kernels.softmax(x)
    assert torch.ops.tilecc.softmax.default in seen
