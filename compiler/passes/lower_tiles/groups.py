"""Named barriers take constants, so each warp group comes to its own in a branch of its own."""

from collections.abc import Callable

from xdsl.ir import SSAValue

from tilecc.compiler.analysis.hazards import STRIP_BARRIERS
from tilecc.compiler.analysis.mma_layouts import WARP_GROUP
from tilecc.compiler.dialects import simt
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.layout import WARP_SIZE

GROUP_THREADS = WARP_GROUP * WARP_SIZE


def in_each_group(builder: Builder, warp: SSAValue, groups: range, act: Callable[[int], object]) -> None:
    def first() -> None:
        act(groups[0])

    if len(groups) == 1:
        first()
    else:
        is_first = builder.apply("lt", warp, groups[1] * WARP_GROUP)
        builder.branch(is_first, first, lambda: in_each_group(builder, warp, groups[1:], act))


def strip_barrier(builder: Builder, warp: SSAValue) -> None:
    barriers = [simt.BarrierOp((number, GROUP_THREADS)) for number in STRIP_BARRIERS]
    in_each_group(builder, warp, range(len(barriers)), lambda strip: builder.insert(barriers[strip]))
