"""The transformer, twice: over many tokens at once, and over one token with fused kernels."""

import numpy as np
from config import Config
from weights import Layer, Weights, split_qkv

import tilecc as tc
from tilecc import bf16, f32, kernels


class Model:
    """Both passes fill the KV cache, and leave the scores of the next token in `logits`."""

    def __init__(self, config: Config, weights: Weights, context: int) -> None:
        self.config, self.weights = config, weights
        self.caches = tc.empty((config.layers, 2, context, config.kv_heads, config.head_width), bf16)
        self.logits = tc.empty(config.vocabulary, f32)
        angles = np.outer(np.arange(context), config.frequencies)
        self.cos, self.sin = tc.array(np.cos(angles), f32), tc.array(np.sin(angles), f32)

    def prefill(self, tokens: tc.Array, start: int) -> None:
        """Reads tokens that stand at `start` and after."""
        x = self._embed(tokens)
        for layer, cache in zip(self.weights.layers, self.caches, strict=True):
            attended = self._attend(layer, cache, self._norm(x, layer.attention_norm), start)
            x = kernels.add(x, kernels.matmul(attended, layer.output.T, out=tc.empty_like(x)))
            normed = self._norm(x, layer.mlp_norm)
            inner = kernels.swiglu(kernels.matmul(normed, layer.gate.T), kernels.matmul(normed, layer.up.T))
            x = kernels.add(x, kernels.matmul(inner, layer.down.T, out=tc.empty_like(x)))
        self._score(x[-1])

    def _embed(self, tokens: tc.Array) -> tc.Array:
        """The residual stream is f32: rounding it in every layer would double the error of the logits."""
        stream = tc.empty((len(tokens), self.config.hidden), f32)
        return kernels.embedding(self.weights.embedding, tokens, out=stream)

    def _norm(self, x: tc.Array, weight: tc.Array) -> tc.Array:
        return kernels.rms_norm(x, weight, self.config.eps, out=tc.empty(x.shape, bf16))

    def _attend(self, layer: Layer, cache: tc.Array, x: tc.Array, start: int) -> tc.Array:
        config, count, end = self.config, len(x), start + len(x)
        keys, values = cache[:, :end]
        cos, sin = self.cos[start:end], self.sin[start:end]

        def by_head(rows: tc.Array) -> tc.Array:
            return rows.reshape(1, len(rows), -1, config.head_width).permute(0, 2, 1, 3)

        def project(weight: tc.Array, norm: tc.Array | None) -> tc.Array:
            heads = kernels.matmul(x, weight.T).reshape(count, -1, config.head_width)
            return by_head(heads if norm is None else kernels.rms_norm(heads, norm, config.eps))

        to_q, to_k, to_v = split_qkv(config, layer.qkv)
        queries = kernels.rope(project(to_q, layer.q_norm), cos, sin)
        kernels.rope(project(to_k, layer.k_norm), cos, sin, out=by_head(keys[start:]))
        kernels.matmul(x, to_v.T, out=values[start:].reshape(count, -1))
        attended = tc.empty((count, len(to_q)), bf16)
        kernels.attention(queries, by_head(keys), by_head(values), causal=True, out=by_head(attended))
        return attended

    def decode(self, token: tc.Array, position: tc.Array) -> None:
        """Reads one token, in six kernels a layer. Nothing here depends on the arguments' values."""
        config, eps = self.config, self.config.eps
        x = self._embed(token)[0]
        for layer, cache in zip(self.weights.layers, self.caches, strict=True):
            qkv = kernels.matvec(layer.qkv, x, norm=layer.attention_norm, eps=eps)
            q, k, v = (part.reshape(-1, config.head_width) for part in split_qkv(config, qkv))
            keys, values = cache.permute(0, 2, 1, 3)
            attended = kernels.decode_attention(
                q, k, v, keys, values, position, self.cos, self.sin,
                q_norm=layer.q_norm, k_norm=layer.k_norm, eps=eps,
            )  # fmt: skip
            kernels.matvec(layer.output, attended.reshape(-1), accumulate=True, out=x)
            inner = kernels.matvec(layer.up, x, norm=layer.mlp_norm, eps=eps, gate=layer.gate)
            kernels.matvec(layer.down, inner, accumulate=True, out=x)
        self._score(x)

    def _score(self, x: tc.Array) -> None:
        kernels.matvec(self.weights.head, x, norm=self.weights.norm, eps=self.config.eps, out=self.logits)
