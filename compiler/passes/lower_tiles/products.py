"""A product as `wgmma`, as `mma.sync` or as FMAs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.ir import SSAValue

from tilecc.compiler.analysis.mma_layouts import MOST_COLUMNS, Product
from tilecc.compiler.analysis.operands import descriptor
from tilecc.compiler.dialects import hardware
from tilecc.compiler.dialects.layout import Layout, Placement, Shape, axis_bases, combinations, log2
from tilecc.compiler.dialects.types import dtype_of
from tilecc.compiler.passes.lower_tiles.shared_memory import Shared, read
from tilecc.compiler.passes.lower_tiles.threads import Held, ThreadBuilder
from tilecc.core.dtypes import DType, f32, u32, u64

UNROLLED_FMAS = 1024
DESCRIPTOR_ADDRESS_MASK = 0x3FFFF


@dataclass(frozen=True)
class Buffer:
    """A lowered `!tile.buffer`."""

    memory: SSAValue
    placement: Placement
    dtype: DType
    start: SSAValue | None = None

    def shared(self, flip: SSAValue | None = None) -> Shared:
        return Shared(self.memory, self.placement.addresses(), self.start, flip)


def _operand(builder: ThreadBuilder, source: Held | Buffer, layout: Layout, fixed: int) -> SSAValue:
    if isinstance(source, Held):
        values = builder.registers(source, layout.registers, fixed)
    else:
        values = read(builder, source.shared().at(fixed), layout, source.dtype)
    return builder.apply("round_to_tf32", values) if dtype_of(values) is f32 else values


def _omitting(layout: Layout, bases: Sequence[int]) -> Layout:
    return layout.with_registers(base for base in layout.registers if base not in bases)


def mma_sync(
    builder: ThreadBuilder, product: Product, a: Held | Buffer, b: Held | Buffer, accumulator: Held
) -> SSAValue:
    """One step of k at a time, which keeps few operand registers live."""
    full = product.accumulator
    batches = [base for base in product.batches(product.shape) if base in full.registers]
    a_steps, b_steps = (
        axis_bases(shape, axis)[product.step_bits :]
        for shape, axis in ((product.a_shape, -1), (product.b_shape, -2))
    )
    a_batches = [product.names(product.a_shape, -2)[base] for base in batches]
    b_batches = [product.names(product.b_shape, -1)[base] for base in batches]
    a_layout, b_layout = _omitting(product.a, a_steps + a_batches), _omitting(product.b, b_steps + b_batches)
    repeats = 1 << len(product.repeats(-2)), 1 << len(product.repeats(-1)), 1
    parts = []
    for batch, a_batch, b_batch in zip(*map(combinations, (batches, a_batches, b_batches)), strict=True):
        total = builder.registers(accumulator, _omitting(full, batches).registers, batch)
        for a_step, b_step in zip(combinations(a_steps), combinations(b_steps), strict=True):
            left = _operand(builder, a, a_layout, a_batch | a_step)
            right = _operand(builder, b, b_layout, b_batch | b_step)
            total = builder.value(hardware.MmaSyncOp(left, right, total, repeats))
        parts.append(total)
    return builder.registers(Held(builder.concatenate(parts), full), accumulator.layout.registers)


def fma(builder: ThreadBuilder, product: Product, a: Buffer, b: Buffer, accumulator: SSAValue) -> SSAValue:
    dtype, registers = dtype_of(accumulator), product.accumulator.registers
    sides = (
        (a, product.a, axis_bases(product.a_shape, -1), product.names(product.a_shape, -2)),
        (b, product.b, axis_bases(product.b_shape, -2), product.names(product.b_shape, -1)),
    )

    # Several steps in one iteration let ptxas read a step's operands during the one before.
    unrolled = min(
        product.steps, max(UNROLLED_FMAS // (len(combinations(registers)) << product.step_bits), 1)
    )

    def step(counter: SSAValue, within: int, total: SSAValue) -> SSAValue:
        factors = []
        for buffer, layout, depth, names in sides:
            near, far = depth[: product.step_bits], depth[product.step_bits :]
            flip = builder.linear(
                counter, [buffer.placement.addresses()[base] for base in far[log2(unrolled) :]]
            )
            place = buffer.shared(flip if unrolled < product.steps else None).at(combinations(far)[within])
            held = Held(
                builder.cast(read(builder, place, layout.without(*far), buffer.dtype), dtype),
                layout.without(*far),
            )
            factors.append(
                [builder.registers(held, [names.get(r, 0) for r in registers], k) for k in combinations(near)]
            )
        for left, right in zip(*factors, strict=True):
            if dtype.is_float:
                total = builder.apply("fma", left, right, total)
            else:
                total = builder.apply("add", total, builder.apply("mul", left, right))
        return total

    def iteration(counter: SSAValue, carried: Sequence[SSAValue]) -> list[SSAValue]:
        (total,) = carried
        for within in range(unrolled):
            total = step(counter, within, total)
        return [total]

    bounds = builder.word(0), builder.word(product.steps // unrolled), builder.word(1)
    return builder.loop(bounds, [accumulator], iteration)[0]


def _descriptors(
    builder: ThreadBuilder, product: Product, buffer: Buffer, shape: Shape, axis: int, repeats: list[int]
) -> tuple[SSAValue, bool]:
    """An operand's descriptors, for each step of k within each of `repeats`, and whether it is transposed."""
    found, names = descriptor(shape, buffer.placement, 1 - axis, product.itemsize), product.names(shape, axis)
    assert found is not None
    plain = buffer.placement.plain
    group = builder.linear(
        builder.warp, [0, 0, *(plain(names.get(base, 0)) for base in product.accumulator.warps[2:])]
    )
    steps = combinations(
        [*axis_bases(shape, 1 - axis)[product.step_bits :], *(names[base] for base in repeats)]
    )
    return descriptors_at(builder, buffer, found.bits_for("wgmma"), steps, group), found.transposed


