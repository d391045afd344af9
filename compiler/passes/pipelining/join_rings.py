"""Gives TMA rings that move together one set of cursors and mbarriers, so a warp waits and arrives once.

1. They have as many slots and sharers, and the same warps read them, which are consumers.
2. Each fetch into one is followed by a fetch into the next, with no other fetch, release or exit between.
3. Their releases come in pairs that keep as much, with no fetch, turn or exit between. The later one stays.

Nor do they join if a product would then wait for a later one's operand, or a slot for a later product.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from operator import attrgetter

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.dataflow import find, holds, may_exit, users_of
from tilecc.compiler.dialects import hardware, staging, tc, tile
from tilecc.compiler.passes.base import TilePass

_PARTS_FETCHES = staging.FetchOp, staging.ReleaseOp, hardware.ProductWaitOp
_PARTS_RELEASES = staging.FetchOp, staging.TurnOp, tile.MmaOp
_EARLIER, _LATER = attrgetter("prev_op"), attrgetter("next_op")
_Pair = tuple[staging.ReleaseOp, staging.ReleaseOp]


class JoinRings(TilePass):
    name = "join-rings"

    def run(self, kernel: tc.KernelOp) -> None:
        in_order = dict.fromkeys(staging.ring_of(op.ring) for op in find(kernel, staging.FetchOp))
        for ring, other in pairwise(in_order):
            if _are_alike(ring, other) and _fetches_follow(ring, other) and (pairs := _releases(ring, other)):
                for earlier, later in pairs:
                    later.operands[0] = other.result
                    Rewriter.erase_op(earlier)
                kernel.body.block.insert_op_after(kernel.body.block.detach_op(other), ring)
                other.joined = UnitAttr()


def _are_alike(ring: staging.RingOp, other: staging.RingOp) -> bool:
    are_for_consumers = all(each.engine.data == "tma" and not each.reader for each in (ring, other))
    traits = attrgetter("slots", "sharers", "per_strip")
    return are_for_consumers and traits(ring) == traits(other)


def _run_from(
    op: Operation, step: Callable[[Operation], Operation | None], ends: tuple[type, ...]
) -> Iterator[Operation]:
    """The op's neighbours on one side, up to and with the first that ends the run."""
    while (neighbour := step(op)) is not None:
        yield (op := neighbour)
        if holds(op, ends) or may_exit(op):
            return


def _fetches_follow(ring: staging.RingOp, other: staging.RingOp) -> bool:
    following = {
        [*_run_from(op, _LATER, _PARTS_FETCHES)][-1] for op in users_of(ring.result, staging.FetchOp)
    }
    return following == set(users_of(other.result, staging.FetchOp))


def _releases(ring: staging.RingOp, other: staging.RingOp) -> list[_Pair]:
    """Each pair in order; none unless all pair up."""
    unpaired, pairs = users_of(other.result, staging.ReleaseOp), []
    for op in users_of(ring.result, staging.ReleaseOp):
        before, after = ([*_run_from(op, step, _PARTS_RELEASES)] for step in (_EARLIER, _LATER))
        partners = [each for each in unpaired if each in before or each in after]
        if len(partners) != 1 or partners[0].keep != op.keep:
            return []
        unpaired.remove(partner := partners[0])
        pairs.append((partner, op) if partner in before else (op, partner))
    return [] if unpaired else pairs
