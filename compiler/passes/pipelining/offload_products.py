"""Hands a loop's `tcgen05` products to a multiplier warp, which sums them in tensor memory by itself. The
other warps only collect the sums, so what they then do overlaps the next piece's products.

1. The loop is a `for` that runs every iteration to its end, and all of its products are handed over, or none.
2. Each only accumulates: onto a carried value that starts at zero, and that nothing else in the loop reads.
   Those onto one value are of one kind.
3. TMA fetches both its operands, at least one of them in the loop, and only this loop's products read them.
4. A scaler warp brings any scales, so one warp alone must be able to make them: from `Tensor`s and what the
   whole block knows, with no `cp.async`, and with nothing that passes between warps.
5. What TMA fetches for the scales serves nothing else.
6. The slots for scales must fit tensor memory beside all the kernel's products. So must a second for sums.
"""

from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.dataflow import defined_in, find
from tilecc.compiler.analysis.footprint import readers
from tilecc.compiler.analysis.lookahead import loop_obstacle
from tilecc.compiler.analysis.mma_layouts import Product, unit_of
from tilecc.compiler.analysis.scaling import Scaling
from tilecc.compiler.analysis.tensor_layouts import may_follow, operand_cells, scale_cells, sum_cells
from tilecc.compiler.dialects import staging, tc, tile
from tilecc.compiler.dialects.attributes import Word
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.dialects.tensor_memory import COLUMNS, LEAST_RESERVED
from tilecc.compiler.dialects.types import is_tile, shape_of
from tilecc.compiler.passes.base import TilePass, note_slow_path

SCALE_SLOTS = 4
Chain = list[tile.MmaOp]
"""Each adds onto the one before."""


class OffloadProducts(TilePass):
    name = "offload-products"

    def run(self, kernel: tc.KernelOp) -> None:
        products = [op for op in find(kernel, tile.MmaOp) if unit_of(op) == "tcgen05"]
        room = COLUMNS - sum(_columns(op, kernel.warps) for op in products if not _is_chained(op))
        room -= sum(_ring_columns(op, kernel.warps) for op in products)
        for loop in dict.fromkeys(op.parent_op() for op in products):
            if not isinstance(loop, tc.ForOp):
                continue
            chains = {slot: chain for slot in range(len(loop.carried)) if (chain := _chain(loop, slot))}
            taken = [op for chain in chains.values() for op in chain]
            scaling = Scaling(kernel, taken)
            obstacle = loop_obstacle(loop) or _obstacle(loop, taken) or scaling.obstacle
            if not obstacle and room < 0 and any(op.scales for op in taken):
                obstacle = "tensor memory has no room for slots of their scales"
            if obstacle:
                note_slow_path(loop, "no multiplier warp takes this loop's products", obstacle)
                continue
            more = sum(_columns(chain[0], kernel.warps) for chain in chains.values())
            slots = 2 if more <= room else 1
            room -= more * (slots - 1)
            for fetch in scaling.fetches:
                staging.ring_of(fetch.ring).reader = Word("scaler")
            for slot in reversed(chains):
                _offload(kernel, loop, slot, chains[slot], slots)
            _drop_carried(loop, set(chains))


def _is_chained(op: tile.MmaOp) -> bool:
    return isinstance(op.accumulator.owner, tile.MmaOp) and not is_tile(op.a)


def _columns(op: tile.MmaOp, warps: int) -> int:
    product = Product.of(op, warps)
    return sum_cells(product).columns + is_tile(op.a) * operand_cells(product).columns


def _scale_columns(op: tile.MmaOp, warps: int) -> int:
    return sum(scale_cells(shape_of(each), warps).columns for each in op.scales)


def _ring_columns(op: tile.MmaOp, warps: int) -> int:
    """As `place-columns` aligns them."""
    return -(-SCALE_SLOTS * _scale_columns(op, warps) // LEAST_RESERVED) * LEAST_RESERVED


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
    start = Builder(kernel.body.block, kernel.body.block.first_op)
    start.location = chain[0].location
    sums = start.value(staging.SumsOp(chain[0], _columns(chain[0], kernel.warps), slots))
    for op in chain:
        for buffer in (op.a, op.b):
            ring = staging.ring_behind(buffer)
            assert ring is not None
            ring.reader = Word("multiplier")
        builder, scales = Builder.before(op), None
        if op.scales:
            scales = start.value(staging.ScalesOp(op, _scale_columns(op, kernel.warps), SCALE_SLOTS))
            builder.insert(staging.SupplyOp(scales, op.scales))
        builder.insert(staging.AccumulateOp(sums, op.a, op.b, scales))
        Rewriter.replace_op(op, [], [op.accumulator])
    loop.outputs[slot].replace_all_uses_with(Builder.after(loop).value(staging.CollectOp(sums)))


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
