"""Proves that no two threads conflict on shared memory or a `DisjointSlice`, nor two elements of a scatter.

1. A kernel is rejected where that is not proved.
2. If the proof assumes that arithmetic does not overflow, the launch checks so.
3. A race that is not certain is sought again in a thorough model, and a proof in either model counts.
4. The proof takes the results of atomic adds as tickets only if their counter cannot wrap. The launch checks
   that or, failing a bound, the device: see `budget-tickets`.

It relies on `verify-ownership` and `verify-convergence`.
"""

from dataclasses import replace

from tilecc.compiler.analysis.prover.model.events import Model
from tilecc.compiler.analysis.prover.modelling import Models
from tilecc.compiler.analysis.prover.questions.races import Race, find_races, is_race_free
from tilecc.compiler.analysis.prover.questions.tickets import Ticketing, with_tickets
from tilecc.compiler.analysis.prover.solvers.smt import Solver
from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.attributes import Word
from tilecc.compiler.passes.base import KernelPass, note
from tilecc.core.errors import rejection

_BRIEF_ATTEMPT = 120_000
"""Solver work spent on trying to do without assumptions about overflow."""


class VerifyRaces(KernelPass):
    name = "verify-races"

    def run(self, kernel: tc.KernelOp) -> None:
        model, races, tickets = _prove_closely(Models.of(kernel))
        if races and tickets.unbounded:
            for add in tickets.unbounded:
                add.kind = Word("take")
            model, races, tickets = _prove_closely(Models.of(kernel))
        if races:
            from tilecc.compiler.analysis.prover.reports.findings import race_report

            reports = (race_report(race, model) for race in races)
            raise rejection(*(replace(each, notes=(*each.notes, *tickets.obstacles)) for each in reports))
        models = Models.of(kernel)
        if model.overflow.is_assuming and model is not models.adopted:
            for added in models.adopt(model):
                note(added)


def _prove_closely(models: Models) -> tuple[Model, list[Race], Ticketing]:
    model, races, tickets = _prove(models)
    if races and not races[0].is_certain and models.may_become_thorough:
        models.become_thorough()
        closer, remaining, tickets = _prove(models)
        if not remaining or remaining[0].point is not None:
            model, races = closer, remaining
    return model, races, tickets


def _prove(models: Models) -> tuple[Model, list[Race], Ticketing]:
    model = models.adopted or models.exact
    if not models.adopted and model.overflow.assumptions:
        if is_race_free(model, Solver(_BRIEF_ATTEMPT, lemmas=model.lemmas)):
            return model, [], Ticketing(None, [], [])
        model = models.assuming or model
    tickets = with_tickets(model, models.relevance.counters)
    if tickets.model and not is_race_free(model, Solver(_BRIEF_ATTEMPT, lemmas=model.lemmas)):
        model = tickets.model
    return model, find_races(model, Solver(lemmas=model.lemmas), models.may_become_thorough), tickets
