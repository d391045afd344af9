"""A launch that has passed every check."""

from collections.abc import Callable
from typing import NamedTuple

from tilecc.jit.requests import Request
from tilecc.runtime.programs import Plan
from tilecc.runtime.work import Work


class Bound(NamedTuple):
    request: Request
    plan: Plan
    unchanged: Callable[[], bool]
    """Whether what the kernel captured is still what it was compiled with."""
    work: Work
    is_direct: bool
    """It runs on a GPU, on the arrays where they lie and their framework's stream, and the same layouts,
    grid and constants would lead to the same plan again."""
