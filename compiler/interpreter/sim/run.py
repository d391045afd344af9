"""A launch on `sim`: its hardware grid, and the test for reads of unwritten memory."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from math import prod
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.attributes import Settings
from tilecc.compiler.dialects.dispatch import without_choices
from tilecc.compiler.dialects.module import kernels_of
from tilecc.compiler.interpreter import collectives, common
from tilecc.compiler.interpreter.batch import LaunchState, RanTooLong, run_batches
from tilecc.compiler.interpreter.errors import SimulationError, place
from tilecc.compiler.interpreter.program import Program, Rules
from tilecc.compiler.interpreter.sim import (
    accesses,
    barriers,
    copies,
    instructions,
    matrices,
    mbarriers,
    observations,
    shared_arrays,
    tensor_memory,
    tensor_products,
)
from tilecc.compiler.interpreter.sim.machine import Machine, Simulation, Watcher
from tilecc.compiler.interpreter.sim.spaces import global_region
from tilecc.compiler.interpreter.sim.survey import Survey
from tilecc.core.manifest import Fault

_MOST_LANES = 1 << 12
_RESIDENT_CLUSTERS = 3
_OTHER_FILLERS = (0xFF, 0x5A)
"""Read as a float, a signed or an unsigned integer, one or the other is NaN, negative and large."""

_RULES: Rules = {
    kind: rule
    for part in (
        common,
        collectives,
        accesses,
        barriers,
        mbarriers,
        copies,
        matrices,
        instructions,
        observations,
        shared_arrays,
        tensor_memory,
        tensor_products,
    )
    for kind, rule in part.RULES.items()
}


@lru_cache(maxsize=256)
def _translate(kernel: tc.KernelOp) -> tuple[Program, Survey]:
    return Program(kernel, _RULES), Survey(kernel)


def _hardware_grid(settings: Settings, grid: tuple[int, ...]) -> tuple[int, ...]:
    """A persistent kernel gets so few blocks that each takes several tiles."""
    if settings.schedule == "direct":
        return grid
    if settings.schedule == "linear":
        return (prod(grid) * settings.cluster,)
    return (min(-(-prod(grid) // (2 * settings.cluster)), _RESIDENT_CLUSTERS) * settings.cluster,)


def run_lowered(
    module: ModuleOp,
    arguments: Sequence[Any],
    grid: tuple[int, ...],
    watcher: Watcher | None = None,
) -> Fault | None:
    """Runs the module's kernel on NumPy arrays, in place. Gives the first check that failed, and raises
    `SimulationError` for a race, divergence, deadlock, bad address or use of unwritten memory."""
    (kernel,) = map(without_choices, kernels_of(module))
    program, survey = _translate(kernel)
    settings = kernel.settings
    given: dict[SSAValue, Any] = dict(zip(kernel.body.block.args, arguments, strict=True))
    blocks = _hardware_grid(settings, grid)
    if prod(blocks) % settings.cluster:
        raise SimulationError(
            "protocol", f"{blocks} blocks are not whole clusters of {settings.cluster}", kernel
        )
    launch = LaunchState(kernel, given, grid, blocks, settings.block, program.lanes_for(settings.block))
    outputs = [given[array] for array in survey.arrays if array in survey.written]
    saved = [(output, output.copy()) for output in outputs] if survey.allocations else []
    try:
        simulation = _simulate(launch, filler=0, watcher=watcher)
    finally:
        sys.stdout.write("".join(launch.output))
    if simulation.unwritten_reads and _depends_on_filler(launch, saved):
        reads = [f"  {what} ({place(op)})" for op, what in simulation.unwritten_reads.items()]
        title = "uninitialised read: the result depends on memory that nothing wrote"
        raise SimulationError("uninitialised", "\n".join([title, *reads]), *simulation.unwritten_reads)
    return launch.fault


def _simulate(launch: LaunchState, filler: int, watcher: Watcher | None = None) -> Simulation:
    program, survey = _translate(launch.kernel)
    names = launch.kernel.settings.parameters
    regions: dict[Any, Any] = {
        array: global_region(names[array.index], launch.arguments[array], array in survey.may_race)
        for array in survey.arrays
    }
    simulation = Simulation(launch, survey, regions, filler, watcher)
    run_batches(program.batches(launch, lambda blocks: Machine(simulation, blocks), _MOST_LANES))
    return simulation


def _depends_on_filler(first: LaunchState, saved: list[tuple[Any, Any]]) -> bool:
    """A kernel may read an unwritten element and discard it. Whether it did shows by running it again with
    other bytes there."""

    def outcome(launch: LaunchState) -> object:
        return launch.fault, launch.output, [output.tobytes() for output, _ in saved]

    expected = outcome(first)
    for filler in _OTHER_FILLERS:
        for output, before in saved:
            output[...] = before
        again = replace(
            first, fault=None, output=[], segments_run=0, segment_limit=100 + 4 * first.segments_run
        )
        try:
            _simulate(again, filler)
        except (RanTooLong, SimulationError):
            return True
        if outcome(again) != expected:
            return True
    return False
