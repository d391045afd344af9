"""The classes that a launch specialises on, and the test that an array belongs to one."""

from collections.abc import Iterable

from tilecc.core.limits import COMPACT_LIMIT, MAX_TMA_EXTENT, VECTOR_BYTES
from tilecc.core.specialization import ArrayFacts, Stride
from tilecc.runtime.records import Layout


def facts_of(pointer: int, layout: Layout) -> ArrayFacts:
    """The most that may be assumed of this array."""
    shape, dtype = layout.shape, layout.dtype
    if 0 in shape:
        return ArrayFacts.row_major(dtype, len(shape))
    strides: list[Stride] = [
        "aligned" if extent == 1 else _stride_class(step, dtype.itemsize)
        for extent, step in zip(shape, layout.steps, strict=True)
    ]
    if shape and shape[-1] == 1 and "unit" not in strides:
        strides[-1] = "unit"
    while strides.count("unit") > 1:
        strides[strides.index("unit")] = "any"
    vector = VECTOR_BYTES // dtype.itemsize
    multiples = (
        vector if stride == "unit" and extent % vector == 0 else 1
        for stride, extent in zip(strides, shape, strict=True)
    )
    # An array that is not known to be aligned gets no tensor map.
    aligned = pointer % VECTOR_BYTES == 0 and (len(shape) < 2 or max(shape) <= MAX_TMA_EXTENT)
    return ArrayFacts(dtype, tuple(strides), tuple(multiples), aligned)


def _stride_class(step: int, itemsize: int) -> Stride:
    if step == itemsize:
        return "unit"
    return "aligned" if step >= 0 and step % VECTOR_BYTES == 0 else "any"


def broken_fact(facts: ArrayFacts, layout: Layout) -> str | None:
    """What the facts demand and the layout lacks, if anything."""
    for axis, (extent, step) in enumerate(zip(layout.shape, layout.steps, strict=True)):
        if extent % facts.multiples[axis]:
            return f"an extent along axis {axis} that is a multiple of {facts.multiples[axis]}, not {extent}"
        wanted = facts.strides[axis]
        if extent > 1 and layout.size and wanted not in ("any", _stride_class(step, facts.dtype.itemsize)):
            kind = "one element" if wanted == "unit" else f"a multiple of {VECTOR_BYTES} bytes"
            return f"a stride of {kind} along axis {axis}, not {step} bytes"
    return None


def reach(layout: Layout) -> int:
    """The largest extent, element count or distance between two elements."""
    low, high = layout.span
    return max(layout.size, (high - low) // layout.dtype.itemsize, *layout.shape)


def is_compact(layouts: Iterable[Layout], grid: Iterable[int], block: Iterable[int]) -> bool:
    """`grid` is a SIMT kernel's. A tile kernel's does not count, and is given as ()."""
    threads = (blocks * size for blocks, size in zip(grid, block, strict=False))
    return max((0, *map(reach, layouts), *threads)) <= COMPACT_LIMIT
