"""What each op computes, as a term. A bool is 0 or 1, and a tile is one term over its lanes.

A value that is not modelled is an unknown function of whatever it may depend on. That is all that the prover
knows about uniformity: two threads agree on an unknown if they agree on its arguments.
"""

from collections.abc import Callable, Sequence
from itertools import count
from math import prod

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.prover.logic import arithmetic, terms
from tilecc.compiler.analysis.prover.logic.arithmetic import as_number, choose, floordiv, is_set, mod
from tilecc.compiler.analysis.prover.logic.axioms import SCAN
from tilecc.compiler.analysis.prover.logic.launch import SymbolicLaunch, lanes, limits_of
from tilecc.compiler.analysis.prover.logic.terms import TRUE, ZERO, Term, constant, degree, unknown
from tilecc.compiler.analysis.prover.model.ballots import Ballots, Votes
from tilecc.compiler.analysis.prover.model.events import Access, Iteration
from tilecc.compiler.analysis.prover.model.guarantees import read_guaranteed
from tilecc.compiler.analysis.prover.model.last_blocks import last_block_of
from tilecc.compiler.analysis.prover.model.magnitudes import Magnitudes, tightest
from tilecc.compiler.analysis.prover.model.overflow import Overflow
from tilecc.compiler.analysis.prover.model.paths import Path
from tilecc.compiler.analysis.prover.model.rearrangements import rearranged
from tilecc.compiler.analysis.prover.model.relevance import Relevance, is_integer_sum
from tilecc.compiler.dialects import simt, tc, tile
from tilecc.compiler.dialects.choices import choice_of
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.dialects.types import ArrayType, array_of, dtype_of, shape_of
from tilecc.core.dtypes import DType, bool_

_MAX_DEPTH = 48
_MAX_DEPTH_UNDER_FLOATS = 12
"""Keeps the hash behind a random number out of the queries that mention it."""
_MAX_PARTS = 48
_MAX_DEGREE = 6

_COMPARISONS: dict[str, Callable[[Term, Term], Term]] = {
    "eq": terms.eq,
    "ne": terms.ne,
    "lt": terms.lt,
    "le": terms.le,
    "gt": lambda a, b: terms.lt(b, a),
    "ge": lambda a, b: terms.le(b, a),
}
_LOGIC: dict[str, Callable[..., Term]] = {
    "and": terms.all_of,
    "min": terms.all_of,
    "or": terms.any_of,
    "max": terms.any_of,
    "not": terms.negate,
    "xor": lambda a, b: terms.any_of(terms.all_of(a, terms.negate(b)), terms.all_of(terms.negate(a), b)),
}
_CLOSED: dict[str, Callable[..., Term]] = {"min": arithmetic.minimum, "max": arithmetic.maximum, "mod": mod}
"""Functions whose result always fits the type."""
_WRAPPING: dict[str, tuple[Callable[..., Term], Callable[..., Term]]] = {
    "add": (lambda a, b: a + b, lambda a, b: a + b),
    "sub": (lambda a, b: a - b, lambda a, b: a + b),
    "mul": (lambda a, b: a * b, lambda a, b: a * b),
    "neg": (lambda a: -a, lambda a: a),
    "abs": (lambda a: arithmetic.maximum(a, -a), lambda a: a),
    "floordiv": (floordiv, lambda a, _: a),
}
"""The exact result from the operands, and its magnitude from theirs."""


