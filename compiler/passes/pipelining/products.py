"""Orders a loop's ops round its products, so that tensor cores and other arithmetic work at once.

`wgmma` and `tcgen05` are asynchronous. Of three orders, the first that fits the registers is taken:
- *Rotated.* A product that only accumulates, from an operand computed in registers, falls one stage behind.
  It is issued after the next iteration's first products, and runs during that iteration's arithmetic.
- *Hoisted.* Each product is issued as soon as its operands allow, after such reads of buffers as fit.
- As written.

`mma.sync` is not, so a loop's first product is cut into its steps of k. The copies go after the first step,
and the last step falls a stage behind, to run while the warps wait for their first operands.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.traits import is_side_effect_free

from tilecc.compiler.analysis.dataflow import defined_in, holds, used_in
from tilecc.compiler.analysis.footprint import readers, rings
from tilecc.compiler.analysis.layouts import compact
from tilecc.compiler.analysis.lookahead import is_tensor_load
from tilecc.compiler.analysis.mma_layouts import WARP_GROUP, Product, is_async, unit_of
from tilecc.compiler.analysis.operands import Origin
from tilecc.compiler.analysis.pressure import Pressure, register_budget, registers_of
from tilecc.compiler.dialects import staging, tc, tile
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.dialects.types import BufferType, dtype_of, is_tile, shape_of, tile_type
from tilecc.compiler.passes.base import note_slow_path

READ_MARGIN = 16
"""Registers left over, as an early read is not worth a spill."""
SLOTS_TO_CARRY = 3
"""A buffer that lasts into the next iteration takes two slots, and a third lets its copies run ahead."""


@dataclass
class Arrangement:
    order: list[Operation]
    behind: set[Operation] = field(default_factory=set)
    busy_from: Operation | None = None
    """Once this op is issued, the tensor cores have work, and copies can start without starving them."""
    registers: float = 0


def arrange(kernel: tc.KernelOp, loop: tc.ForOp, may_rotate: bool) -> Arrangement:
    body = _Body(loop)
    products = [op for op in body.ops if isinstance(op, tile.MmaOp)]
    nested = [op for op in body.ops if op.regions and holds(op, (tile.MmaOp, staging.Transfer))]
    written = Arrangement(body.ops, busy_from=next(iter(products), None), registers=body.pressure(body.ops))
    if nested or not products:
        return written
    if not any(map(is_async, products)):
        return _in_steps(kernel, loop, products, written)
    budget, order = max(register_budget(kernel), written.registers), body.hoisted([])
    hoisted = Arrangement(order, busy_from=next(filter(is_async, order)), registers=body.pressure(order))
    if hoisted.registers > budget:
        note_slow_path(
            loop, "this loop's products are issued as written", "earlier, they would not fit the registers"
        )
        return written
    tails = body.tails() if may_rotate else []
    registers = body.pressure(order, lasting={Origin.of(op.a).root for op in tails})
    if tails and registers > budget:
        note_slow_path(
            tails[0], "this product does not overlap the next iteration", "both would not fit the registers"
        )
    elif tails and (rotated := body.rotated(tails)):
        rotated.registers = registers
        _take_turns(kernel, rotated)
        return rotated
    return _reading_first(body, hoisted, budget)


def _reading_first(body: "_Body", best: Arrangement, budget: float) -> Arrangement:
    """A product in flight takes most of shared memory's bandwidth, and a read behind it waits long."""
    reads: list[Operation] = []
    for read in (op for op in body.ops if isinstance(op, staging.ReadOp)):
        order = body.hoisted(first := body.with_needs([*reads, read], []))
        if not any(map(is_async, first)) and (registers := body.pressure(order)) + READ_MARGIN <= budget:
            reads.append(read)
            best = Arrangement(order, busy_from=best.busy_from, registers=registers)
    return best


def _has_effect(op: Operation) -> bool:
    if isinstance(op, tc.IfOp):
        return any(_has_effect(inner) for region in op.regions for inner in region.block.ops)
    is_staging = isinstance(op, staging.FetchOp | staging.ReadOp | staging.StageOp)
    return not (is_staging or is_tensor_load(op) or is_side_effect_free(op))


