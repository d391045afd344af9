"""Addresses in global, shared and local memory, as a register plus a constant."""

from typing import NamedTuple

from xdsl.ir import SSAValue

from tilecc.compiler.backend import integers
from tilecc.compiler.backend.emitter import Emitter, emits
from tilecc.compiler.backend.llvm import GLOBAL, I32, I64, PURE, SHARED, Code, Value, integer
from tilecc.compiler.dialects import memory, simt
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.dialects.types import array_of
from tilecc.core.errors import reject

SHARED_BLOCK = Value(SHARED, "@$shared")
SPACES = {GLOBAL: "global", SHARED: "shared"}
_LARGEST_DISPLACEMENT = 1 << 23
_SPARE_BYTES = 16


class Address(NamedTuple):
    base: Value
    displacement: int
    is_peer: bool = False
    """Then only assembly may use it, as LLVM takes it for the block's own."""

    def pointer(self, code: Code) -> Value:
        return _advance(code, self.base, integer(I32, self.displacement), 1)

    def operand(self, index: int) -> str:
        """In assembly whose operand `index` is the base."""
        return f"[${index}+{self.displacement}]" if self.displacement else f"[${index}]"

    @property
    def space(self) -> str:
        return SPACES[self.base.type] + "::cluster" * self.is_peer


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
    start = _advance(code, pointer, base, itemsize) if base else pointer
    return Address(start, delta * itemsize, array_of(array).ownership == "peer")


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
        start = _advance(code, SHARED_BLOCK, integer(I32, op.offset.data), 1)
        e.pointers[op.result] = _advance(code, start, e.sized_bytes, 1) if op.sizes else start
        if op.sizes:
            taken = integer(I32, array_of(op.result).unit_bytes)
            for factor in op.sizes:
                taken = code.binary("mul", taken, integers.resize(code, e.scalar(factor), I32))
            padded = integers.and_(code, code.binary("add", taken, integer(I32, 15)), integer(I32, -16))
            e.sized_bytes = code.binary("add", e.sized_bytes, padded)


@emits(memory.PeerOp)
def _peer(e: Emitter, op: memory.PeerOp) -> None:
    operands = [e.pointers[op.array], integers.resize(e.code, e.scalar(op.rank), I32)]
    (e.pointers[op.result],) = e.code.assembly(
        "mapa.shared::cluster.u32 $0, $1, $2;", operands, [SHARED], PURE
    )


@emits(simt.AddressOp)
def _address(e: Emitter, op: simt.AddressOp) -> list[Value]:
    return [e.code.convert("ptrtoint", e.pointers[op.array], I64 if array_of(op.array).is_global else I32)]
