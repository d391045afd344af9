"""Hands TMA the stores and atomic adds that threads cannot make well from where their values lie.

`order-bulk-stores` keeps them in program order. TMA moves only whole, aligned boxes, so:
1. tiles of indices each count up from an origin, along axes of their own;
2. it can clip the box as the mask does (`analysis/clipping.py`);
3. an atomic is a relaxed `add` whose result is unused, of a dtype that TMA adds;
4. each element has one holder, and each warp's lanes lie in one chunk with rows of over 16 bytes;
5. the box's rows are contiguous and aligned;
6. the rings leave room for the warps' buffers;
7. the target has TMA, and a piece lies in one block;
8. the axes along which the box may start before the array are recorded, as TMA refuses such a box;
9. in a SIMT kernel, no single thread accesses the array, and nothing orders blocks.
"""

from functools import cache, cached_property, partial

from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.traits import Pure

from tilecc.compiler.analysis.box_indices import IndexedBox
from tilecc.compiler.analysis.boxes import LINE_BYTES, fast_axis, leading, run_width
from tilecc.compiler.analysis.clipping import Clipping
from tilecc.compiler.analysis.copies import warp_chunk
from tilecc.compiler.analysis.dataflow import find, holds
from tilecc.compiler.analysis.facts.fixpoint import Facts
from tilecc.compiler.analysis.footprint import bulk_store_bytes, cycles, rings, room_for_rings, stage_bytes
from tilecc.compiler.analysis.mma_layouts import is_async
from tilecc.compiler.analysis.participants import is_per_thread
from tilecc.compiler.dialects import simt, staging, tc, tile
from tilecc.compiler.dialects.attributes import Ints
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.hardware import TMA_ADDS
from tilecc.compiler.dialects.layout import Layout, axis_bases
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.dialects.types import (
    array_of,
    dtype_of,
    is_tile,
    layout_of,
    shape_of,
    size_of,
    tile_type,
)
from tilecc.compiler.passes.base import TilePass, note_slow_path
from tilecc.core.dtypes import bool_
from tilecc.core.limits import VECTOR_BYTES

Write = tile.StoreOp | tc.StoreOp | tc.AtomicOp


class StoreByTma(TilePass):
    name = "store-by-tma"

    def run(self, kernel: tc.KernelOp) -> None:
        if not kernel.target.has_tma or kernel.span > 1 or kernel.has_spare_warps:
            return
        # Without asynchronous work to overlap, a plain store does not repay its tensor map.
        is_asynchronous = rings(kernel, "tma") or any(map(is_async, kernel.walk()))
        for op in list(kernel.walk()):
            if isinstance(op, tile.StoreOp | tc.StoreOp) and is_asynchronous:
                _hand_over(kernel, op, op.value, "store")
            elif isinstance(op, tc.AtomicOp) and op.kind.data == "add":
                _hand_over(kernel, op, op.values[0], "add")
        if stores := find(kernel, staging.BulkStoreOp):
            facts = Facts(kernel)
            for store in stores:
                unsure = (axis for axis, at in enumerate(store.indices) if facts.interval(at)[0] < 0)
                unsure = (axis for axis in unsure if axis not in store.ragged.data)
                store.may_start_before = Ints(tuple(unsure))


def _hand_over(kernel: tc.KernelOp, op: Write, value: SSAValue, kind: str) -> None:
    if not is_tile(value) or not array_of(op.array).is_global:
        return
    candidate = _Candidate(kernel, op, value)
    if candidate.would_gain():
        if obstacle := candidate.obstacle():
            note_slow_path(op, f"this {'atomic add' if kind == 'add' else kind} does not use TMA", obstacle)
        else:
            candidate.replace(kind)


