"""All that a model says of a run, as formulas over what can be measured of one thread."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.accesses import bounds_of, describe
from tilecc.compiler.analysis.dataflow import ancestors
from tilecc.compiler.analysis.prover.logic.arithmetic import choose, floordiv, mod
from tilecc.compiler.analysis.prover.logic.axioms import axioms_of, has_axioms
from tilecc.compiler.analysis.prover.logic.launch import (
    Origin,
    is_lane,
    is_symbol,
    lanes,
    symbol_name,
)
from tilecc.compiler.analysis.prover.logic.pairs import Renaming
from tilecc.compiler.analysis.prover.logic.terms import (
    TRUE,
    ZERO,
    Term,
    all_of,
    any_of,
    combine,
    eq,
    implies,
    le,
    lt,
    negate,
    subterms,
    unknown,
    variable,
    variables_of,
    within,
)
from tilecc.compiler.analysis.prover.model.ballots import Votes
from tilecc.compiler.analysis.prover.model.events import (
    Access,
    Binding,
    Check,
    Event,
    Iteration,
    Model,
    SummedUp,
)
from tilecc.compiler.analysis.prover.model.paths import Path, Phase
from tilecc.compiler.analysis.prover.questions.bounds import Doubts
from tilecc.compiler.analysis.prover.questions.rolling import COPY
from tilecc.compiler.analysis.prover.solvers.smt import with_definitions
from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.dialects.types import dtype_of, shape_of

_ANY = -(1 << 65), 1 << 65
"""Wider than any type, so that no claim is settled by the prover's own intervals."""

Place = tuple[Literal["symbol", "launch", "value", "event", "enter", "exit", "finish"], object]
"""With a symbol's origin, the kernel, a value, or an op."""
Measure = tuple[str, tuple[int, ...]]


@dataclass(frozen=True)
class Claim:
    place: Place
    iterations: tuple[Iteration, ...]
    formula: Term
    text: str


