"""Asynchronous copies, the barriers that they signal, and the instructions that take only constants."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from tilecc.compiler.backend import llvm
from tilecc.compiler.backend.abi import tensor_map_of, tensor_maps_of
from tilecc.compiler.backend.addresses import Address, address
from tilecc.compiler.backend.emitter import Emitter, emits
from tilecc.compiler.backend.llvm import I16, I32, integer, registers
from tilecc.compiler.backend.packing import Element
from tilecc.compiler.dialects import hardware
from tilecc.compiler.dialects.types import dtype_of
from tilecc.core.manifest import Slot

# The operands are the barrier, the argument and the mask.
_MBARRIER = {
    "init": "@$2 mbarrier.init.shared::cta.b64 [$0], $1;",
    "arrive": "@$2 mbarrier.arrive.shared::cta.b64 _, [$0];",
    "arrive_expect": "@$2 mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;",
    "arrive_remote": "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, $0, $1; "
    "@$2 mbarrier.arrive.shared::cluster.b64 _, [remote]; }",
    "wait": "{ .reg .pred ready; @!$2 bra done; "
    "again: mbarrier.try_wait.parity.shared::cta.b64 ready, [$0], $1; @!ready bra again; done: }",
}


def _shared(e: Emitter, buffer: SSAValue, offset: SSAValue) -> Address:
    return address(e, buffer, e.scalar(offset))


@emits(hardware.SharedAddressOp)
def _shared_address(e: Emitter, op: hardware.SharedAddressOp) -> Sequence[Element]:
    return [e.code.convert("ptrtoint", e.pointers[op.buffer], I32)]


@emits(hardware.TensorMapOp)
def _tensor_map(e: Emitter, op: hardware.TensorMapOp) -> None:
    index = tensor_maps_of(e.kernel).index(tensor_map_of(op, e.kernel))
    e.pointers[op.result] = e.parameters[Slot("tensor_map", index=index)]


@emits(hardware.TmaLoadOp)
def _tma_load(e: Emitter, op: hardware.TmaLoadOp) -> None:
    rank, buffer = len(op.coordinates), _shared(e, op.buffer, op.offset)
    barrier = _shared(e, op.barriers, op.barrier_offset)
    inputs = [buffer.base, e.pointers[op.map], barrier.base, *e.registers(*op.coordinates)]
    # Where there is no multicast, ptxas turns a copy that may reach another block into a call.
    space = "cluster" if e.target.has_multicast else "cta"
    opcode = f"cp.async.bulk.tensor.{rank}d.shared::{space}.global.mbarrier::complete_tx::bytes"
    operands = f"{buffer.operand(0)}, [$1, {registers(3, rank)}], {barrier.operand(2)}"
    if op.multicast is not None:
        opcode, operands = f"{opcode}.multicast::cluster", f"{operands}, ${len(inputs)}"
        inputs.append(integer(I16, op.multicast.data))
    e.code.assembly(f"{opcode} {operands};", inputs)


@emits(hardware.TmaStoreOp)
def _tma_store(e: Emitter, op: hardware.TmaStoreOp) -> None:
    rank, buffer = len(op.coordinates), _shared(e, op.buffer, op.offset)
    opcode = f"async.bulk.tensor.{rank}d.global.shared::cta"
    opcode = f"cp.{opcode}" if op.adds is None else f"cp.reduce.{opcode}.add.tile"
    e.code.assembly(
        f"{opcode}.bulk_group [$1, {registers(2, rank)}], {buffer.operand(0)};",
        [buffer.base, e.pointers[op.map], *e.registers(*op.coordinates)],
    )


@emits(hardware.MbarrierOp)
def _mbarrier(e: Emitter, op: hardware.MbarrierOp) -> None:
    text = _MBARRIER[op.kind.data]
    inputs = [_shared(e, op.barriers, op.offset).pointer(e.code), e.scalar(op.argument)]
    if op.mask is None:
        e.code.assembly(text.replace("@$2 ", "").replace("@!$2 bra done; ", ""), inputs)
    else:
        e.code.assembly(text, [*inputs, e.scalar(op.mask)])


@emits(hardware.MbarrierTestOp)
def _mbarrier_test(e: Emitter, op: hardware.MbarrierTestOp) -> Sequence[Element]:
    inputs = [_shared(e, op.barriers, op.offset).pointer(e.code), e.scalar(op.parity)]
    return e.code.assembly("mbarrier.test_wait.parity.shared::cta.b64 $0, [$1], $2;", inputs, ["i1"])


@emits(hardware.CopyAsyncOp)
def _copy_async(e: Emitter, op: hardware.CopyAsyncOp) -> None:
    offsets = e.scalars(op.offsets)
    rows = zip(offsets, e.scalars(op.destinations), e.scalars(op.lengths, len(offsets)), strict=True)
    for offset, destination, length in rows:
        source = address(e, op.array, offset, dtype_of(op.array).itemsize)
        buffer = address(e, op.buffer, destination)
        text = f"cp.async.cg.shared.global {buffer.operand(0)}, {source.operand(1)}, 16"
        e.code.assembly(f"{text}{', $2' * (length.constant != 16)};", [buffer.base, source.base, length])


@emits(hardware.InstructionOp)
def _instruction(e: Emitter, op: hardware.InstructionOp) -> None:
    text = hardware.INSTRUCTIONS[op.kind.data].format(*op.constants.data)
    e.code.assembly(f"{text};", attributes=llvm.CONVERGENT)
