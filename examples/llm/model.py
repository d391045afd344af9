"""The transformer, twice: over many tokens through a paged cache, and over one with fused kernels."""

from math import prod
from typing import Any, NamedTuple

import numpy as np
from config import Config
from weights import Layer, Weights, split_qkv

import tilecc as tc
from tilecc import Partition, Tensor, bf16, f32, kernels, tile

N, H, D = tc.symbols("N H D")
PAGE = 16


class Places(NamedTuple):
    """Where a batch's tokens stand. They are whole `starts` of texts, or else each text's last `lengths`."""

    positions: tc.Array
    slots: tc.Distinct
    starts: tc.Offsets | None = None
    table: tc.Array | None = None
    lengths: tc.Array | None = None


def activations(config: Config) -> list[tuple[tuple[int, ...], tc.DType]]:
    """A token's, as `_run_layer` names them. Rounding the residual stream would double the logits' error."""
    heads = [config.heads + n * config.kv_heads for n in (2, 1, 1, 0)]
    shapes = (config.hidden,), *((n, config.head_width) for n in heads), (2 * config.mlp,), (config.mlp,)
    return [((config.hidden,), f32)] * 2 + [(shape, bf16) for shape in shapes]


def activation_bytes(config: Config) -> int:
    return sum(prod(shape) * dtype.itemsize for shape, dtype in activations(config))


@tile.kernel(tile=(1, 8, None))
def normalize_heads(
    out: Partition[bf16, N, H, D], x: Tensor[bf16, N, H, D], w: Tensor[bf16, H, D], eps: float
):
    heads, weights = x.load_like(out).astype(f32), w.load_tile(out.index[1:], out.tile_shape[1:])
    out.store(heads * tc.rsqrt(tile.sum(heads * heads, axis=2, keepdims=True) / D + eps) * weights)


@tc.planned
def _run_layer(eps: float, cache: Any, cos: Any, sin: Any, *arrays: Any) -> None:
    """Planned, it costs the host little more than its launches."""
    x, y, normed, qkv, plain, rotated, attended, both, inner, *rest = arrays
    places, layer, (count, heads, width) = Places(*rest[:5]), Layer(*rest[5:]), attended.shape
    kernels.rms_norm(x, layer.attention_norm, eps, out=normed)
    kernels.matmul(normed, layer.qkv.T, out=qkv.reshape(count, -1))
    qk, v = qkv[:, : plain.shape[1]], qkv[:, plain.shape[1] :]
    if layer.qk_norm is not None:
        normalize_heads(plain, qk, layer.qk_norm, eps)
        qk = plain
    kernels.rope(qk, cos, sin, positions=places.positions, out=rotated)
    q, k = rotated[:, :heads], rotated[:, heads:]
    kernels.append_to_cache(*cache, k, v, places.slots)
    if places.starts is not None:
        kernels.ragged_attention(q, k, v, places.starts, causal=True, out=attended)
    else:
        q, out = (z.reshape(len(places.table), -1, heads, width).permute(0, 2, 1, 3) for z in (q, attended))
        kernels.paged_attention(q, *cache, places.table, places.lengths, out=out)
    kernels.matmul(attended.reshape(count, -1), layer.output.T, bias=x, out=y)
    kernels.matmul(kernels.rms_norm(y, layer.mlp_norm, eps, out=normed), layer.gate_and_up.T, out=both)
    kernels.swiglu(both[:, : inner.shape[1]], both[:, inner.shape[1] :], out=inner)
    kernels.matmul(inner, layer.down.T, bias=y, out=x)


class Model:
    """Both passes fill the KV cache, and score the next tokens."""

    def __init__(self, config: Config, weights: Weights, pages: int, longest: int, logits: tc.Array) -> None:
        self.config, self.weights, self.logits = config, weights, logits
        self.caches = [*tc.empty((config.layers, 2, pages, PAGE, config.kv_heads, config.head_width), bf16)]
        angles = np.outer(np.arange(tc.cdiv(longest, PAGE) * PAGE), config.frequencies)
        self.cos, self.sin = tc.array(np.cos(angles), f32), tc.array(np.sin(angles), f32)

    def read(self, tokens: tc.Array, places: Places) -> tc.Array:
        """Gives the residual stream after the last layer."""
        work = [tc.empty((len(tokens), *shape), dtype) for shape, dtype in activations(self.config)]
        kernels.embedding(self.weights.embedding, tokens, out=work[0])
        for layer, cache in zip(self.weights.layers, self.caches, strict=True):
            _run_layer(self.config.eps, cache, self.cos, self.sin, *work, *places, *layer)
        return work[0]

    def score(self, x: tc.Array, logits: tc.Array) -> None:
        normed = kernels.rms_norm(x, self.weights.norm, self.config.eps, out=tc.empty(x.shape, bf16))
        kernels.matmul(normed, self.weights.head.T, out=logits)

    def decode_alone(self, token: tc.Array, position: tc.Array) -> None:
        """Reads one token of a text that has all the pages in order, in six kernels a layer."""
        config, eps, width = self.config, self.config.eps, self.config.head_width
        x = kernels.embedding(self.weights.embedding, token, out=tc.empty((1, config.hidden), f32))[0]
        for layer, cache in zip(self.weights.layers, self.caches, strict=True):
            qkv = kernels.matvec(layer.qkv, x, norm=layer.attention_norm, eps=eps)
            q, k, v = (part.reshape(-1, width) for part in split_qkv(config, qkv))
            keys, values = cache.reshape(2, -1, config.kv_heads, width).permute(0, 2, 1, 3)
            norms = {} if layer.qk_norm is None else {"q_norm": layer.qk_norm[0], "k_norm": layer.qk_norm[-1]}
            attended = kernels.decode_attention(
                q, k, v, keys, values, position, self.cos, self.sin, eps=eps, **norms
            )
            kernels.matvec(layer.output, attended.reshape(-1), accumulate=True, out=x)
            gate, up = layer.gate_and_up.reshape(2, config.mlp, -1)
            inner = kernels.matvec(up, x, norm=layer.mlp_norm, eps=eps, gate=gate)
            kernels.matvec(layer.down, inner, accumulate=True, out=x)
        kernels.matvec(self.weights.head, x, norm=self.weights.norm, eps=eps, out=self.logits)
