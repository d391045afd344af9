"""What `tc.last_block` orders, and whether all the blocks that it waits for get there."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tilecc.compiler.analysis.prover.logic.evaluation import Assignment
from tilecc.compiler.analysis.prover.logic.pairs import Renaming
from tilecc.compiler.analysis.prover.logic.terms import Term, all_of, any_of, negate, variables_of
from tilecc.compiler.analysis.prover.model.events import Access, Event, Model
from tilecc.compiler.analysis.prover.model.last_blocks import LastBlock, last_block_of
from tilecc.compiler.analysis.prover.model.paths import Condition
from tilecc.compiler.analysis.prover.solvers.smt import Solver
from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.scopes import Scope


def are_ordered(first: Access, second: Access, rename: Renaming) -> Term:
    """Of accesses by two blocks: one comes before a call, and the other after it, in the last block."""

    def together(call: LastBlock) -> Term:
        return negate(rename.differs(call.group))

    return any_of(
        *(
            all_of(together(call), rename(call.is_last))
            for call in second.last_blocks[len(first.last_blocks) :]
        ),
        *(all_of(together(call), call.is_last) for call in first.last_blocks[len(second.last_blocks) :]),
    )


class Absence(NamedTuple):
    event: Event
    cause: Condition
    rename: Renaming
    """Gives the version of a term for the thread that stays away."""
    point: Assignment | None
    """None if the solver gave up."""


def find_absences(model: Model) -> Iterator[Absence]:
    """Each test on the way to a call must come out alike for any two threads of the blocks that it counts."""
    solver = Solver(lemmas=model.lemmas)
    for event in model.events:
        if isinstance(event.op, tc.LastBlockOp):
            group = last_block_of(event.op, model.launch).group
            if absence := _absence(model, event, group, solver):
                yield absence


def _absence(model: Model, event: Event, group: Sequence[Term], solver: Solver) -> Absence | None:
    launch, conditions = model.launch, event.path.conditions
    own = [*launch.blocks, *launch.threads]
    rename = Renaming(launch, Scope.GRID, variables_of([*own, *event.path.formulas]))
    setting = [*event.path.formulas, negate(rename.differs(group)), *model.facts, *map(rename, model.facts)]
    for count, test in enumerate(conditions):
        if test.origin is None or test.formula.variables.intersection(own) <= {*group}:
            continue
        so_far = (rename(earlier.formula) for earlier in conditions[:count])
        if (point := solver.solve([negate(rename(test.formula)), *so_far, *setting])) != "impossible":
            return Absence(event, test, rename, None if isinstance(point, str) else point)
    return None
