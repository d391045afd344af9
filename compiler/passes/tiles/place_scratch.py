"""Places a tile kernel's shared buffers by live range.

1. Buffers that live at once do not overlap. A life lasts to the end of the loop or branch of its last use,
   and that of a mbarrier for sends to the end of the kernel.
2. Each buffer is aligned.
3. Where one takes over memory that other threads may still be using, all the kernel's warps pass a barrier
   first. Within its own life, a buffer is ordered by the code that made it.
4. That barrier leaves out a producer warp, which would never come to it.
5. A SIMT kernel's own arrays are left to `allocate-shared`.
6. Strips never meet. So no buffer takes over another's memory, and each strip passes its own barrier.
"""

import sys
from collections import defaultdict
from typing import NamedTuple

from xdsl.ir import Operation

from tilecc.compiler.analysis.dataflow import find, holds
from tilecc.compiler.analysis.footprint import DECLARED, shared_arrays
from tilecc.compiler.analysis.hazards import CONSUMER_BARRIER, Hazards
from tilecc.compiler.analysis.live_ranges import first_fit, lives, overlap
from tilecc.compiler.dialects import hardware, memory, simt, tc
from tilecc.compiler.dialects.attributes import Int
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.layout import LANE_BITS, WARP_SIZE
from tilecc.compiler.passes.base import TilePass
from tilecc.compiler.passes.lower_tiles.groups import strip_barrier

PRIVATE_BYTES = 256
"""A buffer this small costs less to keep apart than a barrier would, for as many as `PRIVATE_COUNT`."""
PRIVATE_COUNT = 6


class PlaceScratch(TilePass):
    name = "place-scratch"

    def run(self, kernel: tc.KernelOp) -> None:
        places = _place(kernel)
        for alloc, place in places.items():
            alloc.offset = Int(place.start)

        allocs_of: dict[Operation, list[simt.AllocOp]] = defaultdict(list)
        for alloc in places:
            for op in (alloc, *(use.operation for use in alloc.result.uses)):
                allocs_of[op].append(alloc)

        def uses(op: Operation) -> list[_Use]:
            return [_Use(places[alloc], takes_over=alloc is op) for alloc in allocs_of.get(op, ())]

        consumers = (CONSUMER_BARRIER, kernel.warps * WARP_SIZE)
        group = consumers if holds(kernel, hardware.TmaLoadOp) else None
        for op in Hazards(uses, _conflict).needing_barriers(kernel.body.block):
            builder = Builder.before(op)
            if kernel.settings.strips > 1:
                strip_barrier(builder, builder.apply("shr", builder.position("thread"), LANE_BITS))
            else:
                builder.insert(simt.BarrierOp(group))


class _Use(NamedTuple):
    place: range
    takes_over: bool


def _conflict(earlier: _Use, later: _Use) -> bool:
    return later.takes_over and not earlier.takes_over and overlap(earlier.place, later.place)


def _place(kernel: tc.KernelOp) -> dict[simt.AllocOp, range]:
    sizes = {op: size for op, size in shared_arrays(kernel).items() if DECLARED not in op.attributes}
    sent_on = [send.barrier.owner for send in find(kernel, memory.SendOp)]
    small = [op for op, size in sizes.items() if size <= PRIVATE_BYTES and op not in sent_on]
    private = [*sizes] if kernel.settings.strips > 1 else [*sent_on, *small[:PRIVATE_COUNT]]
    times = {op: range(sys.maxsize) if op in private else life for op, life in lives(kernel, sizes).items()}
    return first_fit(sizes, times, lambda op: op.alignment.data)
