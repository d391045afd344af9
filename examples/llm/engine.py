"""Generates tokens. Each step is one replay of a graph, which needs nothing from the host."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np
from config import Config, ModelError
from model import PAGE, Model, Places, activation_bytes
from weights import Reader, load_weights

import tilecc as tc
from tilecc import DisjointSlice, Tensor, f32, i64, kernels, simt

B = tc.symbols("B")
PREFILL_CHUNK = 4096
"""Tokens read at once. It bounds the memory that activations take."""
WORKING_BYTES = 256 << 20
GPU_BURST = 8
"""Steps between two looks at the output, each of which leaves the GPU idle for a moment."""


@simt.kernel(block=32, domain="position")
def append_tokens(
    texts: DisjointSlice[i64, B, int],
    position: DisjointSlice[i64, B],
    lengths: DisjointSlice[i64, B],
    slots: DisjointSlice[i64, B],
    token: Tensor[i64, B],
    contexts: Tensor[i64, B],
    table: Tensor[i64, B, int],
):
    """A text that is full gets no slot and no length, and so costs no attention."""
    s = simt.index()
    if s < B:
        at = min(position[s] + 1, contexts[s] - 1)
        if at > position[s]:
            texts[s, at] = token[s]
        is_full = at == contexts[s] - 1
        position[s], lengths[s] = at, 0 if is_full else at + 1
        slots[s] = -1 if is_full else table[s, at // PAGE] * PAGE + at % PAGE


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
    working = max(WORKING_BYTES, 2 * min(context, PREFILL_CHUNK) * activation_bytes(config))
    needed = config.weight_bytes() + config.cache_bytes(context) + working
    if needed > (free := tc.memory_info().free):
        raise ModelError(
            f"too little memory on {tc.current_device()}: the model and a context of {context} tokens "
            f"need {needed / 1e9:.2f} GB, and {free / 1e9:.2f} GB are free"
        )


class BatchEngine:
    """Holds a text of at most each of `contexts` tokens. Its newest is `token`, at `position`."""

    def __init__(
        self,
        config: Config,
        read: Reader,
        contexts: Sequence[int],
        temperature: float = 0.0,
        seed: int = 0,
        **limits: float | None,
    ) -> None:
        """`limits` are `top_k` and `top_p`."""
        *firsts, pages = accumulate((tc.cdiv(context, PAGE) for context in contexts), initial=0)
        check_memory(config, pages * PAGE)
        self.contexts, self.sampling = contexts, {"temperature": temperature, "seed": seed, **limits}
        self.firsts, self.logits = firsts, tc.empty((len(contexts), config.vocabulary), f32)
        self.model = Model(config, load_weights(config, read), pages, max(contexts), self.logits[0])
        self.table = tc.array(np.add.outer(firsts, np.arange(tc.cdiv(max(contexts), PAGE))))
        self.texts, self._contexts = tc.zeros((len(contexts), max(contexts)), i64), tc.array(contexts, i64)
        self.token, self.position, self.lengths, self.slots = tc.zeros((4, len(contexts)), i64)
        with tc.graph() as self.step:
            self._decode()
            self._choose_tokens()

    def _decode(self) -> None:
        if len(self.contexts) == 1:
            return self.model.decode_alone(self.token, self.position)
        places = Places(self.position, tc.Distinct(self.slots), table=self.table, lengths=self.lengths)
        self.model.score(self.model.read(self.token, places), self.logits)

    def _choose_tokens(self) -> None:
        kernels.sample(self.logits, step=self.position, out=self.token, **self.sampling)
        append_tokens(
            self.texts, self.position, self.lengths, self.slots, self.token, self._contexts, self.table
        )

    def _prefill(self, first: int, parts: Sequence[Sequence[int]], done: int) -> None:
        """Reads parts of the texts from number `first` on. Only a lone part may follow `done` tokens."""
        positions = [done + np.arange(len(part)) for part in parts]
        slots = [PAGE * page + at for page, at in zip(self.firsts[first:], positions, strict=False)]
        tokens, positions, slots = tc.array([np.concatenate(each) for each in (parts, positions, slots)], i64)
        ends, places = np.cumsum([0, *map(len, parts)]), Places(positions, tc.Distinct(slots))
        if done:
            places = places._replace(table=self.table[first : first + 1], lengths=tc.array(done + ends[1:]))
        else:
            places = places._replace(starts=tc.Offsets(tc.array(ends)))
        lasts = kernels.embedding(self.model.read(tokens, places), tc.array(ends[1:] - 1))
        self.model.score(lasts, self.logits[first : first + len(parts)])

    def start_all(self, prompts: Sequence[Sequence[int]]) -> None:
        """Begins new texts, and chooses the token that follows each prompt."""
        texts, first, waiting = np.zeros(self.texts.shape, np.int64), 0, []
        for text, prompt, context in zip(texts, prompts, self.contexts, strict=True):
            check_prompt(self.model.config, prompt, context)
            text[: len(prompt)] = prompt
        self.texts.copy_from(texts)
        self.position.copy_from(np.array([len(prompt) - 1 for prompt in prompts]))
        for prompt in prompts:
            if sum(map(len, waiting)) + len(part := prompt[:PREFILL_CHUNK]) > PREFILL_CHUNK:
                self._prefill(first, waiting, 0)
                first, waiting = first + len(waiting), []
            waiting.append(part)
        self._prefill(first, waiting, 0)
        for number, prompt in enumerate(prompts):
            for done in range(PREFILL_CHUNK, len(prompt), PREFILL_CHUNK):
                self._prefill(number, [prompt[done : done + PREFILL_CHUNK]], done)
        self._choose_tokens()

    def generate_all(self, prompts: Sequence[Sequence[int]]) -> Iterator[tuple[int, int]]:
        """The number of a text and its next token, until every context is full."""
        self.start_all(prompts)
        yield from enumerate(self.token.tolist())
        burst = 1 if self.texts.device == "cpu" else GPU_BURST
        steps = max(context - len(prompt) for prompt, context in zip(prompts, self.contexts, strict=True))
        for first in range(1, steps, burst):
            for _ in range(first, stop := min(first + burst, steps)):
                self.step.replay()
            for number, text in enumerate(self.texts.numpy()):
                new = text[len(prompts[number]) : self.contexts[number]][first:stop]
                yield from ((number, token) for token in new.tolist())


class Engine(BatchEngine):
    """Of one text."""

    def __init__(
        self, config: Config, read: Reader, context: int, temperature: float = 0.0, seed: int = 0
    ) -> None:
        super().__init__(config, read, [context], temperature, seed)
        self.context, self.text = context, self.texts[0]

    def start(self, prompt: Sequence[int]) -> None:
        self.start_all([prompt])

    def generate(self, prompt: Sequence[int]) -> Iterator[int]:
        return (token for _, token in self.generate_all([prompt]))
