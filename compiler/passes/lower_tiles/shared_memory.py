"""Moves a tile between registers and shared memory, by the widest instructions that its layout allows."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

from xdsl.ir import SSAValue

from tilecc.compiler.analysis.banks import Addresses, vector_bases
from tilecc.compiler.dialects import hardware, memory
from tilecc.compiler.dialects.layout import Layout, combinations, log2
from tilecc.compiler.dialects.types import dtype_of
from tilecc.compiler.passes.lower_tiles.threads import Held, ThreadBuilder
from tilecc.core.dtypes import DType, i32
from tilecc.core.limits import VECTOR_BYTES


@dataclass(frozen=True)
class Shared:
    """Element `e` lies `start + (flip ^ addresses(e ^ fixed))` bytes into the buffer."""

    buffer: SSAValue
    addresses: Addresses
    start: SSAValue | None = None
    flip: SSAValue | None = None
    fixed: int = 0

    def at(self, fixed: int) -> "Shared":
        return replace(self, fixed=fixed)


def thread_offsets(
    builder: ThreadBuilder, place: Shared, threads: tuple[int, ...], groups: tuple[int, ...], unit: int = 1
) -> SSAValue:
    """In units of so many bytes: the offset of each group of the thread, whose bits have these bases."""
    images = [place.addresses.get(base, 0) // unit for base in threads]
    own, varying = builder.linear(builder.thread, images), reduce(or_, images)
    if place.flip is not None:
        own, varying = builder.apply("xor", own, builder.apply("shr", place.flip, log2(unit))), -1
    fixed = combinations(address for base, address in place.addresses.items() if base & place.fixed)[-1]
    steps = [(step ^ fixed) // unit for step in combinations(place.addresses.get(base, 0) for base in groups)]
    # What cannot meet the thread's own bits is added, so that it folds into the instruction.
    offsets = builder.apply("xor", builder.constants([step & varying for step in steps], i32), own)
    if place.start is not None:
        offsets = builder.apply("add", offsets, builder.apply("shr", place.start, log2(unit)))
    return builder.apply("add", offsets, builder.constants([step & ~varying for step in steps], i32))


@dataclass(frozen=True)
class _Matrices:
    """An access by `ldmatrix` or `stmatrix`, in which each lane gives the address of one 16-byte row."""

    order: Layout
    """Registers in the order in which the instructions hold them."""
    rows: tuple[int, ...]
    """The bases of the row that a thread addresses."""
    groups: tuple[int, ...]
    count: int
    transposed: bool


def _matrices(layout: Layout, addresses: Addresses, itemsize: int) -> _Matrices | None:
    vector, lanes = vector_bases(layout, addresses, itemsize), layout.lanes
    if itemsize > 4 or itemsize << len(vector) == VECTOR_BYTES:
        return None

    def make_a_row(bases: list[int]) -> bool:
        others = (addresses.get(base, 0) for base in layout.registers + layout.threads if base not in bases)
        wanted = [itemsize << bit for bit in range(log2(VECTOR_BYTES // itemsize))]
        return [addresses.get(base) for base in bases] == wanted and not any(
            at % VECTOR_BYTES for at in others
        )

    if itemsize << len(vector) == 4 and make_a_row([*vector, *lanes[:2]]):
        packed, rows, transposed = vector, lanes[2:], False
    elif itemsize == 2 and layout.registers and make_a_row(list(lanes[2:])):
        packed, rows, transposed = list(layout.registers[:1]), (layout.registers[0], *lanes[:2]), True
    else:
        return None
    order = layout.with_first(packed)
    rest = order.registers[len(packed) :]
    return _Matrices(
        order, (*rows, *(*rest, 0, 0)[:2], *layout.warps), rest[2:], 1 << len(rest[:2]), transposed
    )


def read(builder: ThreadBuilder, place: Shared, layout: Layout, dtype: DType) -> SSAValue:
    order = layout.with_registers(filter(None, layout.registers))
    if found := _matrices(order, place.addresses, dtype.itemsize):
        order, offsets = found.order, thread_offsets(builder, place, found.rows, found.groups)
        values = builder.value(
            hardware.LoadMatrixOp(place.buffer, offsets, dtype, found.count, found.transposed)
        )
    else:
        vector = vector_bases(order, place.addresses, dtype.itemsize)
        order = order.with_first(vector)
        offsets = thread_offsets(
            builder, place, order.threads, order.registers[len(vector) :], dtype.itemsize
        )
        values = builder.value(memory.ReadOp(place.buffer, offsets, dtype, 1 << len(vector)))
    return builder.registers(Held(values, order), layout.registers)


def write(builder: ThreadBuilder, place: Shared, held: Held) -> None:
    layout, itemsize = held.layout, dtype_of(held.fragment).itemsize
    may_use_matrices = builder.has_stmatrix and not builder.holds_copies(layout)
    if may_use_matrices and (found := _matrices(layout, place.addresses, itemsize)):
        offsets = thread_offsets(builder, place, found.rows, found.groups)
        values = builder.registers(held, found.order.registers)
        builder.insert(hardware.StoreMatrixOp(place.buffer, offsets, values, found.count, found.transposed))
        return
    builder.insert(memory.WriteOp(place.buffer, *in_vectors(builder, place, held), builder.is_writer(layout)))


def in_vectors(builder: ThreadBuilder, place: Shared, held: Held) -> tuple[SSAValue, SSAValue, int]:
    """The offsets, the values and the width of a thread's writes."""
    layout, itemsize = held.layout, dtype_of(held.fragment).itemsize
    vector = vector_bases(layout, place.addresses, itemsize)
    order = layout.with_first(vector).registers
    offsets = thread_offsets(builder, place, layout.threads, order[len(vector) :], itemsize)
    return offsets, builder.registers(held, order), 1 << len(vector)
