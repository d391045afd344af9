"""The tile ops that touch no memory."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tilecc.compiler.dialects import tc, tile
from tilecc.compiler.dialects.types import dtype_of, shape_of
from tilecc.compiler.interpreter.batch import Strand
from tilecc.compiler.interpreter.program import Program, Rules, widened
from tilecc.core.dtypes import E2M1_SIZES, PackedKind, cast, f4e2m1, u4
from tilecc.core.elementwise import FUNCTIONS, Values
from tilecc.core.floats import round_to_tf32

Combine = Callable[[Sequence[Values], Sequence[Values]], list[Values]]


def _arange(op: tile.ArangeOp, program: Program) -> None:
    shape = shape_of(op.result)
    value = np.broadcast_to(np.indices(shape, np.int64, sparse=True)[op.axis.data], (1, *shape))
    program.compute(op, lambda: value)


def _broadcast(op: tile.BroadcastOp, program: Program) -> None:
    shape = shape_of(op.result)
    program.compute(op, lambda x: np.broadcast_to(widened(x, op.result), (len(x), *shape)), op.input)


def _reshape(op: tile.ReshapeOp, program: Program) -> None:
    shape = (-1, *shape_of(op.result))
    program.compute(op, lambda x: x.reshape(shape), op.input)


def _permute(op: tile.PermuteOp, program: Program) -> None:
    axes = (0, *(axis + 1 for axis in op.axes.data))
    program.compute(op, lambda x: x.transpose(axes), op.input)


def _slice(op: tile.SliceOp, program: Program) -> None:
    axis, start, step = op.axis.data, op.start.data, op.step.data
    index = (*[slice(None)] * (axis + 1), slice(start, start + step * shape_of(op.result)[axis], step))
    program.compute(op, lambda x: x[index], op.input)


def _cat(op: tile.CatOp, program: Program) -> None:
    def join(*parts: Values) -> Values:
        lanes = max(map(len, parts))
        return np.concatenate([np.broadcast_to(x, (lanes, *x.shape[1:])) for x in parts], op.axis.data + 1)

    program.compute(op, join, op.low, op.high)


def _flip(op: tile.FlipOp, program: Program) -> None:
    program.compute(op, lambda x: np.flip(x, op.axis.data + 1), op.input)


def _take(op: tile.TakeOp, program: Program) -> None:
    axis = op.axis.data + 1

    def take(x: Values, indices: Values) -> Values:
        return np.take_along_axis(x, np.minimum(indices, x.shape[axis] - 1), axis)

    program.compute(op, take, op.input, op.indices)


def _sort(op: tile.SortOp, program: Program) -> None:
    axis = op.axis.data + 1

    def sort(x: Values) -> Values:
        if not dtype_of(op.input).is_float:
            return np.sort(x, axis)
        bits = x.view(f"i{x.itemsize}")
        # NaNs are in order too: the positive ones first, and otherwise as numbers with their bits would be.
        keys = np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits), np.isnan(x) & (bits < 0)
        return np.take_along_axis(x, np.lexsort(keys, axis), axis)

    program.compute(op, sort, op.input)


def _plain_fold(op: tile.Combination) -> Any:
    """The ufunc that the combiner is, if it is just one."""
    block = op.combiner.block
    only, last = block.first_op, block.last_op
    if not isinstance(only, tc.ApplyOp) or only.next_op is not last or last is None:
        return None
    is_narrow = only.operand_dtype.is_float and only.operand_dtype.bits < 32
    is_plain = tuple(only.inputs) == block.args and tuple(last.operands) == (only.result,)
    folds = only.function.name in ("add", "mul", "min", "max", "and", "or", "xor")
    return only.function.reference if is_plain and folds and not is_narrow else None


def _reduce(combine: Combine, parts: list[Values]) -> list[Values]:
    while len(parts[0]) > 1:
        paired = len(parts[0]) & ~1
        joined = combine([part[0:paired:2] for part in parts], [part[1::2] for part in parts])
        parts = [np.concatenate([most, part[paired:]]) for most, part in zip(joined, parts, strict=True)]
    return parts


def _scan(combine: Combine, parts: list[Values]) -> list[Values]:
    distance = 1
    while distance < len(parts[0]):
        joined = combine([part[:-distance] for part in parts], [part[distance:] for part in parts])
        parts = [np.concatenate([part[:distance], rest]) for part, rest in zip(parts, joined, strict=True)]
        distance *= 2
    return parts


def _combination(op: tile.Combination, program: Program) -> None:
    axis, is_scan = op.axis.data + 1, isinstance(op, tile.ScanOp)
    turned = partial(np.flip, axis=axis if isinstance(op, tile.ScanOp) and op.reverse else ())
    if (fold := _plain_fold(op)) is not None:
        method = fold.accumulate if is_scan else partial(fold.reduce, keepdims=True)
        program.compute(op, lambda x: turned(method(turned(x), axis, dtype=x.dtype)), op.inputs[0])
        return
    combiner = program.subroutine(op.combiner.block)
    inputs, outputs, shape = program.slots(op.inputs), program.slots(op.outputs), shape_of(op.inputs[0])

    def step(strand: Strand) -> None:
        def combine(left: Sequence[Values], right: Sequence[Values]) -> list[Values]:
            return [np.broadcast_to(part, left[0].shape) for part in combiner(strand, [*left, *right])]

        # With the lanes last, the scalars that the combiner takes from outside broadcast.
        tiles = [turned(np.broadcast_to(strand.values[slot], (strand.batch.size, *shape))) for slot in inputs]
        parts = (_scan if is_scan else _reduce)(combine, [np.moveaxis(t, (axis, 0), (0, -1)) for t in tiles])
        for slot, part in zip(outputs, parts, strict=True):
            strand.values[slot] = turned(np.moveaxis(part, (0, -1), (axis, 0)))

    program.emit(step)


def multiply(a: Values, b: Values) -> Values:
    """`a @ b` in the accumulator's dtype, through BLAS wherever that is exact enough. In f32, a BLAS
    would round equal rows differently, by their place in the matrix and by the host's processor."""
    if a.dtype.kind not in "iu":
        product = a.astype(np.float64, copy=False) @ b.astype(np.float64, copy=False)
        return np.asarray(product, np.float64 if a.itemsize == 8 else np.float32)
    if a.itemsize >= 4:
        return np.asarray(a @ b)
    return np.asarray(a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64).astype(np.int32)


