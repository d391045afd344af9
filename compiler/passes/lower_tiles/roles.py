"""The frame of a kernel with a producer: barrier set-up, the split of warps and registers, and turns."""

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from tilecc.compiler.analysis.hazards import CONSUMER_BARRIER
from tilecc.compiler.analysis.mma_layouts import WARP_GROUP
from tilecc.compiler.dialects import hardware, simt
from tilecc.compiler.dialects.layout import WARP_SIZE
from tilecc.compiler.passes.lower_tiles.groups import GROUP_THREADS, in_each_group
from tilecc.compiler.passes.lower_tiles.tensor_unit import TensorUnit
from tilecc.compiler.passes.lower_tiles.threads import ThreadBuilder
from tilecc.compiler.passes.lower_tiles.traffic import Traffic


def specialize(
    builder: ThreadBuilder,
    rings: Sequence[Traffic],
    tensors: TensorUnit | None,
    produce: Callable[[], None],
    consume: Callable[[], None],
    helpers: Sequence[Callable[[], None]],
) -> None:
    """The `helpers` are any multiplier, and then any scaler."""
    sums, scales = ([*tensors.sums.values()], [*tensors.scales.values()]) if tensors else ([], [])

    def initialise() -> None:
        for group in (rings, sums, scales):
            for ring in group:
                ring.barriers.initialise()
        builder.instruction("fence_mbarrier_init")

    def produce_and_outlast() -> None:
        produce()
        for ring in rings:
            if ring.sharers > 1:
                ring.as_producer(ring.await_releases)

    def multiplier() -> None:
        for each in sums:
            each.claim()
        helpers[0]()

    def producer() -> None:
        if builder.roles.hands_over_registers:
            builder.instruction("shrink_registers", builder.roles.kept_registers)
        builder.branch(_produces(builder), produce_and_outlast)
        for warp, role in enumerate([multiplier, *helpers[1:]] if helpers else [], builder.warps + 1):
            builder.branch(builder.apply("eq", builder.warp, warp), role)

    def consumer() -> None:
        if builder.roles.hands_over_registers:
            builder.instruction("grow_registers", builder.roles.consumer_registers)
        for each in sums:
            each.clear_all()
        consume()

    builder.branch(builder.apply("eq", builder.thread, 0), initialise)
    is_clustered = any(ring.sharers > 1 for ring in rings)
    builder.insert(hardware.InstructionOp("cluster_barrier") if is_clustered else simt.BarrierOp())
    builder.branch(builder.apply("ge", builder.warp, builder.roles.consumers), producer, consumer)


def _produces(builder: ThreadBuilder) -> SSAValue:
    """One thread does, for each strip."""
    if builder.strips == 1:
        return builder.apply("eq", builder.thread, builder.warps * WARP_SIZE)
    return builder.apply("and", builder.is_first_lane(), builder.apply("lt", builder.strip, builder.strips))


def turn(builder: ThreadBuilder, kind: str, only: int | None = None) -> None:
    """Each group waits at a barrier of its own, at which the group before it arrives. `only` is the index
    of the one group that acts."""
    groups, threads = range(builder.roles.consumers // WARP_GROUP), 2 * GROUP_THREADS

    def act(group: int) -> None:
        if only is not None and group != groups[only]:
            return
        if kind == "take":
            builder.insert(simt.BarrierOp((CONSUMER_BARRIER + 1 + group, threads)))
        else:
            builder.instruction("barrier_arrive", CONSUMER_BARRIER + 1 + (group + 1) % len(groups), threads)

    in_each_group(builder, builder.warp, groups, act)
