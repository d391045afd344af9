"""Chooses the hardware that computes each product, and which way round.

1. A product of f16, bf16, f8, i8 or tf32 with at least 32 bytes of k runs on tensor cores; others on FMAs.
2. It takes `wgmma` or `tcgen05` if the target has one, it has rank 2, 64 rows and 8 columns, and the warps
   are whole warp groups that can hold its accumulator, with none to spare. Otherwise it takes `mma.sync`.
3. Only their first operand has 64 rows, and only that one may be in registers. So a product is computed
   transposed if it has too few rows, or if it is the second operand that has to pass through registers.
4. Where the target has no f8 instruction, f8 operands are widened to f16.
5. Blocks that wait for each other keep out of tensor memory, since each may have to wait for its columns too.
6. A product with scales needs `tcgen05` and 128 rows, or the kernel is refused.
"""

from dataclasses import dataclass

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue

from tilecc.compiler.analysis.dataflow import find
from tilecc.compiler.analysis.lookahead import Load
from tilecc.compiler.analysis.mma_layouts import WARP_GROUP, WGMMA_ROWS, Product
from tilecc.compiler.analysis.operands import Origin, comes_from_product, has_descriptor, is_decoded, sources
from tilecc.compiler.dialects import tc, tile
from tilecc.compiler.dialects.attributes import Word
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.hardware import MMA_DEPTH_BYTES
from tilecc.compiler.dialects.layout import WARP_SIZE, Shape
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.dialects.types import dtype_of, shape_of
from tilecc.compiler.passes.base import TilePass, note_slow_path
from tilecc.compiler.passes.tiles.choose_warps import MOST_ACCUMULATORS_PER_THREAD
from tilecc.core.dtypes import f16
from tilecc.core.errors import reject


@dataclass(frozen=True)
class PlanMma(TilePass):
    name = "plan-mma"
    uses_tensor_memory: bool = True

    def run(self, kernel: tc.KernelOp) -> None:
        if not (products := find(kernel, tile.MmaOp)):
            return
        feeders = {source for op in products for source in sources(op.a) if isinstance(source, tile.MmaOp)}
        best = self._best_unit(kernel)
        for op in products:
            if dtype_of(op.a).is_float and dtype_of(op.a).bits == 8 and not kernel.target.has_f8:
                op.operands[0], op.operands[1] = (Builder.before(op).cast(x, f16) for x in (op.a, op.b))
            # A product that feeds another must give each warp whole rows too, or the two would not line up.
            op.by_rows = UnitAttr() if feeders else None
            is_chained = op in feeders or comes_from_product(op.a)
            unit = _scaled_unit(kernel, op, best) if op.scales else _unit(kernel, op, best, not is_chained)
            op.unit = Word(unit)

    def _best_unit(self, kernel: tc.KernelOp) -> str:
        unit, settings = kernel.target.matrix_unit, kernel.settings
        blocks_wait = settings.cooperative or settings.cluster > 1
        if unit == "tcgen05" and (blocks_wait or not self.uses_tensor_memory):
            why = "its blocks wait for each other" if blocks_wait else "the kernel does not fit with it"
            note_slow_path(kernel, "no product uses tensor memory", why)
            return "mma_sync"
        return "mma_sync" if kernel.has_spare_warps else unit


def _transpose(op: tile.MmaOp) -> None:
    a, b = (Builder.before(op).value(tile.PermuteOp(x, (1, 0))) for x in (op.b, op.a))
    op.operands, op.transposed = [a, b, op.accumulator, *op.scales[::-1]], UnitAttr()


def _scaled_unit(kernel: tc.KernelOp, op: tile.MmaOp, best: str) -> str:
    if shape_of(op.result)[0] < 128:
        _transpose(op)
    if best != "tcgen05" or _obstacle(Product.of(op, kernel.warps).shape, kernel.warps):
        raise reject("E0801", "tensor cores cannot scale this product's operands", span_of(op))
    return best


def _unit(kernel: tc.KernelOp, op: tile.MmaOp, best: str, may_transpose: bool) -> str:
    dtype, shape = dtype_of(op.a), shape_of(op.result)
    has_instruction = dtype.bits == 8 or (dtype.is_float and dtype.bits == 16) or op.precision is not None
    if not has_instruction or shape_of(op.a)[-1] * dtype.itemsize < MMA_DEPTH_BYTES:
        why = "tensor cores need 32 bytes of k in 16 bits, 8 bits or tf32"
        note_slow_path(op, "this product runs on FMAs", why)
        return "fma"
    if best == "mma_sync":
        return best
    obstacle = _obstacle(shape, kernel.warps)
    if may_transpose and not _obstacle(shape[::-1], kernel.warps):
        needs_registers = is_decoded(op.b) or (_is_loaded(op.b) and not has_descriptor(op.b, 0))
        if obstacle or (needs_registers and _is_loaded(op.a) and has_descriptor(op.a, 1)):
            _transpose(op)
            return best
    if obstacle:
        note_slow_path(op, f"this product runs on `mma.sync`, not `{best}`", obstacle)
    return "mma_sync" if obstacle else best


def _is_loaded(operand: SSAValue) -> bool:
    return isinstance(Origin.of(operand).root.owner, Load)


def _obstacle(shape: Shape, warps: int) -> str | None:
    if len(shape) > 2:
        return "it is batched"
    rows, columns = shape
    if rows < WGMMA_ROWS or columns < 8:
        return f"it has fewer than {WGMMA_ROWS} rows or 8 columns"
    if warps not in (4, 8, 16) or rows * columns < warps // WARP_GROUP * WGMMA_ROWS * 8:
        return f"it does not divide among {warps} warps in groups of {WARP_GROUP}"
    # Sixteen warps and their producer leave each thread 96 registers.
    if rows * columns // (warps * WARP_SIZE) > (MOST_ACCUMULATORS_PER_THREAD if warps < 16 else 64):
        return f"its accumulator does not fit the registers of {warps} warps"
    return None
