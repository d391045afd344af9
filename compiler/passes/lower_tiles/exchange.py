"""Moves elements between threads: by renaming registers, by shuffles, or through shared memory."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from tilecc.compiler.analysis.banks import is_rename, is_shuffle, plan_exchange
from tilecc.compiler.dialects import memory, simt
from tilecc.compiler.dialects.layout import LANE_BITS, Layout, combinations, log2
from tilecc.compiler.dialects.types import dtype_of, stored_dtype
from tilecc.compiler.passes.lower_tiles.sending import send
from tilecc.compiler.passes.lower_tiles.shared_memory import Shared, read, write
from tilecc.compiler.passes.lower_tiles.threads import Held, ThreadBuilder
from tilecc.core.dtypes import DType, u32, unsigned_of


def convert(builder: ThreadBuilder, held: Held, target: Layout) -> Held:
    source = held.layout
    if is_rename(source, target):
        return Held(builder.registers(held, target.registers), target)
    if is_shuffle(source, target):
        lane = builder.linear(
            builder.thread, [base and 1 << source.lanes.index(base) for base in target.lanes]
        )
        return Held(
            builder.value(simt.ShuffleOp("index", builder.registers(held, target.registers), lane)), target
        )
    return Held(_through_memory(builder, held, target), target)


def spill(builder: ThreadBuilder, held: Held, size: int) -> SSAValue:
    """Copies a whole tile to shared memory, in row-major order, for any thread to `unspill`."""
    dtype = _passed_as(builder, dtype_of(held.fragment))
    space = builder.scratch("tile", size * dtype.itemsize)
    addresses = {1 << bit: dtype.itemsize << bit for bit in range(log2(size))}
    _publish(builder, Shared(space, addresses), Held(_as(builder, held.fragment, dtype), held.layout))
    return space


def unspill(builder: ThreadBuilder, space: SSAValue, indices: SSAValue, dtype: DType) -> SSAValue:
    return _as(builder, builder.value(memory.ReadOp(space, indices, _passed_as(builder, dtype))), dtype)


def _passed_as(builder: ThreadBuilder, dtype: DType) -> DType:
    return u32 if builder.span > 1 and dtype.bits < 32 else stored_dtype(dtype)


def _as(builder: ThreadBuilder, value: SSAValue, dtype: DType) -> SSAValue:
    """To or from the dtype that it is passed as, with no bit lost."""
    if dtype is dtype_of(value):
        return value
    if dtype_of(value).is_float:
        value = builder.bitcast(value, unsigned_of(dtype_of(value).bits))
    return (
        builder.bitcast(builder.cast(value, unsigned_of(dtype.bits)), dtype)
        if dtype.is_float
        else builder.cast(value, dtype)
    )


def _publish(builder: ThreadBuilder, place: Shared, held: Held) -> None:
    """Afterwards, any thread may read any element."""
    if builder.span > 1:
        send(builder, place, held)
    else:
        write(builder, place, held)
        builder.barrier()


def _through_memory(builder: ThreadBuilder, held: Held, target: Layout, flip: int = 0) -> SSAValue:
    dtype = _passed_as(builder, dtype_of(held.fragment))
    values = Held(_as(builder, held.fragment, dtype), held.layout)
    plan = plan_exchange(held.layout, target, dtype.itemsize)
    writers, readers = held.layout.without(*plan.rounds), target.without(*plan.rounds)
    parts = []
    for fixed in combinations(plan.rounds):
        place = Shared(builder.scratch("exchange", plan.size), plan.addresses)
        _publish(builder, place, Held(builder.registers(values, writers.registers, fixed), writers))
        parts.append(read(builder, place.at(flip), readers, dtype))
    joined = Held(builder.concatenate(parts), target.with_registers(readers.registers + plan.rounds))
    return _as(builder, builder.registers(joined, target.registers), dtype_of(held.fragment))


def is_upper(builder: ThreadBuilder, layout: Layout, base: int) -> SSAValue:
    """Whether the thread holds the elements in which this lane or warp base is set."""
    return builder.apply("ne", builder.apply("and", builder.thread, 1 << layout.threads.index(base)), 0)


def partner(builder: ThreadBuilder, held: Held, base: int) -> SSAValue:
    """In each element's place, the element whose index differs in this base."""
    layout = held.layout
    if base in layout.registers:
        return builder.registers(held, layout.registers, base)
    if base in layout.lanes:
        return builder.value(
            simt.ShuffleOp("xor", held.fragment, builder.word(1 << layout.lanes.index(base)))
        )
    return _through_memory(builder, held, layout, flip=base)


def flip(builder: ThreadBuilder, held: Held, bases: Sequence[int]) -> SSAValue:
    """In each element's place, the element whose index differs in all these bases."""
    layout, flipped = held.layout, sum(bases)
    values = builder.registers(held, layout.registers, flipped & sum(layout.registers))
    if lanes := sum(1 << bit for bit, base in enumerate(layout.lanes) if base & flipped):
        values = builder.value(simt.ShuffleOp("xor", values, builder.word(lanes)))
    warps = flipped & sum(layout.warps)
    return _through_memory(builder, Held(values, layout), layout, flip=warps) if warps else values


def halves(builder: ThreadBuilder, held: Held, base: int) -> tuple[SSAValue, SSAValue]:
    """The elements without and with this base, both in the layout that lacks it."""
    if base in held.layout.registers:
        rest = held.layout.without(base).registers
        return builder.registers(held, rest), builder.registers(held, rest, base)
    other, upper = partner(builder, held, base), is_upper(builder, held.layout, base)
    low = builder.apply("select", upper, other, held.fragment)
    return low, builder.apply("select", upper, held.fragment, other)


def join(builder: ThreadBuilder, low: SSAValue, high: SSAValue, layout: Layout, base: int) -> SSAValue:
    """The inverse of `halves`."""
    if base not in layout.registers:
        return builder.apply("select", is_upper(builder, layout, base), high, low)
    order = layout.with_registers([*layout.without(base).registers, base])
    return builder.registers(Held(builder.concatenate([low, high]), order), layout.registers)


def from_writers(builder: ThreadBuilder, value: SSAValue, layout: Layout | None) -> SSAValue:
    """Gives every copy of a tile, or of a scalar, what the writing copy holds."""
    layout = layout or Layout((), (0,) * LANE_BITS, (0,) * log2(builder.warps))
    return _through_memory(builder, Held(value, layout), layout) if builder.holds_copies(layout) else value
