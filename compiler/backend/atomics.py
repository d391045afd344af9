"""Atomic operations, as predicated assembly. Those that the hardware lacks are compare-and-swap loops."""

from collections.abc import Sequence

from tilecc.compiler.backend import integers
from tilecc.compiler.backend.accesses import from_memory, to_memory
from tilecc.compiler.backend.addresses import Address, address
from tilecc.compiler.backend.casts import ptx_type
from tilecc.compiler.backend.emitter import Emitter, emits
from tilecc.compiler.backend.llvm import I16, I32, WIDTHS, registers, zero
from tilecc.compiler.backend.packing import Element, llvm_type, pack, scalar, unpack
from tilecc.compiler.dialects import memory, tc
from tilecc.compiler.dialects.locations import span_of
from tilecc.compiler.dialects.types import dtype_of, size_of, stored_dtype
from tilecc.core.dtypes import DType, bf16
from tilecc.core.errors import reject

_OPCODES = {"exchange": "exch", "compare_exchange": "cas"}


@emits(tc.FenceOp)
def _fence(e: Emitter, op: tc.FenceOp) -> None:
    e.code.assembly("fence.acq_rel.gpu;")


@emits(memory.UpdateOp)
def _update(e: Emitter, op: memory.UpdateOp) -> Sequence[Element]:
    code, size, dtype = e.code, size_of(op.result), stored_dtype(dtype_of(op.result))
    type = I16 if dtype.bits == 8 else llvm_type(dtype)
    operands = [to_memory(e, value, size) for value in op.values]
    if op.width.data > 1:
        return from_memory(e, _update_vectors(e, op, dtype, operands), dtype_of(op.result))
    results = []
    for index, (offset, mask) in enumerate(zip(e.scalars(op.offsets), e.masks(op.mask, size), strict=True)):
        place = address(e, op.array, offset, dtype.itemsize)
        values = [integers.resize(code, scalar(code, operand[index], dtype), type) for operand in operands]
        text = _instruction(e, op, dtype, place)
        if mask.constant == 1:
            text = text.replace("@$2 ", "").replace("@!$2 bra done; ", "")
        # Not a tied zero, which LLVM may put in the register of an operand that is zero too.
        (old,) = code.assembly(f"mov.b{WIDTHS[type]} $0, 0; {text}", [place.base, mask, *values], [type])
        results.append(integers.resize(code, old, llvm_type(dtype)))
    return from_memory(e, results, dtype_of(op.result))


