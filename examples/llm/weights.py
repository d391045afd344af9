"""A model's weights on the device, in bf16. Matrices keep their checkpoint's shape, (outputs, inputs)."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from config import Config

import tilecc as tc
from tilecc import Partition, bf16, tile

Reader = Callable[[str, tc.Array], None]
"""Fills an array with the tensor of that name."""


class Layer(NamedTuple):
    attention_norm: tc.Array
    qkv: tc.Array
    qk_norm: tc.Array | None
    """A row for each query head, and then for each key head."""
    output: tc.Array
    mlp_norm: tc.Array
    gate_and_up: tc.Array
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
        gate_and_up = tc.empty((2, config.mlp, hidden), bf16)
        for name, part in zip(("gate", "up"), gate_and_up, strict=True):
            read(f"{layer}.mlp.{name}_proj.weight", part)
        qk_norm = tc.empty((config.heads + config.kv_heads, width), bf16) if config.has_qk_norm else None
        if qk_norm is not None:
            for letter, rows in zip("qk", (qk_norm[: config.heads], qk_norm[config.heads :]), strict=True):
                rows.copy_from(
                    load(f"{layer}.self_attn.{letter}_norm", width).numpy()[None].repeat(len(rows), 0)
                )
        return Layer(
            attention_norm=load(f"{layer}.input_layernorm", hidden),
            qkv=qkv,
            qk_norm=qk_norm,
            output=load(f"{layer}.self_attn.o_proj", hidden, config.heads * width),
            mlp_norm=load(f"{layer}.post_attention_layernorm", hidden),
            gate_and_up=gate_and_up.reshape(-1, hidden),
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
