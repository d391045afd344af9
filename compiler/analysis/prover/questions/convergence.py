"""Looks for an op that threads must run together, and that one reaches without another, or with other
scalars."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.participants import participants
from tilecc.compiler.analysis.prover.logic.evaluation import Assignment
from tilecc.compiler.analysis.prover.logic.pairs import Renaming
from tilecc.compiler.analysis.prover.logic.terms import Term, eq, ne, negate, variables_of
from tilecc.compiler.analysis.prover.model.events import Event, Model
from tilecc.compiler.analysis.prover.model.paths import Condition, Path
from tilecc.compiler.analysis.prover.solvers.smt import Solver
from tilecc.compiler.dialects import simt
from tilecc.compiler.dialects.scopes import Scope


@dataclass(frozen=True)
class Divergence:
    event: Event
    cause: Condition
    rename: Renaming
    """Gives the version of a term for the thread that stays away."""
    point: Assignment | None
    """None if the solver gave up."""
    conditions: tuple[Term, ...]
    """The tests that the point must meet to be an example."""
    scalar: tuple[SSAValue, Term] | None = None
    """If both threads get there: the operand on which they differ, as `cause` then says."""


def find_divergences(model: Model) -> list[Divergence]:
    """Each test on the way to such an op must come out alike for any two of its threads, in the same
    iterations."""
    launch, solver = model.launch, Solver(lemmas=model.lemmas)

    @cache
    def is_uniform(group: Scope, conditions: tuple[Condition, ...]) -> bool:
        return solver.refutes(_parting(model, group, conditions))

    found: dict[Operation, Divergence] = {}
    blamed: set[Operation | None] = set()
    joint = [event for event in model.events if isinstance(event.op, simt.JointOp)]
    for event in (*joint, *model.block_wide):
        group, conditions = participants(event.op), event.path.conditions
        # One wrong branch may hold hundreds of ops on tiles.
        if not isinstance(event.op, simt.JointOp) and any(test.origin in blamed for test in conditions):
            continue
        for count, test in enumerate(conditions, 1):
            if event.op in found or test.origin is None or launch.uniformity(test.formula) <= group:
                continue
            if not is_uniform(group, conditions[:count]):
                # Threads may part, but it matters only if one of them goes on to reach the op.
                point = solver.solve([*_parting(model, group, conditions[:count]), *event.path.formulas])
                if point != "impossible":
                    example = None if isinstance(point, str) else point
                    tests = tuple(each for each in conditions[:count] if each.origin)
                    exact = *_parting(model, group, tests), event.path.tests_since(Path())
                    found[event.op] = Divergence(event, test, _other_thread(model, group), example, exact)
                    blamed.add(test.origin)
    return list(found.values()) or list(_disagreements(model, solver))


def _disagreements(model: Model, solver: Solver) -> Iterator[Divergence]:
    """The first scalar that meets a tile, and on which two threads of a block may differ."""
    rename = _other_thread(model, Scope.BLOCK)
    for event in model.block_wide:
        for value, term in event.scalars:
            if model.launch.uniformity(term) <= Scope.BLOCK:
                continue
            differs, known = ne(term, rename(term)), event.path.formulas
            if (point := solver.solve([differs, *known, *map(rename, known), *model.facts])) != "impossible":
                tests = event.path.tests_since(Path())
                exact = differs, tests, rename(tests), *model.facts
                example = None if isinstance(point, str) else point
                yield Divergence(event, Condition(differs, event.op), rename, example, exact, (value, term))
                return


def _other_thread(model: Model, group: Scope) -> Renaming:
    return Renaming(model.launch, group, variables_of([*model.launch.blocks, *model.launch.threads]))


def _parting(model: Model, group: Scope, conditions: tuple[Condition, ...]) -> list[Term]:
    """Two threads of a scope meet all but the last of the conditions, and only the first meets that."""
    rename = _other_thread(model, group)
    *before, last = (condition.formula for condition in conditions)
    together = [eq(number := model.launch.group(group), rename(number))] if group > Scope.BLOCK else []
    facts = dict.fromkeys([*model.facts, *map(rename, model.facts)])
    return [last, negate(rename(last)), *before, *map(rename, before), *together, *facts]
