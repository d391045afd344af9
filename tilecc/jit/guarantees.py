"""`tc.Offsets` and `tc.Distinct`: as annotations, and as the arrays that have passed their checks."""

import operator
from dataclasses import replace
from typing import Any

from tilecc.core.definition import INDEX_DTYPES
from tilecc.core.dtypes import DType, i32, i64
from tilecc.core.errors import ContractError
from tilecc.core.language import guarantees as language
from tilecc.core.language.common import cdiv, next_power_of_2
from tilecc.jit.checked import PREBUILT, Checked
from tilecc.jit.kernel import Kernel
from tilecc.runtime import staging, transfers
from tilecc.runtime.arrays import Array
from tilecc.runtime.coercion import as_element
from tilecc.runtime.creation import asarray, empty_like
from tilecc.runtime.interop import describe
from tilecc.runtime.memory import fill_at_once
from tilecc.runtime.records import ArrayRecord, Layout, Private
from tilecc.runtime.staging import Place
from tilecc.runtime.streams import is_capturing_here
from tilecc.runtime.tracing import tracing
from tilecc.runtime.work import open_recording

_OFFSETS_PER_THREAD = 2
_ROOMY_TABLE = 1 << 19
"""Up to this size, a table has 8 slots for each value. A short check lasts as long as its longest search."""


class Offsets(Checked, language.Offsets):  # type: ignore[override]
    """A vector of i32 or i64 that starts at 0 or more and never falls, as the starts of ragged rows do.

    `Offsets[i32, N]` annotates a parameter. `Offsets(x)` enqueues a check of `x`, and holds a private copy.
    Bad data raises `KernelError` at the next wait or launch, and the copy then holds zeros.
    """

    guarantee = "offsets"

    def __init__(self, x: Any, *, device: str | None = None, stream: Any = None) -> None:
        self._check(*_given(x, "tc.Offsets", device, stream), is_implicit=False)

    def _check(self, source: ArrayRecord, place: Place, subject: str, is_implicit: bool) -> None:
        from tilecc.jit import check_kernels  # Defining kernels takes time, and most programs check nothing.

        if len(shape := source.layout.shape) != 1:
            raise ContractError(f"{subject} must have rank 1, not shape {shape}")
        check, threads = _Check(source, place, subject, 0, is_implicit), check_kernels.OFFSETS_THREADS
        blocks = min(cdiv(max(shape[0], 1), threads * _OFFSETS_PER_THREAD), threads)
        check.kernel(check_kernels.check_offsets)[blocks](check.copy, check.vector(blocks, i32), check.source)
        self._tilecc_record = check.result


class Distinct(Checked, language.Distinct):  # type: ignore[override]
    """An array of i32 or i64 in which no value of 0 or more occurs twice. A negative entry means "none".

    `Distinct[i32, N]` annotates a parameter. `Distinct(x)` enqueues a check of `x`, and holds a private copy,
    in which entries of `below` or more are -1. A repeated value raises `KernelError` at the next wait or
    launch, and the copy then holds it once.
    """

    guarantee = "distinct"

    def __init__(
        self, x: Any, below: int | None = None, *, device: str | None = None, stream: Any = None
    ) -> None:
        if below is not None and not (hasattr(below, "__index__") and operator.index(below) >= 0):
            raise ContractError(f"`below` of tc.Distinct must be an int of 0 or more, not {below!r}")
        self._check(*_given(x, "tc.Distinct", device, stream), is_implicit=False, below=below)

    def _check(
        self, source: ArrayRecord, place: Place, subject: str, is_implicit: bool, below: int | None = None
    ) -> None:
        from tilecc.jit import check_kernels

        check, count, most = (
            _Check(source, place, subject, -1, is_implicit),
            source.layout.size,
            i64.limits[1],
        )
        if count:
            table = check.vector(next_power_of_2(max(2 * count, min(8 * count, _ROOMY_TABLE))))
            greatest = most if below is None else min(operator.index(below) - 1, most)
            check.kernel(check_kernels.clear_table)(table)
            check.kernel(check_kernels.check_distinct)(check.copy, table, check.source, greatest)
        self._tilecc_record = check.result


def _given(x: Any, maker: str, device: str | None, stream: Any) -> tuple[ArrayRecord, Place, str]:
    source = describe(x, subject := f"the array of {maker}")
    return source, staging.place_with_stream(maker, {"x": source}, device, stream), subject


class _Check:
    """The arrays and kernels of one check. `valid` is a value that the whole copy may hold."""

    def __init__(
        self, source: ArrayRecord, place: Place, subject: str, valid: int, is_implicit: bool
    ) -> None:
        self._place, (shape, _, self._dtype) = place, source.layout
        if self._dtype not in INDEX_DTYPES:
            raise ContractError(f"{subject} must have dtype i32 or i64, not {self._dtype}")
        self.source = Array(source)
        self._is_planned = (
            is_implicit and tracing.get() is not None and place.gpu is not None and source.gpu is not None
        )
        """Its arrays are then a planned function's, which nobody else gets to see."""
        self.copy = self.vector(source.layout.size)
        if source.gpu is None and (place.gpu is not None or source.framework != "tilecc"):
            # A launch on it would wait.
            self.source = self.vector(source.layout.size).reshape(shape)
            self.source.copy_from(Array(source))
        self.result = replace(describe(self.copy.reshape(shape)), readonly=True)
        if self._is_planned:
            return
        copy = describe(self.copy)
        self.result = replace(self.result, owner=Private(copy.owner))
        # A graph checks only when it is replayed, and the copy may be used before.
        if place.gpu is not None and is_capturing_here(place.gpu, place.stream):
            fill_at_once(place.gpu, copy.pointer, valid.to_bytes(1, signed=True), self.copy.nbytes)
        elif open_recording():
            transfers.filling(copy, as_element(valid, self._dtype)).run()

    def vector(self, length: int, dtype: DType | None = None) -> Array:
        if self._is_planned:
            return asarray(empty_like(self.source, length, dtype))
        layout = Layout.row_major((length,), dtype or self._dtype)
        return Array(transfers.allocate(layout, self._place.gpu, stream=self._place.stream))

    def kernel(self, kernel: Kernel) -> Any:
        device, gpu, stream = self._place
        if gpu is None:
            return kernel.options(device=device)
        wanted = kernel.signature.name, self._dtype, self.source.ndim
        built = filter(None, (PREBUILT.get((*wanted, target)) for target in gpu.targets))
        return next(built, kernel).options(
            device=f"cuda:{gpu.ordinal}", stream=None if self._is_planned else stream
        )
