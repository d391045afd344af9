"""The state of a simulated launch, and the checks that every access goes through."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from tilecc.compiler.dialects import simt, tc
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.dialects.tensor_memory import COLUMNS
from tilecc.compiler.dialects.types import array_of, dtype_of
from tilecc.compiler.interpreter.batch import Batch, LaunchState
from tilecc.compiler.interpreter.errors import SimulationError, place
from tilecc.compiler.interpreter.sim.clocks import COLUMN_BITS, Clocks, CommitGroups
from tilecc.compiler.interpreter.sim.shadow import Access, Effect, Race
from tilecc.compiler.interpreter.sim.spaces import SHARED_BASE, Region, Space
from tilecc.compiler.interpreter.sim.survey import Survey
from tilecc.core.elementwise import Values


class Observation(NamedTuple):
    """Each array has a row for every thread that got to the op."""

    op: tc.ObserveOp
    lanes: Values
    """The thread's number in the launch."""
    threads: Values
    """And in its block."""
    values: list[Values]


Watcher = Callable[[Observation], None]


@dataclass(eq=False)
class Simulation:
    """What the batches of a launch share, beyond the `LaunchState`."""

    launch: LaunchState
    survey: Survey
    regions: dict[SSAValue, Region]
    filler: int
    """The byte that unwritten memory holds."""
    watcher: Watcher | None = None
    history: list[Operation | None] = field(default_factory=lambda: [None])
    """The op of each tick."""
    unwritten_reads: dict[Operation, str] = field(default_factory=dict)


