"""Decides each tile's layout once: seeded by products, then by memory accesses, and spread along every op
through which a layout passes for free."""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from itertools import starmap
from math import prod
from typing import TypeGuard

from xdsl.ir import Block, Operation, SSAValue

from tilecc.compiler.analysis.accesses import lanes_of
from tilecc.compiler.analysis.boxes import (
    LINE_BYTES,
    BoxOp,
    coalesced,
    fast_axis_of,
    is_coalesced,
    is_realigned,
    leading,
    run_width,
    vector_width,
)
from tilecc.compiler.analysis.dataflow import Elementwise, ancestors, flows
from tilecc.compiler.analysis.mma_layouts import Product
from tilecc.compiler.analysis.tensor_layouts import scale_cells
from tilecc.compiler.dialects import staging, tc, tile
from tilecc.compiler.dialects.layout import Layout, axis_bases, log2, renaming
from tilecc.compiler.dialects.types import dtype_of, is_tile, placement_of, shape_of, size_of
from tilecc.core.limits import VECTOR_BYTES

Generator = tc.ConstantOp | tile.ArangeOp | Elementwise | tile.BroadcastOp | tile.ReshapeOp | tile.PermuteOp
RECOMPUTE_DEPTH = 48


def tiles(values: Iterable[SSAValue]) -> list[SSAValue]:
    return [value for value in values if is_tile(value)]


def compact(layout: Layout) -> Layout:
    return layout.with_registers(filter(None, layout.registers))


def operand_layout(op: Operation, result: Layout) -> Layout:
    """The layout in which an op's operands give its result in this one, with no data moved."""
    if isinstance(op, tile.BroadcastOp | tile.CatOp):
        return result.renamed(renaming(shape_of(op.result), shape_of(op.operands[0])))
    if isinstance(op, tile.PermuteOp):
        names = renaming(shape_of(op.input), shape_of(op.result), op.axes.data)
        return result.renamed({new: old for old, new in names.items()})
    if isinstance(op, tile.SliceOp):
        return result.renamed({new: old for old, new in slice_names(op).items()}).completed(
            shape_of(op.input)
        )
    return result


def _slices_a_read(op: Operation) -> bool:
    """Whether it takes much of a buffer, which may as well be read in a layout that suits the slice."""
    is_read = isinstance(op, tile.SliceOp) and isinstance(op.input.owner, staging.ReadOp)
    return is_read and size_of(op.operands[0]) <= 4 * size_of(op.results[0])


def slice_names(op: tile.SliceOp) -> dict[int, int]:
    """The input's bases as the slice's."""
    source, target, axis = shape_of(op.input), shape_of(op.result), op.axis.data
    names = {old: new for old, new in renaming(source, target).items() if old not in axis_bases(source, axis)}
    return names | dict(
        zip(axis_bases(source, axis)[log2(op.step.data) :], axis_bases(target, axis), strict=False)
    )


def slice_start(op: tile.SliceOp) -> int:
    return op.start.data * prod(shape_of(op.input)[op.axis.data + 1 :])


def result_layout(op: Operation, source: Layout) -> Layout | None:
    """The layout that an op's result has by itself, if it keeps elements within their warps."""
    shapes = shape_of(op.operands[0]), shape_of(op.results[0])
    if isinstance(op, tile.SliceOp):
        names = slice_names(op)
        stays = all(base in names for base in source.warps if base) and not any(
            slice_start(op) & b for b in names
        )
        return source.renamed(names) if stays else None
    if isinstance(op, tile.PermuteOp):
        return source.renamed(renaming(*shapes, op.axes.data))
    if isinstance(op, tile.ReduceOp | tile.CatOp):
        return source.renamed(renaming(*shapes)).completed(shapes[1])
    return None if isinstance(op, tile.BroadcastOp) else source


def alike(op: tile.TakeOp) -> list[SSAValue]:
    """The operands that are best laid out as the result."""
    return [value for value in op.operands if shape_of(value) == shape_of(op.result)]


def moves_vectors(op: Operation) -> TypeGuard[tc.AccessOp]:
    """A box, or a gather, scatter or atomic whose indices make runs of neighbours."""
    return isinstance(op, BoxOp) or (isinstance(op, tc.AccessOp) and vector_width(op) > 1)


def _loop_depth(place: Operation | Block) -> int:
    op = place if isinstance(place, Operation) else place.first_op
    return sum(isinstance(outer, tc.ForOp | tc.LoopOp) for outer in ancestors(op)) if op else 0


