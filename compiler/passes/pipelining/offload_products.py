"""Hands a loop's `tcgen05` products to a multiplier warp, which sums them in tensor memory by itself. The
other warps only collect the sums, so what they then do overlaps the next piece's products.

1. The loop is a `for` that runs every iteration to its end, and all of its products are handed over, or none.
2. Each only accumulates: onto a carried value that starts at zero, and that nothing else in the loop reads.
   Those onto one value are of one kind.
3. TMA fetches both its operands, at least one of them in the loop, and only this loop's products read them.
4. It has no scales, which pass through registers.
5. Sums get a second slot only if that fits tensor memory beside all the kernel's other products.
"""

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.dataflow import defined_in, find
from tilecc.compiler.analysis.footprint import readers
from tilecc.compiler.analysis.lookahead import loop_obstacle
from tilecc.compiler.analysis.mma_layouts import Product, unit_of
from tilecc.compiler.analysis.tensor_layouts import may_follow, operand_cells, sum_cells
from tilecc.compiler.dialects import staging, tc, tile
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.dialects.tensor_memory import COLUMNS
from tilecc.compiler.dialects.types import is_tile
from tilecc.compiler.passes.base import TilePass, note_slow_path

Chain = list[tile.MmaOp]
"""Each adds onto the one before."""


class OffloadProducts(TilePass):
    name = "offload-products"

    def run(self, kernel: tc.KernelOp) -> None:
        products = [op for op in find(kernel, tile.MmaOp) if unit_of(op) == "tcgen05"]
        room = COLUMNS - sum(_columns(op, kernel.warps) for op in products if not _is_chained(op))
        for loop in dict.fromkeys(op.parent_op() for op in products):
            if not isinstance(loop, tc.ForOp):
                continue
            chains = {slot: chain for slot in range(len(loop.carried)) if (chain := _chain(loop, slot))}
            if obstacle := loop_obstacle(loop) or _obstacle(loop, [op for c in chains.values() for op in c]):
                note_slow_path(loop, "no multiplier warp takes this loop's products", obstacle)
                continue
            more = sum(_columns(chain[0], kernel.warps) for chain in chains.values())
            slots = 2 if more <= room else 1
            room -= more * (slots - 1)
            for slot in reversed(chains):
                _offload(kernel, loop, slot, chains[slot], slots)
            _drop_carried(loop, set(chains))


def _is_chained(op: tile.MmaOp) -> bool:
    return isinstance(op.accumulator.owner, tile.MmaOp) and not is_tile(op.a)


def _columns(op: tile.MmaOp, warps: int) -> int:
    product = Product.of(op, warps)
    return sum_cells(product).columns + is_tile(op.a) * operand_cells(product).columns


def _chain(loop: tc.ForOp, slot: int) -> Chain | None:
    """The products between a carried value and its update, if nothing else takes part."""
    value: SSAValue = loop.carried[slot]
    chain: Chain = []
    while (use := value.get_unique_use()) and use.operation.parent is loop.body.block:
        if not isinstance(op := use.operation, tile.MmaOp) or use.index != 2:
            is_update = isinstance(op, tc.YieldOp) and use.index == slot
            return chain if is_update and constant_of(loop.inits[slot]) == 0 else None
        if chain and (op.transposed != chain[0].transposed or not may_follow(op, chain[-1])):
            return None
        chain, value = [*chain, op], op.result
    return None


def _obstacle(loop: tc.ForOp, products: list[tile.MmaOp]) -> str | None:
    if set(products) != set(find(loop, tile.MmaOp)) or any(unit_of(op) != "tcgen05" for op in products):
        return "they do more than add up from zero in tensor memory"
    if any(op.scales for op in products):
        return "their scales pass through registers"
    buffers = [staging.source_of(value) for op in products for value in (op.a, op.b)]
    is_fetched = all(
        isinstance(op := each.owner, staging.FetchOp) and not staging.is_copied(op) for each in buffers
    )
    # A fetch in the loop shows that a warp by itself can tell how often it runs.
    if not is_fetched or not any(defined_in(buffer, loop) for buffer in buffers):
        return "TMA does not fetch their operands in the loop, as they take them"
    return (
        None
        if all(set(readers(each)) <= set(products) for each in buffers)
        else "their operands have other uses"
    )


def _offload(kernel: tc.KernelOp, loop: tc.ForOp, slot: int, chain: Chain, slots: int) -> None:
    sums = staging.SumsOp(chain[0], _columns(chain[0], kernel.warps), slots)
    Builder(kernel.body.block, kernel.body.block.first_op).insert(sums).location = chain[0].location
    for op in chain:
        for buffer in (op.a, op.b):
            ring = staging.ring_behind(buffer)
            assert ring is not None
            ring.for_multiplier = UnitAttr()
        Builder.before(op).insert(staging.AccumulateOp(sums.result, op.a, op.b))
        Rewriter.replace_op(op, [], [op.accumulator])
    loop.outputs[slot].replace_all_uses_with(Builder.after(loop).value(staging.CollectOp(sums.result)))


def _drop_carried(loop: tc.ForOp, slots: set[int]) -> None:
    kept, end = [at for at in range(len(loop.carried)) if at not in slots], list(loop.body.block.ops)[-1]
    end.operands = [end.operands[at] for at in kept]
    for argument in [loop.body.block.args[slot + 1] for slot in slots]:
        loop.body.block.erase_arg(argument)
    shorter = tc.ForOp(
        loop.start, loop.stop, loop.step, [loop.inits[at] for at in kept], loop.body.detach_block(0)
    )
    outputs = dict(zip(kept, Builder.before(loop).insert(shorter).outputs, strict=True))
    Rewriter.replace_op(loop, [], [outputs.get(at) for at in range(len(loop.outputs))])
