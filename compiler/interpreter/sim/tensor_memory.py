"""Tensor memory, and the loads and stores that reach it.

Each warp's `tcgen05` instructions are agents of their own. Other threads learn of them only through a fence
before a synchronisation, or a commit. The instructions themselves know only what their warp knew at its last
fence after one, which a second set of clocks keeps.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilecc.compiler.dialects import tensor_memory
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.dialects.tensor_memory import COLUMNS, columns_of
from tilecc.compiler.dialects.types import dtype_of, shape_of
from tilecc.compiler.interpreter.batch import Lanes
from tilecc.compiler.interpreter.collectives import WARP, meet
from tilecc.compiler.interpreter.program import Program, Rules
from tilecc.compiler.interpreter.sim.accesses import registers
from tilecc.compiler.interpreter.sim.machine import Machine
from tilecc.compiler.interpreter.sim.shadow import Effect
from tilecc.core.elementwise import Values


def leaders(lanes: Lanes) -> list[int]:
    """The first lane of each warp."""
    found: list[int] = lanes.numbers[::WARP].tolist()
    return found


def uniform(machine: Machine, leader: int, value: Values) -> list[int]:
    """A scalar or a fragment on which the warp's lanes agree."""
    held = registers(value[leader : leader + WARP] if len(value) > 1 else value)
    if (held != held[0]).any():
        raise machine.error("protocol", "the lanes of a warp give `tcgen05` different operands")
    found: list[int] = held[0].tolist()
    return found


def stream(machine: Machine, leader: int, *key: int | str) -> int:
    return machine.clocks.column(("tensor", int(machine.clocks.own[leader]), *key))


def touch(
    machine: Machine,
    effect: Effect,
    leader: int,
    agent: int,
    lanes: Values,
    columns: Values,
    follows: Sequence[int],
) -> Values:
    """Gives the cells' addresses. The earlier accesses of the agents that it `follows` come first."""
    held = machine.reservations.get(int(machine.block[leader]), range(0))
    if not (
        held.start <= columns.min() and columns.max() < held.stop and 0 <= lanes.min() <= lanes.max() < 128
    ):
        raise machine.error(
            "bounds", f"out of bounds: {machine.who(leader)} has not reserved this tensor memory"
        )
    one, offsets = np.array([leader]), 4 * (lanes * COLUMNS + columns)
    with machine.tensor_clocks.following(one, follows, machine.now):
        found = machine.access(
            effect, machine.tensor_memory, one.repeat(offsets.size), offsets.ravel(), 4, agent
        )
    return found.reshape(offsets.shape)


def located(
    machine: Machine, memory: Any, first: int, offset: int, lanes: Values, columns: Values
) -> tuple[Values, Values]:
    """The lanes and columns at these distances from an offset into some columns, which start at `first`."""
    within = (offset & 0xFFFF) + columns
    if within.max() >= columns_of(memory):
        raise machine.error("bounds", f"out of bounds: column {within.max()} of {columns_of(memory)}")
    return (offset >> 16) + lanes, first + within


def _pattern(op: tensor_memory.Transfer) -> tuple[Values, Values]:
    """The lane and the column of each [thread, register], from an instruction's address."""
    thread, word = np.indices((WARP, op.words))
    if op.pattern.data == "32x32b":
        return thread, word
    if op.pattern.data == "16x128b":
        return thread // 4 + word % 2 * 8, word // 2 * 4 + thread % 4
    return thread // 4 + word // 2 % 2 * 8, word // 4 * 8 + thread % 4 * 2 + word % 2


