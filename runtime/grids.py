"""The grid of a launch: derived from its partitions, or given and checked."""

import math
import operator
from collections.abc import Mapping
from typing import Any

from tilecc.core.definition import Piece
from tilecc.core.errors import ContractError
from tilecc.core.limits import MAX_GRID
from tilecc.core.manifest import ArrayArgument, Manifest
from tilecc.runtime.records import Layout

Grid = tuple[int, ...]


def read_grid(kernel: str, grid: Any) -> Grid:
    try:
        sizes = tuple(map(operator.index, grid if isinstance(grid, tuple | list) else (grid,)))
    except TypeError:
        sizes = ()
    if not sizes or min(sizes) < 0:
        raise ContractError(
            f"the grid of `{kernel}` must be a non-negative int or a tuple of them, not {grid!r}"
        )
    return sizes


def covering_grid(
    kernel: str, name: str, shape: tuple[int, ...], block: tuple[int, ...], cluster: int
) -> Grid:
    """The SIMT grid of whole clusters that covers array `name`, with x along its last axis."""
    if len(shape) > len(block):
        raise ContractError(f"the domain `{name}` of `{kernel}` has {len(shape)} axes; a grid has at most 3")
    x, *others = [-(-extent // size) for extent, size in zip(reversed(shape), block, strict=False)] or [1]
    return _trimmed((x + -x % cluster, *others))


def launch_grid(manifest: Manifest, layouts: Mapping[str, Layout], given: Grid | None) -> Grid:
    """The kernel's own grid, with `manifest.grid_rank` axes."""
    name = manifest.name
    grid = _partition_grid(manifest, layouts)
    if grid is None:
        if given is None:
            raise ContractError(f"`{name}` needs a grid: launch it as `{name}[grid](...)`")
        grid = given
    elif given is not None and _trimmed(given) != _trimmed(grid):
        raise ContractError(f"the partitions of `{name}` give the grid {grid}, not {given}; leave it out")
    else:
        grid = _trimmed(grid)
    if len(grid) > manifest.grid_rank:
        raise ContractError(
            f"the grid {grid} has {len(grid)} axes, but `{name}` declares at most {manifest.grid_rank}; "
            "see `grid_rank=`"
        )
    _check_size(manifest, grid)
    return (*grid, *(1,) * manifest.grid_rank)[: manifest.grid_rank]


def common_grid(kernel: str, pieces: Mapping[str, Piece], layouts: Mapping[str, Layout]) -> Grid | None:
    """The grid that all the partitions give; None if there are none."""
    grids = {
        name: tuple(-(-n // size) if size else 1 for n, size in zip(layouts[name].shape, piece, strict=True))
        for name, piece in pieces.items()
    }
    if len(set(map(_trimmed, grids.values()))) > 1:
        found = ", ".join(f"`{name}` gives {grid}" for name, grid in grids.items())
        raise ContractError(
            f"the partitions of `{kernel}` must give the same grid, but {found}; their axes are paired by "
            "position, so pass a permuted view if they are in another order"
        )
    return next(iter(grids.values()), None)


def declared_piece(array: ArrayArgument) -> Piece:
    """With None again for each axis that is held whole."""
    return tuple(None if axis in array.whole_axes else size for axis, size in enumerate(array.piece or ()))


def _partition_grid(manifest: Manifest, layouts: Mapping[str, Layout]) -> Grid | None:
    pieces = {}
    for array in manifest.arguments:
        if not isinstance(array, ArrayArgument) or array.piece is None:
            continue
        pieces[array.name] = declared_piece(array)
        for axis in array.whole_axes:
            extent, most = layouts[array.name].shape[axis], array.piece[axis]
            if most is not None and extent > most:
                raise ContractError(
                    f"`{manifest.name}` was compiled to hold at most {most} elements along axis {axis} of "
                    f"`{array.name}`, which has {extent}"
                )
    return common_grid(manifest.name, pieces, layouts)


def _trimmed(grid: Grid) -> Grid:
    while grid and grid[-1] == 1:
        grid = grid[:-1]
    return grid


def _check_size(manifest: Manifest, grid: Grid) -> None:
    if manifest.track == "tile":
        span = manifest.cluster if manifest.schedule == "spanning" else 1
        if max((math.prod(grid) * span, *grid)) > MAX_GRID[0]:
            raise ContractError(f"the grid {grid} of `{manifest.name}` has over {MAX_GRID[0]} blocks")
        return
    if (*grid, 1)[0] % manifest.cluster:
        raise ContractError(
            f"the grid {grid} of `{manifest.name}` must be whole clusters of {manifest.cluster} along x"
        )
    for axis, size, most in zip("xyz", grid, MAX_GRID, strict=False):
        if size > most:
            raise ContractError(f"the grid {grid} of `{manifest.name}` has over {most} blocks along {axis}")