class _Body:
    """A loop's ops, and which must precede which within an iteration."""

    def __init__(self, loop: tc.ForOp) -> None:
        self.loop = loop
        *self.ops, self.end = loop.body.block.ops
        self.needs: dict[Operation, set[Operation]] = {}
        self.depths: dict[Operation, int] = {}
        """How many products' results lie on the longest way to each op."""
        last_effect: list[Operation] = []
        last_fetch: dict[SSAValue, staging.FetchOp] = {}
        for op in self.ops:
            needs = {owner for value in used_in(op) if (owner := value.owner) in self.needs}
            if _has_effect(op):
                needs, last_effect = needs.union(last_effect), [op]
            if isinstance(op, tile.MmaOp) and constant_of(op.accumulator) is None:  # It adds in place.
                needs |= {other for other in self.needs if op.accumulator in used_in(other)}
            if isinstance(op, staging.FetchOp):
                if earlier := last_fetch.get(op.ring):
                    needs |= {earlier, *readers(earlier.result)}
                last_fetch[op.ring] = op
            self.needs[op] = {other for other in needs if isinstance(other, Operation)}
            self.depths[op] = max(
                (self.depths[other] + _waits(op, other) for other in self.needs[op]), default=0
            )

    def pressure(self, order: Sequence[Operation], lasting: Collection[SSAValue] = ()) -> float:
        """`lasting` tiles keep their registers from one iteration until the next makes them again."""
        invariant = (value for op in order for value in used_in(op) if not defined_in(value, self.loop))
        pressure = Pressure(lambda value: 0 if value in lasting else registers_of(value))
        return pressure.peak(order, [*self.end.operands, *invariant]) + sum(map(registers_of, lasting))

    def with_needs(self, wanted: Iterable[Operation], done: Sequence[Operation]) -> list[Operation]:
        found, skipped = set(wanted), set(done)
        for op in reversed(self.ops):
            if op in found and op not in skipped:
                found |= self.needs[op]
        return [op for op in self.ops if op in found and op not in skipped]

    def _dependents(self, values: Iterable[SSAValue]) -> list[Operation]:
        given, found = set(values), list[Operation]()
        for op in self.ops:
            if given & {*used_in(op), *op.results} or not self.needs[op].isdisjoint(found):
                found.append(op)
        return found

    def hoisted(self, done: list[Operation], without: Sequence[Operation] = ()) -> list[Operation]:
        order = list(done)
        products = [op for op in self.ops if is_async(op) and op not in without]
        for product in sorted(products, key=self.depths.__getitem__):
            order += self.with_needs([product], order)
        return order + [op for op in self.ops if op not in order and op not in without]

    def tails(self) -> list[tile.MmaOp]:
        found = self._accumulating(self.ops)
        while (lasting := [op for op in found if self._lasts(op.b, found)]) != found:
            found = self._accumulating(lasting)
        return found

    def _accumulating(self, candidates: Sequence[Operation]) -> list[tile.MmaOp]:
        found: list[tile.MmaOp] = []
        for op in reversed(candidates):
            if isinstance(op, tile.MmaOp) and is_async(op) and is_tile(op.a) and defined_in(op.a, self.loop):
                use = op.result.get_unique_use()
                if use and (use.operation is self.end or (use.operation in found and use.index == 2)):
                    found.insert(0, op)
        return found

    def _lasts(self, buffer: SSAValue, tails: list[tile.MmaOp]) -> bool:
        source = staging.source_of(buffer)
        if not isinstance(fetch := source.owner, staging.FetchOp) or not defined_in(source, self.loop):
            return not defined_in(source, self.loop)
        return staging.ring_of(fetch.ring).slots.data >= SLOTS_TO_CARRY or fetch in self._own_fetches(tails)

    def rotated(self, tails: list[tile.MmaOp]) -> Arrangement | None:
        results = [op.result for op in tails]
        accumulators = [
            arg for arg, update in zip(self.loop.carried, self.end.operands, strict=True) if update in results
        ]
        late = [op for op in self._dependents(accumulators) if op not in tails]
        behind = [*self._own_fetches(tails), *tails]
        heads = [op for op in self.ops if is_async(op) and op not in tails]
        if set(late) & set(heads) or any(
            other in tails for op in self.ops if op not in tails for other in self.needs[op]
        ):
            return None
        # A product in flight is still reading its operand's registers, so the next one is finished after it.
        last = self._dependents(Origin.of(op.a).root for op in tails)
        last = [op for op in last if op not in behind] if set(last).isdisjoint(heads) else []
        first = [op for op in heads if not self.depths[op]]
        order = [op for op in self.with_needs(first, []) if op not in first] + first
        if any(other not in order[:at] for at, op in enumerate(order) for other in self.needs[op]):
            order = self.with_needs(first, [])
        order += [op for op in self.ops if op in behind and op not in order]
        order = self.hoisted(order, without=[*tails, *late, *last])
        order += [op for op in late if op not in last] + last
        if not self._keeps_rings_in_order(order, behind):
            return None
        for op in tails:
            if isinstance(view := op.b.owner, staging.ViewOp) and view not in behind:
                # Only a fetched buffer itself passes from step to step, so that it is released just once.
                own = Builder.before(op).insert(view.clone())
                view.result.replace_uses_with_if(
                    own.result, lambda use: use.operation in tails and use.index == 1
                )
                order.insert(order.index(op), own)
                behind.append(own)
        return Arrangement(order, set(behind), busy_from=tails[-1])

    def _own_fetches(self, tails: list[tile.MmaOp]) -> list[Operation]:
        """TMA's, with their views, where only these products read them."""
        found: list[Operation] = []
        for op in self.ops:
            is_tma = isinstance(op, staging.FetchOp) and staging.ring_of(op.ring).engine.data == "tma"
            if is_tma and set(readers(op.results[0])) <= set(tails):
                views = (use.operation for use in op.results[0].uses if use.operation not in tails)
                found += [op, *views]
        return found

    def _keeps_rings_in_order(self, order: list[Operation], behind: list[Operation]) -> bool:
        fetches = [op for op in order if isinstance(op, staging.FetchOp)]
        for at, fetch in enumerate(fetches):
            others = [op for op in fetches[at + 1 :] + fetches[:at] if op.ring is fetch.ring]
            stop = order.index(others[0]) if others and others[0] in fetches[at:] else len(order)
            for reader in readers(fetch.result) if others else ():
                if (reader in behind) != (fetch in behind) or order.index(reader) > stop:
                    return False
        return True


