"""The types of both dialects. Scalars are builtin types, with signedness in the type."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from math import prod
from operator import mul
from typing import TYPE_CHECKING, Literal, TypeVar, get_args

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Data, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.utils.exceptions import VerifyException

from tilecc.compiler.dialects.attributes import format_plain, parse_fields, parse_plain
from tilecc.compiler.dialects.definition import Nominal
from tilecc.compiler.dialects.layout import Layout, Placement
from tilecc.core import dtypes
from tilecc.core.definition import INDEX_DTYPES, Dim, Guarantee, Piece
from tilecc.core.dtypes import DType
from tilecc.core.specialization import ArrayFacts

if TYPE_CHECKING:
    from xdsl.parser import AttrParser
    from xdsl.printer import Printer

_SCALARS: dict[DType, Attribute] = {
    dtypes.bool_: builtin.i1,
    dtypes.f16: builtin.f16,
    dtypes.bf16: builtin.bf16,
    dtypes.f32: builtin.f32,
    dtypes.f64: builtin.f64,
    dtypes.f8e4m3: builtin.f8E4M3FN,
    dtypes.f8e5m2: builtin.f8E5M2,
    dtypes.f8e8m0: builtin.f8E8M0FNU,
} | {
    dtype: builtin.IntegerType(
        dtype.bits, builtin.Signedness.SIGNED if dtype.is_signed else builtin.Signedness.UNSIGNED
    )
    for dtype in dtypes.DTYPES.values()
    if dtype.is_integer
}
_DTYPES = {scalar: dtype for dtype, scalar in _SCALARS.items()}
_DTYPES_BY_ID = {id(scalar): dtype for dtype, scalar in _SCALARS.items()}
"""Only parsed IR has other copies of these types, and hashing one is slow."""


def _parse_dtype(parser: "AttrParser") -> DType:
    return _DTYPES.get(parser.parse_type()) or parser.raise_error(
        "expected an element type such as si32 or f32"
    )


def _parse_shaped(parser: "AttrParser") -> tuple[tuple[int, ...], DType]:
    shape, element = parser.parse_ranked_shape()
    return tuple(shape), _DTYPES.get(element) or parser.raise_error(f"{element} is not an element type")


def _format_shaped(shape: tuple[int, ...], dtype: DType) -> str:
    return "".join(f"{size}x" for size in shape) + str(_SCALARS[dtype])


@dataclass(frozen=True)
class Shaped:
    shape: tuple[int, ...]
    dtype: DType
    layout: Layout | None = None
    placement: Placement | None = None


class ShapedType(Data[Shaped], TypeAttribute, metaclass=Nominal):
    @classmethod
    def parse_parameter(cls, parser: "AttrParser") -> Shaped:
        with parser.in_angle_brackets():
            shape, dtype = _parse_shaped(parser)
            bases = parse_fields(parser)
        try:
            if "offsets" in bases:
                return Shaped(shape, dtype, placement=Placement(**bases))
            return Shaped(shape, dtype, Layout.from_fields(shape, bases) if bases else None)
        except (KeyError, TypeError, ValueError):
            parser.raise_error("expected registers, lanes and warps as lists of coordinates, or offsets")

    def print_parameter(self, printer: "Printer") -> None:
        bases = self.data.layout.as_fields(self.data.shape) if self.data.layout else {}
        if self.data.placement:
            bases = vars(self.data.placement)
        layout = "".join(f", {name} = {format_plain(value)}" for name, value in bases.items())
        printer.print_string(f"<{_format_shaped(self.data.shape, self.data.dtype)}{layout}>")


@irdl_attr_definition
class TileType(ShapedType):
    """An immutable array that a whole block holds. Layout inference says which thread holds what."""

    name = "tile.tile"

    def verify(self) -> None:
        if not self.data.shape or min(self.data.shape) < 1:
            raise VerifyException(
                f"a tile has at least one axis, and none is empty, unlike {self.data.shape}"
            )
        if self.data.layout and any(size & size - 1 for size in self.data.shape):
            raise VerifyException(f"with a layout, each size is a power of two, unlike {self.data.shape}")


@irdl_attr_definition
class BufferType(ShapedType):
    """A tile in shared memory, where tensor cores and copy engines can reach it."""

    name = "tile.buffer"


@irdl_attr_definition
class RingType(ShapedType):
    """Several buffers of one type, filled and emptied in turn."""

    name = "tile.ring"


@irdl_attr_definition
class FragmentType(ShapedType):
    """A fixed number of registers of one thread."""

    name = "simt.fragment"


@irdl_attr_definition
class PendingType(ShapedType):
    """A fragment that an asynchronous MMA may still be writing. Only an MMA or a wait can consume it."""

    name = "simt.pending"


@irdl_attr_definition
class TensorMemoryType(Data[int], TypeAttribute, metaclass=Nominal):
    """So many columns of tensor memory. Like an array, it never flows through control flow."""

    name = "simt.tensor_memory"

    @classmethod
    def parse_parameter(cls, parser: "AttrParser") -> int:
        with parser.in_angle_brackets():
            return parser.parse_integer(allow_negative=False)

    def print_parameter(self, printer: "Printer") -> None:
        printer.print_string(f"<{self.data}>")


@irdl_attr_definition
class TensorMapType(ParametrizedAttribute, TypeAttribute, metaclass=Nominal):
    name = "simt.tensor_map"


Access = Literal["tensor", "partition", "disjoint", "atomic", "shared", "distributed", "peer", "local"]
"""A `distributed` array has a part in each block of a cluster, which its first axis names. Lowering makes it
a `shared` one, and another block's part a `peer`."""
Index = TypeVar("Index")


