"""The `tile` dialect: immutable arrays that one logical thread computes with."""

from collections.abc import Sequence

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.irdl import (
    EqAttrConstraint,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    var_operand_def,
    var_result_def,
)

from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.attributes import Int, Ints, Word
from tilecc.compiler.dialects.base import (
    PURE,
    READS,
    SIGNATURE,
    WRITES,
    expect,
    expect_shape,
    optional_word,
)
from tilecc.compiler.dialects.constraints import (
    INTEGER,
    TILE,
    Holding,
    T,
    elements_of,
    one_of,
)
from tilecc.compiler.dialects.definition import IRDLOperation, irdl_op_definition
from tilecc.compiler.dialects.effects import LOAD_FORMAT, SEGMENTS, STORE_FORMAT, Store
from tilecc.compiler.dialects.types import (
    BufferType,
    PendingType,
    TileType,
    dtype_of,
    resized,
    scalar_type,
    shape_of,
    size_of,
    tile_type,
)
from tilecc.core import dtypes

_ACCUMULATOR = TILE | Holding(PendingType, T)


def _resized(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    expect(0 <= axis < len(shape), f"there is no axis {axis}")
    return resized(shape, axis, size)


def _flag(is_set: bool) -> UnitAttr | None:
    return UnitAttr() if is_set else None


@irdl_op_definition
class LoadOp(tc.AccessOp):
    """The box whose first element is at the scalar `indices`, which on a partition count from the piece's
    origin. What is masked out or outside the array reads as `pad`, or as zero without one."""

    name = "tile.load"
    pad = opt_operand_def(elements_of(T))
    result = result_def(TILE)
    irdl_options = SEGMENTS
    traits = READS
    assembly_format = LOAD_FORMAT

    def __init__(
        self,
        array: SSAValue,
        offsets: Sequence[SSAValue],
        shape: tuple[int, ...],
        mask: SSAValue | None = None,
        pad: SSAValue | None = None,
        waiver: str | None = None,
    ) -> None:
        super().__init__(
            operands=[pad, array, offsets, mask],
            properties={"waiver": optional_word(waiver)},
            result_types=[tile_type(shape, dtype_of(array))],
        )

    def verify_(self) -> None:
        _verify_box(self, self.result, self.pad)


@irdl_op_definition
class StoreOp(Store):
    """Writes a box placed as for `tile.load`, clipped at the array's edge."""

    name = "tile.store"
    value = operand_def(TILE)
    irdl_options = SEGMENTS
    traits = WRITES
    assembly_format = STORE_FORMAT

    def verify_(self) -> None:
        _verify_box(self, self.value)


def _verify_box(op: tc.AccessOp, box: SSAValue, pad: SSAValue | None = None) -> None:
    op.verify_access(shape_of(box), pad)
    expect(len(shape_of(box)) == len(op.indices), "the tile has the array's rank")
    for offset in op.indices:
        expect_shape(offset)


@irdl_op_definition
class ArangeOp(IRDLOperation):
    """Each element's index along `axis`."""

    name = "tile.arange"
    axis = prop_def(Int)
    result = result_def(Holding(TileType, INTEGER))
    traits = PURE
    assembly_format = "$axis `:` type($result) attr-dict"

    def __init__(self, shape: tuple[int, ...], axis: int = 0) -> None:
        super().__init__(properties={"axis": Int(axis)}, result_types=[tile_type(shape, dtypes.i64)])

    def verify_(self) -> None:
        expect(0 <= self.axis.data < len(shape_of(self.result)), f"there is no axis {self.axis.data}")


class Rearrangement(IRDLOperation):
    """Moves or repeats the elements of one value, and changes none."""

    input = operand_def(elements_of(T))
    result = result_def(elements_of(T))

    def setup(self, input: SSAValue, shape: tuple[int, ...], **properties: Int | Ints) -> None:
        result = tile_type(shape, dtype_of(input)) if shape else scalar_type(dtype_of(input))
        IRDLOperation.__init__(self, operands=[input], properties=properties, result_types=[result])

    def expect_result(self, shape: tuple[int, ...]) -> None:
        expect(shape_of(self.result) == shape, f"the result has the shape {shape}")


@irdl_op_definition
class BroadcastOp(Rearrangement):
    """Repeats a scalar, or a tile of the same rank along its axes of size 1."""

    name = "tile.broadcast"
    traits = PURE
    assembly_format = f"$input {SIGNATURE}"

    def __init__(self, input: SSAValue, shape: tuple[int, ...]) -> None:
        self.setup(input, shape)

    def verify_(self) -> None:
        source, shape = shape_of(self.input), shape_of(self.result)
        fits = len(source) == len(shape) and all(a in (1, b) for a, b in zip(source, shape, strict=True))
        expect(shape and (fits or not source), f"{source} does not broadcast to {shape}")


@irdl_op_definition
class ReshapeOp(Rearrangement):
    """Keeps the row-major order. The shape () takes the scalar out of a tile of one element."""

    name = "tile.reshape"
    traits = PURE
    assembly_format = f"$input {SIGNATURE}"

    def __init__(self, input: SSAValue, shape: tuple[int, ...]) -> None:
        self.setup(input, shape)

    def verify_(self) -> None:
        expect(
            shape_of(self.input) and size_of(self.input) == size_of(self.result), "the size may not change"
        )


@irdl_op_definition
class PermuteOp(Rearrangement):
    name = "tile.permute"
    axes = prop_def(Ints)
    traits = PURE
    assembly_format = f"$input $axes {SIGNATURE}"

    def __init__(self, input: SSAValue, axes: tuple[int, ...]) -> None:
        self.setup(input, tuple(shape_of(input)[axis] for axis in axes), axes=Ints(axes))

    def verify_(self) -> None:
        shape = shape_of(self.input)
        expect(sorted(self.axes.data) == list(range(len(shape))), f"{self.axes.data} is not a permutation")
        self.expect_result(tuple(shape[axis] for axis in self.axes.data))


@irdl_op_definition
class SliceOp(Rearrangement):
    """Every `step`th element along `axis` from `start`; the step is a positive power of two."""

    name = "tile.slice"
    axis = prop_def(Int)
    start = prop_def(Int)
    step = prop_def(Int)
    traits = PURE
    assembly_format = f"$input `axis` $axis `start` $start `step` $step {SIGNATURE}"

    def __init__(self, input: SSAValue, axis: int, start: int, step: int, length: int) -> None:
        shape = _resized(shape_of(input), axis, length)
        self.setup(input, shape, axis=Int(axis), start=Int(start), step=Int(step))

    def verify_(self) -> None:
        axis, start, step = self.axis.data, self.start.data, self.step.data
        expect(0 <= axis < len(shape_of(self.result)), f"there is no axis {axis}")
        length = shape_of(self.result)[axis]
        self.expect_result(_resized(shape_of(self.input), axis, length))
        inside = start >= 0 and start + (length - 1) * step < shape_of(self.input)[axis]
        expect(inside and step.bit_count() == 1 and step > 0, "the slice leaves the tile, or has a bad step")


@irdl_op_definition
class CatOp(IRDLOperation):
    """Joins two tiles, whose shapes may differ only along `axis`."""

    name = "tile.cat"
    axis = prop_def(Int)
    low = operand_def(TILE)
    high = operand_def(TILE)
    result = result_def(TILE)
    traits = PURE
    assembly_format = f"$low `,` $high `axis` $axis {SIGNATURE}"

    def __init__(self, low: SSAValue, high: SSAValue, axis: int) -> None:
        shape = _resized(shape_of(low), axis, shape_of(low)[axis] + shape_of(high)[axis])
        super().__init__(
            operands=[low, high],
            properties={"axis": Int(axis)},
            result_types=[tile_type(shape, dtype_of(low))],
        )

    def verify_(self) -> None:
        axis, shape = self.axis.data, shape_of(self.result)
        expect(0 <= axis < len(shape), f"there is no axis {axis}")
        first = shape_of(self.low)[axis]
        expect_shape(self.low, _resized(shape, axis, first))
        expect_shape(self.high, _resized(shape, axis, shape[axis] - first))


class Reordering(Rearrangement):
    """Changes the order along `axis`."""

    axis = prop_def(Int)

    def __init__(self, input: SSAValue, axis: int) -> None:
        self.setup(input, shape_of(input), axis=Int(axis))

    def verify_(self) -> None:
        expect(0 <= self.axis.data < len(shape_of(self.input)), f"there is no axis {self.axis.data}")
        self.expect_result(shape_of(self.input))


@irdl_op_definition
class FlipOp(Reordering):
    name = "tile.flip"
    traits = PURE
    assembly_format = f"$input `axis` $axis {SIGNATURE}"


@irdl_op_definition
class SortOp(Reordering):
    """Ascending, with -0.0 before 0.0 and NaN last."""

    name = "tile.sort"
    traits = PURE
    assembly_format = f"$input `axis` $axis {SIGNATURE}"


@irdl_op_definition
class TakeOp(Rearrangement):
    """For each index, the element at that place along `axis`, or the last if there is none. Off that axis,
    the input broadcasts to the indices."""

    name = "tile.take"
    axis = prop_def(Int)
    indices = operand_def(Holding(TileType, EqAttrConstraint(scalar_type(dtypes.u32))))
    traits = PURE
    assembly_format = f"$input `[` $indices `]` `axis` $axis {SIGNATURE}"

    def __init__(self, input: SSAValue, indices: SSAValue, axis: int) -> None:
        super().__init__(
            operands=[indices, input],
            properties={"axis": Int(axis)},
            result_types=[tile_type(shape_of(indices), dtype_of(input))],
        )

    def verify_(self) -> None:
        self.expect_result(shape := shape_of(self.indices))
        source = _resized(shape_of(self.input), self.axis.data, 1)
        fits = len(source) == len(shape) and all(a in (1, b) for a, b in zip(source, shape, strict=True))
        expect(fits, f"off the axis, {shape_of(self.input)} does not broadcast to {shape}")


class Combination(IRDLOperation):
    """Folds tiles of one shape along `axis` with an associative `combiner`, in any grouping.

    Its block takes one scalar of each input for the left side, then for the right, and yields one of each.
    It holds only constants, casts and elementwise ops, which may use scalars from outside.
    """

    axis = prop_def(Int)
    commutative = opt_prop_def(UnitAttr)
    inputs = var_operand_def(TileType)
    outputs = var_result_def(TileType)
    combiner = region_def("single_block")

    def __init__(self, inputs: Sequence[SSAValue], axis: int, combiner: Block, commutative: bool) -> None:
        shape = self.result_shape(shape_of(inputs[0]), axis)
        super().__init__(
            operands=[inputs],
            properties={"axis": Int(axis), "commutative": _flag(commutative)},
            result_types=[[tile_type(shape, dtype_of(value)) for value in inputs]],
            regions=[Region(combiner)],
        )

    def result_shape(self, shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
        return _resized(shape, axis, 1)

    def verify_(self) -> None:
        expect(0 < len(self.inputs) == len(self.outputs), "there is one result for each input")
        shape = shape_of(self.inputs[0])
        for value, result in zip(self.inputs, self.outputs, strict=True):
            expect(dtype_of(value) is dtype_of(result), f"{value.type} does not fold to {result.type}")
            expect_shape(value, shape)
            expect_shape(result, self.result_shape(shape, self.axis.data))
        block, scalars = self.combiner.block, [scalar_type(dtype_of(value)) for value in self.inputs]
        *body, last = block.ops
        expect(list(block.arg_types) == 2 * scalars, "the combiner takes each input's scalar twice")
        expect(isinstance(last, tc.YieldOp) and list(last.operand_types) == scalars, "it yields one of each")
        for op in body:
            is_plain = isinstance(op, tc.ConstantOp | tc.ApplyOp | tc.CastOp | tc.BitcastOp)
            expect(is_plain and not shape_of(op.results[0]), f"a combiner cannot hold this {op.name}")


_COMBINATION = "$inputs `axis` $axis (`commutative` $commutative^)?"


@irdl_op_definition
class ReduceOp(Combination):
    """The axis stays, with size 1."""

    name = "tile.reduce"
    traits = PURE
    assembly_format = f"{_COMBINATION} $combiner {SIGNATURE}"


@irdl_op_definition
class ScanOp(Combination):
    """An inclusive scan. In `reverse` it starts from the last element, as if the axis were flipped."""

    name = "tile.scan"
    reverse = opt_prop_def(UnitAttr)
    traits = PURE
    assembly_format = f"{_COMBINATION} (`reverse` $reverse^)? $combiner {SIGNATURE}"

    def __init__(
        self, inputs: Sequence[SSAValue], axis: int, combiner: Block, commutative: bool, reverse: bool = False
    ) -> None:
        super().__init__(inputs, axis, combiner, commutative)
        self.reverse = _flag(reverse)

    def result_shape(self, shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
        expect(0 <= axis < len(shape), f"there is no axis {axis}")
        return shape


@irdl_op_definition
class DequantizeOp(IRDLOperation):
    """The input's numbers, unpacked along the axis if they are of a `kind`, and cast. Each run of them along
    that axis is multiplied by one of `scales`."""

    name = "tile.dequantize"
    input = operand_def(TileType)
    scales = opt_operand_def(TileType)
    kind = opt_prop_def(Word)
    axis = prop_def(Int)
    result = result_def(TileType)
    traits = PURE
    assembly_format = f"$input (`kind` $kind^)? (`scales` $scales^)? `axis` $axis {SIGNATURE}"

    def __init__(
        self,
        input: SSAValue,
        scales: SSAValue | None,
        kind: dtypes.PackedKind | None,
        axis: int,
        type: TileType,
    ) -> None:
        properties = {"kind": Word(kind.name) if kind else None, "axis": Int(axis)}
        super().__init__(operands=[input, scales], properties=properties, result_types=[type])

    @property
    def packed_kind(self) -> dtypes.PackedKind | None:
        return dtypes.PACKED_KINDS[self.kind.data] if self.kind else None

    def verify_(self) -> None:
        shape, axis, kind = shape_of(self.result), self.axis.data, self.packed_kind
        expect(0 <= axis < len(shape), f"there is no axis {axis}")
        expect(not kind or dtype_of(self.input).is_integer, "only integers hold packed numbers")
        count = dtype_of(self.input).bits // kind.bits if kind else 1
        expect(shape_of(self.input)[axis] * count == shape[axis], f"the input does not unpack to {shape}")
        for given in map(shape_of, self.operands):
            stretched = (*given[:axis], shape[axis], *given[axis + 1 :])
            expect(stretched == shape and shape[axis] % given[axis] == 0, f"{given} has no runs in {shape}")


def accumulator_dtype(operand: dtypes.DType) -> dtypes.DType:
    if operand.bits >= 32:
        return operand
    return dtypes.f32 if operand.is_float else dtypes.i32


@irdl_op_definition
class MmaOp(IRDLOperation):
    """`accumulator + a @ b`, of rank 2, or rank 3 with one leading batch size. The operands share a dtype,
    unless both are f8. With `precision tf32`, f32 operands are first rounded to the nearest tf32."""

    name = "tile.mma"
    a = operand_def(one_of(TileType, BufferType))
    b = operand_def(one_of(TileType, BufferType))
    accumulator = operand_def(_ACCUMULATOR)
    scales = var_operand_def(TileType)
    """Lowering has left it E8M0 scales of [row, run] and [column, run]. Its u8s then hold E2M1 numbers."""
    precision = opt_prop_def(Word)
    unit = opt_prop_def(Word)
    """What lowering has chosen to compute it with: `tcgen05`, `wgmma`, `mma_sync` or `fma`."""
    transposed = opt_prop_def(UnitAttr)
    """Lowering has swapped the operands, so that it gives `accumulator + (a @ b).T`."""
    by_rows = opt_prop_def(UnitAttr)
    """Lowering gives each warp whole rows."""
    first_column = opt_prop_def(Int)
    """Lowering has given it a wider buffer for `b`, of which it takes the columns from here on."""
    result = result_def(_ACCUMULATOR)
    traits = PURE
    assembly_format = (
        "$a `,` $b `,` $accumulator (`scales` $scales^)? (`precision` $precision^)? (`on` $unit^)? "
        f"(`transposed` $transposed^)? (`by_rows` $by_rows^)? (`from` $first_column^)? {SIGNATURE}"
    )

    def __init__(
        self,
        a: SSAValue,
        b: SSAValue,
        accumulator: SSAValue,
        precision: str | None = None,
        scales: Sequence[SSAValue] = (),
    ) -> None:
        super().__init__(
            operands=[a, b, accumulator, scales],
            properties={"precision": optional_word(precision)},
            result_types=[accumulator.type],
        )

    def verify_(self) -> None:
        a, b, c, *scales = map(shape_of, self.operands)
        expect(len(a) == len(b) == len(c) and len(c) in (2, 3), "the operands have rank 2, or all rank 3")
        given = c[::-1] if self.transposed else c
        if self.first_column is not None:
            expect(self.first_column.data + given[-1] <= b[-1], f"{b} has too few columns for {given}")
            b = *b[:-1], given[-1]
        expect(
            a[:-1] == given[:-1] and b == (*given[:-2], a[-1], given[-1]), f"{a} @ {b} does not give {given}"
        )
        left, right = dtype_of(self.a), dtype_of(self.b)
        both_f8 = all(dtype.is_float and dtype.bits == 8 for dtype in (left, right))
        expect(left is right or both_f8, f"cannot multiply {left} by {right}")
        sums = dtypes.f32 if scales else accumulator_dtype(left)
        expect(dtype_of(self.result) is sums, f"{left} sums in {sums}")
        expect(scales in ([], [(size, scales[0][-1]) for size in given if scales]), "the scales do not fit")
        expect_shape(self.result, c)
        expect(self.precision is None or (self.precision.data, left) == ("tf32", dtypes.f32), "bad precision")


OPS: list[type[Operation]] = [
    LoadOp, StoreOp, ArangeOp, BroadcastOp, ReshapeOp, PermuteOp, SliceOp, CatOp, FlipOp, SortOp, TakeOp,
    ReduceOp, ScanOp, DequantizeOp, MmaOp,
]  # fmt: skip
