"""Asynchronous copies: `cp.async`, `st.async` and TMA.

The bytes move at once. The accesses belong to a stream, and are over only for threads that wait for it, so
any use that could have seen the difference is reported as a race. A bulk add races with no atomic, so
it lands as late as it may instead, and an atomic that does not wait for it finds the old value.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np
from xdsl.ir import SSAValue

from tilecc.compiler.dialects import hardware, memory
from tilecc.compiler.dialects.types import dtype_of, size_of
from tilecc.compiler.interpreter import atomics
from tilecc.compiler.interpreter.batch import Lanes
from tilecc.compiler.interpreter.common import ignore
from tilecc.compiler.interpreter.program import Program, Rules
from tilecc.compiler.interpreter.sim import mbarriers
from tilecc.compiler.interpreter.sim.accesses import Groups
from tilecc.compiler.interpreter.sim.clocks import moment
from tilecc.compiler.interpreter.sim.machine import Machine
from tilecc.compiler.interpreter.sim.shadow import Effect
from tilecc.compiler.interpreter.sim.spaces import swizzled
from tilecc.core.elementwise import Values
from tilecc.core.tensor_maps import Dimensions, dimensions_of

CHUNK = 16
_TMA_ALIGNMENT = 128


def _copy_streams(machine: Machine, lanes: Values) -> Values:
    return np.asarray(machine.clocks.threads + machine.clocks.own[lanes])


def _copy_async(op: hardware.CopyAsyncOp, program: Program) -> None:
    itemsize, count = dtype_of(op.array).itemsize, size_of(op.destinations)

    def copy(machine: Machine, lanes: Lanes, offsets: Values, destinations: Values, lengths: Values) -> None:
        source, target, groups = machine.regions[op.array], machine.regions[op.buffer], Groups(lanes, count)
        starts, sizes = groups.offsets(offsets, itemsize), groups.offsets(lengths, 1)
        streams, chunks = _copy_streams(machine, groups.lanes), np.zeros((len(starts), CHUNK), np.uint8)
        if ((sizes < 0) | (sizes > CHUNK) | (sizes % itemsize != 0)).any():
            raise machine.error("protocol", f"a copy reads whole elements, 0 to {CHUNK} bytes in all")
        if ((starts + source.pointer)[sizes > 0] % CHUNK).any():
            raise machine.error(
                "alignment", f"misaligned: a copy from `{source.name}` is not on a 16-byte boundary"
            )
        whole = sizes == CHUNK
        addresses = machine.access(
            Effect.READ, source, groups.lanes[whole], starts[whole], CHUNK, streams[whole]
        )
        chunks[whole] = source.space.load(addresses, CHUNK, np.uint8)
        if not whole.all():
            row, element = np.nonzero(np.arange(0, CHUNK, itemsize) < (sizes % CHUNK)[:, None])
            wanted = starts[row] + element * itemsize
            addresses = machine.access(Effect.READ, source, groups.lanes[row], wanted, itemsize, streams[row])
            chunks.reshape(len(starts), -1, itemsize)[row, element] = source.space.load(
                addresses, itemsize, np.uint8
            )
        places = groups.offsets(destinations, 1)
        target.space.store(
            machine.access(Effect.WRITE, target, groups.lanes, places, CHUNK, streams), CHUNK, chunks
        )

    program.perform(op, copy, op.offsets, op.destinations, op.lengths)


def wait_for_copies(machine: Machine, lanes: Values, outstanding: int) -> None:
    if machine.simulation.survey.has_copies:
        times = machine.groups["copy"].finished(lanes, outstanding)
        machine.clocks.complete(lanes, _copy_streams(machine, lanes), times)


def _bulk_stream(machine: Machine, lane: int, side: str) -> int:
    return machine.clocks.column((side, int(machine.clocks.own[lane])))


def wait_for_stores(machine: Machine, lanes: Values, outstanding: int, sides: tuple[str, ...]) -> None:
    """A TMA store has two streams: its `reads` end before its `writes`."""
    times = machine.groups["bulk"].finished(lanes, outstanding)
    lanes, times = lanes[times > 0], times[times > 0]
    for side in sides if len(lanes) else ():
        streams = np.array([_bulk_stream(machine, lane, side) for lane in lanes])
        machine.clocks.complete(lanes, streams, times)
    if "writes" in sides or not outstanding:
        for lane, time in zip(lanes.tolist(), times.tolist(), strict=True):
            machine.land_adds(lane, time)


@dataclass
class _Box:
    """One thread's TMA copy. In shared memory the box is dense, with the map's first axis fastest."""

    lane: int
    inside: Values
    """Which of its elements lie in the array."""
    offsets: Values
    """Where those are, in bytes."""
    chunks: Values
    """The place of each 16 bytes in the buffer."""

    def lanes(self, like: Values) -> Values:
        return np.full(len(like), self.lane)


def _encode(machine: Machine, described: hardware.TensorMapOp, array: Values) -> Dimensions:
    """What the host hands to `cuTensorMapEncodeTiled`, held to that function's limits."""
    found = dimensions_of(described.described(""), array.shape, array.strides, array.itemsize)
    inner = described.axes.data[0]
    is_dense = array.shape[inner] <= 1 or array.strides[inner] == array.itemsize
    has_valid_steps = all(0 <= step < 2**40 and step % CHUNK == 0 for step in found.steps)
    if array.size and (not is_dense or array.ctypes.data % CHUNK or not has_valid_steps):
        raise machine.error(
            "alignment", f"TMA cannot describe an array with strides {array.strides} at its address"
        )
    if len(found.extents) > 5 or max(found.extents) > 2**32:
        raise machine.error("protocol", f"TMA cannot describe the extents {found.extents}")
    if described.swizzle.data not in (0, found.box[0] * array.itemsize):
        raise machine.error("unsupported", "a box whose rows are narrower than its swizzle is not modelled")
    return found


