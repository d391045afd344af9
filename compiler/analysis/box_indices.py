"""Finds the box that tiles of indices name, and what a mask asks beyond keeping to the array."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import starmap
from typing import NamedTuple

from xdsl.ir import SSAValue

from tilecc.compiler.dialects import tc, tile
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.dialects.layout import Shape, axis_bases, renaming
from tilecc.compiler.dialects.types import array_of, dtype_of, is_tile, shape_of
from tilecc.core.dtypes import i64

_View = tile.BroadcastOp | tile.ReshapeOp | tile.PermuteOp
_DEEPEST = 12
_LARGEST_FACTOR = 1 << 32


@dataclass(frozen=True)
class Affine:
    """A tile of i64 as a sum that wraps: of scalars, and of a step for each set bit of an element's index."""

    scalars: dict[SSAValue | None, int] = field(default_factory=dict)
    """With their factors. None stands for 1."""
    steps: dict[int, int] = field(default_factory=dict)

    def plus(self, other: "Affine", factor: int = 1) -> "Affine":
        scalars, steps = Counter(self.scalars), Counter(self.steps)
        scalars.update({scalar: factor * count for scalar, count in other.scalars.items()})
        steps.update({base: factor * step for base, step in other.steps.items()})
        return Affine(
            {s: count for s, count in scalars.items() if count}, {b: s for b, s in steps.items() if s}
        )

    @property
    def constant(self) -> int | None:
        return None if self.steps or any(self.scalars) else self.scalars.get(None, 0)

    @property
    def counts_up(self) -> bool:
        """By ones, through neighbouring bits."""
        lowest = min(self.steps, default=0)
        return self.steps == _counting([lowest << bit for bit in range(len(self.steps))])

    def through(self, op: _View) -> "Affine":
        """As the result of an op of which it is the input."""
        if isinstance(op, tile.ReshapeOp) or not self.steps:
            return self
        shapes = shape_of(op.input), shape_of(op.result)
        names = renaming(*shapes, op.axes.data) if isinstance(op, tile.PermuteOp) else renaming(*shapes)
        return Affine(self.scalars, {names[base]: step for base, step in self.steps.items()})

    def first_element(self, builder: Builder) -> SSAValue:
        def term(scalar: SSAValue | None, factor: int) -> SSAValue:
            if scalar is None:
                return builder.constant(factor, i64)
            return scalar if factor == 1 else builder.apply("mul", scalar, factor)

        return reduce(partial(builder.apply, "add"), starmap(term, (self.scalars or {None: 0}).items()))


def _affine(value: SSAValue, depth: int = _DEEPEST) -> Affine | None:
    op = value.owner
    if dtype_of(value) is not i64 or not depth:
        return None
    if (number := constant_of(value)) is not None:
        return Affine().plus(Affine({None: int(number)}))
    if not is_tile(value):
        return Affine({value: 1})
    if isinstance(op, tile.ArangeOp):
        return Affine(steps=_counting(axis_bases(shape_of(value), op.axis.data)))
    if isinstance(op, _View):
        inner = _affine(op.input, depth - 1)
        return inner and inner.through(op)
    if not isinstance(op, tc.ApplyOp) or op.function.name not in ("add", "sub", "mul"):
        return None
    left, right = (_affine(side, depth - 1) for side in op.inputs)
    found = left and right and _combined(op.function.name, left, right)
    is_small = found and all(abs(factor) < _LARGEST_FACTOR for factor in found.scalars.values())
    return found if is_small else None


def _combined(function: str, left: Affine, right: Affine) -> Affine | None:
    if function != "mul":
        return left.plus(right, 1 if function == "add" else -1)
    for form, other in ((left, right), (right, left)):
        if (factor := other.constant) is not None:
            return Affine().plus(form, factor)
    return None


def _counting(bases: Sequence[int]) -> dict[int, int]:
    return {base: 1 << bit for bit, base in enumerate(bases)}


@dataclass(frozen=True)
class Comparison:
    """`places < bound` or else `places >= bound`, with the form of either side in the mask's shape."""

    places: SSAValue
    bound: SSAValue
    index: Affine
    limit: Affine
    is_below: bool


