"""A kernel as its author declared it, before any argument is known."""

import inspect
import sys
import typing
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from inspect import formatannotation
from types import FunctionType, UnionType
from typing import Any, Literal

import numpy as np

from tilecc.core import dtypes
from tilecc.core.annotations import (
    Atomic,
    Const,
    DisjointSlice,
    Distinct,
    Offsets,
    Partition,
    Tensor,
    symbol_name,
)
from tilecc.core.diagnostics import Span
from tilecc.core.dtypes import DType
from tilecc.core.errors import reject
from tilecc.core.snapshots import keep_sources

Track = Literal["tile", "simt"]
Ownership = Literal["tensor", "partition", "disjoint", "atomic"]
Guarantee = Literal["offsets", "distinct"]
"""What is checked of a read-only array's values, so that the prover may assume it."""
INDEX_DTYPES = (dtypes.i32, dtypes.i64)
"""What such an array may hold."""
Dim = str | int | None
"""A symbol's name, a literal extent, or None for any extent."""
Piece = tuple[int | None, ...]
"""The shape of one piece of a partition; None takes the whole axis."""
TileOrder = Literal["rows", "mirrored"] | int
"""The order in which blocks take a grid's tiles. A number is the height of bands of rows."""

REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class ArrayParameter:
    name: str
    ownership: Ownership
    dtype: DType | str | None
    """A dtype, a symbol's name, or None to take the argument's."""
    dims: tuple[Dim, ...] | None
    """None takes the argument's rank."""
    optional: bool = False
    default: Any = REQUIRED
    guarantee: Guarantee | None = None


@dataclass(frozen=True)
class ScalarParameter:
    name: str
    dtype: DType | str
    """A dtype or a symbol's name. `int` is i64 and `float` is f64."""
    weak: bool = False
    """Annotated `float`: it adopts the dtype of the operand it meets."""
    default: Any = REQUIRED


@dataclass(frozen=True)
class ConstParameter:
    name: str
    type: Any = None
    """What stood in `Const[...]`, or None."""
    default: Any = REQUIRED


Parameter = ArrayParameter | ScalarParameter | ConstParameter


@dataclass(frozen=True)
class TupleParameter:
    """It stands for its items, each a parameter of its own with a name such as `p[3]` or `p.field`."""

    name: str
    items: tuple["Declared", ...]
    fields: tuple[str, ...] | None = None
    kind: type | None = None
    """Both are a `NamedTuple`'s. A bundle keeps only the fields."""
    is_variadic: bool = False
    """Until it is expanded, its one item stands for any number."""
    default: Any = REQUIRED


Declared = Parameter | TupleParameter
Lengths = Mapping[str, int]
"""Of variadic tuples, by name."""
DEFAULT_LENGTH = 2


def walk(declared: Iterable[Declared]) -> Iterator[Declared]:
    """Each tuple comes before its items."""
    for each in declared:
        yield each
        if isinstance(each, TupleParameter):
            yield from walk(each.items)


def _expanded(declared: Declared, name: str, lengths: Lengths) -> Declared:
    if not isinstance(declared, TupleParameter):
        return replace(declared, name=name)
    items = declared.items * (lengths.get(name, DEFAULT_LENGTH) if declared.is_variadic else 1)
    names = item_names(name, declared.fields, len(items))
    named = (_expanded(item, own, lengths) for item, own in zip(items, names, strict=True))
    return replace(declared, name=name, items=tuple(named))


def item_names(name: str, fields: Iterable[str] | None, count: int) -> list[str]:
    return [f"{name}[{n}]" for n in range(count)] if fields is None else [f"{name}.{each}" for each in fields]


@dataclass(frozen=True)
class Options:
    """What a kernel's decorator, or `kernel.options`, was given."""

    tile: int | Piece | Mapping[str, int | Piece | None] | None = None
    warps: int | None = None
    stages: int | None = None
    block: int | tuple[int, ...] | str | None = None
    grid_rank: int | None = None
    domain: str | None = None
    min_arch: str | None = None
    max_registers: int | None = None
    order: TileOrder | None = None
    cluster: int | None = None


SIMT_OPTIONS = frozenset({"max_registers", "cluster", "stages"})
"""Those that `kernel.options` may change of a SIMT kernel."""


