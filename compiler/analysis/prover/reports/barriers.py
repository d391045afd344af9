"""Where a barrier would mend a race. Each place is tried on the kernel before it is advised."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import prod

from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.dataflow import ancestors, find
from tilecc.compiler.analysis.prover.model.relevance import BARRIERS, ops_in
from tilecc.compiler.analysis.prover.modelling import Models
from tilecc.compiler.analysis.prover.questions.convergence import find_divergences
from tilecc.compiler.analysis.prover.questions.races import Race, is_race_free
from tilecc.compiler.analysis.prover.solvers.smt import Solver
from tilecc.compiler.dialects import simt, tc
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.dialects.types import array_of

_TRIAL_WORK = 300_000
_MAX_RIVALS = 48
"""With more accesses on a race's lines, as in a long unrolled loop, only the race's own two are tried."""
_MAX_LEVELS = 3
"""Of the branches and loops around the accesses, before which a barrier is tried too."""


@dataclass(frozen=True)
class _Place:
    """`before`, `after` or `inside` the statement of an op, and of each copy of it that unrolling made."""

    op: Operation
    line: int
    side: str = "before"

    def __str__(self) -> str:
        if self.side == "inside":
            return f"between the read and the write on line {self.line}"
        return f"{self.side} line {self.line}"


Plan = tuple[_Place, ...]
Barrier = tuple[_Place, Scope]


def barrier_advice(race: Race, kernel: tc.KernelOp) -> str:
    trials = _Trials(race, kernel)
    plans = _plans(*trials.accesses)
    obstacles = trials.obstacles(dict.fromkeys(place for plan in plans for place in plan))

    def causes(plan: Plan, kind: Scope) -> list[Operation]:
        return [obstacles[place, kind] for place in plan if (place, kind) in obstacles]

    for plan in plans:
        if (
            kind := trials.weakest(plan, [kind for kind in trials.kinds if not causes(plan, kind)])
        ) is not None:
            return f"{_reason(race, kind)}; {_addition(plan, _call(kind))}"
    blocked = [plan for plan in plans if causes(plan, trials.kinds[0])]
    for plan in blocked:
        if (kind := trials.weakest(plan, trials.kinds)) is not None and (found := causes(plan, kind)):
            aim = f"so that all reach {_call(kind)} {' and '.join(map(str, plan))}"
            return f"{_reason(race, kind)}, and {_rewrite(found[0], plan)}, {aim}"
    return (
        f"{_reason(race, trials.kinds[0])}, and none that could be added here is proved to help; give each "
        "thread its own elements, or read and write in separate steps that every thread takes"
    )


def _call(scope: Scope) -> str:
    if scope > Scope.WARP:
        return f"`simt.warp_barrier(width={scope.width})`"
    return "`simt.barrier()`" if scope is Scope.BLOCK else f"`simt.{scope.noun}_barrier()`"


def _reason(race: Race, kind: Scope) -> str:
    apart = race.rivals.apart
    if apart is Scope.THREAD:
        return "a warp does not run in lockstep" if kind > Scope.BLOCK else "no barrier separates them"
    if apart is Scope.BLOCK:
        return f"only a {kind.noun} barrier orders two blocks"
    return f"a {'warp' if apart > Scope.BLOCK else apart.noun} barrier orders only its own {apart.noun}"


def _addition(plan: Plan, barrier: str) -> str:
    place = plan[0]
    if len(plan) > 1:
        return f"add {barrier} {place}, and again {plan[1]}"
    if place.side == "inside":
        return f"add {barrier} between them: read into a variable on line {place.line}, and write after it"
    loop = next((op for op in ancestors(place.op) if isinstance(op, tc.ForOp | tc.LoopOp)), None)
    if loop is None or place.side == "after":
        return f"add {barrier} between them, {place}"
    first = next(op for op in loop.walk() if isinstance(op, tc.AccessOp))
    if first is place.op and any(isinstance(op, BARRIERS) for op in ops_in(loop)):
        return f"they are in different iterations, so start each iteration with {barrier}, {place}"
    return f"add {barrier} inside the loop, {place}"


def _rewrite(cause: Operation, plan: Plan) -> str:
    """What it takes for all threads to get past the cause of their parting."""
    line = _lines(cause)[-1][1]
    if isinstance(cause, tc.ForOp | tc.LoopOp):
        remedy = "give them all the same bounds and guard the work with an `if`"
        return f"threads leave the loop at line {line} at different times; {remedy}"
    if isinstance(cause, tc.IfOp) and any(cause.is_ancestor(place.op) for place in plan):
        return f"not all threads go the same way at line {line}; split that `if` in two"
    return f"some threads leave at line {line}; guard their work with an `if` instead"


def _lines(op: Operation) -> list[tuple[str, int]]:
    """The calls that lead to the op, and then its own line."""
    span, lines = span_of(op), list[tuple[str, int]]()
    while span is not None:
        lines, span = [(span.file, span.line), *lines], span.caller
    return lines or [(str(id(op)), 0)]


def _plans(early: Operation, late: Operation) -> list[Plan]:
    """Between the two; ahead of the earlier, which a loop may bring after the later; and both."""
    around = [early, *ancestors(early)]
    second = next(op for op in (late, *ancestors(late)) if any(op.parent is each.parent for each in around))
    level = next(at for at, op in enumerate(around) if op.parent is second.parent)
    first = around[level]
    frames = enumerate(zip(_lines(first), _lines(second), strict=False), 1)
    depth = next((at for at, (one, other) in frames if one != other), None)
    if first is second:
        # They are one access, or lie in the two arms of a branch.
        between = [_before(late, None)] * (early is not late)
    elif depth is None:
        between = [_Place(second, _lines(second)[-1][1], "inside")]
    else:
        between = [_before(second, depth)]
        is_last_of_its_line = isinstance(first, tc.StoreOp) and len(_lines(first)) == depth
        between += [_Place(first, _lines(first)[-1][1], "after")] * is_last_of_its_line
    ahead = [_before(op, depth if op is first else None) for op in around[level : level + _MAX_LEVELS]]
    return [*((place,) for place in (*between, *ahead)), *((a, b) for a in ahead for b in between)]


def _before(op: Operation, depth: int | None) -> _Place:
    """Before the whole statement, which may make other accesses first. `depth` counts calls."""
    assert op.parent is not None
    lines = _lines(op)[:depth]
    mates = (each for each in op.parent.ops if each.regions or isinstance(each, tc.AccessOp))
    return _Place(next(each for each in mates if _lines(each)[: len(lines)] == lines), lines[-1][1])


def _kinds(race: Race, kernel: tc.KernelOp) -> list[Scope]:
    """The scopes of the barriers to try, the weaker last. Those of lanes are the ones that the kernel has."""
    rivals, settings = race.rivals, kernel.settings
    if rivals.span_blocks:
        wide = [Scope.GRID] * array_of(race.first.op.array).is_global + [Scope.CLUSTER] * (
            settings.cluster > 1
        )
        return [scope for scope in wide if scope < rivals.apart]
    groups = sorted({Scope.WARP, *(op.participants for op in find(kernel, simt.LaneOp))} - {Scope.BLOCK})
    fitting = (scope for scope in groups if scope < rivals.apart and prod(settings.block) % scope.width == 0)
    return [Scope.BLOCK, *fitting]


class _Trials:
    def __init__(self, race: Race, kernel: tc.KernelOp) -> None:
        self._race, self._kernel, self._ops = race, kernel, list(kernel.walk())
        originals = (self._copies(access.op)[0] for access in (race.first, race.second))
        self.accesses = sorted(originals, key=self._ops.index)
        """In the order of the source."""
        array, lines = race.first.op.array, (_lines(race.first.op), _lines(race.second.op))
        rivals = {
            op
            for op in self._ops
            if isinstance(op, tc.AccessOp) and op.array is array and _lines(op) in lines
        }
        is_whole = len(rivals) <= _MAX_RIVALS
        self._rivals = rivals if is_whole else {race.first.op, race.second.op}
        self.kinds = _kinds(race, kernel)[: None if is_whole else 1]

    def obstacles(self, places: Iterable[_Place]) -> dict[Barrier, Operation]:
        """What keeps some threads from each barrier that not all would reach."""
        with self._adding([(place, kind) for place in places for kind in self.kinds]) as added:
            models = Models(self._kernel)
            found = (
                (each.event.op, each.cause.origin)
                for each in find_divergences(models.assuming or models.exact)
            )
            return {added[op]: cause for op, cause in found if op in added and cause is not None}

    def weakest(self, plan: Plan, kinds: Sequence[Scope]) -> Scope | None:
        """Of those that mend the race."""
        found = None
        for kind in kinds:
            if not self._mends(plan, kind):
                break
            found = kind
        return found

    def _mends(self, plan: Plan, kind: Scope) -> bool:
        """Whether the race's two lines would be free of races, with each other and with themselves."""
        with self._adding([(place, kind) for place in plan]):
            models = Models(self._kernel)
            model = models.assuming or models.exact
            accesses = (access for access in model.accesses if access.op in self._rivals)
            return is_race_free(replace(model, events=[*accesses]), Solver(_TRIAL_WORK))

    def _copies(self, original: Operation) -> list[Operation]:
        if span_of(original) is None:
            return [original]
        return [op for op in self._ops if type(op) is type(original) and op.location == original.location]

    @contextmanager
    def _adding(self, barriers: Sequence[Barrier]) -> Iterator[dict[Operation, Barrier]]:
        added: dict[Operation, Barrier] = {}
        try:
            for place, kind in barriers:
                for copy in self._copies(place.op):
                    builder = Builder.after(copy) if place.side == "after" else Builder.before(copy)
                    added[builder.insert(simt.barrier_for(kind))] = place, kind
            yield added
        finally:
            for op in added:
                Rewriter.erase_op(op)
