"""Fragments, ordinary accesses, and the order that atomics and fences give them."""

from functools import cache, reduce

import numpy as np
from xdsl.ir import Operation, SSAValue

from tilecc.compiler.dialects import hardware, memory, tc
from tilecc.compiler.dialects.attributes import Ints
from tilecc.compiler.dialects.types import dtype_of, shape_of, size_of
from tilecc.compiler.interpreter import atomics, common
from tilecc.compiler.interpreter.batch import Lanes
from tilecc.compiler.interpreter.grouping import grouped
from tilecc.compiler.interpreter.program import Program, Rules
from tilecc.compiler.interpreter.sim.clocks import Message, join, merge
from tilecc.compiler.interpreter.sim.machine import Machine
from tilecc.compiler.interpreter.sim.shadow import Effect
from tilecc.compiler.interpreter.sim.spaces import Space
from tilecc.core.elementwise import Values
from tilecc.core.limits import VECTOR_BYTES


def registers(value: Values) -> Values:
    """A fragment or scalar, with an axis of registers."""
    return value.reshape(len(value), -1)


def _pick(op: memory.PickOp, program: Program) -> None:
    indices = np.array(op.indices.data) if shape_of(op.result) else op.indices.data[0]

    def pick(*sources: Values) -> Values:
        if len(sources) == 1:
            return registers(sources[0]).take(indices, axis=1)
        lanes = max(map(len, sources))
        parts = [registers(x) if len(x) == lanes else registers(x).repeat(lanes, axis=0) for x in sources]
        return np.concatenate(parts, axis=1).take(indices, axis=1)

    program.compute(op, pick, *op.sources)


def _window(op: memory.WindowOp, program: Program) -> None:
    count = size_of(op.starts)
    width, more = size_of(op.low) // count, size_of(op.high) // count

    def window(machine: Machine, lanes: Lanes, low: Values, high: Values, starts: Values) -> Values:
        groups = Groups(lanes, count)
        firsts = groups.take(starts)
        if ((firsts < 0) | (firsts >= more)).any():
            raise machine.error("protocol", f"a window starts outside its first {more} elements")
        both = np.concatenate([groups.take(low, width), groups.take(high, more)], axis=1)
        return groups.spread(np.take_along_axis(both, firsts + np.arange(width), axis=1), shape_of(op.result))

    program.perform(op, window, op.low, op.high, op.starts)


def _expect_interval(op: Operation, value: SSAValue, low: int, high: int, program: Program) -> None:
    def expect(machine: Machine, lanes: Lanes, values: Values) -> None:
        seen = Groups(lanes, size_of(value)).take(values)
        if ((seen < low) | (seen > high)).any():
            raise machine.error("protocol", f"a value that was said to lie from {low} to {high} does not")

    program.perform(op, expect, value)


def _within(op: memory.WithinOp, program: Program) -> None:
    _expect_interval(op, op.input, op.low.data, op.high.data, program)
    program.compute(op, lambda values: values, op.input)


def _cast(op: tc.CastOp, program: Program) -> None:
    if isinstance(interval := op.attributes.get("interval"), Ints):
        _expect_interval(op, op.input, interval.data[0], interval.data[1], program)
    common.RULES[tc.CastOp](op, program)


