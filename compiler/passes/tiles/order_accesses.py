"""Adds the barriers that make a block's accesses to global memory happen in program order.

1. A barrier parts two accesses to one array if either writes, as a bulk store or an atomic update does. The
   copies that a pass has made of a `tc.choose` count as one array, and so do a shared array's peers.
2. It is spared if one thread makes both accesses to any element: they are scalar writes or atomics, or boxes
   of one shape and layout that start at multiples of that shape, of which no load is held in copies.
   A realigned store hands elements to other lanes, so both are such stores or neither is.
3. It is spared too between relaxed updates of one commutative kind whose results are unused.
4. A fence, or an atomic that is not relaxed, counts as a write to every writable array.
5. Every path counts: either arm of a branch, a loop's next iteration or none at all, a break and a continue.
6. It is spared between boxes of the very same array that lie apart, as the parts of a tile do.
7. What each thread of a SIMT kernel does alone gets no barrier, which not all might reach.
"""

from collections.abc import Hashable
from functools import cache, partial
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.accesses import effect_of
from tilecc.compiler.analysis.apartness import Apartness
from tilecc.compiler.analysis.boxes import BoxOp, box_of, is_realigned
from tilecc.compiler.analysis.facts.fixpoint import Facts
from tilecc.compiler.analysis.hazards import Hazards
from tilecc.compiler.analysis.participants import is_per_thread
from tilecc.compiler.dialects import memory, simt, staging, tc, tile
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.choices import choice_of
from tilecc.compiler.dialects.types import array_of, is_tile, layout_of, shape_of
from tilecc.compiler.passes.base import TilePass

_COMMUTATIVE = ("add", "min", "max", "and", "or", "xor")


class _Access(NamedTuple):
    array: SSAValue | None
    """None for a fence, which orders every access."""
    writes: bool
    owners: Hashable = None
    """Two accesses that agree in this touch any one element from the same thread."""
    box: BoxOp | None = None


class OrderAccesses(TilePass):
    name = "order-accesses"

    def run(self, kernel: tc.KernelOp) -> None:
        boxes = Apartness(kernel)
        accesses = partial(_accesses, kernel=kernel, facts=boxes.facts)
        for op in Hazards(accesses, cache(partial(_conflict, boxes))).needing_barriers(kernel.body.block):
            Builder.before(op).insert(simt.BarrierOp())


def _owners(op: tc.AccessOp, kernel: tc.KernelOp, facts: Facts) -> Hashable:
    if isinstance(op, BoxOp):
        shape, layout = shape_of(box_of(op)), layout_of(box_of(op))
        multiples = map(facts.multiple, op.indices)
        on_one_lattice = all(multiple >= size for multiple, size in zip(multiples, shape, strict=True))
        has_one_reader = isinstance(op, tile.StoreOp) or not (layout.copies_mask or kernel.has_spare_warps)
        owners = shape, layout.threads, is_realigned(op, layout)
        return owners if on_one_lattice and has_one_reader else None
    is_scalar = not any(map(is_tile, op.operands))
    return "first thread" if is_scalar and not isinstance(op, tc.LoadOp) else None


def _accesses(op: Operation, kernel: tc.KernelOp, facts: Facts) -> list[_Access]:
    if is_per_thread(op, kernel):
        return []
    if isinstance(op, tc.FenceOp):
        return [_Access(None, True)]
    if isinstance(op, staging.BulkStoreOp):
        return [_Access(op.array, True, op.kind.data)]  # `order-bulk-stores` orders them among themselves.
    if not isinstance(op, tc.AccessOp) or array_of(op.array).ownership == "tensor":
        return []
    if isinstance(op, tc.AtomicOp):
        if op.order.data != "relaxed":
            return [_Access(None, True, _owners(op, kernel, facts))]
        if op.kind.data in _COMMUTATIVE and not op.result.uses:
            # Nothing can tell in which order updates of one kind were made.
            return [_Access(op.array, True, op.kind.data)]
    box = op if isinstance(op, BoxOp) else None
    return [_Access(op.array, effect_of(op) in ("write", "atomic write"), _owners(op, kernel, facts), box)]


def _memory(array: SSAValue | None) -> SSAValue | None:
    if array and (allocation := memory.allocation_of(array)):
        return allocation.result
    return choice.candidates[0] if array and (choice := choice_of(array)) else array


def _conflict(boxes: Apartness, earlier: _Access, later: _Access) -> bool:
    related = _memory(earlier.array) is _memory(later.array) or None in (earlier.array, later.array)
    same_threads = earlier.owners is not None and earlier.owners == later.owners
    if not (related and (earlier.writes or later.writes) and not same_threads):
        return False
    first, second = earlier.box, later.box
    return not (first and second and earlier.array is later.array and boxes.lie_apart(first, second))
