"""Holds sm_100a against Triton 3.6, which compiles for it with no GPU. `sim` and the emitter could share a
misreading of the PTX ISA, but not with Triton too. These tests run only where Triton is installed."""

import re
from itertools import groupby
from unittest import mock

import numpy as np
import pytest
from ptx_steps import between, constant_part, holds, products, steps_of

import tilecc as tc
from tilecc import Const, Partition, Tensor, f8e8m0, f16, f32, tile
from tilecc.cli import product_trials
from tilecc.compiler.analysis.mma_layouts import Product
from tilecc.compiler.analysis.tensor_layouts import operand_cells, scale_cells, sum_cells
from tilecc.compiler.dialects.layout import combinations
from tilecc.compiler.interpreter.sim import tensor_products

triton = pytest.importorskip("triton", "3.6")
tl = pytest.importorskip("triton.language")
blackwell = pytest.importorskip("triton.experimental.gluon.language.nvidia.blackwell")
S, T, M, N, K, G = tc.symbols("S T M N K G")


@triton.jit
def theirs(
    c, a, b, scales, SHAPE: tl.constexpr, STEPS: tl.constexpr, FORMAT: tl.constexpr, RUNS: tl.constexpr
):
    m, n, k = tl.arange(0, SHAPE[0])[:, None], tl.arange(0, SHAPE[1])[None, :], tl.arange(0, SHAPE[2])
    x, y = (
        tl.load(a + m * STEPS[0] + k[None, :] * STEPS[1]),
        tl.load(b + k[:, None] * STEPS[2] + n * STEPS[3]),
    )
    if FORMAT is None:
        z = tl.dot(x, y)
    else:
        runs = tl.arange(0, RUNS)[None, :]
        across, down = tl.load(scales + m * RUNS + runs), tl.load(scales + tl.trans(n) * RUNS + runs)
        z = tl.dot_scaled(x, across, FORMAT, y, down, FORMAT)
    tl.store(c + m * SHAPE[1] + n, z)


def ours(
    c: Partition[S, M, N], a: Tensor[T, M, K], b: Tensor[T, K, N], scales: Tensor[f8e8m0, int, G], form: Const
):
    (rows, columns), (depth, kind, runs) = c.tile_shape, form
    x, y = a.load_tile((0, 0), (rows, depth)), b.load_tile((0, 0), (depth, columns))
    across = scales.load_tile((0, 0), (rows, runs)) if runs else None
    down = scales.load_tile((0, 0), (columns, runs)).T if runs else None
    c.store(tile.mma(x, y, precision="tf32", scale_a=across, scale_b=down, kind_a=kind, kind_b=kind))


TRITON_TYPES = {"f16": "fp16", "f32": "fp32", "f8e4m3": "fp8e4nv", "f8e5m2": "fp8e5"}
# Triton has no `tcgen05` for integers. cuTile is their witness.
CASES = {
    "f16": (tc.f16, (128, 128, 64), "KK", None),
    "bf16 with b by rows": (tc.bf16, (128, 256, 64), "KN", None),
    "bf16 with a by columns": (tc.bf16, (128, 64, 32), "MK", None),
    "64 rows, both the other way": (tc.f16, (64, 32, 64), "MN", None),
    "rows of 32 bytes": (tc.f16, (64, 16, 16), "KK", None),
    "rows of two lines": (tc.f16, (128, 64, 128), "KK", None),
    "tf32": (f32, (128, 64, 32), "KK", None),
    "e4m3": (tc.f8e4m3, (128, 128, 128), "KK", None),
    "e5m2": (tc.f8e5m2, (64, 64, 64), "KK", None),
    "mxfp8": (tc.f8e4m3, (128, 128, 128), "KK", "e4m3"),
    "mxfp8 in e5m2": (tc.f8e5m2, (128, 256, 128), "KK", "e5m2"),
    "mxfp4": (tc.u8, (128, 128, 128), "KK", "e2m1"),
    "fp4 in 16s": (tc.u8, (128, 128, 128), "KK", "e2m1"),
}
IS_E8M0 = 1 << 23
"""Triton has runs of 16 only with E4M3 scales, for which this bit of the descriptor is clear."""


