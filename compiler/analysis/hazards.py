"""Finds where a block's threads must meet so that conflicting accesses happen in program order."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from xdsl.ir import Block, Operation

from tilecc.compiler.dialects import simt, tc

Access = TypeVar("Access", bound=Hashable)
_Ordering = tc.LabelledExit | simt.BarrierOp

CONSUMER_BARRIER = 1
"""The hardware barrier of all warps but the producer's. The next three pass turns between warp groups."""
STRIP_BARRIERS = (5, 6, 7)


def _is_block_barrier(op: Operation) -> bool:
    return isinstance(op, simt.BarrierOp) and (
        op.group is None or op.group.data[0] in (CONSUMER_BARRIER, *STRIP_BARRIERS)
    )


@dataclass
class Hazards(Generic[Access]):
    accesses: Callable[[Operation], Collection[Access]]
    conflict: Callable[[Access, Access], bool]
    """Whether an access (the second) must wait for an earlier one by other threads."""
    barriers_suffice: bool = True
    """Whether a barrier that is already there ends the accesses before it."""
    _needy: dict[Operation, None] = field(default_factory=dict)
    _events: dict[Block, list[tuple[Operation, Collection[Access]]]] = field(default_factory=dict)
    _exits: dict[tuple[Operation, type], frozenset[Access]] = field(default_factory=dict)

    def needing_barriers(self, block: Block) -> list[Operation]:
        """The ops to put a barrier before. Control flow must be uniform around every access."""
        self._run(block, frozenset())
        return list(self._needy)

    def _events_in(self, block: Block) -> list[tuple[Operation, Collection[Access]]]:
        """The ops that matter, with their accesses. A loop's body is run many times."""
        if block not in self._events:
            self._events[block] = [
                (op, own)
                for op in block.ops
                if (own := self.accesses(op)) or op.regions or isinstance(op, _Ordering)
            ]
        return self._events[block]

    def _run(self, block: Block, pending: frozenset[Access]) -> frozenset[Access]:
        for op, own in self._events_in(block):
            if any(self.conflict(earlier, access) for access in own for earlier in pending):
                self._needy[op] = None
            if op in self._needy or (self.barriers_suffice and _is_block_barrier(op)):
                pending = frozenset()
            pending = pending.union(own)
            if isinstance(op, tc.LabelledExit):
                key = op.destination, type(op)
                self._exits[key] = pending | self._exits.get(key, frozenset())
                return frozenset()
            if isinstance(op, tc.ForOp | tc.LoopOp):
                pending = self._loop(op, pending)
            elif op.regions and not own:
                pending = frozenset().union(*(self._run(region.block, pending) for region in op.regions))
            pending |= self._exits.get((op, tc.BreakOp), frozenset())
        return pending

    def _loop(self, op: tc.ForOp | tc.LoopOp, pending: frozenset[Access]) -> frozenset[Access]:
        while True:
            after = self._run(op.body.block, pending) | self._exits.get((op, tc.ContinueOp), frozenset())
            if after <= pending:
                return pending
            pending |= after
