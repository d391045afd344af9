"""In a kernel with a producer warp, hands a store that needs a layout conversion to TMA instead.

TMA writes land at no known time, so:
1. the store is the kernel's last access to its array, its only write to it, and in no loop;
2. the kernel has no atomic or fence, through which it could tell other blocks of the store;
3. the box starts at a piece's origin or further in, as TMA refuses negative coordinates.
"""

from dataclasses import dataclass

from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.copies import copy_engine_obstacle, warp_chunk
from tilecc.compiler.analysis.dataflow import find, holds, in_loop
from tilecc.compiler.analysis.footprint import bulk_store_bytes, cycles, rings, room_for_rings
from tilecc.compiler.dialects import staging, tc, tile
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.types import array_of, bytes_of, layout_of, shape_of
from tilecc.compiler.passes.base import TilePass, note_slow_path


@dataclass(frozen=True)
class StoreByTma(TilePass):
    name = "store-by-tma"

    def run(self, kernel: tc.KernelOp) -> None:
        if not rings(kernel, "tma"):
            return
        stores = find(kernel, tile.StoreOp)
        for store in stores:
            if isinstance(convert := store.value.owner, staging.ConvertOp):
                if obstacle := _obstacle(kernel, store, convert):
                    note_slow_path(store, "this store does not use TMA", obstacle)
                    continue
                Builder.before(store).insert(staging.BulkStoreOp(store.array, store.indices, convert.input))
                Rewriter.erase_op(store)
                if not convert.result.uses:
                    Rewriter.erase_op(convert)


def _obstacle(kernel: tc.KernelOp, store: tile.StoreOp, convert: staging.ConvertOp) -> str | None:
    array, layout = array_of(store.array), layout_of(convert.input)
    *earlier, last = (
        op for op in kernel.walk() if store.array in op.operands and isinstance(op, tc.AccessOp)
    )
    was_written = not all(isinstance(op, tc.LoadOp | tile.LoadOp) for op in earlier)
    if last is not store or in_loop(store) or was_written:
        return "the array is accessed again"
    if holds(kernel, (tc.AtomicOp, tc.FenceOp)):
        return "the kernel has atomics or fences"
    if array.piece is None or None in array.piece:
        return "it is not to a partition with a fixed piece"
    if layout.copies_mask or warp_chunk(array, shape_of(store.value), layout) is None:
        return "a warp's share of it is too narrow"
    needed = sum(bytes_of(ring.result) * (2 if cycles(ring) else 1) for ring in rings(kernel))
    if not holds(kernel, staging.BulkStoreOp) and room_for_rings(kernel) < needed + bulk_store_bytes(kernel):
        return "the loads leave it no shared memory"
    return copy_engine_obstacle(store)
