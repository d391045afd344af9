"""The prover's findings as diagnostics."""

from collections.abc import Callable, Sequence

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.accesses import array_name, describe, effect_of, is_box, lanes_of
from tilecc.compiler.analysis.dataflow import find
from tilecc.compiler.analysis.participants import participants
from tilecc.compiler.analysis.prover.logic.evaluation import Assignment
from tilecc.compiler.analysis.prover.logic.launch import (
    SymbolicLaunch,
    is_iteration,
    is_symbol,
    lanes,
    symbol_name,
)
from tilecc.compiler.analysis.prover.logic.pairs import SCATTERED, Rivals
from tilecc.compiler.analysis.prover.logic.terms import Term, has_unknowns, variables_of
from tilecc.compiler.analysis.prover.model.events import Access, Event, Model
from tilecc.compiler.analysis.prover.model.relevance import Relevance
from tilecc.compiler.analysis.prover.questions.convergence import Divergence
from tilecc.compiler.analysis.prover.questions.overruns import Overrun
from tilecc.compiler.analysis.prover.questions.races import Race
from tilecc.compiler.analysis.prover.reports.advice import advice_on, several_axes
from tilecc.compiler.analysis.prover.reports.culprits import Culprit, hardest_part, origin_of
from tilecc.compiler.analysis.prover.reports.examples import Example, example_of
from tilecc.compiler.analysis.prover.reports.waivers import unsafe_cause
from tilecc.compiler.dialects import simt, tc
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.dialects.scopes import Scope
from tilecc.core.diagnostics import Diagnostic, Label

Value = Callable[[Term], int]
"""Evaluates a term for one thread of a counter-example."""

_MAX_DATA = 6
_VERBS = {
    "read": "reads it",
    "write": "writes it",
    "atomic read": "reads it atomically",
    "atomic write": "updates it atomically",
}


def _label(op: Operation, text: str) -> tuple[Label, ...]:
    return (Label(span, text),) if (span := span_of(op)) else ()


def _pair(rivals: Rivals) -> tuple[str, str]:
    if rivals == SCATTERED:
        return "one part of the scatter", "another"
    if rivals.apart is Scope.THREAD:
        return "one thread", "another of its block"
    return f"one {rivals.apart.noun}", "another"


def _coordinates(terms: Sequence[Term], value: Value) -> str:
    numbers = [str(value(term)) for term in terms]
    return numbers[0] if len(numbers) == 1 else f"({', '.join(numbers)})"


def _thread(launch: SymbolicLaunch, value: Value) -> str:
    rank = max((axis + 1 for axis, size in enumerate(launch.block_shape) if size > 1), default=1)
    return f"thread {_coordinates(launch.threads[:rank], value)}"


def _who(launch: SymbolicLaunch, value: Value, names_block: bool) -> str:
    block = f"block {_coordinates(launch.coordinates, value)}" if launch.blocks else "the block"
    if launch.kernel.settings.track == "tile":
        return block
    return f"{_thread(launch, value)} of {block}" if names_block else _thread(launch, value)


def _iteration(event: Event, value: Value) -> str:
    known = []
    for iteration in event.iterations:
        named = [f"{name} = {value(term)}" for name, term in iteration.counters if not has_unknowns([term])]
        known += named or [f"iteration {value(iteration.number)}"]
    return f" ({', '.join(known)})" if known else ""


def _launch_note(terms: Sequence[Term], value: Value, example: Example) -> tuple[str, ...]:
    symbols = sorted(filter(is_symbol, variables_of(terms)), key=symbol_name)
    sizes = (f"{symbol_name(symbol)} = {value(symbol)}" for symbol in symbols if symbol.high < 1 << 64)
    given = ", ".join([*sizes, *example.data[:_MAX_DATA], *["..."] * (len(example.data) > _MAX_DATA)])
    return (f"for example with {given}",) if given else ()


def _no_example(example: Example, model: Model) -> tuple[str, ...]:
    culprit = origin_of(model, example.guesses)
    what = f"{culprit.words}{_at_line(culprit.op)}" if culprit else "all that decides it"
    return (f"it may never happen: the proof does not follow {what}, and allows for any value",)


def _at_line(op: Operation) -> str:
    return f" (line {span.line})" if (span := span_of(op)) else ""


def _limit_note(culprit: Culprit | None) -> tuple[str, ...]:
    return (
        "the solver reached its work limit"
        + (f" on {culprit.words}{_at_line(culprit.op)}" if culprit else ""),
    )


def _unproven_race(race: Race, model: Model) -> Diagnostic:
    first, second, name = race.first, race.second, array_name(race.first.op.array)
    culprit = hardest_part(model, [*first.element, *second.element], [*first.guards, *second.guards])
    return Diagnostic(
        "E0701",
        f"cannot prove that accesses to `{name}` do not race",
        span_of(second.op),
        f"this {effect_of(second.op)}",
        () if first.op is second.op else _label(first.op, "may conflict with this access"),
        _limit_note(culprit),
        f"{several_axes(name)}; or say why it is sound in `tc.unsafe`",
    )


