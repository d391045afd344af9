"""`sim` on `tcgen05`: the compiler's kernels run clean, and are caught once one safeguard is spoilt."""

import re
from copy import deepcopy

import numpy as np
import pytest
from sabotage import Sabotage

from tilecc import Partition, Tensor, f8e4m3, f16, f32, tile
from tilecc.cli import product_trials
from tilecc.compiler import pipeline
from tilecc.compiler.dialects import hardware, simt, tc, tensor_memory
from tilecc.compiler.dialects.attributes import Int, Ints
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.interpreter import SimulationError
from tilecc.compiler.passes.pipelining import place_waits
from tilecc.compiler.passes.pipelining.offload_products import SCALE_SLOTS


@pytest.fixture(autouse=True)
def on_blackwell(monkeypatch):
    for name, value in {"DEVICE": "sim", "ARCH": "sm_100a", "CACHE_MB": "0"}.items():
        monkeypatch.setenv(f"TILECC_{name}", value)
    for name, size in {"ROWS": 128, "COLUMNS": 64, "DEPTH": 128}.items():
        monkeypatch.setattr(product_trials, name, size)


def next_effect(op, step="next_op"):
    while (op := getattr(op, step)) and op.name not in (
        "simt.tensor_fence",
        "simt.tensor_load",
        "simt.barrier",
    ):
        pass
    return op


def is_fence(op, side):
    return isinstance(op, tensor_memory.FenceOp) and op.side.data == side


def precedes_a_load(op):
    return is_fence(op, "after") and isinstance(next_effect(op), tensor_memory.LoadOp)


def dropping(condition):
    """Every op that meets it."""
    return lambda op: op.parent.erase_op(op) if op.parent and condition(op) else None


def with_instructions(change):
    def damage(op):
        if isinstance(op, tensor_memory.MmaOp):
            op.instructions = Ints(tuple(map(change, op.instructions.data)))

    return damage


def flipping(operand, bits, kind=tensor_memory.MmaOp):
    def damage(op):
        if isinstance(op, kind):
            value = getattr(op, operand)
            op.operands[op.operands.index(value)] = Builder.before(op).apply("xor", value, bits)

    return damage


def sharing_columns(op):
    if isinstance(op, tensor_memory.ColumnsOp):
        op.offset = Int(0)


def is_wait_for_sums(op):
    return isinstance(op, hardware.MbarrierOp) and op.kind.data == "wait" and precedes_a_load(op.next_op)


def is_barrier_before_products(op):
    later = op.next_op if isinstance(op, simt.BarrierOp) and is_fence(op.next_op, "after") else None
    while later and not isinstance(later, tc.IfOp):
        later = later.next_op
    return later and any(isinstance(each, tensor_memory.MmaOp) for each in later.walk())


def releasing_at_once(op):
    """An ordinary arrival in place of a commit."""
    if isinstance(op, tensor_memory.CommitOp):
        builder = Builder.before(op)
        is_first = builder.apply("eq", builder.apply("and", builder.position("thread"), 31), 0)
        builder.insert(hardware.MbarrierOp("arrive", (op.barriers, op.offset), op.offset, is_first))
        op.parent.erase_op(op)


def is_proxy_fence(op):
    return isinstance(op, hardware.InstructionOp) and op.kind.data == "fence_async_shared"


def is_wait_for_a_free_slot(op):
    """The scaler's, which writes to shared memory next."""
    is_wait = isinstance(op, hardware.MbarrierOp) and op.kind.data == "wait"
    return is_wait and is_fence(op.next_op, "after") and any(map(is_proxy_fence, op.parent.ops))


def copying_late(op):
    if isinstance(op, tensor_memory.CopyOp):
        block = op.parent
        product = next(each for each in block.ops if isinstance(each, tensor_memory.MmaOp))
        block.insert_op_after(block.detach_op(op), product)


def with_one_slot_of_columns(op):
    """Shared memory keeps all its slots, so a copy may start while an earlier product reads those columns."""
    name = {tensor_memory.CopyOp: "places", tensor_memory.MmaOp: "scale_places"}.get(type(op))
    if name:
        places = getattr(op, name)
        op.operands[op.operands.index(places)] = Builder.before(op).apply("and", places, 7)


