"""Places a tile kernel's shared buffers by live range, and adds a barrier where one takes over memory that
other threads may still be using. Within its own life, a buffer is ordered by the code that made it."""

from dataclasses import dataclass

from xdsl.ir import Operation

from tilecc.compiler.analysis.dataflow import holds, last_user
from tilecc.compiler.analysis.hazards import CONSUMER_BARRIER, Hazards
from tilecc.compiler.dialects import hardware, simt, tc
from tilecc.compiler.dialects.attributes import Int
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.layout import WARP_SIZE
from tilecc.compiler.dialects.types import array_of
from tilecc.compiler.passes.base import TilePass

PRIVATE_BYTES = 256
"""A buffer this small costs less to keep apart than a barrier would, for as many as `PRIVATE_COUNT`."""
PRIVATE_COUNT = 6


@dataclass(frozen=True)
class PlaceScratch(TilePass):
    name = "place-scratch"

    def run(self, kernel: tc.KernelOp) -> None:
        places = _place(kernel)
        for alloc, place in places.items():
            alloc.offset = Int(place.start)

        def accesses(op: Operation) -> list[tuple[bool, range]]:
            if isinstance(op, simt.AllocOp):
                return [(True, places[op])] if op in places else []
            return [
                (False, places[v.owner])
                for v in op.operands
                if isinstance(v.owner, simt.AllocOp) and v.owner in places
            ]

        def conflict(earlier: tuple[bool, range], later: tuple[bool, range]) -> bool:
            return later[0] and not earlier[0] and _overlap(earlier[1], later[1])

        consumers = (CONSUMER_BARRIER, (kernel.settings.warps or 1) * WARP_SIZE)
        for op in Hazards(accesses, conflict).needing_barriers(kernel.body.block):
            Builder.before(op).insert(
                simt.BarrierOp(consumers if holds(kernel, hardware.TmaLoadOp) else None)
            )


def _overlap(first: range, second: range) -> bool:
    return first.start < second.stop and second.start < first.stop


def _place(kernel: tc.KernelOp) -> dict[simt.AllocOp, range]:
    times = {op: time for time, op in enumerate(kernel.walk())}
    allocs = [
        op for op in times if isinstance(op, simt.AllocOp) and array_of(op.result).ownership == "shared"
    ]
    sizes = {op: array_of(op.result).static_shape[0] for op in allocs}
    private = [op for op in allocs if sizes[op] <= PRIVATE_BYTES][:PRIVATE_COUNT]
    lives, places = {}, dict[simt.AllocOp, range]()
    for op in allocs:
        assert op.parent is not None
        last = last_user(op.parent, [op.result]) or op
        lives[op] = (
            range(len(times))
            if op in private
            else range(times[op], max(map(times.__getitem__, last.walk())) + 1)
        )
    # The strictest alignments first, which wastes the least.
    for op in sorted(allocs, key=lambda op: (-op.alignment.data, -sizes[op])):
        start, alignment = 0, op.alignment.data
        for taken in sorted(
            (p for other, p in places.items() if _overlap(lives[op], lives[other])), key=lambda p: p.start
        ):
            if _overlap(taken, range(start, start + sizes[op])):
                start = -(-taken.stop // alignment) * alignment
        places[op] = range(start, start + sizes[op])
    return places
