"""Translates a kernel into segments of closures. Control flow is done here, and other ops by `Rules`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from tilecc.compiler.dialects import memory, tc
from tilecc.compiler.dialects.types import ArrayType, TensorMapType, dtype_of, shape_of, size_of
from tilecc.compiler.interpreter.batch import Batch, Gate, Lanes, LaunchState, Poll, Segment, Strand
from tilecc.compiler.interpreter.errors import SimulationError
from tilecc.core import dtypes
from tilecc.core.elementwise import Values

Rules = Mapping[type[Operation], Callable[[Any, "Program"], None]]
"""How each kind of op adds itself to a program."""
Operand = SSAValue | None

_BATCH_ELEMENTS = 1 << 18
_ITERATIONS_PER_YIELD = 16


@dataclass(frozen=True)
class _Edge:
    """Where a terminator leads, and the slots that receive its values."""

    target: Segment
    slots: Sequence[int]


def _is_static(value: SSAValue) -> bool:
    return isinstance(value.type, ArrayType | TensorMapType)


class Program:
    """Values live in a list of slots, which are reused once a value is dead. Slot 0 holds None."""

    def __init__(self, kernel: tc.KernelOp, rules: Rules) -> None:
        self.kernel, self._rules = kernel, rules
        self.ops = list(kernel.walk())
        self.group_size = 1
        """The most lanes, short of a block, that some op needs together."""
        self._slots: dict[Operand, int] = {None: 0}
        self._slot_count = 1
        self._free: list[int] = []
        self._live: set[int] = set()
        self._exits: dict[tuple[Operation, type], _Edge] = {}
        self._entry = self._segment = Segment()
        self._scalars = [value for value in kernel.body.block.args if not _is_static(value)]
        self._define(self._scalars)
        self._block(kernel.body.block, None)
        self._widest = max((size_of(value) for op in self.ops for value in op.results), default=1)

    def lanes_for(self, block: tuple[int, int, int]) -> int:
        """A block's threads, rounded up to whole groups."""
        return -(-prod(block) // self.group_size) * self.group_size

    def batches(self, launch: LaunchState, make: Callable[[range], Batch], most: int) -> Iterator[Batch]:
        """Whole clusters of at most `most` lanes, and few enough to keep each value in the cache. Or else the
        whole of a cooperative grid."""
        settings, total = self.kernel.settings, prod(launch.blocks)
        cluster = total if settings.cooperative else settings.cluster
        lanes = min(most, _BATCH_ELEMENTS // self._widest)
        count = max(lanes // (launch.lanes_per_block * cluster), 1) * cluster
        values: list[Any] = [None] * self._slot_count
        for value in self._scalars:
            values[self._slots[value]] = _scalar(launch.arguments[value], dtype_of(value))
        for first in range(0, total, count):
            batch = make(range(first, min(first + count, total)))
            batch.send(Strand(batch, batch.everyone, values.copy(), self._entry), self._entry)
            yield batch

    # What rules build with.

    def slots(self, values: Iterable[Operand]) -> list[int]:
        return [self._slots[value] for value in values]

    def emit(self, step: Callable[[Strand], None]) -> None:
        self._segment.steps.append(step)

    def compute(self, op: Operation, function: Callable[..., Values], *operands: Operand) -> None:
        """The op's result is `function(*operands)`."""
        result, inputs = self._slots[op.results[0]], self.slots(operands)
        if len(inputs) == 2:  # The commonest case, spelt out for speed.
            left, right = inputs

            def step(strand: Strand) -> None:
                values = strand.values
                values[result] = function(values[left], values[right])
        else:

            def step(strand: Strand) -> None:
                values = strand.values
                values[result] = function(*[values[slot] for slot in inputs])

        self.emit(step)

    def perform(self, op: Operation, function: Callable[..., Any], *operands: Operand) -> None:
        """Calls `function(batch, lanes, *operands)`, which gives None, the result, or a list of results."""
        results = self.slots(value for value in op.results if not _is_static(value))
        call = self._call(op, function, operands)

        def step(strand: Strand) -> None:
            if (found := call(strand)) is not None:
                for slot, value in zip(results, found if isinstance(found, list) else [found], strict=True):
                    strand.values[slot] = value

        self.emit(step)

    def gate(
        self, op: Operation, test: Callable[..., Any], *operands: Operand, is_collective: bool = False
    ) -> None:
        """Holds lanes here until `test(batch, lanes, *operands)` lets them pass."""
        segment = Segment(gate=Gate(op, self._call(op, test, operands), is_collective))
        self._jump(_Edge(segment, ()), ())
        self._open(segment)

    @contextmanager
    def aside(self) -> Iterator[list[Callable[[Strand], None]]]:
        """Gathers the steps of rules that have no control flow, for the caller to run."""
        outer, self._segment = self._segment, Segment()
        yield self._segment.steps
        self._segment = outer

    def subroutine(self, block: Block) -> Callable[[Strand, Sequence[Values]], list[Values]]:
        """A function of the arguments of a block that has no control flow."""
        *body, last = block.ops
        defined = [*block.args, *(result for op in body for result in op.results)]
        self._define(defined)
        with self.aside() as steps:
            for op in body:
                self._rules[type(op)](op, self)
        inputs, outputs = self.slots(block.args), self.slots(last.operands)
        self._release(defined)

        def call(strand: Strand, arguments: Sequence[Values]) -> list[Values]:
            for slot, argument in zip(inputs, arguments, strict=True):
                strand.values[slot] = argument
            for step in steps:
                step(strand)
            return [strand.values[slot] for slot in outputs]

        return call

    def _call(self, op: Operation, function: Callable[..., Any], operands: Iterable[Operand]) -> Any:
        inputs = self.slots(operands)

        def call(strand: Strand) -> Any:
            strand.batch.op, values = op, strand.values
            return function(strand.batch, strand.lanes, *[values[slot] for slot in inputs])

        return call

    # Slots.

    def _reserve(self, values: Iterable[SSAValue]) -> list[int]:
        slots = []
        for value in values:
            if not self._free:
                self._free.append(self._slot_count)
                self._slot_count += 1
            self._slots[value] = self._free.pop()
            slots.append(self._slots[value])
        return slots

    def _define(self, values: Iterable[SSAValue]) -> list[int]:
        slots = self._reserve(values)
        self._live.update(slots)
        return slots

    def _release(self, values: Iterable[SSAValue]) -> None:
        slots = self.slots(values)
        self._live.difference_update(slots)
        self._free += slots

    # Control flow.

    def _open(self, segment: Segment) -> None:
        segment.position, segment.live = self._segment.position + 1, tuple(self._live)
        self._segment = segment

    def _block(self, block: Block, ending: _Edge | None) -> None:
        order = {op: position for position, op in enumerate(block.ops)}
        dying: dict[int, list[SSAValue]] = defaultdict(list)
        for op, position in order.items():
            results = [value for value in op.results if not _is_static(value)]
            if isinstance(op, tc.IfOp | tc.ScopeOp):
                self._branches(op)
            elif isinstance(op, tc.ForOp):
                self._for(op)
            elif isinstance(op, tc.LoopOp):
                self._loop(op)
            elif isinstance(op, tc.YieldOp | tc.LabelledExit | tc.ReturnOp):
                self._terminate(op, ending)
            elif (rule := self._rules.get(type(op))) is not None:
                slots = self._reserve(results)
                rule(op, self)
                self._live.update(slots)
            else:
                raise SimulationError("unsupported", "this device cannot run the op", op)
            for value in results:
                users = (block.find_ancestor_op_in_block(use.operation) for use in value.uses)
                dying[max((order[user] for user in users if user), default=position)].append(value)
            self._release(dying.pop(position, ()))

    def _terminate(self, op: Operation, ending: _Edge | None) -> None:
        if isinstance(op, tc.LabelledExit):
            self._jump(self._exits[op.destination, type(op)], op.values)
        elif isinstance(op, tc.YieldOp) and ending is not None:
            self._jump(ending, op.values)
        else:
            self._segment.leave = lambda strand: strand.batch.alive.put(strand.lanes.numbers, False)

    def _move(self, sources: Iterable[SSAValue], slots: Sequence[int]) -> None:
        inputs = self.slots(sources)

        def step(strand: Strand) -> None:
            values = strand.values
            for slot, value in zip(slots, [values[source] for source in inputs], strict=True):
                values[slot] = value

        if slots:
            self.emit(step)

    def _jump(self, edge: _Edge, values: Iterable[SSAValue]) -> None:
        self._move(values, edge.slots)
        self._segment.leave = lambda strand: strand.batch.send(strand, edge.target)

    def _branch(self, test: Callable[[list[Any]], Any], then: Segment, otherwise: Segment) -> None:
        def leave(strand: Strand) -> None:
            chosen, batch = test(strand.values), strand.batch
            if isinstance(chosen, bool) or len(chosen) == 1:
                batch.send(strand, then if chosen else otherwise)
                return
            for part, target in zip(strand.split(chosen), (then, otherwise), strict=True):
                if part is not None:
                    batch.send(part, target)

        self._segment.leave = leave

    def _branches(self, op: tc.IfOp | tc.ScopeOp) -> None:
        after = self._exits[op, tc.BreakOp] = _Edge(Segment(), self._reserve(op.outputs))
        if isinstance(op, tc.ScopeOp):
            self._block(op.body.block, after)
        else:
            arms, condition = (Segment(), Segment()), self._slots[op.condition]
            self._branch(lambda values: values[condition], *arms)
            for arm, region in zip(arms, op.regions, strict=True):
                self._open(arm)
                self._block(region.block, after)
        self._live.update(after.slots)
        self._open(after.target)

    def _for(self, op: tc.ForOp) -> None:
        counter, *carried = self._define(op.body.block.args)
        self._slots.update(zip(op.outputs, carried, strict=True))
        stop, step = self.slots([op.stop, op.step])
        body, after = Segment(), Segment()

        def has_next(values: list[Any]) -> Any:
            more = _has_iteration(values[counter], values[stop], values[step], skipped=1)
            values[counter] = values[counter] + values[step]
            return more

        self._move([op.start, *op.inits], [counter, *carried])
        self._branch(
            lambda values: _has_iteration(values[counter], values[stop], values[step], 0), body, after
        )
        self._iteration(op, body, carried, _Edge(after, carried))
        self._branch(has_next, body, after)
        self._release([op.counter])
        self._open(after)

    def _loop(self, op: tc.LoopOp) -> None:
        after, body = _Edge(Segment(), self._reserve(op.outputs)), Segment()
        carried = self._define(op.carried)
        self._jump(_Edge(body, carried), op.inits)
        self._iteration(op, body, carried, after)
        self._jump(_Edge(body, ()), ())
        self._release(op.carried)
        self._live.update(after.slots)
        self._open(after.target)

    def _iteration(self, op: tc.ForOp | tc.LoopOp, body: Segment, carried: list[int], after: _Edge) -> None:
        """The body, up to where the lanes that go on have met."""
        latch = self._exits[op, tc.ContinueOp] = _Edge(Segment(), carried)
        self._exits[op, tc.BreakOp] = after
        self._open(body)
        self._block(op.body.block, latch)
        self._open(latch.target)
        if _may_spin(op):
            resumed, state = Segment(), self.slots(op.body.block.args)
            self._segment.leave = lambda strand: _poll(strand, op, [strand.values[s] for s in state], resumed)
            self._open(resumed)


def _scalar(value: Any, dtype: dtypes.DType) -> Values:
    if isinstance(value, int) and not dtype.is_float:
        return np.array([value], dtype.numpy)
    return dtypes.cast(np.asarray(value).reshape(1), dtype)


def _has_iteration(counter: Values, stop: Values, step: Values, skipped: int) -> Any:
    """Whether `range(counter, stop, step)` has more than `skipped` (0 or 1) entries."""
    if len(counter) == len(stop) == len(step) == 1:
        stride = step.item()
        return bool(stride and range(counter.item() + skipped * stride, stop.item(), stride))
    if not skipped:
        return np.where(step > 0, counter < stop, (step < 0) & (counter > stop))
    unsigned = f"u{counter.itemsize}"
    return np.where(step > 0, stop - counter, counter - stop).view(unsigned) > abs(step).view(unsigned)


def _may_spin(loop: tc.ForOp | tc.LoopOp) -> bool:
    ops = list(loop.walk())
    watches = any(isinstance(op, tc.AtomicOp | memory.UpdateOp) and op.result.uses for op in ops)
    return watches and any(isinstance(op, tc.BreakOp | tc.ReturnOp) for op in ops)


def _poll(strand: Strand, loop: Operation, carried: list[Values], resumed: Segment) -> None:
    """A loop that may be waiting for other lanes gives way to them."""
    last, batch = strand.poll, strand.batch
    version, iterations = batch.launch.version, last.iterations + 1 if last else 1

    def held(value: Values) -> bytes:
        return Lanes(batch.rows_of(value, strand.lanes.mask)).take(value).tobytes()

    is_quiet = is_idle = False
    if last is not None and last.version == version:
        is_quiet = True
        is_idle = last.loop is loop and all(
            held(old) == held(new) for old, new in zip(last.carried, carried, strict=True)
        )
    strand.poll = Poll(loop, version, carried, iterations, is_idle)
    (batch.park if is_quiet or iterations % _ITERATIONS_PER_YIELD == 0 else batch.send)(strand, resumed)


def widened(values: Values, like: SSAValue) -> Values:
    """A scalar operand, with the axes that let it mix with the tile or fragment `like`."""
    return values.reshape(-1, *[1] * len(shape_of(like))) if values.ndim == 1 else values
