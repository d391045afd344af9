"""Runs a kernel once, for a symbolic thread of a symbolic launch, and records what it does."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from xdsl.ir import Block, Operation, SSAValue

from tilecc.compiler.analysis.accesses import effect_of
from tilecc.compiler.analysis.dataflow import receivers
from tilecc.compiler.analysis.participants import tile_scalars
from tilecc.compiler.analysis.prover.logic.launch import SymbolicLaunch
from tilecc.compiler.analysis.prover.logic.terms import FALSE, Term, constant, negate
from tilecc.compiler.analysis.prover.model import choices
from tilecc.compiler.analysis.prover.model.events import (
    Binding,
    BlockWide,
    Check,
    Event,
    Iteration,
    Model,
    SummedUp,
)
from tilecc.compiler.analysis.prover.model.joins import tidy_join
from tilecc.compiler.analysis.prover.model.last_blocks import LastBlock, last_block_of
from tilecc.compiler.analysis.prover.model.loops.running import Loop
from tilecc.compiler.analysis.prover.model.overflow import Overflow
from tilecc.compiler.analysis.prover.model.paths import (
    START,
    Arrival,
    Exit,
    LastBarriers,
    Path,
    Phase,
    Values,
    merge,
)
from tilecc.compiler.analysis.prover.model.relevance import BARRIERS, Relevance, is_event
from tilecc.compiler.analysis.prover.model.tickets import Tickets
from tilecc.compiler.analysis.prover.model.values import Environment
from tilecc.compiler.analysis.prover.solvers import linear
from tilecc.compiler.dialects import simt, tc


class Execution:
    def __init__(
        self, relevance: Relevance, launch: SymbolicLaunch, assuming: bool, is_thorough: bool = False
    ) -> None:
        self.relevance, self.launch, self.is_thorough = relevance, launch, is_thorough
        self.overflow = Overflow(launch, assuming)
        self.values = Environment(launch, relevance, self.overflow)
        self.tickets = Tickets(self.values)
        self.last_blocks: tuple[LastBlock, ...] = ()
        self.events: list[Event] = []
        self.block_wide: list[BlockWide] = []
        self.bindings: list[Binding] = []
        self.summed_up: list[SummedUp] = []
        self.barriers: dict[int, Event] = {}
        self.exits: list[Exit] = []
        """Those taken whose destination has not been reached yet."""
        self.iterations: tuple[Iteration, ...] = ()
        self.ops_run = 0
        self.invariant_effort = linear.Effort(each=8, left=400)
        self._ops, self._wanted = relevance.ops, relevance.values

    @contextmanager
    def rehearsing(self) -> Iterator[None]:
        """Follows only control flow and its values, and leaves no event or exit behind."""
        saved = self._ops, self._wanted, self.exits
        (self._ops, self._wanted), self.exits = self.relevance.steering, []
        yield
        self._ops, self._wanted, self.exits = saved

    @property
    def is_recording(self) -> bool:
        return self._ops is self.relevance.ops

    def run(self) -> Model:
        requirements = self.requirements()
        path = Path(phases=LastBarriers(tuple((scope, START) for scope in self.relevance.scopes)))
        self.block(self.launch.kernel.body.block, path, ())
        products = list(self.values.products)
        recorded = self.events, products, self.block_wide, self.bindings, self.summed_up, self.barriers
        return Model(self.launch, self.overflow, requirements, *recorded, votes=self.values.votes)

    def requirements(self) -> list[Check]:
        """The host checks them wherever they stand, so no condition before one may colour its terms."""
        found: list[Check] = []
        for op in self.launch.kernel.body.block.ops:
            if len(found) == len(self.relevance.requirements):
                break
            if isinstance(op, tc.RequireOp):
                found.append(Check(op, Path(), (), self.values.holds(op.condition)))
            elif op in self.relevance.ops and self._step(op, Path()) is None:
                break
        self.events, self.exits, self.block_wide, self.bindings, self.summed_up = [], [], [], [], []
        self.tickets, self.last_blocks = Tickets(self.values), ()
        return found

    def block(self, block: Block, path: Path, targets: Sequence[SSAValue]) -> Arrival | None:
        """Runs a block whose yield gives `targets`. None if every thread leaves by an exit."""
        for op in block.ops:
            if op in self.relevance.block_wide and self.is_recording:
                scalars = tuple((value, self.values[value]) for value in tile_scalars(op))
                self.block_wide.append(BlockWide(op, path, self.iterations, scalars))
            if isinstance(op, tc.YieldOp):
                return Arrival(path, self.passed(op.values, targets))
            if op in self._ops:
                if (onward := self._step(op, path)) is None:
                    return None
                self.note(op.results)
                path = onward
        return None

    def note(self, values: Sequence[SSAValue]) -> None:
        if self.is_recording:
            self.bindings += [
                Binding(v, self.values[v], self.iterations) for v in values if v in self._wanted
            ]

    def passed(self, values: Sequence[SSAValue], targets: Sequence[SSAValue]) -> Values:
        wanted = self.relevance.values
        return {at: self.values[values[at]] for at, target in enumerate(targets) if target in wanted}

    def bind(self, targets: Sequence[SSAValue], values: Values) -> None:
        for at, term in values.items():
            self.values[targets[at]] = term

    def take_exits(self, since: int) -> list[Exit]:
        taken, self.exits = self.exits[since:], self.exits[:since]
        return taken

    def join(self, op: Operation, start: Path, arrivals: Sequence[Arrival | None], since: int) -> Path | None:
        """Ends `op`, which the arrivals reach, and so do its own breaks among the exits since `since`."""
        exits = self.take_exits(since)
        leaving = [exit for exit in exits if exit.destination is not op]
        self.exits += leaving
        ways = [*filter(None, arrivals), *(exit.arrival for exit in exits if exit.destination is op)]
        if (merged := merge(start, ways, leaving[0].op if leaving else None)) is None:
            return None
        merged = self.tidied(start, merged, op.results)
        self.bind(op.results, merged.values)
        return merged.path

    def tidied(self, start: Path, merged: Arrival, targets: Sequence[SSAValue]) -> Arrival:
        return (
            tidy_join(self.values, start, merged, targets, self.is_recording) if self.is_thorough else merged
        )

    def _on(self, path: Path, term: Term) -> Term:
        return choices.resolved(term, path.formulas) if self.is_thorough else term

    def _step(self, op: Operation, path: Path) -> Path | None:
        self.ops_run += 1
        since = len(self.exits)
        for result in op.results:
            self.values.magnitudes.forget(result)
        if isinstance(op, tc.IfOp):
            condition = self._on(path, self.values.holds(op.condition))
            if self.is_thorough:
                condition = choices.flattened(condition)
            arms = zip((condition, negate(condition)), op.regions, strict=True)
            ends = [self.block(arm.block, path.then(c, op), op.outputs) for c, arm in arms if c is not FALSE]
            return self.join(op, path, ends, since)
        if isinstance(op, tc.ScopeOp):
            return self.join(op, path, [self.block(op.body.block, path, op.outputs)], since)
        if isinstance(op, tc.ForOp | tc.LoopOp):
            return self.join(
                op, path, [Loop(self, op, Arrival(path, self.passed(op.inits, op.carried))).run()], since
            )
        if isinstance(op, tc.LabelledExit | tc.ReturnOp):
            self.exits.append(self._exit(op, path))
            return None
        if isinstance(op, simt.AllocOp):
            extents = (constant(each) if isinstance(each, int) else self.values[each] for each in op.extents)
            self.launch.sizes_of[op.result] = list(extents)
        elif isinstance(op, (*BARRIERS, tc.LastBlockOp)):
            self.values.contents.clear()
        elif isinstance(op, tc.AccessOp) and "write" in effect_of(op):
            self.values.contents.pop(op.array, None)
        for result in op.results:
            if result in self._wanted:
                self.values[result] = self._on(path, self.values.compute(op, result, path))
        return self._record(op, path) if is_event(op) and self.is_recording else path

    def _exit(self, op: tc.LabelledExit | tc.ReturnOp, path: Path) -> Exit:
        if isinstance(op, tc.ReturnOp):
            return Exit(op, None, Arrival(path))
        return Exit(op, op.destination, Arrival(path, self.passed(op.values, receivers(op))))

    def _record(self, op: Operation, path: Path) -> Path:
        if isinstance(op, tc.AccessOp):
            access = self.tickets.follow(self.values.access(op, path, self.iterations))
            if self.is_thorough:
                indices = tuple(self._on(path, index) for index in access.indices)
                access = replace(access, indices=indices, path=path.then(choices.shared_parts(path.formulas)))
            self.events.append(replace(access, last_blocks=self.last_blocks) if self.last_blocks else access)
        elif isinstance(op, tc.CheckOp):
            details = tuple(self.values[value] for value in op.details if op.kind.data == "bounds")
            self.events.append(Check(op, path, self.iterations, self.values.holds(op.condition), details))
        else:
            self.events.append(Event(op, path, self.iterations))
        if isinstance(op, simt.ShuffleOp):
            self.tickets.follow_shuffle(op)
        elif isinstance(op, tc.LastBlockOp):
            self.last_blocks += (last_block_of(op, self.launch),)
        if not isinstance(op, BARRIERS):
            return path
        here = Phase(self.values.fresh(), self.values.iterations)
        self.barriers[here.barrier] = self.events[-1]
        return Path(path.conditions, path.phases.after(op.participants, here))
