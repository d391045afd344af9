"""The nested sets of threads that can act together."""

from enum import IntEnum

WIDTHS = (2, 4, 8, 16, 32)
"""Of a group of lanes."""


class Scope(IntEnum):
    """Each lies within every lesser one. Inside a block, they are aligned runs of threads."""

    GRID = 0
    CLUSTER = 1
    BLOCK = 2
    WARP_GROUP = 3
    WARP = 5
    LANES_16 = 6
    LANES_8 = 7
    LANES_4 = 8
    LANES_2 = 9
    THREAD = 10

    @staticmethod
    def of_width(width: int) -> "Scope":
        return Scope(Scope.THREAD + 1 - width.bit_length())

    @property
    def width(self) -> int:
        """The threads of one that is smaller than a block."""
        assert self > Scope.BLOCK
        return 1 << Scope.THREAD - self

    @property
    def noun(self) -> str:
        is_lane_group = Scope.WARP < self < Scope.THREAD
        return f"group of {self.width} lanes" if is_lane_group else self.name.lower().replace("_", " ")
