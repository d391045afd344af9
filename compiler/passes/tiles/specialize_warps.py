"""Splits a kernel with TMA fetches into a producer that fills the rings, the consumers, and any multiplier.

1. The producer repeats what decides each fetch's place and whether it is reached: control flow, the values
   that flow through it, and every exit.
2. It repeats nothing else, so no effect happens twice.
3. It alone fills and shares rings, and the consumers acquire a slot wherever they fetched.
4. The rings stay outside both roles. A kernel without a TMA ring stays whole.
5. A multiplier repeats in the same way what decides its products. It alone acquires and releases their rings,
   and publishes the sums wherever the consumers collect them.
"""

from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.dataflow import Slice, Structured, find, flows
from tilecc.compiler.analysis.footprint import lasting_ops, rings
from tilecc.compiler.dialects import staging, tc
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.passes.base import TilePass


class SpecializeWarps(TilePass):
    name = "specialize-warps"

    def run(self, kernel: tc.KernelOp) -> None:
        if not rings(kernel, "tma"):
            return
        fetches = find(kernel, staging.FetchOp)
        shares = find(kernel, staging.ShareOp)
        producer = _Copier(Slice(kernel).add([*fetches, *shares])).role(_body(kernel))
        for share in shares:
            Rewriter.erase_op(share)
        for fetch in fetches:
            fetch.result.replace_all_uses_with(Builder.before(fetch).value(staging.AcquireOp(fetch.ring)))
            Rewriter.erase_op(fetch)
        multiplier, consumer = _split_off_multiplier(kernel), Block()
        for op in _body(kernel):
            consumer.add_op(kernel.body.block.detach_op(op))
        consumer.add_op(tc.YieldOp())
        Builder(kernel.body.block, kernel.body.block.last_op).insert(
            staging.SpecializeOp(producer, consumer, multiplier)
        )


def _body(kernel: tc.KernelOp) -> list[Operation]:
    lasting = lasting_ops(kernel)
    return [op for op in list(kernel.body.block.ops)[:-1] if op not in lasting]


def _is_multipliers(op: Operation) -> bool:
    if isinstance(op, staging.AcquireOp | staging.ReleaseOp):
        return staging.ring_of(op.ring).for_multiplier is not None
    if isinstance(op, staging.ViewOp):
        return isinstance(op.input.owner, Operation) and _is_multipliers(op.input.owner)
    return isinstance(op, staging.AccumulateOp | staging.PublishOp)


def _split_off_multiplier(kernel: tc.KernelOp) -> Block | None:
    for collect in find(kernel, staging.CollectOp):
        Builder.before(collect).insert(staging.PublishOp(collect.sums))
    if not (own := list(filter(_is_multipliers, kernel.walk()))):
        return None
    role = _Copier(Slice(kernel).add(own)).role(_body(kernel))
    for op in reversed(own):
        Rewriter.erase_op(op)
    return role


class _Copier:
    """Copies the ops of a slice, with control flow that carries only the slice's values."""

    def __init__(self, needed: Slice) -> None:
        self.needed = needed
        self.names: dict[SSAValue, SSAValue] = {}
        # A `for` carries a value and gives it as a result, or does neither.
        while missing := [
            value
            for op in needed.ops
            if isinstance(op, tc.ForOp)
            for pair in zip(op.carried, op.outputs, strict=True)
            for value in pair
            if value not in needed.values and needed.values.intersection(pair)
        ]:
            needed.add(missing)

    def role(self, ops: list[Operation]) -> Block:
        block = Block()
        for op in ops:
            self.copy(op, block)
        block.add_op(tc.YieldOp())
        return block

    def copy(self, op: Operation, block: Block) -> None:
        if op not in self.needed.ops and not isinstance(op, tc.YieldOp):
            return
        dropped = {position for position, target in flows(op) if target not in self.needed.values}
        operands = [self.names.get(v, v) for position, v in enumerate(op.operands) if position not in dropped]
        results = [v for v in op.results if v in self.needed.values or not isinstance(op, Structured)]
        if isinstance(op, staging.FetchOp):
            new: Operation = staging.FillOp.like(op, operands)
        else:
            new = type(op).create(
                operands=operands,
                result_types=[value.type for value in results],
                properties=op.properties,
                regions=[Region(self._copy_block(region.block)) for region in op.regions],
            )
        new.location = op.location
        self.names |= zip(results, new.results, strict=False)
        block.add_op(new)

    def _copy_block(self, block: Block) -> Block:
        parent = block.parent_op()
        kept = [
            v
            for v in block.args
            if v in self.needed.values or (isinstance(parent, tc.ForOp) and v is parent.counter)
        ]
        new = Block(arg_types=[value.type for value in kept])
        self.names |= zip(kept, new.args, strict=True)
        for op in block.ops:
            self.copy(op, new)
        return new
