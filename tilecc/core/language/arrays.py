"""Arrays and tiles as a kernel's body sees them."""

from types import GenericAlias
from typing import TYPE_CHECKING, Any, Literal

from tilecc.core.dtypes import DType
from tilecc.core.language.stubs import kernel_only

Shape = int | tuple[int, ...]
Order = Literal["relaxed", "acquire", "release", "acq_rel"]

if TYPE_CHECKING:
    _Operand = Any  # Gives a tile every operator.
else:
    _Operand = object


class Tile(_Operand):  # type: ignore[misc]
    """An immutable array that a whole block holds. Operators, broadcasting and slices follow NumPy."""

    shape: tuple[int, ...]
    ndim: int
    size: int
    dtype: DType
    T: "Tile"
    """The tile with its axes reversed."""

    def astype(self, dtype: DType) -> "Tile":
        """Casts every element."""
        raise kernel_only("Tile.astype")

    def reshape(self, *shape: Shape) -> "Tile":
        """The same elements, in row-major order, in another shape. One size may be -1."""
        raise kernel_only("Tile.reshape")

    def permute(self, *axes: Shape) -> "Tile":
        """Reorders the axes."""
        raise kernel_only("Tile.permute")

    def item(self) -> Any:
        """The scalar in a tile of one element."""
        raise kernel_only("Tile.item")


class KernelArray:
    """What every array has. A subscript gives its dtype and then its extents: `Tensor[f32, M, N]`."""

    shape: tuple[int, ...]
    """The whole array's extents, or a view's own."""
    ndim: int
    size: int
    dtype: DType

    def __class_getitem__(cls, arguments: Any) -> GenericAlias:
        return GenericAlias(cls, arguments)

    def __len__(self) -> int:
        raise kernel_only("len")


class Readable(KernelArray):
    """Tile loads read what is masked out, or lies outside the array, as `pad`: by default 0, or -1 for
    a `Distinct`."""

    def __getitem__(self, index: Any) -> Any:
        """One element or, with slices, a view. Each axis is checked on its own, and a negative index or bound
        is out of bounds."""
        raise kernel_only("__getitem__")

    def load_like(self, partition: "Partition", *, pad: Any = None, mask: Any = None) -> Tile:
        """The tile that matches this block's piece of a partition."""
        raise kernel_only("load_like")

    def load_tile(self, index: Any, shape: Shape, *, pad: Any = None, mask: Any = None) -> Tile:
        """Tile number `index` of the array cut into tiles of `shape`."""
        raise kernel_only("load_tile")

    def load_at(self, offsets: Any, shape: Shape, *, pad: Any = None, mask: Any = None) -> Tile:
        """The tile whose first element is at `offsets`, which may be negative."""
        raise kernel_only("load_at")

    def gather(self, indices: Any, *, pad: Any = None, mask: Any = None) -> Any:
        """The elements at integer tiles, one for each axis. Without `pad`, each must be in bounds."""
        raise kernel_only("gather")


class Writable(Readable):
    """Tile stores skip what is masked out, and clip at the array's edge."""

    def __setitem__(self, index: Any, value: Any) -> None:
        """Writes one element."""
        raise kernel_only("__setitem__")

    def store_tile(self, index: Any, value: Tile, *, mask: Any = None) -> None:
        """Writes tile number `index` of the array cut into tiles of the value's shape."""
        raise kernel_only("store_tile")

    def store_at(self, offsets: Any, value: Tile, *, mask: Any = None) -> None:
        """Writes a tile with its first element at `offsets`, which may be negative."""
        raise kernel_only("store_at")

    def scatter(self, indices: Any, value: Any, *, mask: Any = None) -> None:
        """Writes the elements at integer tiles, one for each axis. Each must be in bounds."""
        raise kernel_only("scatter")


class Tensor(Readable):
    """An array that everyone reads and nobody writes."""


class DisjointSlice(Writable):
    """An array read and written at any index, if the compiler proves that no two threads conflict."""


class Partition(Writable):
    """An array cut into one piece for each tile block. Every index counts from the piece's origin."""

    index: tuple[int, ...]
    """The position of this block's piece, one entry for each axis."""
    tile_shape: tuple[int, ...]
    """The shape of a piece: constants."""
    mask: Tile
    """Which elements of the piece lie inside the array."""

    def load(self, *, pad: Any = 0, mask: Any = None) -> Tile:
        """The whole piece."""
        raise kernel_only("load")

    def store(self, value: Any, *, mask: Any = None) -> None:
        """Writes the whole piece. The value broadcasts."""
        raise kernel_only("store")


class Shared(Writable):
    """What `simt.shared` gives."""

    def of_block(self, rank: Any) -> "Shared":
        """The same array in the block of this `simt.cluster_rank`."""
        raise kernel_only("of_block")


class Atomic(KernelArray):
    """An array that allows atomic operations only. An index holds scalars or integer tiles."""

    def add(self, index: Any, value: Any, *, mask: Any = None, order: Order = "relaxed") -> Any:
        """Adds to an element. Returns the old value."""
        raise kernel_only("add")

    def add_tile(self, index: Any, value: Tile, *, mask: Any = None) -> None:
        """Adds to tile number `index` of the array cut into tiles of the value's shape, and clips."""
        raise kernel_only("add_tile")

    def add_at(self, offsets: Any, value: Tile, *, mask: Any = None) -> None:
        """Adds a tile with its first element at `offsets`, which may be negative, and clips."""
        raise kernel_only("add_at")

    def min(self, index: Any, value: Any, *, mask: Any = None, order: Order = "relaxed") -> Any:
        """Keeps the lesser value. Returns the old value."""
        raise kernel_only("min")

    def max(self, index: Any, value: Any, *, mask: Any = None, order: Order = "relaxed") -> Any:
        """Keeps the greater value. Returns the old value."""
        raise kernel_only("max")

    def and_(self, index: Any, value: Any, *, mask: Any = None, order: Order = "relaxed") -> Any:
        """Bitwise and. Returns the old value."""
        raise kernel_only("and_")

    def or_(self, index: Any, value: Any, *, mask: Any = None, order: Order = "relaxed") -> Any:
        """Bitwise or. Returns the old value."""
        raise kernel_only("or_")

    def xor(self, index: Any, value: Any, *, mask: Any = None, order: Order = "relaxed") -> Any:
        """Bitwise exclusive or. Returns the old value."""
        raise kernel_only("xor")

    def exchange(self, index: Any, value: Any, *, mask: Any = None, order: Order = "relaxed") -> Any:
        """Replaces an element. Returns the old value."""
        raise kernel_only("exchange")

    def compare_exchange(
        self, index: Any, old: Any, new: Any, *, mask: Any = None, order: Order = "relaxed"
    ) -> Any:
        """Replaces an element if its bits equal those of `old`. Returns the value it had."""
        raise kernel_only("compare_exchange")

    def load(self, index: Any, *, mask: Any = None, order: Order = "relaxed") -> Any:
        """Reads an element."""
        raise kernel_only("load")

    def store(self, index: Any, value: Any, *, mask: Any = None, order: Order = "relaxed") -> None:
        """Writes an element."""
        raise kernel_only("store")
