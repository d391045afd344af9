"""A quick run of the fuzzer, and proof that it notices a compiler that has been broken on purpose."""

import re
from dataclasses import replace

import numpy as np
import pytest
from fuzz.campaign import WRITERS, fuzz
from fuzz.differential import WITH_GPU, WITHOUT_GPU, assemble, compare
from sabotage import Sabotage

from tilecc.compiler import pipeline
from tilecc.compiler.dialects import hardware, memory, simt, tc, tile
from tilecc.compiler.dialects.attributes import Int
from tilecc.compiler.dialects.builder import Builder
from tilecc.compiler.dialects.types import array_of
from tilecc.compiler.interpreter import SimulationError
from tilecc.compiler.passes import simplify
from tilecc.core.elementwise import FUNCTIONS

PROGRAMS = dict.fromkeys(WRITERS, 6) | {
    "graph": 3,
    "stores": 3,
    "runs": 3,
    "loops": 2,
    "shapes": 2,
    "views": 1,
    "threads": 1,
    "products": 1,
}


@pytest.mark.parametrize(
    "devices", [WITHOUT_GPU, pytest.param(WITH_GPU, marks=pytest.mark.gpu)], ids=["host", "gpu"]
)
@pytest.mark.parametrize("writer", [writer for writer in WRITERS if writer not in ("scales", "strips")])
def test_every_device_agrees_with_numpy(writer, devices):
    count = PROGRAMS[writer] if devices is WITH_GPU else -(-2 * PROGRAMS[writer] // 3)
    tally = fuzz(writer, count, 0, lambda program: compare(program, devices))
    assert all(tally[f"agreed on {device} {arch}"] >= 0.8 * count for device, arch in devices)


def test_loops_with_a_scaler_warp_agree_with_numpy():
    tally = fuzz("scales", 2, 4, lambda program: compare(program, [("sim", "sm_100a")]))
    assert tally["with a scaler warp on sim sm_100a"] == 2


@pytest.mark.parametrize(("device", "count"), [("sim", 3), pytest.param("cuda", 8, marks=pytest.mark.gpu)])
def test_products_in_strips_agree_with_numpy(device, count):
    tally = fuzz("strips", count, 0, lambda program: compare(program, [(device, "sm_90a")]))
    assert tally[f"in strips on {device} sm_90a"] >= 2


@pytest.mark.parametrize("writer", ["tile", "simt", "tile-floats"])
def test_programs_assemble(writer):
    assert fuzz(writer, 3, 1, lambda program: assemble(program, ["sm_90a"]))["assembled for sm_90a"] == 3


def drop_barrier(op):
    if is_barrier := isinstance(op, simt.BarrierOp):
        op.parent.erase_op(op)
    return is_barrier


def drop_swizzle(op):
    if is_swizzled := isinstance(op, hardware.TensorMapOp) and op.swizzle.data:
        op.swizzle = Int(0)
    return is_swizzled


def drop_edge_mask(op):
    if is_masked := isinstance(op, memory.ReadOp) and op.mask is not None and array_of(op.array).is_global:
        op.operands = [
            Builder.before(op).constant(True, value.type) if value is op.mask else value
            for value in op.operands
        ]
    return is_masked


def hunt(writer, pattern="", first_seed=0):
    """To save time, it compiles only the programs whose text matches, and may start near one that fails."""

    def check(program):
        return compare(program, [("sim", "sm_90a")]) if re.search(pattern, repr(program), re.DOTALL) else {}

    fuzz(writer, 3000 if pattern else 200, first_seed, check, shrinks=False)


@pytest.mark.parametrize(
    ("damage", "error", "message"),
    [
        (drop_barrier, SimulationError, "data race|may not be initialised"),
        (drop_swizzle, AssertionError, "Mismatched elements"),
        (drop_edge_mask, SimulationError, "out of bounds"),
    ],
)
def test_a_planted_fault_is_caught(damage, error, message, monkeypatch):
    monkeypatch.setattr(pipeline, "TILE_LOWERING", (*pipeline.TILE_LOWERING, Sabotage(damage)))
    with pytest.raises(error, match=message):
        hunt("tile")


def test_a_failure_is_shrunk_to_what_causes_it():
    def refuse_sums(program):
        assert "_sum(" not in program.source
        return {}

    def culprit(shrinks):
        with pytest.raises(AssertionError) as caught:
            fuzz("simt-floats", 50, 0, refuse_sums, shrinks)
        return caught.value.__notes__[0]

    assert "_sum(" in culprit(True)
    assert len(culprit(True)) < len(culprit(False)) / 2


def test_merging_different_reductions_is_caught(monkeypatch):
    def ignoring_combiners(op, local, exact=simplify._computation):
        return (type(op), *op.operands, op.axis) if isinstance(op, tile.Combination) else exact(op, local)

    monkeypatch.setattr(simplify, "_computation", ignoring_combiners)
    with pytest.raises(AssertionError, match="Mismatched elements"):
        hunt("graph", r"tile\.max\((\w+, axis=\d).*tile\.min\(\1", 2350)


def fuse_own_product(op):
    """As LLVM once did in the first step of a butterfly."""
    if not isinstance(op, tc.ApplyOp) or op.function.name != "add" or not op.operand_dtype.is_float:
        return
    own, other = (value.owner for value in op.inputs)
    if isinstance(other, simt.ShuffleOp) and isinstance(own, tc.ApplyOp) and own.function.name == "mul":
        op.result.replace_all_uses_with(Builder.before(op).apply("fma", *own.inputs, other.result))


@pytest.mark.parametrize(("writer", "first_seed"), [("tile-floats", 245), ("simt-floats", 215)])
def test_a_sum_that_lanes_round_differently_is_caught(writer, first_seed, monkeypatch):
    *passes, last = pipeline.SIMT_LOWERING
    monkeypatch.setattr(pipeline, "SIMT_LOWERING", (*passes, Sabotage(fuse_own_product), last))
    with pytest.raises(
        (AssertionError, SimulationError), match=r"copies of one value differ|data race|diverge"
    ):
        hunt(writer, r"sum\(\(x\d+.*, inexact", first_seed)


def test_a_maximum_that_keeps_its_first_zero_is_caught(monkeypatch):
    def careless(a, b):
        return np.where((a >= b) | np.isnan(a), a, b)

    monkeypatch.setitem(FUNCTIONS, "max", replace(FUNCTIONS["max"], reference=careless))
    with pytest.raises(
        (AssertionError, SimulationError), match=r"Mismatched|copies of one value differ|data race"
    ):
        hunt("simt-floats", "_max", 45)
