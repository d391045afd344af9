"""Barriers, shuffles and ballots."""

from collections.abc import Sequence

from tilecc.compiler.backend import integers, llvm
from tilecc.compiler.backend.emitter import Emitter, emits
from tilecc.compiler.backend.llvm import F32, I1, I32, I64, WIDTHS, Code, Value, integer
from tilecc.compiler.backend.packing import Element
from tilecc.compiler.dialects import simt

_ALL_LANES = integer(I32, -1)
_MODES = {"index": "idx", "xor": "bfly", "up": "up", "down": "down"}


@emits(simt.BarrierOp)
def _barrier(e: Emitter, op: simt.BarrierOp) -> None:
    if op.group is None:
        e.code.call("void", "llvm.nvvm.barrier.cta.sync.aligned.all", integer(I32, 0))
    else:
        e.code.assembly("bar.sync {}, {};".format(*op.group.data), attributes=llvm.CONVERGENT)


@emits(simt.WarpBarrierOp)
def _warp_barrier(e: Emitter, op: simt.WarpBarrierOp) -> None:
    e.code.call("void", "llvm.nvvm.bar.warp.sync", _ALL_LANES)


@emits(simt.ShuffleOp)
def _shuffle(e: Emitter, op: simt.ShuffleOp) -> None:
    selector = integers.resize(e.code, e.scalar(op.selector), I32)
    selector = integers.and_(e.code, selector, integer(I32, 31))
    e.define([op.result], [_exchange(e.code, op.mode.data, r, selector) for r in e.registers(op.value)])


def _exchange(code: Code, mode: str, value: Value, selector: Value) -> Value:
    if value.type == I1:
        return code.convert("trunc", _exchange(code, mode, code.convert("zext", value, I32), selector), I1)
    if WIDTHS[value.type] == 64:
        bits, shift = code.bitcast(value, I64), integer(I64, 32)
        low, high = (
            code.convert("zext", _exchange(code, mode, code.convert("trunc", half, I32), selector), I64)
            for half in (bits, code.binary("lshr", bits, shift))
        )
        return code.bitcast(code.binary("or", low, code.binary("shl", high, shift)), value.type)
    name = f"llvm.nvvm.shfl.sync.{_MODES[mode]}.{'f32' if value.type == F32 else 'i32'}"
    edge = integer(I32, 0 if mode == "up" else 31)
    return code.call(value.type, name, _ALL_LANES, value, selector, edge, pure=False)


@emits(simt.BallotOp)
def _ballot(e: Emitter, op: simt.BallotOp) -> Sequence[Element]:
    return [e.code.call(I32, "llvm.nvvm.vote.ballot.sync", _ALL_LANES, e.scalar(op.condition), pure=False)]
