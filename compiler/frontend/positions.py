"""Where in the grid the code runs. What the launch contract fixes is a constant."""

from math import prod

from xdsl.ir import SSAValue

from tilecc.compiler.dialects.layout import WARP_SIZE
from tilecc.compiler.frontend.context import Context
from tilecc.compiler.frontend.values import Rejected, Value
from tilecc.core.dtypes import i64
from tilecc.core.language.stubs import Register


def expect_track(cx: Context, track: str, name: str) -> None:
    if cx.settings.track != track:
        kinds = {"tile": "tile", "simt": "SIMT"}
        raise Rejected(
            "E0105",
            f"`{name}` belongs to {kinds[track]} kernels, and this is a {kinds[cx.settings.track]} kernel",
        )


def thread(cx: Context, axis: int) -> SSAValue:
    return cx.position("thread", axis) if cx.settings.block[axis] > 1 else cx.constant(0, i64)


def block(cx: Context, axis: int) -> SSAValue:
    return cx.position("block", axis) if axis < cx.settings.grid_rank else cx.constant(0, i64)


def blocks(cx: Context, axis: int) -> SSAValue:
    return cx.position("blocks", axis) if axis < cx.settings.grid_rank else cx.constant(1, i64)


def expect_cluster(cx: Context, name: str) -> None:
    if not cx.has_cluster:
        raise Rejected("E0105", f"`{name}` needs a cluster", "declare one, as in `@simt.kernel(cluster=2)`")


def cluster_rank(cx: Context) -> SSAValue:
    return cx.hoisted("rank", lambda: cx.apply("mod", block(cx, 0), cx.settings.cluster))


def register(cx: Context, wanted: Register) -> Value:
    expect_track(cx, wanted.track, f"{wanted.track}.{wanted.name}")
    if wanted.name == "cluster_rank":
        expect_cluster(cx, "simt.cluster_rank")
        return Value(cluster_rank(cx))
    if wanted.axis is None:
        return Value(cx.hoisted(wanted, lambda: _in_warp(cx, wanted.name)))
    if wanted.name == "block_dim":
        return Value(cx.constant(cx.settings.block[wanted.axis], i64))
    return Value({"thread_idx": thread, "block_idx": block, "grid_dim": blocks}[wanted.name](cx, wanted.axis))


def _in_warp(cx: Context, name: str) -> SSAValue:
    sizes = cx.settings.block
    linear = thread(cx, 0)
    for axis in (1, 2):
        linear = cx.apply("add", linear, cx.apply("mul", thread(cx, axis), prod(sizes[:axis])))
    return cx.apply("mod" if name == "lane_idx" else "floordiv", linear, WARP_SIZE)
