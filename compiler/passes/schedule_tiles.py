"""Maps a tile kernel's grid onto the hardware's blocks.

- A kernel with a producer warp is persistent: each block loops over tiles, so that loads for the next run
  during the end of this one.
- Where one fetch follows the rows of the grid and another its columns, tiles are visited in bands of rows,
  so that those in flight share what L2 holds.
- Where a persistent kernel's loops grow along the fastest axis, a block takes a tile and its mirror image
  together, which evens out the work.
"""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.ir import Block, SSAValue
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.dataflow import Slice, ancestors
from tilecc.compiler.analysis.footprint import rings
from tilecc.compiler.analysis.grid import moving_axes, partitions
from tilecc.compiler.dialects import staging, tc
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.types import bytes_of
from tilecc.compiler.passes.base import TilePass
from tilecc.core.dtypes import i64, u32
from tilecc.core.limits import COMPACT_LIMIT

NEXT_TILE = "next_tile"
Coordinates = dict[int, SSAValue]


@dataclass(frozen=True)
class ScheduleTiles(TilePass):
    name = "schedule-tiles"

    def run(self, kernel: tc.KernelOp) -> None:
        _Scheduler(kernel).apply()


class _Scheduler:
    def __init__(self, kernel: tc.KernelOp) -> None:
        self.kernel, self.axes = kernel, moving_axes(kernel)
        lasting = rings(kernel, "tma")
        self.persistent = bool(lasting)
        self.body = [op for op in kernel.body.block.ops if op not in lasting]
        self.fetches = [op for op in kernel.walk() if isinstance(op, staging.FetchOp | staging.FillOp)]
        self.positions = [op for op in kernel.walk() if isinstance(op, tc.PositionOp)]
        self.builder = Builder.before(self.body[0])
        self.sizes = {axis: self.builder.cast(self.builder.position("grid", axis), u32) for axis in self.axes}

    def apply(self) -> None:
        builder, band = self.builder, self._band_rows()
        if not self.persistent:
            self._bind(self._decode(builder.cast(builder.position("block"), u32), self.sizes, band))
        elif self.axes and not band and self.axes[0] in self._axes_of_control():
            self._mirrored_loop()
        else:
            self._loop(self.sizes, lambda number: self._enter(self._decode(number, self.sizes, band)))
        self.kernel.update(schedule="persistent" if self.persistent else "linear")

    def _axes_of_control(self) -> set[int]:
        return Slice(self.kernel).add(parent for op in self.fetches for parent in ancestors(op)).block_axes()

    def _band_rows(self) -> int:
        """How many rows make a band; 0 for no bands."""
        follows: dict[tuple[bool, ...], int] = {}
        for op in self.fetches:
            axes = Slice(self.kernel).add(op.indices).block_axes()
            follows[tuple(axis in axes for axis in self.axes[:2])] = bytes_of(op.ring)
        if (True, False) not in follows or (False, True) not in follows:
            return 0
        return 16 if follows[True, False] >= follows[False, True] else 8

    def _decode(self, number: SSAValue, sizes: Coordinates, band: int) -> Coordinates:
        apply, found, axes = self.builder.apply, {}, self.axes

        def divide(value: SSAValue, size: SSAValue, is_last: bool = False) -> tuple[SSAValue, SSAValue]:
            if is_last:
                return value, value
            quotient = apply("floordiv", value, size)
            return quotient, apply("sub", value, apply("mul", quotient, size))

        if band:
            column, row, *axes = axes
            number, within = divide(number, apply("mul", sizes[column], sizes[row]), not axes)
            full_height = apply("min", sizes[row], band)
            index, within = divide(within, apply("mul", sizes[column], full_height))
            first = apply("mul", index, full_height)
            found[column], down = divide(within, apply("min", apply("sub", sizes[row], first), band))
            found[row] = apply("add", first, down)
        for axis in axes:
            number, found[axis] = divide(number, sizes[axis], axis == axes[-1])
        return found

    def _loop(self, sizes: Coordinates, visit: Callable[[SSAValue], None]) -> None:
        builder = self.builder
        total = builder.constant(1, u32)
        for size in sizes.values():
            total = builder.apply("mul", total, size)
        block = Block(arg_types=[builder.constant(0, i64).type])
        bounds = builder.position("block"), builder.cast(total, i64), builder.position("blocks")
        builder.insert(tc.ForOp(*bounds, [], block))
        with builder.inside(block):
            visit(builder.cast(block.args[0], u32))
            builder.insert(tc.YieldOp())
        builder.block.add_op(tc.ReturnOp())

    def _mirrored_loop(self) -> None:
        builder, apply, axis = self.builder, self.builder.apply, self.axes[0]
        last = apply("sub", self.sizes[axis], 1)
        halved = self.sizes | {axis: apply("add", apply("shr", last, 1), 1)}

        def visit_pair(number: SSAValue) -> None:
            near = self._decode(number, halved, 0)
            far = apply("sub", last, near[axis])
            count = apply("add", builder.cast(apply("ne", far, near[axis]), i64), 1)

            def visit(side: SSAValue, _: object) -> None:
                self._enter(near | {axis: apply("select", apply("eq", side, 0), far, near[axis])})

            builder.loop((builder.constant(0, i64), count, builder.constant(1, i64)), [], visit)

        self._loop(halved, visit_pair)

    def _enter(self, coordinates: Coordinates) -> None:
        """Moves the kernel's body to where the builder stands, to run for this tile."""
        self._bind(coordinates)
        scope = Block()
        self.builder.insert(tc.ScopeOp([], scope, NEXT_TILE))
        for op in self.body:
            op.detach()
            scope.add_op(op)
        for op in [op for op in scope.walk() if isinstance(op, tc.ReturnOp)]:
            Rewriter.replace_op(op, tc.YieldOp() if op.parent is scope else tc.BreakOp(NEXT_TILE))

    def _bind(self, coordinates: Coordinates) -> None:
        builder, pieces = self.builder, partitions(self.kernel)
        values = {}
        for axis, value in coordinates.items():
            if self.kernel.settings.compact and pieces and pieces[0].piece:
                # Changes nothing, but shows the range analysis that offsets fit 32 bits.
                value = builder.apply("min", value, COMPACT_LIMIT // (pieces[0].piece[axis] or 1))
            values["block", axis] = builder.cast(value, i64)
            values["blocks", axis] = builder.position("grid", axis)
        for op in self.positions:
            if op.result.uses:
                op.result.replace_all_uses_with(values[op.kind.data, op.axis.data])