def descriptors_at(
    builder: ThreadBuilder, buffer: Buffer, bits: int, corners: Sequence[int], shift: SSAValue | int = 0
) -> SSAValue:
    """Of the matrices that start at these elements, `shift` bytes on."""
    address = builder.value(hardware.SharedAddressOp(buffer.memory))
    address = builder.apply("add", builder.apply("and", address, DESCRIPTOR_ADDRESS_MASK), buffer.start or 0)
    first = builder.cast(builder.apply("shr", builder.apply("add", address, shift), 4), u32)
    low = builder.constants([(bits & 0xFFFFFFFF) + buffer.placement.plain(at) // 16 for at in corners], u32)
    return builder.apply("or", builder.cast(builder.apply("add", low, first), u64), bits >> 32 << 32)


def wgmma(
    builder: ThreadBuilder,
    parts: Sequence[Product],
    a: Held | Buffer,
    b: Buffer,
    accumulators: Sequence[SSAValue],
    b_shape: Shape,
    first_column: int,
) -> Sequence[SSAValue]:
    """The parts take neighbouring columns of `b`, from the first that is given."""
    product = parts[0]
    rows, columns = product.repeats(-2), product.repeats(-1)
    within = min(len(columns), log2(MOST_COLUMNS // 8))
    b = replace(b, start=builder.apply("add", b.start or builder.word(0), b.placement.plain(first_column)))
    right, right_transposed = _descriptors(builder, product, b, b_shape, 1, columns[within:])
    if isinstance(a, Held):
        left, left_transposed, dtype = builder.registers(a, product.a.registers), False, dtype_of(a.fragment)
    else:
        (left, left_transposed), dtype = _descriptors(builder, product, a, product.a_shape, 0, rows), a.dtype
    repeats = 1 << len(rows), 1 << len(columns) - within, product.depth >> product.step_bits
    widths = [8 << min(len(part.repeats(-1)), within) for part in parts]
    transposed = left_transposed, right_transposed
    return builder.insert(
        hardware.WgmmaOp(left, right, accumulators, (dtype, b.dtype), widths, repeats, transposed)
    ).sums
