"""`print` in a tile kernel: one thread prints, and a tile reads as nested lists."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import SSAValue

from tilecc.compiler.dialects import tc
from tilecc.compiler.dialects.layout import Shape
from tilecc.compiler.dialects.types import shape_of
from tilecc.compiler.passes.lower_tiles.exchange import unspill
from tilecc.compiler.passes.lower_tiles.threads import ThreadBuilder
from tilecc.core.dtypes import DType


class Spilled(NamedTuple):
    space: SSAValue
    shape: Shape
    shown: Shape
    dtype: DType


def shown_shapes(op: tc.PrintOp) -> list[Shape]:
    """Without the padding that `split-tiles` has added."""
    if isinstance(shown := op.attributes.get("shown"), ArrayAttr):
        return [shape.data for shape in shown]
    return [shape_of(value) for value in op.values]


def print_once(builder: ThreadBuilder, texts: Sequence[str], items: Sequence[SSAValue | Spilled]) -> None:
    def print_all() -> None:
        # Scalars go out in one call, so that lines of different blocks do not mix.
        pending, values = [texts[0]], list[SSAValue]()
        for item, text in zip(items, texts[1:], strict=True):
            if isinstance(item, Spilled):
                builder.insert(tc.PrintOp(pending, values))
                _print_axis(builder, item, 0, builder.word(0))
                pending, values = [text], []
            else:
                pending, values = [*pending, text], [*values, item]
        builder.insert(tc.PrintOp(pending, values))

    builder.branch(builder.apply("eq", builder.thread, 0), print_all)


def _print_axis(builder: ThreadBuilder, tile: Spilled, axis: int, outer: SSAValue) -> None:
    if axis == len(tile.shape):
        builder.insert(tc.PrintOp(["", ""], [unspill(builder, tile.space, outer, tile.dtype)]))
        return

    def say(text: str) -> None:
        builder.insert(tc.PrintOp([text], []))

    def print_item(index: SSAValue, _: object) -> None:
        builder.branch(builder.apply("gt", index, 0), lambda: say(", "))
        element = builder.apply("add", builder.apply("mul", outer, tile.shape[axis]), index)
        _print_axis(builder, tile, axis + 1, element)

    say("[")
    builder.loop((builder.word(0), builder.word(tile.shown[axis]), builder.word(1)), [], print_item)
    say("]")
