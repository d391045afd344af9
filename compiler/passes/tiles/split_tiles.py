"""Splits each tile into parts whose sizes are powers of two, which is all that a layout can describe.

Equal parts share a layout, so a reduction folds them before any thread talks to another. A kernel with
products gets the fewest parts, as tensor cores prefer large ones.

1. A part of a box, or of an `arange`, starts at its own place in the whole.
2. The parts of a reduction or a scan combine in order, and regroup only if the combiner is commutative.
3. A product sums over every part of k. What is too short for tensor cores is padded with zeros.
4. Padding never shows: it sorts last, and no index reaches it.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce, singledispatchmethod
from itertools import groupby

from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.boxes import BoxOp
from tilecc.compiler.analysis.dataflow import Structured, find, holds
from tilecc.compiler.analysis.operands import comes_from_product
from tilecc.compiler.dialects import tc, tile
from tilecc.compiler.dialects.attributes import Int, Ints
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.hardware import MMA_DEPTH_BYTES
from tilecc.compiler.dialects.layout import Shape
from tilecc.compiler.dialects.sort_keys import from_key, to_key
from tilecc.compiler.dialects.types import TileType, dtype_of, is_tile, shape_of, size_of, tile_type
from tilecc.compiler.passes.base import TilePass, note_slow_path
from tilecc.compiler.passes.tiles.parts import (
    Box,
    Parts,
    Reshaping,
    along,
    boxes,
    cuts,
    extract,
    rounded_up,
    sizes,
)

Values = Sequence[SSAValue]


class SplitTiles(TilePass):
    name = "split-tiles"

    def run(self, kernel: tc.KernelOp) -> None:
        if any(_needs_parts(found) for op in kernel.walk() for found in op.result_types):
            _Splitter(kernel).run()


def _needs_parts(type: Attribute) -> bool:
    return isinstance(type, TileType) and any(size & size - 1 for size in shape_of(type))


class _Splitter:
    def __init__(self, kernel: tc.KernelOp) -> None:
        self.kernel, self.builder = kernel, Builder(kernel.body.block)
        self.prefers_equal = not holds(kernel, tile.MmaOp)
        self.has_chain = any(comes_from_product(op.a) for op in find(kernel, tile.MmaOp))
        self.split: dict[SSAValue, Parts] = {}
        self.old_ops: list[Operation] = []
        self.old_arguments: list[tuple[Block, int]] = []

    def run(self) -> None:
        self._block(self.kernel.body.block)
        for op in reversed(self.old_ops):
            Rewriter.erase_op(op)
        for block, position in reversed(self.old_arguments):
            block.erase_arg(block.args[position])

    def _block(self, block: Block) -> None:
        for argument in list(block.args):
            if _needs_parts(argument.type):
                self.old_arguments.append((block, first := argument.index))
                types = enumerate(self._types([argument]), first + 1)
                self._define([argument], [block.insert_arg(type, position) for position, type in types])
        for op in list(block.ops):
            regions = op.regions if isinstance(op, Structured) else ()
            if any(_needs_parts(value.type) for value in (*op.operands, *op.results)):
                self.builder = Builder.before(op)
                self._define(op.results, self.parts_of(op))
                self.old_ops.append(op)
            for region in regions:
                self._block(region.block)

    def _boxes(self, value: SSAValue) -> list[Box]:
        return boxes(shape_of(value), self.prefers_equal)

    def _parts(self, value: SSAValue) -> Parts:
        return self.split.get(value) or {tuple(map(range, shape_of(value))): value}

    def _at(self, value: SSAValue, box: Box) -> SSAValue:
        """A scalar stands for every element."""
        return extract(self.builder, self._parts(value), box) if is_tile(value) else value

    def _types(self, values: Values) -> list[Attribute]:
        return [
            tile_type(sizes(box), dtype_of(value)) if box else value.type
            for value in values
            for box in self._boxes(value)
        ]

    def _define(self, values: Values, parts: Values) -> None:
        """`parts` has those of each value in turn."""
        remaining = iter(parts)
        for value in values:
            if _needs_parts(value.type):
                self.split[value] = {box: next(remaining) for box in self._boxes(value)}
            else:
                value.replace_all_uses_with(next(remaining))

    @singledispatchmethod
    def parts_of(self, op: Operation) -> Values:
        """What treats each element alike: elementwise ops, constants, accesses and checks."""
        whole = next(value for value in (*op.results, *op.operands) if is_tile(value))
        results: list[SSAValue] = []
        for box in self._boxes(whole):
            operands = [self._at(value, box) for value in op.operands]
            if isinstance(op, BoxOp):
                for position, places in enumerate(box, op.indices_at):
                    operands[position] = self.builder.apply("add", operands[position], places.start)
            part = type(op).create(
                operands=operands,
                result_types=[tile_type(sizes(box), dtype_of(result)) for result in op.results],
                properties=dict(op.properties),
                attributes=dict(op.attributes),
            )
            if isinstance(op, tc.AccessOp):
                part.attributes["whole"] = Int(size_of(whole))
            results += self.builder.insert(part).results
        return results

    @parts_of.register
    def _control(self, op: Structured | tc.YieldOp | tc.LabelledExit) -> Values:
        new = type(op).create(
            operands=[part for value in op.operands for part in self._parts(value).values()],
            result_types=self._types(op.results),
            properties=dict(op.properties),
            attributes=dict(op.attributes),
            regions=[op.detach_region(region) for region in op.regions],
        )
        return self.builder.insert(new).results

    @parts_of.register
    def _print(self, op: tc.PrintOp) -> Values:
        padded = [self._at(value, tuple(map(rounded_up, shape_of(value)))) for value in op.values]
        new = self.builder.insert(tc.PrintOp([text.data for text in op.texts], padded))
        new.attributes["shown"] = ArrayAttr(Ints(shape_of(value)) for value in op.values)
        return ()

    @parts_of.register
    def _arange(self, op: tile.ArangeOp) -> Values:
        builder, axis = self.builder, op.axis.data
        return [
            builder.apply("add", builder.value(tile.ArangeOp(sizes(box), axis)), box[axis].start)
            for box in self._boxes(op.result)
        ]

    # Rearrangements.

    def _repeated(self, value: SSAValue, box: Box) -> Box:
        """The places of a value that is broadcast to the box."""
        return tuple(box[axis] if size > 1 else range(1) for axis, size in enumerate(shape_of(value)))

    @parts_of.register
    def _broadcast(self, op: tile.BroadcastOp) -> Values:
        sources = {box: self._at(op.input, self._repeated(op.input, box)) for box in self._boxes(op.result)}
        return [_filled(self.builder, source, sizes(box)) for box, source in sources.items()]

    @parts_of.register
    def _permute(self, op: tile.PermuteOp) -> Values:
        axes = op.axes.data
        sources = (tuple(box[axes.index(axis)] for axis in range(len(box))) for box in self._boxes(op.result))
        return [self.builder.value(tile.PermuteOp(self._at(op.input, box), axes)) for box in sources]

    @parts_of.register
    def _reshape(self, op: tile.ReshapeOp) -> Values:
        wanted = self._boxes(op.result)
        reshaping = Reshaping(self.builder, self._parts(op.input), shape_of(op.input), shape_of(op.result))
        if all(map(reshaping.is_cheap, wanted)):
            return [reshaping.joined(box) for box in wanted]
        why = f"the powers of two that make up {shape_of(op.input)} do not line up with {shape_of(op.result)}"
        note_slow_path(op, "this reshape goes through shared memory", why)
        return reshaping.gathered(wanted)

    @parts_of.register
    def _slice(self, op: tile.SliceOp) -> Values:
        axis = op.axis.data
        places = range(op.start.data, shape_of(op.input)[axis], op.step.data)
        return [
            self._at(op.input, along(box, axis, places[box[axis].start : box[axis].stop]))
            for box in self._boxes(op.result)
        ]

    @parts_of.register
    def _cat(self, op: tile.CatOp) -> Values:
        axis, both = op.axis.data, dict(self._parts(op.low))
        shift = shape_of(op.low)[axis]
        for box, part in self._parts(op.high).items():
            both[along(box, axis, range(box[axis].start + shift, box[axis].stop + shift))] = part
        return [extract(self.builder, both, box) for box in self._boxes(op.result)]

    @parts_of.register
    def _flip(self, op: tile.FlipOp) -> Values:
        axis, end = op.axis.data, shape_of(op.input)[op.axis.data]
        mirrored = (
            along(box, axis, range(end - box[axis].stop, end - box[axis].start))
            for box in self._boxes(op.result)
        )
        return [self.builder.value(tile.FlipOp(self._at(op.input, box), axis)) for box in mirrored]

    @parts_of.register
    def _take(self, op: tile.TakeOp) -> Values:
        builder, axis = self.builder, op.axis.data
        size, results = shape_of(op.input)[axis], []
        for box in self._boxes(op.result):
            source = self._at(op.input, along(self._repeated(op.input, box), axis, rounded_up(size)))
            indices = builder.apply("min", self._at(op.indices, box), size - 1)
            results.append(builder.value(tile.TakeOp(source, indices, axis)))
        return results

    @parts_of.register
    def _sort(self, op: tile.SortOp) -> Values:
        builder, axis = self.builder, op.axis.data
        keys = {box: to_key(builder, part) for box, part in self._parts(op.input).items()}
        lines: Parts = {}
        for line in dict.fromkeys(along(box, axis, rounded_up(shape_of(op.input)[axis])) for box in keys):
            padded = extract(builder, keys, line, fill=dtype_of(next(iter(keys.values()))).limits[1])
            lines[line] = from_key(builder, builder.value(tile.SortOp(padded, axis)), dtype_of(op.input))
        return [extract(builder, lines, box) for box in keys]

    # Folds and products.

    def _line(self, op: tile.Combination, box: Box, recuts: bool = False) -> dict[Box, Values]:
        """The inputs' parts along the op's axis through this box, in order."""
        axis, prefers_equal = op.axis.data, self.prefers_equal or recuts
        line = (along(box, axis, places) for places in cuts(shape_of(op.inputs[0])[axis], prefers_equal))
        return {each: [self._at(value, each) for value in op.inputs] for each in line}

    @parts_of.register
    def _reduce(self, op: tile.ReduceOp) -> Values:
        fold, totals = _Fold(self.builder, op), []
        # Chained products give each warp whole rows, so cutting those into equal parts moves nothing.
        recuts = self.has_chain and op.axis.data == 1 and all(map(comes_from_product, op.inputs))
        for box in self._boxes(op.outputs[0]):
            parts = list(self._line(op, box, recuts and op.commutative is not None).values())
            if op.commutative:
                alike = groupby(parts, lambda values: shape_of(values[0]))
                parts = [reduce(fold.combine, group) for _, group in alike]
            totals.append(reduce(fold.combine, map(fold.total, parts)))
        return [part for output in zip(*totals, strict=True) for part in output]

    @parts_of.register
    def _scan(self, op: tile.ScanOp) -> Values:
        fold, scanned = _Fold(self.builder, op), dict[Box, Values]()
        for first in (box for box in self._boxes(op.outputs[0]) if not box[op.axis.data].start):
            line, before = list(self._line(op, first).items()), None
            for box, values in reversed(line) if op.reverse else line:
                scanned[box], total = fold.scan(values), fold.total(values)
                if before is not None:
                    spread = [_filled(self.builder, value, sizes(box)) for value in before]
                    scanned[box], total = fold.combine(spread, scanned[box]), fold.combine(before, total)
                before = total
        return [scanned[box][at] for at, output in enumerate(op.outputs) for box in self._boxes(output)]

    @parts_of.register
    def _mma(self, op: tile.MmaOp) -> Values:
        results, precision = [], op.precision.data if op.precision else None
        for box in self._boxes(op.result):
            total = self._at(op.accumulator, box)
            for depth in _depths(op):
                a, b = self._at(op.a, (*box[:-1], depth)), self._at(op.b, (*box[:-2], depth, box[-1]))
                total = self.builder.value(tile.MmaOp(a, b, total, precision))
            results.append(total)
        return results


def _depths(op: tile.MmaOp) -> list[range]:
    dtype, depth = dtype_of(op.a), shape_of(op.a)[-1]
    step = MMA_DEPTH_BYTES // dtype.itemsize
    if depth > step and (dtype.bits < 32 or op.precision):
        rest = depth % step
        return cuts(depth - rest, False) + [range(depth - rest, depth - rest + step)] * bool(rest)
    return cuts(depth, False)


def _filled(builder: Builder, value: SSAValue, shape: Shape) -> SSAValue:
    return value if shape_of(value) == shape else builder.value(tile.BroadcastOp(value, shape))


class _Fold:
    """A reduction's or a scan's combiner, applied to parts."""

    def __init__(self, builder: Builder, op: tile.Combination) -> None:
        self.builder, self.op = builder, op
        self.is_reversed = isinstance(op, tile.ScanOp) and op.reverse is not None

    def combine(self, left: Values, right: Values) -> Values:
        """Element by element."""
        block, builder = self.op.combiner.block, self.builder
        names: dict[SSAValue, SSAValue] = dict(zip(block.args, [*left, *right], strict=True))
        *body, end = block.ops
        for inner in body:
            operands, (result,) = [names.get(value, value) for value in inner.operands], inner.results
            if isinstance(inner, tc.ApplyOp):
                names[result] = builder.apply(inner.function.name, *operands)
            elif isinstance(inner, tc.CastOp | tc.BitcastOp):
                names[result] = builder.value(type(inner)(operands[0], dtype_of(result)))
            else:
                names[result] = builder.value(inner.clone())
        return [_filled(builder, names.get(value, value), shape_of(left[0])) for value in end.operands]

    def total(self, values: Values) -> Values:
        swaps = self.is_reversed and not self.op.commutative
        return self._along_axis(tile.ReduceOp, values, swaps)

    def scan(self, values: Values) -> Values:
        return self._along_axis(partial(tile.ScanOp, reverse=self.is_reversed), values, swaps=False)

    def _along_axis(self, kind: Callable[..., tile.Combination], values: Values, swaps: bool) -> Values:
        op, old = self.op, self.op.combiner.block
        if shape_of(values[0])[op.axis.data] == 1:
            return values
        block = Block(arg_types=old.arg_types)
        arguments = block.args[len(values) :] + block.args[: len(values)] if swaps else block.args
        Builder(block).copy(old.ops, dict(zip(old.args, arguments, strict=True)))
        return self.builder.insert(kind(values, op.axis.data, block, op.commutative is not None)).outputs
