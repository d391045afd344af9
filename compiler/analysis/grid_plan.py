"""Decides how a tile kernel's grid maps onto the hardware's blocks. What its settings already say stands.

- Persistence: with TMA rings, each block loops over tiles, so that loads for the next overlap this one's end.
- Order: bands of rows where one fetch follows the grid's rows and another its columns, so that the tiles in
  flight share what L2 holds. Mirrored where a persistent kernel's loops grow along the fastest axis: a block
  takes a tile and its mirror image together, which evens out the work. Otherwise rows.
- Clusters: of two persistent blocks, which load a box that both need only once, unless `cluster=` is given.
"""

from collections.abc import Iterable
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tilecc.compiler.analysis.dataflow import Slice, ancestors, flows, holds
from tilecc.compiler.analysis.footprint import rings
from tilecc.compiler.analysis.grid import moving_axes
from tilecc.compiler.dialects import staging, tc, tile
from tilecc.compiler.dialects.types import array_of, is_tile
from tilecc.core.definition import TileOrder

TALL_BAND, LOW_BAND = 16, 8
Fetch = staging.FetchOp | staging.FillOp


class GridPlan(NamedTuple):
    is_persistent: bool
    order: TileOrder
    cluster: int


class Fetches:
    """How a kernel's fetches depend on the block's position."""

    def __init__(self, kernel: tc.KernelOp) -> None:
        self.kernel, self.axes = kernel, moving_axes(kernel)
        self.ops = [op for op in kernel.walk() if isinstance(op, Fetch)]
        self.steering = Slice(kernel).add(parent for op in self.ops for parent in ancestors(op)).block_axes()
        """The axes on which it depends whether, and how often, a block fetches."""
        self.followed: dict[staging.RingOp, set[int]] = {}
        """The axes on which anything about a ring's fetches depends."""
        for op in self.ops:
            axes = Slice(kernel).add(op.operands).block_axes()
            self.followed.setdefault(staging.ring_of(op.ring), set()).update(axes)

    def exact_band(self) -> int | None:
        """The height of a band, if one ring is the same all along a column and another all along a row."""
        return self._band((ring, axes, axes) for ring, axes in self.followed.items())

    def likely_band(self) -> int | None:
        """The same by addresses alone. Neighbours often read the same from a table, as of experts."""
        sources: dict[SSAValue, list[SSAValue]] = {}
        for op in self.kernel.walk():
            for position, target in flows(op):
                sources.setdefault(target, []).append(op.operands[position])
        return self._band(
            (
                staging.ring_of(op.ring),
                _address_axes(op, sources, through_tables=False),
                _address_axes(op, sources, through_tables=True),
            )
            for op in self.ops
        )

    def _band(self, uses: Iterable[tuple[staging.RingOp, set[int], set[int]]]) -> int | None:
        """Each ring comes with the axes that it surely follows, and those that it may."""
        plane = set(self.axes[:2])
        sizes = {
            min(axes): ring.slot_bytes
            for ring, surely, possibly in uses
            if len(axes := surely & plane or possibly & plane) == 1
        }
        if len(sizes) < 2:
            return None
        column, row = self.axes[:2]
        return TALL_BAND if sizes[column] >= sizes[row] else LOW_BAND


def _address_axes(fetch: Fetch, sources: dict[SSAValue, list[SSAValue]], through_tables: bool) -> set[int]:
    """The axes of the grid from which a fetch's operands are computed, whatever decides that it runs."""
    work, seen = list(fetch.operands), set()
    while work:
        if (value := work.pop()) in seen:
            continue
        seen.add(value)
        op, parent = value.owner, value.owner.parent_op()
        if isinstance(op, Operation):
            is_table = isinstance(op, tc.LoadOp) and not is_tile(value)
            work += sources.get(value) or (op.operands if through_tables or not is_table else ())
        else:
            work += sources.get(value) or ([parent.start] if isinstance(parent, tc.ForOp) else ())
    owners = (value.owner for value in seen)
    return {op.axis.data for op in owners if isinstance(op, tc.PositionOp) and op.kind.data == "block"}


def plan_grid(kernel: tc.KernelOp, fetches: Fetches) -> GridPlan:
    settings, has_tma_rings = kernel.settings, bool(rings(kernel, "tma"))
    if settings.schedule == "direct":
        is_persistent = has_tma_rings or settings.order == "mirrored"
    else:
        is_persistent = settings.schedule == "persistent"
    order = settings.order or _default_order(fetches, is_persistent)
    if kernel.span > 1:
        return GridPlan(False, "rows", 1)
    if len(fetches.axes) < (1 if order == "mirrored" else 2):
        order = "rows"
    may_cluster = kernel.target.has_multicast and settings.span is None
    could_share = may_cluster and is_persistent and has_tma_rings and fetches.exact_band()
    return GridPlan(is_persistent, order, 2 if could_share and _may_pair(kernel, fetches, order) else 1)


def _default_order(fetches: Fetches, is_persistent: bool) -> TileOrder:
    if band := fetches.exact_band():
        return band
    if is_persistent and fetches.steering.intersection(fetches.axes[:1]):
        return "mirrored"
    return fetches.likely_band() or "rows"


def _may_pair(kernel: tc.KernelOp, fetches: Fetches, order: TileOrder) -> bool:
    """Both blocks must fetch in step, and a tile must be harmless to compute twice if stored once."""
    loads = [op for op in kernel.walk() if isinstance(op, tc.LoadOp | tile.LoadOp)]
    reads_only_tensors = all(array_of(op.array).ownership == "tensor" for op in loads)
    in_step = not fetches.steering and order != "mirrored"
    return in_step and reads_only_tensors and not holds(kernel, (tc.AtomicOp, tc.PrintOp))
