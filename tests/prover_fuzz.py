"""Holds the prover against the `sim` device, which finds races by running and shares no code with it.

    python tests/prover_fuzz.py COUNT [FIRST_SEED]

An accepted kernel must run clean. A race called certain must happen in the launch that the prover names, and
an index called certainly out of bounds must fail its check.
"""

import importlib.util
import sys
import tempfile
from collections import Counter
from pathlib import Path
from random import Random
from unittest import mock

import numpy as np
from prover_programs import LARGEST_SCALAR, program

import tilecc as tc
from tilecc.compiler import pipeline
from tilecc.compiler.analysis.accesses import bounds_of
from tilecc.compiler.analysis.prover.bounds import Doubts
from tilecc.compiler.analysis.prover.modelling import Models
from tilecc.compiler.analysis.prover.races import find_races
from tilecc.compiler.analysis.prover.smt import Solver
from tilecc.compiler.dialects.module import kernels_of
from tilecc.compiler.driver import Compilation
from tilecc.compiler.frontend import translate
from tilecc.compiler.interpreter import SimulationError, run_lowered
from tilecc.compiler.passes import insert_bounds_checks
from tilecc.jit.bindings import specialize_from_bindings

FAULTS = ("race", "divergence", "deadlock", "bounds")
ESSENTIAL_LOWERING = ("lower-collectives", "flatten-accesses", "allocate-shared")
LAUNCHES = 3
MOST_BLOCKS = 64


def load(source, path):
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.kernel.definition


def simulate(lowered, random, blocks, length, n, m):
    """Gives the first failed device check, if any. Raises what `sim` detects."""
    data = np.array([random.randrange(-1, 5) for _ in range(64)], np.int32)
    arguments = [np.zeros(length, np.int32), np.zeros(64 * blocks, np.int64), data, np.int64(n), np.int64(m)]
    return run_lowered(lowered, arguments, (blocks,))


def doubt_everything(models):
    accesses = [access.op for access in models.exact.accesses]
    return Doubts({op: {bound: {"low", "high"} for bound in bounds_of(op)} for op in accesses})


def compile_unproved(module):
    """With no proof of convergence or race freedom, every bound checked, and no access optimised away."""
    lowering = [step for step in pipeline.SIMT_LOWERING if step.name in ESSENTIAL_LOWERING]
    passes = [step for step in pipeline.VERIFICATION if not step.name.startswith("verify-")]
    with (
        mock.patch.multiple(pipeline, VERIFICATION=passes, TILE_LOWERING=(), SIMT_LOWERING=lowering),
        mock.patch.object(insert_bounds_checks, "_doubts", doubt_everything),
    ):
        return Compilation(module, None, None).lowered


def certain_launch(module):
    """The grid, extent and scalars of the first race that the prover calls certain."""
    (kernel,) = kernels_of(module)
    models = Models.of(kernel)
    model = models.assuming or models.exact
    point = next(race.point for race in find_races(model, Solver()) if race.is_certain)
    launch, (out, _, _, n, m) = model.launch, kernel.body.block.args
    return map(point, (launch.grid[0], launch.extent(out, 0), launch.scalar(n), launch.scalar(m)))


def detected(lowered, random, *launch):
    try:
        simulate(lowered, random, *launch)
    except SimulationError as error:
        if error.kind not in FAULTS:
            raise
        return error
    return None


def random_launch(random):
    scalars = (random.randint(-1, LARGEST_SCALAR) for _ in range(2))
    return random.randint(2, 4), random.choice((70, 1000, 1000)), *scalars


def judge(seed, folder):
    """What became of the kernel with this seed. Raises AssertionError if the prover is wrong."""
    source, random = program(seed), Random(seed)
    definition = load(source, Path(folder) / f"kernel_{seed}.py")
    module, _ = translate(definition, specialize_from_bindings(definition, {}))
    try:
        compilation = Compilation(module, None, None)
    except tc.SafetyError as error:
        return judge_rejection(error, module, random, f"seed {seed}:\n{source}\n{error}")
    for _ in range(LAUNCHES):
        launch = random_launch(random)
        fault = detected(compilation.lowered, random, *launch)
        assert fault is None, f"seed {seed} was accepted, but at {launch}: {fault}\n{source}"
    return "accepted, and ran clean"


def judge_rejection(error, module, random, context):
    if any(diagnostic.code == "E0301" for diagnostic in error.diagnostics):
        blocks, length, *scalars = certain_launch(module)
        if blocks > MOST_BLOCKS or length > 1 << 20:
            return "certain race, in a launch too large to run"
        fault = detected(compile_unproved(module), random, blocks, length, *scalars)
        assert fault is not None and fault.kind == "race", f"no race at {blocks, length, *scalars}; {context}"
        return "certain race, reproduced"
    if error.kind == "bounds":
        fault = simulate(compile_unproved(module), random, 1, 1000, 2, 3)
        assert fault is not None, f"no check failed; {context}"
        return "certainly out of bounds, reproduced"
    return "rejected: " + ("possible race" if error.kind == "race" else error.kind)


def tally(seeds):
    with tempfile.TemporaryDirectory() as folder:
        return Counter(judge(seed, folder) for seed in seeds)


if __name__ == "__main__":
    count, first = map(int, [*sys.argv[1:], 0][:2])
    for outcome, times in tally(range(first, first + count)).most_common():
        print(f"{times:6} {outcome}")
