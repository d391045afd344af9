"""Reads and writes. A masked one is a predicated instruction, never a branch."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from tilecc.compiler.backend import casts, integers, llvm
from tilecc.compiler.backend.addresses import Address, address, masked_pointer
from tilecc.compiler.backend.emitter import Emitter, emits
from tilecc.compiler.backend.llvm import I32, WIDTHS, Value, registers, zero
from tilecc.compiler.backend.packing import Element, llvm_type, pack, packed_types, unpack
from tilecc.compiler.dialects import memory
from tilecc.compiler.dialects.types import array_of, dtype_of, size_of, stored_dtype
from tilecc.core.dtypes import DType


def to_memory(e: Emitter, value: SSAValue, size: int) -> Sequence[Element]:
    dtype = dtype_of(value)
    return casts.cast(e.code, e.target, e.elements(value, size), dtype, stored_dtype(dtype))


def from_memory(e: Emitter, elements: Sequence[Element], dtype: DType) -> Sequence[Element]:
    return casts.cast(e.code, e.target, elements, stored_dtype(dtype), dtype)


class _Group(NamedTuple):
    """The shape of one access."""

    dtype: DType
    width: int

    @property
    def bytes(self) -> int:
        return self.width * self.dtype.itemsize

    @property
    def types(self) -> list[str]:
        return packed_types(self.dtype, self.width)

    @property
    def llvm(self) -> str:
        types = self.types
        if self.bytes < 4:
            return f"i{8 * self.bytes}"
        return f"<{len(types)} x {types[0]}>" if types[1:] else types[0]

    @property
    def ptx(self) -> str:
        types = self.types
        if self.bytes < 4:
            return f"u{8 * self.bytes}"
        return f"{f'v{len(types)}.' if types[1:] else ''}b{WIDTHS[types[0]]}"


def _places(e: Emitter, op: memory.FlatAccessOp, dtype: DType) -> list[tuple[Address, Value]]:
    offsets = e.scalars(op.offsets)
    places = [address(e, op.array, offset, dtype.itemsize) for offset in offsets]
    return list(zip(places, e.masks(op.mask, len(offsets)), strict=True))


@emits(memory.ReadOp)
def _read(e: Emitter, op: memory.ReadOp) -> Sequence[Element]:
    dtype, width, size = stored_dtype(dtype_of(op.result)), op.width.data, size_of(op.result)
    group = _Group(dtype, width)
    pads = [zero(llvm_type(dtype))] * size if op.pad is None else to_memory(e, op.pad, size)
    elements: list[Element] = []
    for index, (place, mask) in enumerate(_places(e, op, dtype)):
        pad = pads[index * width : (index + 1) * width]
        if mask.constant != 0:
            pad = unpack(_load(e, op.array, place, group, mask, pad), dtype, width)
        elements += pad
    return from_memory(e, elements, dtype_of(op.result))


def _load(
    e: Emitter, array: SSAValue, place: Address, group: _Group, mask: Value, pad: Sequence[Element]
) -> list[Value]:
    code, ownership, count = e.code, array_of(array).ownership, len(group.types)
    # ptxas moves non-coherent loads anywhere, even above the wait for the kernel that writes their data.
    is_constant = ownership == "tensor" and not e.overlaps_previous
    if place.is_peer or (mask.constant is None and ownership != "local"):
        text = f"@${count + 1} ld.{place.space}{'.nc' * is_constant}.{group.ptx} "
        text += f"{registers(0, count) if count > 1 else '$0'}, {place.operand(count)};"
        effects = llvm.ORDERED if ownership == "tensor" else llvm.EFFECTS
        return code.assembly(text, [place.base, mask], pack(code, pad, group.dtype), effects)
    pointer = masked_pointer(e, array, place, mask)
    invariant = f", !invariant.load {code.node('!{}')}" if is_constant else ""
    whole = code.effect(group.llvm, f"load {group.llvm}, {pointer}, align {group.bytes}{invariant}")
    if count > 1:
        words = [code.pure(type, f"extractelement {whole}, i32 {at}") for at, type in enumerate(group.types)]
    else:
        words = [integers.resize(code, whole, I32) if group.bytes < 4 else whole]
    if mask.constant is None:
        return [code.select(mask, *pair) for pair in zip(words, pack(code, pad, group.dtype), strict=True)]
    return words


@emits(memory.WriteOp)
def _write(e: Emitter, op: memory.WriteOp) -> None:
    dtype, width = stored_dtype(dtype_of(op.value)), op.width.data
    group, elements = _Group(dtype, width), to_memory(e, op.value, 1)
    for index, (place, mask) in enumerate(_places(e, op, dtype)):
        if mask.constant != 0:
            words = pack(e.code, elements[index * width : (index + 1) * width], dtype)
            _store(e, op.array, place, group, mask, words)


def _store(
    e: Emitter, array: SSAValue, place: Address, group: _Group, mask: Value, words: list[Value]
) -> None:
    code = e.code
    if place.is_peer or (mask.constant is None and array_of(array).ownership != "local"):
        source = registers(2, len(words)) if words[1:] else "$2"
        code.assembly(
            f"@$1 st.{place.space}.{group.ptx} {place.operand(0)}, {source};", [place.base, mask, *words]
        )
        return
    whole = integers.resize(code, words[0], group.llvm) if group.bytes < 4 else words[0]
    if words[1:]:
        whole = Value(group.llvm, "poison")
        for position, word in enumerate(words):
            whole = code.pure(group.llvm, f"insertelement {whole}, {word}, i32 {position}")
    code.statement(f"store {whole}, {masked_pointer(e, array, place, mask)}, align {group.bytes}")


@emits(memory.SendOp)
def _send(e: Emitter, op: memory.SendOp) -> None:
    group, elements = _Group(dtype_of(op.value), op.width.data), e.elements(op.value, 1)
    source = registers(3, group.width) if group.width > 1 else "$3"
    for index, (place, mask) in enumerate(_places(e, op, group.dtype)):
        sends = "".join(
            f"\n\tmapa.shared::cluster.u32 to, $0, {rank}; mapa.shared::cluster.u32 counted, $1, {rank}; "
            f"@$2 st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.{group.ptx} "
            f"[to+{place.displacement}], {source}, [counted];"
            for rank in range(e.kernel.settings.cluster)
        )
        words = pack(e.code, elements[index * group.width : (index + 1) * group.width], group.dtype)
        e.code.assembly(
            f"{{ .reg .b32 to, counted;{sends} }}", [place.base, e.pointers[op.barrier], mask, *words]
        )
