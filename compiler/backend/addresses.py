"""Addresses in global, shared and local memory, as a register plus a constant."""

from dataclasses import dataclass

from xdsl.ir import SSAValue

from tilecc.compiler.backend import integers
from tilecc.compiler.backend.emitter import Emitter, emits
from tilecc.compiler.backend.llvm import GLOBAL, I32, I64, SHARED, Code, Value, integer
from tilecc.compiler.dialects import simt
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.dialects.types import array_of
from tilecc.core.errors import reject

SHARED_BLOCK = Value(SHARED, "@$shared")
SPACES = {GLOBAL: "global", SHARED: "shared"}
_LARGEST_DISPLACEMENT = 1 << 23
_SPARE_BYTES = 16


@dataclass(frozen=True)
class Address:
    base: Value
    displacement: int

    def pointer(self, code: Code) -> Value:
        return _advance(code, self.base, integer(I32, self.displacement), 1)

    def operand(self, index: int) -> str:
        """In assembly whose operand `index` is the base."""
        return f"[${index}+{self.displacement}]" if self.displacement else f"[${index}]"

    @property
    def space(self) -> str:
        return SPACES[self.base.type]


def _advance(code: Code, pointer: Value, count: Value, itemsize: int) -> Value:
    if count.constant == 0:
        return pointer
    return code.pure(pointer.type, f"getelementptr i{8 * itemsize}, {pointer}, {count}")


def address(e: Emitter, array: SSAValue, offset: Value, itemsize: int = 1) -> Address:
    """An i32 offset is at most `COMPACT_LIMIT`, so taking a small constant out of it cannot make it wrap."""
    code, pointer = e.code, e.pointers[array]
    if pointer.type != GLOBAL:
        offset = integers.resize(code, offset, I32, is_signed=True)
    base, delta = integers.split(offset)
    if abs(delta * itemsize) >= _LARGEST_DISPLACEMENT or offset.type not in (I32, I64):
        base, delta = offset, 0
    return Address(_advance(code, pointer, base, itemsize) if base else pointer, delta * itemsize)


def masked_pointer(e: Emitter, array: SSAValue, place: Address, mask: Value) -> Value:
    """Only a local array comes with a mask. A masked-out access goes to spare bytes past its end."""
    code, start = e.code, e.pointers[array]
    if mask.constant == 1:
        return place.pointer(code)
    return code.select(
        mask, place.pointer(code), _advance(code, start, integer(I32, _padded_bytes(array)), 1)
    )


def _padded_bytes(array: SSAValue) -> int:
    size = array_of(array).static_bytes
    return size + -size % _SPARE_BYTES


@emits(simt.AllocOp)
def _alloc(e: Emitter, op: simt.AllocOp) -> None:
    code = e.code
    if array_of(op.result).ownership == "local":
        size = _padded_bytes(op.result) + _SPARE_BYTES
        slot = e.pointers[op.result] = code.stack_slot(f"[{size} x i8]")
        # LLVM takes unwritten memory to hold whatever suits it, and would drop checks on what is read there.
        code.call("void", "llvm.memset.p0.i32", slot, integer("i8", 0), integer(I32, size), integer("i1", 0))
    elif op.offset is None:
        raise reject("E0101", "shared memory must be allocated before it is emitted", span_of(op))
    else:
        e.pointers[op.result] = _advance(code, SHARED_BLOCK, integer(I32, op.offset.data), 1)