def _waits(op: Operation, needed: Operation) -> bool:
    """One product may add onto another's result with no wait."""
    if not is_async(needed) or needed.results[0] not in used_in(op):
        return False
    return not (isinstance(op, tile.MmaOp) and is_async(op) and needed.results[0] not in (op.a, op.b))


def _take_turns(kernel: tc.KernelOp, rotated: Arrangement) -> None:
    """Two or three warp groups issue their products in turn, so that each computes while another's run. None
    may wait for another in the midst of its turn: at a barrier, or for a slot that the other holds."""
    order = rotated.order
    products = [op for op in order if isinstance(op, tile.MmaOp) and is_async(op)]
    assert rotated.busy_from is not None
    start, stop = order.index(products[0]), order.index(rotated.busy_from) + 1
    fetches = [staging.ring_of(op.ring) for op in order if isinstance(op, staging.FetchOp)]
    is_free = all(ring.engine.data == "tma" and ring.slots.data >= fetches.count(ring) for ring in fetches)
    is_run = all(isinstance(op, tile.MmaOp | staging.FetchOp | staging.ViewOp) for op in order[start:stop])
    has_groups = kernel.consumers // WARP_GROUP in (2, 3) and rings(kernel, "tma")
    if (
        has_groups
        and unit_of(products[0]) == "wgmma"
        and is_free
        and is_run
        and products[0] not in rotated.behind
    ):
        for at, kind in ((stop, "pass"), (start, "take")):
            order.insert(at, Builder.before(products[0]).insert(staging.TurnOp(kind)))


def _in_steps(
    kernel: tc.KernelOp, loop: tc.ForOp, products: list[tile.MmaOp], written: Arrangement
) -> Arrangement:
    op, end = products[0], loop.body.block.last_op
    product = Product.of(op, kernel.warps)
    is_buffered = all(isinstance(value.type, BufferType) for value in (op.a, op.b))
    if unit_of(op) != "mma_sync" or not is_buffered or len(product.shape) > 2 or product.steps < 2:
        return Arrangement(written.order, registers=written.registers)
    if not any(isinstance(other, staging.FetchOp) and staging.is_copied(other) for other in written.order):
        return written
    assert end is not None
    updates = dict(zip(loop.carried, end.operands, strict=True))
    only_accumulates = (
        updates.get(op.accumulator) is op.result and op.accumulator.has_one_use() and op.result.has_one_use()
    )
    steps = _cut(op, product)
    order = list(loop.body.block.ops)[:-1]
    found = Arrangement(order, busy_from=steps[1].prev_op, registers=written.registers)
    if only_accumulates and len(products) == 1:
        order.remove(steps[-1])
        order.insert(order.index(steps[0]), steps[-1])
        found.behind.add(steps[-1])
    return found


def _cut(op: tile.MmaOp, product: Product) -> list[Operation]:
    """Into one product for each step of k, on operands that are read into registers just before it."""
    builder, total, step = Builder.before(op), op.accumulator, product.one_step
    types = [
        tile_type(shape, dtype_of(operand), compact(layout))
        for operand, shape, layout in ((op.a, step.a_shape, step.a), (op.b, step.b_shape, step.b))
    ]
    steps = []
    for first in range(0, product.depth, step.depth):
        starts = first, first * shape_of(op.b)[1]
        a, b = (
            builder.value(staging.ReadOp(*parts)) for parts in zip((op.a, op.b), types, starts, strict=True)
        )
        steps.append(builder.insert(op.clone({op.a: a, op.b: b, op.accumulator: total})))
        steps[-1].operands[0] = a  # It may be the same buffer as `b`.
        total = steps[-1].result
    Rewriter.replace_op(op, [], [total])
    return list(steps)
