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
from tilecc.compiler.dialects.types import dtype_of, is_tile
from tilecc.compiler.passes.lower_tiles.products import Buffer
from tilecc.compiler.passes.lower_tiles.tensor_memory import TensorMemory
from tilecc.compiler.passes.lower_tiles.tensor_products import OwnProducts, Scales, SumRing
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
        self.rings: dict[SSAValue, SumRing] = {}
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

    def start(self, op: tile.MmaOp, a: Held | Buffer, b: Buffer, scales: Scales) -> SSAValue:
        is_fresh = is_tile(op.accumulator)  # One that is still a plain tile is zero.
        sums, _ = self._homes[op.result] = self._new_home(op) if is_fresh else self._home(op.accumulator)
        self._own.start(Product.of(op, self._builder.warps), sums, a, b, scales, is_fresh)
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
            self.rings[op.result] = SumRing(
                self.memory, Product.onto(op, warps), dtype_of(op.tile), op.slots.data
            )
        elif isinstance(op, staging.AccumulateOp):
            product = Product.onto(staging.sums_of(op.sums), warps, op.a)
            self.rings[op.sums].accumulate(product, buffer_of(op.a), buffer_of(op.b))
        elif isinstance(op, staging.PublishOp):
            self.rings[op.sums].publish()
        else:
            return self.rings[op.operands[0]].collect()
        return None
