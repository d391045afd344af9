"""Splits a kernel with TMA fetches into a producer that fills the rings, the consumers, and any helpers.

1. The producer repeats what decides each fetch's place and whether it is reached: control flow, the values
   that flow through it, and every exit.
2. It repeats nothing else, so no effect happens twice.
3. It alone fills and shares rings, and the consumers acquire a slot wherever they fetched.
4. The rings stay outside both roles. A kernel without a TMA ring stays whole.
5. A multiplier repeats in the same way what decides its products. It alone acquires and releases their rings,
   and publishes the sums wherever the consumers collect them.
6. So does a scaler for the scales that it supplies, and for their rings. The consumers no longer load them.
"""

from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.dataflow import Slice, Structured, find, flows
from tilecc.compiler.analysis.footprint import lasting_ops, rings
from tilecc.compiler.analysis.pressure import scaler_registers
from tilecc.compiler.dialects import staging, tc
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.passes.base import TilePass
from tilecc.compiler.passes.simplify import remove_dead_code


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
        for collect in find(kernel, staging.CollectOp):
            Builder.before(collect).insert(staging.PublishOp(collect.sums))
        multiplier, scaler, consumer = _split_off(kernel, "multiplier"), _split_off(kernel, "scaler"), Block()
        if scaler:
            remove_dead_code(kernel.body.block)
            kernel.update(producer_registers=scaler_registers(_body(kernel)))
        for op in _body(kernel):
            consumer.add_op(kernel.body.block.detach_op(op))
        consumer.add_op(tc.YieldOp())
        Builder(kernel.body.block, kernel.body.block.last_op).insert(
            staging.SpecializeOp(producer, consumer, multiplier, scaler)
        )


def _body(kernel: tc.KernelOp) -> list[Operation]:
    lasting = lasting_ops(kernel)
    return [op for op in list(kernel.body.block.ops)[:-1] if op not in lasting]


def _role_of(op: Operation) -> str:
    if isinstance(op, staging.AcquireOp | staging.ReleaseOp):
        return staging.ring_of(op.ring).role
    if isinstance(op, staging.AccumulateOp | staging.PublishOp):
        return "multiplier"
    return "scaler" if isinstance(op, staging.SupplyOp) else "consumer"


def _split_off(kernel: tc.KernelOp, role: str) -> Block | None:
    own: dict[Operation, None] = {}
    for op in kernel.walk():
        if _role_of(op) == role or any(value.owner in own for value in op.operands):
            own[op] = None
    if not own:
        return None
    block = _Copier(Slice(kernel).add(own)).role(_body(kernel))
    for op in reversed(own):
        Rewriter.erase_op(op)
    return block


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
                attributes=op.attributes if isinstance(op, tc.AccessOp) else {},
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
