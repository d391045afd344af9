"""Decides each tile's layout once: seeded by products, then by memory accesses, and spread along every op
through which a layout passes for free."""

from collections import deque
from collections.abc import Callable, Iterable
from math import prod

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.boxes import (
    LINE_BYTES,
    BoxOp,
    box_of,
    coalesced,
    fast_axis,
    is_coalesced,
    vector_width,
)
from tilecc.compiler.analysis.dataflow import Elementwise, flows
from tilecc.compiler.analysis.mma_layouts import Product
from tilecc.compiler.dialects import tc, tile
from tilecc.compiler.dialects.layout import Layout, axis_bases, log2, renaming
from tilecc.compiler.dialects.types import array_of, dtype_of, is_tile, shape_of, size_of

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
    return result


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


class Layouts:
    def __init__(self, kernel: tc.KernelOp) -> None:
        self.warps = kernel.warps
        self.chosen: dict[SSAValue, Layout] = {}
        self.recomputable: dict[SSAValue, int] = {}
        """Tiles made from scalars alone, by depth. Each user gets its own copy, in the layout it wants."""
        self._links: dict[SSAValue, list[tuple[SSAValue, Callable[[Layout], Layout | None]]]] = {}
        self._widths: dict[int, int] = {}
        ops = list(kernel.walk())
        for op in ops:
            self._survey(op)
        for op in ops:
            if isinstance(op, tile.MmaOp):
                self.chosen[op.result] = compact(Product.of(op, self.warps).accumulator)
        self._spread(list(self.chosen))
        seeds: list[tuple[SSAValue, BoxOp | None]] = [(box_of(op), op) for op in ops if isinstance(op, BoxOp)]
        seeds += [(value, None) for op in ops for value in tiles(op.results)]
        seeds += [(value, None) for value in self._links]
        for value, access in sorted(seeds, key=lambda seed: -size_of(seed[0])):
            if value not in self.chosen and value not in self.recomputable:
                self.chosen[value] = self.for_access(access) if access else self.default(value)
                self._spread([value])

    def default(self, value: SSAValue) -> Layout:
        shape = shape_of(value)
        return coalesced(
            shape, max((a for a, size in enumerate(shape) if size > 1), default=0), 1, self.warps
        )

    def for_access(self, op: BoxOp, wanted: Layout | None = None) -> Layout:
        """`wanted` if the box can be accessed well in it, or else a layout in which it can."""
        if wanted and is_coalesced(op, wanted):
            return wanted
        box = box_of(op)
        fast = fast_axis(array_of(op.array), shape_of(box))
        if wanted:
            run = LINE_BYTES // dtype_of(box).itemsize
            return coalesced(shape_of(box), fast, vector_width(op), self.warps, run, wanted)
        return coalesced(shape_of(box), fast, self._widths[size_of(box)], self.warps)

    def _survey(self, op: Operation) -> None:
        operands, results = tiles(op.operands), tiles(op.results)
        if isinstance(op, BoxOp):
            size = size_of(box_of(op))
            self._widths[size] = max(self._widths.get(size, 1), vector_width(op))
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
        elif isinstance(op, tc.AccessOp | tc.CheckOp):
            group = [value for value in operands + results if value not in self.recomputable]
            for value in group[1:]:
                self._unite(group[0], value)
        elif not isinstance(op, tc.ForOp | tc.LoopOp):
            for operand in operands:
                for result in results:
                    self._link(operand, result, lambda layout: result_layout(op, layout))
                    if not isinstance(op, tile.ReduceOp | tile.SliceOp):
                        self._link(result, operand, lambda layout: operand_layout(op, layout))
                if isinstance(op, tile.Combination):
                    self._unite(operands[0], operand)

    def _link(self, source: SSAValue, target: SSAValue, derive: Callable[[Layout], Layout | None]) -> None:
        if target not in self.recomputable:
            self._links.setdefault(target, [])
            if source not in self.recomputable:
                self._links.setdefault(source, []).append((target, derive))

    def _unite(self, first: SSAValue, second: SSAValue) -> None:
        self._link(first, second, lambda layout: layout)
        self._link(second, first, lambda layout: layout)

    def _spread(self, sources: list[SSAValue]) -> None:
        queue = deque(sources)
        while queue:
            source = queue.popleft()
            for target, derive in self._links.get(source, ()):
                if target not in self.chosen and (layout := derive(self.chosen[source])) is not None:
                    self.chosen[target] = layout
                    queue.append(target)
