"""Holds the prover against the `sim` device, which finds races by running and shares no code with it.

    python tests/prover_fuzz.py COUNT [FIRST_SEED [CLAIMS_EVERY]]

Negative seeds give kernels with lane groups, clusters, grid barriers and tiles.

Every kernel is run, even if it was rejected, and by default with the prover's claims checked, which takes
most of the time. An accepted kernel must run clean.
A race called certain must happen in the launch that the prover names, and an index called certainly
out of bounds must fail its check.
"""

import os
import re
import runpy
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from math import prod
from pathlib import Path
from random import Random
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import numpy as np
from prover_data_programs import data_arguments, data_program
from prover_idiom_programs import idiom_program
from prover_programs import simt_program
from prover_scope_programs import scope_program
from prover_tile_programs import tile_program
from prover_view_programs import chosen_arguments, view_program

import tilecc as tc
from tilecc.compiler import pipeline
from tilecc.compiler.analysis.participants import block_wide_ops, holds_tiles
from tilecc.compiler.analysis.prover.reports import findings as reports
from tilecc.compiler.interpreter import SimulationError
from tilecc.compiler.passes.verification import insert_bounds_checks

SETTINGS = {"TILECC_DEVICE": "sim", "TILECC_CACHE_MB": "0"}
ESSENTIAL_LOWERING = ("flatten-accesses", "allocate-shared")
LAUNCHES = 4
MOST_BLOCKS = 64
SPECIAL_FLOATS = (0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1e-45, 0.5, 3e38)


def program(seed):
    if seed < 0:
        return scope_program(seed)
    if seed % 10 == 7:
        return view_program(seed)
    if seed % 10 in (1, 6):
        return idiom_program(seed)
    if seed % 10 in (2, 8):
        return data_program(seed)
    return tile_program(seed) if seed % 5 == 4 else simt_program(seed)


class LaunchInputs(NamedTuple):
    grid: tuple[int, ...]
    length: int
    n: int
    raw: int
    data_lengths: tuple[int, ...] = ()
    """Of an `Offsets` and a `Distinct`, if the kernel takes them and they matter."""


class Findings:
    """What the prover finds wrong with a kernel, which is compiled all the same."""

    def __init__(self):
        self.kinds = set()
        self.certain_race = None
        self.races_with_a_tile = False
        """In a SIMT kernel. The language does not say which thread takes each element, but a layout does."""
        self.assumes_for_bounds = False

    @contextmanager
    def collected(self):
        forgiven = ("verify-last-blocks", "verify-convergence", "verify-races")
        passes = [self._forgiving(step) if step.name in forgiven else step for step in pipeline.VERIFICATION]
        lowerings = {name: getattr(pipeline, name) for name in ("TILE_LOWERING", "SIMT_LOWERING")}
        with (
            mock.patch.multiple(pipeline, VERIFICATION=passes, **lowerings),
            mock.patch.object(reports, "race_report", self._race_report),
            mock.patch.object(insert_bounds_checks, "find_overruns", self._find_overruns),
            mock.patch.object(insert_bounds_checks, "note", self._note_assumption),
        ):
            yield

    def _note(self, kind):
        self.kinds.add(kind)
        # No access may be optimised away.
        pipeline.SIMT_LOWERING = [step for step in pipeline.SIMT_LOWERING if step.name in ESSENTIAL_LOWERING]
        pipeline.TILE_LOWERING = [
            SimpleNamespace(name=step.name, applies_to=holds_tiles, apply=step.apply)
            if step.name == "simplify"
            else step
            for step in pipeline.TILE_LOWERING
        ]

    def _forgiving(self, step):
        def apply(context, module):
            try:
                step.apply(context, module)
            except tc.SafetyError as error:
                self._note(error.kind)

        return SimpleNamespace(name=step.name, applies_to=step.applies_to, apply=apply)

    def _race_report(self, race, model, real=reports.race_report):
        report, launch = real(race, model), model.launch
        if report.code == "E0301" and self.certain_race is None:
            out, _, _, _, *data, n, raw, _ = launch.kernel.body.block.args
            sizes = map(race.point, (launch.extent(out, 0), launch.scalar(n), launch.scalar(raw)))
            lengths = tuple(race.point(launch.extent(array, 0)) for array in data[:2])
            self.certain_race = LaunchInputs(tuple(map(race.point, launch.grid)), *sizes, lengths)
            self.races_with_a_tile = not {race.first.op, race.second.op}.isdisjoint(
                block_wide_ops(launch.kernel)
            )
        return report

    def _note_assumption(self, note):
        self.assumes_for_bounds |= note.code == "N0401"

    def _find_overruns(self, model, doubts, real=insert_bounds_checks.find_overruns):
        if real(model, doubts):
            self._note("bounds")
        return []