class Claims:
    """`barriers` numbers the barrier ops as a run will. `doubts` is given if they stem from this model."""

    def __init__(self, model: Model, doubts: Doubts | None, barriers: Mapping[Operation, int]) -> None:
        self._model, self._launch, self._doubts, self._barriers = model, model.launch, doubts, barriers
        self._measures: dict[str, Measure] = {}
        launch = self._launch
        self._measures |= {v.name: ("thread", (a,)) for a, v in enumerate(launch.threads) if v.variables}
        self._measures |= {v.name: ("cluster", (a,)) for a, v in enumerate(launch.clusters) if v.variables}
        self._measures |= {v.name: ("rank", ()) for v in launch.rank.variables}
        for loop in model.summed_up:
            self._measures[loop.iteration.number.name] = (
                "iteration",
                (len(loop.iterations), loop.iteration.skipped),
            )
        self._value = self._measured("value")

    def measure_of(self, leaf: Term) -> Measure:
        """What a variable stands for, or its twin in a second thread. A symbol is a function of nothing."""
        name = leaf.name.rstrip("'")
        if is_symbol(leaf):
            return "app", ()
        if name.startswith(COPY):
            return "copy", ()
        return ("lane", (int(name.removeprefix("lane")),)) if is_lane(leaf) else self._measures[name]

    def __iter__(self) -> Iterator[Claim]:
        for symbol, origin in self._launch.origins.items():
            yield self._of_symbol(symbol, origin)
        for fact in self._model.facts:
            yield Claim(("launch", self._launch.kernel), (), fact, "the launch meets its contract")
        for number, binding in enumerate(self._model.bindings):
            yield from self._of_value(binding, number)
        for loop in self._model.summed_up:
            yield from self._of_loop(loop)
        for event in self._model.events:
            yield from (Claim(("event", event.op), event.iterations, *each) for each in self._of_event(event))

    def lemmas(self) -> list[Term]:
        """Those that proofs rest on, and the axioms that any question about two threads might bring in."""
        values = [binding.term for binding in self._model.bindings]
        phases = (phase for event in self._model.events for phase in event.path.phases)
        atoms = list(filter(has_axioms, subterms([*values, *(phase.when for phase in phases)])))
        rename = Renaming(self._launch, Scope.BLOCK, variables_of(atoms))
        axioms = (axiom for atom in atoms for axiom in axioms_of([atom, rename(atom)]))
        return with_definitions([*self._model.lemmas, *axioms], of=values)

    def _measured(self, kind: str, *numbers: int) -> Term:
        name = f"measured {kind} {numbers}"
        self._measures[name] = kind, numbers
        return variable(name, *_ANY)

    def _of_symbol(self, symbol: Term, origin: Origin) -> Claim:
        name = f"`{symbol_name(symbol)}`" if symbol.variables else "a symbol"
        text = f"{name} lies from {symbol.low} to {symbol.high}"
        return Claim(("symbol", origin), (), eq(self._value, symbol), text)

    def _of_value(self, binding: Binding, number: int) -> Iterator[Claim]:
        value, term, launch = binding.value, binding.term, self._launch
        dtype, name = dtype_of(value), _name(value)

        def claim(formula: Term, text: str) -> Claim:
            return Claim(("value", value), binding.iterations, formula, text)

        if not dtype.is_float and (term.low > dtype.limits[0] or term.high < dtype.limits[1]):
            yield claim(
                within(self._value, term.low, term.high), f"{name} lies from {term.low} to {term.high}"
            )
        if (level := launch.uniformity(term)) < Scope.THREAD and not term.is_constant:
            args = (
                *launch.identity(level),
                *(iteration.number for iteration in binding.iterations),
                *lanes(shape_of(value)),
            )
            agreed = unknown(f"agreed {number}", args, *_ANY)
            yield claim(eq(self._value, agreed), f"{name} is the same throughout the {level.noun}")
        yield claim(eq(self._value, term), f"{name} has the value of its formula")
        if votes := self._model.votes.get(term):
            yield claim(self._is_tally(votes), f"{name} has a bit for each lane that the formulas count")

    def _is_tally(self, votes: Votes) -> Term:
        bits = -self._value + ((1 << votes.width) - 1) if votes.is_inverted else self._value
        lane = mod(self._launch.thread, votes.width)
        flags = [mod(floordiv(bits, 1 << other), 2) for other in range(votes.width)]

        def count(is_counted: Callable[[int, Term], Term]) -> Term:
            return combine(
                (choose(is_counted(other, lane), flag, ZERO), 1) for other, flag in enumerate(flags)
            )

        return all_of(
            eq(votes.before, count(lt)), eq(votes.own, count(eq)), eq(votes.total, count(lambda *_: TRUE))
        )

    def _of_loop(self, loop: SummedUp) -> Iterator[Claim]:
        op = loop.iteration.loop
        if loop.length is not None:
            is_length = eq(self._measured("length"), loop.length)
            yield Claim(
                ("enter", op), loop.iterations, is_length, "the loop's range has the length of its formula"
            )
        yield Claim(("finish", op), loop.iterations, loop.finishes, "the loop is left early")
        leaves_now = all_of(eq(loop.last, loop.iteration.number), negate(loop.finishes))
        for exit in op.walk():
            if isinstance(exit, tc.LabelledExit | tc.ReturnOp) and _leaves(exit, op):
                yield Claim(
                    ("exit", exit),
                    (*loop.iterations, loop.iteration),
                    leaves_now,
                    "the loop is not left here",
                )

    def _of_event(self, event: Event) -> Iterator[tuple[Term, str]]:
        tests = event.path.tests_since(Path())
        yield tests, "the tests on the way here hold"
        yield event.path.all_since(Path()), "the invariants on the way here hold"
        if not isinstance(event, Access | Check):
            return
        for scope, phases in event.path.phases.by_scope:
            if phases and isinstance(event, Access) and self._barriers:
                is_listed = any_of(*(self._is_last_barrier(phase, scope) for phase in phases))
                yield is_listed, f"for the {scope.noun}, another barrier was the last before this"
        if self._doubts is None:
            return
        if isinstance(event, Check):
            if event.op not in self._doubts.checks:
                yield event.condition, "this check cannot fail"
            return
        for bound in bounds_of(event.op):
            index, last = event.limit(bound, self._launch)
            doubted = self._doubts.accesses.get(event.op, {}).get(bound, ())
            for side, goal in (("low", le(0, index)), ("high", le(index, last))):
                if side not in doubted:
                    yield implies(event.mask, goal), f"the index is in bounds for {describe(event.op, bound)}"

    def _is_last_barrier(self, phase: Phase, scope: Scope) -> Term:
        site = self._measured("barrier", scope.value)
        if (barrier := self._model.barriers.get(phase.barrier)) is None:
            return all_of(eq(site, 0), phase.when)
        symbolic = iter(phase.iterations)
        iterations = [
            t.number if t.number.is_constant else next(symbolic) + t.skipped for t in barrier.iterations
        ]
        measured = (
            self._measured("barrier iteration", scope.value, depth) for depth in range(len(iterations))
        )
        return all_of(eq(site, self._barriers[barrier.op]), *map(eq, measured, iterations), phase.when)


def _name(value: SSAValue) -> str:
    return f"`{value.name_hint}`" if value.name_hint else "this value"


def _leaves(exit: tc.LabelledExit | tc.ReturnOp, loop: Operation) -> bool:
    if isinstance(exit, tc.ReturnOp):
        return True
    return isinstance(exit, tc.BreakOp) if exit.destination is loop else exit.destination in ancestors(loop)
