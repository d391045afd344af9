"""The builder that one translation shares, and the dispatch from syntax to its handlers."""

import ast
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from inspect import Signature
from types import FunctionType
from typing import Any, TypeVar

from xdsl.ir import Attribute, Block, Operation, SSAValue

from tilecc.compiler.dialects import simt, tc, tile, types
from tilecc.compiler.dialects.attributes import Number, Settings
from tilecc.compiler.dialects.builder import Builder, Op, Operand
from tilecc.compiler.dialects.choices import choice_of
from tilecc.compiler.frontend import limits
from tilecc.compiler.frontend.frames import Frame, Place
from tilecc.compiler.frontend.sizes import Sizes
from tilecc.compiler.frontend.values import Rejected, WholeAxis
from tilecc.core.dependencies import Dependencies
from tilecc.core.diagnostics import Span
from tilecc.core.dtypes import DType, f8e8m0
from tilecc.core.elementwise import Values
from tilecc.core.source import Source

Handler = TypeVar("Handler", bound=Callable[..., Any])

_STEPS_TO_FOLD = 4
"""What folds to a constant builds no op, and still takes time."""
_CHARACTERS_PER_ITEM = 16
_HANDLERS: dict[type, Callable[..., Any]] = {}
_CONSTRUCTS = {
    "AsyncFunctionDef": "`async def`",
    "ClassDef": "`class`",
    "Delete": "`del`",
    "Dict": "a dict",
    "DictComp": "a dict",
    "GeneratorExp": "a generator that is not consumed at once",
    "ImportFrom": "`import`",
    "List": "a list",
    "ListComp": "a list",
    "NamedExpr": "`:=`",
    "Set": "a set",
    "SetComp": "a set",
    "Starred": "`*` in this place",
    "TryStar": "`try`",
    "YieldFrom": "`yield`",
}
_ADVICE = {
    "a list": "use a tuple, or `simt.local` for an array that changes",
    "a generator that is not consumed at once": "wrap it in `tuple(...)`",
    "`raise`": "use `assert`",
    "`import`": "import at the top of the module",
}

_COMPUTING = (tc.ApplyOp, tc.AtomicOp, tile.Combination, simt.CollectiveOp)


def handles(*kinds: type) -> Callable[[Handler], Handler]:
    """Registers a handler. An expression's gives its value; a statement's, whether control goes on."""

    def register(handler: Handler) -> Handler:
        _HANDLERS.update(dict.fromkeys(kinds, handler))
        return handler

    return register


