"""Gives each op of a loop a `stage` and an `order`, which `expand-loops` then carries out.

A `cp.async` fetch becomes a fill, as many stages ahead as its ring allows, and an acquire. Any other load of
a `Tensor` goes one stage ahead, into registers. Either takes with it its own copy of whatever computes its
position and mask, in which a load is one stage further ahead again. `products` orders the rest.

1. The loop is a `for` that runs every iteration to its end.
2. Only what just computes, or loads from a `Tensor`, is copied ahead.
3. A fill never takes a slot that an iteration is still reading, in a product in flight or a stage behind.
4. Ops with effects keep their order. Fetches, and loads of a `Tensor`, have none.
5. Buffers that share a ring are finished with in the order in which they were fetched.
6. A product falls behind only if nothing but the next iteration takes its result, no other product needs
   that, and its second operand will last: it is not staged in the loop, and its ring has a slot to spare.
7. Two or three warp groups take turns, only at `wgmma`, if none can wait for another in the midst of a turn.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.dataflow import ScalarOp, find, in_loop
from tilecc.compiler.analysis.footprint import cycles, readers, rings
from tilecc.compiler.analysis.lookahead import (
    Load,
    is_tensor_load,
    lookahead_obstacle,
    loop_obstacle,
)
from tilecc.compiler.analysis.mma_layouts import is_async, uses_tensor_memory
from tilecc.compiler.analysis.participants import holds_tiles, is_per_thread
from tilecc.compiler.analysis.pressure import register_budget, registers_of
from tilecc.compiler.analysis.roles import LEAST_PRODUCER_REGISTERS
from tilecc.compiler.dialects import hardware, staging, tc, tile
from tilecc.compiler.dialects.attributes import Int
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.types import is_tile
from tilecc.compiler.passes.base import TilePass, note_slow_path
from tilecc.compiler.passes.pipelining.fetch_loads import wants_lookahead
from tilecc.compiler.passes.pipelining.products import SLOTS_TO_CARRY, Arrangement, arrange
from tilecc.compiler.passes.simplify import remove_dead_code

MOST_PREFETCHED_REGISTERS = 32
SPARE_REGISTERS = 56
"""A loop with fewer to spare takes the producer's, whose spills cost less than its own. Sums in tensor
memory leave enough."""


@dataclass(frozen=True)
class ScheduleLoops(TilePass):
    name = "schedule-loops"
    rotate: bool = True
    """Whether a `wgmma` may fall a stage behind."""

    def run(self, kernel: tc.KernelOp) -> None:
        for op in filter(_is_consumed_load, kernel.walk()):
            if in_loop(op) and not is_per_thread(op, kernel) and (obstacle := _obstacle(kernel, op)):
                _note_synchronous(op, obstacle)
        for loop in reversed(find(kernel, tc.ForOp)):
            if kernel.settings.track == "simt" and not holds_tiles(loop):
                continue
            if (obstacle := loop_obstacle(loop)) is None:
                arrangement = arrange(kernel, loop, self.rotate)
                _schedule(kernel, loop, arrangement)
                budget = register_budget(kernel, kernel.settings.producer_registers)
                if arrangement.registers + SPARE_REGISTERS > budget and not uses_tensor_memory(kernel):
                    kernel.update(producer_registers=LEAST_PRODUCER_REGISTERS)
            elif any(map(is_async, loop.body.block.ops)):
                note_slow_path(loop, "this loop's products are issued as written", obstacle)
        if kernel.settings.stages and not any(map(cycles, rings(kernel))):
            note_slow_path(kernel, "`stages` sizes no ring", "no copy engine fetches a load in a loop")


def _obstacle(kernel: tc.KernelOp, load: Operation) -> str | None:
    if not is_tensor_load(load):
        return "only a `Tensor` can be read ahead, as nothing writes it"
    if not wants_lookahead(kernel, load):
        return (
            "`stages` is 1" if kernel.settings.stages else "each iteration has enough loads in flight already"
        )
    return lookahead_obstacle(load)


def _note_synchronous(load: Operation, why: str) -> None:
    note_slow_path(load, "this load is not issued ahead of its iteration", why)


def _is_consumed_load(op: Operation) -> bool:
    """A scalar that only places TMA's boxes is the producer's, which is ahead anyway."""
    if not isinstance(op, Load):
        return False
    work, seen = [op.result], set[Operation]()
    while work:
        for user in {use.operation for use in work.pop().uses} - seen:
            seen.add(user)
            if isinstance(user, ScalarOp) and not is_tile(user.result):
                work.append(user.result)
            elif not isinstance(user, staging.FetchOp) or staging.is_copied(user):
                return True
    return False


def _schedule(kernel: tc.KernelOp, loop: tc.ForOp, arrangement: Arrangement) -> None:
    ahead, body = _Ahead(loop), loop.body.block
    fetches = [op for op in arrangement.order if isinstance(op, staging.FetchOp) and staging.is_copied(op)]
    lead = _lead(fetches, arrangement)
    acquires = [ahead.split(fetch, lead) for fetch in fetches]
    if fetches:
        ahead.add(hardware.InstructionOp("copy_commit"), lead, like=fetches[0])
    copies = len(ahead.leads)
    remove_dead_code(body, keeping=ahead.in_use)
    _prefetch(kernel, ahead, arrangement)
    ahead.finish()
    remove_dead_code(body)
    if not ahead.leads and not any(isinstance(op, tile.MmaOp | staging.FetchOp) for op in body.ops):
        return

    main = [op for op in arrangement.order if op.parent]
    early = [op for op in ahead.leads if op.parent]
    if fetches and not lead:
        first = [op for op in list(ahead.leads)[:copies] if op.parent]
        order = [*first, *acquires, *(op for op in early if op not in first), *main]
    else:
        busy_from = arrangement.busy_from if fetches else None
        at = main.index(busy_from) + 1 if busy_from in main else 0
        order = [*acquires, *main[:at], *early, *main[at:]]
    stage = max(ahead.leads.values(), default=0)
    for position, op in enumerate([*order, *list(body.ops)[-1:]]):
        own = stage - ahead.leads.get(op, 0) + (op in arrangement.behind)
        staging.set_timing(op, staging.Timing(own, position))


def _prefetch(kernel: tc.KernelOp, ahead: "_Ahead", arrangement: Arrangement) -> None:
    room, chosen = min(register_budget(kernel) - arrangement.registers, MOST_PREFETCHED_REGISTERS), []
    for load in (op for op in arrangement.order if op.parent and _is_consumed_load(op)):
        cost = registers_of(load.results[0]) if is_tile(load.results[0]) else 0
        if _obstacle(kernel, load):
            continue
        if cost and cost > room:
            _note_synchronous(load, "a second copy of it would take too many registers")
            continue
        room -= cost
        chosen.append(load.results[0])
    ahead.prefetch(chosen)


def _lead(fetches: Sequence[staging.FetchOp], arrangement: Arrangement) -> int:
    """How many iterations ahead the loop's `cp.async` copies run. One wait serves them all."""
    found = [staging.ring_of(fetch.ring) for fetch in fetches]
    slots = min((ring.slots.data for ring in found), default=1)
    is_held = any(is_async(op) for fetch in fetches for op in readers(fetch.result))
    lead = slots - 1 - (is_held and slots >= SLOTS_TO_CARRY)
    for ring in found:
        ring.lead = Int(lead)
    return lead


