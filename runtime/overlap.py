"""Whether strided views share a byte. The test is exact: interleaved views do not overlap."""

import numpy as np

from tilecc.core.errors import AliasError
from tilecc.runtime.records import SOME_ADDRESS, Layout, bits_at

# The problem is NP-hard in the rank. Views made by slicing need a handful of steps.
_MAX_WORK = 10_000_000


def overlaps(pointer: int, layout: Layout, other_pointer: int, other: Layout) -> bool:
    try:
        return bool(
            np.shares_memory(bits_at(pointer, layout), bits_at(other_pointer, other), max_work=_MAX_WORK)  # type: ignore[arg-type]
        )
    except np.exceptions.TooHardError:
        raise AliasError(
            f"views with byte strides {layout.steps} and {other.steps} are too intricate to be shown "
            "disjoint; pass a copy of one"
        ) from None


def overlaps_itself(layout: Layout) -> bool:
    if 0 in layout.shape:
        return False
    axes = sorted((abs(step), n) for step, n in zip(layout.steps, layout.shape, strict=True) if n > 1)
    reach = layout.dtype.itemsize
    for count, (step, extent) in enumerate(axes):
        # Two elements that differ last on this axis can be shifted along it until one is at index 0.
        if step < reach:
            steps, shape = tuple(s for s, _ in axes[:count]), tuple(n for _, n in axes[:count])
            first = Layout(shape, steps, layout.dtype)
            rest = Layout((extent - 1, *shape), (step, *steps), layout.dtype)
            if overlaps(SOME_ADDRESS, first, SOME_ADDRESS + step, rest):
                return True
        reach += (extent - 1) * step
    return False


class AliasCheck:
    """The rule that no writable argument overlaps anything, for fixed layouts at any addresses."""

    def __init__(self, kernel: str, layouts: dict[str, Layout], writable: frozenset[str]) -> None:
        self._kernel, self._names, self._layouts = kernel, list(layouts), list(layouts.values())
        for name, layout in layouts.items():
            if name in writable and overlaps_itself(layout):
                raise AliasError(
                    f"`{kernel}` writes `{name}`, whose elements overlap each other (shape {layout.shape}, "
                    f"strides {layout.strides}); pass a contiguous array, not a broadcast or windowed view"
                )
        spans = {index: layout.span for index, layout in enumerate(self._layouts) if layout.size}
        written = {index for index in spans if self._names[index] in writable}
        self._pairs = [
            (a, b, spans[a][0] - spans[b][1], spans[a][1] - spans[b][0])
            for a in sorted(written)
            for b in spans
            if b > a or b not in written
        ]

    def __call__(self, pointers: tuple[int, ...]) -> None:
        for a, b, low, high in self._pairs:
            if low < pointers[b] - pointers[a] < high and overlaps(
                pointers[a], self._layouts[a], pointers[b], self._layouts[b]
            ):
                written, other = self._names[a], self._names[b]
                raise AliasError(
                    f"`{self._kernel}` writes `{written}`, which overlaps `{other}`; pass a copy of "
                    f"`{other}`, or to work in place, read and write through `{written}` alone"
                )
