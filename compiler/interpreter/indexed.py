"""Source-level accesses: by element indices, and by boxes that clip at the array's edge."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from xdsl.ir import SSAValue

from tilecc.compiler.analysis.accesses import array_name, lanes_of
from tilecc.compiler.dialects import simt, tc, tile
from tilecc.compiler.dialects.types import array_of, dtype_of, shape_of
from tilecc.compiler.interpreter import atomics
from tilecc.compiler.interpreter.batch import Batch, Lanes, LaunchState
from tilecc.compiler.interpreter.program import Program, Rules, widened
from tilecc.core.elementwise import Values


class SourceBatch(Batch):
    """Each array has a leading axis of copies: one, or one for each cluster, block or thread."""

    def __init__(self, launch: LaunchState, blocks: range) -> None:
        super().__init__(launch, blocks)
        self.arrays = {
            value: given[None] for value, given in launch.arguments.items() if isinstance(given, np.ndarray)
        }

    @cached_property
    def by_blocks(self) -> "SourceBatch":
        """The same blocks with one lane each, for a SIMT kernel's tiles."""
        leaders = copy(self)
        leaders.size, leaders.block = len(self.blocks), np.arange(len(self.blocks))
        leaders.thread = np.zeros(leaders.size, np.int64)
        return leaders

    def rows_of(self, value: Values, mask: Values) -> Values:
        return mask if value.ndim == 1 else np.asarray(mask.reshape(len(self.blocks), -1).any(axis=1))

    def copies_of(self, array: SSAValue) -> Values:
        """The one that each lane uses."""
        ownership = array_of(array).ownership
        if ownership == "local":
            return np.arange(self.size)
        blocks = {"shared": 1, "distributed": self.launch.kernel.settings.cluster}.get(ownership)
        return self.block // blocks if blocks else np.zeros(1, np.int64)

    def from_origin(self, array: SSAValue, indices: Sequence[Values]) -> Sequence[Values]:
        """Indices into the whole array; those of a partition count from the piece's origin."""
        if (info := array_of(array)).piece is None:
            return indices
        return [
            index + info.piece_origin(axis, self.position("block", axis)).reshape(-1, *[1] * (index.ndim - 1))
            for axis, index in enumerate(indices)
        ]


class _Selection:
    """The elements that an access really touches, in lane order."""

    def __init__(self, batch: Batch, lanes: Lanes, shape: tuple[int, ...], mask: Values | None) -> None:
        self.shape = (batch.size, *shape)
        self.chosen: Values | None = None
        if mask is not None or not lanes.is_full:
            chosen = self._full(lanes.mask)
            self.chosen = chosen if mask is None else chosen & self._full(mask)

    def _full(self, values: Values) -> Values:
        if values.shape == self.shape:
            return values
        return np.broadcast_to(
            values.reshape(values.shape + (1,) * (len(self.shape) - values.ndim)), self.shape
        )

    def take(self, values: Values) -> Values:
        return self._full(values).ravel() if self.chosen is None else self._full(values)[self.chosen]

    def spread(self, values: Values, pad: Values | None = None) -> Values:
        if self.chosen is None:
            return values.reshape(self.shape)
        result = np.zeros(self.shape, values.dtype) if pad is None else self._full(pad).copy()
        result[self.chosen] = values
        return result

    def locate(self, batch: SourceBatch, array: SSAValue, indices: Sequence[Values]) -> tuple[Values, Any]:
        elements = batch.arrays[array]
        taken = [self.take(index) for index in indices]
        for axis, (index, extent) in enumerate(zip(taken, elements.shape[1:], strict=True)):
            if (outside := index.view(np.uint64) >= extent).any():
                found = int(index[outside][0])
                what = f"axis {axis} of `{array_name(array)}`, whose extent is {extent}"
                error = batch.error("bounds", f"unchecked index {found} is out of bounds for {what}")
                error.index, error.extent = found, extent
                raise error
        return elements, (self.take(batch.copies_of(array)), *taken)


def _allocate(op: simt.AllocOp, program: Program) -> None:
    def allocate(batch: SourceBatch, lanes: Lanes, *sizes: Values) -> None:
        given = (int(lanes.take(size)[0]) for size in sizes)
        shape = [extent if isinstance(extent, int) else next(given) for extent in op.extents]
        if op.result not in batch.arrays:
            batch.arrays[op.result] = np.zeros(
                (batch.copies_of(op.result)[-1] + 1, *shape), dtype_of(op.result).numpy
            )

    program.perform(op, allocate, *op.sizes)


def _load(op: tc.LoadOp, program: Program) -> None:
    array, shape = op.array, lanes_of(op)

    def load(
        batch: SourceBatch, lanes: Lanes, mask: Values | None, pad: Values | None, *at: Values
    ) -> Values:
        selection = _Selection(batch, lanes, shape, mask)
        elements, index = selection.locate(batch, array, batch.from_origin(array, at))
        return selection.spread(elements[index], pad)

    program.perform(op, load, op.mask, op.pad, *op.indices)