def _check_store(machine: Machine, corners: Values, width: int, extent: int, itemsize: int) -> None:
    if (corners < 0).any():
        raise machine.error("bounds", "a TMA store cannot start at a negative coordinate")
    # The hardware clips a row only at whole chunks.
    if extent * itemsize % CHUNK and ((corners[:, 0] < extent) & (extent < corners[:, 0] + width)).any():
        raise machine.error("bounds", f"out of bounds: a TMA store writes past a row of {extent} elements")


def _boxes(
    machine: Machine, op: hardware.TmaLoadOp | hardware.TmaStoreOp, lanes: Lanes, offset: Values, *at: Values
) -> Iterator[_Box]:
    described = _described(op.map)
    array, buffer = machine.launch.arguments[described.array], machine.regions[op.buffer]
    extents, strides, box = _encode(machine, described, array)
    if not array.size:
        extents = [0] * len(extents)  # The map describes a stand-in, which no kernel sees.
    size = prod(box) * array.itemsize
    starts, corners = lanes.take(offset).astype(np.int64), np.array([*map(lanes.take, at)], np.int64).T
    machine.check(buffer, lanes.numbers, starts, size, _TMA_ALIGNMENT)
    if (corners[:, 0] * array.itemsize % CHUNK).any():
        raise machine.error("alignment", "misaligned: a TMA box starts on a 16-byte boundary of its row")
    if isinstance(op, hardware.TmaStoreOp):
        _check_store(machine, corners, box[0], extents[0], array.itemsize)
    steps = np.indices(box[::-1], sparse=True)[::-1]
    for lane, start, corner in zip(lanes.numbers.tolist(), starts, corners, strict=True):
        inside, offsets = np.ones(1, bool), np.zeros(1, np.int64)
        # Addresses wrap around 64 bits, as these offsets do.
        for extent, stride, first, step in zip(
            extents, (array.itemsize, *strides), corner, steps, strict=True
        ):
            inside = inside & (first + step >= 0) & (first + step < extent)
            offsets = offsets + (first + step) * stride
        plain = buffer.pointer + start + np.arange(0, size, CHUNK)
        yield _Box(
            lane, inside.ravel(), offsets[inside], swizzled(plain, described.swizzle.data) - buffer.pointer
        )


def _described(map: SSAValue) -> hardware.TensorMapOp:
    assert isinstance(map.owner, hardware.TensorMapOp)
    return map.owner


def _round_to_tf32(bits: Values) -> Values:
    """To nearest, ties to even. A NaN stays one, even if only its low bits were set."""
    rounded = bits + np.uint32(0xFFF) + (bits >> 13 & 1)
    return np.asarray(np.where(np.isnan(bits.view(np.float32)), bits | 0x400000, rounded) >> 13 << 13)


