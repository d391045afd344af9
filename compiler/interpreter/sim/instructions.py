"""The instructions that take only constants."""

from collections.abc import Callable
from typing import Any

from tilecc.compiler.dialects import hardware
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.interpreter.collectives import meet
from tilecc.compiler.interpreter.program import Program, Rules
from tilecc.compiler.interpreter.sim import barriers, copies, mbarriers

_ACTIONS: dict[str, Callable[..., Any]] = {
    "fence_async_shared": lambda machine, lanes: machine.clocks.fence_proxy(lanes, machine.now),
    "fence_mbarrier_init": mbarriers.fence_initialisations,
    "copy_commit": lambda machine, lanes: machine.groups["copy"].commit(lanes, machine.now),
    "copy_wait": copies.wait_for_copies,
    "bulk_commit": lambda machine, lanes: machine.groups["bulk"].commit(lanes, machine.now),
    "bulk_wait_read": lambda machine, lanes, count: copies.wait_for_stores(machine, lanes, count, ("reads",)),
    "bulk_wait": lambda machine, lanes, count: copies.wait_for_stores(
        machine, lanes, count, ("reads", "writes")
    ),
}
# Launches run one at a time here, and only shared memory has proxies.
_WITHOUT_EFFECT = ("wait_for_previous_grid", "launch_next_grid", "fence_async_global", "keep_order")


def _instruction(op: hardware.InstructionOp, program: Program) -> None:
    kind, constants = op.kind.data, op.constants.data
    if kind == "barrier_arrive":
        barriers.named_barrier(op, program, constants[0], constants[1], waits=False)
    elif kind == "cluster_barrier":
        barriers.relaxed_cluster_barrier(op, program)
    elif kind in ("grow_registers", "shrink_registers"):
        meet(op, program, Scope.WARP_GROUP)
    elif kind not in _WITHOUT_EFFECT:
        action = _ACTIONS[kind]
        program.perform(op, lambda machine, lanes: action(machine, lanes.numbers, *constants))


RULES: Rules = {hardware.InstructionOp: _instruction}
