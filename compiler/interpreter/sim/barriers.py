"""Barriers that the threads of a scope reach at one op, and those reached from different places."""

from dataclasses import dataclass, field

import numpy as np
from xdsl.ir import Operation

from tilecc.compiler.dialects import simt
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.interpreter.batch import Lanes
from tilecc.compiler.interpreter.collectives import WARP, lanes_in, meet
from tilecc.compiler.interpreter.grouping import grouped
from tilecc.compiler.interpreter.program import Program, Rules
from tilecc.compiler.interpreter.sim.clocks import NOTHING, join
from tilecc.compiler.interpreter.sim.machine import Machine
from tilecc.compiler.interpreter.sim.mbarriers import fenced_initialisations
from tilecc.core.elementwise import Values


def _synchronise(op: simt.JointOp, program: Program) -> None:
    scope = op.participants

    def synchronise(machine: Machine, lanes: Lanes) -> None:
        # Clocks reach across one cluster, so those of a grid meet there, and then learn of all the others.
        size = lanes_in(max(scope, Scope.CLUSTER), machine)
        members = np.flatnonzero(machine.everyone.mask[:size])
        groups = (np.flatnonzero(lanes.mask[::size]) * size)[:, None] + members
        if machine.simulation.survey.has_collectives:
            machine.collective_clocks.meet(groups, machine.now)
        if "collective" in op.attributes:
            return
        machine.clocks.meet(groups, machine.now)
        if scope is Scope.GRID:
            machine.clocks.all_met_at = machine.now
        # Where nothing is in flight, a barrier of all who share a memory lets its shadow forget.
        if lanes.count == machine.everyone.count and machine.simulation.survey.is_synchronous:
            for space in machine.spaces_within(scope):
                if space.shadow:
                    space.shadow.settle(machine.now)

    meet(op, program, scope)
    program.perform(op, synchronise)


@dataclass
class _Counted:
    """A barrier that threads reach from different places."""

    expected: int = 0
    arrived: list[Values] = field(default_factory=list)
    waiting: list[Values] = field(default_factory=list)
    clock: Values = field(default_factory=lambda: NOTHING)

    def arrive(self, lanes: Values, clock: Values, waits: bool = True) -> None:
        self.arrived.append(lanes)
        if waits:
            self.waiting.append(lanes)
        self.clock = join(self.clock, clock)

    def complete(self, machine: Machine) -> None:
        if self.waiting:
            lanes = np.concatenate(self.waiting)
            machine.clocks.acquire(lanes, self.clock)
            machine.released[lanes] = True


def _take_released(machine: Machine, lanes: Lanes) -> Values:
    passing: Values = machine.released & lanes.mask
    machine.released ^= passing
    return passing


def named_barrier(op: Operation, program: Program, number: int, count: int, waits: bool) -> None:
    def arrive(machine: Machine, lanes: Lanes) -> None:
        if not 0 <= number < 16 or count % WARP:
            raise machine.error("protocol", f"there is no barrier {number} of {count} threads")
        for _, members in grouped(lanes.numbers // WARP):
            warp = lanes.numbers[members]
            key = "named", int(machine.block[warp[0]]), number
            barrier = machine.barriers.setdefault(key, _Counted(count))
            if barrier.expected != count or any(other[0] == warp[0] for other in barrier.arrived):
                message = f"{machine.who(warp[0])} arrives at barrier {number} twice, or with another count"
                raise machine.error("protocol", message)
            barrier.arrive(warp, machine.clocks.release(warp, machine.now), waits)
            if len(barrier.arrived) * WARP == count:
                machine.barriers.pop(key).complete(machine)

    meet(op, program, Scope.WARP)
    program.perform(op, arrive)
    if waits:
        program.gate(op, _take_released)


def relaxed_cluster_barrier(op: Operation, program: Program) -> None:
    """It orders no data: only the mbarrier initialisations that were fenced. As on the hardware, threads that
    have exited are not waited for."""

    def arrive(machine: Machine, lanes: Lanes) -> None:
        for cluster, members in grouped(machine.clocks.cluster[lanes.numbers]):
            barrier = machine.barriers.setdefault(("cluster", cluster), _Counted())
            own = lanes.numbers[members]
            barrier.arrive(own, fenced_initialisations(machine, own))

    def wait(machine: Machine, lanes: Lanes) -> Values:
        for cluster in np.unique(machine.clocks.cluster[lanes.numbers]).tolist():
            barrier = machine.barriers.get(("cluster", cluster))
            alive = machine.alive & (machine.clocks.cluster == cluster)
            if barrier and sum(map(len, barrier.arrived)) == alive.sum():
                machine.barriers.pop(("cluster", cluster)).complete(machine)
        return _take_released(machine, lanes)

    program.perform(op, arrive)
    program.gate(op, wait)


def _barrier(op: simt.BarrierOp, program: Program) -> None:
    if op.group is None:
        _synchronise(op, program)
    else:
        number, count = op.group.data
        named_barrier(op, program, number, count, waits=True)


RULES: Rules = {
    simt.BarrierOp: _barrier,
    simt.WarpBarrierOp: _synchronise,
}
