"""The layouts in which tensor cores, and plain FMAs, take the operands of a product."""

from dataclasses import dataclass, replace
from functools import cached_property

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.boxes import coalesced
from tilecc.compiler.dialects import staging, tc, tile
from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.dialects.hardware import MMA_DEPTH_BYTES
from tilecc.compiler.dialects.layout import Layout, Placement, Shape, axis_bases, log2, renaming
from tilecc.compiler.dialects.types import dtype_of, shape_of

WARP_GROUP = 4
WGMMA_ROWS, MOST_COLUMNS = 64, 256


def unit_of(op: tile.MmaOp) -> str:
    return op.unit.data if op.unit else "fma"


def is_async(op: object) -> bool:
    """Whether it is a product that reads shared memory by descriptors, and has to be waited for."""
    return isinstance(op, tile.MmaOp) and unit_of(op) in ("wgmma", "tcgen05")


def uses_tensor_memory(kernel: tc.KernelOp) -> bool:
    return kernel.target.matrix_unit == "tcgen05" and any(
        is_async(op) or isinstance(op, staging.SumsOp) for op in kernel.walk()
    )


def continues(op: object, earlier: object) -> bool:
    """Whether one `wgmma` can compute both, as they take neighbouring columns of one buffer."""
    if not (isinstance(op, tile.MmaOp) and isinstance(earlier, tile.MmaOp)):
        return False
    if op.first_column is None or earlier.first_column is None or (op.a, op.b) != (earlier.a, earlier.b):
        return False
    columns = shape_of(earlier.result)[not earlier.transposed]
    start_alike = (constant_of(op.accumulator) == 0) == (constant_of(earlier.accumulator) == 0)
    return op.first_column.data == earlier.first_column.data + columns and start_alike


def is_joined(op: Operation) -> bool:
    """To the op before it, whose instruction computes it too."""
    return continues(op, op.prev_op)


def with_joined(op: tile.MmaOp) -> list[tile.MmaOp]:
    return (
        [op, *with_joined(op.next_op)]
        if isinstance(op.next_op, tile.MmaOp) and is_joined(op.next_op)
        else [op]
    )


def padded(bases: list[int], count: int) -> list[int]:
    """An instruction larger than the tile computes copies."""
    return bases + [0] * (count - len(bases))


