"""Waits for what runs asynchronously as late as it can, and gives ring slots back as early as it can.

1. A product is waited for before its result is used, before control leaves its block, and before its
   operands' registers or memory are wanted again. Only a product that `may_follow` adds onto it at once.
2. A loop keeps its products in flight from one iteration into the next if each only accumulates onto a
   carried value, and reads no registers, scales or buffer that the next iteration would overwrite.
3. A TMA slot is released after its last reader, behind a proxy fence if that read it into registers.
4. `cp.async` copies are waited for before their acquire. Unless each thread reads only its own, a barrier
   follows, which also frees the slot that is filled next, and a product needs a proxy fence before that.
5. Products that one instruction can compute are brought together, unless a result is used between them. They
   then start and finish as one.
6. Where warp groups take turns, a wait is kept below the first reduction since the last product or wait,
   unless a slow function comes before that, and so outlasts the products.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile

from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.dataflow import defined_in, find, holds, may_exit, used_in, users_of
from tilecc.compiler.analysis.footprint import last_reader, readers
from tilecc.compiler.analysis.mma_layouts import continues, is_async, is_joined, with_joined
from tilecc.compiler.analysis.operands import Origin
from tilecc.compiler.analysis.tensor_layouts import may_follow
from tilecc.compiler.dialects import hardware, simt, staging, tc, tile
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.dialects.types import BufferType, PendingType, ShapedType, TileType, is_tile
from tilecc.compiler.passes.base import TilePass


class PlaceWaits(TilePass):
    name = "place-waits"

    def run(self, kernel: tc.KernelOp) -> None:
        blocks = list(kernel.body.block.walk_blocks())
        for block in blocks:
            _place_waits(block)
        for block in blocks:
            _wait_for_copies(block, has_async_products=holds(kernel, hardware.ProductWaitOp))
            made = (value for op in block.ops if not isinstance(op, staging.ViewOp) for value in op.results)
            rings = {
                value: ring
                for value in (*block.args, *made)
                if isinstance(value.type, BufferType) and (ring := _ring_to_release(value))
            }
            lull = _lull(block, [last_reader(buffer) for buffer in rings if _is_read(buffer)])
            for buffer, ring in rings.items():
                _release(block, buffer, ring, lull)


def _ring_to_release(buffer: SSAValue) -> staging.RingOp | None:
    """None if a loop takes the buffer over, or keeps it into its next iteration."""
    ring = staging.ring_behind(buffer)
    is_passed_on = any(isinstance(op, tc.YieldOp | tc.ForOp) for op in readers(buffer))
    return ring if ring and ring.engine.data == "tma" and not is_passed_on else None


def _is_read(buffer: SSAValue) -> bool:
    """By the consumers, into registers. A scaler fences as it releases."""
    ring = staging.ring_behind(buffer)
    is_theirs = ring is None or ring.role == "consumer"
    return is_theirs and any(
        not is_async(op) and not isinstance(op, hardware.ProductWaitOp) for op in readers(buffer)
    )


def _lull(block: Block, reads: Sequence[Operation]) -> Operation:
    """Where a fence after all these reads costs least: before a wait for every product, or else last."""
    ops = list(block.ops)
    later = ops[max(map(ops.index, reads), default=0) + 1 :]
    waits = (op for op in later if isinstance(op, hardware.ProductWaitOp) and not op.outstanding.data)
    return next(waits, ops[-1])


def _release(block: Block, buffer: SSAValue, ring: staging.RingOp, lull: Operation) -> None:
    last, is_read = last_reader(buffer), _is_read(buffer)
    if is_read and _can_share_a_fence(block, ring):
        last = next(_preceding(lull))
    builder = Builder.after(last)
    if is_read and not _is_fenced(last):
        builder.insert(hardware.InstructionOp("fence_async_shared"))
    if not any(
        isinstance(op, staging.ReleaseOp) and op.keep.data and op.ring is ring.result for op in block.ops
    ):
        builder.insert(staging.ReleaseOp(ring.result))


def _can_share_a_fence(block: Block, ring: staging.RingOp) -> bool:
    """A fence is slow, so an iteration's releases share one."""
    fetches = users_of(ring.result, staging.FetchOp)
    is_own = sum(block.find_ancestor_op_in_block(op) is not None for op in fetches) == 1
    is_straight = isinstance(block.parent_op(), tc.ForOp) and not any(map(may_exit, block.ops))
    return is_straight and is_own and ring.slots.data > 2


def _is_fenced(last: Operation) -> bool:
    op = next(op for op in (last, *_preceding(last)) if not isinstance(op, staging.ReleaseOp))
    return isinstance(op, hardware.InstructionOp) and op.kind.data == "fence_async_shared"