class Environment:
    def __init__(self, launch: SymbolicLaunch, relevance: Relevance, overflow: Overflow) -> None:
        self.launch, self.relevance, self.overflow = launch, relevance, overflow
        self.magnitudes = Magnitudes(launch)
        self.iterations: tuple[Term, ...] = ()
        """Of the loops around the current op that were not unrolled."""
        self.contents: dict[SSAValue, str] = {}
        """Names what each writable array holds, until a write, a barrier or the edge of a loop's
        iteration."""
        self.products: dict[tuple[Term, Term], None] = {}
        """The operands of multiplications, which a polynomial does not keep."""
        self.votes: dict[Term, Votes] = {}
        """By the term of each ballot."""
        self._terms: dict[SSAValue, Term] = {}
        self._names = count(1)
        self._ballots = Ballots(launch, self.__getitem__)
        self._scans: dict[tuple[Term, ...], str] = {}
        for parameter in launch.kernel.body.block.args:
            if not isinstance(parameter.type, ArrayType):
                self._terms[parameter] = launch.scalar(parameter)

    def __getitem__(self, value: SSAValue) -> Term:
        return self._terms[value]

    def __setitem__(self, value: SSAValue, term: Term) -> None:
        if term.depth > _MAX_DEPTH or len(term.args) > _MAX_PARTS:
            term = self.opaque(value, self.launch.uniformity(term), (term.low, term.high))
        self._terms[value] = term

    def holds(self, condition: SSAValue | None) -> Term:
        return TRUE if condition is None else is_set(self[condition])

    def magnitude(self, value: SSAValue, path: Path) -> Term:
        return self.magnitudes.of_value(value, self[value], path.formulas)

    def fresh(self) -> int:
        return next(self._names)

    def opaque(
        self, value: SSAValue, level: Scope, limits: tuple[int, int] | None = None, *more: Term
    ) -> Term:
        """A value of which nothing is known but its range and who agrees on it."""
        args = (*self.launch.identity(level), *self.iterations, *lanes(shape_of(value)), *more)
        return unknown(f"value{self.fresh()}", args, *(limits or limits_of(dtype_of(value))))

    def compute(self, op: Operation, result: SSAValue, path: Path) -> Term:
        if isinstance(op, tc.ConstantOp):
            if dtype_of(result).is_float:
                return unknown(f"{dtype_of(result)} {op.numbers.data}", (), *limits_of(dtype_of(result)))
            return constant(int(op.numbers.values[0]))
        if isinstance(op, tc.ApplyOp):
            return self._apply(op, path)
        if isinstance(op, tc.CastOp | tc.BitcastOp):
            return self._convert(op, path)
        if isinstance(op, tc.PositionOp):
            return self.launch.position(op.kind.data, op.axis.data)
        if isinstance(op, tc.ExtentOp):
            return self.launch.extent(op.array, op.axis.data, *self._position(op.array))
        if isinstance(op, tc.LoadOp | tile.LoadOp):
            return self._load(op, path)
        if isinstance(op, tc.LastBlockOp):
            return last_block_of(op, self.launch).result
        if isinstance(op, simt.ShuffleOp):
            return self._shuffle(op)
        if isinstance(op, simt.BallotOp):
            bits = self.opaque(result, op.participants, (0, (1 << op.width.data) - 1))
            votes = self._votes(self.holds(op.condition), op.participants)
            self.votes[bits] = self._ballots.votes[result] = votes
            return bits
        if isinstance(op, simt.CollectiveOp):
            return self._collective(op)
        is_reversed = isinstance(op, tile.ScanOp) and op.reverse
        is_racy = op in self.relevance.racy
        if isinstance(op, tile.Combination) and is_integer_sum(op) and not (is_reversed or is_racy):
            shape, axis = shape_of(op.inputs[0]), op.axis.data
            here = lanes(shape)
            others = (*self.launch.blocks, *here[:axis], *here[axis + 1 :])
            if sums := self._running_sums(op.inputs[0], others, here[axis], shape[axis]):
                return sums[0] + self[op.inputs[0]] if isinstance(op, tile.ScanOp) else sums[1]
        if (moved := rearranged(op, self.__getitem__)) is not None:
            return moved
        return self.opaque(result, Scope.THREAD if is_racy else self.holders(op))

    def holders(self, op: Operation) -> Scope:
        """Those who share one execution of an op that is no control flow, and so its results."""
        return Scope.BLOCK if op in self.relevance.block_wide else Scope.THREAD

    def _apply(self, op: tc.ApplyOp, path: Path) -> Term:
        name, dtype, args = op.function.name, op.operand_dtype, [self[value] for value in op.inputs]
        if name == "select":
            return choose(is_set(args[0]), args[1], args[2])
        if dtype.is_float:
            # Only a comparison is sure to give one result in two places, of which one may be the host.
            site = dtype if op.function.is_predicate else self.fresh()
            return unknown(f"{name} {site}", args, *limits_of(dtype_of(op.result)))
        if name in _COMPARISONS:
            return as_number(_COMPARISONS[name](*args))
        if dtype is bool_:
            return as_number(_LOGIC[name](*map(is_set, args)))
        if name in ("popcount", "and") and (count := self._ballots.count(op)) is not None:
            return count
        if name == "clz" and (zeros := self._ballots.leading_zeros(op)) is not None:
            return zeros
        if name in _CLOSED:
            return _CLOSED[name](*args)
        if name in arithmetic.BITWISE:
            return arithmetic.bitwise(name, *args)
        if name == "not":
            return -args[0] + (-1 if dtype.is_signed else dtype.limits[1])
        if name in ("shl", "shr"):
            return self._shift(op, path)
        if name in _WRAPPING and not (name == "mul" and _is_unwieldy(*args)):
            exact, bound = _WRAPPING[name]
            if name == "mul":
                self.products[args[0], args[1]] = None
            return self._fit(op, exact(*args), path, bound)
        limits = (0, dtype.bits) if name in ("popcount", "clz") else dtype.limits
        return unknown(f"{name} {dtype}", args, *limits)

    def _fit(self, op: Operation, exact: Term, path: Path, bound: Callable[..., Term]) -> Term:
        """What the op's type holds of its exact result. `bound` gives a magnitude from the operands'."""
        (result,) = op.results
        dtype = dtype_of(result)
        low, high = dtype.limits
        fits = low <= exact.low and exact.high <= high
        if fits and exact.variables.isdisjoint(self.iterations):
            return exact
        magnitude = self._index_magnitude(op, exact, path, bound)
        term = exact if fits else self.overflow.fit(exact, dtype, path.formulas, magnitude)
        if magnitude is not None and term is exact:
            self.magnitudes.record(result, term, magnitude)
        return term

    def _index_magnitude(
        self, op: Operation, exact: Term, path: Path, bound: Callable[..., Term]
    ) -> Term | None:
        if op.results[0] not in self.relevance.indices:
            return None
        by_operands = bound(*(self.magnitude(operand, path) for operand in op.operands))
        magnitude = tightest(by_operands, self.magnitudes.of(exact, path.formulas))
        return magnitude if len(magnitude.args) <= _MAX_PARTS and degree(magnitude) <= _MAX_DEGREE else None

    def _shift(self, op: tc.ApplyOp, path: Path) -> Term:
        value, amount = (self[operand] for operand in op.inputs)
        bits = op.operand_dtype.bits
        # A count that is negative, or the width or more, shifts everything out.
        is_plain = terms.within(amount, 0, bits - 1)
        scale = arithmetic.power_of_two(amount)
        if op.function.name == "shr":
            return choose(is_plain, floordiv(value, scale), floordiv(value, 1 << bits))
        if _is_unwieldy(value, scale):
            return unknown(f"shl {op.operand_dtype}", (value, amount), *op.operand_dtype.limits)
        shifted = self._fit(op, value * scale, path, lambda magnitude, _: magnitude * scale.high)
        return choose(is_plain, shifted, ZERO)

    def _convert(self, op: tc.CastOp | tc.BitcastOp, path: Path) -> Term:
        value, source, target = self[op.input], dtype_of(op.input), dtype_of(op.result)
        if target.is_float and value.depth > _MAX_DEPTH_UNDER_FLOATS:
            return self.opaque(op.result, self.launch.uniformity(value))
        if source.is_float or target.is_float:
            return unknown(f"{op.name} {source} {target}", [value], *limits_of(target))
        if target is bool_:
            return as_number(is_set(value))
        if target.holds(source):
            self.magnitudes.record(op.result, value, self.magnitude(op.input, path))
            return value
        return self._fit(op, value, path, lambda magnitude: magnitude)

    def access(self, op: tc.AccessOp, path: Path, iterations: tuple[Iteration, ...] = ()) -> Access:
        indices = (*(self[index] for index in op.indices), *self._position(op.array))
        return Access(op, path, iterations, indices, self.holds(op.mask))

    def _position(self, array: SSAValue) -> tuple[Term, ...]:
        """Which array a choice means. The launch keeps the candidates apart, so it is one more index."""
        if (choice := choice_of(array)) is None:
            return ()
        last = constant(len(choice.candidates) - 1)
        return (arithmetic.minimum(arithmetic.maximum(self[choice.position], ZERO), last),)

    def _load(self, op: tc.LoadOp | tile.LoadOp, path: Path) -> Term:
        array, access = array_of(op.array), self.access(op, path)
        is_constant = array.ownership in ("tensor", "disjoint") and op.array not in self.relevance.written
        limits = limits_of(array.dtype)
        is_checked = op.waiver is None or op.waiver.data != "bounds"
        if array.guarantee and is_checked:
            return read_guaranteed(access, ZERO if op.pad is None else self[op.pad], self.launch)
        if is_constant and is_checked:
            # The user's name comes last: how a name starts tells which `axioms` hold.
            held = unknown(f"element of {self.launch.name_of(op.array)}", access.element, *limits)
        elif array.ownership == "local" or self.relevance.may_race(op):
            held = self.opaque(op.result, Scope.THREAD)
        else:
            # Threads that read one element here read it in one phase, so a write between would be a race.
            name = self.contents.setdefault(op.array, f"contents{self.fresh()}")
            readers = self.launch.identity(max(self.launch.home_of(op.array), self.relevance.scopes[0]))
            held = unknown(name, (*readers, *self.iterations, *access.element), *limits)
        if op.pad is not None:
            return choose(access.happens(self.launch), held, self[op.pad])
        # What lies outside an array reads as zero, which is as much a function of the index as the rest.
        zero = unknown("zero", (), *limits) if array.dtype.is_float else ZERO
        return choose(access.is_tried(self.launch), held, zero)

    def _shuffle(self, op: simt.ShuffleOp) -> Term:
        value = self[op.value]
        if self.launch.uniformity(value) <= op.participants:
            return value
        if op.mode.data == "index":
            return self.opaque(op.result, op.participants, (value.low, value.high), self[op.selector])
        return self.opaque(op.result, Scope.THREAD, (value.low, value.high))

    def _collective(self, op: simt.CollectiveOp) -> Term:
        value, dtype, kind = self[op.value], dtype_of(op.result), op.kind.data
        level, place, size = op.participants, self.launch.thread, prod(self.launch.block_shape)
        if level > Scope.BLOCK:
            place, size = mod(place, level.width), level.width
        if kind in ("min", "max"):
            return self.opaque(op.result, level, _sum_limits(value, 1, dtype))
        sums = self._running_sums(op.value, self.launch.identity(level), place, size)
        if sums is None:
            agreeing = level if kind == "sum" else Scope.THREAD
            return self.opaque(op.result, agreeing, _sum_limits(value, size, dtype))
        before, total = sums
        return {"sum": total, "scan": before + value, "exclusive_scan": before}[kind]

    def _votes(self, condition: Term, group: Scope) -> Votes:
        """A ballot is a scan of its group. After one of the opposite condition, it is that scan inverted."""
        is_inverted = any(key[-1] is as_number(terms.negate(condition)) for key in self._scans)
        own = as_number(terms.negate(condition) if is_inverted else condition)
        lane = mod(self.launch.thread, group.width)
        before, total = self._scan(own, self.launch.identity(group), lane, group.width)
        return Votes(before, own, total, is_inverted, group.width)

    def _running_sums(
        self, addend: SSAValue, group: Sequence[Term], place: Term, size: int
    ) -> tuple[Term, Term] | None:
        """The sum before this place and the sum of all, if they are sure to be monotonic."""
        value = self[addend]
        if value.low < 0 or _sum_limits(value, size, dtype_of(addend)) is None:
            return None
        return self._scan(value, group, place, size)

    def _scan(self, value: Term, group: Sequence[Term], place: Term, size: int) -> tuple[Term, Term]:
        args = (*group, *self.iterations, constant(value.high))
        # A scan and a sum of the same addends share a name, which relates them.
        name = self._scans.setdefault((*args, constant(size), place, value), f"{SCAN}{self.fresh()}")
        before = unknown(name, (*args, place, value), 0, value.high * (size - 1))
        return before, unknown(name, (*args, constant(size), ZERO), 0, value.high * size)


def _sum_limits(value: Term, count: int, dtype: DType) -> tuple[int, int] | None:
    """The range of a sum of up to `count` such values, unless it may wrap."""
    low, high = min(value.low * count, 0), max(value.high * count, 0)
    return (low, high) if dtype.is_integer and dtype.limits[0] <= low and high <= dtype.limits[1] else None


def _is_unwieldy(left: Term, right: Term) -> bool:
    return degree(left) + degree(right) > _MAX_DEGREE