def _comparison(term: SSAValue, views: list[_View]) -> Comparison | None:
    if not isinstance(op := term.owner, tc.ApplyOp) or op.function.name not in ("lt", "le", "gt", "ge"):
        return None
    small, large = op.inputs if op.function.name in ("lt", "le") else op.inputs[::-1]
    is_strict = op.function.name in ("lt", "gt")
    places, bound = (small, large) if is_strict else (large, small)
    index, limit = _affine(places), _affine(bound)
    for view in reversed(views):
        index = index and index.through(view)
    return Comparison(places, bound, index, limit, is_strict) if index and limit and not limit.steps else None


class IndexedBox(NamedTuple):
    """Along each axis of the array, the index counts up from an origin, through bits of its own."""

    array: SSAValue
    indices: tuple[Affine, ...]

    @staticmethod
    def of_box(array: SSAValue, origin: Sequence[SSAValue], shape: Shape) -> "IndexedBox":
        starts = (_affine(start) or Affine() for start in origin)
        steps = (_counting(axis_bases(shape, axis)) for axis in range(len(shape)))
        return IndexedBox(
            array, tuple(Affine(at.scalars, each) for at, each in zip(starts, steps, strict=True))
        )

    @staticmethod
    def of_elements(array: SSAValue, indices: Sequence[SSAValue], size: int) -> "IndexedBox | None":
        forms = [form for index in indices if (form := _affine(index))]
        has_own_bits = sorted(base for form in forms for base in form.steps) == axis_bases((size,), 0)
        is_box = len(forms) == len(indices) and has_own_bits and all(form.counts_up for form in forms)
        return IndexedBox(array, tuple(forms)) if is_box else None

    @property
    def shape(self) -> Shape:
        return tuple(1 << len(index.steps) for index in self.indices)

    @property
    def axes(self) -> list[int]:
        """The array's axes as they lie in the tile, the slowest first."""
        return sorted(range(len(self.indices)), key=lambda axis: -min(self.indices[axis].steps, default=0))

    @property
    def names(self) -> dict[int, int]:
        """The tile's bases as the box's."""
        return {
            old: new
            for axis, index in enumerate(self.indices)
            for old, new in zip(sorted(index.steps), axis_bases(self.shape, axis), strict=True)
        }

    def beyond_edges(self, mask: SSAValue | None) -> Iterator[tuple[SSAValue, Comparison | None]]:
        """The terms of a mask that may hide more than what lies outside the array."""
        for term, views in _conjuncts(mask, []) if mask else ():
            compared = _comparison(term, views) if is_tile(term) else None
            if constant_of(term) is not True and not (compared and self._is_edge(compared)):
                yield term, compared

    def _is_edge(self, compared: Comparison) -> bool:
        axes = [axis for axis, own in enumerate(self.indices) if own == compared.index]
        limit = compared.bound
        return any(
            self._is_extent(limit, axis) if compared.is_below else constant_of(limit) == 0 for axis in axes
        )

    def _is_extent(self, value: SSAValue, axis: int) -> bool:
        dim = array_of(self.array).dims[axis]
        while isinstance(value.owner, tile.BroadcastOp):
            value = value.owner.input
        if not isinstance(op := value.owner, tc.ExtentOp):
            return isinstance(dim, int) and constant_of(value) == dim
        is_same_symbol = dim is not None and array_of(op.array).dims[op.axis.data] == dim
        return is_same_symbol or (op.array, op.axis.data) == (self.array, axis)


def _conjuncts(mask: SSAValue, views: list[_View]) -> Iterator[tuple[SSAValue, list[_View]]]:
    """Each with the ops that bring it to the mask's shape, the last first."""
    op = mask.owner
    if is_tile(mask) and isinstance(op, _View):
        yield from _conjuncts(op.input, [*views, op])
    elif is_tile(mask) and isinstance(op, tc.ApplyOp) and op.function.name == "and":
        for side in op.inputs:
            yield from _conjuncts(side, views)
    else:
        yield mask, views
