"""Keeps bulk stores, which land at no known time and through another proxy, in program order.

It puts a `tile.drain` and a barrier between:
1. a bulk store, and a later access to its array;
2. a bulk store, and a later fence or release, which may tell other blocks of it;
3. an ordinary write to the array, a fence or an acquire, and a later bulk store.

It spares them:
4. between relaxed adds whose results are unused;
5. between boxes that lie apart along some axis, in one iteration and in any two of each loop around both.

An earlier read needs only the barrier that `order-accesses` gives it.
"""

from functools import cache, partial

from xdsl.ir import Operation

from tilecc.compiler.analysis.accesses import effect_of
from tilecc.compiler.analysis.apartness import Apartness, Box
from tilecc.compiler.analysis.dataflow import holds
from tilecc.compiler.analysis.hazards import Hazards
from tilecc.compiler.analysis.participants import is_per_thread
from tilecc.compiler.dialects import simt, staging, tc
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.passes.base import TilePass


class OrderBulkStores(TilePass):
    name = "order-bulk-stores"

    def run(self, kernel: tc.KernelOp) -> None:
        if not holds(kernel, staging.BulkStoreOp):
            return
        hazards = Hazards(
            partial(_accesses, kernel), cache(partial(_conflict, Apartness(kernel))), barriers_suffice=False
        )
        for op in hazards.needing_barriers(kernel.body.block):
            builder = Builder.before(op)
            builder.insert(staging.DrainOp())
            builder.insert(simt.BarrierOp())


def _accesses(kernel: tc.KernelOp, op: Operation) -> list[Operation]:
    is_access = isinstance(op, tc.AccessOp | tc.FenceOp | staging.BulkStoreOp)
    return [op] if is_access and not is_per_thread(op, kernel) else []


def _orders(op: Operation, order: str) -> bool:
    return isinstance(op, tc.FenceOp) or (isinstance(op, tc.AtomicOp) and op.order.data in (order, "acq_rel"))


def _only_adds(op: Operation) -> bool:
    return (
        isinstance(op, tc.AtomicOp | staging.BulkStoreOp)
        and op.kind.data == "add"
        and not any(r.uses for r in op.results)
    )


def _conflict(boxes: Apartness, earlier: Operation, later: Operation) -> bool:
    if isinstance(earlier, staging.BulkStoreOp):
        return _orders(later, "release") or _may_clash(boxes, earlier, later)
    if not isinstance(later, staging.BulkStoreOp):
        return False
    writes = isinstance(earlier, tc.AccessOp) and effect_of(earlier) != "read"
    return _orders(earlier, "acquire") or (writes and _may_clash(boxes, later, earlier))


def _may_clash(boxes: Apartness, bulk: staging.BulkStoreOp, other: Operation) -> bool:
    if bulk.array not in other.operands or (_only_adds(bulk) and _only_adds(other)):
        return False
    return not (isinstance(other, Box) and boxes.lie_apart(bulk, other))