@dataclass(frozen=True)
class Array:
    ownership: Access
    dims: tuple[Dim, ...]
    facts: ArrayFacts
    piece: Piece | None = None
    whole_axes: tuple[int, ...] = ()
    """As in the manifest."""
    guarantee: Guarantee | None = None

    @property
    def dtype(self) -> DType:
        return self.facts.dtype

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def is_global(self) -> bool:
        return self.ownership not in ("shared", "distributed", "peer", "local")

    @property
    def can_race(self) -> bool:
        """Whether it takes a proof to keep threads' accesses apart."""
        return self.ownership in ("disjoint", "shared", "distributed")

    def piece_origin(self, axis: int, block: Index, times: Callable[[Index, int], Index] = mul) -> Index:
        """Where the piece at this position starts, in any kind of number. Without pieces, that is 0."""
        return times(block, (self.piece[axis] or 0) if self.piece else 0)

    @property
    def static_shape(self) -> tuple[int, ...]:
        """The shape of a shared or local array, which is dense and row-major, but for its open extents."""
        return tuple(dim for dim in self.dims if isinstance(dim, int))

    @property
    def unit_bytes(self) -> int:
        """What it takes in one block or thread, if each open extent is 1."""
        return prod(self.static_shape[self.ownership == "distributed" :]) * self.dtype.itemsize

    @property
    def static_bytes(self) -> int:
        return 0 if None in self.dims else self.unit_bytes


@irdl_attr_definition
class ArrayType(Data[Array], TypeAttribute, metaclass=Nominal):
    """Memory, and who may touch it: `!tc.array<partition, f32, [M, N], piece = [64, 64]>`.

    Only kernel arguments, `simt.alloc`, `simt.peer` and `tc.choose` have this type: it never flows through
    control flow.
    """

    name = "tc.array"

    @classmethod
    def parse_parameter(cls, parser: "AttrParser") -> Array:
        with parser.in_angle_brackets():
            ownership = parse_plain(parser)
            if ownership not in get_args(Access):
                parser.raise_error(f"expected one of {', '.join(get_args(Access))}")
            parser.parse_punctuation(",")
            dtype = _parse_dtype(parser)
            parser.parse_punctuation(",")
            dims = parse_plain(parser)
            given = parse_fields(parser)
        plain = ArrayFacts.unknown(dtype, len(dims))
        facts = ArrayFacts(
            dtype,
            given.get("strides", plain.strides),
            given.get("multiples", plain.multiples),
            given.get("aligned", plain.aligned),
        )
        pieces = given.get("piece"), given.get("whole_axes", ())
        return Array(ownership, dims, facts, *pieces, given.get("guarantee"))

    def print_parameter(self, printer: "Printer") -> None:
        array = self.data
        plain = ArrayFacts.unknown(array.dtype, array.rank)
        named = {"piece": array.piece, "whole_axes": array.whole_axes, "guarantee": array.guarantee} | {
            name: value for name, value in vars(array.facts).items() if value != getattr(plain, name)
        }
        extra = "".join(f", {name} = {format_plain(value)}" for name, value in named.items() if value)
        printer.print_string(
            f"<{array.ownership}, {_SCALARS[array.dtype]}, {format_plain(array.dims)}{extra}>"
        )

    def verify(self) -> None:
        array = self.data
        if (array.ownership == "partition") != (array.piece is not None and len(array.piece) == array.rank):
            raise VerifyException("a partition, and nothing else, has a piece shape of its own rank")
        open_extents = 0 if array.ownership == "local" else array.dims.count(None)
        if not array.is_global and len(array.static_shape) + open_extents != array.rank:
            raise VerifyException(f"a {array.ownership} array has a constant shape, not {array.dims}")
        is_index_tensor = array.ownership == "tensor" and array.dtype in INDEX_DTYPES
        if array.guarantee and not (is_index_tensor and array.guarantee in get_args(Guarantee)):
            raise VerifyException("a guarantee is offsets or distinct, and needs a tensor of si32 or si64")
        if array.guarantee == "offsets" and array.rank != 1:
            raise VerifyException(f"offsets have one axis, not {array.rank}")


