"""A training step of examples/train.py at 1.2B parameters, beside the same model under `torch.compile`.

python benchmarks/training.py [--steps 50]

Both start from the same weights, and take the same batches in turn. The peer's blocks and its loss are each
compiled. The exit status is 1 if a target is missed.
"""

import statistics
import sys
import time
from itertools import islice
from pathlib import Path

import click
import torch

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from train import TOLERANCE, Ours, Shape, Theirs, batches, trainer

SHAPE = Shape(layers=16, width=2048, heads=32, kv_heads=8, inner=8192, vocabulary=128256, length=2048)
SEQUENCES, RATE = 4, 2e-5


def contenders():
    (_, ours), (model, theirs) = (trainer(SHAPE, ops, "cuda", RATE) for ops in (Ours, Theirs))
    for block in model.blocks:
        block.compile()
    Theirs.loss = staticmethod(torch.compile(Theirs.loss))
    return ours, theirs


def measured(step, batch):
    """The loss, the seconds, and the most memory that it takes beyond what lasts from step to step."""
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    began, loss = time.perf_counter(), step(*batch).item()
    return (
        loss,
        time.perf_counter() - began,
        torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated(),
    )


def report(rows):
    losses, seconds, memory = (
        [[each[at] for each in side] for side in zip(*rows, strict=True)] for at in range(3)
    )
    (ours, theirs), (our_bytes, their_bytes) = map(statistics.median, seconds), (side[-1] for side in memory)
    gap = max(abs(mine - right) / right for mine, right in zip(*losses, strict=True))
    verdicts = {
        f"a step takes {ours * 1e3:.1f} ms against {theirs * 1e3:.1f}: {theirs / ours:.3f}": ours <= theirs,
        f"and {our_bytes / 1e9:.2f} GB against {their_bytes / 1e9:.2f}": our_bytes <= their_bytes,
        f"the loss goes from {losses[0][0]:.2f} to {losses[0][-1]:.2f}, within {gap:.2%}": gap <= TOLERANCE,
    }
    for text, met in verdicts.items():
        print("met:   " if met else "MISSED:", text)
    return all(verdicts.values())


@click.command(help=__doc__)
@click.option("--steps", type=click.IntRange(3), default=50)
def main(steps):
    pair = contenders()
    rows = [
        [measured(step, batch) for step in pair] for batch in islice(batches(SEQUENCES, SHAPE.length), steps)
    ]
    sys.exit(not report(rows))


if __name__ == "__main__":
    main()
