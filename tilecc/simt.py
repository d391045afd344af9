"""The SIMT track: one body for each hardware thread, with shared memory and barriers."""

from collections.abc import Callable
from typing import Any, overload

from tilecc.core.definition import Options
from tilecc.core.language import simt as _language
from tilecc.core.language.simt import *  # noqa: F403
from tilecc.jit.kernel import Kernel, decorator

__all__ = ["kernel"]
__all__ += _language.__all__


@overload
def kernel(function: Callable[..., None], /) -> Kernel: ...
@overload
def kernel(
    *,
    block: int | tuple[int, ...] | str = 256,
    grid_rank: int | None = None,
    domain: str | None = None,
    min_arch: str | None = None,
    max_registers: int | None = None,
    cluster: int | None = None,
    stages: int | None = None,
) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(
    function: Callable[..., None] | None = None,
    /,
    *,
    block: int | tuple[int, ...] | str = 256,
    grid_rank: int | None = None,
    domain: str | None = None,
    min_arch: str | None = None,
    max_registers: int | None = None,
    cluster: int | None = None,
    stages: int | None = None,
) -> Any:
    """Makes a SIMT kernel of a function.

    `block` is the threads of a block: an int, `(x, y, z)`, or the name of a `Const` parameter. A grid has at
    most `grid_rank` axes, by default as many as `block`. `domain` names an array that the grid covers when
    a call gives none, with x along its last axis. `cluster` joins so many blocks along x, up to 8.
    `stages` is how far ahead loops fetch their tiles.
    """
    options = Options(
        block=block,
        grid_rank=grid_rank,
        domain=domain,
        min_arch=min_arch,
        max_registers=max_registers,
        cluster=cluster,
        stages=stages,
    )
    return decorator("simt", options, function)