def _tma_load(op: hardware.TmaLoadOp, program: Program) -> None:
    array = _described(op.map).array
    itemsize, mask = dtype_of(array).itemsize, op.multicast.data if op.multicast else 0
    ranks = [rank for rank in range(mask.bit_length()) if mask >> rank & 1]

    def load(machine: Machine, lanes: Lanes, barrier_offset: Values, *place: Values) -> None:
        source, target = machine.regions[array], machine.regions[op.buffer]
        for box, signal in zip(_boxes(machine, op, lanes, *place), lanes.take(barrier_offset), strict=True):
            lane = np.array([box.lane])
            for via in [mbarriers.peers(machine, lane, rank) for rank in ranks] or [lane]:
                ((barrier, _),) = mbarriers.find(
                    machine, op.barriers, lane, np.array([signal], np.int64), via
                )
                stream, elements = barrier.stream, np.zeros(len(box.inside), f"u{itemsize}")
                addresses = machine.access(
                    Effect.READ, source, box.lanes(box.offsets), box.offsets, itemsize, stream
                )
                elements[box.inside] = source.space.load(addresses, itemsize, elements.dtype)[:, 0]
                if _described(op.map).rounds_to_tf32 is not None:
                    elements = _round_to_tf32(elements)
                writers = box.lanes(box.chunks)
                addresses = machine.access(Effect.WRITE, target, writers, box.chunks, CHUNK, stream, via)
                target.space.store(addresses, CHUNK, elements)
                machine.must_outlive(barrier.block, int(machine.clocks.agents(lane, stream)[0]))
                barrier.signal(machine, moment(stream, machine.now), 0, -elements.nbytes)

    program.perform(op, load, op.barrier_offset, op.offset, *op.coordinates)


def _send(op: memory.SendOp, program: Program) -> None:
    itemsize, count, width = dtype_of(op.value).itemsize, size_of(op.offsets), op.width.data
    size = itemsize * width

    def send(machine: Machine, lanes: Lanes, offsets: Values, mask: Values | None, value: Values) -> None:
        target, groups = machine.regions[op.array], Groups(lanes, count, mask)
        places, values = groups.offsets(offsets, itemsize), groups.take(value, width)
        for rank in range(machine.cluster_size):
            via = mbarriers.peers(machine, groups.lanes, rank)
            for barrier, members in mbarriers.find(
                machine, op.barrier, groups.lanes, np.zeros_like(via), via
            ):
                senders, stream = groups.lanes[members], barrier.stream
                addresses = machine.access(
                    Effect.WRITE, target, senders, places[members], size, stream, via[members]
                )
                target.space.store(addresses, size, values[members])
                machine.must_outlive(barrier.block, int(machine.clocks.agents(senders, stream)[0]))
                barrier.signal(machine, moment(stream, machine.now), 0, -size * len(senders))

    program.perform(op, send, op.offsets, op.mask, op.value)


def _tma_store(op: hardware.TmaStoreOp, program: Program) -> None:
    array = _described(op.map).array
    dtype, itemsize = dtype_of(array).numpy, dtype_of(array).itemsize
    effect = Effect.WRITE if op.adds is None else Effect.ATOMIC_WRITE

    def store(machine: Machine, lanes: Lanes, *place: Values) -> None:
        source, target = machine.regions[op.buffer], machine.regions[array]
        for box in _boxes(machine, op, lanes, *place):
            reads, writes = (_bulk_stream(machine, box.lane, side) for side in ("reads", "writes"))
            addresses = machine.access(Effect.READ, source, box.lanes(box.chunks), box.chunks, CHUNK, reads)
            machine.must_outlive(
                machine.block[box.lane], int(machine.clocks.agents(np.array(box.lane), reads))
            )
            elements = source.space.load(addresses, CHUNK, f"u{itemsize}").ravel()[box.inside]
            addresses = machine.access(effect, target, box.lanes(box.offsets), box.offsets, itemsize, writes)
            if op.adds is None:
                target.space.store(addresses, itemsize, elements)
            else:
                add = partial(
                    atomics.update,
                    machine.launch,
                    "add",
                    target.space.items(dtype),
                    (addresses,),
                    [elements.view(dtype)],
                )
                machine.adds_in_flight.setdefault(box.lane, []).append((machine.now, add))

    program.perform(op, store, op.offset, *op.coordinates)


RULES: Rules = {
    hardware.CopyAsyncOp: _copy_async,
    memory.SendOp: _send,
    hardware.TensorMapOp: ignore,
    hardware.TmaLoadOp: _tma_load,
    hardware.TmaStoreOp: _tma_store,
}
