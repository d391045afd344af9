"""Follows each thread of a run on `sim`, and holds what it shows against the kernel's ledger."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from math import prod
from random import Random
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from tilecc.compiler.claims.ledger import Account, Claim, Ledger, Node, Site, ledger_of
from tilecc.compiler.claims.points import NAN, OutOfRange, Points, Tables, column
from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.attributes import Settings
from tilecc.compiler.dialects.module import kernels_of
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.interpreter import Observation, SimulationError, run_lowered
from tilecc.core.elementwise import Values
from tilecc.core.manifest import Fault

_LEMMA_POINTS = 128
Iterations = tuple[int, ...]
"""Of each loop around a place, the outermost first."""
_ledger_of = lru_cache(maxsize=64)(ledger_of)


def run_checked(module: ModuleOp, arguments: Sequence[Any], grid: tuple[int, ...]) -> Fault | None:
    """Like `run_lowered`. If the kernel has a ledger, a false claim is a `SimulationError` too."""
    (kernel,) = kernels_of(module)
    if (ledger := _ledger_of(kernel)) is None:
        return run_lowered(module, arguments, grid)
    checker = _Checker(kernel, ledger, grid)
    try:
        fault = run_lowered(module, arguments, grid, checker.observe)
    except SimulationError as error:
        if error.kind != "claim":  # A false lemma would be the cause of it.
            checker.check_lemmas()
        raise
    checker.check_lemmas()
    return fault


@dataclass(slots=True)
class _Thread:
    number: int
    block: tuple[int, ...]
    iterations: Iterations = ()
    barriers: dict[int, tuple[int, Iterations]] = field(default_factory=dict)
    """By scope, the site and time of its last barrier that was at least as wide."""
    has_broken: bool = False

    def last_barrier(self, scope: int) -> tuple[int, Iterations]:
        """Site 0 is its start."""
        return self.barriers.get(scope, (0, ()))


@dataclass
class _Sight:
    """What some threads show at one site, in the same iterations. A point is one element of one thread."""

    threads: list[_Thread]
    iterations: Iterations
    operands: list[Values]
    rank: int

    @property
    def elements(self) -> int:
        return self.operands[-1].shape[1] if self.rank else 1

    def measure(self, settings: Settings, node: Node) -> Values:
        block_shape = settings.declared_block or settings.block
        first, second, *_ = *node.numbers, 0, 0
        match node.kind:
            case "value":
                return self._operand(0)
            case "lane":
                # An invariant holds for every element of its tile, whose shape need not be the site's.
                place = self._operand(first - self.rank) if first < self.rank else column(node.high)
                return place % (node.high + 1)
            case "length":
                return column(list(map(_length, *map(self._operand, range(3)))))
            case "iteration":
                return column(self.iterations[first] - second)
            case "thread":
                found = [t.number // prod(block_shape[:first]) % block_shape[first] for t in self.threads]
            case "cluster":
                found = [t.block[first] // _blocks_in_cluster(settings, first) for t in self.threads]
            case "rank":
                found = [t.block[0] % settings.cluster for t in self.threads]
            case "barrier":
                found = [t.last_barrier(first)[0] for t in self.threads]
            case "barrier iteration":
                found = [next(iter(t.last_barrier(first)[1][second:]), -1) for t in self.threads]
            case _:
                raise ValueError(f"a claim speaks of `{node.kind}`, which no run measures")
        return column(found).repeat(self.elements)

    def _operand(self, position: int) -> Values:
        shape = len(self.threads), self.elements
        return np.broadcast_to(self.operands[position], shape).astype(object).ravel()

    def describe(self, point: int, shows_value: bool) -> str:
        thread = self.threads[point // self.elements]
        text = f"thread {thread.number} of block {list(thread.block)}"
        text += f", in iteration {list(self.iterations)}," * bool(self.iterations)
        return f"{text} {f'has {self._operand(0)[point]}' if shows_value else 'shows otherwise'}"


class _Audit:
    """Of one account."""

    def __init__(self, account: Account) -> None:
        self.account = account
        self.tables: Tables = {}
        self._by_site: dict[int, list[Claim]] = {}
        for claim in account.claims:
            self._by_site.setdefault(claim.site, []).append(claim)

    def claims_at(self, site: int, iterations: Iterations) -> list[Claim]:
        def applies(claim: Claim) -> bool:
            spans = zip(claim.iterations, iterations, strict=False)
            return all(first <= now and (last is None or now <= last) for (first, last), now in spans)

        return list(filter(applies, self._by_site.get(site, ())))


class _Checker:
    def __init__(self, kernel: tc.KernelOp, ledger: Ledger, grid: tuple[int, ...]) -> None:
        self._kernel, self._sites, self._grid = kernel, ledger.sites, grid
        self._audits = list(map(_Audit, ledger.accounts))
        self._threads: dict[int, _Thread] = {}
        self._most_iterations = 0

    def observe(self, seen: Observation) -> None:
        number, lanes = seen.op.site.data, seen.lanes.tolist()
        site, operands = (
            self._sites[number],
            [_bits(values).reshape(len(lanes), -1) for values in seen.values],
        )
        if site.moment == "begin":
            for row, (lane, thread) in enumerate(zip(lanes, seen.threads.tolist(), strict=True)):
                self._threads[lane] = _Thread(thread, tuple(axis.item(row) for axis in operands))
        threads = [self._threads[lane] for lane in lanes]
        groups: dict[Iterations, list[int]] = {}
        for row in self._follow(number, site, threads):
            groups.setdefault(threads[row].iterations[: site.depth], []).append(row)
        for iterations, rows in groups.items():
            sight = _Sight([threads[row] for row in rows], iterations, [o[rows] for o in operands], site.rank)
            for audit in self._audits:
                self._check(audit, seen.op, sight)

    def _follow(self, number: int, site: Site, threads: list[_Thread]) -> Iterator[int]:
        """Notes where the threads are, and gives those to which the site's claims apply."""
        depth = site.depth
        for row, thread in enumerate(threads):
            match site.moment:
                case "enter":
                    thread.iterations = (*thread.iterations[:depth], -1)
                case "iterate":
                    thread.iterations = (*thread.iterations[: depth - 1], thread.iterations[depth - 1] + 1)
                    self._most_iterations = max(self._most_iterations, thread.iterations[-1])
                case "barrier":
                    narrower = range(site.scope, Scope.THREAD)
                    thread.barriers |= dict.fromkeys(narrower, (number, thread.iterations[:depth]))
                case "finish" if thread.has_broken:
                    thread.has_broken = False
                    continue
                case "break":
                    thread.has_broken = True
            yield row

    def _check(self, audit: _Audit, op: tc.ObserveOp, sight: _Sight) -> None:
        claims, moment = audit.claims_at(op.site.data, sight.iterations), self._sites[op.site.data].moment
        if moment == "event" and not claims:
            raise _false("no thread gets here", sight.describe(0, shows_value=False), op)
        measure = partial(sight.measure, self._kernel.settings)
        points = Points(audit.account.nodes, audit.tables, len(sight.threads) * sight.elements, measure)
        for claim in claims:
            try:
                points.learn(claim.formula)
                point = points.counter_example(claim.formula)
            except OutOfRange as error:
                raise _false(str(error), sight.describe(error.point, shows_value=False), op) from None
            if point is not None:
                raise _false(claim.text, sight.describe(point, shows_value=moment == "value"), op)

    def check_lemmas(self) -> None:
        """A solver holds them on every path, so they are tried for threads and iterations taken at random."""
        random = Random(0)

        def draw(node: Node) -> Values:
            most = node.high
            if node.kind == "cluster":
                most = (
                    self._grid[axis := node.numbers[0]] // _blocks_in_cluster(self._kernel.settings, axis) - 1
                )
            elif node.kind == "iteration":
                most = self._most_iterations + 1
            return column([random.randint(node.low, min(most, node.high)) for _ in range(_LEMMA_POINTS)])

        for audit in self._audits if self._threads else ():
            points = Points(audit.account.nodes, audit.tables, _LEMMA_POINTS, draw)
            try:
                if any(points.counter_example(lemma) is not None for lemma in audit.account.lemmas):
                    raise _false("a lemma holds on every path", "this launch breaks it", self._kernel)
            except OutOfRange as error:
                raise _false(str(error), "this launch takes it there", self._kernel) from None


def _blocks_in_cluster(settings: Settings, axis: int) -> int:
    """Along an axis of the kernel's own grid, which a tile kernel's clusters are no part of."""
    return settings.cluster if settings.track == "simt" and axis == 0 else 1


def _length(start: int, stop: int, step: int) -> int:
    """`len(range(...))` gives up past 2**63."""
    return max(-((start - stop) // step), 0) if step else 0


def _bits(values: Values) -> Values:
    """A float counts by its bits, so that the two zeros differ."""
    if values.dtype.kind in "iu":
        return values
    return np.where(values != values, column(NAN), values.view(f"u{values.itemsize}"))


def _false(claim: str, finding: str, op: tc.ObserveOp | tc.KernelOp) -> SimulationError:
    return SimulationError("claim", f"the prover claimed that {claim}, but {finding}", op)
