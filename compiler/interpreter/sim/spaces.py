"""Memory as bytes: a global array, or all the shared or local memory of a batch."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tilecc.compiler.interpreter.sim.shadow import Shadow
from tilecc.core.elementwise import Values

SHARED_BASE = 1024
"""Where a block's memory starts in the shared window. Not zero, so that a forgotten base shows."""


class Space:
    """Accesses are tracked in cells of `cell` bytes."""

    def __init__(self, data: Values, cell: int, is_tracked: bool, is_scratch: bool) -> None:
        self.data, self.cell = data, cell
        cells = -(-len(data) // cell)
        self.shadow = Shadow(cells) if is_tracked else None
        self.written = np.zeros(cells, bool) if is_scratch else None
        self.reserved: Values | None = None
        """The cells that hold mbarriers."""
        self.messages: dict[int, Any] = {}
        """What has been released at each address."""

    def items(self, dtype: Any) -> Values:
        """A view with an item at every byte address."""
        count = max(len(self.data) - np.dtype(dtype).itemsize + 1, 0)
        return np.ndarray((count,), dtype, self.data, strides=(1,))

    def load(self, addresses: Values, size: int, dtype: Any) -> Values:
        """`size` bytes at each address, along a new last axis."""
        found: Values = self.items(_opaque(size))[addresses.ravel()].view(dtype)
        return found.reshape(*addresses.shape, size // found.itemsize)

    def store(self, addresses: Values, size: int, values: Values) -> None:
        self.items(_opaque(size))[addresses.ravel()] = (
            np.ascontiguousarray(values).ravel().view(_opaque(size))
        )

    def cells(self, addresses: Values, size: int) -> Values:
        first = addresses // self.cell
        return first if size <= self.cell else (first[:, None] + np.arange(size // self.cell)).ravel()


def _opaque(size: int) -> str:
    return f"u{size}" if size <= 8 else f"V{size}"


@dataclass
class Region:
    """An array's place in a space. Offsets count in bytes from its first element."""

    name: str
    space: Space
    origins: Values | int
    """The first element's address: one, or one for each lane."""
    low: int
    high: int
    pointer: int
    """The first element's address on the hardware, for alignment."""
    itemsize: int
    elements: Values | None = None
    """Which cells belong to the array, where it has gaps."""
    is_collective: bool = False
    """It is a block collective's own array."""
    is_tensor_memory: bool = False
    hosts: Values | None = None
    """Of a peer: for each lane, the first of the block that it means."""

    def addresses(self, lanes: Values, offsets: Values) -> Values:
        lanes = lanes if self.hosts is None else self.hosts[lanes]
        return offsets + (self.origins if isinstance(self.origins, int) else self.origins[lanes])


def global_region(name: str, array: Values, is_tracked: bool) -> Region:
    size, pointer = array.itemsize, array.ctypes.data
    if not array.size:
        nothing = Space(np.zeros(0, np.uint8), size, is_tracked=False, is_scratch=False)
        return Region(name, nothing, 0, 0, 0, pointer, size)
    reaches = [(extent - 1) * stride for extent, stride in zip(array.shape, array.strides, strict=True)]
    low, high = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches) + size
    # The bytes start at the element with the lowest address, which a negative stride puts last.
    corner = array[(*(slice(-1, None) if reach < 0 else slice(1) for reach in reaches), None)]
    data = as_strided(corner.view(f"u{size}").reshape(1).view(np.uint8), (high - low,), (1,))
    region = Region(name, Space(data, size, is_tracked, is_scratch=False), -low, low, high, pointer, size)
    if not (array.flags.c_contiguous or array.flags.f_contiguous):
        region.elements = np.zeros((high - low) // size, bool)
        shape = [extent if reach else 1 for extent, reach in zip(array.shape, reaches, strict=True)]
        as_strided(region.elements, shape, [abs(stride) // size for stride in array.strides])[...] = True
    return region


def swizzled(addresses: Values, width: int) -> Values:
    """The 16-byte chunks of each `width` bytes trade places, by the address bits from 7 up."""
    row = (addresses >> 7) & max(width // 16 - 1, 0)
    return np.asarray(addresses ^ (row << 4))
