"""Two threads at once. The first keeps the model's variables, and the second gets copies."""

from collections.abc import Iterable
from typing import NamedTuple

from tilecc.compiler.analysis.prover.logic.arithmetic import Substitution
from tilecc.compiler.analysis.prover.logic.launch import SymbolicLaunch, is_lane, is_symbol
from tilecc.compiler.analysis.prover.logic.terms import Term, any_of, ne, variable
from tilecc.compiler.dialects.scopes import Scope


class Rivals(NamedTuple):
    """Two threads that lie in one scope, but not in one of a narrower kind."""

    together: Scope
    apart: Scope

    @property
    def span_blocks(self) -> bool:
        return self.together < Scope.BLOCK


SCATTERED = Rivals(Scope.THREAD, Scope.THREAD)
"""Or else two elements of one scatter."""


def _twin(original: Term) -> Term:
    return variable(f"{original.name}'", original.low, original.high) if original.variables else original


class Renaming(Substitution):
    """Turns a term of the first thread into the second's. `ties` fixes some of the second's iterations."""

    def __init__(
        self,
        launch: SymbolicLaunch,
        together: Scope,
        variables: Iterable[Term],
        ties: dict[Term, Term] | None = None,
    ) -> None:
        common = launch.identity(min(together, Scope.BLOCK))

        def is_own(term: Term) -> bool:
            return is_lane(term) if together is Scope.THREAD else not is_symbol(term) and term not in common

        super().__init__({term: _twin(term) for term in variables if is_own(term)} | (ties or {}))

    def differs(self, identity: Iterable[Term]) -> Term:
        return any_of(*(ne(term, self(term)) for term in identity))