class Trial:
    def __init__(self, seed, folder):
        self.program, self.random = program(seed), Random(seed)
        self.context = f"seed {seed}:\n{self.program.source}"
        path = Path(folder) / f"kernel_{seed}.py"
        path.write_text(self.program.source)
        self.kernel = runpy.run_path(str(path))["kernel"]

    def integer(self, name, dtype):
        low, high = dtype.limits
        if name in self.program.small or self.random.random() < 0.4:
            return self.random.randint(max(low, -1), 5)
        middling = self.random.randint(6, 1 << self.random.randint(3, dtype.bits - 1))
        edges = low, low + 1, high, high - 1, high - 7, 101, 2**31 - 2, 2**62, -middling, *[middling] * 6
        return min(max(self.random.choice(edges), low), high)

    def floats(self):
        """Inexact ones; zeros of both signs; or either with some special ones among them."""
        random = self.random
        plain = random.choice((lambda: random.uniform(-1, 1), lambda: random.choice((0.0, -0.0))))
        rate = random.choice((0, 0, 0.05, 0.5))
        return np.float32(
            [random.choice(SPECIAL_FLOATS) if random.random() < rate else plain() for _ in range(64)]
        )

    def random_launch(self):
        grid = (
            self.random.randint(2, 3) * self.program.cluster,
            *[self.random.randint(1, 2)] * (self.program.grid_rank - 1),
        )
        scalars = self.integer("n", tc.i64), self.integer("raw", getattr(tc, self.program.raw_type))
        return LaunchInputs(grid, self.random.choice((71, 1001, 1001)), *scalars)

    def run(self, launch):
        """The kind of fault that the launch meets, if any. A false claim is an AssertionError."""
        data = np.int32([self.random.randrange(-1, 5) for _ in range(64)])
        arrays = (
            np.zeros(launch.length, np.int32),
            np.zeros(64 * prod(launch.grid), np.int64),
            data,
            self.floats(),
            *data_arguments(self.kernel, self.random, launch.data_lengths),
            *chosen_arguments(self.kernel, self.random),
        )
        kernel = self.kernel[launch.grid] if self.program.grid_rank else self.kernel
        try:
            kernel(*arrays, launch.n, launch.raw, self.random.choice((0.1, -1.7, 0.0, np.nan, 1.0))).sync()
        except tc.ContractError as error:
            assert re.search("cannot (overflow|wrap around)", str(error)), f"{error}; {self.context}"
            return "refused"
        except SimulationError as error:
            assert error.kind in ("race", "divergence", "deadlock"), f"at {launch}: {error}; {self.context}"
            return error.kind
        except tc.KernelError:
            return "failed check"
        return None


def judge(seed, folder):
    """What became of the kernel with this seed. Raises AssertionError if the prover is wrong."""
    trial, findings = Trial(seed, folder), Findings()

    def run(launch):
        fault = trial.run(launch)
        is_expected = fault in (None, "refused", "failed check") or findings.kinds - {"bounds"}
        assert is_expected, f"the prover missed a {fault} at {launch}; {trial.context}"
        return fault

    with findings.collected():
        try:
            for _ in range(LAUNCHES):
                run(trial.random_launch())
        except tc.CompileError as error:
            # An index that is meant to leave a tile at run time has come out as a constant.
            assert re.match(r"index \d+ is outside an axis", error.diagnostics[0].message), (
                f"{error}; {trial.context}"
            )
            return "rejected: a constant index outside a tile"
        if not findings.kinds:
            return "accepted, and ran clean"
        if "divergence" not in findings.kinds and (launch := findings.certain_race):
            if prod(launch.grid) > MOST_BLOCKS or max(launch.length, *launch.data_lengths, 0) > 1 << 20:
                return "certain race, in a launch too large to run"
            # Past the race, where a real compile ends, the proof of bounds may have assumed more.
            if (fault := run(launch)) == "refused" and findings.assumes_for_bounds:
                return "certain race, in a launch that the proof of bounds rules out"
            if fault != "race" and findings.races_with_a_tile:
                return "certain race with a tile, which this layout hides"
            assert fault == "race", f"no race at {launch}; {trial.context}"
            return "certain race, reproduced"
        if findings.kinds == {"bounds"}:
            faults = (
                run(LaunchInputs((trial.program.cluster,), 1001, *scalars)) for scalars in ((2, 3), (3, 2))
            )
            assert "failed check" in faults, f"no check failed; {trial.context}"
            return "certainly out of bounds, reproduced"
    return "rejected: " + min(findings.kinds - {"bounds"}).replace("race", "possible race")


def tally(seeds, claims_every=1):
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in seeds:
            with mock.patch.dict(
                os.environ, SETTINGS, TILECC_CHECK_CLAIMS=str(int(seed % claims_every == 0))
            ):
                outcomes[judge(seed, folder)] += 1
    return outcomes


if __name__ == "__main__":
    count, first, claims_every = map(int, [*sys.argv[1:], *[0, 1][len(sys.argv) - 2 :]])
    start = time.process_time()
    for outcome, times in tally(range(first, first + count), claims_every).most_common():
        print(f"{times:6} {outcome}")
    print(f"{count / (time.process_time() - start):.1f} programs a second")
