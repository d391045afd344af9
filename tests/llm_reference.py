"""Qwen3 and Llama in NumPy, in double precision, and tiny checkpoints to run them on."""

import json
import sys
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16
from numpy_layers import rms_norm, rope, silu, softmax
from safetensors.numpy import save_file

EXAMPLE = Path(__file__).parents[1] / "examples" / "llm"
sys.path.insert(0, str(EXAMPLE))

_COMMON = {"num_hidden_layers": 2, "vocab_size": 50, "max_position_embeddings": 96, "rms_norm_eps": 1e-2}
QWEN3 = _COMMON | {
    "model_type": "qwen3",
    "hidden_size": 48,
    "intermediate_size": 80,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "rope_parameters": {"rope_type": "default", "rope_theta": 100},
    "tie_word_embeddings": True,
}
LLAMA = _COMMON | {
    "model_type": "llama",
    "hidden_size": 48,
    "intermediate_size": 80,
    "num_attention_heads": 3,
    "num_key_value_heads": 1,
    "rope_theta": 500,
}


def random_tensors(settings):
    rng, is_qwen = np.random.default_rng(0), settings["model_type"] == "qwen3"
    hidden, mlp, heads = (
        settings[name] for name in ("hidden_size", "intermediate_size", "num_attention_heads")
    )
    width = settings.get("head_dim", hidden // heads)
    layer = {
        "input_layernorm": (hidden,),
        "self_attn.q_proj": (heads * width, hidden),
        "self_attn.k_proj": (settings["num_key_value_heads"] * width, hidden),
        "self_attn.v_proj": (settings["num_key_value_heads"] * width, hidden),
        "self_attn.o_proj": (hidden, heads * width),
        "post_attention_layernorm": (hidden,),
        "mlp.gate_proj": (mlp, hidden),
        "mlp.up_proj": (mlp, hidden),
        "mlp.down_proj": (hidden, mlp),
    } | ({"self_attn.q_norm": (width,), "self_attn.k_norm": (width,)} if is_qwen else {})
    shapes = {
        f"model.layers.{n}.{name}": s
        for n in range(settings["num_hidden_layers"])
        for name, s in layer.items()
    }
    shapes |= {"model.embed_tokens": (settings["vocab_size"], hidden), "model.norm": (hidden,)}
    if not settings.get("tie_word_embeddings"):
        shapes["lm_head"] = shapes["model.embed_tokens"]
    return {
        f"{name}.weight": (
            rng.normal(0, shape[1] ** -0.5, shape) if shape[1:] else rng.normal(1, 0.3, shape)
        ).astype(bfloat16)
        for name, shape in shapes.items()
    }


def save_checkpoint(folder, settings, tensors, shards=1):
    (folder / "config.json").write_text(json.dumps(settings))
    if shards == 1:
        save_file(tensors, folder / "model.safetensors")
        return
    files = {name: f"model-{number % shards}.safetensors" for number, name in enumerate(tensors)}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    for file in set(files.values()):
        save_file({name: tensors[name] for name in tensors if files[name] == file}, folder / file)


def logits(settings, tensors, tokens):
    """One row for each token."""
    weights = {name.removesuffix(".weight"): tensor.astype(np.float64) for name, tensor in tensors.items()}
    x, eps = weights["model.embed_tokens"][tokens], settings["rms_norm_eps"]
    for number in range(settings["num_hidden_layers"]):
        layer = {name.split(".")[-1]: w for name, w in weights.items() if f".{number}." in name}
        x = x + _attention(settings, layer, rms_norm(x, layer["input_layernorm"], eps))
        normed = rms_norm(x, layer["post_attention_layernorm"], eps)
        x = x + (silu(normed @ layer["gate_proj"].T) * (normed @ layer["up_proj"].T)) @ layer["down_proj"].T
    return rms_norm(x, weights["model.norm"], eps) @ weights.get("lm_head", weights["model.embed_tokens"]).T


def _attention(settings, layer, x):
    heads, eps, count = settings["num_attention_heads"], settings["rms_norm_eps"], len(x)
    width = len(layer["q_proj"]) // heads
    q, k, v = ((x @ layer[f"{name}_proj"].T).reshape(count, -1, width).swapaxes(0, 1) for name in "qkv")
    base = settings.get("rope_parameters", settings)["rope_theta"]
    angles = np.arange(count)[:, None] / base ** (np.arange(0, width, 2) / width)
    q, k = (rope(rms_norm(t, layer.get(name), eps), angles) for t, name in ((q, "q_norm"), (k, "k_norm")))
    k, v = (np.repeat(t, heads // len(t), axis=0) for t in (k, v))
    scores = np.where(np.tri(count, dtype=bool), q @ k.swapaxes(1, 2) / np.sqrt(width), -np.inf)
    return (softmax(scores) @ v).swapaxes(0, 1).reshape(count, -1) @ layer["o_proj"].T


def run_greedily(engine, prompt, steps):
    """The whole text, and the logits from which each new token was chosen."""
    engine.start(prompt)
    rows = [engine.model.logits.numpy()]
    for _ in range(steps):
        engine.step.replay()
        rows.append(engine.model.logits.numpy())
    return engine.text[: len(prompt) + steps + 1].tolist(), np.array(rows)
