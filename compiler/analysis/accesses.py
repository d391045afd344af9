"""What an access does, and which limits its indices must keep."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from xdsl.ir import BlockArgument, Operation, SSAValue

from tilecc.compiler.dialects import memory, simt, tc, tile
from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.dialects.types import array_of, is_tile, shape_of

Effect = Literal["read", "write", "atomic read", "atomic write"]


def effect_of(op: tc.AccessOp) -> Effect:
    if isinstance(op, tc.AtomicOp):
        return "atomic read" if op.kind.data == "load" else "atomic write"
    return "write" if isinstance(op, tc.StoreOp | tile.StoreOp) else "read"


def is_box(op: Operation) -> bool:
    """A tile load or store, which clips at the array's edge."""
    return isinstance(op, tile.LoadOp | tile.StoreOp)


def lanes_of(op: tc.AccessOp) -> tuple[int, ...]:
    """The shape of what is accessed at once; () for one element."""
    return next(filter(None, map(shape_of, (*op.results, *op.operands))), ())


def block_of(op: tc.AccessOp | simt.AddressOp) -> SSAValue | int | None:
    """The rank of the block whose part of a distributed array is meant. None if it is not one for all."""
    index = op.indices[0]
    while isinstance(index.owner, tile.BroadcastOp):
        index = index.owner.input
    if is_box(op) and isinstance(op, tc.AccessOp) and lanes_of(op)[0] > 1:
        return None
    if is_tile(index):
        return None if (number := constant_of(index)) is None else int(number)
    return index


def any_of_names(names: Sequence[str]) -> str:
    """`xs[0]`, `xs[1]` and so on are `xs[*]`."""
    shared = {re.sub(r"\[\d+\]", "[*]", name) for name in names}
    return min(shared) if len(shared) == 1 else f"{names[0]} to {names[-1]}"


def array_name(array: SSAValue) -> str:
    if isinstance(array.owner, tc.ChooseOp):
        return any_of_names(list(map(array_name, array.owner.candidates)))
    if isinstance(array.owner, memory.PeerOp):
        return array_name(array.owner.array)
    if isinstance(array, BlockArgument) and isinstance(kernel := array.block.parent_op(), tc.KernelOp):
        return kernel.settings.parameters[array.index]
    return array.owner.array_name.data if isinstance(array.owner, simt.AllocOp) else "an array"


class Bound(NamedTuple):
    """One thing to prove or check of an access: along `axis` it stays in its `piece`, or in the `array`."""

    axis: int
    within: Literal["piece", "array"]


def bounds_of(op: tc.AccessOp) -> list[Bound]:
    """A box needs no check against the array, since it clips. Nor does `tc.unsafe(bounds=False)`."""
    if op.waiver is not None and op.waiver.data == "bounds":
        return []
    array = array_of(op.array)
    in_piece = [Bound(axis, "piece") for axis, size in enumerate(array.piece or ()) if size is not None]
    return in_piece if is_box(op) else [*in_piece, *(Bound(axis, "array") for axis in range(array.rank))]


def describe(op: tc.AccessOp, bound: Bound) -> str:
    if array_of(op.array).ownership == "distributed":
        name = f"`{array_name(op.array)}`"
        return f"axis {bound.axis - 1} of {name}" if bound.axis else f"`{array_name(op.array)}.of_block`"
    piece = "this block's piece of " if bound.within == "piece" else ""
    return f"axis {bound.axis} of {piece}`{array_name(op.array)}`"
