"""What would mend a race, judged by its counter-example."""

from tilecc.compiler.analysis.accesses import array_name, effect_of, lanes_of
from tilecc.compiler.analysis.prover.logic.axioms import SCAN
from tilecc.compiler.analysis.prover.logic.data_axioms import atoms_named, is_data
from tilecc.compiler.analysis.prover.logic.evaluation import Assignment
from tilecc.compiler.analysis.prover.logic.launch import SymbolicLaunch
from tilecc.compiler.analysis.prover.logic.pairs import SCATTERED
from tilecc.compiler.analysis.prover.logic.polynomials import weights
from tilecc.compiler.analysis.prover.logic.terms import ONE, has_unknowns, subterms, variables_of
from tilecc.compiler.analysis.prover.model.events import Access
from tilecc.compiler.analysis.prover.questions.races import Race
from tilecc.compiler.analysis.prover.reports.barriers import barrier_advice
from tilecc.compiler.analysis.prover.reports.data_advice import advice_on_data
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.dialects.types import array_of


def advice_on(race: Race, point: Assignment, launch: SymbolicLaunch) -> str:
    if _is_rank(race.first) and _is_rank(race.second):
        return (
            "a scan or a rank sets apart only those whose own flag is set, and only in its warp or block; "
            "test that flag before the access, and give each warp or block its own range"
        )
    if on_data := advice_on_data(race, point, launch):
        return on_data
    first, second = race.first, race.second
    name, is_global = array_name(first.op.array), array_of(first.op.array).is_global
    atomics = (
        f"declare `{name}` an `Atomic` and use its methods"
        if is_global
        else f"update it through `simt.atomic({name})`"
    )
    # With the same index on both sides, the writes collide as well.
    both_write = first.element == second.element or effect_of(first.op) == effect_of(second.op) == "write"
    if both_write and has_unknowns([*first.element, *second.element]):
        remedy = several_axes(name) if _has_an_owner(race, launch) else atomics
        vouch = "say in `tc.unsafe` why no two indices are equal"
        return f"the index depends on data or on earlier iterations; {remedy}, or {vouch}"
    if wrapping := _on_wrapping(race, point):
        return wrapping
    if race.rivals == SCATTERED:
        return f"give each element its own index, mask all but one of those that share one, or {atomics}"
    is_one_step = first.op is second.op and _counters_agree(race, point)
    has_wide_barriers = any(scope < Scope.BLOCK for scope, _ in first.path.phases.by_scope)
    if race.rivals.span_blocks and (has_wide_barriers or not is_global) and not is_one_step:
        return barrier_advice(race, launch.kernel)
    if race.rivals.span_blocks and both_write:
        own = f"nothing orders two blocks; give each its own elements by its block index, or {atomics}"
        return _on_ignored_axis(race, launch) or own
    if race.rivals.span_blocks:
        steps = "`simt.grid_barrier()` or " * (launch.kernel.settings.track == "simt") + "two launches"
        return f"nothing orders two blocks; read from one array and write to another, or use {steps}"
    if (
        first.element == second.element
        and first.path == second.path
        and lanes_of(first.op) == lanes_of(second.op)
        and _counters_agree(race, point)
    ):
        return f"give each thread its own element, let only one thread write (`if t == 0:`), or {atomics}"
    return barrier_advice(race, launch.kernel)


def _is_rank(access: Access) -> bool:
    """Whether the index has a scan in it, and no checked array or ticket, which have their own advice."""
    return bool(atoms_named(SCAN, access.element)) and not any(map(is_data, subterms(access.element)))


def several_axes(name: str) -> str:
    """An axis that tells the threads apart settles the proof, whatever the other indices are."""
    return f"give `{name}` several axes, with the thread's own first: `{name}[i, j]` for `{name}[i * n + j]`"


def _has_an_owner(race: Race, launch: SymbolicLaunch) -> bool:
    """Whether an index adds what is unknown to a multiple of the thread's or the block's number."""
    owners = {*launch.threads, *launch.blocks}
    own = (own for index in race.first.element for own, weight in weights(index).items() if weight is not ONE)
    return not owners.isdisjoint(own)


def _on_wrapping(race: Race, point: Assignment) -> str | None:
    for atom in subterms([*race.first.element, *map(race.rename, race.second.element)]):
        if atom.kind == "wrap" and (exact := point(atom.args[0])) != point(atom):
            bits = (atom.high - atom.low).bit_length()
            remedy = "compute it as an `int`" if bits < 64 else "bound its inputs with `tc.require`"
            return f"the index wraps around, as {exact} becomes {point(atom)} in {bits} bits; {remedy}"
    return None


def _on_ignored_axis(race: Race, launch: SymbolicLaunch) -> str | None:
    """Blocks that differ only along a grid axis that the access never asks about do the same."""
    used = variables_of([*race.first.element, *race.first.guards])
    track = launch.kernel.settings.track
    for axis, block in zip("xyz", launch.clusters, strict=False):
        if block.variables and block not in used and not launch.partitions:
            return (
                f"the access ignores `{track}.block_idx.{axis}`; use that in the index, "
                f"or allow one block with `tc.require({track}.grid_dim.{axis} == 1)`"
            )
    return None


def _counters_agree(race: Race, point: Assignment) -> bool:
    pairs = zip(race.first.counters, race.second.counters, strict=False)
    return all(
        point(mine) == point(race.rename(theirs))
        for (name, mine), (other, theirs) in pairs
        if name == other and not has_unknowns([mine, theirs])
    )