@dataclass(frozen=True, eq=False)
class KernelDefinition:
    function: FunctionType
    track: Track
    options: Options
    enclosing: Mapping[str, Any] = field(default_factory=dict)
    """The local names at the `def`, which annotations kept as strings may refer to."""
    lengths: Lengths | None = None
    """Given once a call, or a binding, has told them."""

    def __post_init__(self) -> None:
        keep_sources(self.function)

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def declared(self) -> tuple[Declared, ...]:
        """Read on first use, so that a bad annotation rejects this kernel and not its whole module."""
        return _read_parameters(self)

    @cached_property
    def expanded(self) -> tuple[Declared, ...]:
        """With an item for each place of a variadic tuple."""
        return tuple(_expanded(each, each.name, self.lengths or {}) for each in self.declared)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        """With its items in place of each tuple."""
        return tuple(each for each in walk(self.expanded) if not isinstance(each, TupleParameter))


_OWNERSHIP: dict[Any, Ownership] = {
    Tensor: "tensor",
    Partition: "partition",
    DisjointSlice: "disjoint",
    Atomic: "atomic",
}
_GUARANTEES: dict[Any, Guarantee] = {Offsets: "offsets", Distinct: "distinct"}
_PYTHON_SCALARS: dict[Any, DType] = {int: dtypes.i64, float: dtypes.f64, bool: dtypes.bool_}
_CHOICES = (
    "use Tensor, Offsets, Distinct, Partition, DisjointSlice, Atomic, Const, int, float, bool, a dtype, "
    "or a tuple or NamedTuple of those"
)


class _BadAnnotation(Exception):
    item: str | None = None
    """The name of the tuple's item that has it."""


def _read_parameters(definition: KernelDefinition) -> tuple[Declared, ...]:
    """What each parameter's annotation means. Raises `CompileError` for one that means nothing."""
    code = definition.function.__code__
    found: list[Declared] = []
    name = ""
    try:
        for name, declared in _signature(definition).parameters.items():
            if declared.kind in (declared.VAR_POSITIONAL, declared.VAR_KEYWORD):
                raise _BadAnnotation("a kernel takes no `*` or `**` parameter")
            annotation = _evaluated(declared.annotation, definition, definition.function.__globals__)
            found.append(_declared(name, annotation, declared.default, definition))
            _check_against_others(list(walk(found)), definition)
    except _BadAnnotation as error:
        subject = (
            f"parameter `{error.item or name}` of `{definition.name}`" if name else f"`{definition.name}`"
        )
        raise reject("E0202", f"{subject}: {error}", _span_of_parameter(code, name)) from None
    return tuple(found)


def _span_of_parameter(code: Any, name: str) -> Span:
    from tilecc.core.source import SourceError, source_of

    try:
        return source_of(code, {}).span_of_parameter(name)
    except SourceError:
        return Span(code.co_filename, code.co_firstlineno, 0, code.co_firstlineno, 0)


def _signature(definition: KernelDefinition) -> inspect.Signature:
    try:
        return inspect.signature(definition.function, follow_wrapped=False)
    except NameError as error:  # From Python 3.14, annotations are evaluated here.
        raise _BadAnnotation(str(error)) from None


def _evaluated(annotation: Any, definition: KernelDefinition, scope: dict[str, Any]) -> Any:
    function = definition.function
    generics = {symbol.__name__: symbol for symbol in getattr(function, "__type_params__", ())}
    # A quoted annotation under `from __future__ import annotations` is a string twice over.
    for _ in range(2):
        if isinstance(annotation, typing.ForwardRef):
            annotation = annotation.__forward_arg__
        if type(annotation) is str:
            try:
                annotation = eval(annotation, scope, {**definition.enclosing, **generics})
            except Exception as error:
                raise _BadAnnotation(f"cannot evaluate `{annotation}`: {error}") from None
    return annotation