def _suspected_race(race: Race, point: Assignment, example: Example, model: Model) -> Diagnostic:
    """The point may be an artefact of the model, so none of its numbers is shown."""
    other, main = sorted((race.first, race.second), key=lambda access: "write" not in effect_of(access.op))
    one, another = _pair(race.rivals)
    return Diagnostic(
        "E0303" if race.rivals == SCATTERED else "E0302",
        f"possible data race on `{array_name(main.op.array)}`",
        span_of(main.op),
        f"{one} {_VERBS[effect_of(main.op)].replace(' it', ' an element')}",
        _label(other.op, f"and {another} perhaps {_VERBS[effect_of(other.op)]}"),
        _no_example(example, model),
        advice_on(race, point, model.launch),
    )


def race_report(race: Race, model: Model) -> Diagnostic:
    name, point, launch = array_name(race.first.op.array), race.point, model.launch
    if point is None:
        return _unproven_race(race, model)
    example = Example([], []) if race.is_certain else example_of(race.conditions, point, launch)
    if example.guesses:
        return _suspected_race(race, point, example, model)
    sides: list[tuple[Access, Value]] = [(race.first, point), (race.second, lambda t: point(race.rename(t)))]
    # The reader, or else the later access, is where the damage shows.
    sides.sort(key=lambda side: "write" not in effect_of(side[0].op))
    (other, other_value), (main, main_value) = sides
    indices = [str(point(index)) for index in race.first.element[: len(race.first.op.indices)]]
    if launch.home_of(race.first.op.array) is Scope.CLUSTER:
        name += f".of_block({indices.pop(0)})"
    involved = [term for access, _ in sides for term in (*access.element, access.mask, *access.path.formulas)]
    notes = _launch_note(involved, point, example)
    if any(map(launch.is_scalar, variables_of([*race.first.element, *race.second.element]))):
        notes += ("if no launch has such values, say so with `tc.require`",)
    if not race.is_certain:
        notes += ("whether it happens depends on values that are known only at run time",)
    return Diagnostic(
        "E0303" if race.rivals == SCATTERED else "E0301" if race.is_certain else "E0302",
        f"{'' if race.is_certain else 'possible '}data race on `{name}[{', '.join(indices)}]`",
        span_of(main.op),
        _deed(race, main, launch, main_value),
        _label(other.op, _deed(race, other, launch, other_value)),
        notes,
        advice_on(race, point, launch),
    )


def _deed(race: Race, access: Access, launch: SymbolicLaunch, value: Value) -> str:
    who = _who(launch, value, race.rivals.span_blocks)
    if race.rivals == SCATTERED:
        who = f"element {_coordinates(lanes(lanes_of(access.op)), value)} of the scatter"
    elif lanes_of(access.op) and launch.kernel.settings.track == "simt":
        who = f"some thread of block {_coordinates(launch.coordinates, value)}, for this tile,"
    return f"{who} {_VERBS[effect_of(access.op)]}{_iteration(access, value)}"


def _joint_name(op: Operation) -> str:
    if isinstance(op, simt.CollectiveOp):
        return f"{op.scope.data} {'scan' if 'scan' in op.kind.data else 'reduction'}"
    if isinstance(op, simt.BarrierOp) and op.across:
        return f"{op.across.data} barrier"
    if isinstance(op, simt.BallotOp | simt.MatchOp):
        return "warp vote"
    return (
        op.name.removeprefix("simt.").replace("_", " ") if isinstance(op, simt.JointOp) else "tile operation"
    )


def _disagreement_report(found: Divergence, value: SSAValue, term: Term, model: Model) -> Diagnostic:
    op, point, launch = found.event.op, found.point, model.launch
    name, label = f"`{value.name_hint}`" if value.name_hint else "a scalar", ""
    if point is None:
        notes = _limit_note(hardest_part(model, [term]))
    elif (example := example_of(found.conditions, point, launch)).guesses:
        notes = _no_example(example, model)
    else:
        values: list[Value] = [point, lambda each: point(found.rename(each))]
        label = ", and ".join(f"{_thread(launch, each)} has {each(term)}" for each in values)
        notes = _launch_note([term], point, example)
    return Diagnostic(
        "E0505",
        f"{name} {'differs' if label else 'may differ'} between the threads that share this tile",
        span_of(op),
        label,
        notes=notes,
        help="give a tile only what the block agrees on, such as `simt.block_idx` or `simt.block_max(v)`; "
        "to make one of each thread's value, store them in a shared array, and load it after a barrier",
    )


