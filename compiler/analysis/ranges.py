"""The interval in which each integer value of lowered IR lies, in every thread and register."""

from collections.abc import Callable, Sequence

from xdsl.ir import Block, Operation, SSAValue

from tilecc.compiler.analysis.dataflow import receivers, repeated_loop
from tilecc.compiler.dialects import memory, simt, tc
from tilecc.compiler.dialects.types import ArrayType, TensorMapType, array_of, dtype_of
from tilecc.core.limits import COMPACT_LIMIT, MAX_GRID

Interval = tuple[int, int]
"""The least and the greatest value."""

_UNBOUNDED = (-(1 << 128), 1 << 128)
# A bound that moves in a loop jumps to the next of these, so that the analysis soon settles.
_THRESHOLDS = (-(1 << 63), -(1 << 31), -1, 0, COMPACT_LIMIT * 3 // 2, (1 << 31) - 1, 1 << 48, 1 << 64)
_NEGATIONS = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}


def hull(*intervals: Interval) -> Interval:
    return min(low for low, _ in intervals), max(high for _, high in intervals)


def contains(outer: Interval, inner: Interval) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def _corners(function: Callable[[int, int], int], a: Interval, b: Interval) -> Interval:
    results = [function(x, y) for x in a for y in b]
    return min(results), max(results)


def _magnitude(a: Interval) -> int:
    return max(-a[0], a[1])


def _bitwise(a: Interval, b: Interval) -> Interval:
    limit = 1 << max(max(high, ~low).bit_length() for low, high in (a, b))
    return (0, min(limit - 1, a[1] + b[1])) if min(a[0], b[0]) >= 0 else (-limit, limit - 1)


def _and(a: Interval, b: Interval) -> Interval:
    bounds = [high for low, high in (a, b) if low >= 0]
    return (0, min(bounds)) if bounds else _bitwise(a, b)


def _quotient(a: Interval, b: Interval) -> Interval:
    if b[0] > 0:
        return _corners(int.__floordiv__, a, b)
    return hull(a, (0, 0)) if b[0] == 0 else (-_magnitude(a), _magnitude(a))


def _remainder(a: Interval, b: Interval) -> Interval:
    if a[0] >= 0 and b[0] >= 0:
        return 0, min(a[1], max(b[1] - 1, 0))
    return min(b[0] + 1, 0), max(b[1] - 1, 0)


_RULES: dict[str, Callable[..., Interval]] = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "sub": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "mul": lambda a, b: _corners(int.__mul__, a, b),
    "neg": lambda a: (-a[1], -a[0]),
    "not": lambda a: (~a[1], ~a[0]),
    "abs": lambda a: (0, _magnitude(a)),
    "min": lambda a, b: _corners(min, a, b),
    "max": lambda a, b: _corners(max, a, b),
    "floordiv": _quotient,
    "mod": _remainder,
    "and": _and,
    "or": _bitwise,
    "xor": _bitwise,
    "shl": lambda a, b: _corners(int.__lshift__, a, b) if contains((0, 63), b) else _UNBOUNDED,
    "shr": lambda a, b: _corners(int.__rshift__, a, b) if b[0] >= 0 else hull(a, (0, 0)),
    "popcount": lambda a: (0, 64),
    "clz": lambda a: (0, 64),
    "select": lambda _, a, b: hull(a, b),
}