def _declared(
    name: str, annotation: Any, default: Any, definition: KernelDefinition, around: tuple[type, ...] = ()
) -> Declared:
    kind, given = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if not (isinstance(kind, type) and issubclass(kind, tuple)):
        return _parameter(name, annotation, default)
    scope, is_variadic = definition.function.__globals__, given[1:] == (...,)
    if (fields := getattr(kind, "_fields", None)) is not None:
        if given or kind in around:
            raise _BadAnnotation(f"`{kind.__name__}` cannot {'take a subscript' if given else 'hold itself'}")
        owner = next(base for base in kind.__mro__ if "_fields" in vars(base))
        scope = {**scope, **vars(sys.modules.get(owner.__module__) or owner)}
        given = tuple(inspect.get_annotations(owner).get(each, REQUIRED) for each in fields)
    elif annotation is kind or kind is not tuple:
        raise _BadAnnotation(
            "a tuple says what it holds, as in `tuple[Tensor[f32, int], ...]` or `Const[tuple]`"
        )
    given, items = given[:1] if is_variadic else given, []
    defaults = [
        getattr(kind, "_field_defaults", {}).get(each, REQUIRED) for each in fields or range(len(given))
    ]
    for own, item, usual in zip(item_names(name, fields, len(given)), given, defaults, strict=True):
        try:
            items.append(
                _declared(own, _evaluated(item, definition, scope), usual, definition, (*around, kind))
            )
        except _BadAnnotation as error:
            error.item = error.item or own
            raise
    return TupleParameter(name, tuple(items), fields, None if fields is None else kind, is_variadic, default)


def _parameter(name: str, annotation: Any, default: Any) -> Parameter:
    if annotation is inspect.Parameter.empty:
        raise _BadAnnotation(f"it has no annotation; {_CHOICES}")
    optional = typing.get_origin(annotation) in (UnionType, typing.Union)
    if optional:
        members = [member for member in typing.get_args(annotation) if member is not type(None)]
        if len(members) != 1:
            raise _BadAnnotation("the only union allowed is with None")
        (annotation,) = members
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin is Const:
        return ConstParameter(name, arguments[0] if len(arguments) == 1 and not optional else None, default)
    if isinstance(origin, type) and (kind := next((k for k in origin.__mro__ if k in _OWNERSHIP), None)):
        dtype = _dtype(arguments[0]) if arguments else None
        dims = None if not arguments or arguments[1:] == (...,) else tuple(map(_dim, arguments[1:]))
        return _with_guarantee(ArrayParameter(name, _OWNERSHIP[kind], dtype, dims, optional, default), origin)
    if optional:
        raise _BadAnnotation("only an array or a Const can be optional")
    if isinstance(annotation, DType) or symbol_name(annotation):
        return ScalarParameter(name, _dtype(annotation), default=default)
    if isinstance(annotation, type) and annotation in _PYTHON_SCALARS:
        return ScalarParameter(name, _PYTHON_SCALARS[annotation], annotation is float, default)
    raise _BadAnnotation(f"`{formatannotation(annotation)}` is not a kernel type; {_CHOICES}")


def _with_guarantee(array: ArrayParameter, origin: type) -> ArrayParameter:
    guarantee = next((found for kind, found in _GUARANTEES.items() if issubclass(origin, kind)), None)
    if guarantee and isinstance(array.dtype, DType) and array.dtype not in INDEX_DTYPES:
        raise _BadAnnotation(f"`{origin.__name__}` holds i32 or i64, not {array.dtype}")
    if guarantee == "offsets" and array.dims is not None and len(array.dims) != 1:
        raise _BadAnnotation("`Offsets` has one axis, as in `Offsets[i32, N]`")
    dims = (array.dims or (None,)) if guarantee == "offsets" else array.dims
    return replace(array, dims=dims, guarantee=guarantee)


def _dtype(given: Any) -> DType | str:
    if isinstance(given, DType):
        return given
    if given is bool or given is int:
        return _PYTHON_SCALARS[given]
    if name := symbol_name(given):
        return name
    raise _BadAnnotation(f"expected a dtype such as `tc.f32`, or a symbol, not `{formatannotation(given)}`")


def _dim(given: Any) -> Dim:
    if given is int:
        return None
    if isinstance(given, int | np.integer) and not isinstance(given, bool) and given >= 0:
        return int(given)
    if name := symbol_name(given):
        return name
    raise _BadAnnotation(f"an extent is a symbol, a non-negative literal or `int`, not `{given!r}`")


def _check_against_others(parameters: list[Declared], definition: KernelDefinition) -> None:
    ownerships = {each.ownership for each in parameters if isinstance(each, ArrayParameter)}
    if "partition" in ownerships and definition.track == "simt":
        raise _BadAnnotation("a Partition belongs to tile kernels; a SIMT kernel writes a DisjointSlice")
    as_dtype = {getattr(parameter, "dtype", None) for parameter in parameters}
    as_extent = {dim for parameter in parameters for dim in getattr(parameter, "dims", None) or ()}
    for symbol in as_dtype & as_extent - {None}:
        raise _BadAnnotation(f"symbol `{symbol}` stands for both a dtype and an extent")
