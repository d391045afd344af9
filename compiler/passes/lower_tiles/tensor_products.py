"""Products on `tcgen05`: those that a kernel's own warps start and wait for, and a multiplier warp's."""

from collections.abc import Sequence
from itertools import product as cartesian

from xdsl.ir import SSAValue

from tilecc.compiler.analysis.mma_layouts import MOST_COLUMNS, Product
from tilecc.compiler.analysis.operands import descriptor
from tilecc.compiler.analysis.tensor_layouts import (
    instruction_descriptor,
    kind_of,
    operand_cells,
    sum_cells,
)
from tilecc.compiler.dialects import hardware, simt, tensor_memory
from tilecc.compiler.dialects.layout import Shape, log2
from tilecc.compiler.dialects.types import dtype_of, fragment_type
from tilecc.compiler.passes.lower_tiles.mbarriers import Cursor, Mbarrier
from tilecc.compiler.passes.lower_tiles.products import Buffer, descriptors_at
from tilecc.compiler.passes.lower_tiles.tensor_memory import TensorMemory
from tilecc.compiler.passes.lower_tiles.tensor_scales import ScaleRing, Scales
from tilecc.compiler.passes.lower_tiles.threads import Counter, Held, ThreadBuilder
from tilecc.core.dtypes import DType, i32
from tilecc.core.language.common import next_power_of_2


def _described(
    builder: ThreadBuilder, buffer: Buffer, shape: Shape, depth_axis: int, corners: Sequence[int]
) -> tuple[SSAValue, bool]:
    found = descriptor(shape, buffer.placement, depth_axis, buffer.dtype.itemsize)
    assert found is not None
    return descriptors_at(builder, buffer, found.bits_for("tcgen05"), corners), found.transposed


