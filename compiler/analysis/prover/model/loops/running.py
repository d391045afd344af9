"""Loops: unrolled where constants steer them, and otherwise run once, for a symbolic iteration."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.prover.logic.arithmetic import Substitution
from tilecc.compiler.analysis.prover.logic.terms import (
    FALSE,
    TRUE,
    Term,
    all_of,
    constant,
    eq,
    implies,
    negate,
)
from tilecc.compiler.analysis.prover.model.events import Iteration, SummedUp
from tilecc.compiler.analysis.prover.model.loops.closed_forms import closed_forms
from tilecc.compiler.analysis.prover.model.loops.headers import LoopHeader
from tilecc.compiler.analysis.prover.model.loops.peeling import MAX_PEELED, iterations_to_peel, resting
from tilecc.compiler.analysis.prover.model.loops.phases import LoopPhases
from tilecc.compiler.analysis.prover.model.loops.probes import MAX_UNROLLED_ITERATIONS, Probe
from tilecc.compiler.analysis.prover.model.loops.summaries import Summary, nothing_known, summarize
from tilecc.compiler.analysis.prover.model.paths import (
    Arrival,
    Condition,
    Path,
    Phase,
    Values,
    gathered,
    merge,
)
from tilecc.compiler.analysis.prover.model.relevance import ops_in
from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.dialects.scopes import Scope

if TYPE_CHECKING:
    from tilecc.compiler.analysis.prover.model.execution import Execution

_MAX_UNROLLED_OPS = 2_500
_MAX_UNROLLED_BARRIER_ITERATIONS = 16
_MAX_OPS_RUN = 40_000
"""Past this, loops are neither unrolled nor studied, so that deep nests cannot take exponential time."""


class Loop(LoopHeader):
    """One execution of a loop op. Its breaks are left among the execution's exits."""

    def __init__(
        self, execution: "Execution", op: tc.ForOp | tc.LoopOp, entry: Arrival, skipped: int = 0
    ) -> None:
        super().__init__(execution.values, op, entry.path, entry.values, execution.invariant_effort, skipped)
        self.execution = execution
        self.inside = [inner for inner in ops_in(op) if inner in execution.relevance.ops]

    def run(self) -> Arrival | None:
        """How a `for` loop ends without a break."""
        if self.execution.ops_run > _MAX_OPS_RUN:
            return self._symbolic(nothing_known(self))
        if self.execution.is_thorough and self.most_iterations > 0:
            return self._run_thoroughly()
        count = self.range.length()[0] if self.range else None
        iterations = count.low if count is not None and count.is_constant else None
        if self.most_iterations == 0 or (iterations is not None and self._is_worth_unrolling(iterations)):
            return self._unrolled(iterations or 0)
        probe = self._probe()
        if iterations is None and self.range is None:
            iterations = probe.most_iterations(self._steering_inits())
        closed = closed_forms(self, probe)
        is_open = any(self.is_integer(at) for at in self.inits if at not in closed)
        if iterations is not None and is_open and self._fits(iterations, MAX_UNROLLED_ITERATIONS):
            return self._unrolled(iterations)
        return self._symbolic(summarize(self, probe, closed, is_thorough=False))

    def _run_thoroughly(self) -> Arrival | None:
        """Unrolls for counters that no data steers, whatever the trip count, and never for the others."""
        if (
            not self.skipped
            and self._shifts_by_its_variables
            and self._fits(self.most_iterations, MAX_PEELED)
        ):
            return self._peeled(self.most_iterations)
        probe = self._probe()
        closed = resting(self, probe) | closed_forms(self, probe)
        if (
            not self.skipped
            and (count := iterations_to_peel(self, probe, closed))
            and self._fits(count, count)
        ):
            return self._peeled(count)
        return self._symbolic(summarize(self, probe, closed, is_thorough=True))

    def _peeled(self, iterations: int) -> Arrival | None:
        """Unrolls the first iterations, of which any may be past the end, and then runs the rest."""
        state, ends = Arrival(self.entry, self.inits), list[Arrival]()
        for iteration in map(constant, range(iterations)):
            if (goes_on := self.reaches(iteration)) is not TRUE:
                ends.append(self._results(Arrival(state.path.then(negate(goes_on), self.op), state.values)))
            if goes_on is FALSE:
                break
            if (onward := self._body(state.path.then(goes_on, self.op), iteration, state.values)[0]) is None:
                break
            state = onward
        else:
            ends += filter(None, [Loop(self.execution, self.op, state, iterations).run()])
        return merge(self.entry, ends, self.op)

    def _steering_inits(self) -> Values:
        """Those that may get a `while` loop unrolled. Symbols count only if that cannot multiply the work."""
        is_innermost = not any(isinstance(op, tc.ForOp | tc.LoopOp) for op in self.inside)
        if is_innermost and self.execution.ops_run < _MAX_UNROLLED_OPS:
            return self.inits
        return {at: init for at, init in self.inits.items() if init.is_constant}

    def _fits(self, iterations: int, most: int) -> bool:
        return iterations <= most and iterations * len(self.inside) <= _MAX_UNROLLED_OPS

    @property
    def _shift_counts(self) -> list[SSAValue]:
        """Those that are no constants."""
        shifts = (
            op for op in self.inside if isinstance(op, tc.ApplyOp) and op.function.name in ("shl", "shr")
        )
        return [shift.inputs[1] for shift in shifts if constant_of(shift.inputs[1]) is None]

    @property
    def _shifts_by_its_variables(self) -> bool:
        sources = (
            value for op in self.execution.relevance.feeding(self._shift_counts) for value in op.operands
        )
        return not {*self._shift_counts, *sources}.isdisjoint(self.op.body.block.args)

    def _is_worth_unrolling(self, iterations: int) -> bool:
        if self._shift_counts:
            return self._fits(iterations, MAX_UNROLLED_ITERATIONS)
        return iterations <= 1 or (
            self.has_barriers and self._fits(iterations, _MAX_UNROLLED_BARRIER_ITERATIONS)
        )

    def _body(self, path: Path, iteration: Term, carried: Values) -> tuple[Arrival | None, Term]:
        """Runs one iteration: how the next is reached, and the exact condition for that."""
        execution, op = self.execution, self.op
        outer = execution.iterations, self.values.iterations
        self.values.iterations += (iteration,) if iteration.variables else ()
        execution.bind(op.carried, carried)
        named = [(op.carried[at].name_hint, term) for at, term in carried.items()]
        if isinstance(op, tc.ForOp) and self.range:
            self.values[op.counter] = counter = self.range.at(iteration)
            self.values.magnitudes.record(op.counter, counter, self.magnitude_of_range)
            named.insert(0, (op.counter.name_hint, counter))
        counters = tuple((name, term) for name, term in named if name and name.strip("_"))
        execution.iterations += (Iteration(op, iteration, counters, self.skipped),)
        execution.note(op.body.block.args)
        since = len(execution.exits)
        self.values.contents.clear()
        end = execution.block(op.body.block, path, op.carried)
        self.values.contents.clear()
        exits = execution.take_exits(since)
        again = [e for e in exits if e.destination is op and isinstance(e.op, tc.ContinueOp)]
        leaving = [e for e in exits if not any(e is other for other in again)]
        execution.exits += leaving
        ways = [*filter(None, [end]), *(exit.arrival for exit in again)]
        onward = merge(path, ways, leaving[0].op if leaving else None)
        # Still within the iteration, since a part that gets a name here may differ in the next.
        onward = onward and execution.tidied(path, onward, op.carried)
        execution.iterations, self.values.iterations = outer
        return onward, onward.path.tests_since(path) if onward else FALSE

    def _unrolled(self, iterations: int) -> Arrival | None:
        state: Arrival | None = Arrival(self.entry, self.inits)
        for iteration in range(iterations):
            if state is not None:
                state, _ = self._body(state.path, constant(iteration), state.values)
        if state is None:
            return None
        if self.range is None:
            self.entry, self.inits, self.skipped = state.path, state.values, iterations
            return self._symbolic(nothing_known(self))
        return self._results(state)

    def _results(self, last: Arrival) -> Arrival:
        wanted = self.execution.relevance.values
        return Arrival(last.path, {at: v for at, v in last.values.items() if self.op.outputs[at] in wanted})

    @cached_property
    def _leaver(self) -> Operation:
        """What a diagnostic blames for a thread that left early: the only such exit, or else the loop."""
        exits = [
            op
            for op in self.inside
            if isinstance(op, tc.ReturnOp)
            or (isinstance(op, tc.BreakOp) and op.destination.is_ancestor(self.op))
        ]
        return exits[0] if len(exits) == 1 and self.range else self.op

    def _probe(self) -> Probe:
        """Runs the body on unknown carried values, until it is settled which threads agree on each."""
        execution, uniformity = self.execution, self.execution.launch.uniformity
        path = self.entry.then(self.reaches(self.iteration), self.op)
        if not self.inits and not any(isinstance(op, tc.LabelledExit | tc.ReturnOp) for op in self.inside):
            return Probe(self.iteration, {}, {}, {}, TRUE, path.formulas)
        levels = {at: uniformity(init) for at, init in self.inits.items()}
        while True:
            current = {at: self.unknown_value(at, level, self.iteration) for at, level in levels.items()}
            with execution.rehearsing():
                onward, again = self._body(path, self.iteration, current)
            following = onward.values if onward else current
            settled = {at: max(level, uniformity(following[at])) for at, level in levels.items()}
            if settled == levels:
                facts = (onward.path if onward else path).formulas
                return Probe(self.iteration, current, following, levels, again, facts)
            levels = settled

    def _symbolic(self, summary: Summary) -> Arrival | None:
        execution, iteration = self.execution, self.iteration
        head, start = self.values.fresh(), self.entry
        if self.has_barriers:
            start = Path(start.conditions, start.phases.after(Scope.GRID, Phase(head)))
        in_iteration = Substitution({self.started: iteration})
        carried = {at: in_iteration(value) for at, value in summary.values.items()}
        path = start.then(summary.alive(iteration), self._leaver).then(self.reaches(iteration), self.op)
        path = path.then(in_iteration(summary.facts))
        for at, magnitude in summary.magnitudes.items():
            self.values.magnitudes.record(self.op.carried[at], carried[at], magnitude)
        recorded, since = len(execution.events), len(execution.exits)
        onward, _ = self._body(path, iteration, carried)
        resolve = LoopPhases(self, head, summary, onward) if self.has_barriers else None
        if resolve:
            inner = execution.events[recorded:]
            execution.events[recorded:] = [replace(e, path=resolve.path(e.path, iteration)) for e in inner]
        if onward and summary.shared_counters:
            ahead, inner = self._handover(summary, path, onward), execution.events[recorded:]
            execution.events[recorded:] = [replace(e, path=e.path.then(ahead)) for e in inner]

        count, fact = self.range.length() if self.range else (None, TRUE)
        finishes = FALSE if count is None else summary.alive(count)
        last_iteration = self.unknown_number("last", summary.exit_level, iteration.high)
        if execution.is_recording:
            symbolic = Iteration(self.op, iteration, (), self.skipped)
            length, ends = count, finishes
            if self.skipped and self.range:
                length, ends = None, implies(self.entry.tests_since(Path()), finishes)
            execution.summed_up.append(SummedUp(execution.iterations, symbolic, length, ends, last_iteration))
        self._hand_on_magnitudes(summary, last_iteration)
        self._leave(
            since, len(path.conditions), last_iteration, self.entry.then(negate(finishes), self.op), resolve
        )
        if count is None or finishes is FALSE:
            return None
        at_end = Substitution({self.started: count})
        end = start.then(finishes, self._leaver).then(at_end(summary.facts))
        if resolve or summary.values:
            end = end.then(fact)
        last = {at: at_end(value) for at, value in summary.values.items()}
        if finishes is TRUE:
            self._hand_on_magnitudes(summary, count)
        return self._results(Arrival(resolve.path(end, count) if resolve else end, last))

    def _handover(self, summary: Summary, start: Path, onward: Arrival) -> Term:
        """Where this iteration will leave each shared counter: a thread in a later one has at least that."""
        after = Substitution({self.started: self.iteration + 1})
        handed = (eq(after(summary.values[at]), onward.values[at]) for at in summary.shared_counters)
        return implies(onward.path.tests_since(start), all_of(*handed))

    def _hand_on_magnitudes(self, summary: Summary, iterations: Term) -> None:
        """Any output may be a carried value as it was after so many iterations."""
        after = Substitution({self.started: iterations})
        for at, magnitude in summary.magnitudes.items():
            for output in self.op.outputs:
                self.values.magnitudes.record(output, after(summary.values[at]), magnitude)

    def _leave(self, since: int, tests_from: int, last: Term, cut: Path, resolve: LoopPhases | None) -> None:
        """Restates the body's exits for the iteration in which the loop is left, where `cut` says that it
        is."""
        at_last = Substitution({self.iteration: last})
        for exit in self.execution.take_exits(since):
            path = resolve.path(exit.arrival.path, self.iteration) if resolve else exit.arrival.path
            # That the last iteration is reached is a fact. What remains a test is which exit is taken in it.
            inner = tuple(
                Condition(at_last(condition.formula), condition.origin if position >= tests_from else None)
                for position, condition in enumerate(path.conditions)
                if position >= len(self.entry.conditions)
            )
            phases = path.phases.mapped(lambda _, old: gathered(p.rewritten(at_last) for p in old))
            values = {at: at_last(value) for at, value in exit.arrival.values.items()}
            arrival = Arrival(Path(cut.conditions + inner, phases), values)
            self.execution.exits.append(replace(exit, arrival=arrival))
