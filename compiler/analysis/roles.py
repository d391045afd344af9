"""Which warps of a block do what, and with how many registers."""

from dataclasses import dataclass

from tilecc.compiler.analysis.mma_layouts import WARP_GROUP
from tilecc.compiler.dialects.layout import WARP_SIZE
from tilecc.core.targets import Target

_REGISTERS_PER_LANE = 512
"""In each quarter of a multiprocessor, which takes every fourth warp."""
_BESIDE_SUMS = 32
LEAST_PRODUCER_REGISTERS = 24


def _even_share(groups: int) -> int:
    """The registers that each thread of so many warp groups starts with."""
    return _REGISTERS_PER_LANE // groups // 8 * 8


def widest_wgmma(consumers: int) -> int:
    """In columns, beside a producer. ptxas fits each instruction's sums and operands to the registers that a
    thread starts with, whatever it is handed later."""
    return 2 * (_even_share(consumers // WARP_GROUP + 1) - _BESIDE_SUMS)


EVEN_REGISTERS = _even_share(3)
"""Of two consumer groups and the producer's."""


@dataclass(frozen=True)
class Roles:
    consumers: int
    """The warps that run the kernel as written."""
    has_producer: bool
    target: Target
    producer_registers: int
    blocks: int = 1
    """How many are to share a multiprocessor."""
    helpers: int = 0
    """The warps that follow the producer: any multiplier, and then any scaler."""

    @property
    def hands_over_registers(self) -> bool:
        """One consumer group has all that it can use, and only a whole group can give its own away."""
        at_start = _even_share(self.consumers // WARP_GROUP + 1)
        has_spare = self.has_producer and self.producer_registers < at_start
        return has_spare and self.target.has_register_handover and self.consumers // WARP_GROUP in (2, 3, 4)

    @property
    def warps(self) -> int:
        return self.consumers + (
            WARP_GROUP if self.hands_over_registers else self.has_producer + self.helpers
        )

    @property
    def threads(self) -> int:
        return self.warps * WARP_SIZE

    @property
    def consumer_registers(self) -> int:
        """A hand-over can only share out what the block started with, or its consumers wait forever."""
        groups = -(-self.warps * self.blocks // WARP_GROUP)
        each = _even_share(groups)
        if self.hands_over_registers:
            each = (groups * each - self.producer_registers) // (groups - 1) // 8 * 8
        return min(each, 255)

    @property
    def kept_registers(self) -> int:
        """By each thread of the producer's group: all that the hand-over leaves."""
        groups = self.warps // WARP_GROUP
        return groups * _even_share(groups) - (groups - 1) * self.consumer_registers