def _row_axis(buffer: SSAValue) -> int:
    shape, placement = shape_of(buffer), placement_of(buffer)
    long = (axis for axis, size in enumerate(shape) if size > 1)
    return min(long, key=lambda axis: placement.plain(axis_bases(shape, axis)[0]), default=0)


def suits_copies(buffer: SSAValue, layout: Layout) -> bool:
    """Whether each thread holds runs of just 16 bytes of the buffer, and the next lanes the next runs."""
    row = axis_bases(shape_of(buffer), _row_axis(buffer))
    run = len(leading(row, layout.registers))
    is_dense = dtype_of(buffer).itemsize << run == VECTOR_BYTES and layout.lanes[:2] == tuple(
        row[run : run + 2]
    )
    return is_dense and not layout.copies_mask


class Layouts:
    def __init__(self, kernel: tc.KernelOp) -> None:
        self.warps = kernel.warps
        self.chosen: dict[SSAValue, Layout] = {}
        self.recomputable: dict[SSAValue, int] = {}
        """Tiles made from scalars alone, by depth. Each user gets its own copy, in the layout it wants."""
        self._links: dict[SSAValue, list[tuple[SSAValue, Callable[[Layout], Layout | None], int]]] = {}
        """What each tile's layout implies for others, and in how many loops a conversion would be."""
        self._depth = self._least_depth = 0
        self._widths: dict[int, int] = {}
        self._widest: dict[int, int] = {}
        """L2 applies atomics by sectors, so a thread's run is no longer than one of their instructions."""
        self._joined: set[int] = set()
        """The sizes of what `tile.cat` makes from accessed tiles."""
        ops = list(kernel.walk())
        for op in ops:
            self._depth = _loop_depth(op)
            self._survey(op)
        self._widen_unaligned([op for op in ops if isinstance(op, tc.AccessOp) and lanes_of(op)])
        products = {op: Product.of(op, self.warps) for op in ops if isinstance(op, tile.MmaOp)}
        self.chosen |= {op.result: compact(product.result) for op, product in products.items()}
        seeds: list[tuple[Operation, SSAValue, Callable[[], Layout]]] = [
            (op, op.a, partial(compact, p.a)) for op, p in products.items() if is_tile(op.a)
        ]
        scales = (
            (op, each, scale_cells(shape_of(each), self.warps)) for op in products for each in op.scales
        )
        seeds += [(op, each, partial(compact, cells.layout)) for op, each, cells in scales]
        accessed = ((op, *seed) for op in ops for seed in self._seeds_of(op))
        seeds += sorted(accessed, key=lambda seed: -size_of(seed[1]))
        # Inner loops are served first, which leaves conversions to where they run least often.
        for depth in range(max(map(_loop_depth, ops)), -1, -1):
            self._least_depth = depth
            self._spread(list(self.chosen))
            for op, value, choose in seeds:
                if _loop_depth(op) == depth:
                    self._seed(value, choose)
        values = [*(value for op in ops for value in tiles(op.results)), *self._links]
        for value in sorted(values, key=lambda value: (-_loop_depth(value.owner), -size_of(value))):
            self._seed(value, partial(self.default, value))

    def _seed(self, value: SSAValue, choose: Callable[[], Layout]) -> None:
        if value not in self.chosen and value not in self.recomputable:
            self.chosen[value] = choose()
            self._spread([value])

    def _seeds_of(self, op: Operation) -> list[tuple[SSAValue, Callable[[], Layout]]]:
        if moves_vectors(op):
            return [(value, partial(self.for_access, op)) for value in tiles((*op.results, *op.operands))]
        if isinstance(op, staging.ReadOp):
            width = self._widths[size_of(op.result)]
            return [
                (op.result, partial(coalesced, shape_of(op.result), _row_axis(op.buffer), width, self.warps))
            ]
        if isinstance(op, staging.FetchOp):
            return [(value, partial(self.for_copies, op.result)) for value in tiles(op.operands)]
        return []

    def default(self, value: SSAValue) -> Layout:
        shape, size = shape_of(value), size_of(value)
        last = max((axis for axis, length in enumerate(shape) if length > 1), default=0)
        return coalesced(shape, last, self._widths[size] if size in self._joined else 1, self.warps)

    def for_copies(self, buffer: SSAValue) -> Layout:
        width = VECTOR_BYTES // dtype_of(buffer).itemsize
        return coalesced(shape_of(buffer), _row_axis(buffer), width, self.warps, whole_vectors=True)

    def for_access(self, op: tc.AccessOp, wanted: Layout | None = None) -> Layout:
        """`wanted` if the tile can be accessed well in it, or else a layout in which it can."""
        if wanted and is_coalesced(op, wanted):
            return wanted
        shape, fast = lanes_of(op), fast_axis_of(op)
        if wanted:
            run = LINE_BYTES // dtype_of(op.array).itemsize
            return coalesced(shape, fast, vector_width(op), self.warps, run, wanted)
        return coalesced(shape, fast, self._widths[prod(shape)], self.warps)

    def _note_width(self, size: int, width: int) -> None:
        self._widths[size] = min(max(self._widths.get(size, 1), width), self._widest.get(size, VECTOR_BYTES))

    def _widen_unaligned(self, accesses: list[tc.AccessOp]) -> None:
        """Elements under a word gain from 16-byte runs even in unaligned rows, unless that leaves some access
        to a tile of their size with single elements, which would then lie far apart."""
        for size in {prod(lanes_of(op)) for op in accesses}:
            items = {op: dtype_of(op.array).itemsize for op in accesses if prod(lanes_of(op)) == size}
            narrow = {op: item for op, item in items.items() if vector_width(op) * item < VECTOR_BYTES}
            if (least := min(narrow.values(), default=4)) < 4:
                width = max(VECTOR_BYTES // least, self._widths.get(size, 1))
                layouts = {op: coalesced(lanes_of(op), fast_axis_of(op), width, self.warps) for op in narrow}
                if size not in self._widest and all(starmap(is_realigned, layouts.items())):
                    self._note_width(size, width)

    def _survey(self, op: Operation) -> None:
        operands, results = tiles(op.operands), tiles(op.results)
        if isinstance(op, tc.AtomicOp) and run_width(op) > 1:
            self._widest[prod(lanes_of(op))] = vector_width(op)
            self._note_width(prod(lanes_of(op)), vector_width(op))
        elif moves_vectors(op):
            self._note_width(prod(lanes_of(op)), vector_width(op))
        elif isinstance(op, staging.ReadOp):
            self._note_width(size_of(op.result), VECTOR_BYTES // dtype_of(op.result).itemsize)
        elif isinstance(op, tile.CatOp) and size_of(op.low) in self._widths:
            self._note_width(size_of(op.result), self._widths[size_of(op.low)])
            self._joined.add(size_of(op.result))
        if isinstance(op, Generator) and results:
            depth = 1 + max((self.recomputable.get(value, RECOMPUTE_DEPTH) for value in operands), default=0)
            if depth <= RECOMPUTE_DEPTH:
                self.recomputable[op.result] = depth
                return
        for position, target in flows(op):
            if is_tile(target):
                self._unite(op.operands[position], target)
        if isinstance(op, tile.MmaOp):
            self._unite(op.accumulator, op.result)
        elif isinstance(op, tile.TakeOp):
            for operand in alike(op):
                self._unite(operand, op.result)
        elif isinstance(op, tc.AccessOp | tc.CheckOp):
            group = [value for value in operands + results if value not in self.recomputable]
            for value in group[1:]:
                self._unite(group[0], value)
        elif not isinstance(op, tc.ForOp | tc.LoopOp):
            for operand in operands:
                for result in results:
                    self._link(operand, result, lambda layout: result_layout(op, layout))
                    if not isinstance(op, tile.ReduceOp | tile.SliceOp) or _slices_a_read(op):
                        self._link(result, operand, lambda layout: operand_layout(op, layout))
                if isinstance(op, tile.Combination):
                    self._unite(operands[0], operand)

    def _link(self, source: SSAValue, target: SSAValue, derive: Callable[[Layout], Layout | None]) -> None:
        if target not in self.recomputable:
            self._links.setdefault(target, [])
            if source not in self.recomputable:
                self._links.setdefault(source, []).append((target, derive, self._depth))

    def _unite(self, first: SSAValue, second: SSAValue) -> None:
        self._link(first, second, lambda layout: layout)
        self._link(second, first, lambda layout: layout)

    def _spread(self, sources: list[SSAValue]) -> None:
        queue = deque(sources)
        while queue:
            source = queue.popleft()
            for target, derive, depth in self._links.get(source, ()):
                is_due = target not in self.chosen and depth >= self._least_depth
                if is_due and (layout := derive(self.chosen[source])) is not None:
                    self.chosen[target] = layout
                    queue.append(target)
