"""Which boxes a copy engine can move, in what pieces, and how they then lie in shared memory."""

from dataclasses import dataclass
from math import prod

from tilecc.compiler.analysis.boxes import LINE_BYTES, fast_axis, leading
from tilecc.compiler.dialects.layout import Layout, Placement, Shape, axis_bases, coordinate, log2
from tilecc.compiler.dialects.types import Array
from tilecc.core.limits import VECTOR_BYTES

TMA_BOX_BITS = 8


def swizzled(shape: Shape, fast: int, itemsize: int, line: int = LINE_BYTES) -> Placement:
    """Rows of at most one line, as TMA writes them and tensor cores read them without bank conflicts."""
    row = axis_bases(shape, fast)
    if shape[fast] == prod(shape):
        return Placement.dense(row, itemsize)  # One row has no conflicts, and needs fewer copies whole.
    inner = row[: log2(line // itemsize)]
    others = [axis_bases(shape, axis) for axis in reversed(range(len(shape))) if axis != fast]
    order = inner + [base for bases in others for base in bases] + row[len(inner) :]
    row_bytes = itemsize << len(inner)
    return Placement.dense(order, itemsize, row_bytes if row_bytes > VECTOR_BYTES else 0)


@dataclass(frozen=True)
class TmaCopies:
    """A buffer as copies of one box: `repeats` are the bases that tell the copies apart."""

    axes: tuple[int, ...]
    box: tuple[int, ...]
    repeats: tuple[int, ...]


def tma_copies(shape: Shape, placement: Placement, parts: int = 1) -> TmaCopies:
    """The largest box that fills a stretch of a `swizzled` buffer, in at least `parts` copies."""
    order = sorted((1 << bit for bit in range(len(placement.offsets))), key=placement.plain)
    axis_of = {base: next(a for a in range(len(shape)) if coordinate(shape, a, base)) for base in order}
    fast = axis_of[order[0]]
    box = dict.fromkeys([fast, *(axis for axis in reversed(range(len(shape))) if axis != fast)], 1)
    taken = 0
    for base in order[: len(order) - log2(parts)]:
        axis = axis_of[base]
        if box[axis] == 1 << TMA_BOX_BITS or (
            axis == fast and 0 < placement.swizzle <= placement.plain(base)
        ):
            break
        box[axis] *= 2
        taken += 1
    return TmaCopies(tuple(box), tuple(box.values()), tuple(order[taken:]))


@dataclass(frozen=True)
class WarpChunk:
    """The piece of a tile that one warp hands to TMA at a time."""

    shape: Shape
    bases: tuple[int, ...]
    """Its bases in the whole tile, in its own row-major order."""

    BYTES = 2048
    BUFFERS = 2


def warp_chunk(array: Array, shape: Shape, layout: Layout) -> WarpChunk | None:
    fast, in_warp = fast_axis(array, shape), layout.registers + layout.lanes
    room = log2(WarpChunk.BYTES // array.dtype.itemsize)
    taken = {fast: leading(axis_bases(shape, fast), in_warp)[: log2(LINE_BYTES // array.dtype.itemsize)]}
    for axis in reversed(range(len(shape))):
        if axis != fast:
            taken[axis] = leading(axis_bases(shape, axis), in_warp)[: room - sum(map(len, taken.values()))]
    bases = tuple(sorted(base for found in taken.values() for base in found))
    if array.dtype.itemsize << len(taken[fast]) <= VECTOR_BYTES or not set(layout.lanes) <= set(bases):
        return None
    return WarpChunk(tuple(1 << len(taken[axis]) for axis in range(len(shape))), bases)
