"""Looks for a barrier or a collective that one thread reaches and another of its group does not."""

from dataclasses import dataclass

from xdsl.ir import Operation

from tilecc.compiler.analysis.prover.evaluation import Assignment
from tilecc.compiler.analysis.prover.launch import Uniformity
from tilecc.compiler.analysis.prover.model import Event, Model
from tilecc.compiler.analysis.prover.pairs import Renaming, variables_of
from tilecc.compiler.analysis.prover.paths import Condition
from tilecc.compiler.analysis.prover.relevance import COLLECTIVES
from tilecc.compiler.analysis.prover.smt import Solver
from tilecc.compiler.analysis.prover.terms import eq, negate
from tilecc.compiler.dialects import simt


@dataclass(frozen=True)
class Divergence:
    event: Event
    cause: Condition
    rename: Renaming
    """Gives the version of a term for the thread that stays away."""
    point: Assignment | None
    """None if the solver gave up."""


def group_of(op: Operation) -> Uniformity:
    """The threads that must reach a collective op together."""
    is_block = isinstance(op, simt.BarrierOp) or (
        isinstance(op, simt.CollectiveOp) and op.scope.data == "block"
    )
    return Uniformity.BLOCK if is_block else Uniformity.WARP


def find_divergences(model: Model, solver: Solver) -> list[Divergence]:
    """Each test on the way to such an op must come out alike for any two of its group, in the same turns."""
    found: dict[Operation, Divergence] = {}
    settled: set[tuple[Uniformity, tuple[Condition, ...]]] = set()
    for event in model.events:
        if not isinstance(event.op, COLLECTIVES) or event.op in found:
            continue
        group, conditions = group_of(event.op), event.path.conditions
        for position, condition in enumerate(conditions):
            if condition.origin is None or model.launch.uniformity(condition.formula) <= group:
                continue
            if (key := (group, conditions[: position + 1])) in settled:
                continue
            if (divergence := _split(model, solver, event, position)) is not None:
                found[event.op] = divergence
                break
            settled.add(key)
    return list(found.values())


def _split(model: Model, solver: Solver, event: Event, position: int) -> Divergence | None:
    launch, conditions = model.launch, event.path.conditions
    rename = Renaming(launch, "threads", variables_of(launch.threads))
    before = [rename(condition.formula) for condition in conditions[:position]]
    query = [negate(rename(conditions[position].formula)), *event.path.formulas, *before, *model.facts]
    if group_of(event.op) is Uniformity.WARP:
        query.append(eq(launch.warp, rename(launch.warp)))
    point = solver.solve(query)
    if point == "impossible":
        return None
    return Divergence(event, conditions[position], rename, None if isinstance(point, str) else point)
