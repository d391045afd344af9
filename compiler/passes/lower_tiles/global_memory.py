"""Loads and stores a box of a global array by vectors, clipped at the array's edges."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from tilecc.compiler.analysis.boxes import extent_divides, fast_axis, leading
from tilecc.compiler.dialects import memory
from tilecc.compiler.dialects.layout import Layout, Shape, axis_bases, combinations, coordinate, log2
from tilecc.compiler.dialects.types import array_of, dtype_of, size_of
from tilecc.compiler.passes.lower_tiles.threads import Held, ThreadBuilder
from tilecc.core.dtypes import i64


@dataclass(frozen=True)
class Groups:
    """A thread's share of a box, as aligned runs of neighbouring elements."""

    order: Layout
    width: int
    offsets: SSAValue
    inside: SSAValue | None
    columns: SSAValue
    """Where each run starts along the fast axis."""

    @property
    def bases(self) -> tuple[int, ...]:
        return self.order.registers[log2(self.width) :]


@dataclass(frozen=True)
class Box:
    builder: ThreadBuilder
    array: SSAValue
    origin: Sequence[SSAValue]
    shape: Shape
    layout: Layout
    inside: Sequence[int] = ()

    @property
    def fast(self) -> int:
        return fast_axis(array_of(self.array), self.shape)

    def groups(self, width: int) -> Groups:
        builder = self.builder
        vector = leading(axis_bases(self.shape, self.fast), self.layout.registers)[: log2(width)]
        order = self.layout.with_first(vector)
        firsts = combinations(order.registers[len(vector) :])
        start, steps = builder.constant(0, i64), builder.constants([0] * len(firsts), i64)
        inside, positions = None, []
        for axis, origin in enumerate(self.origin):
            own = builder.apply(
                "add", origin, builder.cast(builder.first_coordinate(order, self.shape, axis), i64)
            )
            further = builder.constants([coordinate(self.shape, axis, first) for first in firsts], i64)
            stride = builder.stride(self.array, axis)
            start = builder.apply("add", start, builder.apply("mul", own, stride))
            steps = builder.apply("add", steps, builder.apply("mul", further, stride))
            positions.append(at := builder.apply("add", further, own))
            if axis not in self.inside:
                below = builder.apply("lt", at, builder.extent(self.array, axis))
                inside = builder.all_of(inside, builder.apply("ge", at, 0), below)
        return Groups(
            order, 1 << len(vector), builder.apply("add", steps, start), inside, positions[self.fast]
        )

    def _by_vectors(self, width: int, access: Callable[[Groups], Sequence[SSAValue]]) -> Sequence[SSAValue]:
        """By vectors, but by single elements in a box where a vector could straddle the edge."""
        width = min(width, 1 << len(leading(axis_bases(self.shape, self.fast), self.layout.registers)))
        if self.fast in self.inside or extent_divides(array_of(self.array), self.fast, width):
            return access(self.groups(width))
        whole = self.has_whole_vectors(width)
        return self.builder.branch(whole, lambda: access(self.groups(width)), lambda: access(self.groups(1)))

    def has_whole_vectors(self, width: int) -> SSAValue:
        apply, extent = self.builder.apply, self.builder.extent(self.array, self.fast)
        ends_inside = apply("le", self.origin[self.fast], apply("sub", extent, self.shape[self.fast]))
        return apply("or", ends_inside, apply("eq", apply("and", extent, width - 1), 0))

    def _for_groups(self, groups: Groups, mask: SSAValue | None) -> SSAValue | None:
        """Whether the mask lets any element of each group through."""
        if mask is None or size_of(mask) == 1:
            return mask
        held, result = Held(mask, self.layout), None
        for element in combinations(groups.order.registers[: log2(groups.width)]):
            part = self.builder.registers(held, groups.bases, element)
            result = part if result is None else self.builder.apply("or", result, part)
        return result

    def load(self, width: int, mask: SSAValue | None, pad: SSAValue | None) -> SSAValue:
        """A vector is read whole if the mask lets any of it through."""
        builder, dtype = self.builder, dtype_of(self.array)

        def access(groups: Groups) -> list[SSAValue]:
            wanted = builder.all_of(groups.inside, self._for_groups(groups, mask))
            filler = pad
            if pad is not None and size_of(pad) > 1:
                filler = builder.registers(Held(pad, self.layout), groups.order.registers)
            values = builder.value(
                memory.ReadOp(self.array, groups.offsets, dtype, groups.width, wanted, filler)
            )
            values = builder.registers(Held(values, groups.order), self.layout.registers)
            if mask is not None and size_of(mask) > 1 and groups.width > 1:
                values = builder.apply("select", mask, values, pad or 0)
            return [values]

        return self._by_vectors(width, access)[0]

    def store(self, width: int, mask: SSAValue | None, values: SSAValue, by_all: bool = False) -> None:
        """The mask must not vary within `width` elements. With `by_all`, each thread has a box of its own."""
        builder = self.builder
        writer = None if by_all else builder.is_writer(self.layout)

        def access(groups: Groups) -> list[SSAValue]:
            wanted = builder.all_of(groups.inside, self._for_groups(groups, mask), writer)
            ordered = builder.registers(Held(values, self.layout), groups.order.registers)
            builder.insert(memory.WriteOp(self.array, groups.offsets, ordered, groups.width, wanted))
            return []

        self._by_vectors(width, access)
