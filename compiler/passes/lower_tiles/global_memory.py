"""Loads and stores a box of a global array by vectors, clipped at the array's edges."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.ir import SSAValue

from tilecc.compiler.analysis.boxes import extent_divides, fast_axis
from tilecc.compiler.dialects.layout import Layout, Shape, axis_bases, combinations, coordinate, log2
from tilecc.compiler.dialects.types import array_of, dtype_of, size_of
from tilecc.compiler.passes.lower_tiles.threads import ThreadBuilder
from tilecc.compiler.passes.lower_tiles.vectors import Mask, Vectors
from tilecc.core.dtypes import bool_, i64, u32, unsigned_of

MANY_ACCESSES = 8


class Groups(NamedTuple):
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


Move = Callable[[Groups, Mask], SSAValue | None]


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

    def _vectors(self, width: int) -> Vectors:
        return Vectors.of(self.builder, self.layout, self.shape, self.fast, width)

    def groups(self, width: int) -> Groups:
        builder, vectors = self.builder, self._vectors(width)
        order = vectors.order
        firsts = combinations(order.registers[log2(vectors.width) :])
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
        return Groups(order, vectors.width, builder.apply("add", steps, start), inside, positions[self.fast])

    def _clipped(self, vectors: Vectors, mask: Mask, inner: Move, straddling: Move) -> SSAValue | None:
        """In a box where a vector could straddle the edge, the edge is one more mask."""
        width = vectors.width
        if width == 1:
            return self._singly(vectors, mask, inner)
        if self.fast in self.inside or extent_divides(array_of(self.array), self.fast, width):
            return inner(self.groups(width), mask)

        def move(is_at_edge: bool) -> list[SSAValue]:
            groups = self.groups(width)
            if is_at_edge:
                result = straddling(groups, self._with_edge(vectors, groups, mask))
            else:
                result = inner(groups, mask)
            return [] if result is None else [result]

        whole = self.has_whole_vectors(width)
        return next(iter(self.builder.branch(whole, lambda: move(False), lambda: move(True))), None)

    def _singly(self, vectors: Vectors, mask: Mask, move: Move) -> SSAValue | None:
        """Testing the edges would cost more than the accesses, so a box that crosses none skips that."""
        builder, apply, dtype = self.builder, self.builder.apply, dtype_of(self.array)
        spanned = [
            axis
            for axis in range(len(self.shape))
            if axis not in self.inside and set(axis_bases(self.shape, axis)) & set(self.layout.registers)
        ]
        if not spanned or vectors.count < MANY_ACCESSES:
            return move(self.groups(1), mask)
        # A scalar mask, as on a load that runs ahead, joins the one test.
        is_scalar = mask.value is not None and size_of(mask.value) == 1
        interior, within = (mask.value, Mask()) if is_scalar else (None, mask)
        for axis in spanned:
            last = apply("sub", builder.extent(self.array, axis), self.shape[axis])
            start = self.origin[axis]
            interior = builder.all_of(interior, apply("ge", start, 0), apply("le", start, last))
        # Small elements would be packed into words on leaving an arm, which waits for the loads.
        bits = unsigned_of(dtype.bits) if dtype is not bool_ and dtype.bits < 32 else None

        def arm(box: Box, mask: Mask) -> list[SSAValue]:
            result = move(box.groups(1), mask)
            return (
                []
                if result is None
                else [builder.cast(builder.bitcast(result, bits), u32) if bits else result]
            )

        unclipped = replace(self, inside=(*self.inside, *spanned))
        interior = interior or builder.constant(True, bool_)
        result = next(
            iter(builder.branch(interior, lambda: arm(unclipped, within), lambda: arm(self, mask))), None
        )
        return builder.bitcast(builder.cast(result, bits), dtype) if result and bits else result

    def _with_edge(self, vectors: Vectors, groups: Groups, mask: Mask) -> Mask:
        builder, width = self.builder, vectors.width
        columns = vectors.in_layout(vectors.counted(groups.columns))
        below = builder.apply("lt", columns, builder.extent(self.array, self.fast))
        return Mask(builder.all_of(mask.value, below), 1, 1 if mask.evenness(width) == "any" else width)

    def has_whole_vectors(self, width: int) -> SSAValue:
        apply, extent = self.builder.apply, self.builder.extent(self.array, self.fast)
        ends_inside = apply("le", self.origin[self.fast], apply("sub", extent, self.shape[self.fast]))
        return apply("or", ends_inside, apply("eq", apply("and", extent, width - 1), 0))

    def load(self, width: int, mask: Mask, pad: SSAValue | None) -> SSAValue | None:
        builder, vectors = self.builder, self._vectors(width)
        read = vectors.reading(self.array, pad)

        def exactly(groups: Groups, mask: Mask) -> SSAValue | None:
            return vectors.move(groups.offsets, mask, groups.inside, read)

        def generously(groups: Groups, mask: Mask) -> SSAValue | None:
            """Reads a vector whole if the mask lets any of it through."""
            if mask.value is None or mask.evenness(vectors.width) == "constant":
                return exactly(groups, mask)
            wanted = builder.all_of(groups.inside, vectors.some(mask))
            values = vectors.move(groups.offsets, Mask(), wanted, read)
            assert values is not None
            return builder.apply("select", mask.value, values, pad or 0)

        # Only of a `Tensor` may a masked element be touched: another block may own that of any other array.
        is_tensor = array_of(self.array).ownership == "tensor"
        return self._clipped(vectors, mask, generously if is_tensor else exactly, exactly)

    def store(self, width: int, mask: Mask, values: SSAValue) -> None:
        builder, vectors = self.builder, self._vectors(width)
        writer = builder.is_writer(self.layout)
        write = vectors.writing(self.array, values)

        def exactly(groups: Groups, mask: Mask) -> SSAValue | None:
            return vectors.move(groups.offsets, mask, builder.all_of(groups.inside, writer), write)

        self._clipped(vectors, mask, exactly, exactly)
