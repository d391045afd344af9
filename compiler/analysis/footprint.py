"""What takes up a kernel's shared memory, and how much that leaves for rings."""

from xdsl.ir import Block, Operation, SSAValue

from tilecc.compiler.analysis.banks import scratch_bytes
from tilecc.compiler.analysis.copies import WarpChunk
from tilecc.compiler.analysis.dataflow import find, holds, in_loop
from tilecc.compiler.dialects import simt, staging, tc, tile
from tilecc.compiler.dialects.layout import axis_bases
from tilecc.compiler.dialects.tensor_memory import COLUMN_BYTES, columns_of
from tilecc.compiler.dialects.types import array_of, bytes_of, dtype_of, layout_of, shape_of

BUFFER_ALIGNMENT = 1024
"""The period of the widest swizzle."""
SMALL_SCRATCH = 2048
"""Set aside for mbarriers and for reductions across warps."""
DECLARED = "declared"
"""Marks the arrays that a SIMT kernel had before its tiles were lowered."""


def buffer_bytes(size: int) -> int:
    return -(-size // BUFFER_ALIGNMENT) * BUFFER_ALIGNMENT


def shared_arrays(kernel: tc.KernelOp) -> dict[simt.AllocOp, int]:
    """With their sizes in bytes."""
    arrays = {op: array_of(op.result) for op in find(kernel, simt.AllocOp)}
    return {op: array.static_bytes for op, array in arrays.items() if array.ownership != "local"}


def rings(kernel: tc.KernelOp, engine: str | None = None) -> list[staging.RingOp]:
    found = find(kernel, staging.RingOp)
    return [ring for ring in found if engine in (None, ring.engine.data)]


def stage_bytes(kernel: tc.KernelOp, ring: staging.RingOp) -> int:
    """What one more slot takes."""
    return buffer_bytes(ring.slot_bytes) * (kernel.settings.strips if ring.per_strip else 1)


def lasting_ops(kernel: tc.KernelOp) -> list[Operation]:
    """What runs on from one piece to the next, and is shared between the roles of the warps."""
    return [*rings(kernel, "tma"), *find(kernel, staging.SumsOp), *find(kernel, staging.ScalesOp)]


def cycles(ring: staging.RingOp) -> bool:
    """Whether one tile of the output fetches into the ring again and again."""
    return ring.result.has_more_than_one_use() or any(in_loop(use.operation) for use in ring.result.uses)


def readers(buffer: SSAValue) -> list[Operation]:
    """The ops that use the buffer, itself or through a view."""
    users = [use.operation for use in buffer.uses]
    viewed = [reader for op in users if isinstance(op, staging.ViewOp) for reader in readers(op.result)]
    return list(dict.fromkeys([*(op for op in users if not isinstance(op, staging.ViewOp)), *viewed]))


def last_reader(buffer: SSAValue) -> Operation:
    """Of the ops in the buffer's own block. One that nothing reads ends where it begins."""
    owner = buffer.owner
    block = owner if isinstance(owner, Block) else owner.parent
    assert block is not None
    found = {block.find_ancestor_op_in_block(op) for op in readers(buffer)} | {owner, block.first_op}
    last: Operation = next(op for op in reversed(block.ops) if op in found)
    return last


def bulk_store_bytes(kernel: tc.KernelOp) -> int:
    return kernel.consumers * WarpChunk.BUFFERS * WarpChunk.BYTES


def _transient_bytes(op: Operation) -> int:
    if isinstance(op, staging.ConvertOp):
        return scratch_bytes(layout_of(op.input), layout_of(op.result), dtype_of(op.input).itemsize)
    if isinstance(op, tile.SortOp | tile.SliceOp | tile.FlipOp | tile.TakeOp):
        return bytes_of(op.input)
    if isinstance(op, tile.ReduceOp):
        reduced = axis_bases(shape_of(op.inputs[0]), op.axis.data)
        across = sum(base in reduced for base in layout_of(op.inputs[0]).warps)
        return sum(map(bytes_of, op.outputs)) << across if across else 0
    return 0


def room_for_rings(kernel: tc.KernelOp) -> int:
    # A `cp_async` ring ends with its loop, so what comes after may use its memory.
    lasting = bool(rings(kernel, "tma"))
    transient = max((_transient_bytes(op) for op in kernel.walk() if lasting or in_loop(op)), default=0)
    staged = sum(buffer_bytes(bytes_of(op.result)) for op in kernel.walk() if isinstance(op, staging.StageOp))
    staged *= kernel.settings.strips
    staged += sum(buffer_bytes(COLUMN_BYTES * columns_of(op.result)) for op in find(kernel, staging.ScalesOp))
    bulk = bulk_store_bytes(kernel) if holds(kernel, staging.BulkStoreOp) else 0
    arrays = shared_arrays(kernel)
    free = kernel.target.shared_bytes - sum(buffer_bytes(size) for size in arrays.values())
    if not kernel.settings.stages and any(op.sizes for op in arrays):
        free //= 2  # The rest is for what the launch sizes.
    return free - max(transient, SMALL_SCRATCH) - BUFFER_ALIGNMENT - staged - bulk
