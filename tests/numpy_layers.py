"""The layers of a model in plain NumPy, and how far a result is from them."""

import numpy as np


def rms_norm(x, weight, eps):
    return x if weight is None else x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * weight


def rope(x, angles):
    low, high = np.split(x, 2, axis=-1)
    turned = (low + 1j * high) * np.exp(1j * angles)
    return np.concatenate([turned.real, turned.imag], axis=-1)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def silu(x):
    return x / (1 + np.exp(-x))


def relative_error(found, expected):
    """Of each row. bf16 arithmetic gives about 0.01."""
    difference = np.asarray(found, np.float64) - expected
    return np.linalg.norm(difference, axis=-1) / np.linalg.norm(expected, axis=-1)


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def attention(q, k, v, causal=False, window=None, softcap=None):
    """On (heads, length, width), with the log-sum-exp."""
    k, v = (np.repeat(x, len(q) // len(x), axis=0).astype(np.float64) for x in (k, v))
    scores = q @ k.swapaxes(1, 2) / q.shape[2] ** 0.5
    scores = scores if softcap is None else softcap * np.tanh(scores / softcap)
    behind = np.arange(-q.shape[1], 0)[:, None] + k.shape[1] - np.arange(k.shape[1])
    scores[:, (causal & (behind < 0)) | (abs(behind) >= (window or np.inf))] = -np.inf
    lse = np.logaddexp.reduce(scores, axis=2)
    return np.exp(scores - np.nan_to_num(lse)[:, :, None]) @ v, lse
