"""An estimate of the registers that a tile kernel's threads need, and of how many they may have."""

from collections.abc import Callable, Iterable, Sequence
from math import ceil

from xdsl.ir import Block, Operation, SSAValue

from tilecc.compiler.analysis.dataflow import Elementwise, holds, used_in
from tilecc.compiler.analysis.footprint import rings
from tilecc.compiler.analysis.lookahead import Load
from tilecc.compiler.analysis.operands import products_taking
from tilecc.compiler.analysis.roles import EVEN_REGISTERS, LEAST_PRODUCER_REGISTERS, Roles
from tilecc.compiler.dialects import tc, tile
from tilecc.compiler.dialects.layout import WARP_SIZE
from tilecc.compiler.dialects.types import dtype_of, is_tile, layout_of, size_of

SCALAR_REGISTERS = 16
"""Set aside for addresses, counters and the temporaries of one op."""
SPARE_REGISTERS = 8
OPERAND_REGISTERS = 40
LEAST_SCALER_REGISTERS = 88
_View = tile.BroadcastOp | tile.ReshapeOp | tile.PermuteOp | tile.SliceOp


def register_budget(kernel: tc.KernelOp, producer_registers: int = LEAST_PRODUCER_REGISTERS) -> int:
    """What each thread has for tiles."""
    blocks = kernel.settings.min_blocks or 1
    roles = Roles(kernel.consumers, bool(rings(kernel, "tma")), kernel.target, producer_registers, blocks)
    limit = kernel.settings.max_registers if not roles.has_producer else None
    return min(roles.consumer_registers, limit or 255) - SCALAR_REGISTERS


def fits_registers(kernel: tc.KernelOp, blocks: int) -> bool:
    """Whether so many blocks can share a multiprocessor without spilling."""
    has_producer = bool(rings(kernel, "tma"))
    each = Roles(
        kernel.warps, has_producer, kernel.target, LEAST_PRODUCER_REGISTERS, blocks
    ).consumer_registers
    return (
        Pressure(registers_of).peak(list(kernel.body.block.ops)) + SCALAR_REGISTERS + SPARE_REGISTERS <= each
    )


def scaler_registers(consumer: Sequence[Operation]) -> int:
    """A scaler holds whole tiles, often a byte to a register. So its group keeps what the two others can
    spare."""
    needed = ceil((Pressure(registers_of).peak(consumer) + SCALAR_REGISTERS + SPARE_REGISTERS) / 8) * 8
    return max(EVEN_REGISTERS - 2 * max(needed - EVEN_REGISTERS, 0), LEAST_SCALER_REGISTERS)


def leaves_room_for_a_producer(kernel: tc.KernelOp) -> bool:
    """Before there are layouts, and for warps that read their products' operands into registers. Those of
    the largest block have too few for even that. An epilogue takes its sums a few at a time."""
    ops = list(kernel.body.block.ops)
    end = max(at for at, op in enumerate(ops, 1) if holds(op, tile.MmaOp))
    made = {result for op in ops[:end] for result in op.results}
    words = live_words(ops[:end], [value for op in ops[end:] for value in used_in(op) & made])
    each = words / (kernel.warps * WARP_SIZE) + SCALAR_REGISTERS + OPERAND_REGISTERS
    return each <= Roles(kernel.warps, True, kernel.target, LEAST_PRODUCER_REGISTERS).consumer_registers


def live_words(ops: Sequence[Operation], live_out: Iterable[SSAValue] = ()) -> float:
    """The most that a block holds at once. A loaded operand of a product stays in shared memory."""

    def cost(value: SSAValue) -> float:
        return 0 if isinstance(value.owner, Load) and products_taking(value) else words_of(value)

    return Pressure(cost).peak(ops, live_out)


def registers_of(value: SSAValue) -> float:
    """In each thread, once the tile has a layout."""
    return layout_of(value).size * dtype_of(value).bits / 32


def words_of(value: SSAValue) -> float:
    """In the whole block."""
    return size_of(value) * dtype_of(value).bits / 32


class Pressure:
    """Counts the tiles that are live between two ops. An op's own temporaries are few, as it is unrolled."""

    def __init__(self, cost: Callable[[SSAValue], float]) -> None:
        self._cost = cost
        self._holders: dict[SSAValue, frozenset[SSAValue]] = {}

    def total(self, values: Iterable[SSAValue]) -> float:
        return sum(map(self._cost, self._held(values)))

    def peak(self, ops: Sequence[Operation], live_out: Iterable[SSAValue] = ()) -> float:
        live = self._held(live_out)
        most = self.total(live)
        for op in reversed(ops):
            live -= set(op.results)
            if isinstance(op, tc.ForOp | tc.LoopOp):
                around = live | self._held(
                    v
                    for v in (v for inner in op.body.block.ops for v in used_in(inner))
                    if not _is_inside(v, op)
                )
            else:
                around = live
            for region in op.regions:
                most = max(most, self.peak(list(region.block.ops), around))
            live |= self._held(v for v in used_in(op) if not op.regions or not _is_inside(v, op))
            most = max(most, self.total(live))
        return most

    def _held(self, values: Iterable[SSAValue]) -> set[SSAValue]:
        return set().union(*map(self._holders_of, values))

    def _holders_of(self, value: SSAValue) -> frozenset[SSAValue]:
        """The tiles whose registers the value keeps alive. A view shares its input's, and what is spread
        from smaller tiles is made where it is used."""
        if (found := self._holders.get(value)) is None:
            op = value.owner
            if not is_tile(value) or isinstance(op, tc.ConstantOp | tile.ArangeOp):
                found = frozenset()
            elif isinstance(op, _View):
                found = self._holders_of(op.input)
            elif isinstance(op, Elementwise):
                sources = frozenset(self._held(op.operands))
                found = sources if sum(map(size_of, sources)) < size_of(value) else frozenset([value])
            else:
                found = frozenset([value])
            self._holders[value] = found
        return found


def _is_inside(value: SSAValue, op: Operation) -> bool:
    block = value.owner if isinstance(value.owner, Block) else value.owner.parent
    return block is not None and op.is_ancestor(block)
