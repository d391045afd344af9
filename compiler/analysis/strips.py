"""Finds the axis of each tile that runs along the rows of a kernel's products, if those rows never meet."""

from collections import defaultdict
from collections.abc import Iterator
from math import prod

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.dataflow import Elementwise, Structured, all_ops, find, flows
from tilecc.compiler.analysis.mma_layouts import WGMMA_ROWS
from tilecc.compiler.dialects import tc, tile
from tilecc.compiler.dialects.types import is_tile, shape_of

STRIPS = 3
"""The one count of warp groups that a block has registers for, and that no layout can describe."""

_Axis = tuple[SSAValue, int]
_Place = tuple[int, int]
"""One of an op's operands and results, by its position among them, and an axis of that."""
_InPlace = (
    Elementwise | tc.ConstantOp | tc.AccessOp | tc.CheckOp | tc.ObserveOp | tile.ArangeOp | tile.BroadcastOp
)
_AlongAnAxis = tile.Combination | tile.Reordering | tile.SliceOp | tile.CatOp | tile.TakeOp


def product_in_thirds(kernel: tc.KernelOp) -> tile.MmaOp | None:
    """One whose rows would give three warp groups equal shares, where the compiler chooses the warps."""
    if kernel.settings.track == "tile" and kernel.target.matrix_unit == "wgmma" and not kernel.settings.warps:
        for op in find(kernel, tile.MmaOp):
            shape = shape_of(op.result)
            share, rest = divmod(shape[0], STRIPS * WGMMA_ROWS)
            if len(shape) == 2 and not rest and share.bit_count() == 1:
                return op
    return None


class Rows:
    def __init__(self, kernel: tc.KernelOp, product: tile.MmaOp) -> None:
        self._aligned = {op: list(_aligned(op)) for op in all_ops(kernel)}
        links: dict[_Axis, list[_Axis]] = defaultdict(list)
        for axes in self._groups():
            for axis in axes:
                links[axis] += axes
        self.axes: dict[SSAValue, set[int]] = {}
        """Of the tiles that have any."""
        work: list[_Axis] = [(product.result, 0)]
        while work:
            value, number = work.pop()
            if number not in (found := self.axes.setdefault(value, set())):
                found.add(number)
                work += links[value, number]

    def _groups(self) -> Iterator[list[_Axis]]:
        for op, groups in self._aligned.items():
            values = *op.operands, *op.results
            yield from ([(values[at], axis) for at, axis in group] for group in groups)
            for at, target in flows(op):
                yield from ([(values[at], axis), (target, axis)] for axis in range(len(shape_of(target))))

    def meet_in(self, op: Operation) -> bool:
        """Whether the op may combine or move elements of different rows."""
        apart = {place for group in self._aligned[op] for place in group}
        is_passed_on = isinstance(op, Structured | tc.YieldOp | tc.LabelledExit)
        for at, value in enumerate((*op.operands, *op.results)):
            axes = self.axes.get(value, ())
            if len(axes) > 1 or not (is_passed_on or all((at, axis) in apart for axis in axes)):
                return True
        return False


def _aligned(op: Operation) -> Iterator[list[_Place]]:
    """Groups of axes such that the op's work at one index along them needs no other index."""
    shapes = {at: shape_of(value) for at, value in enumerate((*op.operands, *op.results)) if is_tile(value)}
    if isinstance(op, tile.MmaOp):
        if len(shapes[0]) == 2 and not op.scales:
            yield from ([(axis, axis), (2, axis), (3, axis)] for axis in (0, 1))
    elif isinstance(op, tile.PermuteOp):
        yield from ([(0, old), (1, new)] for new, old in enumerate(op.axes.data))
    elif isinstance(op, tile.ReshapeOp):
        digits: dict[tuple[int, int], list[_Place]] = defaultdict(list)
        for at, shape in shapes.items():
            for axis, size in enumerate(shape):
                digits[prod(shape[:axis]), size].append((at, axis))
        yield from (group for (_, size), group in digits.items() if size > 1 and len(group) == 2)
    elif isinstance(op, _InPlace | _AlongAnAxis):
        for axis in range(max(map(len, shapes.values()), default=0)):
            if not (isinstance(op, _AlongAnAxis) and axis == op.axis.data):
                yield [(at, axis) for at, shape in shapes.items() if shape[axis] > 1]