@pytest.fixture(autouse=True)
def on_blackwell(monkeypatch):
    for name, value in {"DEVICE": "sim", "ARCH": "sm_100a", "CACHE_MB": "0"}.items():
        monkeypatch.setenv(f"TILECC_{name}", value)


def their_ptx(kernel, types, constants):
    aligned = {(at,): [["tt.divisibility", 16]] for at, kind in enumerate(types.values()) if "*" in kind}
    source = triton.compiler.ASTSource(
        kernel, types | dict.fromkeys(constants, "constexpr"), constants, aligned
    )
    return triton.compile(source, triton.backends.compiler.GPUTarget("cuda", 100, 32)).asm["ptx"]


def described(launch):
    """The descriptors of shared memory that `sim` is given, in order: by products, and by copies."""
    with mock.patch.object(tensor_products, "_shared_matrix", wraps=tensor_products._shared_matrix) as reads:
        launch().sync()
    return [
        [call.args[-1] for call in reads.call_args_list if bool(call.kwargs) == is_copy] for is_copy in (0, 1)
    ]


def compiled(case, compilations):
    """Both sides' PTX, and the descriptors of shared memory that ours computes, in the order of their use."""
    dtype, (rows, columns, depth), majors, form = CASES[case]
    a = np.zeros((rows, depth), dtype.numpy, order="C" if majors[0] == "K" else "F")
    b = np.zeros((depth, columns), dtype.numpy, order="F" if majors[1] == "K" else "C")
    runs = {None: 0, "e2m1": depth // 16}.get(form, depth // 32) << (case == "fp4 in 16s")
    steps = tuple(step // dtype.itemsize for step in a.strides + b.strides)
    constants = {"SHAPE": (rows, columns, depth), "STEPS": steps, "FORMAT": form, "RUNS": runs}
    given = TRITON_TYPES.get(dtype.name, dtype.name)
    types = {
        "c": "*fp32",
        "a": f"*{given}",
        "b": f"*{given}",
        "scales": "*fp8e4nv" if case == "fp4 in 16s" else "*u8",
    }
    witness = their_ptx(theirs, types, constants)

    form = depth, tc.f4e2m1 if form == "e2m1" else None, runs
    kernel, c = (
        tile.kernel(tile=(rows, columns), warps=max(columns // 32, 4))(ours),
        np.zeros((rows, columns), np.float32),
    )
    descriptors, _ = described(lambda: kernel(c, a, b, np.ones((256, 32), f8e8m0.numpy), form))
    return compilations[-1].ptx, descriptors, witness


def from_the_first(descriptors):
    return [each - (descriptors[0] & 0x3FFF) for each in descriptors]


@pytest.mark.parametrize("case", CASES)
def test_descriptors_and_their_order_are_tritons(case, compilations):
    ptx, descriptors, witness = compiled(case, compilations)
    added = IS_E8M0 * (case == "fp4 in 16s")
    expected = [(opcode, constant_part(witness, bits) + added) for opcode, _, _, bits in products(witness)]
    assert [(opcode, int(bits, 0)) for opcode, _, _, bits in products(ptx)] == expected != []
    for side in (0, 1):
        wanted = [constant_part(witness, operands[side + 1]) for operands in products(witness)]
        assert from_the_first(descriptors[side::2]) == from_the_first(wanted)


@triton.jit
def their_chain(c, a, b, CHAINS: tl.constexpr):
    places = tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128)[None, :]
    x, y = -tl.load(a + places), -tl.load(b + places)
    z = tl.dot(x, y, tl.full((128, 128), 1, tl.float32))
    tl.store(c + places, tl.dot(z.to(tl.float16), y) if CHAINS else z)


def our_chain(c: Partition[f32, M, N], a: Tensor[f16, M, K], b: Tensor[f16, K, N], chains: Const[bool]):
    x, y = -a.load_tile((0, 0), (128, 128)), -b.load_tile((0, 0), (128, 128))
    z = tile.mma(x, y, tile.full((128, 128), 1, f32))
    c.store(z.astype(f16) @ y if chains else z)


@triton.jit
def unswizzled(scales, row, k, RUNS: tl.constexpr):
    """Triton copies scales with `tcgen05.cp` only if they lie in memory as that instruction takes them."""
    stored = scales.load([0, row, k * (RUNS // 4), 0, 0]).reshape(1, RUNS // 4, 32, 4, 4)
    return stored.trans(0, 3, 2, 1, 4).reshape(128, RUNS)


@triton.jit
def their_loop(c, a, b, across, down, pieces, steps, FORMAT: tl.constexpr, RUNS: tl.constexpr):
    for i in range(tl.program_id(0), pieces, tl.num_programs(0)):
        z = tl.zeros((128, 128), tl.float32)
        for k in tl.range(steps, warp_specialize=True):
            x, y = a.load([i * 128, k * 128]), b.load([0, k * 128]).T
            if FORMAT is None:
                z = tl.dot(x, y, z)
            else:
                z = tl.dot_scaled(
                    x, unswizzled(across, i, k, RUNS), FORMAT, y, unswizzled(down, 0, k, RUNS), FORMAT, z
                )
        tl.store(c + (i * 128 + tl.arange(0, 128))[:, None] * 128 + tl.arange(0, 128)[None, :], z)


LOOPS = {"f8": ("fp8e4nv", None, 4), "mxfp8": ("fp8e4nv", "e4m3", 4), "mxfp4": ("u8", "e2m1", 8)}


def looping(trial, compilations):
    """As `compiled`, for kernels with several roles, and with the descriptors of copies."""
    numbers, form, runs = LOOPS[trial]
    operand, scales = f"tensordesc<{numbers}[128, 128]>", f"tensordesc<u8[1, 1, {runs // 4}, 2, 256]>"
    types = {"c": "*fp32", "a": operand, "b": operand, "across": scales, "down": scales}
    witness = their_ptx(their_loop, types | {"pieces": "i32", "steps": "i32"}, {"FORMAT": form, "RUNS": runs})
    kernel, arguments = product_trials.TRIALS[trial]()
    _, descriptors = described(lambda: type(kernel)(kernel.definition)(*arguments))
    return compilations[-1].ptx, descriptors, witness


def copies(ptx):
    """The qualifiers, which may come in any order, and the descriptor."""
    found = re.findall(r"tcgen05\.cp\.(\S+) \[.*?\], (%\w+);", ptx)
    return [(set(qualifiers.split(".")), descriptor) for qualifiers, descriptor in found]


@pytest.mark.parametrize("trial", ["mxfp8", "mxfp4"])
def test_scales_are_copied_as_tritons_are(trial, compilations):
    """Triton also fills in a base offset, which the ISA gives a meaning only with a swizzle."""
    ptx, descriptors, witness = looping(trial, compilations)
    count = LOOPS[trial][-1] // 4  # For each operand, in a step.
    assert [each for each, _ in copies(ptx)] == [each for each, _ in copies(witness)[: 2 * count]]
    wanted = [constant_part(witness, each) & ~(7 << 49) for _, each in copies(witness)[:count]]
    assert (
        from_the_first(descriptors[:count])
        == from_the_first(descriptors[count:][:count])
        == from_the_first(wanted)
    )


def test_a_copy_puts_each_scale_where_tritons_does():
    """`unswizzled` tells which byte of Triton's shared memory is which scale."""
    rows, runs = 128, 8
    their_order = np.arange(rows * runs).reshape(4, 32, runs // 4, 4).transpose(2, 1, 0, 3)
    cells = scale_cells((rows, runs), 4)
    held = np.add.outer(combinations(cells.layout.lanes), combinations(cells.in_columns))
    assert (held.reshape(32, -1, 16).swapaxes(0, 1).ravel() == their_order.ravel()).all()


MEETINGS = "barrier", "warp"
FRAME = [("alloc", "read", ()), ("ld", "dealloc", ())]
OWN = [
    *FRAME,
    ("st", "mma", ("proxy",)),  # That fence is for the operands, and is held below.
    ("mma", "ld", MEETINGS),  # Triton's threads meet so that one can invalidate the mbarrier. Ours lasts.
]
# Triton's threads meet before their proxy fence too. Each of ours fences its own writes.
STAGED = [*OWN, ("write", "mma", ("wait_st", "barrier")), ("proxy", "mma", ("wait_st",))]
ROLES = [
    *FRAME,
    # Within a role, Triton's threads meet. Ours has one thread, or elects one.
    ("read|tma", "tma", MEETINGS),
    ("tma", "mma", MEETINGS),
    ("mma", "wait", MEETINGS),
    ("init", "wait", ()),
    ("st", "ld", ()),
    ("ld", "arrive", ()),
]
HANDOVERS = {"plain": STAGED, "chained": [*STAGED, ("ld", "st", ())], "scaled": OWN} | dict.fromkeys(
    LOOPS, ROLES
)
"""From one step to another, with any of Triton's steps between them that we do without."""


def both_sides(case, compilations):
    if case in LOOPS or case == "scaled":
        ptx, _, witness = looping(case, compilations) if case in LOOPS else compiled("mxfp4", compilations)
        return ptx, witness
    chains = case == "chained"
    ptx = tile.kernel(tile=(128, 128), warps=4)(our_chain).compile("sm_100a", chains=chains).ptx
    return ptx, their_ptx(their_chain, {"c": "*fp32", "a": "*fp16", "b": "*fp16"}, {"CHAINS": chains})


def in_common_terms(ptx):
    """Triton's whole block meets for one arrival, where each of our warps meets for its own."""
    return " ".join(steps_of(ptx)).replace("warp arrive", "barrier arrive").split()


@pytest.mark.parametrize("case", HANDOVERS)
def test_fences_and_waits_come_in_tritons_order(case, compilations):
    steps, witness = map(in_common_terms, both_sides(case, compilations))
    assert set(witness) <= set(steps)
    reserving, expected = (
        [step for step in each if "alloc" in step or step == "relinquish"] for each in (steps, witness)
    )
    assert reserving == expected == ["alloc", "relinquish", "dealloc"]
    for first, last, spared in HANDOVERS[case]:
        span = between(witness, first, last)[0]
        wanted = [step for step, _ in groupby(step for step in span if step not in spared)]
        assert wanted and holds(steps, first, last, wanted), (first, last, wanted, " ".join(steps))


def bases(layout, shape):
    return {name: [*map(list, each)] for name, each in layout.as_fields(shape).items()}


def their_bases(*arguments):
    layout = blackwell.get_tmem_reg_layout(*arguments)
    return {"registers": layout.reg_bases, "lanes": layout.lane_bases, "warps": layout.warp_bases}


@pytest.mark.parametrize("warps", [4, 8])
@pytest.mark.parametrize("rows", [64, 128])
def test_threads_hold_the_cells_that_tritons_do(rows, warps):
    shape = rows, 64
    product = Product(shape, 64, 2, "tcgen05", warps, by_rows=False, is_transposed=False)
    in_memory = blackwell.TensorMemoryLayout(shape, col_stride=1)
    cells = sum_cells(product)
    assert bases(cells.layout, shape) == their_bases(tl.float32, shape, in_memory, warps, cells.pattern)
    if warps == 4:  # More warps hold copies of an operand, where Triton's share it out.
        cells = operand_cells(product)
        assert bases(cells.layout, shape) == their_bases(tl.float16, shape, in_memory, warps, cells.pattern)
        expected = their_bases(tl.uint8, (2 * rows, 8), blackwell.TensorMemoryScalesLayout(), warps)
        assert bases(scale_cells((2 * rows, 8), warps).layout, (2 * rows, 8)) == expected
