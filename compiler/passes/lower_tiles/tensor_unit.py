"""Gives the ops on pending sums their meaning on `tcgen05`, where such a value is columns of tensor memory.

Products add in place, so a value has the columns of what it came from. Nothing of it need pass through a
loop, which carries a zero in its stead.
"""

from collections.abc import Callable, Sequence

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.mma_layouts import Product, is_async
from tilecc.compiler.analysis.tensor_layouts import Cells, sum_cells
from tilecc.compiler.dialects import hardware, staging, tc, tile
from tilecc.compiler.dialects.control import init_behind
from tilecc.compiler.dialects.types import dtype_of, is_tile, shape_of
from tilecc.compiler.passes.lower_tiles.products import Buffer
from tilecc.compiler.passes.lower_tiles.tensor_memory import TensorMemory
from tilecc.compiler.passes.lower_tiles.tensor_products import OwnProducts, SumRing
from tilecc.compiler.passes.lower_tiles.tensor_scales import ScaleRing, stored
from tilecc.compiler.passes.lower_tiles.threads import Held, ThreadBuilder


def _first_product(pending: SSAValue) -> tile.MmaOp:
    use = pending.get_unique_use()
    assert use is not None
    if isinstance(user := use.operation, tc.ForOp):
        return _first_product(user.carried[user.inits.index(pending)])
    assert isinstance(user, tile.MmaOp)
    return user


class TensorUnit:
    def __init__(self, builder: ThreadBuilder, kernel: tc.KernelOp) -> None:
        self._builder, self.memory = builder, TensorMemory(builder)
        self._homes: dict[SSAValue, tuple[SSAValue, Cells]] = {}
        self.sums: dict[SSAValue, SumRing] = {}
        self.scales: dict[SSAValue, ScaleRing] = {}
        # A loop may start each of its products again before it waits for any.
        if count := sum(map(is_async, kernel.walk())):
            self._own = OwnProducts(self.memory, most_in_flight=2 * count)

    def _new_home(self, op: tile.MmaOp) -> tuple[SSAValue, Cells]:
        cells = sum_cells(Product.of(op, self._builder.warps))
        return self.memory.columns(cells.columns), cells

    def _home(self, pending: SSAValue) -> tuple[SSAValue, Cells]:
        init = init_behind(pending)
        return self._homes[pending] if init is None else self._home(init)

    def pend(self, op: hardware.PendOp, fragment: SSAValue) -> SSAValue:
        self._homes[op.result] = self._new_home(_first_product(op.result))
        self.memory.store(*self._homes[op.result], fragment)
        return self._builder.word(0)

    def start(self, op: tile.MmaOp, a: Held | Buffer, b: Buffer, scales: Sequence[Held]) -> SSAValue:
        is_fresh = is_tile(op.accumulator)  # One that is still a plain tile is zero.
        sums, _ = self._homes[op.result] = self._new_home(op) if is_fresh else self._home(op.accumulator)
        placed = stored(self.memory, scales, [*map(shape_of, op.scales)]) if scales else None
        self._own.start(Product.of(op, self._builder.warps), sums, a, b, placed, is_fresh)
        return self._builder.word(0)

    def wait(self, op: hardware.ProductWaitOp, buffers: Sequence[SSAValue]) -> list[SSAValue]:
        self._own.wait(op.outstanding.data, buffers)
        sums = [self.memory.load(*self._home(value), dtype_of(value)) for value in op.values]
        if sums:
            self.memory.meet()  # Their columns may be given out again.
        return sums

    def offloaded(self, op: Operation, buffer_of: Callable[[SSAValue], Buffer]) -> SSAValue | None:
        warps = self._builder.warps
        if isinstance(op, staging.SumsOp):
            self.sums[op.result] = SumRing(
                self.memory, Product.onto(op, warps), dtype_of(op.tile), op.slots.data
            )
        elif isinstance(op, staging.ScalesOp):
            self.scales[op.result] = ScaleRing(self.memory, op)
        elif isinstance(op, staging.AccumulateOp):
            product = Product.onto(staging.sums_of(op.sums), warps, op.a)
            scales = self.scales[op.scales] if op.scales else None
            self.sums[op.sums].accumulate(product, buffer_of(op.a), buffer_of(op.b), scales)
        elif isinstance(op, staging.PublishOp):
            self.sums[op.sums].publish()
        else:
            return self.sums[op.operands[0]].collect()
        return None
