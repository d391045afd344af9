"""Decides formulas with z3, which only this module loads, and only when asked.

z3 sees linear arithmetic alone. A nonlinear atom is an uninterpreted function with some lemmas; a model that
gets one wrong teaches z3 that case, and it tries again. Work is counted in z3's resource units, never in
time, and each query has a fresh context, so verdicts are the same on every machine.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

from tilecc.compiler.analysis.prover import lemmas, theory
from tilecc.compiler.analysis.prover.arithmetic import BITWISE
from tilecc.compiler.analysis.prover.evaluation import Assignment
from tilecc.compiler.analysis.prover.guessing import guess
from tilecc.compiler.analysis.prover.terms import FALSE, Term, any_of, conjuncts, eq, subterms, within

QUERY_LIMIT = 1_000_000
KERNEL_LIMIT = 6_000_000
_SEARCH_LIMIT = 2_000_000
"""For all the queries that go into one counter-example."""
_CALL_COST = 4_000
"""Charged for each call on top of z3's own count, which leaves setting up out."""
_PLAIN_BITS, _HEAVY_WEIGHT = 20, 8
_GUESSING = 200_000
_REFINEMENTS = 5
_TINY = 5
_SMALL_LAUNCHES = ((2, 1 << 10), (16, 1 << 16))
"""Where counter-examples are sought first: limits on block indices and turns, and on all else."""

Verdict = Literal["impossible", "unknown"]
Answer = dict[Term, int] | Verdict
"""z3's values for the variables and unknowns, which may get a nonlinear atom wrong; or why it has none."""
_OPERATORS = {"le": "(<= {} 0)", "eq": "(= {} 0)", "ne": "(not (= {} 0))"}


