"""A kernel's parameters as a Python signature, and the pieces that its partitions are cut into."""

import inspect
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

from tilecc.core.definition import (
    REQUIRED,
    ArrayParameter,
    ConstParameter,
    Declared,
    KernelDefinition,
    Options,
    Piece,
    ScalarParameter,
    Track,
    TupleParameter,
    walk,
)
from tilecc.core.diagnostics import Span
from tilecc.core.errors import ContractError, reject
from tilecc.jit.tuples import packed


class SignatureError(ContractError, TypeError):
    """A call has too many arguments, too few, or an unknown keyword."""


@dataclass(frozen=True)
class Partitioned:
    """An array, and the shape of the pieces that one launch cuts it into."""

    array: Any
    tile: Any


def partition(array: Any, tile: int | Piece) -> Partitioned:
    """Cuts a `Partition` argument into pieces of this shape, in place of the kernel's default."""
    return Partitioned(array, tile)


def may_be_absent(array: ArrayParameter) -> bool:
    """A default of None makes an array optional, even where its annotation does not say so."""
    return array.optional or array.default is None


def start_of(definition: KernelDefinition) -> Span:
    """Where to point at a kernel as a whole."""
    code = definition.function.__code__
    return Span(code.co_filename, code.co_firstlineno, end_line=code.co_firstlineno)


