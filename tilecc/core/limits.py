"""Bounds that every launch enforces and every compile may rely on."""

MAX_ELEMENTS = 1 << 40
"""No extent, element count or distance between two elements of an array is larger."""

COMPACT_LIMIT = 1 << 30
"""In a compact launch, no extent, stride or element offset, and no thread count along a grid axis of a
SIMT kernel, is larger in magnitude. That lets index arithmetic run in 32 bits."""

MAX_GRID = (2**31 - 1, 65535, 65535)
"""Blocks along x, y and z. A tile kernel may have `MAX_GRID[0]` blocks in all, along any axes."""

MAX_TMA_EXTENT = 2**31 - 2**17
"""No extent of an array with a tensor map is larger, so a tile's coordinates fit 32 bits."""

MAX_PARAMETER_BYTES = 32764

VECTOR_BYTES = 16
MAX_TILE_ELEMENTS = 1 << 18