class Context(Builder):
    folds_approximations = True

    def __init__(self, body: Block, frame: Frame, settings: Settings, dependencies: Dependencies) -> None:
        super().__init__(body)
        self.settings, self.dependencies = settings, dependencies
        self.body = body
        self.block_rank = 1
        """How many axes a SIMT kernel's block was declared with."""
        self.has_cluster = False
        """Whether it was declared with one, if only of one block."""
        self.allocated_at: dict[SSAValue, Span] = {}
        self.distributed: set[Span] = set()
        """Where the shared arrays are made that other blocks access."""
        self.prologue = Block()
        """Scalar constants, positions, extents and allocations, which every later op may use."""
        self.frame = frame
        self.calls = [frame]
        self.place: Place = frame, frame.node
        """The code being translated. An exception leaves it at the fault."""
        self.symbols: dict[str, Any] = {}
        self.arrays: list[SSAValue] = []
        """A selector is a position in this list."""
        self.positions: dict[tuple[SSAValue, tuple[SSAValue, ...]], SSAValue] = {}
        """For a selector and its candidates: the index into their tuple that it was made from."""
        self.declared_dims: dict[SSAValue, tuple[Any, ...] | None] = {}
        self.piece_positions: dict[SSAValue, tuple[SSAValue, int]] = {}
        """For `crossings`: the partition and the axis that a position was asked of."""
        self.waiver: str | None = None
        """Inside `tc.unsafe`, what it waives."""
        self.speculating = False
        """Building a pure function, in which division by zero is not checked."""
        self.captures: dict[int, tuple[Any, Any]] = {}
        """By id, each captured object and its meaning. Holding the object keeps its id unique."""
        self.helpers: dict[FunctionType, tuple[Source, Signature]] = {}
        self.loop_layouts: dict[Hashable, dict[str, Any]] = {}
        """The forms that loops have settled on."""
        self._hoisted: dict[Hashable, SSAValue] = {}
        self.constant_conditions = 0
        """How many conditions have been decided at compile time."""
        self._sizes = Sizes()
        self._labels = self._ops = self._steps = self._data = 0

    @property
    def span(self) -> Span:
        return self.place[0].span(self.place[1])

    def evaluate(self, node: ast.expr, whole: bool = True) -> Any:
        """Without `whole`, only one item of the value will be read, so its size costs nothing."""
        value = self._visit(node)
        if isinstance(value, WholeAxis):
            raise value.needed()
        outer, self.place = self.place, (self.frame, node)
        self.spend_data(self._sizes.of(value) if whole else 1)
        self.place = outer
        return value

    def execute(self, body: Sequence[ast.stmt]) -> bool:
        """Whether control reaches the end of the statements."""
        return all(self._visit(node) for node in body)

    def _visit(self, node: ast.AST) -> Any:
        outer, self.place = self.place, (self.frame, node)
        self.spend(1)
        if (handler := _HANDLERS.get(type(node))) is None:
            construct = _CONSTRUCTS.get(type(node).__name__, f"`{type(node).__name__.lower()}`")
            raise Rejected("E0101", f"{construct} is not supported in a kernel", _ADVICE.get(construct, ""))
        result = handler(self, node)
        self.place = outer
        return result

    @contextmanager
    def at(self, node: ast.AST) -> Iterator[None]:
        outer, self.place = self.place, (self.frame, node)
        yield
        self.place = outer

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > limits.MAX_STEPS:
            raise _too_large(f"{limits.MAX_STEPS:,} steps to translate")

    def spend_data(self, size: int) -> None:
        """An operation whose result may be far larger than its operands calls this before it builds one."""
        self._data += size
        if self._data > limits.MAX_DATA:
            raise Rejected(
                "E0801",
                f"the kernel's constants add up to more than {limits.MAX_DATA:,} items and characters",
                "pass large tables as arrays, and keep strings short",
            )

    def spend_on_text(self, value: Any) -> None:
        """Ahead of writing a constant out, which takes many characters for each item of a tuple."""
        if isinstance(value, tuple):
            self.spend_data(_CHARACTERS_PER_ITEM * self._sizes.of(value))

    def insert(self, op: Op) -> Op:
        self._ops += 1
        if self._ops > limits.MAX_OPS:
            raise _too_large(f"{limits.MAX_OPS:,} operations")
        if isinstance(op, _COMPUTING) and not (isinstance(op, tc.ApplyOp) and op.function.name == "select"):
            expect_computable(*op.operands)
        self.location = self.place[0].location(self.place[1])
        return super().insert(op)

    def apply(self, function: str, *operands: Operand) -> SSAValue:
        self.spend(_STEPS_TO_FOLD)
        return super().apply(function, *operands)

    def label(self, kind: str) -> str:
        self._labels += 1
        return f"{kind}{self._labels}"

    def hoisted(self, key: Hashable, build: Callable[[], SSAValue]) -> SSAValue:
        """Builds a value once, in the prologue."""
        if (value := self._hoisted.get(key)) is None:
            with self.inside(self.prologue):
                value = self._hoisted[key] = build()
        return value

    def constant(self, number: Number, type: DType | Attribute) -> SSAValue:
        build = super().constant
        if not isinstance(type, DType) and types.is_tile(type):
            return build(number, type)
        dtype = type if isinstance(type, DType) else types.dtype_of(type)
        return self.hoisted((repr(number), dtype), lambda: build(number, dtype))

    def _constants(self, values: Values, type: Attribute) -> SSAValue:
        build = super()._constants
        if types.is_tile(type):
            return build(values, type)
        if not types.dtype_of(type).is_float:
            return self.constant(values.item(), type)
        return self.hoisted((values.tobytes(), type), lambda: build(values, type))

    def position(self, kind: str, axis: int = 0) -> SSAValue:
        build = super().position
        return self.hoisted((kind, axis), lambda: build(kind, axis))

    def extent(self, array: SSAValue, axis: int) -> SSAValue:
        build, dim = super().extent, types.array_of(array).dims[axis]
        if choice := choice_of(array):
            return build(array, axis) if dim is None else self.extent(choice.candidates[0], axis)
        return self.hoisted(("extent", (array, axis) if dim is None else dim), lambda: build(array, axis))

    def adopt(self, ops: Sequence[Operation]) -> None:
        """Moves ops to the end of the current block."""
        for op in ops:
            self.block.add_op(op.parent.detach_op(op) if op.parent else op)


def expect_computable(*values: SSAValue) -> None:
    if any(types.dtype_of(value) is f8e8m0 for value in values):
        raise Rejected("E0201", "this cannot be computed in f8e8m0", "cast the scales to `tc.f32` first")


def _too_large(amount: str) -> Rejected:
    return Rejected(
        "E0801",
        f"with its helpers inlined and its loops unrolled, the kernel takes more than {amount}",
        "loop over `range` instead of unrolling",
    )


def name_value(value: SSAValue, name: str) -> None:
    """Gives the name to dumps and counter-examples, if the IR's syntax can hold it."""
    if value.name_hint is None and name.isascii() and SSAValue.is_valid_name(name):
        value.name_hint = name