class Machine(Batch):
    def __init__(self, simulation: Simulation, blocks: range) -> None:
        super().__init__(simulation.launch, blocks)
        self.simulation, survey = simulation, simulation.survey
        self.cluster_size = size = self.launch.kernel.settings.cluster
        per_cluster = size * self.launch.lanes_per_block
        self.clocks = Clocks(
            self.size, per_cluster, blocks.start // size, survey.has_copies, survey.has_async_reads
        )
        self.shared_stride = survey.shared_bytes + -survey.shared_bytes % 1024
        shared = self._unwritten(len(blocks) * self.shared_stride)
        self.shared = Space(shared, survey.shared_cell, is_tracked=True, is_scratch=True)
        self.window = self._shared_region("shared memory", 0, survey.shared_bytes, 1)
        self.regions = simulation.regions | {
            op.result: self._allocate(op) for op in survey.allocations if not op.sizes
        }
        self._sized_spaces: list[Space] = []
        self.barriers: dict[Any, Any] = {}
        """Named barriers, cluster barriers and mbarriers, by kind and place."""
        self.released = np.zeros(self.size, bool)
        """Lanes whose named or cluster barrier has completed."""
        self.fenced: dict[int, Values] = {}
        """Each lane's clock at its last fence."""
        self.observed: dict[tuple[int, int], tuple[Any, Values]] = {}
        """Messages that relaxed atomics have read, and by which lanes, until a fence acquires them."""
        self.initialisations_fenced = np.zeros(self.size, np.int32)
        """When each lane last fenced its mbarrier initialisations."""
        self.adds_in_flight: dict[int, list[tuple[int, Callable[[], object]]]] = {}
        """Each lane's bulk adds that have not landed: when it started each, and what lands it."""
        self.reservations: dict[int, range] = {}
        """Each block's columns of tensor memory."""
        self.committed_streams: dict[int, set[int]] = {}
        """The agents of the `tcgen05` products and copies that each lane has started."""
        self._obligations: dict[tuple[int, int], int] = {}
        """By block and agent, the time of the access that the block must outlive."""
        self._started_at = self.tick() if survey.has_peers else 0
        self._visits = np.zeros((self.size if survey.has_peers else 0, size), np.int32)
        """When each lane last accessed the block of each rank."""

    def _unwritten(self, size: int) -> Values:
        return np.full(size, self.simulation.filler, np.uint8)

    def _shared_region(self, name: str, offset: int, size: int, itemsize: int) -> Region:
        origins = self.block * self.shared_stride + offset
        return Region(name, self.shared, origins, 0, size, SHARED_BASE + offset, itemsize)

    def _allocate(self, op: simt.AllocOp) -> Region:
        name, size, itemsize = (
            op.array_name.data,
            array_of(op.result).static_bytes,
            dtype_of(op.result).itemsize,
        )
        if (offset := self.simulation.survey.offsets.get(op)) is not None:
            region = self._shared_region(name, offset, size, itemsize)
            return replace(region, is_collective="collective" in op.attributes)
        space = Space(self._unwritten(self.size * size), itemsize, is_tracked=False, is_scratch=True)
        return Region(name, space, np.arange(self.size) * size, 0, size, op.alignment.data, itemsize)

    def allocate_sized(self, op: simt.AllocOp, size: int) -> None:
        stride, itemsize = size + -size % 16, dtype_of(op.result).itemsize
        space = Space(self._unwritten(len(self.blocks) * stride), itemsize, is_tracked=True, is_scratch=True)
        self._sized_spaces.append(space)
        self.regions[op.result] = Region(op.array_name.data, space, self.block * stride, 0, size, 0, itemsize)

    def spaces_within(self, scope: Scope) -> list[Space]:
        """Those in which each element belongs to the threads of one such scope."""
        if scope is Scope.GRID:
            return [self.shared, *(region.space for region in self.regions.values())]
        is_whole = scope is Scope.CLUSTER or (scope is Scope.BLOCK and self.cluster_size == 1)
        return [self.shared, *self._sized_spaces] if is_whole else []

    @cached_property
    def collective_clocks(self) -> Clocks:
        """For the arrays of block collectives. Their barriers order nothing else, as the language has it."""
        first = self.blocks.start // self.cluster_size
        return Clocks(self.size, self.clocks.threads, first, has_copies=False, has_proxies=False)

    @cached_property
    def tensor_memory(self) -> Region:
        size = 128 * COLUMNS * 4
        space = Space(self._unwritten(len(self.blocks) * size), 4, is_tracked=True, is_scratch=True)
        return Region("tensor memory", space, self.block * size, 0, size, 0, 4, is_tensor_memory=True)

    @cached_property
    def tensor_clocks(self) -> Clocks:
        """What the `tcgen05` instructions of each warp know, at its first lane."""
        return self.clocks.blank()

    @cached_property
    def groups(self) -> dict[str, CommitGroups]:
        return {kind: CommitGroups(self.size) for kind in ("copy", "bulk", "wgmma")}

    @property
    def now(self) -> int:
        return len(self.simulation.history) - 1

    def tick(self) -> int:
        self.simulation.history.append(self.op)
        return self.now

    def check(self, region: Region, lanes: Values, offsets: Values, size: int, alignment: int = 0) -> None:
        """That `size` bytes at each offset lie inside the region, and are aligned."""
        if not len(offsets):
            return
        outside = (offsets < region.low) | (offsets > region.high - size)
        if region.elements is not None and not outside.any():
            cells = region.space.cells(offsets - region.low, size)
            outside = np.asarray(~region.elements[cells].reshape(len(offsets), -1).all(axis=1))
        misaligned = (offsets + region.pointer) & ((alignment or size) - 1)
        if outside.any() or misaligned.any():
            first = (outside if outside.any() else misaligned != 0).argmax()
            what = (
                f"{self.who(lanes[first])} accesses {size} bytes at byte {offsets[first]} of `{region.name}`"
            )
            if outside.any():
                raise self.error("bounds", f"out of bounds: {what}, which is outside it")
            raise self.error("alignment", f"misaligned: {what}, not on a {alignment or size}-byte boundary")

    def access(
        self,
        effect: Effect,
        region: Region,
        lanes: Values,
        offsets: Values,
        size: int,
        stream: Values | int | None = None,
        via: Values | None = None,
    ) -> Values:
        """Checks and records an access by each of `lanes`, and gives the addresses in the region's space.

        `stream` is the column of the asynchronous agent that does the work. With `via`, the memory is that of
        those lanes' blocks.
        """
        self.check(region, lanes, offsets, size)
        space, addresses = region.space, region.addresses(lanes if via is None else via, offsets)
        if effect is Effect.WRITE:
            self.launch.version += 1
        if region.hosts is not None and len(lanes):
            self._visit(region, lanes, region.hosts[lanes])
        if not len(addresses) or (space.shadow is None and space.written is None):
            return addresses
        cells = space.cells(addresses, size)
        each = len(cells) // len(addresses)
        if space.reserved is not None and space.reserved[cells].any():
            raise self.error("protocol", f"an access to `{region.name}` overlaps an mbarrier")
        if space.shadow is not None:
            access = Access(effect, cells, self.clocks.agents(lanes, stream).repeat(each), self.tick())
            is_async_read = stream is not None and effect is Effect.READ and space is self.shared
            try:
                clocks = self.collective_clocks if region.is_collective else self.clocks
                clocks = self.tensor_clocks if region.is_tensor_memory else clocks
                space.shadow.record(access, lanes.repeat(each), clocks, is_async_read)
            except Race as race:
                entry = race.position // each
                element = f"`{region.name}[{offsets[entry] // region.itemsize}]`"
                raise self._race(element, int(lanes[entry]), effect, race) from None
        if space.written is not None:
            if effect is not Effect.WRITE and not (known := space.written[cells]).all():
                entry = int(known.argmin()) // each
                what = f"{self.who(lanes[entry])} reads `{region.name}[{offsets[entry] // region.itemsize}]`"
                self.simulation.unwritten_reads.setdefault(self.op, what)
            if effect >= Effect.ATOMIC_WRITE:
                space.written[cells] = True
        return addresses

    def _visit(self, region: Region, lanes: Values, hosts: Values) -> None:
        is_near = self.block[hosts] == self.block[lanes]
        has_started = is_near | self.clocks.is_over(
            lanes, self.clocks.agents(hosts), np.array(self._started_at)
        )
        if not has_started.all():
            who = self.who(lanes[has_started.argmin()])
            raise self.error("race", f"{who} accesses `{region.name}` of a block that may not have started")
        self._visits[lanes[~is_near], self.block[hosts[~is_near]] % self.cluster_size] = self.tick()

    def _agent_name(self, agent: int) -> str:
        cluster, column = divmod(agent, 1 << COLUMN_BITS)
        if column >= self.clocks.threads:
            whose = "'s cluster" if self.cluster_size > 1 else ""
            return f"an asynchronous operation of block {cluster * self.cluster_size}{whose}"
        rank, thread = divmod(column, self.launch.lanes_per_block)
        return f"thread {thread} of block {cluster * self.cluster_size + rank}"

    def _race(self, element: str, lane: int, effect: Effect, race: Race) -> SimulationError:
        other = self.simulation.history[race.time] or self.op
        reason = "no proxy fence lies between them" if race.lacks_proxy_fence else "nothing orders the two"
        message = (
            f"data race on {element}: {self.who(lane)} {effect.verb}, "
            f"{self._agent_name(race.agent)} {race.effect.verb} ({place(other)}), and {reason}"
        )
        return self.error("race", message, other)

    def must_outlive(self, block: int, agent: int) -> None:
        """The block's memory must stay until what the agent has just begun is over."""
        self._obligations[block, agent] = self.now

    def land_adds(self, lane: int, until: int) -> None:
        waiting = self.adds_in_flight.get(lane, [])
        while waiting and waiting[0][0] <= until:
            waiting.pop(0)[1]()

    def finish(self) -> None:
        if self.reservations:
            block = self.blocks[min(self.reservations)]
            raise SimulationError("protocol", f"block {block} exits with its tensor memory reserved", self.op)
        for lane in self.adds_in_flight:
            self.land_adds(lane, self.now)
        for (block, agent), time in self._obligations.items():
            lanes = np.flatnonzero(self.block == block)
            if not self.clocks.is_over(lanes, np.full(len(lanes), agent), np.array(time)).any():
                raise self._early_exit(block, time)
        visitors, ranks = np.nonzero(self._visits)
        hosts, times = (
            self.block[visitors] // self.cluster_size * self.cluster_size + ranks,
            self._visits[visitors, ranks],
        )
        over = self.clocks.is_over(hosts * self.launch.lanes_per_block, self.clocks.agents(visitors), times)
        if not over.all():
            raise self._early_exit(hosts[over.argmin()], times[over.argmin()])

    def _early_exit(self, block: int, time: int) -> SimulationError:
        message = f"block {self.blocks[block]} may exit while this still uses its shared memory"
        return SimulationError("race", message, self.simulation.history[time] or self.op)