def _update_vectors(
    e: Emitter, op: memory.UpdateOp, dtype: DType, operands: Sequence[Sequence[Element]]
) -> list[Element]:
    """The relaxed loads, stores and adds that `memory.atomic_width` allows."""
    code, kind, width = e.code, op.kind.data, op.width.data
    is_packed = kind == "add" and dtype.bits == 16
    type, count = (I32, width // 2) if is_packed else (I16 if dtype.bits == 8 else llvm_type(dtype), width)
    gives_old = kind == "load" or (kind == "add" and op.result.first_use is not None)
    olds = count * gives_old
    opcode = {"load": "ld", "store": "st"}.get(kind, "atom" if gives_old else "red")
    suffix = f"{dtype}{'x2' * is_packed}" if kind == "add" else f"b{dtype.bits}"
    adding = ".add" * (kind == "add") + ".noftz" * is_packed
    instruction = f"{opcode}.relaxed.gpu.global{adding}{f'.v{count}' * (count > 1)}.{suffix}"

    def vector(first: int) -> str:
        return registers(first, count) if count > 1 else f"${first}"

    results: list[Element] = []
    offsets = e.scalars(op.offsets)
    for index, (offset, mask) in enumerate(zip(offsets, e.masks(op.mask, len(offsets)), strict=True)):
        place = address(e, op.array, offset, dtype.itemsize)
        elements = [element for operand in operands for element in operand[index * width :][:width]]
        if is_packed:
            values = pack(code, elements, dtype)
        else:
            values = [integers.resize(code, scalar(code, element, dtype), type) for element in elements]
        arguments = [vector(0)] * gives_old + [place.operand(olds)] + [vector(olds + 2)] * bool(values)
        zeroing = "".join(f"mov.b{WIDTHS[type]} ${at}, 0; " for at in range(olds))
        text = f"{zeroing}{f'@${olds + 1} ' * (mask.constant != 1)}{instruction} {', '.join(arguments)};"
        old = code.assembly(text, [place.base, mask, *values], [type] * olds)
        if not gives_old:
            results += [zero(llvm_type(dtype))] * width
        else:
            results += (
                unpack(old, dtype) if is_packed else [integers.resize(code, v, llvm_type(dtype)) for v in old]
            )
    return results


def _instruction(e: Emitter, op: memory.UpdateOp, dtype: DType, place: Address) -> str:
    """Its operands are the old value, the address, the mask and then the op's values."""
    kind, order, bits = op.kind.data, op.order.data, f"b{dtype.bits}"
    scope = "gpu" if place.space == "global" else "cluster" if e.kernel.settings.cluster > 1 else "cta"
    where, at = f"{scope}.{place.space}", place.operand(1)
    acquires, releases = order in ("acquire", "acq_rel"), order in ("release", "acq_rel")
    fence = f"fence.acq_rel.{scope}; "
    if kind == "load":
        return f"{fence * releases}@$2 ld.{'acquire' if acquires else 'relaxed'}.{where}.{bits} $0, {at};"
    if kind == "store":
        return f"@$2 st.{'release' if releases else 'relaxed'}.{where}.{bits} {at}, $3; {fence * acquires}"
    if dtype.bits < 32 and not (kind == "add" and dtype.is_float and dtype.bits == 16):
        raise reject("E0201", f"there is no atomic `{kind}` on {dtype}", span_of(op))
    if dtype.is_float and kind in ("min", "max"):
        # A NaN on either side wins. Equal numbers differ at most in the sign of a zero.
        loses, signs = ("ltu", "or") if kind == "min" else ("gtu", "and")
        choose = (
            f"setp.{loses}.{dtype} p, $3, $0; setp.num.and.{dtype} p, $0, $0, p; selp.{bits} new, $3, $0, p; "
            f"setp.eq.{dtype} p, $3, $0; @p {signs}.{bits} new, $3, $0;"
        )
        unchanged = f" setp.eq.{bits} p, new, $0; @p bra done;" * (order == "relaxed")
        return _swap_loop(choose + unchanged, order, where, at, bits)
    if dtype is bf16 and e.target.capability < 90:
        return _swap_loop("mov.b16 new, 0x3F80; fma.rn.bf16 new, $3, new, $0;", order, where, at, bits)
    if kind == "add":
        suffix = f"{'noftz.' * (dtype.bits == 16)}{dtype}" if dtype.is_float else f"u{dtype.bits}"
    else:
        suffix = ptx_type(dtype) if kind in ("min", "max") else bits
    if op.result.first_use is None and not acquires and kind not in _OPCODES:
        return f"@$2 red.{order}.{where}.{kind}.{suffix} {at}, $3;"
    arguments = "$3, $4" if kind == "compare_exchange" else "$3"
    return f"@$2 atom.{order}.{where}.{_OPCODES.get(kind, kind)}.{suffix} $0, {at}, {arguments};"


def _swap_loop(compute: str, order: str, where: str, at: str, bits: str) -> str:
    """`compute` makes `new` from the old value."""
    return (
        f"{{ .reg .pred p; .reg .{bits} new, seen; @!$2 bra done; ld.relaxed.{where}.{bits} $0, {at}; "
        f"again: {compute} atom.{order}.{where}.cas.{bits} seen, {at}, $0, new; "
        f"setp.ne.{bits} p, seen, $0; mov.{bits} $0, seen; @p bra again; done: }}"
    )
