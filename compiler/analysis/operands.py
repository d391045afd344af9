"""Where the operands of a product come from."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.boxes import fast_axis_of
from tilecc.compiler.analysis.copies import swizzled
from tilecc.compiler.analysis.dataflow import Elementwise
from tilecc.compiler.analysis.lookahead import Load
from tilecc.compiler.analysis.mma_layouts import MatrixDescriptor, describe
from tilecc.compiler.dialects import staging, tc, tile
from tilecc.compiler.dialects.layout import Placement, Shape, axis_bases, renaming
from tilecc.compiler.dialects.types import dtype_of, is_tile, placement_of, shape_of

_View = tile.ReshapeOp | tile.PermuteOp


@dataclass(frozen=True)
class Origin:
    """An operand as a tile that was only reshaped and permuted since."""

    root: SSAValue
    views: tuple[Operation, ...]

    @staticmethod
    def of(value: SSAValue) -> "Origin":
        views: list[Operation] = []
        while isinstance(value.owner, _View):
            views.insert(0, value.owner)
            value = value.owner.input
        return Origin(value, tuple(views))

    @property
    def placement(self) -> Placement:
        """The root in shared memory, with rows running as they do where it was loaded from."""
        shape, source = shape_of(self.root), self.root.owner
        if isinstance(source, staging.ReadOp):
            return placement_of(source.buffer)
        fast = fast_axis_of(source) if isinstance(source, Load) else len(shape) - 1
        return swizzled(shape, fast, dtype_of(self.root).itemsize)

    @property
    def viewed_placement(self) -> Placement:
        placement = self.placement
        for view in self.views:
            if isinstance(view, tile.PermuteOp):
                placement = placement.renamed(
                    renaming(shape_of(view.input), shape_of(view.result), view.axes.data)
                )
        return placement


def descriptor(shape: Shape, placement: Placement, depth_axis: int, itemsize: int) -> MatrixDescriptor | None:
    return describe(placement, axis_bases(shape, 1 - depth_axis), axis_bases(shape, depth_axis), itemsize)


def has_descriptor(operand: SSAValue, depth_axis: int) -> bool:
    placement = Origin.of(operand).viewed_placement
    return descriptor(shape_of(operand), placement, depth_axis, dtype_of(operand).itemsize) is not None


def users_through_views(value: SSAValue) -> Iterator[tuple[Operation, int]]:
    """Each op that takes the tile, as it is or reshaped and permuted, with the operand's position."""
    for use in value.uses:
        if isinstance(use.operation, _View):
            yield from users_through_views(use.operation.result)
        else:
            yield use.operation, use.index


def products_taking(value: SSAValue) -> list[tuple[tile.MmaOp, int]]:
    return [(op, at) for op, at in users_through_views(value) if isinstance(op, tile.MmaOp) and at < 2]


def sources(value: SSAValue, through: tuple[type, ...] = ()) -> set[Operation]:
    """The ops from whose tiles this one is computed elementwise, or `through` further kinds of op."""
    work, seen, found = [value], {value}, set()
    while work:
        op = work.pop().owner
        if isinstance(op, Operation) and isinstance(op, (Elementwise, tc.IfOp, *through)):
            inputs = {given for inner in op.walk() for given in inner.operands if is_tile(given)} - seen
            seen |= inputs
            work += inputs
        elif isinstance(op, Operation):
            found.add(op)
    return found


def comes_from_product(value: SSAValue) -> bool:
    """Whether the tile is computed elementwise from a product, and so already lies as an operand would."""
    return any(isinstance(op, tile.MmaOp) for op in sources(value))


def is_decoded(value: SSAValue) -> bool:
    """Whether the tile is converted, scaled or unpacked from what its own block has just loaded."""
    root = Origin.of(value).root
    found = sources(root, through=(tile.ReshapeOp, tile.PermuteOp, tile.BroadcastOp, tile.SliceOp))
    loads = [op for op in found if isinstance(op, Load | staging.ReadOp)]
    is_plain = all(op in loads or isinstance(op, tc.ConstantOp | tile.ArangeOp) for op in found)
    return is_plain and root.owner not in loads and any(op.parent is root.owner.parent for op in loads)
