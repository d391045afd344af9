"""Tensor-core instructions, and the ones that move their fragments.

In the reshapes below, lane `4 * g + t` of a warp is `(g, t)`: every fragment gives it rows `g` and `g + 8`,
and the `t`th 32-bit word of each 16 bytes along the row.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from tilecc.compiler.dialects import hardware
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.dialects.types import dtype_of, shape_of, size_of
from tilecc.compiler.interpreter.batch import Lanes
from tilecc.compiler.interpreter.collectives import WARP, meet
from tilecc.compiler.interpreter.program import Program, Rules
from tilecc.compiler.interpreter.sim.accesses import registers
from tilecc.compiler.interpreter.sim.copies import CHUNK
from tilecc.compiler.interpreter.sim.machine import Machine
from tilecc.compiler.interpreter.sim.shadow import Effect
from tilecc.compiler.interpreter.sim.spaces import SHARED_BASE, swizzled
from tilecc.compiler.interpreter.tiles import multiply
from tilecc.core.dtypes import DTYPES, u64
from tilecc.core.elementwise import Values

_SWIZZLE_WIDTHS = (CHUNK, 128, 64, 32)
ADDRESS_FIELDS = 0x3FFF | 0x3FFF << 16 | 0x3FFF << 32
_DESCRIPTOR_FIELDS = ADDRESS_FIELDS | 3 << 62


def _whole(machine: Machine, lanes: Lanes, size: int) -> Values:
    if lanes.count % size or lanes.mask[::size].sum() * size != lanes.count:
        raise machine.error("divergence", f"divergence: the instruction needs {size} threads together")
    return lanes.numbers.reshape(-1, size)


def _matrix_rows(machine: Machine, op: Any, lanes: Lanes, offsets: Values, effect: Effect) -> Values:
    """The addresses [warp, matrix, row, instruction]: lane `8 * matrix + row` gives each."""
    rows = 8 * op.count.data
    givers = _whole(machine, lanes, WARP)[:, :rows]
    given = registers(lanes.take(offsets)).reshape(len(givers), WARP, -1)[:, :rows].astype(np.int64)
    readers = givers.repeat(given.shape[2])
    addresses = machine.access(effect, machine.regions[op.buffer], readers, given.ravel(), CHUNK)
    return addresses.reshape(len(givers), op.count.data, 8, -1)


def _load_matrix(op: hardware.LoadMatrixOp, program: Program) -> None:
    dtype, shape = dtype_of(op.result).numpy, shape_of(op.result)

    def load(machine: Machine, lanes: Lanes, offsets: Values) -> Values:
        halves = machine.shared.load(_matrix_rows(machine, op, lanes, offsets, Effect.READ), CHUNK, np.uint16)
        halves = halves.swapaxes(2, 4) if op.transposed.data else halves
        words = np.ascontiguousarray(halves).view(np.uint32)  # [warp, matrix, g, instruction, t]
        held = np.ascontiguousarray(words.transpose(0, 2, 4, 3, 1))
        return lanes.spread(held.view(dtype).reshape(lanes.count, *shape))

    meet(op, program, Scope.WARP)
    program.perform(op, load, op.offsets)


def _store_matrix(op: hardware.StoreMatrixOp, program: Program) -> None:
    def store(machine: Machine, lanes: Lanes, offsets: Values, value: Values) -> None:
        addresses = _matrix_rows(machine, op, lanes, offsets, Effect.WRITE)
        held = np.ascontiguousarray(registers(lanes.take(value))).view(np.uint32)
        words = held.reshape(len(addresses), 8, 4, -1, op.count.data).transpose(0, 4, 1, 3, 2)
        halves = np.ascontiguousarray(words).view(np.uint16)
        machine.shared.store(addresses, CHUNK, halves.swapaxes(2, 4) if op.transposed.data else halves)

    meet(op, program, Scope.WARP)
    program.perform(op, store, op.offsets, op.value)


def as_multiplied(values: Values) -> Values:
    """Tensor cores ignore the low 13 bits of an f32."""
    if values.dtype != np.float32:
        return values
    return (values.view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)


def _left_matrices(held: Values, m: int, k: int) -> Values:
    """From registers [m][k][half of k][half of the rows][element] to [warp, 16 * m, depth]."""
    parts = held.reshape(-1, 8, 4, m, k, 2, 2, 4 // held.itemsize).transpose(0, 3, 6, 1, 4, 5, 2, 7)
    return as_multiplied(parts.reshape(len(parts), 16 * m, -1))


def _right_matrices(held: Values, n: int, k: int) -> Values:
    """From registers [n][k][half of k][element] to [warp, depth, 8 * n]."""
    parts = held.reshape(-1, 8, 4, n, k, 2, 4 // held.itemsize).transpose(0, 4, 5, 2, 6, 3, 1)
    return as_multiplied(parts.reshape(len(parts), -1, 8 * n))


def _accumulators(products: Values) -> Values:
    """From [warp, 16 * m, 8 * n] to registers [m][n][half of the rows][element]."""
    warps, rows, columns = products.shape
    parts = products.reshape(warps, rows // 16, 2, 8, columns // 8, 4, 2).transpose(0, 3, 5, 1, 4, 2, 6)
    return parts.reshape(warps * WARP, -1)


def _mma_sync(op: hardware.MmaSyncOp, program: Program) -> None:
    m, n, k = op.repeats.data

    def mma(machine: Machine, lanes: Lanes, a: Values, b: Values, accumulator: Values) -> Values:
        _whole(machine, lanes, WARP)
        products = multiply(_left_matrices(lanes.take(a), m, k), _right_matrices(lanes.take(b), n, k))
        return np.asarray(accumulator + lanes.spread(_accumulators(products)))

    meet(op, program, Scope.WARP)
    program.perform(op, mma, op.a, op.b, op.accumulator)


@lru_cache(maxsize=1024)
def chunks(descriptor: int, width: int, rows: int, is_transposed: bool) -> Values:
    """The addresses of a described matrix's 16-byte chunks: [row, 2] if K-major, else [16 of k, row // 8]."""
    start, leading, stride = ((descriptor >> shift & 0x3FFF) << 4 for shift in (0, 16, 32))
    line, chunk = np.indices((16, rows // 8) if is_transposed else (rows, 2))
    along = chunk * CHUNK
    if is_transposed and width == CHUNK:
        leading, stride = stride, leading
    return swizzled(
        start + line % 8 * width + line // 8 * stride + along % width + along // width * leading, width
    )


def _stream(machine: Machine, lane: int) -> int:
    return machine.clocks.column(("wgmma", int(machine.clocks.own[lane]) // WARP))


def _shared_matrix(machine: Machine, op: hardware.WgmmaOp, side: int, group: Values, given: Values) -> Values:
    """Operand `side` (0 or 1) of one warp group, as [rows or columns, depth]."""
    rows, is_transposed = (64, op.columns.data)[side], bool(op.transposed.data[side])
    descriptors = given[0].tolist()
    if (given != given[0]).any() or any(descriptor & ~_DESCRIPTOR_FIELDS for descriptor in descriptors):
        raise machine.error(
            "protocol", "a warp group's descriptors differ, or set reserved or base-offset bits"
        )
    offsets = (
        np.array([chunks(each, _SWIZZLE_WIDTHS[each >> 62], rows, is_transposed) for each in descriptors])
        - SHARED_BASE
    )
    # Each warp may read all of both operands, until its own wait.
    leaders, flat = group[::WARP], offsets.ravel()
    streams = np.repeat([_stream(machine, lane) for lane in leaders], len(flat))
    machine.access(Effect.READ, machine.window, leaders.repeat(len(flat)), np.tile(flat, 4), CHUNK, streams)
    dtype = DTYPES[(op.a_dtype, op.b_dtype)[side].data].numpy
    found = machine.shared.load(machine.window.addresses(group[:1], offsets), CHUNK, dtype)
    parts = found.reshape(op.repeats.data[side], op.repeats.data[2], found.shape[1], -1)
    parts = parts.transpose(0, 3, 1, 2) if is_transposed else parts.transpose(0, 2, 1, 3)
    return as_multiplied(parts.reshape(len(parts) * rows, -1))


def _pending(values: Values, issued_at: int) -> Values:
    """A pending fragment is a record that also says when its last MMA began."""
    pending = np.empty(len(values), [("values", values.dtype, values.shape[1:]), ("issued_at", np.int32)])
    pending["values"], pending["issued_at"] = values, issued_at
    return pending


def _wgmma(op: hardware.WgmmaOp, program: Program) -> None:
    (m, n, k), is_described, sizes = op.repeats.data, dtype_of(op.a) is u64, [*map(size_of, op.sums)]
    ends = np.cumsum(sizes)[:-1] // (m * n)

    def wgmma(machine: Machine, lanes: Lanes, a: Values, b: Values, *accumulators: Values) -> list[Values]:
        a, b = (np.broadcast_to(registers(x), (machine.size, x[0].size)) for x in (a, b))
        result = np.zeros((machine.size, sum(sizes)), dtype_of(op.sums[0]).numpy)
        parts = np.split(result.reshape(machine.size, m * n, -1), ends, axis=2)
        for part, accumulator in zip(parts, accumulators, strict=False):
            part[...] = accumulator["values"].reshape(-1, *part.shape[1:])
        for group in _whole(machine, lanes, Scope.WARP_GROUP.width):
            if is_described:
                left = _shared_matrix(machine, op, 0, group, a[group]).reshape(m, 4, 16, -1).swapaxes(0, 1)
            else:
                left = _left_matrices(a[group], m, k)
            products = multiply(left.reshape(64 * m, -1), _shared_matrix(machine, op, 1, group, b[group]).T)
            result[group[0] : group[-1] + 1] += _accumulators(products.reshape(4, 16 * m, -1))
        machine.groups["wgmma"].commit(lanes.numbers, machine.now)
        return [_pending(part.reshape(machine.size, -1), machine.now) for part in parts]

    meet(op, program, Scope.WARP_GROUP)
    program.perform(op, wgmma, op.a, op.b, *op.accumulators)


def _pend(op: hardware.PendOp, program: Program) -> None:
    program.compute(op, lambda values: _pending(values, 0), op.input)


def _product_wait(op: hardware.ProductWaitOp, program: Program) -> None:
    def wait(machine: Machine, lanes: Lanes, *pending: Values) -> list[Values]:
        times = machine.groups["wgmma"].finished(lanes.numbers, op.outstanding.data)
        streams = np.repeat([_stream(machine, lane) for lane in _whole(machine, lanes, WARP)[:, 0]], WARP)
        machine.clocks.complete(lanes.numbers, streams, times)
        if any((lanes.take(value["issued_at"]) > times).any() for value in pending):
            raise machine.error("race", "a wgmma result is used while its MMA may be unfinished")
        return [value["values"] for value in pending]

    meet(op, program, Scope.WARP)
    program.perform(op, wait, *op.values)


RULES: Rules = {
    hardware.LoadMatrixOp: _load_matrix,
    hardware.StoreMatrixOp: _store_matrix,
    hardware.MmaSyncOp: _mma_sync,
    hardware.WgmmaOp: _wgmma,
    hardware.PendOp: _pend,
    hardware.ProductWaitOp: _product_wait,
}
