"""`tcgen05.mma`, `tcgen05.cp` and their commits. All about an instruction is decoded from its descriptors.

The sums change at once, but for other agents an MMA is over only through the mbarrier of a later commit.
Only MMAs of one kind and shape, onto the same sums, follow each other by themselves. An MMA also follows
its thread's earlier copies, but a copy follows nothing.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from tilecc.compiler.dialects import tensor_memory
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.interpreter.batch import Lanes
from tilecc.compiler.interpreter.collectives import WARP, meet
from tilecc.compiler.interpreter.program import Program, Rules
from tilecc.compiler.interpreter.sim import mbarriers
from tilecc.compiler.interpreter.sim.clocks import join, moment
from tilecc.compiler.interpreter.sim.copies import CHUNK
from tilecc.compiler.interpreter.sim.machine import Machine
from tilecc.compiler.interpreter.sim.matrices import ADDRESS_FIELDS, as_multiplied, chunks
from tilecc.compiler.interpreter.sim.shadow import Effect
from tilecc.compiler.interpreter.sim.spaces import SHARED_BASE
from tilecc.compiler.interpreter.sim.tensor_memory import leaders, located, stream, touch, uniform
from tilecc.compiler.interpreter.tiles import multiply, unpack
from tilecc.core.dtypes import DType, bf16, f4e2m1, f8e4m3, f8e5m2, f8e8m0, f16, f32, i8, i32, u8
from tilecc.core.elementwise import Values

_F8 = {0: f8e4m3, 1: f8e5m2}
_FORMATS = {
    "f16": {0: f16, 1: bf16}, "tf32": {2: f32}, "f8f6f4": _F8, "i8": {0: u8, 1: i8},
    "mxf8f6f4": _F8, "mxf4": {1: u8}, "mxf4nvf4": {1: u8},
}  # fmt: skip
_SCALES_PER_ROW = {"mxf8f6f4": 1, "mxf4": 2, "mxf4nvf4": 4}
_SWIZZLE_WIDTHS = {0: CHUNK, 2: 128, 4: 64, 6: 32}
_MODELLED, _SCALE_FIELDS = 0x1F7F9FB0, 1 << 23 | 3 << 29
"""The other fields ask for sparsity, saturation, negation or shifts, or are reserved."""


class _Side(NamedTuple):
    size: int
    dtype: DType
    is_transposed: bool
    scale_byte: int


def _decode(kind: str, bits: int) -> tuple[_Side, _Side] | None:
    """None if the ISA has no such instruction, or it is not modelled."""
    rows, columns, per_row = (bits >> 24 & 31) << 4, (bits >> 17 & 63) << 3, _SCALES_PER_ROW.get(kind, 0)
    if per_row:
        is_valid = (
            rows == 128 and bits >> 23 & 1 and not (bits >> 4 & 3) % per_row + (bits >> 29 & 3) % per_row
        )
    else:
        is_valid = rows in (64, 128) and bits >> 4 & 3 == (2 if kind == "i8" else 1)
    if not is_valid or bits & ~(_MODELLED | _SCALE_FIELDS * bool(per_row)):
        return None
    formats = [_FORMATS[kind].get(bits >> shift & 7) for shift in (7, 10)]
    (a, b), transposes = formats, bits >> 15 & 3
    if not a or not b or columns not in range(rows // 8, 257, rows // 8) or (transposes and kind != "f16"):
        return None
    return _Side(rows, a, bool(transposes & 1), bits >> 29 & 3), _Side(
        columns, b, transposes > 1, bits >> 4 & 3
    )


def _shared_matrix(
    machine: Machine, leader: int, agent: int, side: _Side, descriptor: int, depth: int = 2
) -> Values:
    """`depth` counts the chunks of each row, unless the matrix is transposed."""
    width = _SWIZZLE_WIDTHS.get(descriptor >> 61)
    if not width or descriptor & ~(ADDRESS_FIELDS | 7 << 61) != 1 << 46:
        raise machine.error("protocol", f"{descriptor:#x} is no descriptor of shared memory for `tcgen05`")
    offsets = chunks(descriptor, width, side.size, side.is_transposed) - SHARED_BASE
    offsets = offsets if side.is_transposed else offsets[:, :depth]
    one = np.full(offsets.size, leader)
    addresses = machine.access(Effect.READ, machine.window, one, offsets.ravel(), CHUNK, agent)
    found = machine.shared.load(addresses, CHUNK, side.dtype.numpy).reshape(len(offsets), -1)
    return found.T if side.is_transposed else found


def _rows(count: int, columns: int) -> tuple[Values, Values]:
    """With 64 rows, each warp's lanes hold 16."""
    row, column = np.indices((count, columns))
    return (row if count == 128 else row // 16 * WARP + row % 16), column


def _scaled(
    machine: Machine, values: Values, side: _Side, per_row: int, read: Callable[..., Values]
) -> Values:
    row, quarter = np.indices((side.size, 4))
    cells = read(quarter * WARP + row % WARP, row // WARP, np.uint8)[:, :, side.scale_byte :][:, :, :per_row]
    if (cells != cells[:, :1]).any():
        raise machine.error("protocol", "the four quarters of tensor memory hold different scales")
    numbers = unpack(values, f4e2m1, 1) if side.dtype is u8 else values
    scales = cells[:, 0].view(f8e8m0.numpy).astype(np.float64).repeat(numbers.shape[1] // per_row, 1)
    return np.asarray(numbers.astype(np.float64) * scales)


def _run(
    machine: Machine, op: tensor_memory.MmaOp, leader: int, given: dict[Any, list[int]], at: int
) -> None:
    kind, bits, place = op.kind.data, op.instructions.data[at], given[op.places][at]
    if (sides := _decode(kind, bits)) is None:
        raise machine.error("protocol", f"{bits:#x} describes no instruction of the kind `{kind}`")
    pipeline = given[op.sums][0] + place, tensor_memory.KINDS.index(kind), *(side.size for side in sides)
    agent, space = stream(machine, leader, *pipeline), machine.tensor_memory.space
    machine.committed_streams.setdefault(leader, set()).add(agent)

    def reach(effect: Effect, memory: Any, offset: int, lanes: Values, columns: Values) -> Values:
        cells = located(machine, memory, given[memory][0], offset, lanes, columns)
        return touch(machine, effect, leader, agent, *cells, [agent, stream(machine, leader, "copies")])

    def reader(memory: Any, offset: int) -> Callable[..., Values]:
        return lambda lanes, columns, dtype: space.load(
            reach(Effect.READ, memory, offset, lanes, columns), 4, dtype
        )

    left, right = sides
    if op.left is None:
        a = _shared_matrix(machine, leader, agent, left, given[op.a][at])
    else:
        a = reader(op.left, given[op.a][at])(*_rows(left.size, 8), left.dtype.numpy).reshape(left.size, -1)
    a, b = map(as_multiplied, (a, _shared_matrix(machine, leader, agent, right, given[op.b][at])))
    if op.scales:
        places = given[op.scale_places][at :: len(op.instructions.data)]
        a, b = (
            _scaled(machine, values, side, _SCALES_PER_ROW[kind], reader(op.scales, offset))
            for values, side, offset in zip((a, b), sides, places, strict=True)
        )
    dtype, cells = (i32 if kind == "i8" else f32).numpy, _rows(left.size, right.size)
    sums = multiply(a, b.T).astype(dtype)
    if op.adds.data[at]:
        sums += reader(op.sums, place)(*cells, dtype)[:, :, 0]
    space.store(reach(Effect.WRITE, op.sums, place, *cells), 4, sums)


def _mma(op: tensor_memory.MmaOp, program: Program) -> None:
    def mma(machine: Machine, lanes: Lanes, *operands: Values) -> None:
        for leader in leaders(lanes):
            given = {
                name: uniform(machine, leader, each) for name, each in zip(op.operands, operands, strict=True)
            }
            for at in range(len(op.instructions.data)):
                _run(machine, op, leader, given, at)

    meet(op, program, Scope.WARP)
    program.perform(op, mma, *op.operands)


def _copy(op: tensor_memory.CopyOp, program: Program) -> None:
    """Row r of the source goes to lane r of each quarter, four bytes to a column."""
    rows, cells = _Side(WARP, i32, False, 0), np.indices((4 * WARP, CHUNK // 4))

    def copy(machine: Machine, lanes: Lanes, *operands: Values) -> None:
        for leader in leaders(lanes):
            (first,), places, sources = (uniform(machine, leader, each) for each in operands)
            agent = stream(machine, leader, "copies")
            machine.committed_streams.setdefault(leader, set()).add(agent)
            for place, source in zip(places, sources, strict=True):
                words = _shared_matrix(machine, leader, agent, rows, source, depth=1)
                target = located(machine, op.memory, first, place, *cells)
                addresses = touch(machine, Effect.WRITE, leader, agent, *target, follows=())
                machine.tensor_memory.space.store(addresses, 4, np.tile(words, (4, 1)))

    meet(op, program, Scope.WARP)
    program.perform(op, copy, op.memory, op.places, op.sources)


def _commit(op: tensor_memory.CommitOp, program: Program) -> None:
    def commit(machine: Machine, lanes: Lanes, offset: Values) -> None:
        for leader in leaders(lanes):
            one, now = np.array([leader]), machine.tick()
            over = (moment(agent, now) for agent in machine.committed_streams.get(leader, ()))
            clock = reduce(join, over, machine.clocks.release(one, now))
            for barrier, _ in mbarriers.find(
                machine, op.barriers, one, np.array(uniform(machine, leader, offset)), one
            ):
                barrier.signal(machine, clock, 1, 0)

    meet(op, program, Scope.WARP)
    program.perform(op, commit, op.offset)


RULES: Rules = {tensor_memory.MmaOp: _mma, tensor_memory.CopyOp: _copy, tensor_memory.CommitOp: _commit}
