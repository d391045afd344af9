"""Trains a small Llama-style model in PyTorch, with every layer from `tilecc.kernels`.

It learns to add, from sums such as "17+25=42" that it writes itself, a byte to a token. The same model on
PyTorch's own layers trains beside it, from the same weights, and the two losses must agree.

python examples/train.py [--steps 50] [--width 64] [--layers 2]
"""

import random
from dataclasses import dataclass

import click
import torch
from torch import nn
from torch.nn import functional

import tilecc as tc
from tilecc import kernels

TOLERANCE = 0.02
"""Of a step's loss, as a share of PyTorch's. In bf16, rounding alone parts two runs by a few thousandths."""


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    heads: int
    kv_heads: int
    inner: int
    vocabulary: int
    length: int


class Ours:
    """The layers, on rows of sequences that are packed end to end."""

    embed, norm, swiglu = map(staticmethod, (kernels.embedding, kernels.rms_norm, kernels.swiglu))

    @staticmethod
    def linear(x, weight, residual=None):
        return kernels.matmul(x, weight.T, residual)

    @staticmethod
    def attend(q, k, v, cos, sin, positions, starts):
        q, k = (kernels.rope(x, cos, sin, positions=positions) for x in (q, k))
        return kernels.ragged_attention(q, k, v, starts, causal=True)

    @staticmethod
    def backward_from(logits, targets):
        """Gives the mean loss. The gradient overwrites the logits, the largest array of all."""
        losses, gradient = kernels.cross_entropy_with_gradient(
            logits.detach(), targets, scale=1 / len(targets), in_place=True
        )
        logits.backward(gradient)
        return losses.mean()


class Theirs:
    """The same in PyTorch, for sequences of one length."""

    @staticmethod
    def embed(table, tokens):
        return functional.embedding(tokens, table)

    @staticmethod
    def norm(x, weight):
        return functional.rms_norm(x, weight.shape, weight, 1e-6)

    @staticmethod
    def swiglu(gate, x):
        return functional.silu(gate) * x

    @staticmethod
    def linear(x, weight, residual=None):
        return functional.linear(x, weight) if residual is None else residual + functional.linear(x, weight)

    @staticmethod
    def attend(q, k, v, cos, sin, positions, starts):
        def rotated(x):
            low, high = x.chunk(2, -1)
            return torch.cat((low * cos - high * sin, high * cos + low * sin), -1).to(x.dtype)

        q, k, v = (x.unflatten(0, (-1, len(cos))).transpose(1, 2) for x in (q, k, v))
        out = functional.scaled_dot_product_attention(
            rotated(q), rotated(k), v, is_causal=True, enable_gqa=True
        )
        return out.transpose(1, 2).flatten(0, 1)

    @staticmethod
    def loss(logits, targets):
        return functional.cross_entropy(logits.float(), targets)

    @classmethod
    def backward_from(cls, logits, targets):
        (loss := cls.loss(logits, targets)).backward()
        return loss.detach()


def matrix(outputs, inputs):
    return nn.Parameter(torch.randn(outputs, inputs) * 0.02)


class Block(nn.Module):
    def __init__(self, shape, ops):
        super().__init__()
        self.ops, self.head_width, width = ops, shape.width // shape.heads, shape.width
        self.attention_norm, self.mlp_norm = (nn.Parameter(torch.ones(width)) for _ in range(2))
        self.q, self.k, self.v = (
            matrix(n * self.head_width, width) for n in (shape.heads, *[shape.kv_heads] * 2)
        )
        self.output, self.down = matrix(width, width), matrix(width, shape.inner)
        self.gate, self.up = matrix(shape.inner, width), matrix(shape.inner, width)

    def forward(self, x, *places):
        ops = self.ops
        normed = ops.norm(x, self.attention_norm)
        q, k, v = (
            ops.linear(normed, w).unflatten(1, (-1, self.head_width)) for w in (self.q, self.k, self.v)
        )
        x = ops.linear(ops.attend(q, k, v, *places).flatten(1), self.output, x)
        normed = ops.norm(x, self.mlp_norm)
        return ops.linear(
            ops.swiglu(ops.linear(normed, self.gate), ops.linear(normed, self.up)), self.down, x
        )


class Llama(nn.Module):
    def __init__(self, shape, ops):
        super().__init__()
        self.ops, self.table, self.norm = (
            ops,
            matrix(shape.vocabulary, shape.width),
            nn.Parameter(torch.ones(shape.width)),
        )
        self.blocks = nn.ModuleList(Block(shape, ops) for _ in range(shape.layers))
        half = shape.width // shape.heads // 2
        angles = torch.outer(torch.arange(shape.length), 10000 ** (-torch.arange(half) / half))
        self.tables = angles.cos(), angles.sin()

    def forward(self, tokens):
        """The logits of all tokens, which are given as (sequences, length)."""
        count, length = tokens.shape
        positions, starts = (torch.arange(n, device=tokens.device) for n in (length, count + 1))
        places = *self.tables, positions.repeat(count), starts * length
        x = self.ops.embed(self.table, tokens.flatten())
        for block in self.blocks:
            x = block(x, *places)
        return self.ops.linear(self.ops.norm(x, self.norm), self.table)


def batches(count, length):
    """Each is the tokens, and the tokens that follow them."""
    draw, size = random.Random(0).randrange, count * (length + 1)
    while True:
        sums = "".join(
            f"{a}+{b}={a + b}\n" for a, b in ((draw(100), draw(100)) for _ in range(size // 6 + 1))
        )
        tokens = torch.tensor(list(sums.encode()[:size])).view(count, -1)
        yield tokens[:, :-1], tokens[:, 1:]


def trainer(shape, ops, device, rate):
    """Gives a new model, and a function that takes one step on a batch and gives its loss."""
    torch.manual_seed(0)
    with torch.device(device):
        model = Llama(shape, ops).to(torch.bfloat16 if device == "cuda" else torch.float32)
    optimizer = torch.optim.AdamW(model.parameters(), rate, fused=True)

    def step(tokens, targets):
        loss = ops.backward_from(model(tokens.to(device)), targets.to(device).flatten())
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return model, step


@click.command(help=__doc__)
@click.option("--steps", type=click.IntRange(1), default=50, show_default=True)
@click.option("--width", type=click.IntRange(1), default=64, show_default=True, help="A multiple of 32.")
@click.option("--layers", type=click.IntRange(1), default=2, show_default=True)
@click.option("--length", type=click.IntRange(1), default=32, show_default=True, help="Of each sequence.")
@click.option("--sequences", type=click.IntRange(1), default=4, show_default=True, help="In a batch.")
def main(steps, width, layers, length, sequences):
    if width % 32:
        raise click.BadParameter("it must be a multiple of 32", param_hint="--width")
    device = "cuda" if tc.current_device() == "cuda" else "cpu"
    shape = Shape(layers, width, width // 16, width // 32, 2 * width, 256, length)
    pair = [trainer(shape, ops, device, 1e-3)[1] for ops in (Ours, Theirs)]
    for number, batch in zip(range(1, steps + 1), batches(sequences, length), strict=False):
        ours, theirs = (step(*batch).item() for step in pair)
        print(f"step {number}: loss {ours:.4f}, and {theirs:.4f} in PyTorch")
        assert abs(ours - theirs) <= TOLERANCE * theirs, "the losses differ"


if __name__ == "__main__":
    main()
