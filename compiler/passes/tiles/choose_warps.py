"""Gives a tile kernel its warps, unless it names them: enough for its loads, and to hold its live tiles.

A tile that is too large for one block is spread over the warps of a cluster.

1. A kernel is refused if its warps are no power of two up to 32, or its blocks none up to 8.
2. It is refused if a thread's share of a tile is too large.
3. A piece spans blocks only if the target has clusters and the kernel is a tile kernel with no product.
"""

from dataclasses import dataclass
from math import prod

from tilecc.compiler.analysis.accesses import lanes_of
from tilecc.compiler.analysis.dataflow import find, holds
from tilecc.compiler.analysis.mma_layouts import WGMMA_ROWS
from tilecc.compiler.analysis.pressure import live_words
from tilecc.compiler.dialects import tc, tile
from tilecc.compiler.dialects.attributes import Int
from tilecc.compiler.dialects.layout import WARP_SIZE, log2
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.dialects.types import dtype_of, is_tile, shape_of, size_of
from tilecc.compiler.passes.base import TilePass, note_slow_path
from tilecc.core.errors import reject
from tilecc.core.language.common import next_power_of_2
from tilecc.core.limits import VECTOR_BYTES

WARP_COUNTS = (1, 2, 4, 8, 16, 32)
SPANS = (1, 2, 4, 8)
SPANNING_WARPS = 16
MOST_ELEMENTS_IN_A_BLOCK = 1 << 16
LOADED_BYTES_PER_THREAD = 32
MOST_ELEMENTS_PER_THREAD = 64
MOST_ACCUMULATORS_PER_THREAD = 128
THREAD_ELEMENT_LIMIT = 1024
"""Beyond this, unrolling a thread's share takes the compiler too long."""
LIVE_REGISTERS = 96
"""What leaves room for several blocks on a multiprocessor."""
LIVE_REGISTERS_WITH_TALL_PRODUCTS = 128
LIVE_REGISTERS_WITH_PRODUCTS = 208
ALL_REGISTERS_WARPS = 8
"""These can use a multiprocessor's whole register file, so more would hold no more."""


@dataclass(frozen=True)
class ChooseWarps(TilePass):
    name = "choose-warps"
    spans_unasked: bool = True
    """Each block of a cluster gets a whole copy of what is exchanged, in words, which may not fit."""

    def run(self, kernel: tc.KernelOp) -> None:
        span = _span(kernel)
        if span > 1 and not (kernel.settings.span or self.spans_unasked):
            note_slow_path(kernel, "each piece stays in one block", "a cluster would need more shared memory")
            span = 1
        chosen = SPANNING_WARPS if span > 1 else max(_for_throughput(kernel), _for_registers(kernel))
        warps = kernel.settings.warps or chosen
        if warps not in WARP_COUNTS:
            raise reject("E0801", f"`warps` must be one of {WARP_COUNTS}, not {warps}", span_of(kernel))
        if (share := _largest_tile(kernel) // (span * warps * WARP_SIZE)) > THREAD_ELEMENT_LIMIT:
            message = (
                f"each thread would hold {share} elements of one tile; the limit is {THREAD_ELEMENT_LIMIT}"
            )
            raise reject("E0801", message, span_of(kernel), help="use more warps or a smaller tile")
        kernel.update(warps=warps, span=span if span > 1 or kernel.settings.span else None)


def _span(kernel: tc.KernelOp) -> int:
    largest = max([_largest_tile(kernel), *(_whole_size(op) for op in find(kernel, tc.AccessOp))])
    if kernel.settings.track == "simt":
        return 1
    span = kernel.settings.span or (SPANS[-1] if largest > MOST_ELEMENTS_IN_A_BLOCK else 1)
    if span not in SPANS:
        raise reject("E0801", f"`cluster` must be one of {SPANS}, not {span}", span_of(kernel))
    if span > 1 and (not kernel.target.has_clusters or holds(kernel, tile.MmaOp)):
        why = "it has a product" if kernel.target.has_clusters else "the target has no clusters"
        note_slow_path(kernel, "each piece stays in one block", why)
        return 1
    return span


def _largest_tile(kernel: tc.KernelOp) -> int:
    return max((size_of(value) for op in kernel.walk() for value in op.results if is_tile(value)), default=1)


def _for_throughput(kernel: tc.KernelOp) -> int:
    if products := find(kernel, tile.MmaOp):
        largest = max(size_of(op.result) for op in products)
        return 4 if largest < 128 * 128 else max(8, largest // (WARP_SIZE * MOST_ACCUMULATORS_PER_THREAD))
    accesses = find(kernel, tc.AccessOp)
    # Each thread pays for a reduction's shuffles whatever its share, so larger shares pay off.
    share = LOADED_BYTES_PER_THREAD * (2 if holds(kernel, tile.Combination) else 1)
    threads = max((_threads_to_move(op, share) for op in accesses), default=1)
    largest = max([_largest_tile(kernel), *(next_power_of_2(_whole_size(op)) for op in accesses)])
    for_bandwidth = min(max(threads // WARP_SIZE, 1), 8)
    return min(max(for_bandwidth, largest // (WARP_SIZE * MOST_ELEMENTS_PER_THREAD)), WARP_COUNTS[-1])


def _whole_size(op: tc.AccessOp) -> int:
    """With the other parts of a tile that `split-tiles` has cut."""
    whole = op.attributes.get("whole")
    return whole.data if isinstance(whole, Int) else prod(lanes_of(op))


def _threads_to_move(op: tc.AccessOp, share: int) -> int:
    """Each still gets a whole vector of each part."""
    itemsize = dtype_of(op.array).itemsize
    return min((itemsize << log2(_whole_size(op))) // share, prod(lanes_of(op)) * itemsize // VECTOR_BYTES)


def _for_registers(kernel: tc.KernelOp) -> int:
    words = live_words(list(kernel.body.block.ops))
    each = LIVE_REGISTERS
    if products := find(kernel, tile.MmaOp):
        # Two warp groups share rows at no cost, but columns only by exchanging what they reduce.
        is_tall = all(shape_of(op.result)[-2] >= 2 * WGMMA_ROWS for op in products)
        each = LIVE_REGISTERS_WITH_TALL_PRODUCTS if is_tall else LIVE_REGISTERS_WITH_PRODUCTS
    return next(n for n in WARP_COUNTS if words <= n * WARP_SIZE * each or n == ALL_REGISTERS_WARPS)
