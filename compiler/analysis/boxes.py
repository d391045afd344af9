"""How threads can access a box of a global array: by what vectors, and in which layout."""

from itertools import takewhile

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.accesses import lanes_of
from tilecc.compiler.dialects import tc, tile
from tilecc.compiler.dialects.attributes import Int, Ints
from tilecc.compiler.dialects.layout import LANE_BITS, Layout, Shape, axis_bases, log2
from tilecc.compiler.dialects.types import Array, array_of, is_tile
from tilecc.core.limits import VECTOR_BYTES

BoxOp = tile.LoadOp | tile.StoreOp
LINE_BYTES = 128
"""A cache line, all the banks of shared memory, and the widest TMA swizzle."""
REALIGNED_BITS: tuple[int, ...] = (8, 16, 32)
"""The sizes of the elements that move by vectors even in rows that are not aligned."""


def box_of(op: BoxOp) -> SSAValue:
    return op.result if isinstance(op, tile.LoadOp) else op.value


def _recorded(op: Operation, name: str, default: int) -> int:
    """What `place-boxes` found, for a box or for an access with tiles of indices."""
    found = op.attributes.get(name)
    return found.data if isinstance(found, Int) else default


def fast_axis_of(op: tc.AccessOp) -> int:
    """The axis of the accessed tile along which elements are neighbours in memory, or else a long one."""
    shape = lanes_of(op)
    default = fast_axis(array_of(op.array), shape) if isinstance(op, BoxOp) else len(shape) - 1
    return _recorded(op, "fast", default)


def vector_width(op: Operation) -> int:
    """How many neighbours along the fast axis one aligned instruction can move, whatever the mask."""
    return _recorded(op, "width", 1)


def run_width(op: Operation) -> int:
    """How many neighbours lie in one aligned vector, even if the op has no instruction that wide."""
    return _recorded(op, "run", vector_width(op))


def mask_width(op: tc.AccessOp) -> int:
    """Over how long an aligned run along the fast axis the mask is constant; 16 or more if it always is."""
    return VECTOR_BYTES if op.mask is None else _recorded(op, "mask_width", 1)


def prefix_width(op: tc.AccessOp) -> int:
    """Over how long an aligned run the mask never turns from false to true."""
    return max(mask_width(op), _recorded(op, "prefix_width", 1))


def inside_axes(op: Operation) -> tuple[int, ...]:
    """The axes along which the box cannot leave the array, as `place-boxes` recorded them."""
    inside = op.attributes.get("inside")
    return inside.data if isinstance(inside, Ints) else ()


def extent_divides(array: Array, axis: int, width: int) -> bool:
    dim = array.dims[axis]
    return (dim if isinstance(dim, int) else array.facts.multiples[axis]) % width == 0


def fast_axis(array: Array, shape: Shape) -> int:
    """The axis along which the box's elements are neighbours in memory, or else its last long one."""
    long = [axis for axis, size in enumerate(shape) if size > 1] or [len(shape) - 1]
    return ([axis for axis in long if array.facts.strides[axis] == "unit"] or long)[-1]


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


def row_share(layout: Layout, shape: Shape, fast: int) -> tuple[list[int], list[int]]:
    """The bases of a thread's run along a row, and of the first lanes, which hold the runs that follow it."""
    row = axis_bases(shape, fast)
    own = leading(row, layout.registers)
    pairs = takewhile(lambda pair: pair[0] == pair[1], zip(row[len(own) :], layout.lanes, strict=False))
    return own, [base for base, _ in pairs]


def gains_by_realigning(op: tc.AccessOp) -> bool:
    """Whether it is a box of contiguous rows that may start anywhere."""
    array, fast = array_of(op.array), fast_axis_of(op)
    is_narrow = 2 * vector_width(op) * array.dtype.itemsize < VECTOR_BYTES
    return (
        isinstance(op, BoxOp)
        and array.is_global
        and array.dtype.bits in REALIGNED_BITS
        and is_narrow
        and array.facts.strides[fast] == "unit"
    )


def is_masked_by_rows(op: tc.AccessOp) -> bool:
    return op.mask is None or not is_tile(op.mask) or mask_width(op) >= lanes_of(op)[fast_axis_of(op)]


def is_realigned(op: tc.AccessOp, layout: Layout) -> bool:
    """Whether a box whose rows may start anywhere moves by aligned vectors in this layout all the same."""
    if not gains_by_realigning(op):
        return False
    array, (own, lanes) = array_of(op.array), row_share(layout, lanes_of(op), fast_axis_of(op))
    width = VECTOR_BYTES // array.dtype.itemsize
    if 1 << len(own) < width:
        return False
    if isinstance(op, tile.LoadOp):
        return array.ownership == "tensor"
    return is_masked_by_rows(op) and 1 << len(lanes) >= width


def is_coalesced(op: tc.AccessOp, layout: Layout) -> bool:
    """Whether accessing the box in this layout beats converting it to a better one."""
    array, shape = array_of(op.array), lanes_of(op)
    row = axis_bases(shape, fast_axis_of(op))
    vector = leading(row, layout.registers)
    run = array.dtype.itemsize << len(vector) + len(leading(row[len(vector) :], layout.lanes))
    is_repeated_read = isinstance(op, tile.LoadOp | tc.LoadOp) and layout.copies_mask != 0
    return (
        not array.is_global
        or layout.size <= 2
        or is_repeated_read
        or run >= min(LINE_BYTES // 2, array.dtype.itemsize << len(row))
    )