def scalar_type(dtype: DType) -> Attribute:
    return _SCALARS[dtype]


@cache
def tile_type(shape: tuple[int, ...], dtype: DType, layout: Layout | None = None) -> TileType:
    return TileType(Shaped(shape, dtype, layout))


@cache
def fragment_type(size: int, dtype: DType) -> Attribute:
    """A fragment of one register is a scalar."""
    return FragmentType(Shaped((size,), dtype)) if size > 1 else _SCALARS[dtype]


def pending_type(size: int, dtype: DType) -> PendingType:
    return PendingType(Shaped((size,), dtype))


def scratch_type(ownership: Access, shape: tuple[int | None, ...], dtype: DType) -> ArrayType:
    return ArrayType(Array(ownership, shape, ArrayFacts.unknown(dtype, len(shape))))


def _type_of(value: SSAValue | Attribute) -> Attribute:
    found: Attribute = getattr(value, "type", value)  # type: ignore[arg-type]
    return found


def dtype_of(value: SSAValue | Attribute) -> DType:
    """The element type of a scalar, tile, fragment or array."""
    found = _type_of(value)
    if isinstance(found, ShapedType | ArrayType):
        return found.data.dtype
    if (dtype := _DTYPES_BY_ID.get(id(found)) or _DTYPES.get(found)) is None:
        raise VerifyException(f"{found} has no element type; integers are written si32, ui8 and so on")
    return dtype


def shape_of(value: SSAValue | Attribute) -> tuple[int, ...]:
    """The shape of a tile or fragment; () for a scalar."""
    found = _type_of(value)
    return found.data.shape if isinstance(found, ShapedType) else ()


def resized(shape: tuple[int, ...], axis: int, *sizes: int) -> tuple[int, ...]:
    """The shape with axes of these sizes in place of one."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def size_of(value: SSAValue | Attribute) -> int:
    return prod(shape_of(value))


def array_of(value: SSAValue) -> Array:
    if not isinstance(value.type, ArrayType):
        raise VerifyException(f"expected an array, not {value.type}")
    return value.type.data


def is_tile(value: SSAValue | Attribute) -> bool:
    return isinstance(_type_of(value), TileType)


def layout_of(value: SSAValue | Attribute) -> Layout:
    found = _type_of(value)
    if not isinstance(found, ShapedType) or found.data.layout is None:
        raise VerifyException(f"{found} has no layout; run infer-layouts first")
    return found.data.layout


def placement_of(value: SSAValue) -> Placement:
    if not isinstance(value.type, ShapedType) or value.type.data.placement is None:
        raise VerifyException(f"{value.type} is not in shared memory")
    return value.type.data.placement


def stored_dtype(dtype: DType) -> DType:
    """A bool takes a byte of memory."""
    return dtypes.u8 if dtype is dtypes.bool_ else dtype


def bytes_of(value: SSAValue) -> int:
    return size_of(value) * dtype_of(value).itemsize


def with_dtype(value: SSAValue | Attribute, dtype: DType) -> Attribute:
    """A type of the same kind, shape and layout, with another element type."""
    found = _type_of(value)
    if isinstance(found, TileType):
        return tile_type(found.data.shape, dtype, found.data.layout)
    return fragment_type(size_of(found), dtype)


def common_type(values: tuple[SSAValue, ...] | list[SSAValue], dtype: DType) -> Attribute:
    """The type of an elementwise result. Scalars mix with tiles or fragments, which must agree in shape."""
    shaped = [value.type for value in values if isinstance(value.type, ShapedType)]
    if any(isinstance(found, PendingType) for found in shaped):
        raise VerifyException("a pending value must be waited for first")
    if any(found.data.shape != shaped[0].data.shape for found in shaped):
        raise VerifyException(f"shapes differ: {', '.join(map(str, shaped))}")
    return with_dtype(shaped[0], dtype) if shaped else _SCALARS[dtype]
