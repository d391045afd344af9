"""Where a `tcgen05` product's tiles lie in tensor memory, and the descriptors of its instructions."""

from dataclasses import dataclass

from tilecc.compiler.analysis.mma_layouts import Product, padded, unit_of
from tilecc.compiler.dialects import tile
from tilecc.compiler.dialects.hardware import MMA_DEPTH_BYTES
from tilecc.compiler.dialects.layout import LANE_BITS, WARP_SIZE, Layout, Shape, axis_bases, log2
from tilecc.compiler.dialects.tensor_memory import LANE
from tilecc.compiler.dialects.types import dtype_of, shape_of
from tilecc.core.dtypes import DType

SCALES_PER_CELL = 4
COPIED_COLUMNS = 4
COPY_DESCRIPTOR = 1 << 46 | 8 * 16 // 16 << 32
"""Of the shared memory that a `tcgen05.cp` reads: dense rows of 16 bytes, in groups of 8, with no swizzle."""
_KINDS = {
    "f16": "f16",
    "bf16": "f16",
    "f32": "tf32",
    "f8e4m3": "f8f6f4",
    "f8e5m2": "f8f6f4",
    "i8": "i8",
    "u8": "i8",
}
_FORMATS = {"f16": 0, "bf16": 1, "f32": 2, "f8e4m3": 0, "f8e5m2": 1, "u8": 0, "i8": 1}
_PACKED_E2M1, _F32_SUMS, _I32_SUMS = 1, 1, 2


@dataclass(frozen=True)
class Cells:
    """A tile in tensor memory, and how threads move it there and back."""

    addresses: dict[int, int]
    """What each base adds. Those within a cell add nothing."""
    columns: int
    layout: Layout
    pattern: str
    per_cell: int = 1

    def address(self, index: int) -> int:
        return sum(added for base, added in self.addresses.items() if index & base)

    @property
    def in_columns(self) -> list[int]:
        """Where each lane has its own cells: the register bases that count through them, column by column.
        A column that the tile leaves out repeats another."""
        bases = {added: base for base, added in self.addresses.items()}
        within = self.layout.registers[: log2(self.per_cell)]
        return [*within, *(bases.get(1 << bit, 0) for bit in range(log2(self.columns)))]


def _by_rows(product: Product, shape: Shape, itemsize: int, layout: Layout, pattern: str) -> Cells:
    """An instruction of 64 rows uses the first half of each warp's lanes. More rows take more columns."""
    lanes = (1, 2, 4, 8, 16, 32, 64) if product.height == 128 else (1, 2, 4, 8, 32, 64)
    rows, width = axis_bases(shape, 0), shape[1] * itemsize // 4
    addresses = {base: base * itemsize // 4 for base in axis_bases(shape, 1)}
    addresses |= {base: LANE * lane for base, lane in zip(rows, lanes, strict=False)}
    addresses |= {base: width << bit for bit, base in enumerate(rows[len(lanes) :])}
    return Cells(addresses, width * shape[0] // product.height, layout, pattern, 4 // itemsize)


def sum_cells(product: Product) -> Cells:
    return _by_rows(product, product.shape, 4, product.accumulator, "16x256b")


def operand_cells(product: Product) -> Cells:
    return _by_rows(product, product.a_shape, product.itemsize, product.a, "16x128b")


def scale_cells(shape: Shape, warps: int) -> Cells:
    """Of [row or column, run]. Each warp's lanes hold a copy: 32 rows in a column, four runs in a cell."""
    rows, runs = padded(axis_bases(shape, 0), LANE_BITS), padded(axis_bases(shape, 1), log2(SCALES_PER_CELL))
    width = max(shape[0] // WARP_SIZE, 4)
    addresses = {base: 1 << bit for bit, base in enumerate(rows[LANE_BITS:])}
    addresses |= {base: width << bit for bit, base in enumerate(runs[2:])}
    layout = Layout((*runs[:2], *addresses), tuple(rows[:LANE_BITS]), (0,) * log2(warps))
    return Cells(addresses, width << len(runs[2:]), layout, "32x32b", SCALES_PER_CELL)


def kind_of(dtype: DType, scales_per_step: int) -> str:
    """With scales, bytes hold two E2M1 numbers."""
    return {0: _KINDS[dtype.name], 1: "mxf8f6f4", 2: "mxf4", 4: "mxf4nvf4"}[scales_per_step]


def may_follow(op: tile.MmaOp, earlier: object) -> bool:
    """Whether a product may add onto another's sums with no wait. `tcgen05` orders only those of one kind."""

    def kind(each: tile.MmaOp) -> str:
        runs = shape_of(each.scales[0])[1] if each.scales else 0
        return kind_of(
            dtype_of(each.a), runs * MMA_DEPTH_BYTES // (shape_of(each.a)[1] * dtype_of(each.a).itemsize)
        )

    if isinstance(earlier, tile.MmaOp) and unit_of(op) == unit_of(earlier) == "tcgen05":
        return kind(op) == kind(earlier)
    return True


def instruction_descriptor(
    shape: tuple[int, int],
    dtypes: tuple[DType, DType],
    transposed: tuple[bool, bool],
    first_scale: int | None,
) -> int:
    is_packed = first_scale is not None and dtypes[0].is_integer
    a, b = (_PACKED_E2M1 if is_packed else _FORMATS[dtype.name] for dtype in dtypes)
    bits = (
        a << 7
        | b << 10
        | transposed[0] << 15
        | transposed[1] << 16
        | shape[1] >> 3 << 17
        | shape[0] >> 4 << 24
    )
    if first_scale is None:
        return bits | (_F32_SUMS if dtypes[0].is_float else _I32_SUMS) << 4
    is_e8m0, byte = 1, first_scale % SCALES_PER_CELL
    return bits | byte << 4 | is_e8m0 << 23 | byte << 29
