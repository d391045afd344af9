"""Times `generate` of transformers on random bf16 weights. llm.py runs it."""

import json
import statistics
import sys
import time

import torch
import transformers

MODES = {"eager": ({}, 1), "compiled, static cache": ({"cache_implementation": "static"}, 3)}
"""The options of `generate`, which compiles the decode step when the cache is static, and the timed runs."""


class Clock(transformers.generation.BaseStreamer):
    """Notes when the prompt arrives, and then each token."""

    def __init__(self):
        self.times = []

    def put(self, value):
        self.times.append(time.perf_counter())

    def end(self):
        pass


def main(settings, prompt, new_tokens, modes=tuple(MODES)):
    with torch.device("cuda"):
        config = transformers.AutoConfig.for_model(**settings)
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
        tokens = torch.tensor([prompt])

    def rates(count, options):
        clock = Clock()
        model.generate(tokens, max_new_tokens=count, do_sample=False, streamer=clock, **options)
        began, first, *rest = clock.times
        assert len(rest) == count - 1
        return len(prompt) / (first - began), len(rest) / (rest[-1] - first)

    for mode in modes:
        # At full length, so that work done once for each shape stays out of the rates.
        rates(new_tokens, MODES[mode][0])
    print("transformers has warmed up", file=sys.stderr, flush=True)
    sys.stdin.read()
    for mode in modes:
        options, runs = MODES[mode]
        prefill, decode = map(
            statistics.median, zip(*(rates(new_tokens, options) for _ in range(runs)), strict=True)
        )
        name = f"transformers {transformers.__version__}, {mode}"
        print(f"{name}: prefill {prefill:.0f} tokens/s, decode {decode:.1f} tokens/s", flush=True)


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
