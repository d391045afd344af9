"""Walks lowered IR and keeps what each of its values has become. Sibling modules say how to emit each op."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from xdsl.ir import Block, Operation, SSAValue

from tilecc.compiler.backend import llvm, packing
from tilecc.compiler.backend.abi import overlaps_previous
from tilecc.compiler.backend.lines import LineInfo
from tilecc.compiler.backend.llvm import Code, Value
from tilecc.compiler.backend.packing import Element
from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.dialects.types import dtype_of, size_of
from tilecc.core.errors import reject
from tilecc.core.manifest import Slot

Op = TypeVar("Op", bound=Operation)
Rule = Callable[["Emitter", Op], Sequence[Element] | None]
"""Returns the elements of the op's one result, unless it defines its results itself."""

MAX_INSTRUCTIONS = 150_000

_RULES: dict[type[Operation], Rule[Any]] = {}


def emits(kind: type[Op]) -> Callable[[Rule[Op]], Rule[Op]]:
    return lambda rule: _RULES.setdefault(kind, rule)


class Exits(NamedTuple):
    """Where control goes to leave a region's op with its results, and to start a loop's next iteration."""

    after: llvm.Block
    again: llvm.Block | None = None


class Emitter:
    def __init__(self, kernel: tc.KernelOp, entry: str) -> None:
        self.kernel, self.target, self.code = kernel, kernel.target, Code()
        self.overlaps_previous = overlaps_previous(kernel)
        self.lines = LineInfo(self.code, entry, span_of(kernel))
        self.parameters: dict[Slot, Value] = {}
        self.table: Value | None = None
        """The parameter that joins several slots, and below, the word in it of each."""
        self.words: dict[Slot, int] = {}
        self.values: dict[SSAValue, Sequence[Element]] = {}
        self.pointers: dict[SSAValue, Value] = {}
        """To each array's first element, and to each tensor map."""
        self.chosen: dict[SSAValue, dict[Slot, Value]] = {}
        """The extents and strides of each array that is no parameter, under slots without a name."""
        self.exits: dict[Operation, Exits] = {kernel: Exits(self.code.block())}
        self.sized_bytes = llvm.integer(llvm.I32, 0)
        """Of the shared arrays so far that are sized at launch."""
        self.fault: list[Value] = []
        """Where the thread keeps its first failed check: see `checks`."""

    def emit(self, block: Block) -> None:
        for op in block.ops:
            if (rule := _RULES.get(type(op))) is None:
                raise reject("E0101", f"`{op.name}` must be lowered before it is emitted", span_of(op))
            self.lines.move_to(op)
            if (elements := rule(self, op)) is not None:
                self.values[op.results[0]] = elements
            if self.code.size > MAX_INSTRUCTIONS:
                message = f"each thread would need more than {MAX_INSTRUCTIONS:,} instructions"
                raise reject("E0801", message, span_of(op), help="use smaller tiles, or unroll less")

    def elements(self, value: SSAValue, size: int = 1) -> Sequence[Element]:
        """A fragment's elements, or a scalar `size` times over."""
        found = self.values[value]
        return [found[0]] * size if len(found) == 1 else found

    def scalars(self, value: SSAValue, size: int = 1) -> list[Value]:
        dtype = dtype_of(value)
        return [packing.scalar(self.code, element, dtype) for element in self.elements(value, size)]

    def scalar(self, value: SSAValue) -> Value:
        return packing.scalar(self.code, self.values[value][0], dtype_of(value))

    def masks(self, mask: SSAValue | None, size: int) -> list[Value]:
        return [llvm.TRUE] * size if mask is None else self.scalars(mask, size)

    def registers(self, *values: SSAValue) -> list[Value]:
        """The values end to end, packed into whole registers."""
        return [r for value in values for r in packing.pack(self.code, self.values[value], dtype_of(value))]

    def define(self, values: Sequence[SSAValue], registers: Sequence[Value]) -> None:
        """The inverse of `registers`."""
        start = 0
        for value in values:
            end = start + len(register_types(value))
            self.values[value] = packing.unpack(registers[start:end], dtype_of(value), size_of(value))
            start = end


def register_types(*values: SSAValue) -> list[str]:
    return [type for value in values for type in packing.packed_types(dtype_of(value), size_of(value))]
