"""A model's weights on the device, in bf16. Matrices keep their checkpoint's shape, (outputs, inputs)."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

from config import Config

import tilecc as tc
from tilecc import Partition, bf16, tile

Reader = Callable[[str, tc.Array], None]
"""Fills an array with the tensor of that name."""


@dataclass(frozen=True)
class Layer:
    attention_norm: tc.Array
    qkv: tc.Array
    q_norm: tc.Array | None
    k_norm: tc.Array | None
    output: tc.Array
    mlp_norm: tc.Array
    gate: tc.Array
    up: tc.Array
    down: tc.Array


@dataclass(frozen=True)
class Weights:
    embedding: tc.Array
    layers: list[Layer]
    norm: tc.Array
    head: tc.Array


def split_qkv(config: Config, joined: tc.Array) -> tuple[tc.Array, tc.Array, tc.Array]:
    """The query, key and value parts of an array's first axis."""
    keys, values = (config.head_width * heads for heads in (config.heads, config.heads + config.kv_heads))
    return joined[:keys], joined[keys:values], joined[values:]


def load_weights(config: Config, read: Reader) -> Weights:
    hidden, width = config.hidden, config.head_width

    def load(name: str, *shape: int) -> tc.Array:
        array = tc.empty(shape, bf16)
        read(f"{name}.weight", array)
        return array

    def load_layer(layer: str) -> Layer:
        qkv = tc.empty(((config.heads + 2 * config.kv_heads) * width, hidden), bf16)
        for letter, part in zip("qkv", split_qkv(config, qkv), strict=True):
            read(f"{layer}.self_attn.{letter}_proj.weight", part)
        return Layer(
            attention_norm=load(f"{layer}.input_layernorm", hidden),
            qkv=qkv,
            q_norm=load(f"{layer}.self_attn.q_norm", width) if config.has_qk_norm else None,
            k_norm=load(f"{layer}.self_attn.k_norm", width) if config.has_qk_norm else None,
            output=load(f"{layer}.self_attn.o_proj", hidden, config.heads * width),
            mlp_norm=load(f"{layer}.post_attention_layernorm", hidden),
            gate=load(f"{layer}.mlp.gate_proj", config.mlp, hidden),
            up=load(f"{layer}.mlp.up_proj", config.mlp, hidden),
            down=load(f"{layer}.mlp.down_proj", hidden, config.mlp),
        )

    embedding = load("model.embed_tokens", config.vocabulary, hidden)
    return Weights(
        embedding=embedding,
        layers=[load_layer(f"model.layers.{number}") for number in range(config.layers)],
        norm=load("model.norm", hidden),
        head=embedding if config.has_tied_embeddings else load("lm_head", config.vocabulary, hidden),
    )


@tile.kernel(tile=1024)
def fill_normal(z: Partition[bf16, int], seed: int, mean: float, deviation: float):
    (piece,), (size,) = z.index, z.tile_shape
    z.store(mean + deviation * tc.randn(seed, piece * size + tile.arange(size)))


def read_random(name: str, target: tc.Array) -> None:
    """A `Reader` of random weights that keep activations near unit size. A name always gets the same ones."""
    mean, deviation = (1.0, 0.1) if target.ndim == 1 else (0.0, target.shape[1] ** -0.5)
    fill_normal(target.reshape(-1), zlib.crc32(name.encode()), mean, deviation)
