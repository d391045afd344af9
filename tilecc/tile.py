"""The tile track: one logical thread for each piece of the output, working on whole tiles."""

from collections.abc import Callable
from typing import Any, overload

from tilecc.core.definition import Options, TileOrder
from tilecc.core.language import tile as _language
from tilecc.core.language.tile import *  # noqa: F403
from tilecc.jit.kernel import Kernel, TileOption, decorator

__all__ = ["kernel"]
__all__ += _language.__all__


@overload
def kernel(function: Callable[..., None], /) -> Kernel: ...
@overload
def kernel(
    *,
    tile: TileOption | None = None,
    warps: int | None = None,
    stages: int | None = None,
    grid_rank: int | None = None,
    max_registers: int | None = None,
    order: TileOrder | None = None,
    cluster: int | None = None,
) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(
    function: Callable[..., None] | None = None,
    /,
    *,
    tile: TileOption | None = None,
    warps: int | None = None,
    stages: int | None = None,
    grid_rank: int | None = None,
    max_registers: int | None = None,
    order: TileOrder | None = None,
    cluster: int | None = None,
) -> Any:
    """Makes a tile kernel of a function.

    `tile` is the shape of a partition's pieces: an int for rank 1, a tuple, or a dict of those by parameter.
    A size of None takes a whole axis. `warps` and `stages` override the compiler's choice.
    A kernel with no partition has a grid of `grid_rank` axes, given as `kernel[grid](...)`.
    `max_registers` is each thread's budget. With a generous one, the assembler keeps more loads in flight.
    `order` is that in which blocks take tiles: "rows", "mirrored", or the height of bands of rows.
    `cluster` is how many blocks share a piece that is too large for one.
    """
    options = Options(
        tile=tile,
        warps=warps,
        stages=stages,
        grid_rank=grid_rank,
        max_registers=max_registers,
        order=order,
        cluster=cluster,
    )
    return decorator("tile", options, function)
