"""The functions of the SIMT track."""

import re
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from xdsl.ir import SSAValue

from tilecc.compiler.dialects import simt, types
from tilecc.compiler.frontend import numbers, operators, positions
from tilecc.compiler.frontend.context import Context
from tilecc.compiler.frontend.numbers import read_dtype
from tilecc.compiler.frontend.registry import intrinsic
from tilecc.compiler.frontend.values import (
    ArrayRef,
    Rejected,
    Value,
    as_tuple,
    constant_bool,
    constant_int,
    mismatch,
    now,
    retuple,
)
from tilecc.core.dtypes import bool_, i32, u32
from tilecc.core.language import simt as language

simt_intrinsic = partial(intrinsic, track="simt")


def _per_axis(cx: Context, values: list[SSAValue]) -> Any:
    return Value(values[0]) if cx.block_rank == 1 else tuple(map(Value, values))


@simt_intrinsic(language.index)
def index(cx: Context) -> Any:
    def along(axis: int) -> SSAValue:
        start = cx.apply("mul", positions.block(cx, axis), cx.settings.block[axis])
        return cx.apply("add", start, positions.thread(cx, axis))

    return _per_axis(cx, [along(axis) for axis in range(cx.block_rank)])


@simt_intrinsic(language.grid_size)
def grid_size(cx: Context) -> Any:
    sizes = cx.settings.block[: cx.block_rank]
    return _per_axis(
        cx, [cx.apply("mul", positions.blocks(cx, axis), size) for axis, size in enumerate(sizes)]
    )


def _allocate(kind: Literal["shared", "local"], cx: Context, shape: Any, dtype: Any) -> ArrayRef:
    sizes = tuple(constant_int(size, f"the size of a {kind} array") for size in as_tuple(shape))
    if any(size < 1 for size in sizes):
        raise Rejected("E0201", f"the sizes of a {kind} array must be positive, not {sizes}")
    with cx.inside(cx.prologue):
        array = cx.value(simt.AllocOp(kind, types.scratch_type(kind, sizes, read_dtype(dtype))))
    cx.arrays.append(array)
    return ArrayRef((array,))


simt_intrinsic(language.shared)(partial(_allocate, "shared"))
simt_intrinsic(language.local)(partial(_allocate, "local"))


@simt_intrinsic(language.atomic)
def atomic(cx: Context, array: Any) -> ArrayRef:
    if not isinstance(array, ArrayRef):
        raise mismatch("`simt.atomic` takes an array", array)
    if not array.ownerships <= {"shared", "disjoint", "atomic"}:
        raise Rejected("E0401", "only a shared array or a DisjointSlice has an atomic view")
    return replace(array, atomic_view=True)


@simt_intrinsic(language.barrier)
def barrier(cx: Context) -> None:
    cx.insert(simt.BarrierOp())


@simt_intrinsic(language.warp_barrier)
def warp_barrier(cx: Context) -> None:
    cx.insert(simt.WarpBarrierOp())


def _shuffle(mode: str, cx: Context, value: Any, selector: Any) -> Any:
    if isinstance(value, tuple):
        return retuple(type(value), [_shuffle(mode, cx, item, selector) for item in value])
    lane = cx.cast(numbers.index(cx, selector, "a lane"), i32)
    if isinstance(value, Value) and value.weak:
        return replace(value, ssa=cx.value(simt.ShuffleOp(mode, value.ssa, lane)), made=now())
    return Value(cx.value(simt.ShuffleOp(mode, numbers.settle(cx, value), lane)))


simt_intrinsic(language.shuffle)(partial(_shuffle, "index"))
for _mode in ("xor", "up", "down"):
    simt_intrinsic(getattr(language, f"shuffle_{_mode}"))(partial(_shuffle, _mode))


@simt_intrinsic(language.ballot)
def ballot(cx: Context, condition: Any) -> Value:
    return Value(cx.value(simt.BallotOp(numbers.cast(cx, operators.truth(cx, condition), bool_))))


simt_intrinsic(language.any)(lambda cx, condition: numbers.apply(cx, "ne", ballot(cx, condition), 0))
simt_intrinsic(language.all)(
    lambda cx, condition: numbers.apply(cx, "eq", ballot(cx, condition), u32.limits[1])
)


def _collective(scope: str, kind: str, cx: Context, value: Any) -> Value:
    operand = numbers.settle(cx, value)
    if kind not in ("max", "min"):
        operand = cx.cast(operand, numbers.accumulator(types.dtype_of(operand)))
    return Value(cx.value(simt.CollectiveOp(scope, kind, operand)))


for _scope in ("warp", "block"):
    for _kind in ("sum", "max", "min"):
        simt_intrinsic(getattr(language, f"{_scope}_{_kind}"))(partial(_collective, _scope, _kind))


@simt_intrinsic(language.block_scan)
def block_scan(cx: Context, value: Any, exclusive: Any) -> Value:
    return _collective(
        "block", "exclusive_scan" if constant_bool(exclusive, "`exclusive`") else "scan", cx, value
    )


@simt_intrinsic(language.ptx)
def ptx(cx: Context, assembly: Any, *inputs: Any, returns: Any) -> Any:
    if cx.waiver is None:
        raise Rejected("E0105", "`simt.ptx` is allowed only inside `with tc.unsafe(...)`")
    if not isinstance(assembly, str):
        raise mismatch("the assembly must be a constant string", assembly)
    results = [
        types.scalar_type(read_dtype(dtype)) for dtype in (() if returns is None else as_tuple(returns))
    ]
    for number in re.findall(r"\$(\d+)", assembly):
        if int(number) >= len(results) + len(inputs):
            raise Rejected(
                "E0201", f"the assembly names `${number}`, and has {len(results) + len(inputs)} operands"
            )
    outputs = cx.insert(
        simt.PtxOp(assembly, [numbers.settle(cx, value) for value in inputs], results)
    ).outputs
    if isinstance(returns, tuple):
        return tuple(map(Value, outputs))
    return Value(outputs[0]) if outputs else None
