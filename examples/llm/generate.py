"""Runs a Qwen3 or Llama model on safe tilecc kernels alone."""

import sys
import time
from collections.abc import Callable, Container

import click
import numpy as np
from chat import Chat
from checkpoint import Checkpoint
from config import PRESETS, ModelError, parse_config
from engine import BatchEngine, check_prompt
from weights import read_random

import tilecc as tc


def stream(
    engine: BatchEngine,
    prompts: list[list[int]],
    shows: list[Callable[[int], str]],
    stop_tokens: Container[int],
) -> None:
    """Prints the first text as it comes, then the others, and then the rates."""
    if engine.texts.device != "cpu":
        # Compiles the prefill's kernels, so that the rates leave that out.
        engine.start_all(prompts)
        tc.synchronize()
    began, times, texts, running = time.perf_counter(), [], [""] * len(prompts), set(range(len(prompts)))
    for number, token in engine.generate_all(prompts):
        times.append(time.perf_counter())
        if len(times) == 1 and not np.isfinite(engine.logits.numpy()).all():
            raise ModelError("the model's scores are not finite; its weights may be damaged")
        if token in stop_tokens:
            running.discard(number)
        elif number in running and number:
            texts[number] += shows[number](token)
        elif number in running:
            click.echo(shows[0](token), nl=False)
        if not running:
            break
    click.echo("\n\n".join(texts))
    count = sum(map(len, prompts))
    click.echo(f"prefill: {count} tokens, {count / (times[0] - began):.1f} tokens/s", err=True)
    # A burst may have run past the stop token.
    if steps := sum(engine.position.tolist()) - count:
        click.echo(f"decode: {steps} tokens, {steps / (times[-1] - times[0]):.1f} tokens/s", err=True)


@click.command()
@click.argument("model", required=False)
@click.argument("prompts", nargs=-1)
@click.option(
    "--max-tokens", "-n", type=click.IntRange(1), default=256, show_default=True, help="New tokens."
)
@click.option("--temperature", "-t", type=click.FloatRange(0), default=0.0, help="0, the default, is greedy.")
@click.option("--top-k", type=click.IntRange(1), help="Draw from so many of the likeliest tokens.")
@click.option("--top-p", type=click.FloatRange(0, 1, min_open=True), help="And from this share of those.")
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0, help="For sampling.")
@click.option("--raw", is_flag=True, help="Continue PROMPT as it is, with no chat template.")
@click.option(
    "--random-weights", type=click.Choice(list(PRESETS)), help="A model's shape, in place of MODEL."
)
@click.option(
    "--prompt-tokens",
    type=click.IntRange(1),
    default=[128],
    multiple=True,
    help="With --random-weights; once for each prompt.",
)
def main(
    model: str | None,
    prompts: tuple[str, ...],
    max_tokens: int,
    temperature: float,
    top_k: int | None,
    top_p: float | None,
    seed: int,
    raw: bool,
    random_weights: str | None,
    prompt_tokens: tuple[int, ...],
) -> None:
    """Answers all PROMPTS at once with MODEL, a Hugging Face name or a folder."""
    try:
        if random_weights and model is None:
            config, read = parse_config(PRESETS[random_weights]), read_random
            tokens, shows, stop_tokens = (
                [[*range(n)] for n in prompt_tokens],
                ["{} ".format] * len(prompt_tokens),
                set(),
            )
        elif model and prompts and not random_weights:
            checkpoint = Checkpoint(model)
            config, read = parse_config(checkpoint.json("config.json")), checkpoint.read
            chat = Chat(checkpoint)
            tokens, stop_tokens = [chat.encode(prompt, raw) for prompt in prompts], chat.stop_tokens
            shows = [chat.another().show for _ in prompts]
        else:
            raise click.UsageError("give either MODEL and PROMPT, or --random-weights")
        contexts = [min(len(prompt) + max_tokens, config.max_context) for prompt in tokens]
        for prompt, context in zip(tokens, contexts, strict=True):
            check_prompt(config, prompt, context)
        engine = BatchEngine(config, read, contexts, temperature, seed, top_k=top_k, top_p=top_p)
        stream(engine, tokens, shows, stop_tokens)
    except (ModelError, tc.Error) as error:
        raise click.ClickException(" ".join(str(error).split())) from error
    except KeyboardInterrupt:
        click.echo()
        sys.exit(130)  # click would give 1, which stands for a refusal.


if __name__ == "__main__":
    main()