def _wait_for_copies(block: Block, has_async_products: bool) -> None:
    for is_acquire, group in groupby(list(block.ops), lambda op: isinstance(op, staging.AcquireOp)):
        ops = list(group)
        rings = [staging.ring_of(op.operands[0]) for op in ops if is_acquire]
        if not rings:
            continue
        lead, is_shared = _lead(rings[0]), not all(ring.private for ring in rings)
        builder = Builder.before(ops[0])
        builder.insert(hardware.InstructionOp("copy_wait", max(lead - 1, 0)))
        if is_shared and has_async_products:
            builder.insert(hardware.InstructionOp("fence_async_shared"))
        if is_shared:
            builder.insert(simt.BarrierOp())
        if is_shared and not lead:
            fills = (op for op in _preceding(ops[0]) if isinstance(op, staging.FillOp))
            Builder.before(next(op for op in fills if op.ring is rings[0].result)).insert(simt.BarrierOp())


def _preceding(op: Operation) -> Iterator[Operation]:
    while op.prev_op is not None:
        yield (op := op.prev_op)


def _lead(ring: staging.RingOp) -> int:
    return ring.lead.data if ring.lead else 0


def _retyped(value: SSAValue, kind: type[ShapedType]) -> ShapedType:
    assert isinstance(value.type, ShapedType)
    return kind(value.type.data)


def _make_pending(value: SSAValue) -> SSAValue:
    return Rewriter.replace_value_with_new_type(value, _retyped(value, PendingType))


def _pend(builder: Builder, value: SSAValue) -> SSAValue:
    return builder.value(
        hardware.PendOp.create(operands=[value], result_types=[_retyped(value, PendingType)])
    )


def _buffers(products: Sequence[tile.MmaOp]) -> list[SSAValue]:
    operands = [value for op in products for value in (op.a, op.b) if isinstance(value.type, BufferType)]
    return list(dict.fromkeys(map(staging.source_of, operands)))


def _wait(
    builder: Builder, outstanding: int, values: Sequence[SSAValue], buffers: Sequence[SSAValue]
) -> Operation:
    wait = hardware.ProductWaitOp(
        outstanding, values, buffers, [_retyped(value, TileType) for value in values]
    )
    builder.insert(wait)
    for value, finished in zip(values, wait.outputs, strict=True):
        value.replace_uses_with_if(finished, lambda use: use.operation is not wait)
    return wait


def _bring_together(block: Block) -> None:
    for op in [
        op for op in reversed(block.ops) if isinstance(op, tile.MmaOp) and op.first_column is not None
    ]:
        between = list(takewhile(lambda other: not continues(op, other), _preceding(op)))  # noqa: B023
        earlier = (between[-1] if between else op).prev_op
        if earlier and not any(may_exit(each) or earlier.results[0] in used_in(each) for each in between):
            block.insert_op_before(block.detach_op(earlier), op)


def _instructions(flight: Sequence[tile.MmaOp]) -> int:
    return sum(not is_joined(product) for product in flight)


def _place_waits(block: Block) -> None:
    _bring_together(block)
    flight: list[tile.MmaOp] = []
    for op in [op for op in block.ops if not is_joined(op)]:
        if op is block.last_op and flight and _carry_over(block, flight):
            return
        issued = with_joined(op) if isinstance(op, tile.MmaOp) and is_async(op) else []
        if count := max(_due_before(each, flight) for each in issued or [op]):
            count += len(with_joined(flight[count - 1])) - 1
            done, flight = flight[:count], flight[count:]
            results = [product.result for product in done if not _is_chained(product, [*done, *flight])]
            wait = _wait(Builder.before(op), _instructions(flight), results, _buffers(done))
            if any(isinstance(each, staging.TurnOp) for each in block.ops):
                _hold_back(wait)
        for product in issued:
            if is_tile(product.accumulator) and constant_of(product.accumulator) != 0:
                product.operands[2] = _pend(Builder.before(op), product.accumulator)
            _make_pending(product.result)
        flight += issued


def _hold_back(wait: Operation) -> None:
    """ptxas would move it above all the arithmetic that its products are to overlap. Holding it back further
    than a reduction takes registers, and parts instructions that should be interleaved."""
    since = takewhile(lambda op: not isinstance(op, tile.MmaOp | hardware.ProductWaitOp), _preceding(wait))
    for op in reversed([*since]):
        if isinstance(op, tc.ApplyOp) and op.function.is_approximate and is_tile(op.result):
            return
        if isinstance(op, tile.ReduceOp):
            Builder.after(op).insert(hardware.InstructionOp("keep_order"))
            return


