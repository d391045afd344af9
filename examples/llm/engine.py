"""Generates tokens. Each step is one replay of a graph, which needs nothing from the host."""

from collections.abc import Iterator, Sequence

import numpy as np
from config import Config, ModelError
from model import Model
from weights import Reader, load_weights

import tilecc as tc
from tilecc import DisjointSlice, Tensor, i64, kernels, simt

PREFILL_CHUNK = 1024
"""Tokens read at once. It bounds the memory that activations take."""
WORKING_BYTES = 256 << 20
GPU_BURST = 8
"""Steps between two looks at the output, each of which leaves the GPU idle for a moment."""


@simt.kernel(block=1)
def append_token(text: DisjointSlice[i64, int], position: DisjointSlice[i64, 1], token: Tensor[i64, 1]):
    if simt.index() == 0:
        position[0] += 1
        text[position[0]] = token[0]


def check_prompt(config: Config, prompt: Sequence[int], context: int) -> None:
    if len(prompt) >= context:
        raise ModelError(
            f"the prompt has {len(prompt)} tokens, which leaves no room in a context of {context}"
        )
    if not prompt:
        raise ModelError("the prompt is empty")
    if not 0 <= min(prompt) <= max(prompt) < config.vocabulary:
        raise ModelError(f"the prompt has a token outside the vocabulary of {config.vocabulary}")


def check_memory(config: Config, context: int) -> None:
    needed = config.weight_bytes() + config.cache_bytes(context) + WORKING_BYTES
    if needed > (free := tc.memory_info().free):
        raise ModelError(
            f"too little memory on {tc.current_device()}: the model and a context of {context} tokens "
            f"need {needed / 1e9:.2f} GB, and {free / 1e9:.2f} GB are free"
        )


class Engine:
    """Holds one text of at most `context` tokens. The newest is `token`, and it stands at `position`."""

    def __init__(
        self, config: Config, read: Reader, context: int, temperature: float = 0.0, seed: int = 0
    ) -> None:
        check_memory(config, context)
        self.model = Model(config, load_weights(config, read), context)
        self.context, self.temperature, self.seed = context, temperature, seed
        self.text, self.token, self.position = tc.zeros(context, i64), tc.zeros(1, i64), tc.zeros(1, i64)
        with tc.graph() as self.step:
            self.model.decode(self.token, self.position)
            self._choose_token()

    def _choose_token(self) -> None:
        kernels.sample(self.model.logits[None], self.temperature, self.seed, self.position, out=self.token)
        append_token[1](self.text, self.position, self.token)

    def start(self, prompt: Sequence[int]) -> None:
        """Begins a new text, and chooses the token that follows the prompt."""
        check_prompt(self.model.config, prompt, self.context)
        tokens = self.text[: len(prompt)]
        tokens.copy_from(np.array(prompt, np.int64))
        for start in range(0, len(prompt), PREFILL_CHUNK):
            self.model.prefill(tokens[start : start + PREFILL_CHUNK], start)
        self.position.fill(len(prompt) - 1)
        self._choose_token()

    def generate(self, prompt: Sequence[int]) -> Iterator[int]:
        """The tokens that follow the prompt, until the context is full."""
        self.start(prompt)
        yield self.token.item()
        burst = 1 if self.text.device == "cpu" else GPU_BURST
        for first in range(len(prompt) + 1, self.context, burst):
            new = self.text[first : first + burst]
            for _ in range(len(new)):
                self.step.replay()
            yield from new.tolist()
