"""Gives each ring `stages` slots or, by default, as many as help and fit.

1. The rings leave room for everything else in shared memory, but each has at least one slot.
2. `stages` that do not fit are refused.
3. A TMA fetch takes over an earlier one's ring only if their buffers are alike and that one's has had its
   last use. As a ring of its own runs further ahead, they must be in different loops, or memory be short.
"""

from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.dataflow import find, holds, in_loop, users_of
from tilecc.compiler.analysis.footprint import (
    cycles,
    last_reader,
    readers,
    rings,
    room_for_rings,
    stage_bytes,
)
from tilecc.compiler.analysis.mma_layouts import WARP_GROUP, is_async, uses_tensor_memory
from tilecc.compiler.analysis.pressure import fits_registers
from tilecc.compiler.dialects import staging, tc, tile
from tilecc.compiler.dialects.attributes import Int
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.passes.base import TilePass
from tilecc.compiler.passes.pipelining.products import SLOTS_TO_CARRY
from tilecc.core.errors import reject
from tilecc.core.targets import RESERVED_SHARED_BYTES

MOST_BLOCKS = 3
TMA_SLOTS = 8
CP_ASYNC_SLOTS = 3
"""Two copies in flight hide the latency. `wgmma` holds one slot more, as it reads on after it is issued."""
SATURATING_BYTES = 32 << 10
"""In flight for each multiprocessor: its share of the bandwidth, times the latency."""


class SizeRings(TilePass):
    name = "size-rings"

    def run(self, kernel: tc.KernelOp) -> None:
        _share_rings(kernel)
        sizes = {ring: stage_bytes(kernel, ring) for ring in rings(kernel)}
        if not sizes:
            return
        cycling = [ring for ring in sizes if cycles(ring)] or list(sizes)
        per_stage = sum(sizes[ring] for ring in cycling)
        room = room_for_rings(kernel) - sum(sizes.values()) + per_stage
        if (blocks := _resident_blocks(kernel, room, per_stage)) > 1:
            kernel.update(min_blocks=blocks)
            room -= _left_to_others(kernel, blocks)
        # A second slot lets the next piece's load start during this one, which beats a spare stage.
        most = min(room // per_stage, _useful_slots(kernel, cycling))
        beside_seconds = (room - sum(sizes.values()) + per_stage) // per_stage
        needed = max(most - _spare_stages(kernel), _needed_slots(kernel), *map(_slots_to_rotate, cycling))
        enough = beside_seconds if beside_seconds >= needed else most
        stages = kernel.settings.stages or max(min(most, enough), 1)
        if kernel.settings.stages and stages * per_stage > room:
            message = f"{stages} stages of {per_stage} bytes do not fit the {room} left in shared memory"
            raise reject("E0801", message, span_of(cycling[0]), help="use fewer stages or smaller tiles")
        room -= stages * per_stage
        for ring, size in sizes.items():
            slots = stages if ring in cycling else 2 if size <= room else 1
            room -= 0 if ring in cycling else (slots - 1) * size
            ring.slots = Int(slots)


def _resident_blocks(kernel: tc.KernelOp, room: int, per_stage: int) -> int:
    """A lone warp group leaves its multiprocessor idle at every wait, so other blocks beat deeper rings."""
    if kernel.consumers > WARP_GROUP or not rings(kernel, "tma") or uses_tensor_memory(kernel):
        return 1
    slots = kernel.settings.stages or _needed_slots(kernel)
    fitting = (
        blocks
        for blocks in range(MOST_BLOCKS, 1, -1)
        if slots * per_stage <= room - _left_to_others(kernel, blocks) and fits_registers(kernel, blocks)
    )
    return next(fitting, 1)


def _spare_stages(kernel: tc.KernelOp) -> int:
    """None where the producer holds the bounds of slices: one more cursor may make it spill."""
    return 0 if any(fetch.stops for fetch in find(kernel, staging.FetchOp)) else 1


def _needed_slots(kernel: tc.KernelOp) -> int:
    """A single product, in however many parts, stays in flight, and holds a slot more."""
    return 2 if len({op.a for op in find(kernel, tile.MmaOp)}) > 1 else 4


def _slots_to_rotate(ring: staging.RingOp) -> int:
    """For its product to fall a stage behind. Each fetch into it needs slots of its own."""
    fetches = users_of(ring.result, staging.FetchOp)
    products = [{op.a for op in readers(fetch.result) if isinstance(op, tile.MmaOp)} for fetch in fetches]
    return sum(SLOTS_TO_CARRY if len(each) > 1 else 2 for each in products)


def _left_to_others(kernel: tc.KernelOp, blocks: int) -> int:
    whole = kernel.target.shared_bytes + RESERVED_SHARED_BYTES
    return whole - whole // blocks


def _useful_slots(kernel: tc.KernelOp, cycling: list[staging.RingOp]) -> int:
    if all(ring.engine.data == "tma" for ring in cycling):
        return TMA_SLOTS
    if _saturates_memory(kernel, cycling):
        return CP_ASYNC_SLOTS - 1
    return CP_ASYNC_SLOTS + any(is_async(op) for op in find(kernel, tile.MmaOp))


def _saturates_memory(kernel: tc.KernelOp, cycling: list[staging.RingOp]) -> bool:
    """With one copy in flight in each of two blocks. Reads beyond that only hold up a loop's own stores."""
    stores = any(map(in_loop, find(kernel, tile.StoreOp)))
    is_wide = sum(ring.slot_bytes for ring in cycling) >= SATURATING_BYTES // 2
    return stores and is_wide and not holds(kernel, tile.MmaOp) and fits_registers(kernel, 2)


def _share_rings(kernel: tc.KernelOp) -> None:
    times = {op: time for time, op in enumerate(kernel.walk())}
    fetches = [op for op in find(kernel, staging.FetchOp) if staging.ring_of(op.ring).engine.data == "tma"]
    is_short = 2 * sum(staging.ring_of(op.ring).slot_bytes for op in fetches) > kernel.target.shared_bytes
    latest: dict[staging.RingOp, staging.FetchOp] = {}

    def can_follow(earlier: staging.FetchOp, fetch: staging.FetchOp) -> bool:
        rings = [staging.ring_of(op.ring) for op in (earlier, fetch)]
        is_alike = earlier.ring.type == fetch.ring.type and rings[0].properties == rings[1].properties
        is_free = max(times[inner] for inner in last_reader(earlier.result).walk()) < times[fetch]
        return is_alike and is_free and (is_short or not (earlier.parent is fetch.parent and in_loop(fetch)))

    for fetch in fetches:
        own = staging.ring_of(fetch.ring)
        ring = next((ring for ring, earlier in latest.items() if can_follow(earlier, fetch)), own)
        if ring is not own:
            Rewriter.replace_op(own, [], [ring.result])
        latest[ring] = fetch
