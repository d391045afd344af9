"""What a planned function does while it runs in Python, noted so that it can be repeated without it."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tilecc.runtime.driver import Enqueue


class Ready(NamedTuple):
    enqueue: Enqueue
    parameters: Any = None


class Step(NamedTuple):
    """Work on a GPU, apart from the addresses of its arrays and from its stream."""

    name: str
    ready: Callable[[tuple[int, ...], tuple[Any, ...], int], Ready]
    """Takes the addresses, the scalars and a stream, and finishes the checks."""
    scalars: tuple[Any, ...] = ()
    unchanged: Callable[[], bool] = lambda: True
    """Whether what the kernel captured is still what it was compiled with."""


class Origin:
    """Stands for one array of a planned function, in the records of all its views."""

    def __init__(self) -> None:
        self.views: list[weakref.ref[Any]] = []


@dataclass
class Trace:
    entered: tuple[Any, ...]
    """The streams that were entered before it began."""
    works: list[Any] = field(default_factory=list)
    streams: set[tuple[object, int]] = field(default_factory=set)
    """The GPU and the handle of each that it used."""
    arrays: list[Any] = field(default_factory=list)
    """The function's array arguments, and then what it has allocated."""
    records: list[Any] = field(default_factory=list)
    numbers: dict[object, int] = field(default_factory=dict)
    """Their positions there, by the `origin` that their views carry."""
    obstacle: str = ""
    """Completes "it ...": the first thing that it did which cannot be repeated."""

    def follow(self, array: Any, record: Any) -> Any:
        """Gives a record whose views can be told from all others, even those of the same memory."""
        self.numbers[origin := Origin()] = len(self.arrays)
        self.arrays.append(array)
        self.records.append(replace(record, origin=origin))
        return self.records[-1]


tracing: ContextVar[Trace | None] = ContextVar("tracing", default=None)


@contextmanager
def traced_by(trace: Trace | None) -> Iterator[None]:
    token = tracing.set(trace)
    try:
        yield
    finally:
        tracing.reset(token)


def note_obstacle(action: str) -> None:
    if (trace := tracing.get()) is not None:
        trace.obstacle = trace.obstacle or action
