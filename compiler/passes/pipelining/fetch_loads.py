"""Hands loads to a copy engine: each becomes a fetch into a ring of shared memory, and a read from there.

1. Only a `Tensor` is fetched, as nothing writes it, and only in aligned runs of 16 bytes, by one block.
2. TMA takes a box that it can clip as the mask does (`analysis/clipping.py`), in a kernel that uses the
   target's best matrix unit, if a producer warp fits the block and can tell where and whether it is loaded.
3. `cp.async` takes a box or a gather whose mask is constant over each run, in a `for` that runs every
   iteration to its end, if its position and mask can be computed some iterations early.
4. An engine pads with zeros, so any other padding is selected after the read.
5. A load that gives another its position stays in registers, where `schedule-loops` issues it earlier still.
6. TMA rounds to tf32 only what nothing but tf32 products take.
7. Strips share a ring only if nothing about its load depends on the strip.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.box_indices import IndexedBox
from tilecc.compiler.analysis.boxes import LINE_BYTES, inside_axes, mask_width, vector_width
from tilecc.compiler.analysis.clipping import Clipping
from tilecc.compiler.analysis.dataflow import Slice, find, holds, in_loop
from tilecc.compiler.analysis.facts.fixpoint import Facts
from tilecc.compiler.analysis.lookahead import (
    Load,
    is_tensor_load,
    iteration_slice,
    lookahead_obstacle,
    loop_obstacle,
    producer_obstacle,
)
from tilecc.compiler.analysis.mma_layouts import is_async, unit_of
from tilecc.compiler.analysis.operands import Origin, has_descriptor, products_taking, users_through_views
from tilecc.compiler.analysis.pressure import leaves_room_for_a_producer
from tilecc.compiler.dialects import staging, tc, tile
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.dialects.layout import WARP_SIZE
from tilecc.compiler.dialects.types import array_of, bytes_of, is_tile, shape_of
from tilecc.compiler.passes.base import TilePass, note_slow_path
from tilecc.core.limits import VECTOR_BYTES

BYTES_IN_FLIGHT = 128
"""For each thread. A loop that asks for this much at once, and only accumulates, hides the latency."""


@dataclass(frozen=True)
class FetchLoads(TilePass):
    name = "fetch-loads"
    fetched: str = "all"
    """Or only the plainest `operands` of products, or `none`, where shared memory is short."""
    uses_tma: bool = True

    def run(self, kernel: tc.KernelOp) -> None:
        loads = [op for op in kernel.walk() if isinstance(op, Load) and is_tile(op.result)]
        loads = [op for op in loads if array_of(op.array).is_global]
        steering = _steering(loads)
        # The operands of products have the first claim on shared memory.
        loads.sort(key=lambda load: not products_taking(load.result))
        taken: dict[Operation | None, int] = {}
        # Decided before anything changes, as the tests look at the loads around them.
        engines, clippings = {}, _clippings(kernel, loads) if self._takes_a_producer(kernel) else {}
        for load in (load for load in loads if load not in steering and _gains(kernel, load)):
            engine = _engine(kernel, load, clippings.get(load))
            total = taken.get(load.parent_op(), 0) + bytes_of(load.result)
            is_operand = engine == "tma" and products_taking(load.result)
            if (
                engine
                and self._may_spend_on(load, engine)
                and (is_operand or total <= kernel.target.shared_bytes // 2)
            ):
                taken[load.parent_op()], engines[load] = total, engine
            elif engine:
                _note(load, "the kernel has no shared memory left for it")
        for load, engine in engines.items():
            _fetch(kernel, load, engine, clippings.get(load))

    def _takes_a_producer(self, kernel: tc.KernelOp) -> bool:
        target, units = kernel.target, set(map(unit_of, find(kernel, tile.MmaOp)))
        if not target.has_tma or target.matrix_unit not in units or kernel.has_spare_warps:
            return False
        if not self.uses_tma:
            why = "the kernel does not fit shared memory with it"
        elif target.matrix_unit == "mma_sync" and not leaves_room_for_a_producer(kernel):
            why = "a producer warp would leave the others too few registers"
        else:
            return True
        note_slow_path(kernel, "no load uses TMA", why)
        return False

    def _may_spend_on(self, load: Load, engine: str) -> bool:
        return self.fetched == "all" or (self.fetched == "operands" and _is_plain_operand(load, engine))


def _clippings(kernel: tc.KernelOp, loads: list[Load]) -> Mapping[Load, Clipping]:
    facts, boxes = cache(partial(Facts, kernel)), (load for load in loads if isinstance(load, tile.LoadOp))
    return {
        load: Clipping.of(
            IndexedBox.of_box(load.array, load.indices, shape_of(load.result)),
            load.mask,
            facts,
            kernel.settings,
        )
        for load in boxes
    }


def _is_plain_operand(load: Load, engine: str) -> bool:
    """Whether products take a box just as it lies, from a place that follows from a rising counter."""
    products, loop = products_taking(load.result), load.parent_op()
    if (
        not products
        or not isinstance(load, tile.LoadOp)
        or (load.mask is not None and engine != "tma")
        or not _pads_with_zero(load)
    ):
        return False
    if any(op.precision or (is_async(op) and not _takes_as_it_is(op, at)) for op, at in products):
        return False
    if not isinstance(loop, tc.ForOp) or loop_obstacle(loop):
        return True
    needed = iteration_slice(loop, load.indices) or ()
    is_counted = not any(holds(op, (tc.LoadOp, tile.LoadOp)) for op in needed) and not any(
        value in loop.carried for op in (load, *needed) for value in op.operands
    )
    return is_counted and (constant_of(loop.step) or 0) > 0


def _pads_with_zero(load: Load) -> bool:
    return load.pad is None or str(constant_of(load.pad)) in ("0", "0.0")


def _gains(kernel: tc.KernelOp, load: Load) -> bool:
    products = products_taking(load.result)
    if not in_loop(load):
        return any(is_async(op) and _takes_as_it_is(op, at) for op, at in products)
    if products or not wants_lookahead(kernel, load):
        return bool(products)
    # A smaller tile costs few registers, or many threads read each of its elements.
    least = LINE_BYTES if holds(kernel, tile.MmaOp) else kernel.warps * WARP_SIZE * VECTOR_BYTES
    return bytes_of(load.result) >= least


def wants_lookahead(kernel: tc.KernelOp, load: Operation) -> bool:
    """Whether issuing a load early is worth anything, where no product takes it as it is."""
    if not is_tensor_load(load) or kernel.settings.stages == 1 or (block := load.parent) is None:
        return False
    asked = sum(bytes_of(op.result) for op in block.ops if isinstance(op, Load))
    is_busy = asked >= kernel.warps * WARP_SIZE * BYTES_IN_FLIGHT
    return (
        bool(kernel.settings.stages)
        or not is_busy
        or any(holds(op, (tile.MmaOp, tile.Combination)) for op in block.ops)
    )


def _takes_as_it_is(product: tile.MmaOp, position: int) -> bool:
    return has_descriptor(product.operands[position], 1 - position)


def _steering(loads: list[Load]) -> set[Operation]:
    loops = ((load, load.parent_op()) for load in loads)
    slices = (iteration_slice(loop, load.operands) for load, loop in loops if isinstance(loop, tc.ForOp))
    return set().union(*filter(None, slices))


def _note(load: Load, why: str) -> None:
    note_slow_path(load, "no copy engine fetches this load", why)


def _engine(kernel: tc.KernelOp, load: Load, clipping: Clipping | None) -> str | None:
    """`clipping` is given for a box, in a kernel that may use TMA."""
    array = array_of(load.array)
    run = VECTOR_BYTES // array.dtype.itemsize
    if not is_tensor_load(load):
        why: str | None = "only a `Tensor` can be read ahead, as nothing writes it"
    elif kernel.span > 1:
        why = "its piece spans a cluster"
    elif vector_width(load) < run:
        why = "its rows are not known to be contiguous and 16-byte aligned"
    elif mask_width(load) < run:
        why = "its mask may change within 16 bytes"
    else:
        why = (
            (clipping.obstacle or producer_obstacle(kernel, load, clipping.scalars))
            if clipping
            else "it is in no loop"
        )
        if why is None:
            return "tma"
        if in_loop(load) and (why := lookahead_obstacle(load)) is None:
            if clipping and clipping.obstacle:
                note_slow_path(load, "this load does not use TMA", clipping.obstacle)
            return "cp_async"
    _note(load, why or "")
    return None


def _fetch(kernel: tc.KernelOp, load: Load, engine: str, clipping: Clipping | None) -> None:
    ring = staging.RingOp(engine, load.result, Origin.of(load.result).placement)
    pads_with_zero, users = _pads_with_zero(load), users_through_views(load.result)
    if engine == "tma" and pads_with_zero and all(_is_tf32_operand(*use) for use in users):
        ring.rounds_to_tf32 = UnitAttr()
    if kernel.settings.strips > 1 and Slice(kernel).add([load]).follows_strip():
        ring.per_strip = UnitAttr()
    # A TMA ring runs on from one output tile to the next; a `cp_async` ring belongs to its loop.
    first = kernel.body.block.first_op if engine == "tma" else load.parent_op()
    assert first is not None
    Builder.before(first).insert(ring).location = load.location
    builder = Builder.before(load)
    mask, stops = clipping.build(builder) if clipping and engine == "tma" else (load.mask, {})
    fetch = builder.insert(staging.FetchOp(ring.result, load.array, load.indices, mask, stops))
    fetch.attributes.update(load.attributes)
    values = builder.value(staging.ReadOp(fetch.result))
    if load.pad is not None and not pads_with_zero and (present := _present(builder, load)):
        values = builder.apply("select", present, values, load.pad)
    Rewriter.replace_op(load, [], [values])


def _is_tf32_operand(user: Operation, position: int) -> bool:
    return isinstance(user, tile.MmaOp) and user.precision is not None and position < 2


def _present(builder: Builder, load: Load) -> SSAValue | None:
    """Which elements come from the array. A gather's mask already says so."""
    shape, tests = shape_of(load.result), [load.mask]
    for axis, origin in enumerate(load.indices if isinstance(load, tile.LoadOp) else ()):
        if axis not in inside_axes(load):
            at = (
                builder.apply("add", builder.value(tile.ArangeOp(shape, axis)), origin)
                if shape[axis] > 1
                else origin
            )
            tests += [builder.apply("ge", at, 0), builder.apply("lt", at, builder.extent(load.array, axis))]
    return builder.all_of(*tests)
