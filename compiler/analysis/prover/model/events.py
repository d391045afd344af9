"""What one symbolic thread does, as `execution` records it."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.accesses import Bound, is_box, lanes_of
from tilecc.compiler.analysis.prover.logic.launch import SymbolicLaunch, lanes
from tilecc.compiler.analysis.prover.logic.terms import TRUE, ZERO, Term, all_of, conjuncts, constant, within
from tilecc.compiler.analysis.prover.model.ballots import Votes
from tilecc.compiler.analysis.prover.model.last_blocks import LastBlock
from tilecc.compiler.analysis.prover.model.overflow import Overflow
from tilecc.compiler.analysis.prover.model.paths import Path
from tilecc.compiler.analysis.prover.solvers.consistency import cannot_hold
from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.dialects.types import array_of


@dataclass(frozen=True)
class Iteration:
    """One iteration of a loop, for counter-examples."""

    loop: Operation
    number: Term
    counters: tuple[tuple[str, Term], ...]
    """The loop's variables, by name."""
    skipped: int = 0
    """The iterations that were unrolled before `number` starts to count."""


class Binding(NamedTuple):
    value: SSAValue
    term: Term
    iterations: tuple[Iteration, ...]


class SummedUp(NamedTuple):
    """A loop that was run once, for a symbolic `iteration`, inside these `iterations`."""

    iterations: tuple[Iteration, ...]
    iteration: Iteration
    length: Term | None
    finishes: Term
    last: Term
    """The iteration in which an exit is taken, unless the loop `finishes`."""


@dataclass(frozen=True, eq=False)
class Event:
    """An op as it is reached. In a loop that the prover unrolled, one op gives many events."""

    op: Operation
    path: Path
    iterations: tuple[Iteration, ...]
    """Of the loops around it, the outermost first."""

    @property
    def counters(self) -> list[tuple[str, Term]]:
        return [counter for iteration in self.iterations for counter in iteration.counters]


@dataclass(frozen=True, eq=False)
class Check(Event):
    condition: Term
    details: tuple[Term, ...] = ()
    """Of a check against a slice's edge: the index and the extent."""


@dataclass(frozen=True, eq=False)
class BlockWide(Event):
    """In a SIMT kernel: an op on tiles, or control flow around one."""

    scalars: tuple[tuple[SSAValue, Term], ...]


@dataclass(frozen=True, eq=False)
class Access(Event):
    op: tc.AccessOp
    indices: tuple[Term, ...]
    """The op's operands: for a box, its first element. For a chosen array, its position comes last."""
    mask: Term
    amount: Term | None = None
    """What an atomic add adds, if a ticket from its array matters."""
    last_blocks: tuple[LastBlock, ...] = ()
    """The calls that stand before it."""

    @cached_property
    def line(self) -> object:
        return (span.file, span.line, span.caller) if (span := span_of(self.op)) else self.op

    @cached_property
    def guards(self) -> list[Term]:
        return conjuncts([*self.path.formulas, self.mask])

    @cached_property
    def element(self) -> tuple[Term, ...]:
        if not is_box(self.op):
            return self.indices
        return tuple(
            index + lane
            for index, lane in zip_longest(self.indices, lanes(lanes_of(self.op)), fillvalue=ZERO)
        )

    def limit(self, bound: Bound, launch: SymbolicLaunch) -> tuple[Term, Term]:
        """An index, and the greatest value that the bound allows it. The least is zero."""
        if bound.within == "array":
            return self._in_array(self.indices, bound.axis, launch)
        size = (array_of(self.op.array).piece or ())[bound.axis]
        assert size is not None
        return self.indices[bound.axis], constant(
            size - (lanes_of(self.op)[bound.axis] if is_box(self.op) else 1)
        )

    def _in_array(self, indices: tuple[Term, ...], axis: int, launch: SymbolicLaunch) -> tuple[Term, Term]:
        origin = array_of(self.op.array).piece_origin(axis, launch.position("block", axis))
        position = indices[len(self.op.indices) :]
        return origin + indices[axis], launch.extent(self.op.array, axis, *position) - 1

    def happens(self, launch: SymbolicLaunch) -> Term:
        """Whether the element is touched: one that is masked, clipped or fails its check is not."""
        limits = [self._in_array(self.element, axis, launch) for axis in range(len(self.op.indices))]
        return all_of(self.is_tried(launch), *(within(index, 0, last) for index, last in limits))

    def is_tried(self, launch: SymbolicLaunch) -> Term:
        """Like `happens`, but for the array's edge. A box that leaves its piece is skipped whole."""
        piece = array_of(self.op.array).piece or ()
        limits = [self.limit(Bound(axis, "piece"), launch) for axis, size in enumerate(piece) if size]
        return all_of(self.mask, *(within(index, 0, last) for index, last in limits))


@dataclass(eq=False)
class Model:
    launch: SymbolicLaunch
    overflow: Overflow
    requirements: list[Check] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    """Accesses, checks, and the ops that several threads must reach together."""
    products: list[tuple[Term, Term]] = field(default_factory=list)
    """The operands of each multiplication."""
    block_wide: list[BlockWide] = field(default_factory=list)
    # The rest is kept only for `claims`.
    bindings: list[Binding] = field(default_factory=list)
    summed_up: list[SummedUp] = field(default_factory=list)
    barriers: dict[int, Event] = field(default_factory=dict)
    """By the number that a `Phase` has."""
    lemmas: dict[Term, None] = field(default_factory=dict)
    votes: dict[Term, Votes] = field(default_factory=dict)

    @cached_property
    def facts(self) -> list[Term]:
        """The premises of every proof. `verify-requirements` sees to it that the requirements can hold."""
        required, coverage = [check.condition for check in self.requirements], self.launch.coverage
        if coverage and cannot_hold([*coverage, *required]):
            coverage = []
        return [fact for fact in (*self.launch.facts, *coverage, *required) if fact is not TRUE]

    @property
    def assumes_too_much(self) -> bool:
        """Whether no launch can meet the assumptions about overflow as well as the facts."""
        return cannot_hold([*self.facts, *(each.formula for each in self.overflow.assumptions)])

    @property
    def accesses(self) -> list[Access]:
        return [event for event in self.events if isinstance(event, Access)]
