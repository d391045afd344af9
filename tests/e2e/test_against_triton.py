"""Holds sm_100a against Triton 3.6, which compiles for it with no GPU. `sim` and the emitter could share a
misreading of the PTX ISA, but not with Triton too. These tests run only where Triton is installed."""

import re
from unittest import mock

import numpy as np
import pytest

import tilecc as tc
from tilecc import Const, Partition, Tensor, f8e8m0, f32, tile
from tilecc.compiler.analysis.mma_layouts import Product
from tilecc.compiler.analysis.tensor_layouts import operand_cells, scale_cells, sum_cells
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
# Triton takes `mma.sync` for integers, so they have no witness.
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
}


def compiled(case, monkeypatch, compilations):
    """Both sides' PTX, and the descriptors of shared memory that ours computes, in the order of their use."""
    dtype, (rows, columns, depth), majors, form = CASES[case]
    a = np.zeros((rows, depth), dtype.numpy, order="C" if majors[0] == "K" else "F")
    b = np.zeros((depth, columns), dtype.numpy, order="F" if majors[1] == "K" else "C")
    runs = {None: 0, "e2m1": depth // 16}.get(form, depth // 32)
    steps = tuple(step // dtype.itemsize for step in a.strides + b.strides)
    constants = {"SHAPE": (rows, columns, depth), "STEPS": steps, "FORMAT": form, "RUNS": runs}
    given = TRITON_TYPES.get(dtype.name, dtype.name)
    types = {"c": "*fp32", "a": f"*{given}", "b": f"*{given}", "scales": "*u8"}
    aligned = {(at,): [["tt.divisibility", 16]] for at in range(4)}
    source = triton.compiler.ASTSource(
        theirs, types | dict.fromkeys(constants, "constexpr"), constants, aligned
    )
    witness = triton.compile(source, triton.backends.compiler.GPUTarget("cuda", 100, 32)).asm["ptx"]

    for name, value in {"DEVICE": "sim", "ARCH": "sm_100a", "CACHE_MB": "0"}.items():
        monkeypatch.setenv(f"TILECC_{name}", value)
    form = depth, tc.f4e2m1 if form == "e2m1" else None, runs
    kernel, c = (
        tile.kernel(tile=(rows, columns), warps=max(columns // 32, 4))(ours),
        np.zeros((rows, columns), np.float32),
    )
    with mock.patch.object(tensor_products, "_shared_matrix", wraps=tensor_products._shared_matrix) as reads:
        kernel(c, a, b, np.ones((256, 16), f8e8m0.numpy), form).sync()
    return compilations[-1].ptx, [call.args[-1] for call in reads.call_args_list], witness


def constant_part(ptx, operand):
    """Of a register that is a constant, or an address joined to one."""
    if not operand.startswith("%"):
        return int(operand, 0)
    found = re.search(rf"(?:mov|or|add)\.[bsu]\d+\s+{operand}, (?:%\w+, )?(-?\d+);", ptx)
    return int(found[1]) % 2**64


def products(ptx):
    """The opcode, and the operands `a`, `b` and the instruction's descriptor."""
    return re.findall(r"(tcgen05\.mma\S+) \[.*?\], (\S+), (\S+), (\w+|%\w+),", ptx)


def from_the_first(descriptors):
    return [each - (descriptors[0] & 0x3FFF) for each in descriptors]


@pytest.mark.parametrize("case", CASES)
def test_descriptors_and_their_order_are_tritons(case, monkeypatch, compilations):
    ptx, descriptors, witness = compiled(case, monkeypatch, compilations)
    expected = [(opcode, constant_part(witness, bits)) for opcode, _, _, bits in products(witness)]
    assert [(opcode, int(bits, 0)) for opcode, _, _, bits in products(ptx)] == expected != []
    for side in (0, 1):
        wanted = [constant_part(witness, operands[side + 1]) for operands in products(witness)]
        assert from_the_first(descriptors[side::2]) == from_the_first(wanted)


STEP = re.compile(r"tcgen05\.(?:alloc|relinquish|st\b|wait::\w+|mma|commit|ld\b|dealloc)|try_wait|bar\.sync")
ORDER = (
    r"alloc (bar )*relinquish (bar )+(.* )?st wait::st (.* )?bar (try_wait )*"
    r"(mma )+commit (bar )*try_wait (bar )*(ld )+wait::ld (.* )?bar dealloc "
)


def test_stores_waits_and_barriers_come_in_tritons_order(monkeypatch, compilations):
    """Triton leaves out `tcgen05.fence`, which the ISA asks for on both sides of a barrier."""
    ptx, _, witness = compiled("mxfp4", monkeypatch, compilations)
    consumers = ptx[: ptx.index("tcgen05.dealloc") + 20]
    for text in (witness, consumers):
        steps = "".join(re.sub(r"tcgen05\.|\.sync", "", step) + " " for step in STEP.findall(text))
        assert re.fullmatch(ORDER, steps), steps
    assert "tcgen05.fence" not in witness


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
