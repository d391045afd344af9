"""The overlap test, argument classes and the manifest's rules, on plain records."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilecc as tc
from tilecc.core.manifest import ArrayArgument, Manifest, Requirement, ScalarArgument, Slot, TensorMap
from tilecc.core.specialization import ArrayFacts
from tilecc.runtime.contract import Contract
from tilecc.runtime.devices import targets_for
from tilecc.runtime.facts import broken_fact, facts_of
from tilecc.runtime.overlap import overlaps, overlaps_itself
from tilecc.runtime.records import Layout
from tilecc.runtime.serialization import manifest_from_json, manifest_to_json

layouts = st.builds(
    lambda axes, dtype: Layout(tuple(n for n, _ in axes), tuple(step for _, step in axes), dtype),
    st.lists(st.tuples(st.integers(0, 4), st.integers(-40, 40)), max_size=3),
    st.sampled_from([tc.u8, tc.f16, tc.f32]),
)
seeded = settings(max_examples=400, derandomize=True, deadline=None)


def bytes_of(pointer, layout):
    starts = (np.dot(index, layout.steps) for index in itertools.product(*map(range, layout.shape)))
    return [pointer + int(start) + byte for start in starts for byte in range(layout.dtype.itemsize)]


@seeded
@given(layouts, layouts, st.integers(-40, 40))
def test_overlap_is_exact(first, second, distance):
    shared = set(bytes_of(4096, first)) & set(bytes_of(4096 + distance, second))
    assert overlaps(4096, first, 4096 + distance, second) == bool(shared)


@seeded
@given(layouts)
def test_self_overlap_is_exact(layout):
    touched = bytes_of(0, layout)
    assert overlaps_itself(layout) == (len(set(touched)) < len(touched))


@seeded
@given(layouts)
def test_an_array_meets_its_own_facts(layout):
    facts = facts_of(0, layout)
    assert broken_fact(facts, layout) is None
    assert facts.strides.count("unit") <= 1


@pytest.mark.parametrize(
    ("shape", "steps", "strides", "multiples"),
    [
        ((8, 12), (48, 4), ("aligned", "unit"), (1, 4)),
        ((8, 13), (52, 4), ("any", "unit"), (1, 1)),
        ((12, 8), (4, 48), ("unit", "aligned"), (4, 1)),
        ((1, 13), (52, 4), ("aligned", "unit"), (1, 1)),
        ((8, 1), (4, 4), ("unit", "aligned"), (4, 1)),
        ((1, 1), (4, 4), ("aligned", "unit"), (1, 1)),
        ((8, 4), (-16, 0), ("any", "aligned"), (1, 1)),
    ],
)
def test_stride_classes(shape, steps, strides, multiples):
    assert facts_of(32, Layout(shape, steps, tc.f32)) == ArrayFacts(tc.f32, strides, multiples, True)


ROWS = ArrayFacts(tc.f32, ("aligned", "unit"), (1, 4), aligned=True)
MANIFEST = Manifest(
    "k",
    "tile",
    (ArrayArgument("z", "partition", ROWS, ("M", None), (4, 64), (1,)), ScalarArgument("n", tc.i32)),
    grid_rank=2,
    block=(1, 1, 1),
    compact=True,
    requirements=(
        Requirement(
            ("apply", "ge", ("apply", "mul", *[("scalar", "n")] * 2), ("constant", 0, "i32")), "n*n >= 0", 3
        ),
        Requirement(
            ("apply", "lt", ("cast", "f64", ("grid", 0)), ("constant", float("inf"), "f64")), "finite", 4
        ),
    ),
    checks=(),
    slots=(Slot("scalar", "n", dtype=tc.i32), Slot("pointer", "z")),
    tensor_maps=(TensorMap("z", (1, 0), (32, 4), 128),),
)
GOOD = Layout.row_major((10, 60), tc.f32)


def test_a_manifest_survives_json():
    data = json.loads(json.dumps(manifest_to_json(MANIFEST), allow_nan=False))
    assert manifest_from_json(data) == MANIFEST
    for damaged in (data | {"version": 99}, data | {"extra": 1}, {}):
        with pytest.raises(ValueError, match="manifest"):
            manifest_from_json(damaged)


@pytest.mark.parametrize(
    ("layout", "grid", "pointer", "n", "message"),
    [
        (GOOD._replace(dtype=tc.i32), None, 0, 1, "dtype f32"),
        (Layout.row_major((10,), tc.f32), None, 0, 1, "rank 2"),
        (GOOD._replace(shape=(10, 58)), None, 0, 1, "multiple of 4"),
        (GOOD._replace(steps=(244, 4)), None, 0, 1, "multiple of 16 bytes along axis 0"),
        (GOOD._replace(steps=(480, 8)), None, 0, 1, "one element along axis 1"),
        (Layout.row_major((10, 68), tc.f32), None, 0, 1, "at most 64"),
        (Layout.row_major((2**26, 60), tc.f32), None, 0, 1, "compiled for arrays and grids of at most"),
        (Layout.row_major((2**31, 60), tc.f32), None, 0, 1, "TMA"),
        (Layout.row_major((2**39, 60), tc.f32), None, 0, 1, "spans more"),
        (GOOD, (4,), 0, 1, r"give the grid \(3, 1\)"),
        (GOOD, None, 4, 1, "16-byte boundary"),
        (GOOD, None, 0, 2**31, "does not fit i32"),
        (GOOD, None, 0, 1.5, "scalar of i32"),
        (GOOD, None, 0, 50_000, r"requires `n\*n >= 0` \(line 3\), but n = 50000"),
    ],
)
def test_each_assumption_is_enforced(layout, grid, pointer, n, message):
    assert Contract(MANIFEST, {"z": GOOD}, (3,)).admit((0,), (40_000,)) == {"n": 40_000}
    with pytest.raises(tc.ContractError, match=message):
        Contract(MANIFEST, {"z": layout}, grid).admit((pointer,), (n,))


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        (None, "needs a grid"),
        ((2, 1, 1), "at most 2"),
        ((1, 65536), "along y"),
        ((2**23, 1), "grids of at most"),
    ],
)
def test_simt_grids(grid, message):
    manifest = replace(MANIFEST, track="simt", arguments=(), requirements=(), block=(256, 1, 1))
    assert Contract(manifest, {}, (5,)).grid == (5, 1)
    with pytest.raises(tc.ContractError, match=message):
        Contract(manifest, {}, grid)


def test_a_gpu_gets_the_newest_target_that_it_can_run():
    best = {capability: targets_for(capability)[:1] for capability in (75, 87, 90, 95, 103, 121)}
    assert best == {75: [], 87: ["sm_86"], 90: ["sm_90a"], 95: ["sm_90"], 103: ["sm_100"], 121: ["sm_120"]}