def unpack(words: Values, kind: PackedKind, axis: int) -> Values:
    last = np.ascontiguousarray(np.moveaxis(words, axis, -1)).view(np.uint8)
    codes = np.stack([last & 15, last >> 4], -1).reshape(*last.shape[:-1], -1)
    signed = [*E2M1_SIZES, *(-size for size in E2M1_SIZES)] if kind is f4e2m1 else [*range(8), *range(-8, 0)]
    return np.moveaxis(np.array(range(16) if kind is u4 else signed, np.float32)[codes], -1, axis)


def _dequantize(op: tile.DequantizeOp, program: Program) -> None:
    axis, dtype, kind = op.axis.data + 1, dtype_of(op.result), op.packed_kind

    def dequantize(given: Values, scales: Values | None = None) -> Values:
        values = cast(unpack(given, kind, axis) if kind else given, dtype)
        if scales is None:
            return values
        factors = cast(scales, dtype).repeat(values.shape[axis] // scales.shape[axis], axis)
        return FUNCTIONS["mul"].evaluate(dtype, values, factors)

    program.compute(op, dequantize, *op.operands)


def _mma(op: tile.MmaOp, program: Program) -> None:
    if op.precision is None:
        program.compute(op, lambda a, b, c: c + multiply(a, b), *op.operands)
    else:
        program.compute(op, lambda a, b, c: c + multiply(round_to_tf32(a), round_to_tf32(b)), *op.operands)


RULES: Rules = {
    tile.ArangeOp: _arange,
    tile.BroadcastOp: _broadcast,
    tile.ReshapeOp: _reshape,
    tile.PermuteOp: _permute,
    tile.SliceOp: _slice,
    tile.CatOp: _cat,
    tile.FlipOp: _flip,
    tile.SortOp: _sort,
    tile.TakeOp: _take,
    tile.ReduceOp: _combination,
    tile.ScanOp: _combination,
    tile.DequantizeOp: _dequantize,
    tile.MmaOp: _mma,
}
