"""Maps a tile kernel's grid onto the hardware's blocks as `analysis/grid_plan.py` decides, and records that
in the kernel's `schedule`, `order` and `cluster`.

1. Blocks pair only if whether and how often they fetch, early returns included, is the same for all.
2. They pair only if a tile is harmless to compute twice: no atomic, no print, and no load but of a `Tensor`.
3. A pair shares a ring where both agree on the axes that its boxes follow, if half a slot stays aligned.
4. With an odd number of tiles, the last block repeats its neighbour's and stores nothing.
5. Each tile is otherwise visited once, and its positions are those in the kernel's own grid.
6. In a persistent kernel, or one with TMA rings or tensor memory, a return ends only the tile.
7. TMA rings, and a multiplier's sums and scales, stay outside the loop over tiles.
8. A SIMT kernel's grid is the hardware's already.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.dataflow import find
from tilecc.compiler.analysis.footprint import BUFFER_ALIGNMENT, cycles, lasting_ops, rings
from tilecc.compiler.analysis.grid import partitions
from tilecc.compiler.analysis.grid_plan import Fetches, plan_grid
from tilecc.compiler.analysis.mma_layouts import uses_tensor_memory
from tilecc.compiler.dialects import memory, staging, tc, tile
from tilecc.compiler.dialects.attributes import Int
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.passes.base import TilePass
from tilecc.core.dtypes import bool_, i64, u32
from tilecc.core.limits import COMPACT_LIMIT

NEXT_TILE = "next_tile"
Coordinates = dict[int, SSAValue]


@dataclass(frozen=True)
class ScheduleTiles(TilePass):
    name = "schedule-tiles"
    clusters: bool = True

    def run(self, kernel: tc.KernelOp) -> None:
        if kernel.settings.track == "simt":
            return _keep_grid(kernel)
        fetches = Fetches(kernel)
        plan = plan_grid(kernel, fetches)
        schedule = "persistent" if plan.is_persistent else "linear"
        kernel.update(schedule=schedule, order=plan.order, cluster=plan.cluster if self.clusters else 1)
        return _Scheduler(kernel, fetches).apply()


def _keep_grid(kernel: tc.KernelOp) -> None:
    if (lasting := lasting_ops(kernel)) or uses_tensor_memory(kernel):
        body, builder = [op for op in kernel.body.block.ops if op not in lasting], Builder(kernel.body.block)
        builder.scope_without_returns(body, NEXT_TILE)
        builder.insert(tc.ReturnOp())


class _Scheduler:
    """Hardware blocks take numbers, a number becomes a place in the order, and a place one tile or two."""

    def __init__(self, kernel: tc.KernelOp, fetches: Fetches) -> None:
        self.kernel, self.axes, self.followed = kernel, fetches.axes, fetches.followed
        self.settings, self.lasting = kernel.settings, lasting_ops(kernel)
        self.body = [op for op in kernel.body.block.ops if op not in self.lasting]
        self.positions = [op for op in find(kernel, tc.PositionOp) if op.is_in_grid]
        self.band = self.settings.order if isinstance(self.settings.order, int) else 0
        self.builder = Builder.before(self.body[0])
        self.sizes = {axis: self.builder.cast(self.builder.position("grid", axis), u32) for axis in self.axes}

    def apply(self) -> None:
        builder, apply = self.builder, self.builder.apply
        places, visit = self._mirrored() if self.settings.order == "mirrored" else (self.sizes, self._enter)
        may_return = not self.lasting and not uses_tensor_memory(self.kernel)
        if self.settings.schedule == "linear" and may_return and places is self.sizes:
            self._bind(self._decode(builder.cast(builder.position("block"), u32), places))
            return
        count = self._count(places)
        if self.settings.cluster > 1:
            self._take_numbers(
                apply("add", count, apply("and", count, 1)), partial(self._visit_as_pair, count)
            )
        else:
            self._take_numbers(count, lambda number: visit(self._decode(number, places)))
        builder.block.add_op(tc.ReturnOp())

    def _count(self, sizes: Coordinates) -> SSAValue:
        return reduce(
            lambda a, b: self.builder.apply("mul", a, b), sizes.values(), self.builder.constant(1, u32)
        )

    def _decode(self, number: SSAValue, sizes: Coordinates) -> Coordinates:
        apply, found, axes = self.builder.apply, {}, self.axes

        def divide(value: SSAValue, size: SSAValue, is_last: bool = False) -> tuple[SSAValue, SSAValue]:
            if is_last:
                return value, value
            # The `max` spares a test for zero: no grid with a block has an empty axis.
            quotient = apply("floordiv", value, apply("max", size, 1))
            return quotient, apply("sub", value, apply("mul", quotient, size))

        if self.band:
            column, row, *axes = axes
            number, within = divide(number, apply("mul", sizes[column], sizes[row]), not axes)
            full_height = apply("min", sizes[row], self.band)
            index, within = divide(within, apply("mul", sizes[column], full_height))
            first = apply("mul", index, full_height)
            found[column], down = divide(within, apply("min", apply("sub", sizes[row], first), self.band))
            found[row] = apply("add", first, down)
        for axis in axes:
            number, found[axis] = divide(number, sizes[axis], axis == axes[-1])
        return found

    def _take_numbers(self, count: SSAValue, visit: Callable[[SSAValue], None]) -> None:
        builder, first = self.builder, self.builder.position("block")
        end = builder.cast(count, i64)
        if self.settings.schedule == "persistent":
            builder.loop(
                (first, end, builder.position("blocks")), [], lambda at, _: visit(builder.cast(at, u32))
            )
        else:
            builder.branch(builder.apply("lt", first, end), lambda: visit(builder.cast(first, u32)))

    def _visit_as_pair(self, count: SSAValue, number: SSAValue) -> None:
        builder, apply = self.builder, self.builder.apply
        stores = [
            op for op in self.kernel.walk() if isinstance(op, tc.StoreOp | tile.StoreOp | staging.BulkStoreOp)
        ]
        ours, theirs = (
            self._decode(apply("min", tile_number, apply("sub", count, 1)), self.sizes)
            for tile_number in (number, apply("xor", number, 1))
        )
        for ring in rings(self.kernel, "tma"):
            if cycles(ring) and ring.slot_bytes >= 2 * BUFFER_ALIGNMENT:
                ring.sharers = Int(2)
                same = builder.all_of(*(apply("eq", ours[a], theirs[a]) for a in sorted(self.followed[ring])))
                builder.insert(staging.ShareOp(ring.result, same or builder.constant(True, bool_)))
        is_own = apply("lt", number, count)
        self._enter(ours)
        for store in stores:
            _guard(store, is_own)

    def _mirrored(self) -> tuple[Coordinates, Callable[[Coordinates], None]]:
        """The near half of the grid, and what visits a tile of it and its mirror image."""
        builder, apply, axis = self.builder, self.builder.apply, self.axes[0]
        last = apply("sub", self.sizes[axis], 1)

        def visit_both(near: Coordinates) -> None:
            far = apply("sub", last, near[axis])
            count = apply("add", builder.cast(apply("ne", far, near[axis]), i64), 1)

            def visit(side: SSAValue, _: object) -> None:
                self._enter(near | {axis: apply("select", apply("eq", side, 0), far, near[axis])})

            builder.loop((builder.constant(0, i64), count, builder.constant(1, i64)), [], visit)

        return self.sizes | {axis: apply("add", apply("shr", last, 1), 1)}, visit_both

    def _enter(self, coordinates: Coordinates) -> None:
        """Moves the kernel's body to where the builder stands, to run for this tile."""
        self._bind(coordinates)
        self.builder.scope_without_returns(self.body, NEXT_TILE)

    def _bind(self, coordinates: Coordinates) -> None:
        builder, pieces = self.builder, partitions(self.kernel)
        values = {}
        for axis, value in coordinates.items():
            if self.kernel.settings.compact and pieces and pieces[0].piece:
                last = (COMPACT_LIMIT - 1) // (pieces[0].piece[axis] or 1)
                value = builder.value(memory.WithinOp(value, 0, last))
            values["block", axis] = builder.cast(value, i64)
            values["blocks", axis] = builder.position("grid", axis)
        for op in self.positions:
            if op.result.uses:
                op.result.replace_all_uses_with(values[op.kind.data, op.axis.data])


def _guard(op: Operation, condition: SSAValue) -> None:
    builder = Builder.before(op)
    builder.branch(condition, lambda: builder.copy([op], {}))
    Rewriter.erase_op(op)
