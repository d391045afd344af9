"""Turns warp and block collectives into shuffles and, between warps, a trip through shared memory.

1. Only whole groups shuffle. In another block a group's collective is rejected, and a block collective goes
   through shared memory alone, between two barriers.
2. Threads are numbered over all three axes of the block.
3. A warp's last lane writes its total, and a barrier comes before any is read. In a loop a second one keeps
   the next iteration from overwriting the totals.
4. Past the last warp, a sum reads zero, and a minimum or maximum reads the last warp's total again.
5. A scan adds nothing from before the first lane or the first warp.
6. These barriers and arrays are marked, as they promise the kernel no ordering of its own accesses.
7. A whole warp reduces integers by `redux.sync`, on words whose sums cannot come round.
"""

from math import prod

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.dataflow import all_ops, in_loop
from tilecc.compiler.analysis.participants import holds_tiles
from tilecc.compiler.dialects import simt, tc
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.layout import LANE_BITS, WARP_SIZE
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.dialects.types import dtype_of, scratch_type
from tilecc.compiler.passes.base import KernelPass
from tilecc.core.dtypes import i32, i64, u32
from tilecc.core.errors import reject

_SUMMED_BITS = 32 - LANE_BITS


class LowerCollectives(KernelPass):
    name = "lower-collectives"
    tracks = ("simt",)

    def run(self, kernel: tc.KernelOp) -> None:
        for op in all_ops(kernel):
            if isinstance(op, simt.CollectiveOp):
                Rewriter.replace_op(op, [], [_Collective(op, kernel).lower()])