class Ranges:
    """Walks the kernel, narrowing values by the conditions of the branches around their uses."""

    def __init__(self, kernel: tc.KernelOp) -> None:
        self._settings = kernel.settings
        self._found: dict[SSAValue, Interval] = {}
        self._assumed: dict[SSAValue, Interval] = {}
        self._walk(kernel.body.block)

    def of(self, value: SSAValue) -> Interval:
        """Anything that is no integer has the interval of a bool, which means nothing."""
        return self._found.get(value) or _limits(value)

    def record(self, value: SSAValue, interval: Interval) -> None:
        """For a value made after the analysis."""
        self._found[value] = interval

    def _here(self, value: SSAValue) -> Interval:
        return self._assumed.get(value) or self.of(value)

    def _walk(self, block: Block) -> None:
        for op in block.ops:
            if isinstance(op, tc.IfOp):
                self._branch(op)
            elif isinstance(op, tc.ForOp | tc.LoopOp):
                self._loop(op)
            elif isinstance(op, tc.ScopeOp):
                self._nested(op.body.block)
            elif isinstance(op, tc.YieldOp | tc.LabelledExit):
                self._flow(op.values, receivers(op), widen=repeated_loop(op) is not None)
            elif len(op.results) == 1 and (interval := self._result(op)):
                limits = _limits(result := op.results[0])
                self._found[result] = interval if contains(limits, interval) else limits

    def _nested(self, block: Block, condition: SSAValue | None = None, holds: bool = True) -> None:
        outer = dict(self._assumed)
        if condition is not None:
            self._assume(condition, holds)
        self._walk(block)
        self._assumed = outer

    def _branch(self, op: tc.IfOp) -> None:
        arms = {True: op.then.block, False: op.otherwise.block}
        for holds, arm in arms.items():
            self._nested(arm, op.condition, holds)
        for holds, arm in arms.items():
            if not isinstance(arm.last_op, tc.YieldOp):
                self._assume(op.condition, not holds)

    def _loop(self, op: tc.ForOp | tc.LoopOp) -> None:
        if isinstance(op, tc.ForOp):
            start, stop, step = (self._here(bound) for bound in (op.start, op.stop, op.step))
            low = start[0] if step[0] >= 0 else min(start[0], stop[0] + 1)
            high = start[1] if step[1] <= 0 else stop[1] - 1 if step[0] >= 0 else max(start[1], stop[1] - 1)
            self._found[op.counter] = (low, high) if low <= high else start
        self._flow(op.inits, op.carried)
        before = None
        while before != (before := [self.of(value) for value in op.carried]):
            self._nested(op.body.block)
        if isinstance(op, tc.ForOp):
            self._flow(op.carried, op.outputs)

    def _flow(self, sources: Sequence[SSAValue], targets: Sequence[SSAValue], widen: bool = False) -> None:
        for source, target in zip(sources, targets, strict=True):
            old = self._found.get(target) or self._here(source)
            low, high = hull(old, self._here(source))
            if widen:
                limits = _limits(target)
                low = low if low == old[0] else max(t for t in (*_THRESHOLDS, limits[0]) if t <= low)
                high = high if high == old[1] else min(t for t in (*_THRESHOLDS, limits[1]) if t >= high)
            self._found[target] = low, high

    def _assume(self, condition: SSAValue, holds: bool) -> None:
        if not isinstance(op := condition.owner, tc.ApplyOp):
            return
        name = op.function_name.data
        if name in ("not", "and" if holds else "or"):
            for operand in op.inputs:
                self._assume(operand, holds != (name == "not"))
        elif name in _NEGATIONS and op.operand_dtype.is_integer:
            name, (a, b) = name if holds else _NEGATIONS[name], op.inputs
            if name in ("lt", "le", "eq"):
                self._order(a, b, int(name == "lt"))
            if name in ("gt", "ge", "eq"):
                self._order(b, a, int(name == "gt"))

    def _order(self, lesser: SSAValue, greater: SSAValue, gap: int) -> None:
        a, b = self._here(lesser), self._here(greater)
        if a[0] + gap <= b[1]:
            self._assumed[lesser] = a[0], min(a[1], b[1] - gap)
            self._assumed[greater] = max(b[0], a[0] + gap), b[1]

    def _result(self, op: Operation) -> Interval | None:
        largest = self._settings.largest_extent
        if isinstance(op, tc.ApplyOp):
            rule = _RULES.get(op.function_name.data) if op.operand_dtype.is_integer else None
            return rule(*map(self._here, op.inputs)) if rule else None
        if isinstance(op, tc.ConstantOp) and dtype_of(op.result).is_integer:
            return int(min(op.numbers.values)), int(max(op.numbers.values))
        if isinstance(op, tc.CastOp) and not dtype_of(op.input).is_float:
            return self._here(op.input)
        if isinstance(op, memory.PickOp):
            return hull(*map(self._here, op.sources))
        if isinstance(op, simt.ShuffleOp):
            return self.of(op.value)
        if isinstance(op, tc.ExtentOp):
            return 0, largest
        if isinstance(op, memory.StrideOp):
            return (-largest if array_of(op.array).facts.strides[op.axis.data] == "any" else 0), largest
        return self._position(op.kind.data, op.axis.data) if isinstance(op, tc.PositionOp) else None

    def _position(self, kind: str, axis: int) -> Interval:
        settings = self._settings
        if kind == "thread":
            return 0, settings.block[axis] - 1
        blocks = MAX_GRID[0]
        if settings.track == "simt":
            blocks = min(
                MAX_GRID[axis], COMPACT_LIMIT // settings.block[axis] if settings.compact else blocks
            )
        return (0, blocks - 1) if kind == "block" else (1, blocks)


def _limits(value: SSAValue) -> Interval:
    if isinstance(value.type, ArrayType | TensorMapType) or dtype_of(value).is_float:
        return 0, 1
    return dtype_of(value).limits
