"""The ways in which two accesses can happen at the same time."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from tilecc.compiler.analysis.accesses import lanes_of
from tilecc.compiler.analysis.prover.logic.launch import SymbolicLaunch, is_iteration, lanes
from tilecc.compiler.analysis.prover.logic.pairs import SCATTERED, Renaming, Rivals
from tilecc.compiler.analysis.prover.logic.terms import Term, all_of, eq, variables_of, within
from tilecc.compiler.analysis.prover.model.paths import Phase, Phases
from tilecc.compiler.analysis.prover.questions.families import Family
from tilecc.compiler.dialects.scopes import Scope


@dataclass(frozen=True)
class Concurrency:
    rivals: Rivals
    identity: tuple[Term, ...]
    """What tells the rivals apart."""
    rename: Renaming
    conditions: tuple[Term, ...] = ()


def within_scatter(launch: SymbolicLaunch, scatter: Family) -> Concurrency:
    identity = lanes(lanes_of(scatter.first.op))
    variables = variables_of([*scatter.variables, *identity])
    return Concurrency(SCATTERED, identity, Renaming(launch, SCATTERED.together, variables))


def at_any_time(launch: SymbolicLaunch, rivals: Rivals, right: Family) -> Concurrency:
    """Whatever barriers they have passed."""
    return _in_phases(launch, rivals, [], right)


def between_barriers(
    launch: SymbolicLaunch, rivals: Rivals, left: Family, right: Family
) -> Iterator[Concurrency]:
    """Each scope that has barriers splits the rivals: those in one such scope must share its last, too."""
    scopes = [scope for scope, _ in left.phases.by_scope]
    for together, apart in zip(scopes, [*scopes[1:], rivals.apart], strict=True):
        passed = dict.fromkeys((rivals.together, together))
        for pairs in product(*(_shared(left.phases[scope], right.phases[scope]) for scope in passed)):
            yield _in_phases(launch, Rivals(together, apart), list(pairs), right)


def _shared(left: Phases, right: Phases) -> list[tuple[Phase, Phase]]:
    return [(a, b) for a in left for b in right if a.barrier == b.barrier]


def _in_phases(
    launch: SymbolicLaunch, rivals: Rivals, pairs: list[tuple[Phase, Phase]], right: Family
) -> Concurrency:
    """Where the second thread's iteration follows from the first's, it is written in those terms."""
    ties: dict[Term, Term] = {}
    iterations = [
        both for mine, theirs in pairs for both in zip(mine.iterations, theirs.iterations, strict=True)
    ]
    for mine, theirs in iterations:
        if is_iteration(iteration := theirs - theirs.offset):
            ties.setdefault(iteration, mine - theirs.offset)
    variables = variables_of([*right.variables, *launch.blocks, *launch.threads])
    rename = Renaming(launch, rivals.together, variables, ties)
    conditions = [within(tied, iteration.low, iteration.high) for iteration, tied in ties.items()]
    conditions += [eq(mine, rename(theirs)) for mine, theirs in iterations]
    conditions += [all_of(mine.when, rename(theirs.when)) for mine, theirs in pairs]
    if rivals.together > Scope.BLOCK:
        conditions.append(eq(launch.group(rivals.together), rename(launch.group(rivals.together))))
    if rivals.together is Scope.CLUSTER:
        identity: tuple[Term, ...] = (launch.rank,)
    else:
        identity = launch.identity(rivals.apart) if rivals.span_blocks else (launch.group(rivals.apart),)
    return Concurrency(rivals, identity, rename, tuple(conditions))