def _stride(op: memory.StrideOp, program: Program) -> None:
    def stride(machine: Machine, lanes: Lanes) -> Values:
        array = machine.launch.arguments[op.array]
        return np.array([array.strides[op.axis.data] // array.itemsize], np.int64)

    program.perform(op, stride)


def _skew(op: memory.SkewOp, program: Program) -> None:
    def skew(machine: Machine, lanes: Lanes) -> Values:
        region = machine.regions[op.array]
        return np.array([region.pointer % VECTOR_BYTES // region.itemsize], np.int32)

    program.perform(op, skew)


def _shared_address(op: hardware.SharedAddressOp, program: Program) -> None:
    program.perform(op, lambda machine, lanes: np.array([machine.regions[op.buffer].pointer], np.int32))


class Groups:
    """The groups of an access that are not masked out, in lane order."""

    def __init__(self, lanes: Lanes, count: int, mask: Values | None = None) -> None:
        self._shape = (len(lanes.mask), count)
        self._chosen: Values | None = None
        if lanes.is_full and (mask is None or mask.all()):
            self.lanes = lanes.numbers.repeat(count)
        else:
            chosen = lanes.mask[:, None] if mask is None else lanes.mask[:, None] & registers(mask)
            self._chosen = np.flatnonzero(np.broadcast_to(chosen, self._shape))
            self.lanes = self._chosen // count

    def _every(self, value: Values, width: int) -> Values:
        full = (self._shape[0], self._shape[1] * width)
        return np.broadcast_to(registers(value), full).reshape(-1, width)

    def take(self, value: Values, width: int = 1) -> Values:
        """One row of `width` for each group."""
        rows = self._every(value, width)
        return rows if self._chosen is None else rows.take(self._chosen, axis=0)

    def offsets(self, value: Values, itemsize: int) -> Values:
        return self.take(value)[:, 0].astype(np.int64) * itemsize

    def spread(self, rows: Values, shape: tuple[int, ...], pad: Values | None = None) -> Values:
        if self._chosen is not None:
            every = self._every(np.zeros(1, rows.dtype) if pad is None else pad, rows.shape[1]).copy()
            every[self._chosen] = rows
            rows = every
        return rows.reshape(-1, *shape)


def _read(op: memory.ReadOp, program: Program) -> None:
    dtype, count, shape = dtype_of(op.result).numpy, size_of(op.offsets), shape_of(op.result)
    size = dtype.itemsize * op.width.data

    def read(
        machine: Machine, lanes: Lanes, offsets: Values, mask: Values | None, pad: Values | None
    ) -> Values:
        region, groups = machine.regions[op.array], Groups(lanes, count, mask)
        addresses = machine.access(
            Effect.READ, region, groups.lanes, groups.offsets(offsets, dtype.itemsize), size
        )
        return groups.spread(region.space.load(addresses, size, dtype), shape, pad)

    program.perform(op, read, op.offsets, op.mask, op.pad)


def _write(op: memory.WriteOp, program: Program) -> None:
    itemsize, count, width = dtype_of(op.value).itemsize, size_of(op.offsets), op.width.data
    size = itemsize * width

    def write(machine: Machine, lanes: Lanes, offsets: Values, mask: Values | None, value: Values) -> None:
        region, groups = machine.regions[op.array], Groups(lanes, count, mask)
        addresses = machine.access(
            Effect.WRITE, region, groups.lanes, groups.offsets(offsets, itemsize), size
        )
        region.space.store(addresses, size, groups.take(value, width))

    program.perform(op, write, op.offsets, op.mask, op.value)


def _update(op: memory.UpdateOp, program: Program) -> None:
    dtype, count, kind = dtype_of(op.result).numpy, size_of(op.offsets), op.kind.data
    effect, size = Effect.ATOMIC_READ if kind == "load" else Effect.ATOMIC_WRITE, dtype.itemsize
    width = op.width.data

    def update(
        machine: Machine, lanes: Lanes, offsets: Values, mask: Values | None, *values: Values
    ) -> Values:
        region, groups = machine.regions[op.array], Groups(lanes, count, mask)
        starts = machine.access(effect, region, groups.lanes, groups.offsets(offsets, size), size * width)
        addresses = (starts[:, None] + size * np.arange(width)).ravel()
        operands = [groups.take(value, width).ravel() for value in values]
        old = atomics.update(machine.launch, kind, region.space.items(dtype), (addresses,), operands)
        if machine.simulation.survey.has_messages:
            _pass_messages(machine, op, region.space, groups.lanes.repeat(width), addresses)
        return groups.spread(old.reshape(-1, width), shape_of(op.result))

    program.perform(op, update, op.offsets, op.mask, *op.values)


def _pass_messages(
    machine: Machine, op: memory.UpdateOp, space: Space, lanes: Values, addresses: Values
) -> None:
    """A release, or a relaxed write after a fence, leaves its clock at the address. An acquire takes it, and
    a relaxed read keeps it for the next fence."""
    kind, order, clocks = op.kind.data, op.order.data, machine.clocks
    acquires, releases = order in ("acquire", "acq_rel"), order in ("release", "acq_rel") and kind != "load"
    if not (releases or machine.fenced or space.messages):
        return

    @cache  # A thread may update many addresses at once.
    def since_fence(cluster: int, actors: tuple[int, ...]) -> Message:
        fenced = [machine.fenced[lane] for lane in actors if lane in machine.fenced]
        return clocks.message(cluster, reduce(join, fenced)) if fenced else {}

    for cluster, members in grouped(clocks.cluster[lanes]):
        for address, here in grouped(addresses[members]):
            actors = lanes[members][here]
            message = {} if kind == "store" else space.messages.get(address, {})
            if releases:
                message = merge(message, clocks.message(cluster, clocks.release(actors, machine.now)))
            elif kind != "load" and (sent := since_fence(cluster, tuple(actors.tolist()))):
                message = merge(message, sent)
            space.messages[address] = message
            if not message or kind == "store":
                continue
            if acquires:
                clocks.receive(actors, message)
            elif machine.simulation.survey.has_fences:
                _, earlier = machine.observed.get((id(message), cluster), (message, actors))
                machine.observed[id(message), cluster] = message, np.union1d(earlier, actors)


def _fence(op: tc.FenceOp, program: Program) -> None:
    def fence(machine: Machine, lanes: Lanes) -> None:
        for key, (message, readers) in list(machine.observed.items()):
            if (here := lanes.mask[readers]).any():
                machine.clocks.receive(readers[here], message)
                machine.observed[key] = message, readers[~here]
            if here.all():
                del machine.observed[key]
        machine.fenced.update(
            zip(lanes.numbers.tolist(), machine.clocks.each(lanes.numbers, machine.now), strict=True)
        )

    program.perform(op, fence)


RULES: Rules = {
    memory.PickOp: _pick,
    memory.KeepOp: lambda op, program: None,
    memory.WindowOp: _window,
    memory.SkewOp: _skew,
    memory.WithinOp: _within,
    tc.CastOp: _cast,
    memory.StrideOp: _stride,
    memory.ReadOp: _read,
    memory.WriteOp: _write,
    memory.UpdateOp: _update,
    hardware.SharedAddressOp: _shared_address,
    tc.FenceOp: _fence,
}