def _transfer(
    machine: Machine, op: tensor_memory.Transfer, leader: int, first: Values, offsets: Values
) -> Values:
    """The addresses of the warp's [thread, register]."""
    (start,), quarter = uniform(machine, leader, first), leader % machine.launch.lanes_per_block // WARP % 4
    parts = [
        located(machine, op.memory, start, at, *_pattern(op)) for at in uniform(machine, leader, offsets)
    ]
    lanes, columns = (np.concatenate(side, axis=1) for side in zip(*parts, strict=True))
    if (lanes // WARP != quarter).any():
        raise machine.error(
            "bounds", f"out of bounds: {machine.who(leader)} reaches into another warp's lanes"
        )
    effect = Effect.READ if isinstance(op, tensor_memory.LoadOp) else Effect.WRITE
    agent = stream(machine, leader)
    addresses = touch(machine, effect, leader, agent, lanes, columns, [agent])
    machine.tensor_clocks.complete(np.array([leader]), np.array([agent]), np.array([machine.now]))
    return addresses


def _load(op: tensor_memory.LoadOp, program: Program) -> None:
    dtype, shape = dtype_of(op.result).numpy, shape_of(op.result)

    def load(machine: Machine, lanes: Lanes, *place: Values) -> Values:
        addresses = np.concatenate([_transfer(machine, op, leader, *place) for leader in leaders(lanes)])
        return lanes.spread(
            machine.tensor_memory.space.load(addresses, 4, dtype).reshape(lanes.count, *shape)
        )

    meet(op, program, Scope.WARP)
    program.perform(op, load, op.memory, op.offsets)


def _store(op: tensor_memory.StoreOp, program: Program) -> None:
    def store(machine: Machine, lanes: Lanes, first: Values, offsets: Values, value: Values) -> None:
        addresses = np.concatenate(
            [_transfer(machine, op, leader, first, offsets) for leader in leaders(lanes)]
        )
        machine.tensor_memory.space.store(addresses, 4, lanes.take(value))

    meet(op, program, Scope.WARP)
    program.perform(op, store, op.memory, op.offsets, op.value)


def _fence(op: tensor_memory.FenceOp, program: Program) -> None:
    def fence(machine: Machine, lanes: Lanes) -> None:
        if op.side.data == "after":
            machine.tensor_clocks.learn(machine.clocks, lanes.numbers[::WARP])
        else:
            agents = np.repeat([stream(machine, leader) for leader in leaders(lanes)], WARP)
            machine.clocks.complete(lanes.numbers, agents, np.full(lanes.count, machine.now))

    meet(op, program, Scope.WARP)
    program.perform(op, fence)


def _reserve(op: tensor_memory.ReserveOp, program: Program) -> None:
    def reserve(machine: Machine, lanes: Lanes) -> None:
        # The last columns, so that a forgotten base shows.
        held, mailbox = range(COLUMNS - op.columns.data, COLUMNS), machine.regions[op.mailbox]
        for leader in leaders(lanes):
            if (block := int(machine.block[leader])) in machine.reservations:
                raise machine.error("protocol", f"{machine.who(leader)} reserves tensor memory a second time")
            place = machine.access(Effect.WRITE, mailbox, np.array([leader]), np.zeros(1, np.int64), 4)
            mailbox.space.store(place, 4, np.array([held.start], np.int32))
            machine.reservations[block] = held

    meet(op, program, Scope.WARP)
    program.perform(op, reserve)


def _free(op: tensor_memory.FreeOp, program: Program) -> None:
    def free(machine: Machine, lanes: Lanes, base: Values) -> None:
        for leader in leaders(lanes):
            (first,), block = uniform(machine, leader, base), int(machine.block[leader])
            if machine.reservations.get(block) != range(first, first + op.columns.data):
                raise machine.error(
                    "protocol", f"{machine.who(leader)} frees columns that it has not reserved"
                )
            rows, columns = np.indices((128, op.columns.data))
            agent = stream(machine, leader)
            touch(machine, Effect.WRITE, leader, agent, rows, first + columns, [agent])
            del machine.reservations[block]

    meet(op, program, Scope.WARP)
    program.perform(op, free, op.base)


def _columns(op: tensor_memory.ColumnsOp, program: Program) -> None:
    assert op.offset is not None
    offset = op.offset.data
    program.compute(op, lambda base: base + offset, op.base)


RULES: Rules = {
    tensor_memory.ReserveOp: _reserve,
    tensor_memory.FreeOp: _free,
    tensor_memory.ColumnsOp: _columns,
    tensor_memory.LoadOp: _load,
    tensor_memory.StoreOp: _store,
    tensor_memory.FenceOp: _fence,
}
