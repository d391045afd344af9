"""Ops that the threads of a scope must reach together."""

from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import Operation

from tilecc.compiler.dialects import simt
from tilecc.compiler.dialects.scopes import Scope
from tilecc.compiler.interpreter.batch import Batch, Lanes
from tilecc.compiler.interpreter.program import Program, Rules
from tilecc.core import floats
from tilecc.core.elementwise import Values

WARP = 32


def lanes_in(scope: Scope, batch: Batch) -> int:
    if scope > Scope.BLOCK:
        return scope.width
    blocks = {Scope.BLOCK: 1, Scope.CLUSTER: batch.launch.kernel.settings.cluster}
    return blocks.get(scope, len(batch.blocks)) * batch.launch.lanes_per_block


def meet(op: Operation, program: Program, scope: Scope) -> None:
    """Holds each lane until all of its scope are at this op."""
    if scope > Scope.BLOCK:
        program.group_size = max(program.group_size, scope.width)

    def arrived(batch: Batch, lanes: Lanes) -> Values | None:
        if lanes is batch.everyone or scope in lanes.whole_groups:
            return None
        size = lanes_in(scope, batch)
        missing = (batch.everyone.mask & ~lanes.mask).reshape(-1, size)
        early = lanes.mask & missing.any(axis=1).repeat(size)
        if not early.any():
            lanes.whole_groups.add(scope)
            return None
        if batch.in_order:
            lane = int(early.argmax())
            absent = lane // size * size + int(missing[lane // size].argmax())
            other = batch.who(absent) if scope < Scope.BLOCK else f"thread {batch.thread[absent]}"
            raise batch.error("divergence", f"divergence: {batch.who(lane)} gets here, but {other} does not")
        return np.asarray(~early)

    program.gate(op, arrived, is_collective=True)


_PARTNERS: dict[str, Callable[[Values, Values], Values]] = {
    "index": lambda lane, selector: selector,
    "xor": np.bitwise_xor,
    "up": np.subtract,
    "down": np.add,
}


def _shuffle(op: simt.ShuffleOp, program: Program) -> None:
    partner_of, width = _PARTNERS[op.mode.data], op.width.data
    modulus = width if op.mode.data == "index" else WARP

    def shuffle(batch: Batch, lanes: Lanes, value: Values, selector: Values) -> Values:
        if len(value) == 1:
            return value
        lane = batch.thread % width
        partner = partner_of(lane, selector.astype(np.int64) % modulus)
        partner = np.where((partner >= 0) & (partner < width), partner, lane)
        return np.asarray(value[np.arange(batch.size) - lane + partner])

    meet(op, program, op.participants)
    program.perform(op, shuffle, op.value, op.selector)


def _as_bits(votes: Values) -> Values:
    """Of each row, the first lowest."""
    return np.asarray(votes @ (np.uint32(1) << np.arange(votes.shape[1], dtype=np.uint32)))


def _ballot(op: simt.BallotOp, program: Program) -> None:
    width = op.width.data

    def ballot(batch: Batch, lanes: Lanes, condition: Values) -> Values:
        return _as_bits((condition & lanes.mask).reshape(-1, width)).repeat(width)

    meet(op, program, op.participants)
    program.perform(op, ballot, op.condition)


def _match(op: simt.MatchOp, program: Program) -> None:
    width = op.width.data

    def match(batch: Batch, lanes: Lanes, value: Values) -> Values:
        rows = np.broadcast_to(value, batch.size).reshape(-1, width)
        return _as_bits((rows[:, :, None] == rows[:, None, :]).reshape(-1, width))

    meet(op, program, op.participants)
    program.perform(op, match, op.value)


def _collective(op: simt.CollectiveOp, program: Program) -> None:
    kind, scope = op.kind.data, op.participants
    fold: Any = {"max": floats.maximum, "min": floats.minimum}.get(kind, np.add)

    def collect(batch: Batch, lanes: Lanes, value: Values) -> Values:
        size = lanes_in(scope, batch)
        rows = np.broadcast_to(value, batch.size).reshape(-1, size)
        exists = batch.everyone.mask.reshape(-1, size)
        rows = np.where(exists, rows, np.zeros_like(rows) if fold is np.add else rows[:, :1])
        if kind in ("sum", "max", "min"):
            return np.asarray(fold.reduce(rows, axis=1, dtype=value.dtype)).repeat(size)
        if kind == "exclusive_scan":
            rows = np.concatenate([np.zeros_like(rows[:, :1]), rows[:, :-1]], axis=1)
        return np.cumsum(rows, axis=1, dtype=value.dtype).ravel()

    meet(op, program, scope)
    program.perform(op, collect, op.value)


RULES: Rules = {
    simt.ShuffleOp: _shuffle,
    simt.BallotOp: _ballot,
    simt.MatchOp: _match,
    simt.CollectiveOp: _collective,
}
