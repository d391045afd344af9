"""A model's shape, read from a Hugging Face `config.json`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

ARCHITECTURES = ("llama", "qwen3")
FIXED_SETTINGS = {
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "use_sliding_window": False,
    "partial_rotary_factor": 1,
    "quantization_config": None,
}
PRESETS = {
    "qwen3-4b": {
        "model_type": "qwen3",
        "num_hidden_layers": 36,
        "hidden_size": 2560,
        "intermediate_size": 9728,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "vocab_size": 151936,
        "max_position_embeddings": 40960,
        "rms_norm_eps": 1e-6,
        "rope_theta": 1e6,
        "tie_word_embeddings": True,
    },
}


class ModelError(Exception):
    """A model or a request that cannot be run. The message is one line."""


@dataclass(frozen=True)
class Config:
    layers: int
    hidden: int
    mlp: int
    heads: int
    kv_heads: int
    head_width: int
    vocabulary: int
    max_context: int
    eps: float
    has_qk_norm: bool
    has_tied_embeddings: bool
    frequencies: tuple[float, ...]
    """RoPE's radians per position, for each pair of a head's elements."""

    def weight_bytes(self) -> int:
        attention = 2 * (self.heads + self.kv_heads) * self.head_width * self.hidden
        norms = 2 * self.hidden + 2 * self.head_width * self.has_qk_norm
        tables = self.vocabulary * self.hidden * (1 if self.has_tied_embeddings else 2)
        return 2 * (self.layers * (attention + 3 * self.mlp * self.hidden + norms) + tables + self.hidden)

    def cache_bytes(self, context: int) -> int:
        return 2 * 2 * self.layers * context * self.kv_heads * self.head_width


def parse_config(settings: dict[str, Any]) -> Config:
    if (kind := settings.get("model_type")) not in ARCHITECTURES:
        raise ModelError(f"unsupported architecture {kind!r}; supported: {', '.join(ARCHITECTURES)}")
    for name, supported in FIXED_SETTINGS.items():
        if settings.get(name) not in (supported, None):
            raise ModelError(f"unsupported setting in config.json: {name} = {settings[name]!r}")

    def size(name: str, default: int | None = None) -> int:
        value = default if settings.get(name) is None else settings[name]
        if not isinstance(value, int) or value <= 0:
            raise ModelError(f"config.json needs a positive integer for {name}, not {value!r}")
        return value

    hidden, heads = size("hidden_size"), size("num_attention_heads")
    width = size("head_dim", 128 if kind == "qwen3" else hidden // heads)
    try:
        eps, frequencies = float(settings.get("rms_norm_eps", 1e-6)), _frequencies(settings, width)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ModelError(f"config.json has a missing or malformed norm or RoPE setting: {error}") from error
    return Config(
        layers=size("num_hidden_layers"),
        hidden=hidden,
        mlp=size("intermediate_size"),
        heads=heads,
        kv_heads=size("num_key_value_heads", heads),
        head_width=width,
        vocabulary=size("vocab_size"),
        max_context=size("max_position_embeddings"),
        eps=eps,
        has_qk_norm=kind == "qwen3",
        has_tied_embeddings=bool(settings.get("tie_word_embeddings")),
        frequencies=frequencies,
    )


def _frequencies(settings: dict[str, Any], width: int) -> tuple[float, ...]:
    rope = settings.get("rope_scaling") or settings.get("rope_parameters") or {}
    base = float(rope.get("rope_theta", settings.get("rope_theta", 10000)))
    frequencies = base ** (-np.arange(0, width, 2) / width)
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind == "llama3":
        # Pairs that turn few times over the training length are slowed down; those that turn often are not.
        turns = frequencies * rope["original_max_position_embeddings"] / math.tau
        kept = np.interp(turns, (rope["low_freq_factor"], rope["high_freq_factor"]), (0, 1))
        frequencies *= kept + (1 - kept) / rope["factor"]
    elif kind != "default":
        raise ModelError(f"unsupported RoPE scaling {kind!r}; supported: default, llama3")
    return tuple(frequencies.tolist())
