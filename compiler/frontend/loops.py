"""`for` and `while`.

A variable's type in a loop depends on what the loop assigns to it, and that depends on its type. So the
body is translated again until the forms of the carried variables stop changing: once or twice, usually.
"""

import ast
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, NamedTuple

from xdsl.ir import Block, SSAValue

from tilecc.compiler.dialects import tc, types
from tilecc.compiler.frontend import forms, joins, numbers
from tilecc.compiler.frontend.assignment import assign
from tilecc.compiler.frontend.branches import condition
from tilecc.compiler.frontend.comprehensions import evaluate_unnamed, items_on_demand
from tilecc.compiler.frontend.context import Context, handles, name_value
from tilecc.compiler.frontend.joins import Forms, Join, Scope, arrive
from tilecc.compiler.frontend.liveness import Loop, counters_in, read_in
from tilecc.compiler.frontend.sequences import items_of
from tilecc.compiler.frontend.values import UNBOUND, ArrayRef, Range, Rejected, Undefined, Value, now
from tilecc.core.dtypes import DType, i64

_MAX_ROUNDS = 64
_MAYBE_NO_ITERATION = Undefined(
    "is assigned only in a loop that may not run", "give it a value before the loop"
)


class _Body(NamedTuple):
    block: Block
    layout: Forms
    """The variables that an iteration hands to the next."""
    continues: Join
    breaks: Join

    @property
    def has_jumps(self) -> bool:
        ends = [exit.placeholder.parent for exit in self.continues.exits]
        return bool(self.breaks.exits) or any(end is not self.block for end in ends)


@handles(ast.For)
def for_loop(cx: Context, node: ast.For) -> bool:
    if isinstance(node.iter, ast.GeneratorExp):
        iterations = items_on_demand(cx, node.iter)
        return _with_else(cx, node, partial(_unrolled, cx, node, iterations), needs_scope=True)
    sequence = evaluate_unnamed(cx, node.iter)
    if isinstance(sequence, Range) or (isinstance(sequence, range) and sequence):
        return _with_else(cx, node, partial(_counted, cx, node, sequence), needs_scope=bool(node.orelse))
    with cx.at(node.iter):
        items = items_of(cx, sequence)
    return _with_else(cx, node, partial(_unrolled, cx, node, items), needs_scope=True)


@handles(ast.While)
def while_loop(cx: Context, node: ast.While) -> bool:
    return _with_else(cx, node, partial(_repeated, cx, node), needs_scope=bool(node.orelse))


@handles(ast.Break, ast.Continue)
def leave_iteration(cx: Context, node: ast.Break | ast.Continue) -> bool:
    breaks, continues = cx.frame.loops[-1]
    arrive(cx, breaks if isinstance(node, ast.Break) else continues, cx.frame.variables)
    return False


def _with_else(cx: Context, node: Loop, loop: Callable[[Scope | None], bool], needs_scope: bool) -> bool:
    """With a scope, `break` leaves that, and so skips the `else` clause."""
    if not needs_scope:
        return loop(None)
    scope = Scope(cx, cx.frame.liveness.results(node), "loop")
    return _end_scope(cx, scope, loop(scope) and cx.execute(node.orelse))


def _end_scope(cx: Context, scope: Scope, reached: bool) -> bool:
    if not scope.exits:
        return reached
    if reached:
        arrive(cx, scope, cx.frame.variables)
    # A dead variable may still be handed to an outer join, so it must not name a value inside the scope.
    cx.frame.variables = {**scope.entry, **(scope.finish(cx) or {})}
    return True


def _unrolled(cx: Context, node: ast.For, items: Iterable[Any], breaks: Any) -> bool:
    frame = cx.frame
    carried = frame.liveness.carried(node)
    for item in items:
        iteration = Scope(cx, carried, "iteration")
        assign(cx, node.target, item)
        frame.loops.append((breaks, iteration))
        reached = cx.execute(node.body)
        frame.loops.pop()
        if not _end_scope(cx, iteration, reached):
            return False
    return True


def _counted(cx: Context, node: ast.For, steps: Range | range, scope: Scope | None) -> bool:
    frame, entry = cx.frame, cx.frame.variables
    start, stop, step = (numbers.convert(cx, bound, i64) for bound in (steps.start, steps.stop, steps.step))
    names, overwritten = frame.liveness.carried(node), frame.liveness.overwritten(node)
    # What an iteration assigns before reading needs no earlier value, if there is sure to be an iteration.
    surely_runs = isinstance(steps, range)
    unset = {name for name in names if isinstance(entry.get(name, UNBOUND), Undefined)}
    late = sorted(unset | overwritten.intersection(names)) if surely_runs else []

    def iteration(block: Block, _: Join) -> bool:
        counter = block.insert_arg(types.scalar_type(i64), 0)
        if isinstance(node.target, ast.Name):
            name_value(counter, node.target.id)
        assign(cx, node.target, Value(counter))
        return cx.execute(node.body)

    body = _settle(cx, node, [name for name in names if name in entry and name not in late], iteration, scope)
    inits = joins.slots_of(cx, body.layout, entry)
    layout = dict(body.layout)
    for name in late:
        layout[name] = _carry_out(cx, body, name)
        inits += [cx.constant(0, slot) for slot in forms.slot_types(layout[name])]
    label = cx.label("for") if body.has_jumps else None
    body.continues.close(cx, layout, partial(tc.ContinueOp, str(label)), [body.block])
    body.breaks.close(cx, layout, partial(tc.BreakOp, str(label)))
    loop = cx.insert(tc.ForOp(start, stop, step, inits, body.block, label))
    frame.variables = entry | dict.fromkeys(names, _MAYBE_NO_ITERATION) | joins.state_of(layout, loop.outputs)
    if surely_runs and not body.continues.exits and not body.breaks.exits:
        return _unreachable(cx)
    return True


