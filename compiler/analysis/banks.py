"""Plans a layout conversion through shared memory: few, wide accesses, spread over the banks."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from tilecc.compiler.analysis.boxes import LINE_BYTES
from tilecc.compiler.dialects.layout import Layout, combinations, log2
from tilecc.core.limits import VECTOR_BYTES

BANK_BYTES = 4
SCRATCH_BYTES = 16 * 1024
"""A larger conversion goes in rounds, where both layouts allow it."""

Addresses = Mapping[int, int]
"""What each base XORs into a byte offset."""


def vector_bases(layout: Layout, addresses: Addresses, itemsize: int) -> list[int]:
    """The register bases that one aligned access can cover."""
    found: list[int] = []
    while (step := itemsize << len(found)) < VECTOR_BYTES:
        touching = [base for base in layout.registers + layout.threads if addresses.get(base, 0) & step]
        if len(touching) != 1 or touching[0] not in layout.registers or addresses[touching[0]] != step:
            break
        found.append(touching[0])
    return found


def _lanes_at_once(layout: Layout, access_bytes: int) -> Sequence[int]:
    return layout.lanes[: log2(LINE_BYTES // max(access_bytes, BANK_BYTES))]


def _wavefronts(layout: Layout, addresses: Addresses, itemsize: int) -> int:
    """The passes over the banks that one warp needs for all its registers."""
    vector = vector_bases(layout, addresses, itemsize)
    lanes = _lanes_at_once(layout, itemsize << len(vector))
    words = {offset // BANK_BYTES for offset in combinations(addresses.get(base, 0) for base in lanes)}
    conflicts = len(words) // len({word % (LINE_BYTES // BANK_BYTES) for word in words})
    return (layout.size >> len(vector)) * conflicts << len(layout.lanes) - len(lanes)


def _arrange(first: Layout, second: Layout, vector: Sequence[int], itemsize: int) -> dict[int, int]:
    """Dense for `first`, with the rows that `second` visits at once XORed into banks that it leaves idle."""
    order = list(dict.fromkeys(filter(None, [*vector, *first.lanes, *first.registers, *first.warps])))
    addresses = {base: itemsize << position for position, base in enumerate(order)}
    lanes = _lanes_at_once(second, itemsize << len(vector_bases(second, addresses, itemsize)))
    lowest = max(itemsize << len(vector), BANK_BYTES)
    idle = [at for base, at in addresses.items() if lowest <= at < LINE_BYTES and base not in lanes]
    for base, bank in zip(
        [base for base in lanes if addresses.get(base, 0) >= LINE_BYTES], idle, strict=False
    ):
        addresses[base] ^= bank
    return addresses


def _candidates(source: Layout, target: Layout, itemsize: int) -> Iterator[dict[int, int]]:
    for first, second in ((source, target), (target, source)):
        shared_first = sorted(first.registers, key=lambda base: base not in second.registers)
        for count in reversed(range(min(log2(VECTOR_BYTES // itemsize), len(shared_first)) + 1)):
            yield _arrange(first, second, shared_first[:count], itemsize)


class Exchange(NamedTuple):
    rounds: tuple[int, ...]
    """Register bases of both layouts; each of their combinations goes through the buffer on its own."""
    addresses: Addresses
    size: int


@cache
def plan_exchange(source: Layout, target: Layout, itemsize: int) -> Exchange:
    size = itemsize << sum(map(bool, source.registers + source.threads))
    common = sorted(set(source.registers) & set(target.registers), reverse=True)
    rounds = common[: max(log2(size // SCRATCH_BYTES), 0)]
    source, target = source.without(*rounds), target.without(*rounds)
    addresses = min(
        _candidates(source, target, itemsize),
        key=lambda found: _wavefronts(source, found, itemsize) + _wavefronts(target, found, itemsize),
    )
    return Exchange(tuple(rounds), addresses, size >> len(rounds))


def is_rename(source: Layout, target: Layout) -> bool:
    return source.threads == target.threads


def is_shuffle(source: Layout, target: Layout) -> bool:
    return source.warps == target.warps and set(source.registers) == set(target.registers)


def scratch_bytes(source: Layout, target: Layout, itemsize: int) -> int:
    if is_rename(source, target) or is_shuffle(source, target):
        return 0
    return plan_exchange(source, target, itemsize).size