class _Ahead:
    """The copies of a loop's ops that work on later iterations."""

    def __init__(self, loop: tc.ForOp) -> None:
        self._loop, self._body = loop, loop.body.block
        updates = list(self._body.ops)[-1].operands
        self._originals = dict(zip(loop.carried, zip(loop.inits, updates, strict=True), strict=True))
        self._copies: dict[tuple[SSAValue, int], SSAValue] = {}
        self._carried: dict[SSAValue, tuple[SSAValue, SSAValue]] = {}
        """For each new argument, its first value and its update."""
        self.leads: dict[Operation, int] = {}
        """In the order in which they stand."""

    @property
    def in_use(self) -> set[SSAValue]:
        """What later copies, or the loop's terminator, may yet take."""
        return set(self._copies.values())

    def add(self, op: Operation, lead: int, like: Operation) -> Operation:
        last = next((other for other in reversed(self.leads) if other.parent), None)
        builder = Builder.after(last) if last else Builder(self._body, self._body.first_op)
        builder.location, self.leads[op] = like.location, lead
        return builder.insert(op)

    def split(self, fetch: staging.FetchOp, lead: int) -> Operation:
        operands = {value: self._copy(value, lead, deepens=True) for value in fetch.operands}
        self.add(staging.FillOp.like(fetch, [operands[value] for value in fetch.operands]), lead, like=fetch)
        acquire = Builder.before(fetch).insert(staging.AcquireOp(fetch.ring))
        Rewriter.replace_op(fetch, [], acquire.results)
        return acquire

    def prefetch(self, loaded: Sequence[SSAValue]) -> None:
        copies = [self._copy(value, 0, deepens=True) for value in loaded]
        for value, copy in zip(loaded, copies, strict=True):
            value.replace_all_uses_with(copy)

    def _copy(self, value: SSAValue, lead: int, deepens: bool) -> SSAValue:
        """The value as an op with this lead would have it. With `deepens`, loads go a stage further."""
        op = value.owner
        if isinstance(value, BlockArgument) and value in self._originals:
            return self._recurrence(value, lead)
        if not isinstance(op, Operation) or op.parent is not self._body:
            return value
        lead += deepens and any(map(is_tensor_load, op.walk()))
        if (value, lead) not in self._copies:
            inputs = dict.fromkeys(given for inner in op.walk() for given in inner.operands)
            names = {given: self._copy(given, lead, deepens) for given in inputs}
            if (value, lead) not in self._copies:  # A recurrence may have led back here.
                copy = self.add(op.clone(names), lead, like=op)
                self._copies |= {(old, lead): new for old, new in zip(op.results, copy.results, strict=True)}
        return self._copies[value, lead]

    def _recurrence(self, argument: BlockArgument, lead: int) -> SSAValue:
        """A carried value runs ahead as a whole, any load that updates it included."""
        if (argument, lead) not in self._copies:
            init, update = self._originals[argument]
            copy = self._copies[argument, lead] = self._body.insert_arg(argument.type, len(self._body.args))
            self._carried[copy] = init, init
            self._carried[copy] = init, self._copy(update, lead, deepens=False)
        return self._copies[argument, lead]

    def finish(self) -> None:
        """Has the loop carry the new arguments."""
        if self._carried:
            loop, end = self._loop, list(self._body.ops)[-1]
            inits, updates = zip(*self._carried.values(), strict=True)
            end.operands = [*end.operands, *updates]
            longer = tc.ForOp(
                loop.start, loop.stop, loop.step, [*loop.inits, *inits], loop.body.detach_block(0)
            )
            Builder.before(loop).insert(longer)
            Rewriter.replace_op(loop, [], longer.outputs[: len(loop.outputs)])
