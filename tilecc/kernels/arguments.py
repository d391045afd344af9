"""Turns arrays of any rank and strides into the few shapes that the kernels take, without copying."""

from collections.abc import Iterator
from math import prod
from typing import Any

import tilecc as tc

PIECE_ELEMENTS = 2048


def expect(condition: object, message: str) -> None:
    if not condition:
        raise tc.ContractError(message)


def with_rows(name: str, x: Any) -> tc.Array:
    view = tc.asarray(x)
    expect(view.ndim, f"`{name}` needs at least one axis")
    return view


def is_f8(dtype: tc.DType) -> bool:
    return dtype in (tc.f8e4m3, tc.f8e5m2)


def result(out: Any, like: Any, shape: tuple[int, ...], dtype: tc.DType) -> Any:
    """`out`, checked, or else a new array."""
    if out is None:
        return tc.empty_like(like, shape, dtype)
    given = tc.asarray(out).shape
    expect(given == shape, f"`out` has shape {given}, but the result has {shape}")
    return out


def broadcast(name: str, x: tc.Array, shape: tuple[int, ...]) -> tc.Array:
    fits = x.ndim <= len(shape) and all(a in (1, b) for a, b in zip(x.shape[::-1], shape[::-1], strict=False))
    expect(fits, f"`{name}` has shape {x.shape}, which does not broadcast to {shape}")
    return x if x.shape == shape else x.broadcast_to(shape)


def common_shape(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    rank = max(len(first), len(second))
    pairs = zip(*((1,) * (rank - len(shape)) + shape for shape in (first, second)), strict=True)
    return tuple(b if a == 1 else a for a, b in pairs)


def _merges(x: tc.Array, count: int) -> bool:
    axes = [(size, stride) for size, stride in zip(x.shape[:count], x.strides, strict=False) if size != 1]
    return not x.size or all(axes[i][1] == axes[i + 1][0] * axes[i + 1][1] for i in range(len(axes) - 1))


def can_flatten(*arrays: tc.Array) -> bool:
    return all(_merges(x, x.ndim) for x in arrays)


def batches(kept: int, *arrays: tc.Array) -> Iterator[list[tc.Array]]:
    """Views in which all but the first array's last `kept` axes are one; several if strides forbid it."""
    leading = arrays[0].ndim - kept
    if all(_merges(x, leading) for x in arrays):
        yield [x.reshape(prod(x.shape[:leading]), *x.shape[leading:]) for x in arrays]
        return
    for index in range(len(arrays[0])):
        yield from batches(kept, *(x[index] for x in arrays))


def rows_per_piece(width: int) -> int:
    return max(PIECE_ELEMENTS // tc.next_power_of_2(max(width, 1)), 1)


def working_dtype(dtype: tc.DType) -> tc.DType:
    """What float arithmetic on such elements is done in."""
    return tc.f64 if dtype is tc.f64 else tc.f32


def sum_dtype(dtype: tc.DType) -> tc.DType:
    if dtype.bits >= 32:
        return dtype
    return tc.f32 if dtype.is_float else tc.i32
