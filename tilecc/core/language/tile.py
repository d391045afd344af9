"""The tile track: one logical thread for each block, computing with whole tiles."""

from collections.abc import Callable, Sequence
from typing import Any

from tilecc.core.dtypes import DType, PackedKind, f32
from tilecc.core.language.arrays import Shape, Tile
from tilecc.core.language.stubs import Axes, kernel_only

__all__ = [
    "Tile", "all", "any", "arange", "argmax", "argmin", "argsort", "block_idx", "broadcast_to", "cat",
    "cumprod", "cumsum", "flip", "full", "grid_dim", "max", "min", "mma", "ones", "pack", "prod", "rand",
    "rand_bits", "randn", "reduce", "scan", "sort", "stack", "sum", "take_along_axis", "topk", "unpack",
    "zeros",
]  # fmt: skip

block_idx = Axes("tile", "block_idx")
"""This block's position in the grid."""
grid_dim = Axes("tile", "grid_dim")
"""The number of blocks along each axis of the grid."""


def zeros(shape: Shape, dtype: DType = f32) -> Tile:
    """A tile of zeros. Each size is a constant."""
    raise kernel_only("tile.zeros")


def ones(shape: Shape, dtype: DType = f32) -> Tile:
    """A tile of ones."""
    raise kernel_only("tile.ones")


def full(shape: Shape, value: Any, dtype: DType | None = None) -> Tile:
    """A tile that repeats one scalar."""
    raise kernel_only("tile.full")


def arange(n: int) -> Tile:
    """The `int`s from 0 to `n - 1`, where `n` is a constant."""
    raise kernel_only("tile.arange")


def sum(t: Tile, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Any:
    """The sum along an axis, or of everything. Types under 32 bits give f32 or i32."""
    raise kernel_only("tile.sum")


def prod(t: Tile, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Any:
    """The product along an axis, or of everything. Types under 32 bits give f32 or i32."""
    raise kernel_only("tile.prod")


def max(t: Tile, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Any:
    """The greatest element along an axis, or of all; NaN if there is one."""
    raise kernel_only("tile.max")


def min(t: Tile, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Any:
    """The least element along an axis, or of all; NaN if there is one."""
    raise kernel_only("tile.min")


def any(t: Tile, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Any:
    """Whether any element is non-zero."""
    raise kernel_only("tile.any")


def all(t: Tile, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Any:
    """Whether every element is non-zero."""
    raise kernel_only("tile.all")


def argmax(t: Tile, axis: int | None = None, keepdims: bool = False) -> Any:
    """The index of the first greatest element, or of the first NaN."""
    raise kernel_only("tile.argmax")


def argmin(t: Tile, axis: int | None = None, keepdims: bool = False) -> Any:
    """The index of the first least element, or of the first NaN."""
    raise kernel_only("tile.argmin")


def reduce(
    t: Any,
    function: Callable[[Any, Any], Any],
    identity: Any,
    axis: int | None = None,
    keepdims: bool = False,
) -> Any:
    """Folds a tile, or a tuple of tiles, with an associative function of two scalars (or tuples)."""
    raise kernel_only("tile.reduce")


def cumsum(t: Tile, axis: int = -1, reverse: bool = False) -> Tile:
    """The running sum along an axis. Types under 32 bits give f32 or i32."""
    raise kernel_only("tile.cumsum")


def cumprod(t: Tile, axis: int = -1, reverse: bool = False) -> Tile:
    """The running product along an axis. Types under 32 bits give f32 or i32."""
    raise kernel_only("tile.cumprod")


def scan(
    t: Any, axis: int, function: Callable[[Any, Any], Any], identity: Any = None, *, reverse: bool = False
) -> Any:
    """The inclusive scan of a tile, or a tuple of tiles, by an associative function. With `reverse` it starts
    from the last element."""
    raise kernel_only("tile.scan")


def sort(t: Tile, axis: int = -1, descending: bool = False) -> Tile:
    """Sorts along an axis. NaN is the greatest, and -0.0 is below 0.0."""
    raise kernel_only("tile.sort")


def argsort(t: Tile, axis: int = -1, descending: bool = False) -> Tile:
    """The indices that sort along an axis. Ties keep their order; the two zeros tie, and so do all NaNs."""
    raise kernel_only("tile.argsort")


def topk(t: Tile, k: int, axis: int = -1) -> tuple[Tile, Tile]:
    """The `k` greatest elements along an axis and their indices, in the order of a descending `argsort`."""
    raise kernel_only("tile.topk")


def flip(t: Tile, axis: int | tuple[int, ...] | None = None) -> Tile:
    """Reverses the order along an axis, or along all."""
    raise kernel_only("tile.flip")


def take_along_axis(t: Tile, indices: Tile, axis: int | None = -1) -> Tile:
    """The elements at these indices along an axis, as in NumPy. A negative index is out of bounds."""
    raise kernel_only("tile.take_along_axis")


def unpack(t: Tile, kind: PackedKind, dtype: DType, axis: int = -1) -> Tile:
    """The `tc.i4`, `tc.u4` or `tc.f4e2m1` numbers in a tile of integers, low bits first. The axis grows."""
    raise kernel_only("tile.unpack")


def pack(t: Tile, kind: PackedKind, axis: int = -1) -> Tile:
    """Casts to a kind of four bits, and puts each two neighbours along the axis in a u8, low bits first."""
    raise kernel_only("tile.pack")


def rand_bits(seed: Any, offset: Any, shape: Shape) -> Tile:
    """Random u32s. Element `n`, counted row-major, depends only on `seed` and `offset + n`."""
    raise kernel_only("tile.rand_bits")


def rand(seed: Any, offset: Any, shape: Shape) -> Tile:
    """Uniform f32s in [0, 1). Element `n`, counted row-major, depends only on `seed` and `offset + n`."""
    raise kernel_only("tile.rand")


def randn(seed: Any, offset: Any, shape: Shape) -> Tile:
    """Normal f32s. Element `n`, counted row-major, depends only on `seed` and `offset + n`."""
    raise kernel_only("tile.randn")


def mma(
    a: Tile,
    b: Tile,
    acc: Tile | None = None,
    *,
    precision: str | None = None,
    scale_a: Tile | None = None,
    scale_b: Tile | None = None,
    kind_a: PackedKind | None = None,
    kind_b: PackedKind | None = None,
) -> Tile:
    """`acc + a @ b`, in f32 for narrower floats and i32 for i8. f32 is exact unless `precision="tf32"`.

    A scale has its operand's shape, but with one element for each run along k. An operand with a kind is
    packed along k, as for `unpack`.
    """
    raise kernel_only("tile.mma")


def cat(tiles: Sequence[Tile], axis: int = 0) -> Tile:
    """Joins tiles along an axis."""
    raise kernel_only("tile.cat")


def stack(tiles: Sequence[Tile], axis: int = 0) -> Tile:
    """Joins tiles of one shape along a new axis."""
    raise kernel_only("tile.stack")


def broadcast_to(t: Any, shape: Shape) -> Tile:
    """Repeats a scalar or a tile to fill a shape, as NumPy does."""
    raise kernel_only("tile.broadcast_to")