class _Candidate:
    def __init__(self, kernel: tc.KernelOp, op: Write, value: SSAValue) -> None:
        self.kernel, self.op, self.array = kernel, op, array_of(op.array)
        self.is_converted = isinstance(value.owner, staging.ConvertOp)
        self.value = value.owner.input if isinstance(value.owner, staging.ConvertOp) else value
        if isinstance(op, tile.StoreOp):
            self.box: IndexedBox | None = IndexedBox.of_box(op.array, op.indices, shape_of(value))
        else:
            self.box = IndexedBox.of_elements(op.array, op.indices, size_of(value))

    @cached_property
    def clipping(self) -> Clipping:
        assert self.box is not None
        return Clipping.of(self.box, self.op.mask, cache(partial(Facts, self.kernel)), self.kernel.settings)

    def would_gain(self) -> bool:
        if self.is_converted or isinstance(self.op, tile.StoreOp) or self.box is None:
            return self.is_converted
        # Tensor cores leave a warp with short pieces of many rows.
        shape, layout = self.box.shape, layout_of(self.value).renamed(self.box.names)
        row = axis_bases(shape, fast_axis(self.array, shape))
        vector = leading(row, layout.registers)
        run = len(vector) + len(leading(row[len(vector) :], layout.lanes))
        return run < len(row) and self.array.dtype.itemsize << run < LINE_BYTES

    def obstacle(self) -> str | None:
        op, array, box = self.op, self.array, self.box
        if any(
            _depends_on_order(other, op.array)
            for other in self.kernel.walk()
            if is_per_thread(other, self.kernel)
        ):
            return "a barrier or a fence may have to order it, and cannot wait for TMA"
        if box is None:
            return "its indices are not a box: an origin plus `arange` along each axis"
        if self.clipping.obstacle:
            return self.clipping.obstacle
        if isinstance(op, tc.AtomicOp):
            if op.result.uses:
                return "its result is used"
            if op.order.data != "relaxed":
                return "it is not relaxed"
            if array.dtype not in TMA_ADDS:
                return f"TMA cannot add {array.dtype}"
        if run_width(op) * array.dtype.itemsize < VECTOR_BYTES:
            return "its rows are not known to be contiguous and 16-byte aligned"
        layout = layout_of(self.value).renamed(box.names)
        if layout.copies_mask:
            return "several threads hold each of its elements"
        if warp_chunk(array, box.shape, layout) is None:
            return "a warp's share of it is too narrow"
        return None if _has_room(self.kernel) else "the loads leave it no shared memory"

    def replace(self, kind: str) -> None:
        op, builder, box = self.op, Builder.before(self.op), self.box
        assert box is not None
        wanted, stops = self.clipping.build(builder)
        condition = wanted or builder.constant(True, bool_)
        origin = [index.first_element(builder) for index in box.indices]
        store = staging.BulkStoreOp(op.array, origin, _as_box(builder, self.value, box), kind, stops)
        builder.branch(condition, lambda: builder.insert(store).results)
        operands = [*op.operands, condition]
        Rewriter.erase_op(op)
        _erase_unused(operands)


def _depends_on_order(op: Operation, array: SSAValue) -> bool:
    """Of what each thread of a SIMT kernel does alone."""
    if isinstance(op, simt.BarrierOp):
        return op.participants < Scope.BLOCK
    is_ordering = isinstance(op, tc.FenceOp) or (isinstance(op, tc.AtomicOp) and op.order.data != "relaxed")
    return is_ordering or (isinstance(op, tc.AccessOp | simt.AddressOp) and op.array is array)


def _has_room(kernel: tc.KernelOp) -> bool:
    needed = sum(stage_bytes(kernel, ring) * (2 if cycles(ring) else 1) for ring in rings(kernel))
    return holds(kernel, staging.BulkStoreOp) or room_for_rings(kernel) >= needed + bulk_store_bytes(kernel)


def _as_box(builder: Builder, value: SSAValue, box: IndexedBox) -> SSAValue:
    """The tile with the box's shape, and no element moved."""

    def laid_out(op: Operation, layout: Layout) -> SSAValue:
        result = builder.value(op)
        return Rewriter.replace_value_with_new_type(
            result, tile_type(shape_of(result), dtype_of(result), layout)
        )

    layout, in_order = layout_of(value), all(old == new for old, new in box.names.items())
    shape = box.shape if in_order else tuple(box.shape[axis] for axis in box.axes)
    if shape != shape_of(value):
        value = laid_out(tile.ReshapeOp(value, shape), layout)
    if in_order:
        return value
    return laid_out(
        tile.PermuteOp(value, tuple(map(box.axes.index, range(len(shape))))), layout.renamed(box.names)
    )


def _erase_unused(values: list[SSAValue]) -> None:
    while values:
        value = values.pop()
        is_spare = isinstance(value, OpResult) and value.op.parent and value.op.has_trait(Pure)
        if is_spare and isinstance(op := value.owner, Operation) and not any(r.uses for r in op.results):
            values += op.operands
            Rewriter.erase_op(op)