@dataclass(frozen=True)
class Signature:
    """A call with tuples is passed on to a kernel that takes their items, and has a signature of its own."""

    name: str
    track: Track
    parameters: tuple[Declared, ...]
    options: Options
    keyword_only: frozenset[str] = field(default_factory=frozenset)
    expanded: tuple[Declared, ...] = ()
    """If the parameters include the items of tuples: as the caller groups them."""

    @staticmethod
    def of(definition: KernelDefinition, of_items: bool = True) -> "Signature":
        code = definition.function.__code__
        for option in ("warps", "stages", "cluster"):
            count = getattr(definition.options, option)
            if count is not None and (type(count) is not int or count < 1):
                message = f"`{option}` of `{definition.name}` must be a positive int, not {count!r}"
                raise reject("E0202", message, start_of(definition))
        if not isinstance(budget := definition.options.max_registers or 0, Integral) or int(budget) < 0:
            message = f"`max_registers` of `{definition.name}` must be a positive int, not {budget!r}"
            raise reject("E0202", message, start_of(definition))
        order = definition.options.order
        if not (0 < order < 1 << 31 if type(order) is int else order in (None, "rows", "mirrored")):
            message = f'`order` of `{definition.name}` is "rows", "mirrored" or a positive int, not {order!r}'
            raise reject("E0202", message, start_of(definition))
        keywords = frozenset(parameter.name for parameter in definition.declared[code.co_argcount :])
        signature = Signature(
            definition.name, definition.track, definition.declared, definition.options, keywords
        )
        return signature.of_items(definition.expanded) if signature.has_tuples and of_items else signature

    def of_items(self, expanded: tuple[Declared, ...]) -> "Signature":
        items = tuple(each for each in walk(expanded) if not isinstance(each, TupleParameter))
        return replace(self, parameters=items, keyword_only=frozenset(), expanded=expanded)

    @cached_property
    def has_tuples(self) -> bool:
        return any(isinstance(each, TupleParameter) for each in self.parameters)

    @cached_property
    def as_python(self) -> "Signature":
        """With names that generated code can use."""
        if not self.expanded:
            return self
        renamed = (replace(each, name=f"_tc_argument{n}") for n, each in enumerate(self.parameters))
        return replace(self, parameters=tuple(renamed), expanded=())

    def as_given(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments as a grid function or a tuning key sees them."""
        plain = {name: v.array if isinstance(v, Partitioned) else v for name, v in arguments.items()}
        return {each.name: packed(each, plain) for each in self.expanded} or plain

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    @cached_property
    def arrays(self) -> tuple[ArrayParameter, ...]:
        return tuple(each for each in self.parameters if isinstance(each, ArrayParameter))

    @cached_property
    def written(self) -> tuple[int, ...]:
        """The positions of the arrays that are no `Tensor`."""
        return tuple(self.parameters.index(array) for array in self.arrays if array.ownership != "tensor")

    @cached_property
    def guaranteed(self) -> tuple[tuple[int, ArrayParameter], ...]:
        """Each `Offsets` and `Distinct`, after its position."""
        return tuple((self.parameters.index(array), array) for array in self.arrays if array.guarantee)

    @cached_property
    def scalars(self) -> tuple[ScalarParameter, ...]:
        return tuple(each for each in self.parameters if isinstance(each, ScalarParameter))

    @cached_property
    def constants(self) -> tuple[ConstParameter, ...]:
        return tuple(each for each in self.parameters if isinstance(each, ConstParameter))

    def generate(self, leading: list[str], body: list[str], namespace: dict[str, Any]) -> Callable[..., Any]:
        """A function of `leading` and then the kernel's parameters. Names that start `_tc_` are free."""
        declared = [*leading]
        defaults: dict[str, Any] = {}
        for parameter in self.parameters:
            # Each gets a default, if only `REQUIRED`: a tuned `Const` may precede a parameter with none.
            default = f"_tc_default_{len(defaults)}"
            if parameter.name in self.keyword_only and "*" not in declared:
                declared.append("*")
            defaults[default] = parameter.default
            declared.append(f"{parameter.name}={default}")
        source = "\n    ".join([f"def _tc_function({', '.join(declared)}):", *body])
        scope = {**namespace, **defaults}
        exec(compile(source, f"<launch of {self.name}>", "exec"), scope)
        function: Callable[..., Any] = scope.pop("_tc_function")
        function.__qualname__ = self.name
        return function

    @cached_property
    def _in_order(self) -> Callable[..., tuple[Any, ...]]:
        plain = self.as_python
        return plain.generate([], [f"return ({''.join(name + ', ' for name in plain.names)})"], {})

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
        """A value for every parameter, in order. One that was left out is `REQUIRED`."""
        try:
            return self._in_order(*args, **kwargs)
        except TypeError as error:
            count = f"{self.name}() takes {len(self.names)} arguments, not {len(args)}"
            problem = count if len(args) > len(self.names) else error
            raise SignatureError(f"{problem}; its parameters are {', '.join(self.names)}") from None

    def named(self, values: tuple[Any, ...]) -> dict[str, Any]:
        arguments = dict(zip(self.names, values, strict=True))
        for name, value in arguments.items():
            if value is REQUIRED:
                raise SignatureError(f"{self.name}() is missing the argument `{name}`")
        return arguments


class BadPiece(ValueError):
    """The message completes "the tile of `z` ..."."""


def declared_tile(tile: Any, name: str) -> Any:
    """What a `tile=` option says about one partition, or about a tuple that holds it; None if nothing."""
    if isinstance(tile, Mapping):
        while name not in tile and (cut := max(name.rfind("."), name.rfind("["))) > 0:
            name = name[:cut]
        return (None,) if name in tile and tile[name] is None else tile.get(name)
    return tile


def read_piece(tile: Any) -> Piece:
    if tile is None:
        raise BadPiece("is not given; add `tile=` to the decorator, or pass `tc.partition(array, tile)`")
    sizes = tile if isinstance(tile, tuple | list) else (tile,)
    try:
        piece = tuple(None if size is None else operator.index(size) for size in sizes)
    except TypeError:
        raise BadPiece(f"must be an int or a tuple of ints and None, not {tile!r}") from None
    if any(size is not None and size < 1 for size in piece):
        raise BadPiece(f"must have positive sizes, not {tile!r}")
    return piece


def enclosing_names(depth: int) -> dict[str, Any]:
    """The locals of the frame `depth` above the caller's, unless they are a module's globals."""
    frame = inspect.currentframe()
    for _ in range(depth + 1):
        frame = frame.f_back if frame else None
    return dict(frame.f_locals) if frame and frame.f_locals is not frame.f_globals else {}