@dataclass(frozen=True)
class Product:
    """Register bases follow the order of `simt.mma_sync` and `simt.wgmma`; they are zero where the tile is
    smaller than one instruction."""

    shape: Shape
    depth: int
    itemsize: int
    unit: str
    warps: int
    by_rows: bool
    is_transposed: bool

    @staticmethod
    def of(op: tile.MmaOp, warps: int) -> "Product":
        shape, (*_, depth) = shape_of(op.result), shape_of(op.a)
        flags = op.by_rows is not None, op.transposed is not None
        return Product(
            shape[::-1] if op.transposed else shape,
            depth,
            dtype_of(op.a).itemsize,
            unit_of(op),
            warps,
            *flags,
        )

    @staticmethod
    def onto(sums: staging.SumsOp, warps: int, a: SSAValue | None = None) -> "Product":
        """Without an operand, it tells only of the accumulator."""
        shape, is_transposed = shape_of(sums.tile), sums.transposed is not None
        depth, itemsize = (shape_of(a)[1], dtype_of(a).itemsize) if a else (MMA_DEPTH_BYTES, 1)
        return Product(
            shape[::-1] if is_transposed else shape, depth, itemsize, "tcgen05", warps, False, is_transposed
        )

    @property
    def result(self) -> Layout:
        """The accumulator, as the op's own result."""
        if not self.is_transposed:
            return self.accumulator
        return self.accumulator.renamed(renaming(self.shape, self.shape[::-1], (1, 0)))

    @property
    def height(self) -> int:
        """The rows of one instruction, over a warp group. The taller of `tcgen05`'s needs 16 columns."""
        if self.unit == "tcgen05" and self.shape[0] >= 128 and self.shape[1] >= 16:
            return 128
        return WGMMA_ROWS if self.unit in ("wgmma", "tcgen05") else 16

    @property
    def steps(self) -> int:
        return self.depth >> self.step_bits

    @property
    def one_step(self) -> "Product":
        return replace(self, depth=1 << self.step_bits)

    @property
    def a_shape(self) -> Shape:
        return (*self.shape[:-1], self.depth)

    @property
    def b_shape(self) -> Shape:
        return (*self.shape[:-2], self.depth, self.shape[-1])

    @property
    def step_bits(self) -> int:
        """The bits of k that one instruction, or one iteration of the FMA loop, covers."""
        return min(log2(self.depth), 2) if self.unit == "fma" else log2(MMA_DEPTH_BYTES // self.itemsize)

    def batches(self, shape: Shape) -> list[int]:
        return axis_bases(shape, 0) if len(shape) == 3 else []

    def _warp_bases(self) -> tuple[int, ...]:
        rows, columns = axis_bases(self.shape, -2)[4:], axis_bases(self.shape, -1)[3:]
        batches = self.batches(self.shape)
        chosen = rows[: log2(self.height // 16)][-log2(WARP_GROUP) :]
        rows = [base for base in rows if base not in chosen]
        while len(chosen) < log2(self.warps):
            by_rows = self.height > 16 or self.by_rows or len(rows) + 1 > len(columns)
            chosen.append((batches or (rows if by_rows else columns) or rows or columns or [0]).pop())
        return tuple(chosen)

    def _squared(self, layout: Layout) -> Layout:
        """Trades rows for columns between warps and registers: a square share reads the fewest operands."""
        rows, columns = axis_bases(self.shape, -2), axis_bases(self.shape, -1)
        given = [base for base in layout.registers[2:] if base in columns]
        taken = [base for base in layout.warps if base in rows]
        excess = sum(b in columns for b in layout.registers) - sum(b in rows for b in layout.registers)
        pairs = list(zip(given, taken, strict=False))[: max(excess // 2, 0)]
        names = {base: base for base in layout.registers + layout.threads}
        return layout.renamed(names | dict(pairs) | {row: column for column, row in pairs})

    @cached_property
    def accumulator(self) -> Layout:
        if self.unit == "fma":
            return self._squared(coalesced(self.shape, len(self.shape) - 1, 4, self.warps, run=32))
        rows, columns = padded(axis_bases(self.shape, -2), 4), padded(axis_bases(self.shape, -1), 3)
        warps = self._warp_bases()
        repeats = [base for base in columns[3:] + rows[4:] + self.batches(self.shape) if base not in warps]
        return Layout((columns[0], rows[3], *repeats), (*columns[1:3], *rows[:3]), warps)

    def names(self, shape: Shape, axis: int) -> dict[int, int]:
        """The accumulator's bases as those of an operand, which shares its batches and this axis."""
        ours, theirs = (axis_bases(found, axis) + self.batches(found) for found in (self.shape, shape))
        return dict(zip(ours, theirs, strict=False))  # A buffer may be wider than the product.

    def _operand(self, shape: Shape, axis: int, depth: list[int]) -> Layout:
        names = self.names(shape, axis)
        shared = self.accumulator.renamed(names)
        if self.unit == "fma":
            return shared.with_registers([*depth, *shared.registers])
        packed, outer = log2(4 // self.itemsize), padded(axis_bases(shape, axis), 4)
        own = (outer[3],) if axis == -2 else ()
        repeats = [names[base] for base in self.accumulator.registers[2:] if base in names]
        return Layout(
            (*depth[:packed], *own, *depth[packed + 2 :], *repeats),
            (*depth[packed : packed + 2], *outer[:3]),
            shared.warps,
        )

    @cached_property
    def a(self) -> Layout:
        return self._operand(self.a_shape, -2, axis_bases(self.a_shape, -1))

    @cached_property
    def b(self) -> Layout:
        return self._operand(self.b_shape, -1, axis_bases(self.b_shape, -2))

    def repeats(self, axis: int) -> list[int]:
        """The accumulator's register bases along an axis that lie beyond one 16x8 instruction."""
        return [base for base in self.accumulator.registers[2:] if base in axis_bases(self.shape, axis)]


@dataclass(frozen=True)
class MatrixDescriptor:
    """The constant fields of an asynchronous product's operand in shared memory."""

    transposed: bool
    leading_bytes: int | None
    """None where the hardware does not use it."""
    stride_bytes: int
    swizzle: int

    def bits_for(self, unit: str) -> int:
        mode, version = {128: 1, 64: 2, 32: 3}[self.swizzle], int(unit == "tcgen05")
        leading = self.leading_bytes or (16 if unit == "wgmma" else 0)
        return leading // 16 << 16 | self.stride_bytes // 16 << 32 | version << 46 | mode << 62


def describe(
    placement: Placement, outer: list[int], depth: list[int], itemsize: int
) -> MatrixDescriptor | None:
    """The descriptor of an operand with these bases along m or n and along k, if it has one."""
    swizzle = placement.swizzle
    outer_at = [placement.plain(base) for base in outer[:8]]
    depth_at = [placement.plain(base) for base in depth[: log2(MMA_DEPTH_BYTES // itemsize)]]

    def doubles(offsets: list[int], first: int) -> bool:
        return offsets == [first << step for step in range(len(offsets))]

    if not swizzle:
        return None
    if doubles(depth_at, itemsize) and doubles(outer_at, swizzle):
        return MatrixDescriptor(False, None, 8 * swizzle, swizzle)
    in_row = log2(swizzle // itemsize)
    leading = outer_at[in_row] if len(outer_at) > in_row else None
    fits = doubles(outer_at[:in_row], itemsize) and doubles(outer_at[in_row:], leading or 0)
    if itemsize == 2 and fits and doubles(depth_at, swizzle):
        return MatrixDescriptor(True, leading, 8 * swizzle, swizzle)
    return None
