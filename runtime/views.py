"""The layouts of views. NumPy does the stride arithmetic, on an array whose memory is never touched."""

import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from tilecc.core.dtypes import DType
from tilecc.runtime.records import SOME_ADDRESS, HostArray, Layout, address_of, bits_at

View = tuple[int, Layout]
"""The bytes from the array's first element to the view's, and the view's layout."""

_remembered = lru_cache(maxsize=1024)


class _Unprintable(np.ndarray[Any, Any]):
    """Debuggers and test runners print the locals of a failed call, which would read the memory."""

    def __repr__(self) -> str:
        return f"<layout {self.shape}>"

    __str__ = __repr__


def _view(layout: Layout, change: Callable[[HostArray], HostArray], dtype: DType | None = None) -> View:
    changed = change(bits_at(SOME_ADDRESS, layout).view(_Unprintable))
    offset = address_of(changed) - SOME_ADDRESS if changed.size else 0
    return offset, Layout(changed.shape, changed.strides, dtype or layout.dtype)


def hashable_index(part: Any) -> Any:
    """A slice becomes a tuple."""
    if isinstance(part, slice):
        return tuple([None if n is None else operator.index(n) for n in (part.start, part.stop, part.step)])
    if part is None or part is ... or type(part) is int or isinstance(part, np.integer):
        return part
    raise IndexError(f"a tc.Array takes integers, slices, ... and None, not {type(part).__name__}")


@_remembered
def indexed(layout: Layout, parts: tuple[Any, ...]) -> View:
    key = tuple(slice(*part) if isinstance(part, tuple) else part for part in parts)
    # With an ellipsis, NumPy gives a view even of a single element.
    return _view(layout, lambda array: array[key if ... in key else (*key, ...)])


@_remembered
def permuted(layout: Layout, axes: tuple[int, ...]) -> View:
    return _view(layout, lambda array: array.transpose(axes or None))


@_remembered
def broadcast(layout: Layout, shape: tuple[int, ...]) -> View:
    return _view(layout, lambda array: np.broadcast_to(array, shape, subok=True))


@_remembered
def reshaped(layout: Layout, shape: tuple[int, ...]) -> View:
    return _view(layout, lambda array: array.reshape(shape, copy=False))


@_remembered
def reinterpreted(layout: Layout, dtype: DType) -> View:
    return _view(layout, lambda array: array.view(f"u{dtype.itemsize}"), dtype)
