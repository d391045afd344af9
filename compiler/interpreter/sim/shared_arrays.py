"""Shared arrays that are sized at launch, and those of the cluster's other blocks."""

from dataclasses import replace
from math import prod

import numpy as np

from tilecc.compiler.dialects import memory, simt
from tilecc.compiler.dialects.types import array_of
from tilecc.compiler.interpreter.batch import Lanes
from tilecc.compiler.interpreter.program import Program, Rules
from tilecc.compiler.interpreter.sim.machine import Machine
from tilecc.core.elementwise import Values


def _allocate(op: simt.AllocOp, program: Program) -> None:
    array = array_of(op.result)

    def allocate(machine: Machine, lanes: Lanes, *sizes: Values) -> None:
        if op.result not in machine.regions:
            count = prod(array.static_shape) * prod(int(lanes.take(size)[0]) for size in sizes)
            machine.allocate_sized(op, count * array.dtype.itemsize)

    if op.sizes:
        program.perform(op, allocate, *op.sizes)


def _peer(op: memory.PeerOp, program: Program) -> None:
    def peer(machine: Machine, lanes: Lanes, rank: Values) -> None:
        ranks, size = lanes.take(rank), machine.cluster_size
        if ((ranks < 0) | (ranks >= size)).any():
            raise machine.error("bounds", f"a cluster of {size} blocks has no such rank")
        if op.result not in machine.regions:
            machine.regions[op.result] = replace(
                machine.regions[op.array], hosts=np.zeros(machine.size, np.int64)
            )
        hosts = machine.regions[op.result].hosts
        assert hosts is not None
        hosts[lanes.numbers] = (
            machine.block[lanes.numbers] // size * size + ranks
        ) * machine.launch.lanes_per_block

    program.perform(op, peer, op.rank)


RULES: Rules = {simt.AllocOp: _allocate, memory.PeerOp: _peer}