RACE = r"data race on `tensor memory"
OWN_SCALES = "mxfp8 onto ones"
FAULTS = {
    "no wait for the multiplier": ("i8", dropping(is_wait_for_sums), "deadlock"),
    "no wait for a warp's own product": (OWN_SCALES, dropping(is_wait_for_sums), RACE),
    "no fence after a wait": ("i8", dropping(precedes_a_load), RACE),
    "no fence before an arrival": ("i8", dropping(lambda op: is_fence(op, "before")), RACE),
    "no barrier after stores": ("onto ones", dropping(is_barrier_before_products), RACE),
    "an arrival for a commit": ("i8", releasing_at_once, "data race"),
    "columns in use twice": (OWN_SCALES, sharing_columns, RACE),
    "no dealloc": ("i8", dropping(lambda op: isinstance(op, tensor_memory.FreeOp)), "exits with its"),
    "another warp's lanes": ("i8", flipping("offsets", 32 << 16, tensor_memory.LoadOp), "another warp"),
    "the descriptor of wgmma": ("i8", flipping("b", 1 << 46), "no descriptor of shared memory"),
    "another swizzle": ("i8", flipping("b", 3 << 62), "elements differ"),
    "sums of the wrong type": ("i8", with_instructions(lambda bits: bits ^ 0x30), "describes no instruction"),
    "too many columns": ("i8", with_instructions(lambda bits: bits + (8 << 17)), RACE),
    "unsigned operands": ("i8", with_instructions(lambda bits: bits ^ 1 << 7), "elements differ"),
    "another run's scales": (OWN_SCALES, with_instructions(lambda bits: bits ^ 1 << 29), "elements differ"),
    "no proxy fence before a copy": ("mxfp8", dropping(is_proxy_fence), "no proxy fence lies between"),
    "no wait for a slot of scales": ("mxfp8", dropping(is_wait_for_a_free_slot), "deadlock"),
    "a copy after its product": ("mxfp8", copying_late, RACE),
    "a copy over scales in use": ("mxfp8", with_one_slot_of_columns, RACE),
    "a copy of other rows": ("mxfp8", flipping("sources", 8 << 32, tensor_memory.CopyOp), "elements differ"),
}  # fmt: skip


def go_round_the_scales(trial, monkeypatch):
    if trial == "mxfp8":
        monkeypatch.setattr(product_trials, "DEPTH", 128 * (SCALE_SLOTS + 1))


def outcome(trial):
    try:
        return "elements differ" if product_trials.wrong_elements(trial) else "right"
    except SimulationError as error:
        return str(error)


@pytest.mark.parametrize("trial", sorted({trial for trial, _, _ in FAULTS.values()}))
def test_unspoilt_kernels_are_right(trial, monkeypatch):
    go_round_the_scales(trial, monkeypatch)
    assert outcome(trial) == "right"


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(fault, monkeypatch):
    trial, damage, message = FAULTS[fault]
    go_round_the_scales(trial, monkeypatch)
    monkeypatch.setattr(pipeline, "TILE_LOWERING", (*pipeline.TILE_LOWERING, Sabotage(damage)))
    kernel, arguments = product_trials.TRIALS[trial]()
    afresh = type(kernel)(kernel.definition)  # A kernel keeps what it has compiled.
    monkeypatch.setitem(product_trials.TRIALS, trial, lambda: (afresh, deepcopy(arguments)))
    assert re.search(message, found := outcome(trial)), found


def test_products_of_two_kinds_do_not_follow_each_other_by_themselves(monkeypatch):
    def two_kinds(c: Partition[f32, 64, 64], a: Tensor[f16, 64, 32]):
        rows = a.load_tile((0, 0), (64, 32))
        narrow = rows.astype(f8e4m3)
        c.store(tile.mma(narrow, narrow.T, rows @ rows.T))

    def run():
        tile.kernel(tile=(64, 64))(two_kinds)(
            c := np.zeros((64, 64), np.float32), np.ones((64, 32), np.float16)
        ).sync()
        return c

    assert (run() == 64).all()
    monkeypatch.setattr(place_waits, "may_follow", lambda op, earlier: True)
    with pytest.raises(SimulationError, match=RACE):
        run()
