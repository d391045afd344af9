"""The language's library, one module for each family of functions."""

from tilecc.compiler.frontend.intrinsics import (
    accesses,
    contracts,
    maths,
    printing,
    python,
    random,
    reductions,
    threads,
    tiles,
)

__all__ = ["accesses", "contracts", "maths", "printing", "python", "random", "reductions", "threads", "tiles"]
