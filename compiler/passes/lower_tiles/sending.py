"""Hands a tile to every block of a cluster. A barrier that ordered ordinary stores across the cluster would
wait for all of the multiprocessor's stores, so each block counts the bytes that arrive instead."""

from xdsl.ir import Operation

from tilecc.compiler.dialects import hardware, memory
from tilecc.compiler.dialects.hardware import MBARRIER_BYTES
from tilecc.compiler.dialects.layout import WARP_SIZE
from tilecc.compiler.dialects.types import dtype_of
from tilecc.compiler.passes.lower_tiles.shared_memory import Shared, in_vectors
from tilecc.compiler.passes.lower_tiles.threads import Counter, Held, ThreadBuilder


def send(builder: ThreadBuilder, place: Shared, held: Held) -> None:
    layout, numbering = held.layout, builder.warp.owner
    assert isinstance(numbering, Operation)
    with builder.inside(builder.entry, numbering.next_op):
        barrier = builder.scratch("arrivals", MBARRIER_BYTES, MBARRIER_BYTES), builder.word(0)
        is_first = builder.has_bits(builder.warps * WARP_SIZE // builder.span - 1)
        builder.insert(hardware.MbarrierOp("init", barrier, builder.word(1), is_first))
        phase = Counter(builder, "arrivals_phase")
    size = dtype_of(held.fragment).itemsize << sum(map(bool, layout.registers + layout.threads))
    offsets, values, width = in_vectors(builder, place, held)
    builder.insert(memory.SendOp(place.buffer, offsets, values, width, builder.is_writer(layout), barrier[0]))
    builder.insert(hardware.MbarrierOp("arrive_expect", barrier, builder.word(size), is_first))
    builder.insert(hardware.MbarrierOp("wait", barrier, phase.get()))
    phase.set(builder.apply("xor", phase.get(), 1))
