"""The language's library, one module for each family of functions."""

from tilecc.compiler.frontend.intrinsics import (
    accesses,
    contracts,
    maths,
    packing,
    printing,
    python,
    random,
    reductions,
    scratch,
    sorting,
    threads,
    tiles,
)

__all__ = [
    "accesses", "contracts", "maths", "packing", "printing", "python", "random", "reductions", "scratch",
    "sorting",
    "threads", "tiles",
]  # fmt: skip
