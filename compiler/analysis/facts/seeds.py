"""Where facts start: the classes of the arguments, the limits of a launch, and the kernel's requirements."""

from collections.abc import Hashable, Mapping

from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import BlockArgument, Operation, SSAValue

from tilecc.compiler.analysis.facts.patterns import Fact, Pattern
from tilecc.compiler.analysis.grid import partitions
from tilecc.compiler.dialects import memory, tc
from tilecc.compiler.dialects.attributes import Ints
from tilecc.compiler.dialects.types import ArrayType, array_of
from tilecc.core.limits import COMPACT_LIMIT, MAX_GRID, VECTOR_BYTES

_REQUIRED = "required"
"""The kernel's attribute with a row for each fact: parameter, axis, low, high, modulus, residue."""
_NO_AXIS = -1


def intersection(a: Fact, b: Fact) -> Fact:
    """Of a scalar. Where the two contradict each other no code runs, and either will do."""
    low, high = max(a.interval[0], b.interval[0]), min(a.interval[1], b.interval[1])
    pattern = max(a.pattern, b.pattern, key=lambda pattern: pattern.modulus)
    return Fact((low, high) if low <= high else a.interval, pattern)


def record_requirements(kernel: tc.KernelOp, facts: Mapping[SSAValue, Fact]) -> None:
    """Keeps the facts about parameters and extents on the kernel, where they outlive the ops."""
    rows = []
    for value, (interval, pattern) in facts.items():
        op = value.owner
        parameter, axis = (op.array, op.axis.data) if isinstance(op, tc.ExtentOp) else (value, _NO_AXIS)
        if isinstance(parameter, BlockArgument):
            rows.append(Ints((parameter.index, axis, *interval, pattern.modulus, pattern.residue)))
    if rows:
        kernel.attributes[_REQUIRED] = ArrayAttr(rows)


def _subject(parameter: SSAValue, axis: int) -> Hashable:
    """Axes that share a symbol have one extent."""
    dim = None if axis == _NO_AXIS else array_of(parameter).dims[axis]
    return (parameter, axis) if dim is None else dim


class Seeds:
    def __init__(self, kernel: tc.KernelOp) -> None:
        self._kernel, self._settings = kernel, kernel.settings
        self._required: dict[Hashable, Fact] = {}
        rows = kernel.attributes.get(_REQUIRED)
        for row in rows.data if isinstance(rows, ArrayAttr) else ():
            index, axis, low, high, modulus, residue = row.data
            parameter, fact = kernel.body.block.args[index], Fact((low, high), Pattern((), modulus, residue))
            self._required[_subject(parameter, axis)] = self.with_requirements(parameter, fact, axis)

    def with_requirements(self, parameter: SSAValue, fact: Fact, axis: int = _NO_AXIS) -> Fact:
        required = self._required.get(_subject(parameter, axis))
        return intersection(fact, required) if required else fact

    def extent(self, array: SSAValue, axis: int) -> Fact:
        info = array_of(array)
        if isinstance(dim := info.dims[axis], int):
            return Fact((dim, dim), Pattern((), 1 << 63, dim))
        multiple = info.facts.multiples[axis]
        for other in self._kernel.body.block.arg_types if dim is not None else ():
            if isinstance(other, ArrayType) and dim in other.data.dims:
                multiple = max(multiple, other.data.facts.multiples[other.data.dims.index(dim)])
        fact = Fact((0, self._settings.largest_extent), Pattern((), multiple))
        return self.with_requirements(array, fact, axis)

    def of(self, op: Operation) -> Fact | None:
        if isinstance(op, tc.ExtentOp):
            return self.extent(op.array, op.axis.data)
        if isinstance(op, memory.StrideOp):
            facts, largest = array_of(op.array).facts, self._settings.largest_extent
            stride = facts.strides[op.axis.data]
            multiple = VECTOR_BYTES // facts.dtype.itemsize if stride == "aligned" else 1
            return Fact((-largest if stride == "any" else 0, largest), Pattern((), multiple))
        if isinstance(op, tc.PositionOp):
            kind, axis = op.kind.data, op.axis.data
            if kind == "strip":
                return Fact((0, self._settings.strips - 1), Pattern())
            count = self._settings.block[axis] if kind == "thread" else self._blocks(kind, axis)
            return Fact((1, count) if kind in ("blocks", "grid") else (0, count - 1), Pattern())
        return None

    def _blocks(self, kind: str, axis: int) -> int:
        settings = self._settings
        if settings.track == "simt":
            threads = (settings.declared_block or settings.block)[axis]
            return min(MAX_GRID[axis], COMPACT_LIMIT // threads if settings.compact else 1 << 31)
        most = MAX_GRID[0]
        if kind == "grid" or settings.schedule == "direct":
            for array in partitions(self._kernel):
                if array.piece and axis < array.rank and (size := array.piece[axis]):
                    extent = dim if isinstance(dim := array.dims[axis], int) else settings.largest_extent
                    most = min(most, max(-(-extent // size), 1))
        return most