def divergence_report(found: Divergence, model: Model) -> Diagnostic:
    if found.scalar:
        return _disagreement_report(found, *found.scalar, model)
    op, cause, point, launch = found.event.op, found.cause.origin, found.point, model.launch
    assert cause is not None
    scope, what = participants(op), _joint_name(op)
    is_lanes = scope > Scope.BLOCK
    group = f"{'lane' if is_lanes else 'thread'} of the {scope.noun}"
    if isinstance(cause, tc.ForOp | tc.LoopOp):
        absence = "has left this loop"
        advice = "give all threads the same loop bounds, and guard the work inside with an `if`"
    elif isinstance(cause, tc.IfOp) and cause.is_ancestor(op):
        absence = "goes the other way here"
        advice = f"move the {what} out of the condition, and guard only the work around it"
    else:
        absence = (
            "leaves here" if isinstance(cause, tc.LabelledExit | tc.ReturnOp) else "leaves early at this test"
        )
        advice = f"let every thread go on to the {what}, and guard the work with an `if` instead"
    code, doubt = (
        "E0502" if is_lanes else "E0506" if scope < Scope.BLOCK else "E0501",
        f"cannot prove that every {group} reaches this {what}",
    )
    parting = _label(cause, "threads may part here")
    if waived := unsafe_cause(found, launch.kernel):
        name, agreeing = array_name(waived.array), "warp" if is_lanes else "block"
        return Diagnostic(
            code,
            doubt,
            span_of(op),
            related=(*parting, *_label(waived, f"this {effect_of(waived)} is inside `tc.unsafe`")),
            notes=(f"`tc.unsafe` alone causes this: `{name}` may change between two threads' reads of it",),
            help=f"have the threads agree on what they read, as in `simt.{agreeing}_max({name}[i])`",
        )
    if point is None:
        notes = _limit_note(hardest_part(model, [found.cause.formula]))
        return Diagnostic("E0701", doubt, span_of(op), related=parting, notes=notes, help=advice)
    if (example := example_of(found.conditions, point, launch)).guesses:
        advice = (scope < Scope.BLOCK and _flag_advice(cause, launch.kernel)) or advice
        return Diagnostic(
            code, doubt, span_of(op), related=parting, notes=_no_example(example, model), help=advice
        )
    one = _who(launch, point, scope < Scope.BLOCK)
    other = _who(launch, lambda term: point(found.rename(term)), scope < Scope.BLOCK)
    return Diagnostic(
        code,
        f"not every {group} reaches this {what}",
        span_of(op),
        f"{one} waits here{_iteration(found.event, point)}",
        _label(cause, f"{other} {absence}"),
        _launch_note([found.cause.formula], point, example),
        advice,
    )


def _flag_advice(cause: Operation, kernel: tc.KernelOp) -> str | None:
    """For threads that part on what an atomic gave them."""
    branch = cause if isinstance(cause, tc.IfOp) else cause.parent_op()
    deciding = Relevance(kernel).feeding([branch.condition]) if isinstance(branch, tc.IfOp) else set()
    for op in find(kernel, tc.AtomicOp):
        if op in deciding:
            name = array_name(op.array)
            return (
                f"an atomic may give each thread another value; declare `{name}` a `DisjointSlice`, update "
                f"it through `simt.atomic({name})`, and read it plainly after a barrier"
            )
    return None


def overrun_report(found: Overrun, launch: SymbolicLaunch) -> Diagnostic:
    access, bound, last = found.event, found.bound, found.last
    point = Assignment({variable: value.offset for variable, value in found.witness.items()})
    varying = {variable for variable, value in found.witness.items() if not value.is_constant}
    who = _who(launch, point, names_block=any(map(point, launch.blocks)))
    if not all(map(is_iteration, varying)):
        who = "in every launch, some " + ("block" if launch.kernel.settings.track == "tile" else "thread")
    if isinstance(access.op, tc.CheckOp):
        length, place = 1, access.op.message.data
    else:
        assert isinstance(access, Access) and bound is not None
        length, place = (
            lanes_of(access.op)[bound.axis] if is_box(access.op) else 1,
            describe(access.op, bound),
        )
    when = "" if varying else _iteration(access, point)
    if varying and all(map(is_iteration, varying)):
        when = " in the last iteration"
    extent = f", whose extent is {last.low + length}" if last.is_constant else ""
    if not any(map(is_symbol, found.index.variables)):
        first = point(found.index)
        reached = f"index {first} is" if length == 1 else f"indices {first} to {first + length - 1} are"
    else:
        reached = "the index is"
    return Diagnostic(
        "E0601",
        f"{reached} out of bounds for {place}{extent}",
        span_of(access.op),
        f"{who} gets here{when}",
        help="on a `Partition`, indices count from the start of the block's own piece"
        if bound and bound.within == "piece"
        else "a negative index does not count from the end; guard the access with an `if`"
        if found.index.high < 0
        else "guard the access with an `if`, or make the array larger",
    )
