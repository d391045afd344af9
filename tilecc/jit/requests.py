"""The arguments of one call, sorted by kind, and the specialisation that they ask for."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from tilecc.core.definition import ArrayParameter, ConstParameter, Options, Piece
from tilecc.core.dependencies import MISSING, mutable_part
from tilecc.core.dtypes import DType
from tilecc.core.errors import ContractError
from tilecc.core.limits import VECTOR_BYTES
from tilecc.core.specialization import Specialization
from tilecc.jit.signature import (
    BadPiece,
    Partitioned,
    Signature,
    declared_tile,
    may_be_absent,
    read_piece,
)
from tilecc.runtime.contract import Extents
from tilecc.runtime.facts import facts_of, is_compact
from tilecc.runtime.grids import Grid, common_grid, covering_grid, read_grid
from tilecc.runtime.interop import describe
from tilecc.runtime.records import ArrayRecord, Folded
from tilecc.runtime.scalars import natural_dtype

_OWN_TOKENS = frozenset({FunctionType, DType, object, str, type(None)})
_CONST_TYPES: dict[Any, Any] = {
    int: (int, np.integer),
    float: (int, float, np.integer, np.floating),
    bool: (bool, np.bool_),
    str: str,
    tuple: tuple,
    DType: DType,
}


def token(value: Any) -> Any:
    """Equal only for values that a kernel cannot tell apart, unlike 1, 1.0 and True, or 0.0 and -0.0."""
    if type(value) in _OWN_TOKENS:
        return value
    if type(value) is float:
        return value.hex(), None
    if isinstance(value, np.generic):
        return type(value), value.tobytes()
    if isinstance(value, tuple):
        return type(value), *map(token, value)
    if isinstance(value, int | str | enum.Enum):
        return type(value), value
    return _Identity(value)


class _Identity:
    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def check_constant(kernel: str, parameter: ConstParameter, value: Any) -> Any:
    """Gives what the kernel sees: for a declared Python type, a NumPy scalar loses its own width."""
    subject = f"`{parameter.name}` of `{kernel}`"
    if (part := mutable_part(value)) is not MISSING:
        raise ContractError(f"{subject} is a Const, so it must be immutable, not a {type(part).__name__}")
    wanted = _CONST_TYPES.get(parameter.type, object) if isinstance(parameter.type, type) else object
    if not isinstance(value, wanted) and value is not parameter.default:
        raise ContractError(f"{subject} must be {parameter.type.__name__}, not {value!r}")
    if isinstance(value, np.generic) and wanted is not object and isinstance(value, wanted):
        return parameter.type(value)
    return value


def resolve_grid(signature: Signature, grid: Any, arguments: Mapping[str, Any]) -> Grid | None:
    if callable(grid):
        grid = grid(signature.as_given(arguments))
    elif grid is None:
        return None
    return read_grid(signature.name, grid)


@dataclass(slots=True)
class Request:
    signature: Signature
    arguments: dict[str, Any]
    records: dict[str, ArrayRecord]
    """The arrays that are present."""
    tiles: dict[str, Any]
    """What `tc.partition` was given."""
    writable: frozenset[str]
    grid: Grid | None

    @staticmethod
    def of(signature: Signature, values: tuple[Any, ...], grid: Any) -> "Request":
        arguments, kernel = signature.named(values), signature.name
        records, tiles, writable = {}, {}, []
        for parameter in signature.arrays:
            name, value = parameter.name, arguments[parameter.name]
            if isinstance(value, Partitioned):
                if parameter.ownership != "partition":
                    raise ContractError(f"`{name}` of `{kernel}` is no Partition; pass the array itself")
                tiles[name], value = value.tile, value.array
            if value is None and may_be_absent(parameter):
                continue
            records[name] = record = describe(value, f"`{name}` of `{kernel}`")
            if parameter.ownership != "tensor":
                writable.append(name)
                if record.readonly:
                    raise _read_only(kernel, name)
        sizes = resolve_grid(signature, grid, arguments)
        return Request(signature, arguments, records, tiles, frozenset(writable), sizes)

    @property
    def scalars(self) -> tuple[Any, ...]:
        return tuple([self.arguments[parameter.name] for parameter in self.signature.scalars])

    @property
    def constants(self) -> dict[str, Any]:
        return {parameter.name: self.arguments[parameter.name] for parameter in self.signature.constants}

    @property
    def folded(self) -> frozenset[str]:
        return frozenset([name for name in self.writable if type(self.records[name].owner) is Folded])

    def key(self) -> tuple[Any, ...]:
        """All that a plan depends on, but for the device."""
        signature, arguments = self.signature, self.arguments
        return (
            self.grid,
            self.folded,
            *[(name, record.layout, record.pointer % VECTOR_BYTES) for name, record in self.records.items()],
            *[token(arguments[parameter.name]) for parameter in signature.constants],
            *[type(arguments[parameter.name]) for parameter in signature.scalars],
            *[(name, repr(tile)) for name, tile in self.tiles.items()],
        )

    def launch_grid(self) -> Grid | None:
        """The grid that was given, or else the one that covers the kernel's domain."""
        signature, domain = self.signature, self.signature.options.domain
        if self.grid is not None or domain is None:
            return self.grid
        if domain not in self.records:
            raise ContractError(f"the domain of `{signature.name}`, {domain!r}, names none of its arrays")
        cluster = signature.options.cluster if signature.track == "simt" else None
        blocks = cluster if type(cluster) is int and cluster > 0 else 1
        return covering_grid(signature.name, domain, self.records[domain].layout.shape, self._block(), blocks)

    def _block(self) -> tuple[int, ...]:
        """A malformed `block=` counts as one thread here; the compiler rejects it."""
        block = self.signature.options.block
        block = self.arguments.get(block) if isinstance(block, str) else block
        sizes = block if isinstance(block, tuple) else (block,)
        valid = [int(size) if isinstance(size, int | np.integer) and size > 0 else 1 for size in sizes]
        return (*valid, 1, 1, 1)[:3]

    def is_compact(self) -> bool:
        grid = self.launch_grid() if self.signature.track == "simt" else None
        return is_compact([record.layout for record in self.records.values()], grid or (), self._block())

    def specialization(self, arch: str, options: Options) -> Specialization:
        """Raises `ContractError` for what no compile could accept."""
        signature, constants = self.signature, self.constants
        for constant in signature.constants:
            constants[constant.name] = check_constant(signature.name, constant, constants[constant.name])
        extents = Extents(signature.name)
        present = [parameter for parameter in signature.arrays if parameter.name in self.records]
        for parameter in present:
            if parameter.dims is not None:
                extents.match(parameter.name, parameter.dims, self.records[parameter.name].layout.shape)
        facts = {name: facts_of(record.pointer, record.layout) for name, record in self.records.items()}
        compact = self.is_compact()
        layouts = {name: record.layout for name, record in self.records.items()}
        pieces = {
            each.name: self._piece(each.name, options) for each in present if each.ownership == "partition"
        }
        common_grid(signature.name, pieces, layouts)
        return Specialization(
            arch,
            {parameter.name: facts.get(parameter.name) for parameter in signature.arrays},
            constants,
            self._dtype_symbols(present),
            pieces,
            compact=compact,
            warps=options.warps,
            stages=options.stages,
        )

    def _dtype_symbols(self, present: list[ArrayParameter]) -> dict[str, DType]:
        kernel = self.signature.name
        bound: dict[str, tuple[DType, str]] = {}
        for parameter in present:
            name, wanted, found = parameter.name, parameter.dtype, self.records[parameter.name].layout.dtype
            if isinstance(wanted, str):
                dtype, first = bound.setdefault(wanted, (found, name))
                if dtype is not found:
                    raise ContractError(
                        f"in this call of `{kernel}`, the dtype {wanted} is {dtype} for `{first}` but "
                        f"{found} for `{name}`"
                    )
            elif wanted not in (None, found):
                raise ContractError(f"`{name}` of `{kernel}` must have dtype {wanted}, not {found}")
        for scalar in self.signature.scalars:
            value = self.arguments[scalar.name]
            if (natural := natural_dtype(value)) is None:
                raise ContractError(
                    f"`{scalar.name}` of `{kernel}` must be a number, not {type(value).__name__}"
                )
            if isinstance(scalar.dtype, str):
                bound.setdefault(scalar.dtype, (natural, scalar.name))
        return {symbol: dtype for symbol, (dtype, _) in bound.items()}

    def _piece(self, name: str, options: Options) -> Piece:
        subject, shape = f"the tile of `{name}` of `{self.signature.name}`", self.records[name].layout.shape
        try:
            piece = read_piece(self.tiles.get(name, declared_tile(options.tile, name)))
        except BadPiece as error:
            raise ContractError(f"{subject} {error}") from None
        if len(piece) != len(shape):
            raise ContractError(f"{subject} is {piece}, which does not have the rank of the shape {shape}")
        return piece

    def extent(self, name: str, axis: int) -> int:
        return self.records[name].layout.shape[axis]


def _read_only(kernel: str, name: str) -> ContractError:
    return ContractError(
        f"`{kernel}` writes `{name}`, which is read-only (as JAX arrays, broadcast views and copies that a "
        "DLPack producer makes are); pass a writable array"
    )