@dataclass
class Solver:
    """Answers the queries of one proof, out of one allowance of work."""

    work_left: int = KERNEL_LIMIT
    query_limit: int = QUERY_LIMIT

    def refutes(self, formulas: Sequence[Term]) -> bool:
        return self._check_with_lemmas(formulas)[1] == "impossible"

    def solve(self, formulas: Sequence[Term]) -> Assignment | Verdict:
        """A point where all the formulas hold, small if possible, or why there is none."""
        allowance = min(self.work_left, _SEARCH_LIMIT)
        search = Solver(allowance, self.query_limit)
        found = search._search(formulas)
        self.work_left -= allowance - search.work_left
        if found == "unknown" and (lucky := guess(formulas, _GUESSING)) is not None:
            return lucky
        return found

    def _search(self, formulas: Sequence[Term]) -> Assignment | Verdict:
        known, first = self._check_with_lemmas(formulas)
        if first == "impossible":
            return "impossible"
        if (tiny := self._with_tiny_pivots(formulas)) is not None or first == "unknown":
            return tiny or "unknown"
        for limits in _SMALL_LAUNCHES:
            if not isinstance(found := self._refine(formulas, known, _small(formulas, *limits)), str):
                return found
        return self._refine(formulas, known, [])

    def _check_with_lemmas(self, formulas: Sequence[Term]) -> tuple[list[Term], Answer]:
        """Also gives all that z3 was told."""
        known = conjuncts([*formulas, *lemmas.identities(formulas)])
        defined = _defined(known)
        known += lemmas.relations(defined)
        if not (cases := list(lemmas.cases_of_shifts(defined))):
            return known, self._check(known)
        if self._check(known, self.query_limit // 4) == "impossible":
            return known, "impossible"
        return known + cases, self._check(known + cases)

    def _with_tiny_pivots(self, formulas: Sequence[Term]) -> Assignment | None:
        """With so few values for their pivots, the nonlinear atoms can be spelled out in full."""
        spelled: list[Term] = []
        for atom in filter(theory.is_nonlinear, subterms(_defined(formulas))):
            choices = {pivot: _tiny_values(atom, pivot) for pivot in theory.pivots(atom)}
            if len(choices) > 2:
                return None
            spelled += [any_of(*(eq(pivot, n) for n in values)) for pivot, values in choices.items()]
            spelled += [theory.case(atom, values) for values in product(*choices.values())]
        values = self._check([*formulas, *spelled, *_small(formulas, *_SMALL_LAUNCHES[0])])
        return (
            point if not isinstance(values, str) and all(map(point := Assignment(values), formulas)) else None
        )

    def _refine(
        self, formulas: Sequence[Term], known: list[Term], limits: list[Term]
    ) -> Assignment | Verdict:
        """Adds what it learns to `known`."""
        nonlinear = [atom for atom in subterms(_defined(formulas)) if theory.is_nonlinear(atom)]
        for _ in range(_REFINEMENTS):
            if isinstance(values := self._check([*known, *limits]), str):
                return values
            point = Assignment(values)
            if all(map(point, formulas)):
                return point
            known += [theory.case(atom, list(map(point, theory.pivots(atom)))) for atom in nonlinear]
            pinned = [eq(pivot, point(pivot)) for atom in nonlinear for pivot in theory.pivots(atom)]
            values = self._check([*known, *limits, *pinned])
            if not isinstance(values, str) and all(map(point := Assignment(values), formulas)):
                return point
        return "unknown"

    def _check(self, formulas: Sequence[Term], limit: int | None = None) -> Answer:
        if FALSE in formulas:
            return "impossible"
        if self.work_left <= 0:
            return "unknown"
        import z3

        script = _Script(_defined(formulas))
        solver = z3.SimpleSolver(ctx=z3.Context())
        solver.set(rlimit=max(min(limit or self.query_limit, self.work_left) // script.weight, 1))
        solver.from_string(script.text)
        answer = solver.check()
        steps = solver.statistics().get_key_value("rlimit count")
        self.work_left -= _CALL_COST + len(script.text) // 2 + steps * script.weight
        if answer != z3.sat:
            return "impossible" if answer == z3.unsat else "unknown"
        model = solver.model()
        leaves = script.leaves
        return {leaves[entry.name()]: model[entry].as_long() for entry in model if entry.name() in leaves}


def _tiny_values(atom: Term, pivot: Term) -> list[int]:
    first = max(pivot.low, min(0, pivot.high))
    single_bits = [1 << n for n in range(3, 11)] if atom.kind in BITWISE else []
    return [*range(first, first + _TINY), *single_bits]


def _small(formulas: Sequence[Term], count: int, size: int) -> list[Term]:
    limits = []
    for term in subterms(formulas):
        if term.kind in ("var", "app") and term.high - term.low > size:
            is_count = term.data[0].startswith(("block", "turn", "$grid["))
            nearest = min(max(0, term.low), term.high)
            reach = count if is_count else size
            limits.append(within(term, nearest - reach, nearest + reach))
    return limits


def _defined(formulas: Sequence[Term]) -> list[Term]:
    """The formulas, and the definitions of all their atoms."""
    known, seen = conjuncts(formulas), set[Term]()
    new = known
    while new:
        fresh = [term for term in subterms(new) if term not in seen]
        seen.update(fresh)
        new = conjuncts(fact for term in fresh for fact in theory.definition(term))
        known = known + new
    return known


def _number(value: int) -> str:
    return str(value) if value >= 0 else f"(- {-value})"


class _Script:
    """Formulas as SMT-LIB text."""

    def __init__(self, formulas: Sequence[Term]) -> None:
        self.leaves: dict[str, Term] = {}
        self.weight = 1
        """z3 counts a step as one unit even on the huge fractions that a hash's multipliers lead to."""
        self._names: dict[Term, str] = {}
        self._functions: dict[object, str] = {}
        self._lines: list[str] = []
        for term in subterms(formulas):
            self._names[term] = self._declare(term, [self._names[arg] for arg in term.args])
        self.text = "\n".join(
            [*self._lines, *(f"(assert {self._names[f]})" for f in dict.fromkeys(formulas))]
        )

    def _declare(self, term: Term, args: list[str]) -> str:
        name = f"t{len(self._names)}"
        if term.kind == "sum":
            if any(abs(c) // (c & -c) >> _PLAIN_BITS for c in term.data[0]):
                self.weight = _HEAVY_WEIGHT
            parts = [f"(* {_number(c)} {arg})" for c, arg in zip(term.data[0], args, strict=True)]
            return f"(+ {' '.join(parts)} {_number(term.offset)})" if parts else _number(term.offset)
        if term.kind in _OPERATORS:
            return _OPERATORS[term.kind].format(*args)
        if term.kind in ("all", "any"):
            start = "and true" if term.kind == "all" else "or false"
            self._lines.append(f"(define-fun {name} () Bool ({start} {' '.join(args)}))")
            return name
        self._lines.append(f"(declare-const {name} Int)")
        self._lines.append(f"(assert (<= {_number(term.low)} {name} {_number(term.high)}))")
        if term.kind in ("var", "app"):
            self.leaves[name] = term
        if args and (term.kind == "app" or theory.is_nonlinear(term)):
            function = self._function((term.kind, term.data, len(args)), len(args))
            orders = [args] if term.kind in ("app", "div", "mod") else [args, args[::-1]]
            self._lines += [f"(assert (= {name} ({function} {' '.join(order)})))" for order in orders]
        return name

    def _function(self, identity: object, arity: int) -> str:
        if identity not in self._functions:
            name = self._functions[identity] = f"f{len(self._functions)}"
            self._lines.append(f"(declare-fun {name} ({'Int ' * arity}) Int)")
        return self._functions[identity]
