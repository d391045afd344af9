"""The ops that both devices run alike: arithmetic, positions, checks and printing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tilecc.compiler.dialects import simt, tc
from tilecc.compiler.dialects.types import array_of, dtype_of, shape_of
from tilecc.compiler.interpreter.batch import Batch, Lanes
from tilecc.compiler.interpreter.errors import SimulationError
from tilecc.compiler.interpreter.program import Program, Rules, widened
from tilecc.core import dtypes
from tilecc.core.dtypes import DType
from tilecc.core.elementwise import Function, Values
from tilecc.core.floats import Extremum, canonical
from tilecc.core.manifest import Fault


def ignore(op: object, program: Program) -> None:
    """The rule for an op that has no effect on a device."""


def _constant(op: tc.ConstantOp, program: Program) -> None:
    dtype, shape = dtype_of(op.result), shape_of(op.result)
    numbers = dtypes.cast(np.array(op.numbers.values, np.float64 if dtype.is_float else dtype.numpy), dtype)
    value = np.broadcast_to(canonical(numbers), (1, *shape))
    program.compute(op, lambda: value)


def evaluator(function: Function, dtype: DType) -> Callable[..., Values]:
    """The bare NumPy function, where that already gives the right dtype."""
    is_narrow = dtype.is_float and dtype.bits < 32
    if function.name == "select" or (isinstance(function.reference, np.ufunc | Extremum) and not is_narrow):
        return function.reference
    return partial(function.evaluate, dtype)


def _apply(op: tc.ApplyOp, program: Program) -> None:
    evaluate, result = evaluator(op.function, op.operand_dtype), op.result
    if all(shape_of(value) == shape_of(result) for value in op.inputs):
        program.compute(op, evaluate, *op.inputs)
    else:
        axes = (slice(None), *[None] * len(shape_of(result)))
        program.compute(op, lambda *xs: evaluate(*[x[axes] if x.ndim == 1 else x for x in xs]), *op.inputs)


def _cast(op: tc.CastOp, program: Program) -> None:
    source, target = dtype_of(op.input), dtype_of(op.result)
    if (target.is_integer and not source.is_float) or (source is dtypes.bf16 and target is dtypes.f32):
        program.compute(op, lambda values: values.astype(target.numpy), op.input)
    elif target.is_float and target.bits < 32:
        program.compute(op, lambda values: canonical(dtypes.cast(values, target)), op.input)
    else:
        program.compute(op, lambda values: dtypes.cast(values, target), op.input)


def _bitcast(op: tc.BitcastOp, program: Program) -> None:
    dtype = dtype_of(op.result).numpy
    program.compute(op, lambda values: values.view(dtype), op.input)


def _extent(op: tc.ExtentOp, program: Program) -> None:
    array, axis = op.array, op.axis.data
    info = array_of(array)

    def extent(batch: Batch, lanes: Lanes) -> Values:
        shape = batch.launch.arguments[array].shape if info.is_global else info.static_shape
        return np.array([shape[axis]], np.int64)

    program.perform(op, extent)


def _position(op: tc.PositionOp, program: Program) -> None:
    kind, axis = op.kind.data, op.axis.data
    program.perform(op, lambda batch, lanes: batch.position(kind, axis))


def _check(op: tc.CheckOp, program: Program) -> None:
    def check(batch: Batch, lanes: Lanes, holds: Values, *details: Values) -> None:
        if batch.launch.fault is not None or holds.all():
            return
        failed = ~holds & widened(lanes.mask, op.condition)
        if failed.any():
            found = [np.broadcast_to(widened(x, op.condition), failed.shape)[failed][0] for x in details]
            batch.launch.fault = Fault(op.site.data if op.site else 0, *map(int, found or (0, 0)))

    program.perform(op, check, op.condition, *op.details)


def _text(value: Any) -> str:
    """As the GPU's `printf` is asked to."""
    if isinstance(value, np.ndarray):
        return f"[{', '.join(map(_text, value))}]"
    if value.dtype.kind in "biu":
        return str(value.item())
    number = float(value)
    point = ".0" if number.is_integer() and abs(number) < 1e9 else ""
    return format(number, ".17g" if value.itemsize == 8 else ".9g") + point


def _print(op: tc.PrintOp, program: Program) -> None:
    first, *texts = (text.data for text in op.texts)

    def show(batch: Batch, lanes: Lanes, *values: Values) -> None:
        columns = [lanes.take(value) for value in values]
        for row in range(lanes.count):
            parts = (_text(column[row]) + text for column, text in zip(columns, texts, strict=True))
            batch.launch.output.append(first + "".join(parts))

    program.perform(op, show, *op.values)


def _ptx(op: simt.PtxOp | simt.AddressOp, program: Program) -> None:
    raise SimulationError("unsupported", f"`{op.name}` runs only on the `cuda` device", op)


RULES: Rules = {
    tc.ConstantOp: _constant,
    tc.ApplyOp: _apply,
    tc.CastOp: _cast,
    tc.BitcastOp: _bitcast,
    tc.ExtentOp: _extent,
    tc.PositionOp: _position,
    tc.CheckOp: _check,
    tc.PrintOp: _print,
    tc.RequireOp: ignore,
    tc.UnsafeOp: ignore,
    tc.ObserveOp: ignore,
    simt.AddressOp: _ptx,
    simt.PtxOp: _ptx,
}
