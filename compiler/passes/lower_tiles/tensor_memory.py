"""A block's tensor memory: its reservation, and tiles on their way in and out."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.mma_layouts import WARP_GROUP
from tilecc.compiler.analysis.tensor_layouts import Cells
from tilecc.compiler.dialects import memory, simt, tensor_memory
from tilecc.compiler.dialects.layout import WARP_SIZE, combinations, log2
from tilecc.compiler.dialects.tensor_memory import LANE, PATTERNS
from tilecc.compiler.passes.lower_tiles.mbarriers import Mbarriers
from tilecc.compiler.passes.lower_tiles.threads import ThreadBuilder
from tilecc.core.dtypes import DType, i32

MOST_WORDS = 64
"""Of each thread, in one instruction."""


class TensorMemory:
    def __init__(self, builder: ThreadBuilder) -> None:
        self.builder = builder
        mailbox = builder.scratch("tensor_memory", 4, 4)
        self.in_first_warp(tensor_memory.ReserveOp(mailbox))
        self.fence("before")
        builder.insert(simt.BarrierOp())
        self.fence("after")
        base = builder.value(memory.ReadOp(mailbox, builder.word(0), i32))
        self._base = builder.value(simt.ShuffleOp("index", base, builder.word(0)))
        self._lasting = [mailbox]
        """Shared arrays that nothing else may take over."""

    def in_first_warp(self, *ops: Operation) -> None:
        def insert() -> None:
            for op in ops:
                self.builder.insert(op)

        self.builder.branch(self.builder.apply("eq", self.builder.warp, 0), insert)

    def scratch(self, name: str, size: int, alignment: int) -> SSAValue:
        """For copies, which may read it until the memory is freed."""
        self._lasting.append(self.builder.scratch(name, size, alignment))
        return self._lasting[-1]

    def mbarriers(self, slots: int, readers: int = 0) -> Mbarriers:
        """For commits, which may arrive until the memory is freed."""
        barriers = Mbarriers(self.builder, slots, readers)
        self._lasting.append(barriers.array)
        return barriers

    def free(self) -> None:
        self.meet(self._lasting)
        self.in_first_warp(tensor_memory.FreeOp(self._base))

    def fence(self, side: str, memories: Sequence[SSAValue] = ()) -> None:
        self.builder.insert(tensor_memory.FenceOp(side, memories))

    def meet(self, memories: Sequence[SSAValue] = ()) -> None:
        self.fence("before")
        self.builder.barrier()
        self.fence("after", memories)

    def columns(self, count: int) -> SSAValue:
        return self.builder.value(tensor_memory.ColumnsOp(self._base, count))

    def _places(self, cells: Cells, start: SSAValue | int) -> tuple[SSAValue, str, int]:
        """Where each of the warp's instructions starts, their pattern and their count."""
        builder, pattern = self.builder, PATTERNS[cells.pattern]
        added = [
            cells.addresses[base] for base in cells.layout.registers[log2(pattern.words * cells.per_cell) :]
        ]
        count = 1
        while added and added[0] == pattern.columns * count and pattern.words * count < MOST_WORDS:
            added, count = added[1:], 2 * count
        # A warp reaches only its own quarter of the lanes.
        quarters = [LANE * WARP_SIZE << bit for bit in range(log2(WARP_GROUP))]
        own = builder.linear(
            builder.warp, [*quarters, *map(cells.address, cells.layout.warps[len(quarters) :])]
        )
        offsets = builder.apply(
            "add", builder.constants(combinations(added), i32), builder.apply("add", own, start)
        )
        return offsets, cells.pattern, count

    def load(self, columns: SSAValue, cells: Cells, dtype: DType, start: SSAValue | int = 0) -> SSAValue:
        return self.builder.value(tensor_memory.LoadOp(columns, *self._places(cells, start), dtype))

    def store(self, columns: SSAValue, cells: Cells, fragment: SSAValue, start: SSAValue | int = 0) -> None:
        """Of the warps that reach the same lanes and hold the same elements, the first writes them."""
        builder = self.builder
        copies = builder.apply("and", builder.warp, cells.layout.copies_mask // WARP_SIZE & -WARP_GROUP)
        op = tensor_memory.StoreOp(columns, *self._places(cells, start), fragment)
        builder.branch(builder.apply("eq", copies, 0), lambda: builder.insert(op).results)
