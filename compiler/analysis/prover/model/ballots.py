"""Which lanes' votes a `popcount` counts. Those of the lanes before a thread are a scan of its group."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from tilecc.compiler.analysis.prover.logic.arithmetic import choose, maximum, minimum, mod
from tilecc.compiler.analysis.prover.logic.evaluation import Assignment
from tilecc.compiler.analysis.prover.logic.launch import SymbolicLaunch
from tilecc.compiler.analysis.prover.logic.terms import ONE, ZERO, Term, constant, has_unknowns, le, unknown
from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.types import dtype_of
from tilecc.core.dtypes import u32
from tilecc.core.elementwise import Values

_ROUTING = ("and", "shl", "shr")
"""Given their other operand, each bit of the result is zero or a copy of one bit. So it is for a cast."""
_MAX_STEPS = 6


class Votes(NamedTuple):
    """How many lanes have a flag: before this thread's, its own, and in the whole group."""

    before: Term
    own: Term
    total: Term
    is_inverted: bool
    """Then the ballot's bits are those of the lanes that lack it."""
    width: int


class _Route(NamedTuple):
    votes: Votes
    images: Values
    """By thread and lane: what the value would be if only that lane's bit were set."""


class Ballots:
    def __init__(self, launch: SymbolicLaunch, term_of: Callable[[SSAValue], Term]) -> None:
        self._launch, self._term_of = launch, term_of
        self.votes: dict[SSAValue, Votes] = {}
        """By the ballot's result, as it was last computed."""

    def count(self, op: tc.ApplyOp) -> Term | None:
        """Of a `popcount`, or of an `and` that picks the thread's own vote, as `votes >> lane & 1` does."""
        value = op.inputs[0] if op.function.name == "popcount" else op.result
        if not self.votes or (route := self._route(value, _MAX_STEPS)) is None:
            return None
        votes, images = route
        if value is op.result and not np.isin(images, (0, 1)).all():
            return None
        weights, total = np.bitwise_count(images.view(f"u{images.itemsize}")), ZERO
        lane = mod(self._launch.thread, votes.width)
        side = np.sign(np.arange(votes.width) - self._launch.every_thread(lane)[:, None])
        flagged = votes.before, votes.own, votes.total - votes.before - votes.own
        sizes = lane, ONE, -lane + (votes.width - 1)
        for sign, count, size in zip((-1, 0, 1), flagged, sizes, strict=True):
            # The lanes on one side of the thread's own must all count alike.
            if len(found := np.unique(weights[side == sign]).tolist()) != 1:
                return None
            total += (size - count if votes.is_inverted else count) * found[0]
        # A difference of two counts has a wider interval than any `popcount`.
        return minimum(maximum(total, ZERO), constant(dtype_of(value).bits))

    def leading_zeros(self, op: tc.ApplyOp) -> Term | None:
        """Of a ballot, or of its lowest bit `votes & -votes`. So a leader is a lane if any lane voted."""
        bits = value = op.inputs[0]
        if isinstance(lowest := value.owner, tc.ApplyOp) and lowest.function.name == "and":
            for one, other in (lowest.inputs, lowest.inputs[::-1]):
                negation = other.owner
                if isinstance(negation, tc.ApplyOp) and negation.function.name == "neg":
                    bits = one if negation.inputs[0] is one else bits
        if (votes := self.votes.get(bits)) is None:
            return None
        is_empty = le(votes.width, votes.total) if votes.is_inverted else le(votes.total, 0)
        zeros = unknown("zeros above a vote", [self._term_of(value)], u32.bits - votes.width, u32.bits - 1)
        return choose(is_empty, constant(u32.bits), zeros)

    def _route(self, value: SSAValue, steps: int) -> _Route | None:
        op, dtype = value.owner, dtype_of(value)
        if value in self.votes:
            bits = np.uint32(1) << np.arange(self.votes[value].width, dtype=np.uint32)
            return _Route(self.votes[value], np.tile(bits, (self._launch.every_thread.size, 1)))
        if not steps or not dtype.is_integer:
            return None
        if isinstance(op, tc.CastOp | tc.BitcastOp) and (route := self._route(op.input, steps - 1)):
            return _Route(route.votes, route.images.astype(dtype.numpy))
        if not isinstance(op, tc.ApplyOp):
            return None
        if op.function.name == "not" and (route := self._route(op.inputs[0], steps=0)):
            inverse = _Route(route.votes._replace(is_inverted=not route.votes.is_inverted), route.images)
            return inverse if route.votes.width == u32.bits else None  # Or it sets bits of no lane.
        orders = (op.inputs, op.inputs[::-1]) if op.function.name == "and" else (op.inputs,)
        for source, other in orders if op.function.name in _ROUTING else ():
            if (route := self._route(source, steps - 1)) and (column := self._by_thread(other)) is not None:
                return _Route(route.votes, op.function.evaluate(dtype, route.images, column))
        return None

    def _by_thread(self, value: SSAValue) -> Values | None:
        """In Python's integers, since masks are made by shifts that `Grid` finds too large."""
        term, grid = self._term_of(value), self._launch.every_thread
        if not term.variables <= grid.variables or has_unknowns([term]):
            return None
        columns = {thread: grid(thread).tolist() for thread in term.variables}
        points = (Assignment({t: column[n] for t, column in columns.items()}) for n in range(grid.size))
        # Off its path a term need not fit its type, but no thread uses it there.
        return np.array([[point(term) % (1 << 64)] for point in points], np.uint64).astype(
            dtype_of(value).numpy
        )
