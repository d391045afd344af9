"""What is worth knowing about a kernel before it runs."""

from typing import Any

from tilecc.compiler.dialects import hardware, memory, simt, tc, tensor_memory
from tilecc.compiler.dialects.types import ArrayType, array_of, dtype_of
from tilecc.compiler.interpreter.errors import SimulationError


class Survey:
    """Lets a run skip the bookkeeping for what the kernel never does."""

    def __init__(self, kernel: tc.KernelOp) -> None:
        self._ops = list(kernel.walk())
        self.allocations = self._all(simt.AllocOp)
        self.has_collectives = any("collective" in op.attributes for op in self.allocations)
        self.has_copies = bool(self._all(hardware.CopyAsyncOp))
        self.has_async_reads = bool(self._all(hardware.WgmmaOp | hardware.TmaStoreOp | tensor_memory.MmaOp))
        self.is_synchronous = not (
            self.has_copies or self.has_async_reads or self._all(hardware.TmaLoadOp | memory.SendOp)
        )
        self.has_peers = bool(self._all(memory.PeerOp))
        self.has_fences = bool(self._all(tc.FenceOp))
        updates = self._all(memory.UpdateOp)
        self.has_messages = self.has_fences or any(op.order.data != "relaxed" for op in updates)
        stored = {op.array for op in self._all(memory.WriteOp)}
        stored |= {op.map.owner.array for op in self._all(hardware.TmaStoreOp)}
        updated = {op.array for op in updates if op.kind.data != "load"}
        self.written = stored | updated
        self.may_race = stored | (updated & {op.array for op in self._all(memory.ReadOp)})
        self.arrays = [value for value in kernel.body.block.args if isinstance(value.type, ArrayType)]
        self.offsets: dict[simt.AllocOp, int] = {}
        """Where each shared array starts."""
        self.shared_bytes = kernel.settings.shared_bytes
        for op in self.allocations:
            if array_of(op.result).ownership == "shared":
                self._place(op, kernel.settings.shared_bytes)
        accesses = self._all(memory.FlatAccessOp)
        sizes = (self._access_size(op) for op in accesses if memory.allocation_of(op.array) in self.offsets)
        self.shared_cell = min(sizes, default=16)
        """The narrowest access to shared memory, in bytes."""

    def _all(self, kind: Any) -> list[Any]:
        return [op for op in self._ops if isinstance(op, kind)]

    def _place(self, op: simt.AllocOp, limit: int) -> None:
        if op.offset is None:
            raise SimulationError("unsupported", "shared memory has not been allocated yet", op)
        self.offsets[op] = op.offset.data
        if op.offset.data % op.alignment.data or op.offset.data + array_of(op.result).static_bytes > limit:
            message = f"`{op.array_name.data}` is misaligned, or ends past the block's {limit} shared bytes"
            raise SimulationError("bounds", message, op)

    @staticmethod
    def _access_size(op: Any) -> int:
        value = op.results[0] if op.results else op.value
        return dtype_of(value).itemsize * int(op.width.data)
