"""How a box of a global array can be accessed: by what vectors, in which layout, and by TMA."""

from dataclasses import dataclass
from math import gcd, prod

from xdsl.ir import BlockArgument, Operation, SSAValue

from tilecc.compiler.dialects import tc, tile
from tilecc.compiler.dialects.attributes import Int, Ints
from tilecc.compiler.dialects.builder import constant_of
from tilecc.compiler.dialects.layout import LANE_BITS, Layout, Placement, Shape, axis_bases, coordinate, log2
from tilecc.compiler.dialects.types import Array, array_of, shape_of
from tilecc.core.limits import VECTOR_BYTES

BoxOp = tile.LoadOp | tile.StoreOp
LINE_BYTES = 128
"""A cache line, all the banks of shared memory, and the widest TMA swizzle."""
TMA_BOX_BITS = 8


def box_of(op: BoxOp) -> SSAValue:
    return op.result if isinstance(op, tile.LoadOp) else op.value


def vector_width(op: Operation) -> int:
    """The most elements that one aligned access may move, as `place-boxes` recorded it."""
    width = op.attributes.get("width")
    return width.data if isinstance(width, Int) else 1


def inside_axes(op: Operation) -> tuple[int, ...]:
    """The axes along which the box cannot leave the array, as `place-boxes` recorded them."""
    inside = op.attributes.get("inside")
    return inside.data if isinstance(inside, Ints) else ()


def known_factor(value: SSAValue, depth: int = 8) -> int:
    """A number that divides the integer; 0 if it is zero. Wrap-around keeps its powers of two."""
    op = value.owner
    if (number := constant_of(value)) is not None:
        return abs(int(number))
    if isinstance(op, tc.ExtentOp):
        return array_of(op.array).facts.multiples[op.axis.data]
    if isinstance(value, BlockArgument) and isinstance(loop := value.block.parent_op(), tc.ForOp):
        return gcd(known_factor(loop.start), known_factor(loop.step)) if value is loop.counter else 1
    if not isinstance(op, tc.ApplyOp) or not depth:
        return 1
    if op.function.name in ("add", "sub", "min", "max", "select", "neg"):
        return gcd(*(known_factor(operand, depth - 1) for operand in op.inputs[-2:]))
    if op.function.name == "shl" and (count := constant_of(op.inputs[1])) in range(64):
        return known_factor(op.inputs[0], depth - 1) << int(count or 0)
    return prod(known_factor(operand, depth - 1) for operand in op.inputs) if op.function.name == "mul" else 1


def fast_axis(array: Array, shape: Shape) -> int:
    """The axis along which the box's elements are neighbours in memory, or else its last long one."""
    long = [axis for axis, size in enumerate(shape) if size > 1] or [len(shape) - 1]
    return ([axis for axis in long if array.facts.strides[axis] == "unit"] or long)[-1]


def aligned_width(array: Array, shape: Shape, offsets: list[SSAValue]) -> int:
    fast, strides = fast_axis(array, shape), array.facts.strides
    rows_aligned = all(strides[a] == "aligned" or array.dims[a] == 1 for a in range(array.rank) if a != fast)
    if not (array.facts.aligned and strides[fast] == "unit" and rows_aligned):
        return 1
    return gcd(VECTOR_BYTES // array.dtype.itemsize, shape[fast], known_factor(offsets[fast]))


def coalesced(
    shape: Shape,
    fast: int,
    width: int,
    warps: int,
    run: int = 0,
    like: Layout | None = None,
    whole_vectors: bool = False,
) -> Layout:
    """Neighbouring lanes hold neighbouring vectors, for at most `run` elements of a row if that is given.

    Warps take whole rows where they can, which keeps row reductions inside a warp, or keep the shares that
    they have in `like`, which keeps a conversion from it small. A small tile gets narrower vectors
    rather than idle threads, unless `whole_vectors` is set.
    """
    row = axis_bases(shape, fast)
    others = [
        base for axis in reversed(range(len(shape))) if axis != fast for base in axis_bases(shape, axis)
    ]
    share_bits = len(row) if whole_vectors else len(row + others) - LANE_BITS - log2(warps)
    vector_bits = max(min(log2(width), len(row), share_bits), 0)
    split = max(log2(run), vector_bits) if run else len(row)
    kept = [base for base in like.warps if base and base not in row[:split]] if like else []
    free = [base for base in row[vector_bits:split] + others + row[split:] if base not in kept]
    lanes, free = free[:LANE_BITS], free[LANE_BITS:]
    warp_bases = [*kept, *sorted(free, key=row.__contains__)][: log2(warps)]
    return Layout(
        (*row[:vector_bits], *(base for base in free if base not in warp_bases)),
        (*lanes, *[0] * (LANE_BITS - len(lanes))),
        (*warp_bases, *[0] * (log2(warps) - len(warp_bases))),
    )


def leading(bases: list[int], among: tuple[int, ...]) -> list[int]:
    """The longest start of `bases` that lies in `among`."""
    return bases[: next((count for count, base in enumerate(bases) if base not in among), len(bases))]


def is_coalesced(op: BoxOp, layout: Layout) -> bool:
    """Whether accessing the box in this layout beats converting it to a better one."""
    array, shape = array_of(op.array), shape_of(box_of(op))
    row = axis_bases(shape, fast_axis(array, shape))
    vector = leading(row, layout.registers)
    run = array.dtype.itemsize << len(vector) + len(leading(row[len(vector) :], layout.lanes))
    is_repeated_read = isinstance(op, tile.LoadOp) and layout.copies_mask != 0
    return (
        layout.size <= 2 or is_repeated_read or run >= min(LINE_BYTES // 2, array.dtype.itemsize << len(row))
    )


def swizzled(shape: Shape, fast: int, itemsize: int) -> Placement:
    """Rows of at most one line, as TMA writes them and tensor cores read them without bank conflicts."""
    row = axis_bases(shape, fast)
    inner = row[: log2(LINE_BYTES // itemsize)]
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
        if box[axis] == 1 << TMA_BOX_BITS or (axis == fast and placement.plain(base) >= placement.swizzle):
            break
        box[axis] *= 2
        taken += 1
    return TmaCopies(tuple(box), tuple(box.values()), tuple(order[taken:]))


def copy_engine_obstacle(op: BoxOp) -> str | None:
    """Why neither TMA nor `cp.async` can move this box, if so."""
    array = array_of(op.array)
    if op.mask is not None:
        return "it is masked"
    if isinstance(op, tile.LoadOp):
        if array.ownership != "tensor":
            return "only a `Tensor` can be read ahead, as nothing writes it"
        if op.pad is not None and str(constant_of(op.pad)) not in ("0", "0.0"):
            return "it pads with something other than zero"
    if vector_width(op) * array.dtype.itemsize < VECTOR_BYTES:
        return "its rows are not known to be contiguous and 16-byte aligned"
    return "its array has more than 5 axes" if array.rank > 5 else None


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
