"""The SIMT track: one body for each hardware thread."""

from typing import Any

from tilecc.core.dtypes import DType
from tilecc.core.language.arrays import Atomic, Shape
from tilecc.core.language.stubs import Axes, Register, kernel_only

__all__ = [
    "address", "all", "any", "atomic", "ballot", "barrier", "block_dim", "block_idx", "block_max",
    "block_min", "block_scan", "block_sum", "cluster_barrier", "cluster_rank", "grid_barrier", "grid_dim",
    "grid_size", "index", "lane_idx", "local", "match_any", "ptx", "shared", "shuffle", "shuffle_down",
    "shuffle_up", "shuffle_xor", "thread_idx", "warp_barrier", "warp_idx", "warp_max", "warp_min", "warp_sum",
]  # fmt: skip

thread_idx = Axes("simt", "thread_idx")
"""This thread's position in its block."""
block_idx = Axes("simt", "block_idx")
"""This block's position in the grid."""
block_dim = Axes("simt", "block_dim")
"""The number of threads along each axis of a block: a constant."""
grid_dim = Axes("simt", "grid_dim")
"""The number of blocks along each axis of the grid."""
lane_idx: Any = Register("simt", "lane_idx")
"""This thread's position in its warp, from 0 to 31."""
warp_idx: Any = Register("simt", "warp_idx")
"""This warp's position in its block."""
cluster_rank: Any = Register("simt", "cluster_rank")
"""This block's position in its cluster."""


def index() -> Any:
    """This thread's index in the whole grid: an int, `(x, y)` or `(x, y, z)`, as `block` is."""
    raise kernel_only("simt.index")


def grid_size() -> Any:
    """The number of threads in the whole grid, in the form of `index()`."""
    raise kernel_only("simt.grid_size")


def shared(shape: Shape, dtype: DType) -> Any:
    """An array that the threads of a block share. Its accesses are proved free of races.

    Its sizes may follow from extents and scalar parameters. Each launch then checks that it fits.
    """
    raise kernel_only("simt.shared")


def local(shape: Shape, dtype: DType) -> Any:
    """An array of this thread's own, held in registers if every index is a constant."""
    raise kernel_only("simt.local")


def atomic(array: Any) -> Atomic:
    """The `Atomic` view of a shared array or a `DisjointSlice`."""
    raise kernel_only("simt.atomic")


def barrier() -> None:
    """Waits for the whole block, and orders its accesses. Every thread must reach it."""
    raise kernel_only("simt.barrier")


def cluster_barrier() -> None:
    """Waits for the whole cluster, and orders its accesses. Every thread must reach it."""
    raise kernel_only("simt.cluster_barrier")


def grid_barrier() -> None:
    """Waits for the whole grid, and orders its accesses. The grid may be at most `kernel.max_grid(...)`."""
    raise kernel_only("simt.grid_barrier")


def warp_barrier(width: int = 32) -> None:
    """Waits for the group, and orders its accesses.

    Here and below, the group is the warp or an aligned `width` of its lanes, and all of it must get there.
    """
    raise kernel_only("simt.warp_barrier")


def shuffle(value: Any, lane: Any, width: int = 32) -> Any:
    """The value that the group's lane `lane % width` holds."""
    raise kernel_only("simt.shuffle")


def shuffle_xor(value: Any, mask: Any, width: int = 32) -> Any:
    """The value of lane `lane_idx ^ mask`, or this lane's own if the group has none."""
    raise kernel_only("simt.shuffle_xor")


def shuffle_up(value: Any, delta: Any, width: int = 32) -> Any:
    """The value of lane `lane_idx - delta`, or this lane's own if the group has none."""
    raise kernel_only("simt.shuffle_up")


def shuffle_down(value: Any, delta: Any, width: int = 32) -> Any:
    """The value of lane `lane_idx + delta`, or this lane's own if the group has none."""
    raise kernel_only("simt.shuffle_down")


def ballot(condition: Any, width: int = 32) -> Any:
    """A u32 with one bit for each lane of the group in which the condition holds, its first lane lowest."""
    raise kernel_only("simt.ballot")


def match_any(value: Any, width: int = 32) -> Any:
    """The ballot of the lanes whose value has the same bits as this one's."""
    raise kernel_only("simt.match_any")


def any(condition: Any, width: int = 32) -> Any:
    """Whether the condition holds in some lane of the group."""
    raise kernel_only("simt.any")


def all(condition: Any, width: int = 32) -> Any:
    """Whether the condition holds in every lane of the group."""
    raise kernel_only("simt.all")


def warp_sum(value: Any, width: int = 32) -> Any:
    """The sum over the group, for each of its lanes."""
    raise kernel_only("simt.warp_sum")


def warp_max(value: Any, width: int = 32) -> Any:
    """The maximum over the group, for each of its lanes."""
    raise kernel_only("simt.warp_max")


def warp_min(value: Any, width: int = 32) -> Any:
    """The minimum over the group, for each of its lanes."""
    raise kernel_only("simt.warp_min")


def block_sum(value: Any) -> Any:
    """The sum over the block, for every thread. All must reach it."""
    raise kernel_only("simt.block_sum")


def block_max(value: Any) -> Any:
    """The maximum over the block, for every thread. All must reach it."""
    raise kernel_only("simt.block_max")


def block_min(value: Any) -> Any:
    """The minimum over the block, for every thread. All must reach it."""
    raise kernel_only("simt.block_min")


def block_scan(value: Any, exclusive: bool = False) -> Any:
    """The running sum over the block, in thread order. Every thread must reach it."""
    raise kernel_only("simt.block_scan")


def address(array: Any, index: Any = None) -> Any:
    """For `simt.ptx`, inside `tc.unsafe` only: where an element lies, by default the first, unchecked.

    It is a u64 in the global state space, or a u32 in the shared or, for another block's, the cluster's.
    """
    raise kernel_only("simt.address")


def ptx(assembly: str, *inputs: Any, returns: DType | tuple[DType, ...] | None = None) -> Any:
    """Inline PTX, inside `tc.unsafe` only. `$0`, `$1`, ... name the results and then the inputs."""
    raise kernel_only("simt.ptx")
