"""The ways by which a product's scales reach tensor memory."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from tilecc.compiler.analysis.tensor_layouts import COPIED_COLUMNS, COPY_DESCRIPTOR, scale_cells
from tilecc.compiler.dialects import hardware, memory, staging, tensor_memory
from tilecc.compiler.dialects.layout import WARP_SIZE, Placement, Shape
from tilecc.compiler.dialects.tensor_memory import COLUMN_BYTES, columns_of
from tilecc.compiler.passes.lower_tiles.mbarriers import Cursor
from tilecc.compiler.passes.lower_tiles.products import Buffer, descriptors_at
from tilecc.compiler.passes.lower_tiles.tensor_memory import TensorMemory
from tilecc.compiler.passes.lower_tiles.threads import Held, ThreadBuilder
from tilecc.core.dtypes import i32, u8
from tilecc.core.limits import VECTOR_BYTES

COPIED_BYTES = COPIED_COLUMNS * COLUMN_BYTES


@dataclass(frozen=True)
class Scales:
    """Those of both operands, side by side in tensor memory."""

    columns: SSAValue
    shapes: Sequence[Shape]
    start: SSAValue | int = 0

    @property
    def runs(self) -> int:
        return self.shapes[0][1]

    def places(self, builder: ThreadBuilder, corners: Sequence[tuple[int, int, int]]) -> SSAValue:
        """Each corner is an instruction's first row, column and run."""
        both = [scale_cells(shape, builder.warps) for shape in self.shapes]
        places = [
            side * both[0].columns + cells.address(corner[side] * self.runs + corner[2])
            for side, cells in enumerate(both)
            for corner in corners
        ]
        return builder.apply("add", builder.constants(places, i32), self.start)


def stored(tensors: TensorMemory, tiles: Sequence[Held], shapes: Sequence[Shape]) -> Scales:
    """From registers. Each of four warps writes the copy in its own lanes."""
    builder = tensors.builder
    both = [scale_cells(shape, builder.warps) for shape in shapes]
    columns = tensors.columns(sum(cells.columns for cells in both))
    for side, (held, cells) in enumerate(zip(tiles, both, strict=True)):
        tensors.store(columns, cells, builder.registers(held, cells.layout.registers), side * both[0].columns)
    return Scales(columns, shapes)


class ScaleRing:
    """The scaler warp writes a slot of shared memory, and the multiplier copies that to the slot's columns.

    A copy may overtake an earlier product, so both halves of a slot are free only once its product is over.
    """

    def __init__(self, tensors: TensorMemory, op: staging.ScalesOp) -> None:
        builder, slots, columns = tensors.builder, op.slots.data, columns_of(op.result)
        self._tensors, self._builder = tensors, builder
        self._shapes, self._width = (op.left.data, op.right.data), columns // slots
        self._columns = tensors.columns(columns)
        self._space = tensors.scratch("scales", columns * COLUMN_BYTES, COLUMN_BYTES)
        self.barriers = tensors.mbarriers(slots, readers=1)
        self._supplied, self._taken = Cursor(builder, "supplied", slots), Cursor(builder, "taken", slots)

    def supply(self, tiles: Sequence[Held]) -> None:
        """Each lane's cells of four columns are one row of a copy."""
        builder, apply = self._builder, self._builder.apply
        cells = [
            builder.registers(held, scale_cells(shape, builder.warps).in_columns)
            for held, shape in zip(tiles, self._shapes, strict=True)
        ]
        slot, phase = self._supplied.take()
        self.barriers.await_empty(slot, phase)
        # The multiplier learns through this warp that the slot's last product is over.
        self._tensors.fence("after")
        size = self._width * COLUMN_BYTES
        row = apply("mul", apply("and", builder.thread, WARP_SIZE - 1), VECTOR_BYTES)
        offsets = builder.constants(range(0, size, COPIED_BYTES), i32)
        offsets = apply("add", offsets, apply("add", apply("mul", slot, size), row))
        builder.insert(memory.WriteOp(self._space, offsets, builder.concatenate(cells), VECTOR_BYTES))
        builder.instruction("fence_async_shared")
        self._tensors.fence("before")
        self.barriers.arrive_as_warp(self.barriers.full(slot))

    def acquire(self) -> Scales:
        self._builder.insert(
            hardware.MbarrierOp("wait", self.barriers.full(self._taken.slot.get()), self._taken.phase.get())
        )
        return Scales(
            self._columns, self._shapes, self._builder.apply("mul", self._taken.slot.get(), self._width)
        )

    def copy(self, scales: Scales) -> None:
        """A product waits by itself for the copies that its thread started before it."""
        builder, firsts = self._builder, range(0, self._width, COPIED_COLUMNS)
        by_columns = Placement(tuple(COLUMN_BYTES << bit for bit in range(self._width.bit_length())))
        start = builder.apply("mul", builder.word(COLUMN_BYTES), scales.start)
        sources = descriptors_at(builder, Buffer(self._space, by_columns, u8, start), COPY_DESCRIPTOR, firsts)
        places = builder.apply("add", builder.constants(firsts, i32), scales.start)
        builder.insert(tensor_memory.CopyOp(self._columns, places, sources))

    def release(self) -> None:
        self._builder.insert(tensor_memory.CommitOp(self.barriers.empty(self._taken.take()[0])))
