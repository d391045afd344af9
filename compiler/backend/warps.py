"""What threads do together: barriers, shuffles, votes and reductions."""

from collections.abc import Sequence
from math import prod

from tilecc.compiler.backend import integers, llvm
from tilecc.compiler.backend.emitter import Emitter, emits
from tilecc.compiler.backend.llvm import F32, I1, I32, I64, WIDTHS, Code, Value, integer
from tilecc.compiler.backend.packing import Element
from tilecc.compiler.dialects import simt
from tilecc.compiler.dialects.layout import WARP_SIZE
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.dialects.types import dtype_of

_MODES = {"index": "idx", "xor": "bfly", "up": "up", "down": "down"}

_GRID_ARRIVAL = """{ .reg .pred p; .reg .b32 step, old, now; @!$1 bra done;
	mov.b32 step, 1; @$2 sub.u32 step, 0x80000001, $3; atom.release.gpu.global.add.u32 old, [$0], step;
	again: ld.acquire.gpu.global.b32 now, [$0]; xor.b32 now, now, old; setp.ge.s32 p, now, 0; @p bra again;
	done: }"""
"""The blocks' steps add up to 2^31. So the last flips the top bit, and leaves the rest as they were."""


@emits(simt.BarrierOp)
def _barrier(e: Emitter, op: simt.BarrierOp) -> None:
    if op.group is not None:
        e.code.assembly("bar.sync {}, {};".format(*op.group.data), attributes=llvm.CONVERGENT)
    elif op.participants is Scope.CLUSTER:
        text = "barrier.cluster.arrive.release; barrier.cluster.wait.acquire;"
        e.code.assembly(text, attributes=llvm.CONVERGENT)
    else:
        _meet_block(e.code)
        if op.participants is Scope.GRID:
            _meet_other_blocks(e)
            _meet_block(e.code)


def _meet_block(code: Code) -> None:
    code.call("void", "llvm.nvvm.barrier.cta.sync.aligned.all", integer(I32, 0))


def _register(code: Code, name: str) -> Value:
    return code.call(I32, f"llvm.nvvm.read.ptx.sreg.{name}")


def _meet_other_blocks(e: Emitter) -> None:
    code, settings = e.code, e.kernel.settings

    def across(function: str, register: str, rank: int) -> Value:
        first, *others = (_register(code, f"{register}.{axis}") for axis in "xyz"[:rank])
        for other in others:
            first = code.binary(function, first, other)
        return first

    thread, block = (
        across("or", "tid", 1 if settings.block[0] == prod(settings.block) else 3),
        across("or", "ctaid", settings.grid_rank),
    )
    firsts = (code.compare("eq", number, integer(I32, 0)) for number in (thread, block))
    word = e.pointers[e.kernel.body.block.args[-1]]
    code.assembly(
        _GRID_ARRIVAL,
        [word, *firsts, across("mul", "nctaid", settings.grid_rank)],
        attributes=llvm.CONVERGENT,
    )


def _first_lane(code: Code, width: int) -> Value:
    if width == WARP_SIZE:
        return integer(I32, 0)
    return integers.and_(code, _register(code, "laneid"), integer(I32, -width))


def _members(code: Code, width: int) -> Value:
    if width == WARP_SIZE:
        return integer(I32, -1)
    return code.binary("shl", integer(I32, (1 << width) - 1), _first_lane(code, width))


def _from_first_lane(code: Code, bits: Value, width: int) -> Value:
    if width == WARP_SIZE:
        return bits
    return integers.and_(
        code, code.binary("lshr", bits, _first_lane(code, width)), integer(I32, (1 << width) - 1)
    )


@emits(simt.WarpBarrierOp)
def _warp_barrier(e: Emitter, op: simt.WarpBarrierOp) -> None:
    e.code.call("void", "llvm.nvvm.bar.warp.sync", _members(e.code, op.width.data))


@emits(simt.ShuffleOp)
def _shuffle(e: Emitter, op: simt.ShuffleOp) -> None:
    code, mode, width = e.code, op.mode.data, op.width.data
    selector = integers.and_(code, integers.resize(code, e.scalar(op.selector), I32), integer(I32, 31))
    if mode == "xor" and width < WARP_SIZE:  # The hardware would read from an earlier group.
        selector = code.select(code.compare("ult", selector, integer(I32, width)), selector, integer(I32, 0))
    e.define([op.result], [_exchange(code, mode, r, selector, width) for r in e.registers(op.value)])


def _exchange(code: Code, mode: str, value: Value, selector: Value, width: int) -> Value:
    def of_word(word: Value) -> Value:
        return _exchange(code, mode, word, selector, width)

    if value.type == I1:
        return code.convert("trunc", of_word(code.convert("zext", value, I32)), I1)
    if WIDTHS[value.type] == 64:
        bits, shift = code.bitcast(value, I64), integer(I64, 32)
        low, high = (
            code.convert("zext", of_word(code.convert("trunc", half, I32)), I64)
            for half in (bits, code.binary("lshr", bits, shift))
        )
        return code.bitcast(code.binary("or", low, code.binary("shl", high, shift)), value.type)
    name = f"llvm.nvvm.shfl.sync.{_MODES[mode]}.{'f32' if value.type == F32 else 'i32'}"
    edge = integer(I32, (WARP_SIZE - width) << 8 | (0 if mode == "up" else 31))
    return code.call(value.type, name, _members(code, width), value, selector, edge, pure=False)


@emits(simt.BallotOp)
def _ballot(e: Emitter, op: simt.BallotOp) -> Sequence[Element]:
    code, width = e.code, op.width.data
    votes = code.call(
        I32, "llvm.nvvm.vote.ballot.sync", _members(code, width), e.scalar(op.condition), pure=False
    )
    return [_from_first_lane(code, votes, width)]


@emits(simt.MatchOp)
def _match(e: Emitter, op: simt.MatchOp) -> Sequence[Element]:
    code, width, value = e.code, op.width.data, e.scalar(op.value)
    value = value if value.type == I64 else integers.resize(code, value, I32)
    votes = code.call(I32, f"llvm.nvvm.match.any.sync.{value.type}", _members(code, width), value, pure=False)
    return [_from_first_lane(code, votes, width)]


@emits(simt.CollectiveOp)
def _redux(e: Emitter, op: simt.CollectiveOp) -> Sequence[Element]:
    function = "add" if op.kind.data == "sum" else "u" * (not dtype_of(op.value).is_signed) + op.kind.data
    name, members = f"llvm.nvvm.redux.sync.{function}", _members(e.code, op.width.data)
    return [e.code.call(I32, name, e.scalar(op.value), members, pure=False)]
