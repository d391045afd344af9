"""Fuzzes the compiler, and shrinks a failure to a small kernel. From tests/:

python -m fuzz.campaign --programs 2500 [--gpu] [--on sm_100a] [--assemble sm_90a] [--seed 1]
"""

from collections import Counter
from functools import partial
from random import Random

import click
from fuzz.differential import WITH_GPU, WITHOUT_GPU, assemble, compare
from fuzz.float_programs import simt_float_programs, tile_float_programs
from fuzz.graph_programs import graph_programs
from fuzz.loop_programs import loop_programs
from fuzz.product_programs import product_programs, scaled_programs
from fuzz.run_programs import run_programs
from fuzz.shape_programs import shape_programs
from fuzz.simt_programs import simt_programs
from fuzz.store_programs import store_programs
from fuzz.strip_programs import strip_programs
from fuzz.thread_programs import thread_programs
from fuzz.tile_programs import tile_programs
from fuzz.view_programs import view_programs

from tilecc.core.targets import TARGETS

WRITERS = {
    "tile": tile_programs,
    "simt": simt_programs,
    "graph": graph_programs,
    "stores": store_programs,
    "loops": loop_programs,
    "products": product_programs,
    "scales": scaled_programs,
    "strips": strip_programs,
    "runs": run_programs,
    "shapes": shape_programs,
    "views": view_programs,
    "threads": thread_programs,
    "tile-floats": tile_float_programs,
    "simt-floats": simt_float_programs,
}


def write(writer, pick):
    """A program, and the choices that made it. `pick(n)` gives a number from 0 to n."""
    choices = []

    def draw(low, high):
        choices.append(pick(high - low))
        return low + choices[-1]

    return WRITERS[writer](draw), choices


def rewrite(writer, choices):
    rest = iter(choices)
    return write(writer, lambda most: min(next(rest, 0), most))


def shrink(writer, choices, fails):
    """Drops or zeroes ever shorter spans of the choices, while the program gets shorter and still fails."""
    best, span = rewrite(writer, choices)[0], len(choices)
    while span := span // 2:
        for start in reversed(range(0, len(choices), span)):
            for filling in ([], [0] * span):
                program, made = rewrite(writer, choices[:start] + filling + choices[start + span :])
                if len(program.source) < len(best.source) and fails(program):
                    best, choices = program, made
    return best


def fuzz(writer, programs, first_seed, check, shrinks=True):
    """Calls `check` on the program of each seed, and adds up the counters that it gives.

    Hypothesis would spend most of the time on near copies, and each of its releases chooses differently.
    """

    def failure(program):
        try:
            tally.update(check(program), programs=1)
        except Exception as error:
            return error

    def fails_alike(program):
        return type(failure(program)) is type(error)

    tally = Counter()
    for seed in range(first_seed, first_seed + programs):
        program, choices = write(writer, partial(Random(seed).randint, 0))
        if error := failure(program):
            program = shrink(writer, choices, fails_alike) if shrinks else program
            error.add_note(f"`{writer}` with seed {seed}:{program!r}")
            raise error
    return tally


@click.command()
@click.option("--programs", default=200, help="How many from each writer.")
@click.option("--writer", "writers", type=click.Choice(list(WRITERS)), multiple=True, default=list(WRITERS))
@click.option("--seed", "first_seed", default=0)
@click.option("--gpu", is_flag=True, help="Compare the cuda device too.")
@click.option("--assemble", "targets", type=click.Choice(list(TARGETS)), multiple=True, help="Run ptxas too.")
@click.option(
    "--on", "simulated", type=click.Choice(list(TARGETS)), multiple=True, help="Only `sim`, for these."
)
def main(programs, writers, first_seed, gpu, targets, simulated):
    devices = tuple(("sim", arch) for arch in simulated) or WITHOUT_GPU

    def check(program):
        return compare(program, devices + WITH_GPU * gpu) + assemble(program, targets)

    for writer in writers:
        print(writer, dict(fuzz(writer, programs, first_seed, check)))


if __name__ == "__main__":
    main()
