"""The functions of the SIMT track."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

from xdsl.ir import SSAValue

from tilecc.compiler.dialects import simt, types
from tilecc.compiler.dialects.layout import WARP_SIZE
from tilecc.compiler.dialects.scopes import WIDTHS, Scope
from tilecc.compiler.frontend import arrays, numbers, operators, positions, views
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
    shape_of,
)
from tilecc.core.dtypes import bool_, i32, u32, unsigned_of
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


@simt_intrinsic(language.barrier)
def barrier(cx: Context) -> None:
    cx.insert(simt.BarrierOp())


@simt_intrinsic(language.cluster_barrier)
def cluster_barrier(cx: Context) -> None:
    positions.expect_cluster(cx, "simt.cluster_barrier")
    cx.insert(simt.barrier_for(Scope.CLUSTER if cx.settings.cluster > 1 else Scope.BLOCK))


@simt_intrinsic(language.grid_barrier)
def grid_barrier(cx: Context) -> None:
    cx.insert(simt.barrier_for(Scope.GRID))


def _width(given: Any) -> int:
    if (width := constant_int(given, "`width`")) not in WIDTHS:
        raise Rejected("E0201", f"`width` is 2, 4, 8, 16 or 32 lanes, not {width}")
    return width


def _own(cx: Context, value: Any) -> SSAValue:
    if shape_of(value):
        raise mismatch("this takes one value from each thread", value, "the whole block holds a tile")
    return numbers.settle(cx, value)


@simt_intrinsic(language.warp_barrier)
def warp_barrier(cx: Context, width: Any) -> None:
    cx.insert(simt.WarpBarrierOp(_width(width)))


def _shuffle(mode: str, cx: Context, value: Any, selector: Any, width: Any) -> Any:
    if isinstance(value, tuple):
        return retuple(type(value), [_shuffle(mode, cx, item, selector, width) for item in value])
    lane = cx.cast(numbers.scalar_index(cx, selector, "a lane"), i32)
    if isinstance(value, Value) and value.weak and not value.shape:
        return replace(value, ssa=cx.value(simt.ShuffleOp(mode, value.ssa, lane, _width(width))), made=now())
    return Value(cx.value(simt.ShuffleOp(mode, _own(cx, value), lane, _width(width))))


simt_intrinsic(language.shuffle)(partial(_shuffle, "index"))
for _mode in ("xor", "up", "down"):
    simt_intrinsic(getattr(language, f"shuffle_{_mode}"))(partial(_shuffle, _mode))


@simt_intrinsic(language.ballot)
def ballot(cx: Context, condition: Any, width: Any) -> Value:
    vote = numbers.cast(cx, operators.truth(cx, condition), bool_)
    return Value(cx.value(simt.BallotOp(vote, _width(width))))


@simt_intrinsic(language.any)
def any_lane(cx: Context, condition: Any, width: Any) -> Any:
    return numbers.apply(cx, "ne", ballot(cx, condition, width), 0)


@simt_intrinsic(language.all)
def all_lanes(cx: Context, condition: Any, width: Any) -> Any:
    return numbers.apply(cx, "eq", ballot(cx, condition, width), (1 << _width(width)) - 1)


@simt_intrinsic(language.match_any)
def match_any(cx: Context, value: Any, width: Any) -> Value:
    dtype = types.dtype_of(bits := _own(cx, value))
    if dtype.is_float:
        bits = cx.bitcast(bits, unsigned_of(dtype.bits))
    return Value(cx.value(simt.MatchOp(bits if dtype.bits >= 32 else cx.cast(bits, u32), _width(width))))


def _collective(scope: str, kind: str, cx: Context, value: Any, width: Any = WARP_SIZE) -> Value:
    operand = _own(cx, value)
    if kind not in ("max", "min"):
        operand = cx.cast(operand, numbers.accumulator(types.dtype_of(operand)))
    return Value(cx.value(simt.CollectiveOp(scope, kind, operand, _width(width))))


for _scope in ("warp", "block"):
    for _kind in ("sum", "max", "min"):
        simt_intrinsic(getattr(language, f"{_scope}_{_kind}"))(partial(_collective, _scope, _kind))


@simt_intrinsic(language.block_scan)
def block_scan(cx: Context, value: Any, exclusive: Any) -> Value:
    return _collective(
        "block", "exclusive_scan" if constant_bool(exclusive, "`exclusive`") else "scan", cx, value
    )


def _expect_unsafe(cx: Context, name: str) -> None:
    if cx.waiver is None:
        raise Rejected("E0105", f"`simt.{name}` is allowed only inside `with tc.unsafe(...)`")


@simt_intrinsic(language.address)
def address(cx: Context, array: Any, index: Any) -> Any:
    _expect_unsafe(cx, "address")
    if not isinstance(array, ArrayRef):
        raise mismatch("`simt.address` takes an array and an index", array, "as in `simt.address(a, i)`")
    if "local" in array.ownerships or len({types.array_of(each).is_global for each in array.candidates}) > 1:
        raise Rejected(
            "E0201", "`simt.address` takes a parameter or a shared array, and always the same kind"
        )
    given = (0,) * array.rank if index is None else arrays.per_axis(array, index, "indices")
    indices = views.in_array(cx, array, [numbers.scalar_index(cx, each, "an index") for each in given])
    return arrays.on_each(
        cx, replace(array, atomic_view=True), lambda each: cx.value(simt.AddressOp(each, indices))
    )


@simt_intrinsic(language.ptx)
def ptx(cx: Context, assembly: Any, *inputs: Any, returns: Any) -> Any:
    _expect_unsafe(cx, "ptx")
    if array := next((each for each in inputs if isinstance(each, ArrayRef)), None):
        raise mismatch("the assembly takes scalars", array, "pass `simt.address(a, i)`")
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
    outputs = cx.insert(simt.PtxOp(assembly, [_own(cx, value) for value in inputs], results)).outputs
    if isinstance(returns, tuple):
        return tuple(map(Value, outputs))
    return Value(outputs[0]) if outputs else None
