"""`tcgen05`: tensor memory, and the products that accumulate there."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from tilecc.compiler.backend import integers
from tilecc.compiler.backend.addresses import address
from tilecc.compiler.backend.emitter import Emitter, emits, register_types
from tilecc.compiler.backend.llvm import CONVERGENT, I32, Value, integer, registers
from tilecc.compiler.dialects import tensor_memory

_ALIGNED = "cta_group::1.sync.aligned"
_SCALES_PER_STEP = {"mxf8f6f4": 1, "mxf4": 2, "mxf4nvf4": 4}


def _addresses(e: Emitter, memory: SSAValue, offsets: SSAValue) -> list[Value]:
    return [integers.add(e.code, e.pointers[memory], offset) for offset in e.scalars(offsets)]


def _by_one_lane(e: Emitter, lines: Sequence[str], inputs: Sequence[Value]) -> None:
    """A warp always elects the same lane. ptxas then keeps the operands in uniform registers."""
    elected = "\n\t".join(f"@elected {line};" for line in lines)
    e.code.assembly(
        f"{{ .reg .pred elected; elect.sync _|elected, -1;\n\t{elected} }}", inputs, (), CONVERGENT
    )


@emits(tensor_memory.ReserveOp)
def _reserve(e: Emitter, op: tensor_memory.ReserveOp) -> None:
    text = (
        f"tcgen05.alloc.{_ALIGNED}.shared::cta.b32 [$0], {op.columns.data};\n\t"
        f"tcgen05.relinquish_alloc_permit.{_ALIGNED};"
    )
    e.code.assembly(text, [address(e, op.mailbox, integer(I32, 0)).pointer(e.code)], (), CONVERGENT)


@emits(tensor_memory.FreeOp)
def _free(e: Emitter, op: tensor_memory.FreeOp) -> None:
    e.code.assembly(
        f"tcgen05.dealloc.{_ALIGNED}.b32 $0, {op.columns.data};", [e.scalar(op.base)], (), CONVERGENT
    )


@emits(tensor_memory.ColumnsOp)
def _columns(e: Emitter, op: tensor_memory.ColumnsOp) -> None:
    assert op.offset is not None
    e.pointers[op.result] = integers.add(e.code, e.scalar(op.base), integer(I32, op.offset.data))


def _opcode(op: tensor_memory.Transfer, name: str) -> str:
    return f"tcgen05.{name}.sync.aligned.{op.pattern.data}.x{op.count.data}.b32"


@emits(tensor_memory.LoadOp)
def _load(e: Emitter, op: tensor_memory.LoadOp) -> None:
    """One piece of assembly with its wait, so that no use of a register comes between them."""
    places, types = _addresses(e, op.memory, op.offsets), register_types(op.result)
    lines = [
        f"{_opcode(op, 'ld')} {registers(at * op.words, op.words)}, [${len(types) + at}];"
        for at in range(len(places))
    ]
    text = "\n\t".join([*lines, "tcgen05.wait::ld.sync.aligned;"])
    e.define([op.result], e.code.assembly(text, places, types, CONVERGENT))


@emits(tensor_memory.StoreOp)
def _store(e: Emitter, op: tensor_memory.StoreOp) -> None:
    words = [e.code.bitcast(value, I32) for value in e.registers(op.value)]
    for at, place in enumerate(_addresses(e, op.memory, op.offsets)):
        text = f"{_opcode(op, 'st')} [$0], {registers(1, op.words)};"
        e.code.assembly(text, [place, *words[at * op.words :][: op.words]], (), CONVERGENT)
    e.code.assembly("tcgen05.wait::st.sync.aligned;", attributes=CONVERGENT)


@emits(tensor_memory.MmaOp)
def _mma(e: Emitter, op: tensor_memory.MmaOp) -> None:
    kind, count = op.kind.data, len(op.instructions.data)
    opcode = f"tcgen05.mma.cta_group::1.kind::{kind}"
    inputs = _addresses(e, op.sums, op.places)
    inputs += _addresses(e, op.left, op.a) if op.left else e.scalars(op.a)
    inputs += e.scalars(op.b)
    if op.scales and op.scale_places:
        opcode += f".block_scale.scale_vec::{_SCALES_PER_STEP[kind]}X"
        inputs += _addresses(e, op.scales, op.scale_places)
    lines = []
    for at, (instruction, adds) in enumerate(zip(op.instructions.data, op.adds.data, strict=True)):
        sums, a, b, *scales = (f"${index}" for index in range(at, len(inputs), count))
        operands = f"[{sums}]", f"[{a}]" if op.left else a, b, hex(instruction), *map("[{}]".format, scales)
        lines.append(f"{opcode} {', '.join(operands)}, {adds}")
    _by_one_lane(e, lines, inputs)


@emits(tensor_memory.CopyOp)
def _copy(e: Emitter, op: tensor_memory.CopyOp) -> None:
    places = _addresses(e, op.memory, op.places)
    lines = [
        f"tcgen05.cp.cta_group::1.32x128b.warpx4 [${at}], ${len(places) + at}" for at in range(len(places))
    ]
    _by_one_lane(e, lines, [*places, *e.scalars(op.sources)])


@emits(tensor_memory.CommitOp)
def _commit(e: Emitter, op: tensor_memory.CommitOp) -> None:
    barrier = address(e, op.barriers, e.scalar(op.offset)).pointer(e.code)
    _by_one_lane(e, ["tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [$0]"], [barrier])


@emits(tensor_memory.FenceOp)
def _fence(e: Emitter, op: tensor_memory.FenceOp) -> None:
    e.code.assembly(f"tcgen05.fence::{op.side.data}_thread_sync;", attributes=CONVERGENT)
