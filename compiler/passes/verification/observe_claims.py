"""Writes the prover's claims into the kernel, and adds the `tc.observe` ops at which they are checked.

It runs only on request, just before `insert-bounds-checks`, and changes no result.
"""

from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from tilecc.compiler.analysis.accesses import lanes_of
from tilecc.compiler.analysis.prover.claims import Claims, Place
from tilecc.compiler.analysis.prover.logic.terms import Term, subterms
from tilecc.compiler.analysis.prover.model.events import Iteration, Model
from tilecc.compiler.analysis.prover.model.relevance import BARRIERS, is_event
from tilecc.compiler.analysis.prover.modelling import Models
from tilecc.compiler.claims import ledger
from tilecc.compiler.dialects import tc, tile
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.types import shape_of
from tilecc.compiler.passes.base import KernelPass
from tilecc.compiler.passes.verification.insert_bounds_checks import doubts_of


class ObserveClaims(KernelPass):
    name = "observe-claims"

    def run(self, kernel: tc.KernelOp) -> None:
        models = Models.of(kernel)
        doubts, final = doubts_of(models), models.adopted or models.exact
        used = list(dict.fromkeys((models.exact, final)))
        sites = _Sites(models, used)
        accounts = [
            _account(Claims(model, doubts if model is final else None, sites.barriers), sites)
            for model in used
        ]
        ledger.Ledger(sites.sites, accounts).attach(kernel)
        models.outlive_change()


class _Sites:
    """Inserts the ops, and numbers them."""

    def __init__(self, models: Models, used: Sequence[Model]) -> None:
        self.sites: list[ledger.Site] = []
        self.places: dict[Place, int] = {}
        self.barriers: dict[Operation, int] = {}
        self._ops = models.relevance.ops
        self._values = {binding.value for model in used for binding in model.bindings}
        kernel = used[0].launch.kernel
        ops = list(kernel.body.block.ops)
        builder = Builder.before(ops[0])
        self._add(
            builder, "begin", 0, [builder.position("block", a) for a in range(kernel.settings.grid_rank)]
        )
        for origin in dict.fromkeys(origin for model in used for origin in model.launch.origins.values()):
            self.places["symbol", origin] = self._add(builder, "value", 0, [_symbol(builder, *origin)])
        self.places["launch", kernel] = self._add(builder, "launch", 0)
        self._visit(ops, 0)

    def _add(
        self,
        builder: Builder,
        moment: ledger.Moment,
        depth: int,
        operands: Sequence[SSAValue] = (),
        shape: tuple[int, ...] = (),
    ) -> int:
        coordinates = [builder.value(tile.ArangeOp(shape, axis)) for axis in range(len(shape))]
        builder.insert(tc.ObserveOp(len(self.sites), [*operands, *coordinates]))
        self.sites.append(ledger.Site(moment, depth, len(shape)))
        return len(self.sites) - 1

    def _watch(self, builder: Builder, values: Sequence[SSAValue], depth: int) -> None:
        for value in values:
            if value in self._values:
                self.places["value", value] = self._add(builder, "value", depth, [value], shape_of(value))

    def _visit(self, ops: Sequence[Operation], depth: int) -> None:
        for op in (op for op in ops if op in self._ops and not isinstance(op, tc.YieldOp)):
            before = Builder.before(op)
            if isinstance(op, tc.LabelledExit | tc.ReturnOp):
                ends_loop = isinstance(op, tc.BreakOp) and not isinstance(op.destination, tc.ScopeOp)
                self.places["exit", op] = self._add(before, "break" if ends_loop else "exit", depth)
                continue
            after = Builder.after(op)
            if isinstance(op, tc.ForOp | tc.LoopOp):
                bounds = [op.start, op.stop, op.step] if isinstance(op, tc.ForOp) else []
                self.places["enter", op] = self._add(before, "enter", depth, bounds)
                self._visit_loop(op, op.body.block, depth + 1)
                self.places["finish", op] = self._add(after, "finish", depth)
            elif isinstance(op, tc.IfOp | tc.ScopeOp):
                for region in op.regions:
                    self._visit(list(region.block.ops), depth)
            elif is_event(op):
                self.places["event", op] = self._add(before, "event", depth, shape=_shape_of_event(op))
            if isinstance(op, BARRIERS):
                site = self.barriers[op] = self._add(after, "barrier", depth)
                self.sites[site] = self.sites[site]._replace(scope=op.participants)
            self._watch(after, op.results, depth)

    def _visit_loop(self, loop: Operation, body: Block, depth: int) -> None:
        ops = list(body.ops)
        builder = Builder.before(ops[0])
        builder.location = loop.location
        self._add(builder, "iterate", depth)
        self._watch(builder, body.args, depth)
        self._visit(ops, depth)


def _symbol(builder: Builder, parameter: SSAValue | None, axis: int | None) -> SSAValue:
    if axis is None:
        assert parameter is not None
        return parameter
    return builder.extent(parameter, axis) if parameter else builder.position("blocks", axis)


def _shape_of_event(op: Operation) -> tuple[int, ...]:
    """That of the tiles which claims about it mention."""
    if isinstance(op, tc.AccessOp):
        has_tiles = any(map(shape_of, [*op.indices, *filter(None, [op.mask])]))
        return lanes_of(op) if has_tiles else ()
    return shape_of(op.condition) if isinstance(op, tc.CheckOp) else ()


def _account(claims: Claims, sites: _Sites) -> ledger.Account:
    made, lemmas = list(claims), claims.lemmas()
    numbers = {term: n for n, term in enumerate(subterms([*(claim.formula for claim in made), *lemmas]))}
    return ledger.Account(
        [_node(term, [numbers[arg] for arg in term.args], claims) for term in numbers],
        [
            ledger.Claim(
                sites.places[c.place], list(map(_iterations, c.iterations)), numbers[c.formula], c.text
            )
            for c in made
        ],
        [numbers[lemma] for lemma in lemmas],
    )


def _iterations(iteration: Iteration) -> tuple[int, int | None]:
    return (
        (iteration.number.low, iteration.number.low)
        if iteration.number.is_constant
        else (iteration.skipped, None)
    )


def _node(term: Term, args: list[int], claims: Claims) -> ledger.Node:
    kind, numbers = claims.measure_of(term) if term.kind == "var" else (term.kind, ())
    if kind == "sum":
        numbers = (*term.data[0], term.offset)
    return ledger.Node(kind, args, term.low, term.high, list(numbers), term.name if term.is_leaf else "")