def _instructions(
    memory: TensorMemory,
    product: Product,
    sums: tuple[SSAValue, SSAValue | int],
    operands: tuple[Held | Buffer, Buffer],
    scales: Scales | None,
    is_fresh: bool = False,
) -> tensor_memory.MmaOp:
    """Stores a first operand that is in registers. The op itself is left for the caller to place."""
    builder, (a, b), (rows, columns), depth = memory.builder, operands, product.shape, product.depth
    shape, step = (product.height, min(columns, MOST_COLUMNS)), depth // product.steps
    corners = [*cartesian(range(0, rows, shape[0]), range(0, columns, shape[1]), range(0, depth, step))]
    places = builder.constants([sum_cells(product).address(m * columns + n) for m, n, _ in corners], i32)
    lefts, rights = [m * depth + k for m, _, k in corners], [k * columns + n for _, n, k in corners]
    right, right_transposed = _described(builder, b, product.b_shape, 0, rights)
    if isinstance(a, Held):
        cells, dtype, left_transposed = operand_cells(product), dtype_of(a.fragment), False
        held = memory.columns(cells.columns)
        memory.store(held, cells, builder.registers(a, cells.layout.registers))
        left = builder.constants([*map(cells.address, lefts)], i32)
    else:
        (left, left_transposed), dtype, held = (
            _described(builder, a, product.a_shape, 1, lefts),
            a.dtype,
            None,
        )
    runs, transposed = scales.runs if scales else 0, (left_transposed, right_transposed)
    first_runs = [(m, n, k * runs // depth) for m, n, k in corners]
    return tensor_memory.MmaOp(
        kind_of(dtype, runs // product.steps),
        [
            instruction_descriptor(shape, (dtype, b.dtype), transposed, run if scales else None)
            for *_, run in first_runs
        ],
        [k > 0 or not is_fresh for _, _, k in corners],
        (sums[0], builder.apply("add", places, sums[1])),
        (held, left),
        right,
        (scales.columns, scales.places(builder, first_runs)) if scales else None,
    )


class OwnProducts:
    """The first warp starts them, and all wait. Commits go round some mbarriers, one for each in flight."""

    def __init__(self, memory: TensorMemory, most_in_flight: int) -> None:
        self._memory, self._builder, self._slots = memory, memory.builder, next_power_of_2(most_in_flight + 1)
        self._barriers, self._started = memory.mbarriers(self._slots), Counter(self._builder, "started")
        self._flight: list[list[SSAValue]] = []
        """The columns that each product in flight reads its operands from."""
        self._builder.branch(self._builder.apply("eq", self._builder.thread, 0), self._barriers.initialise)
        self._builder.instruction("fence_mbarrier_init")
        self._builder.insert(simt.BarrierOp())

    def _barrier(self, number: SSAValue) -> Mbarrier:
        return self._barriers.full(self._builder.apply("and", number, self._slots - 1))

    def start(
        self,
        product: Product,
        sums: SSAValue,
        a: Held | Buffer,
        b: Buffer,
        scales: Scales | None,
        is_fresh: bool,
    ) -> None:
        """The barrier also keeps the first warp from completing a phase that another has yet to see."""
        builder, number = self._builder, self._started.get()
        op = _instructions(self._memory, product, (sums, 0), (a, b), scales, is_fresh)
        self._memory.meet()
        self._memory.in_first_warp(op, tensor_memory.CommitOp(self._barrier(number)))
        self._started.set(builder.apply("add", number, 1))
        self._flight.append([columns for columns in (op.left, op.scales) if columns])

    def wait(self, outstanding: int, buffers: Sequence[SSAValue]) -> None:
        """Before the first product, that is for the phase before the first, which passes at once."""
        apply, finished = self._builder.apply, max(len(self._flight) - outstanding, 0)
        last = apply("sub", self._started.get(), outstanding + 1)
        parity = apply("and", apply("shr", last, log2(self._slots)), 1)
        self._builder.insert(hardware.MbarrierOp("wait", self._barrier(last), parity))
        self._memory.fence("after", [*buffers, *(each for read in self._flight[:finished] for each in read)])
        del self._flight[:finished]


class SumRing:
    """Accumulators that the multiplier warp fills in turn. The other warps read each, and leave it zero."""

    def __init__(self, memory: TensorMemory, product: Product, dtype: DType, slots: int) -> None:
        self._memory, self._builder, self._slots = memory, memory.builder, slots
        self._cells, self._dtype = sum_cells(product), dtype
        self._columns = memory.columns(slots * self._cells.columns)
        self.barriers = memory.mbarriers(slots, readers=self._builder.warps)
        self._cursor = Cursor(self._builder, "sums", slots)

    def _start(self, slot: SSAValue) -> SSAValue:
        return self._builder.apply("mul", slot, self._cells.columns)

    def claim(self) -> None:
        slot, phase = self._cursor.slot.get(), self._cursor.phase.get()
        self._builder.insert(hardware.MbarrierOp("wait", self.barriers.empty(slot), phase))

    def accumulate(self, product: Product, a: Buffer, b: Buffer, ring: ScaleRing | None) -> None:
        scales = ring.acquire() if ring else None
        self._memory.fence("after")
        if ring and scales:
            ring.copy(scales)
        sums = self._columns, self._start(self._cursor.slot.get())
        self._builder.insert(_instructions(self._memory, product, sums, (a, b), scales))
        if ring:
            ring.release()

    def publish(self) -> None:
        self._builder.insert(tensor_memory.CommitOp(self.barriers.full(self._cursor.take()[0])))
        self.claim()

    def clear_all(self) -> None:
        for slot in range(self._slots):
            self._clear(self._builder.word(slot))

    def _clear(self, slot: SSAValue) -> None:
        """So the multiplier always adds, and a loop with no iterations gives zeros."""
        builder = self._builder
        zeros = builder.constant(0, fragment_type(self._cells.layout.size, self._dtype))
        self._memory.store(self._columns, self._cells, zeros, self._start(slot))
        self._memory.fence("before")
        self.barriers.arrive_as_warp(self.barriers.empty(slot))

    def collect(self) -> SSAValue:
        slot, phase = self._cursor.take()
        self._builder.insert(hardware.MbarrierOp("wait", self.barriers.full(slot), phase))
        self._memory.fence("after")
        sums = self._memory.load(self._columns, self._cells, self._dtype, self._start(slot))
        self._clear(slot)
        return sums