def _store(op: tc.StoreOp, program: Program) -> None:
    array, shape = op.array, lanes_of(op)

    def store(batch: SourceBatch, lanes: Lanes, mask: Values | None, value: Values, *at: Values) -> None:
        selection = _Selection(batch, lanes, shape, mask)
        elements, index = selection.locate(batch, array, batch.from_origin(array, at))
        elements[index] = selection.take(value)
        batch.launch.version += 1

    program.perform(op, store, op.mask, op.value, *op.indices)


def _atomic(op: tc.AtomicOp, program: Program) -> None:
    array, shape, kind, rank = op.array, lanes_of(op), op.kind.data, len(op.indices)

    def atomic(batch: SourceBatch, lanes: Lanes, mask: Values | None, *operands: Values) -> Values:
        selection = _Selection(batch, lanes, shape, mask)
        elements, index = selection.locate(batch, array, batch.from_origin(array, operands[:rank]))
        values = [selection.take(value) for value in operands[rank:]]
        return selection.spread(atomics.update(batch.launch, kind, elements, index, values))

    program.perform(op, atomic, op.mask, *op.indices, *op.values)


def _windows(array: Values, shape: tuple[int, ...], starts: Values) -> Iterator[tuple[Values, Any, Any]]:
    """Groups the boxes at `starts` (axis, box) by how they are clipped.

    For each group, `view[there]` are the elements of `boxes[here]` that lie inside the array.
    """
    sizes, extents = np.array(shape)[:, None], np.array(array.shape)[:, None]
    starts = np.minimum(np.maximum(starts, -sizes), extents)
    low, high = np.maximum(-starts, 0), np.minimum(extents - starts, sizes)
    cuts, waiting = np.concatenate([low, high]), (low < high).all(axis=0)
    while waiting.any():
        first = waiting.argmax()
        alike = (cuts == cuts[:, first, None]).all(axis=0)
        waiting &= ~alike
        kept = high[:, first] - low[:, first]
        view = as_strided(array, (*(extents[:, 0] - kept + 1), *kept), 2 * array.strides)
        boxes = slice(None) if alike.all() else alike
        yield view, tuple((starts + low)[:, boxes]), (boxes, *map(slice, low[:, first], high[:, first]))


def _as_bits(values: Values) -> Values:
    return values.view(f"u{values.itemsize}")


def _box_elements(
    batch: SourceBatch, lanes: Lanes, op: tc.AccessOp, mask: Values | None, starts: Sequence[Values]
) -> tuple[_Selection, Values, Any]:
    """The slow way, which serves any array and any mask."""
    shape, inside = lanes_of(op), np.ones(1, bool) if mask is None else mask
    spread = (slice(None), *[None] * len(shape))
    indices = [
        start[spread] + step
        for start, step in zip(starts, np.indices(shape, np.int64, sparse=True), strict=True)
    ]
    inside = inside[spread] if inside.ndim == 1 else inside
    for index, extent in zip(indices, batch.arrays[op.array].shape[1:], strict=True):
        inside = inside & (index.view(np.uint64) < extent)
    selection = _Selection(batch, lanes, shape, inside)
    return selection, *selection.locate(batch, op.array, indices)


def _load_box(op: tile.LoadOp, program: Program) -> None:
    array, shape, dtype = op.array, shape_of(op.result), dtype_of(op.result).numpy

    def load(
        batch: SourceBatch, lanes: Lanes, mask: Values | None, pad: Values | None, *at: Values
    ) -> Values:
        if not array_of(array).is_global:
            selection, elements, index = _box_elements(batch, lanes, op, mask, at)
            return selection.spread(elements[index], pad)
        pad = widened(np.zeros(1, dtype) if pad is None else pad, op.result)
        *starts, _ = np.broadcast_arrays(*batch.from_origin(array, at), np.empty(len(pad)))
        boxes, full = None, (len(starts[0]), *shape)
        for view, there, here in _windows(_as_bits(batch.launch.arguments[array]), shape, np.array(starts)):
            found = view[there].view(dtype)
            if found.shape == full:
                boxes = found
            else:
                boxes = np.broadcast_to(pad, full).copy() if boxes is None else boxes
                boxes[here] = found
        boxes = np.broadcast_to(pad, full) if boxes is None else boxes
        return boxes if mask is None else np.where(widened(mask, op.result), boxes, pad)

    program.perform(op, load, op.mask, op.pad, *op.indices)


def _store_box(op: tile.StoreOp, program: Program) -> None:
    array, shape = op.array, shape_of(op.value)

    def store(batch: SourceBatch, lanes: Lanes, mask: Values | None, value: Values, *at: Values) -> None:
        starts = batch.from_origin(array, at)
        batch.launch.version += 1
        if mask is None and array_of(array).is_global:
            boxes, bits = _as_bits(lanes.take(value)), _as_bits(batch.launch.arguments[array])
            for view, there, here in _windows(bits, shape, np.array([*map(lanes.take, starts)])):
                view[there] = boxes[here]
            return
        selection, elements, index = _box_elements(batch, lanes, op, mask, starts)
        elements[index] = selection.take(value)

    program.perform(op, store, op.mask, op.value, *op.indices)


RULES: Rules = {
    simt.AllocOp: _allocate,
    tc.LoadOp: _load,
    tc.StoreOp: _store,
    tc.AtomicOp: _atomic,
    tile.LoadOp: _load_box,
    tile.StoreOp: _store_box,
}
