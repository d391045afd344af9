"""When allocations are in use, and places for them that keep those apart which are in use at once."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from xdsl.ir import Operation

from tilecc.compiler.analysis.dataflow import all_ops, last_user

Allocation = TypeVar("Allocation", bound=Operation)


def overlap(first: range, second: range) -> bool:
    return first.start < second.stop and second.start < first.stop


def lives(kernel: Operation, allocations: Iterable[Allocation]) -> dict[Allocation, range]:
    """Among the kernel's ops. Each lasts to the end of the loop or branch of its last use."""
    times = {op: time for time, op in enumerate(all_ops(kernel))}

    def life(op: Operation) -> range:
        assert op.parent is not None
        last = last_user(op.parent, op.results) or op
        return range(times[op], max(times[inner] for inner in all_ops(last)) + 1)

    return {op: life(op) for op in allocations}


def first_fit(
    sizes: Mapping[Allocation, int],
    times: Mapping[Allocation, range],
    alignment_of: Callable[[Allocation], int],
) -> dict[Allocation, range]:
    places: dict[Allocation, range] = {}
    # The strictest alignments first, which wastes the least.
    for op in sorted(sizes, key=lambda op: (-alignment_of(op), -sizes[op])):
        start, alignment = 0, alignment_of(op)
        in_use = [place for other, place in places.items() if overlap(times[op], times[other])]
        for taken in sorted(in_use, key=lambda place: place.start):
            if overlap(taken, range(start, start + sizes[op])):
                start = -(-taken.stop // alignment) * alignment
        places[op] = range(start, start + sizes[op])
    return places