def _carry_out(cx: Context, body: _Body, name: str) -> forms.Form:
    """Gives slots to a variable that no iteration reads, so that its last value outlives the loop."""
    values = [*body.continues.values(name), *body.breaks.values(name)] or [UNBOUND]
    form = forms.form_of(cx, values, body.continues.start)
    for slot in forms.slot_types(form):
        name_value(body.block.insert_arg(slot, len(body.block.args)), name)
    return form


def _repeated(cx: Context, node: ast.While, scope: Scope | None) -> bool:
    frame, entry = cx.frame, cx.frame.variables

    def iteration(_: Block, breaks: Join) -> bool:
        test = condition(cx, node.test)
        if test is False:
            arrive(cx, breaks, frame.variables)
            return False
        if isinstance(test, Value):
            with joins.new_block(cx) as stay:
                cx.insert(tc.YieldOp())
            with joins.new_block(cx) as leave:
                arrive(cx, breaks, frame.variables)
            cx.insert(tc.IfOp(test.ssa, [], stay, leave))
        return cx.execute(node.body)

    body = _settle(
        cx, node, [name for name in frame.liveness.carried(node) if name in entry], iteration, scope
    )
    label = cx.label("while")
    results = body.breaks.forms(cx) if body.breaks.exits else {}
    inits = joins.slots_of(cx, body.layout, entry)
    body.continues.close(cx, body.layout, partial(tc.ContinueOp, label), [body.block])
    body.breaks.close(cx, results, partial(tc.BreakOp, label))
    loop = cx.insert(tc.LoopOp(inits, joins.slot_types(results), body.block, label))
    frame.variables = entry | joins.state_of(results, loop.outputs)
    return bool(body.breaks.exits) or _unreachable(cx)


def _unreachable(cx: Context) -> bool:
    """Every block needs a terminator, even where control never gets."""
    cx.insert(tc.ReturnOp())
    return False


def _settle(
    cx: Context, node: Loop, names: list[str], iteration: Callable[[Block, Join], bool], scope: Scope | None
) -> _Body:
    """Translates the body until the forms of `names` hold for every iteration."""
    frame, entry = cx.frame, cx.frame.variables
    key = _memo_key(cx, node, names)
    layout: Forms = cx.loop_layouts.get(key) or _first_layout(cx, node, names)
    outer = [(join, len(join.exits)) for join in (frame.returns, scope) if join]
    is_for = isinstance(node, ast.For)
    for _ in range(_MAX_ROUNDS):
        carried = frame.liveness.carried(node)
        continues, breaks = Join(carried), Join(carried if is_for else frame.liveness.results(node))
        block = Block(arg_types=joins.slot_types(layout))
        head = joins.state_of(layout, block.args)
        frame.variables = {name: value for name, value in entry.items() if name not in carried} | head
        frame.loops.append((scope or breaks, continues))
        with cx.inside(block):
            if iteration(block, breaks):
                arrive(cx, continues, frame.variables)
        frame.loops.pop()
        # The results of a `for` are its carried values, so what its breaks give has the same forms.
        flowing = {name: continues.values(name) + (breaks.values(name) if is_for else []) for name in names}
        # The head has the first value's type, but not its number, which an f8 type may not hold.
        found = {
            name: forms.form_of(cx, [head[name], *flowing[name], entry[name]], continues.start, varying=True)
            for name in names
        }
        if found == layout:
            found = {name: forms.hardened(layout[name], found[name]) for name in names}
        if found == layout:
            if key and all(isinstance(form, forms.Numeric) for form in layout.values()):
                cx.loop_layouts[key] = layout
            return _Body(block, layout, continues, breaks)
        layout = found
        block.drop_all_references()
        for join, count in outer:
            del join.exits[count:]
    raise Rejected(
        "E0204",
        "the variables of this loop do not settle on their types",
        "give them their types, and make their arrays, before the loop",
    )


def _first_layout(cx: Context, node: Loop, names: list[str]) -> Forms:
    """A plain counter is bound to end up an `int`, and starting it as one saves translations."""
    entry, counters = cx.frame.variables, counters_in(node)
    layout = {name: forms.form_of(cx, [entry[name]], now(), varying=True) for name in names}
    literal = forms.Numeric(numbers.INTEGER_LITERAL, ())
    return {
        name: forms.INTEGER if name in counters and form == literal else form for name, form in layout.items()
    }


def _memo_key(cx: Context, node: Loop, names: list[str]) -> Hashable:
    """All that the loop's types depend on. Without this, nested loops would take exponential time."""
    frame = cx.frame
    if frame.enclosing is not None:
        return None
    try:
        seen = [(name, _summary(frame.variables.get(name))) for name in sorted({*read_in(node), *names})]
    except _Opaque:
        return None
    return node, frame.function, tuple(names), tuple(seen)


class _Opaque(Exception):
    pass


def _summary(value: Any) -> Hashable:
    if isinstance(value, Value):
        constant = value.ssa if isinstance(value.ssa.owner, tc.ConstantOp) else None
        return value.ssa.type, value.weak, value.literals, constant
    if isinstance(value, ArrayRef):
        candidates: tuple[SSAValue, ...] = value.candidates
        return candidates, _summary(value.windows)
    if isinstance(value, tuple):
        return type(value), *map(_summary, value)
    if value is None or isinstance(value, int | float | str | range | Undefined | DType):
        return type(value).__name__, repr(value)
    raise _Opaque
