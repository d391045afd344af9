"""What a benchmark suite is made of, and what measuring it gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Run = Callable[[], object]
Recorder = Callable[[Run, int], Run]
"""Captures so many calls in a CUDA graph, and gives what replays it on the default stream."""


@dataclass(frozen=True)
class Job:
    """One computation and those who contend for it. All write the same output."""

    amount: float
    unit: Literal["TB/s", "TFLOP/s"]
    contenders: Mapping[str, Sequence[Run]]
    """Each has one callable for every config of its sweep, and its best counts. The first is the subject."""
    poison: Run
    error: Callable[[], float]
    """The output's distance from a more precise reference, relative to the reference's norm."""
    tolerance: float
    targets: Mapping[str, float] = field(default_factory=dict)
    """The share of a contender's speed that the subject should reach."""


@dataclass(frozen=True)
class Result:
    job: str
    contender: str
    unit: str
    failure: str = ""
    config: int = 0
    error: float = 0.0
    first_call_seconds: float = 0.0
    launch_seconds: float = 0.0
    seconds: float = 0.0
    """The median in a replayed graph."""
    spread: float = 0.0
    """The interquartile range over the median."""
    rate: float = 0.0
    share: float | None = None
    """The subject's speed over this contender's."""
    target: float | None = None
