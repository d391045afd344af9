"""The GPU generations that kernels compile for."""

from dataclasses import dataclass
from typing import Literal

RESERVED_SHARED_BYTES = 1024
"""The driver takes this much for each block."""


@dataclass(frozen=True)
class Target:
    name: str
    capability: int
    """Ten times the compute capability."""
    ptx_version: int
    shared_bytes: int
    """The most shared memory one block may use."""
    matrix_unit: Literal["mma_sync", "wgmma", "tcgen05"] = "mma_sync"
    """The best that it has. A product that does not suit it takes `mma.sync`."""
    has_multicast: bool = False
    """One TMA load fills the shared memory of several blocks, at full speed."""
    has_register_handover: bool = False
    """`setmaxnreg`, by which a producer gives its registers to the consumers."""
    resident_warps: int = 64
    resident_blocks: int = 32
    """The most that one multiprocessor holds at once."""
    is_opt_in: bool = False
    """Its own instructions have never run on a GPU, so only a user chooses it."""

    @property
    def has_f8(self) -> bool:
        return self.capability >= 89

    @property
    def has_stmatrix(self) -> bool:
        return self.capability >= 90

    @property
    def has_tma(self) -> bool:
        """Bulk tensor copies and reductions, and the mbarriers that loads complete on."""
        return self.capability >= 90

    @property
    def has_clusters(self) -> bool:
        return self.capability >= 90


TARGETS = {
    target.name: target
    for target in (
        Target("sm_80", 80, 80, 163 * 1024),
        Target("sm_86", 86, 80, 99 * 1024, resident_warps=48, resident_blocks=16),
        Target("sm_89", 89, 84, 99 * 1024, resident_warps=48, resident_blocks=24),
        Target("sm_90a", 90, 84, 227 * 1024, "wgmma", has_multicast=True, has_register_handover=True),
        Target("sm_90", 90, 86, 227 * 1024),
        Target("sm_100", 100, 86, 227 * 1024),
        Target("sm_100a", 100, 87, 227 * 1024, "tcgen05", has_register_handover=True, is_opt_in=True),
        Target("sm_120", 120, 87, 99 * 1024, resident_warps=48, resident_blocks=24),
    )
}
"""Of two for one capability, the first is the better."""
DEFAULT_ARCH = "sm_90a"
