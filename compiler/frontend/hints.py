"""Advice for a name that users bring from Triton, Numba or NumPy, or look for in the wrong module."""

import math
from difflib import get_close_matches

from tilecc.core.language import common, simt, tile

_INSTEAD = {
    "abs": "abs(x)",
    "associative_scan": "tile.scan",
    "clamp": "min(max(x, low), high)",
    "clip": "min(max(x, low), high)",
    "concatenate": "tile.cat",
    "dot": "tile.mma",
    "expand_dims": "t[:, None]",
    "grid": "simt.index()",
    "gridsize": "simt.grid_size()",
    "matmul": "tile.mma",
    "num_programs": "tile.grid_dim",
    "program_id": "tile.block_idx",
    "round": "round(x)",
    "static_range": "tc.unroll(range(...))",
    "syncthreads": "simt.barrier()",
    "syncwarp": "simt.warp_barrier()",
    "to": "x.astype(dtype)",
    "trans": "t.permute",
    "transpose": "t.permute",
    "zeros_like": "tile.zeros(t.shape, t.dtype)",
}
_DEBUGGERS = ("breakpoint", "set_trace", "device_print", "static_print")


def instead_of(name: str, track: str) -> str:
    """A diagnostic's help, which is empty if nothing comes close."""
    if name in _DEBUGGERS:
        return "use `print(...)`, which shows run-time values and tiles; TILECC_DEVICE=cpu needs no GPU"
    own = simt.__all__ if track == "simt" else ()
    modules = {"math": dir(math), "tile": tile.__all__, "simt": own, "tc": common.__all__}
    spellings = {known: f"{module}.{known}" for module, names in modules.items() for known in names}
    spellings |= _INSTEAD
    closest = get_close_matches(name, spellings, n=1, cutoff=0.8)
    return f"use `{spellings[closest[0]]}`" if closest else ""