def _due_before(op: Operation, flight: Sequence[tile.MmaOp]) -> int:
    """How many of the products in flight must have finished when the op starts."""
    if not flight:
        return 0
    if op.next_op is None or may_exit(op) or (op.regions and any(map(is_async, op.walk()))):
        return len(flight)
    used = used_in(op)
    if (
        isinstance(op, tile.MmaOp)
        and is_async(op)
        and op.accumulator.has_one_use()
        and may_follow(op, op.accumulator.owner)
    ):
        used.remove(op.accumulator)  # It chains onto that product, with no wait.
    count = max((at + 1 for at, p in enumerate(flight) if p.result in used or _replaces(op, p.a)), default=0)
    if isinstance(op, staging.AcquireOp):
        return len(flight)  # The barrier here frees a slot, which only a loop's own carry-over accounts for.
    if isinstance(op, staging.StageOp):
        return len(flight)
    return max([count, *(_in_the_way(fetch, flight) for fetch in find(op, staging.FetchOp))])


def _replaces(op: Operation, operand: SSAValue) -> bool:
    """Whether the op makes the next iteration's value of a carried tile, best in the same registers."""
    if not (isinstance(operand, BlockArgument) and is_tile(operand) and operand.block is op.parent):
        return False
    update = list(operand.block.ops)[-1].operands[operand.index - isinstance(op.parent_op(), tc.ForOp)]
    return Origin.of(update).root.owner is op


def _in_the_way(op: staging.FetchOp, flight: Sequence[tile.MmaOp]) -> int:
    """How many products must finish for the fetch to find a slot, and to give it back in its turn."""
    holders = [
        position + 1
        for position, product in enumerate(flight)
        if any(staging.ring_behind(buffer) is op.ring.owner for buffer in _buffers([product]))
    ]
    # A release frees the oldest slot, and only another product is sure to finish after those in flight.
    keeps_one = staging.ring_of(op.ring).slots.data > 1 and any(map(is_async, readers(op.result)))
    return max(holders[:-1] if keeps_one else holders, default=0)


def _is_chained(product: tile.MmaOp, others: Sequence[tile.MmaOp]) -> bool:
    return any(other.accumulator is product.result for other in others)


def _carried_slot(loop: tc.ForOp, product: tile.MmaOp) -> tuple[int, Operation] | None:
    """Where the loop carries the chain that ends in this product, and the op that opens the chain."""
    end = loop.body.block.last_op
    if end is None or [use.operation for use in product.result.uses] != [end]:
        return None
    while isinstance(earlier := product.accumulator.owner, tile.MmaOp):
        product = earlier
    slot, pend = end.operands.index(_chain_result(product)), product.accumulator.owner
    opens = (
        isinstance(pend, hardware.PendOp) and pend.input is loop.carried[slot] and pend.input.has_one_use()
    )
    return (slot, pend) if opens and isinstance(pend, Operation) else None


def _chain_result(product: tile.MmaOp) -> SSAValue:
    """The last result of the chain that the product belongs to."""
    while isinstance(user := next(iter(product.result.uses)).operation, tile.MmaOp):
        product = user
    return product.result


def _has_spare_slot(ring: SSAValue) -> bool:
    return staging.ring_of(ring).slots.data > _lead(staging.ring_of(ring)) + 1


def _carry_over(block: Block, flight: list[tile.MmaOp]) -> bool:
    loop = block.parent_op()
    if not isinstance(loop, tc.ForOp) or any(map(may_exit, block.ops)) or any(is_tile(op.a) for op in flight):
        return False
    if any(op.scales for op in flight):
        return False  # The next iteration's would take their columns.
    if any(isinstance(value.type, BufferType) for value in loop.carried):
        return False  # The release after the loop would come before that buffer's last reader.
    renewed = [buffer.owner for buffer in _buffers(flight) if defined_in(buffer, loop)]
    rings = [
        op.ring
        for op in renewed
        if isinstance(op, staging.FetchOp | staging.AcquireOp) and _has_spare_slot(op.ring)
    ]
    chains = [_carried_slot(loop, product) for product in flight if not _is_chained(product, flight)]
    fetched = [op.ring for op in loop.walk() if isinstance(op, staging.FetchOp)]
    if len(rings) < len(renewed) or len(set(fetched)) < len(fetched) or None in chains:
        return False
    slots = [chain[0] for chain in chains if chain]
    for slot, pend in filter(None, chains):
        pend.results[0].replace_all_uses_with(_make_pending(loop.carried[slot]))
        Rewriter.erase_op(pend)
        loop.operands[3 + slot] = _pend(Builder.before(loop), loop.inits[slot])
    inner, outer = Builder(block, block.last_op), Builder.after(loop)
    _wait(inner, _instructions(flight), [], [])
    lasting = [buffer for buffer in _buffers(flight) if not defined_in(buffer, loop)]
    copied = [ring for ring in rings if staging.ring_of(ring).engine.data == "cp_async"]
    _wait(outer, 0, [_make_pending(loop.outputs[slot]) for slot in slots], lasting + copied)
    for ring in (ring for ring in rings if ring not in copied):
        inner.insert(staging.ReleaseOp(ring, keep=1))
        outer.insert(staging.ReleaseOp(ring))
    return True
