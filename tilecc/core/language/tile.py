"""The tile track: one logical thread for each block, computing with whole tiles."""

from collections.abc import Callable, Sequence
from typing import Any

from tilecc.core.dtypes import DType, f32
from tilecc.core.language.arrays import Shape, Tile
from tilecc.core.language.stubs import Axes, kernel_only

__all__ = [
    "Tile", "all", "any", "arange", "argmax", "argmin", "block_idx", "broadcast_to", "cat", "cumprod",
    "cumsum", "full", "grid_dim", "max", "min", "mma", "ones", "prod", "reduce", "scan", "sort", "stack",
    "sum", "zeros",
]  # fmt: skip

block_idx = Axes("tile", "block_idx")
"""This block's position in the grid."""
grid_dim = Axes("tile", "grid_dim")
"""The number of blocks along each axis of the grid."""


def zeros(shape: Shape, dtype: DType = f32) -> Tile:
    """A tile of zeros. Each size is a constant power of two."""
    raise kernel_only("tile.zeros")


def ones(shape: Shape, dtype: DType = f32) -> Tile:
    """A tile of ones."""
    raise kernel_only("tile.ones")


def full(shape: Shape, value: Any, dtype: DType | None = None) -> Tile:
    """A tile that repeats one scalar."""
    raise kernel_only("tile.full")


def arange(n: int) -> Tile:
    """The `int`s from 0 to `n - 1`, where `n` is a constant power of two."""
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


def cumsum(t: Tile, axis: int = -1) -> Tile:
    """The running sum along an axis. Types under 32 bits give f32 or i32."""
    raise kernel_only("tile.cumsum")


def cumprod(t: Tile, axis: int = -1) -> Tile:
    """The running product along an axis. Types under 32 bits give f32 or i32."""
    raise kernel_only("tile.cumprod")


def scan(t: Any, axis: int, function: Callable[[Any, Any], Any], identity: Any = None) -> Any:
    """The inclusive scan of a tile, or a tuple of tiles, by an associative function."""
    raise kernel_only("tile.scan")


def sort(t: Tile, axis: int = -1) -> Tile:
    """Sorts along an axis, ascending, with NaN last."""
    raise kernel_only("tile.sort")


def mma(a: Tile, b: Tile, acc: Tile | None = None, *, precision: str | None = None) -> Tile:
    """`acc + a @ b`, in f32 for narrower floats and i32 for i8. f32 is exact unless `precision="tf32"`."""
    raise kernel_only("tile.mma")


def cat(tiles: Sequence[Tile], axis: int = 0) -> Tile:
    """Joins tiles along an axis, whose total size must be a power of two."""
    raise kernel_only("tile.cat")


def stack(tiles: Sequence[Tile], axis: int = 0) -> Tile:
    """Joins a power-of-two number of tiles along a new axis."""
    raise kernel_only("tile.stack")


def broadcast_to(t: Any, shape: Shape) -> Tile:
    """Repeats a scalar or a tile to fill a shape, as NumPy does."""
    raise kernel_only("tile.broadcast_to")
