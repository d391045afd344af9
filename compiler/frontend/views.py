"""Where the indices of a view lie in its array.

No op knows of views. An access adds each window's start to its index, and is masked to the window's length,
so the prover and both interpreters see just the elements that it touches.
"""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from tilecc.compiler.analysis.accesses import any_of_names, array_name
from tilecc.compiler.dialects import tc, tile, types
from tilecc.compiler.dialects.constants import constant_of
from tilecc.compiler.dialects.dispatch import FEW
from tilecc.compiler.frontend import shapes
from tilecc.compiler.frontend.context import Context
from tilecc.compiler.frontend.values import ArrayRef, Window


def on_every_axis(array: ArrayRef, indices: Sequence[SSAValue]) -> list[SSAValue]:
    """The view's own indices, among those of the axes that it has dropped."""
    remaining = iter(indices)
    return [next(remaining) if window.at is None else window.at.ssa for window in array.windows]


def _from_start(cx: Context, window: Window, index: SSAValue) -> SSAValue:
    return index if window.start is None else cx.apply("add", window.start.ssa, index)


def in_array(cx: Context, array: ArrayRef, indices: Sequence[SSAValue]) -> list[SSAValue]:
    return [_from_start(cx, *pair) for pair in zip(array.windows, on_every_axis(array, indices), strict=True)]


def _within(cx: Context, index: SSAValue, length: SSAValue) -> SSAValue:
    return cx.apply("and", cx.apply("ge", index, 0), cx.apply("lt", index, length))


def name_of(cx: Context, array: ArrayRef) -> str:
    parameters = dict[SSAValue, str](zip(cx.body.args, cx.settings.parameters, strict=True))
    names = [parameters.get(each) or array_name(each) for each in array.candidates]
    return f"`{any_of_names(names)}`" if len(names) > FEW else " or ".join(f"`{name}`" for name in names)


def place_elements(
    cx: Context, array: ArrayRef, indices: Sequence[SSAValue], mask: SSAValue | None, clips: bool
) -> tuple[list[SSAValue], SSAValue | None]:
    """The indices in the array, and the mask. An element outside the view is a fault, unless it `clips`."""
    placed, inside = [], mask
    for axis, (window, index) in enumerate(zip(array.windows, on_every_axis(array, indices), strict=True)):
        placed.append(_from_start(cx, window, index))
        if window.length is None or (cx.waiver == "bounds" and not clips):
            continue
        fits = _within(cx, index, window.length.ssa)
        if not clips and constant_of(fits) is not True:
            excused = fits if mask is None else cx.apply("or", cx.apply("not", mask), fits)
            place = f"axis {axis} of a slice of {name_of(cx, array)}"
            cx.insert(tc.CheckOp("bounds", excused, place, [index, window.length.ssa]))
        inside = cx.all_of(inside, fits)
    return placed, inside


class Box:
    """A tile of a view as a box of its array, in which a dropped axis has size 1."""

    def __init__(
        self, cx: Context, array: ArrayRef, offsets: Sequence[SSAValue], shape: shapes.Shape
    ) -> None:
        self._cx, sizes = cx, iter(shape)
        self.shape = tuple(next(sizes) if window.at is None else 1 for window in array.windows)
        self.origin: list[SSAValue] = []
        self._inside: SSAValue | None = None
        for axis, (window, offset) in enumerate(
            zip(array.windows, on_every_axis(array, offsets), strict=True)
        ):
            self.origin.append(_from_start(cx, window, offset))
            if window.length is not None:
                fits = _within(cx, self._line(axis, offset), window.length.ssa)
                self._inside = cx.all_of(self._inside, shapes.fit(cx, fits, self.shape))

    def _line(self, axis: int, first: SSAValue) -> SSAValue:
        if self.shape[axis] == 1:
            return first
        line = tuple(size if other == axis else 1 for other, size in enumerate(self.shape))
        return self._cx.apply("add", self._cx.value(tile.ArangeOp(line, axis)), first)

    def indices(self) -> list[SSAValue]:
        """Of each element, in the array."""
        return [shapes.fill(self._cx, self._line(*each), self.shape) for each in enumerate(self.origin)]

    def shaped(self, value: SSAValue | None) -> SSAValue | None:
        """A tile of the view's rank in the box's shape. A scalar stays one."""
        return shapes.reshape(self._cx, value, self.shape) if value and types.is_tile(value) else value

    def mask(self, given: SSAValue | None) -> SSAValue | None:
        return self._cx.all_of(self._inside, self.shaped(given))
