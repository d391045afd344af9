"""Fetches the parts of a product's second operand into one buffer, so that one `wgmma` can take them all.

Parts of 128 and 64 columns would each read the first operand, and a narrow one costs more than its share.

1. TMA fetches the parts in one block, from one array, under one mask, and each starts where the last ends.
2. They differ only along the axis that gives the columns, where each is narrower than the last, and none is
   narrower than 16.
3. Nothing reads a part but a `wgmma`, as its second operand, and all those have one first operand.
4. Each warp takes all of a part's columns.
5. Together their sums fit the registers that a thread starts with.

Unless every fetch into their rings is joined alike, none is, as the old rings would stay beside the new.
"""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from tilecc.compiler.analysis.boxes import LINE_BYTES, fast_axis
from tilecc.compiler.analysis.copies import swizzled
from tilecc.compiler.analysis.dataflow import find
from tilecc.compiler.analysis.footprint import readers
from tilecc.compiler.analysis.linear_forms import LinearForms
from tilecc.compiler.analysis.mma_layouts import MOST_COLUMNS, WARP_GROUP, WGMMA_ROWS, unit_of
from tilecc.compiler.analysis.roles import widest_wgmma
from tilecc.compiler.dialects import staging, tc, tile
from tilecc.compiler.dialects.attributes import Int, Ints
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.layout import Placement, Shape, axis_bases
from tilecc.compiler.dialects.types import array_of, dtype_of, placement_of, resized, shape_of, tile_type
from tilecc.compiler.passes.base import TilePass
from tilecc.compiler.passes.simplify import remove_dead_code
from tilecc.core.language.common import next_power_of_2

LEAST_COLUMNS = 16
"""Half of them, which a cluster's block may copy, still fill a period of the swizzle."""


class _Part(NamedTuple):
    fetch: staging.FetchOp
    product: tile.MmaOp
    depth_axis: int
    axis: int
    """That of the box which gives the product's columns."""
    columns: int


class JoinFetches(TilePass):
    name = "join-fetches"

    def run(self, kernel: tc.KernelOp) -> None:
        runs: list[list[_Part]] = []
        for part in filter(None, (_as_part(fetch, kernel.warps) for fetch in find(kernel, staging.FetchOp))):
            room = widest_wgmma(kernel.consumers) - part.columns
            narrow = (run for run in runs if sum(each.columns for each in run) <= room)
            if run := next((run for run in narrow if _extends(run, part)), None):
                run.append(part)
            else:
                runs.append([part])
        by_rings: dict[tuple[SSAValue, ...], list[list[_Part]]] = defaultdict(list)
        for run in (run for run in runs if len(run) > 1):
            by_rings[tuple(part.fetch.ring for part in run)].append(run)
        for rings, alike in by_rings.items():
            if all(ring.uses.get_length() == len(alike) for ring in rings):
                _join(kernel, alike)


def _offsets(buffer: SSAValue, axis: int) -> list[int]:
    return [*map(placement_of(buffer).plain, axis_bases(shape_of(buffer), axis))]


def _as_part(fetch: staging.FetchOp, warps: int) -> _Part | None:
    product, *others = readers(fetch.result) or [fetch]
    if (
        others
        or staging.is_copied(fetch)
        or not isinstance(product, tile.MmaOp)
        or unit_of(product) != "wgmma"
    ):
        return None
    if staging.ring_behind(product.b) is not fetch.ring.owner or shape_of(product.b)[1] < LEAST_COLUMNS:
        return None
    if staging.ring_behind(product.a) is fetch.ring.owner:
        return None
    if shape_of(product.a)[0] * WARP_GROUP < warps * WGMMA_ROWS:
        return None
    own = [_offsets(fetch.result, axis) for axis in range(len(fetch.indices))]
    wanted = [_offsets(product.b, axis) for axis in (0, 1)]
    if not all(map(own.__contains__, wanted)):
        return None
    return _Part(fetch, product, own.index(wanted[0]), own.index(wanted[1]), shape_of(product.b)[1])


def _extends(run: list[_Part], part: _Part) -> bool:
    last, forms = run[-1], LinearForms()
    first, second = last.fetch, part.fetch
    if (first.parent, first.array, first.mask) != (second.parent, second.array, second.mask):
        return False
    if (first.ragged, *first.stops) != (second.ragged, *second.stops):
        return False
    if (last.product.a, last.axis, last.depth_axis) != (part.product.a, part.axis, part.depth_axis):
        return False
    ends = [
        (terms, constant + last.columns * (axis == part.axis))
        for axis, (terms, constant) in enumerate(map(forms.of, first.indices))
    ]
    return ends == [*map(forms.of, second.indices)] and part.columns < last.columns < MOST_COLUMNS


def _buffer_for(run: list[_Part]) -> tuple[Shape, Shape, Placement]:
    """Its shape, how much of that is copied, and a placement that leaves no room for the rest."""
    fetch, axis, columns = run[0].fetch, run[0].axis, sum(part.columns for part in run)
    shape, itemsize = (
        resized(shape_of(fetch.result), axis, next_power_of_2(columns)),
        dtype_of(fetch.array).itemsize,
    )
    fast = fast_axis(array_of(fetch.array), shape)
    # Narrower boxes take more copies, which pays where a quarter of the buffer would be padding.
    line = LINE_BYTES // 2 if axis == fast and 2 * columns * itemsize == 3 * LINE_BYTES else LINE_BYTES
    placement = swizzled(shape, fast, itemsize, line)
    if axis == fast:
        columns += -columns % min(line // itemsize, shape[axis])
    top = placement.plain(axis_bases(shape, axis)[-1])
    offsets = tuple(at * columns // shape[axis] if at > top else at for at in placement.offsets)
    return shape, resized(shape, axis, columns), replace(placement, offsets=offsets)


def _join(kernel: tc.KernelOp, runs: list[list[_Part]]) -> None:
    (shape, copied, placement), (leader, *_) = _buffer_for(runs[0]), runs[0]
    old_rings = [staging.ring_of(part.fetch.ring) for part in runs[0]]
    ring = staging.RingOp("tma", tile_type(shape, dtype_of(leader.fetch.array)), placement)
    ring.copied, ring.rounds_to_tf32 = Ints(copied), old_rings[0].rounds_to_tf32
    ring.per_strip = next(filter(None, (old.per_strip for old in old_rings)), None)
    Builder.before(old_rings[0]).insert(ring).location = old_rings[0].location
    operand = shape[leader.depth_axis], shape[leader.axis]
    bases = axis_bases(shape, leader.axis) + axis_bases(shape, leader.depth_axis)
    viewed = replace(placement, offsets=tuple(map(placement.plain, bases)))
    for run in runs:
        old, builder = run[0].fetch, Builder.before(run[0].fetch)
        stops = dict(zip(old.ragged.data, old.stops, strict=True))
        fetch = builder.insert(staging.FetchOp(ring.result, old.array, old.indices, old.mask, stops))
        fetch.attributes.update(old.attributes)
        view, first_column = builder.value(staging.ViewOp(fetch.result, operand, viewed)), 0
        for part in run:
            part.product.operands[1], part.product.first_column = view, Int(first_column)
            first_column += part.columns
    remove_dead_code(kernel.body.block)
    for op in (*(part.fetch for run in runs for part in run), *old_rings):
        Rewriter.erase_op(op)