class _Collective:
    def __init__(self, op: simt.CollectiveOp, kernel: tc.KernelOp) -> None:
        self.op, self.kernel, self.builder = op, kernel, Builder.before(op)
        self.threads = threads = prod(kernel.settings.block)
        self.width = op.width.data if op.scope.data == "warp" else WARP_SIZE
        if threads % self.width and op.scope.data == "warp":
            raise reject("E0503", f"a warp collective needs whole groups, not {threads} threads", span_of(op))
        self.warps = threads // WARP_SIZE if op.scope.data == "block" else 1
        self.thread = self.builder.thread_number(kernel.settings.block)
        self.lane = self.builder.apply("and", self.thread, self.width - 1)
        self.warp = self.builder.apply("shr", self.thread, LANE_BITS)
        self.has_instruction = dtype_of(op.value).is_integer and self.width == WARP_SIZE

    def lower(self) -> SSAValue:
        kind = self.op.kind.data
        if self.threads % self.width:
            return self._one_by_one(kind)
        if kind in ("scan", "exclusive_scan"):
            return self._scan(exclusive=kind != "scan")
        function = "add" if kind == "sum" else kind
        total = self._reduce(function, self.op.value, self.width)
        if self.warps == 1:
            return total
        # Each run of `lanes` lanes reads all the warps' totals, so that every lane ends with the result.
        lanes = WARP_SIZE if self.has_instruction else 1 << (self.warps - 1).bit_length()
        source = self.builder.apply("and", self.lane, lanes - 1)
        return self._reduce(function, self._exchange(total, source, lanes, function), lanes)

    def _reduce(self, function: str, value: SSAValue, lanes: int) -> SSAValue:
        builder, dtype = self.builder, dtype_of(value)
        if not self.has_instruction:
            return self._butterfly(function, value, lanes)
        word = i32 if dtype.is_signed else u32

        def redux(part: SSAValue) -> SSAValue:
            return builder.value(simt.CollectiveOp("warp", self.op.kind.data, part))

        if dtype.bits <= 32:
            return builder.cast(redux(builder.cast(value, word)), dtype)
        if function == "add":
            total = builder.constant(0, dtype)
            for shift in range(0, dtype.bits, _SUMMED_BITS):
                part = builder.cast(builder.apply("shr", value, shift), u32)
                summed = builder.cast(redux(builder.apply("and", part, (1 << _SUMMED_BITS) - 1)), dtype)
                total = builder.apply("add", total, builder.apply("shl", summed, shift))
            return total
        own = builder.cast(builder.apply("shr", value, 32), word)
        high, loser = redux(own), u32.limits[function == "min"]
        low = redux(builder.apply("select", builder.apply("eq", own, high), builder.cast(value, u32), loser))
        return builder.apply(
            "or", builder.apply("shl", builder.cast(high, dtype), 32), builder.cast(low, dtype)
        )

    def _private(self, op: Operation) -> Operation:
        """A collective promises to order only its own array, and `sim` holds the kernel to that. Tile
        lowering counts on any barrier."""
        if not holds_tiles(self.kernel):
            op.attributes["collective"] = UnitAttr()
        return op

    def _one_by_one(self, kind: str) -> SSAValue:
        """Part of a warp cannot shuffle, so each thread folds the others' values from shared memory."""
        builder, value, thread = self.builder, self.op.value, self.thread
        values = self._shared("block_values", self.threads)
        builder.insert(tc.StoreOp(values, [thread], value))
        self._barrier()
        zero, one, everyone = (builder.constant(number, i64) for number in (0, 1, self.threads))
        stop = {"scan": builder.apply("add", thread, 1), "exclusive_scan": thread}.get(kind, everyone)
        function = kind if kind in ("min", "max") else "add"
        (result,) = builder.loop(
            (zero, stop, one),
            [builder.constant(0, dtype_of(value)) if function == "add" else value],
            lambda other, total: [
                builder.apply(function, total[0], builder.value(tc.LoadOp(values, [other])))
            ],
        )
        self._barrier()
        return result

    def _scan(self, exclusive: bool) -> SSAValue:
        builder = self.builder
        running = result = self._running_sum(self.op.value, self.width)
        if exclusive:
            result = builder.apply("select", builder.apply("gt", self.lane, 0), self._up(running, 1), 0)
        if self.warps == 1:
            return result
        totals = self._running_sum(self._exchange(running, self.lane, WARP_SIZE, "add"), self.warps)
        before = builder.value(simt.ShuffleOp("index", totals, builder.apply("sub", self.warp, 1)))
        is_later = builder.apply("gt", self.warp, 0)
        return builder.apply("select", is_later, builder.apply("add", before, result), result)

    def _shared(self, name: str, size: int) -> SSAValue:
        top, type = self.kernel.body.block, scratch_type("shared", (size,), dtype_of(self.op.value))
        with self.builder.inside(top, top.first_op):
            return self.builder.value(self._private(simt.AllocOp(name, type)))

    def _barrier(self) -> None:
        self.builder.insert(self._private(simt.BarrierOp()))

    def _butterfly(self, function: str, value: SSAValue, lanes: int) -> SSAValue:
        for bit in reversed(range(lanes.bit_length() - 1)):
            other = self.builder.value(
                simt.ShuffleOp("xor", value, self.builder.constant(1 << bit, i32), self.width)
            )
            value = self.builder.apply(function, value, other)
        return value

    def _up(self, value: SSAValue, distance: int) -> SSAValue:
        return self.builder.value(
            simt.ShuffleOp("up", value, self.builder.constant(distance, i32), self.width)
        )

    def _running_sum(self, value: SSAValue, lanes: int) -> SSAValue:
        builder = self.builder
        for bit in range((lanes - 1).bit_length()):
            total = builder.apply("add", self._up(value, 1 << bit), value)
            value = builder.apply("select", builder.apply("ge", self.lane, 1 << bit), total, value)
        return value

    def _exchange(self, value: SSAValue, source: SSAValue, sources: int, function: str) -> SSAValue:
        """What the last lane of warp `source` holds; past the last warp, something that changes nothing."""
        builder, totals = self.builder, self._shared("warp_totals", self.warps)
        builder.insert(tc.StoreOp(totals, [self.warp], value, builder.apply("eq", self.lane, WARP_SIZE - 1)))
        self._barrier()
        exists = None
        if sources > self.warps and function == "add":
            exists = builder.apply("lt", source, self.warps)
        elif sources > self.warps:
            source = builder.apply("min", source, self.warps - 1)
        result = builder.value(tc.LoadOp(totals, [source], exists))
        if in_loop(self.op):
            self._barrier()  # The next iteration must not overwrite what a slow warp still needs.
        return result
