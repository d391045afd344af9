"""Holds sm_100a against cuTile, NVIDIA's own compiler, where Triton is no witness: for `tcgen05.fence`, for
integers and for E8M0 scales in runs of 16. These tests run only where `cuda-tile[tileiras]` is installed."""

import io

import pytest
from ptx_steps import between, constant_part, holds, products, steps_of

import tilecc as tc
from tilecc.cli import product_trials

ct = pytest.importorskip("cuda.tile")
compilation = pytest.importorskip("cuda.tile.compilation")
SATURATES = 1 << 3
"""cuTile's sums of integers do. Ours wrap, as on every other device."""


def fp4(packed):
    return ct.unpack_from_bytes(packed.reshape((-1,)), ct.float4_e2m1fn).reshape((128, 256))


@ct.kernel
def theirs(c, a, b, scales, RUNS: ct.Constant[int], START: ct.Constant[int]):
    z = ct.full((128, 128), START, c.dtype)
    for k in range(ct.num_tiles(a, 1, (128, 128))):
        x, y = ct.load(a, (0, k), (128, 128)), ct.load(b, (0, k), (128, 128))
        if RUNS:
            across, down = ct.load(scales, (0, k), (128, RUNS)), ct.load(scales, (1, k), (128, RUNS))
            z = ct.mma_scaled(fp4(x), across, fp4(y).transpose(), down.transpose(), z)
        else:
            z = ct.mma(x, y.transpose(), z)
    ct.store(c, (0, 0), z)


def their_ptx(sums, numbers, runs=0, start=1):
    """A cubin with line numbers holds its PTX, with a zero byte after each line."""
    dense = {"stride_constant": (None, 1), "stride_divisible_by": (16, 1), "stride_lower_bound_incl": 0}
    plain = {"index_dtype": ct.int32, "alias_groups": (), "may_alias_internally": False}
    arrays = [
        compilation.ArrayConstraint(dtype, 2, **dense, **plain, base_addr_divisible_by=16)
        for dtype in (sums, numbers, numbers, ct.float8_e8m0fnu)
    ]
    signature = compilation.KernelSignature(
        [*arrays, runs, start], compilation.CallingConvention.cutile_python_v1()
    )
    compilation.export_kernel(
        theirs, [signature], cubin := io.BytesIO(), gpu_code="sm_100", output_format="cubin"
    )
    text = cubin.getvalue().replace(b"\0", b"\n").decode("latin-1")
    return text.split(".version ")[1].rpartition("ret;")[0] + "ret;"


def our_ptx(dtype, runs=0):
    """Onto ones, which the kernel's own warps store."""
    if runs:
        kernel, bindings = product_trials._scaled, {"kind": tc.f4e2m1, "runs": runs}
    else:
        kernel, bindings = product_trials._product, {"S": tc.f32 if dtype.is_float else tc.i32}
    return kernel.options(tile=(128, 128)).compile("sm_100a", T=dtype, start=1, **bindings).ptx


def instructions(ptx):
    """The kind and the descriptor of each, in one step of k."""
    return [(opcode.split(".")[3], constant_part(ptx, bits)) for opcode, _, _, bits in products(ptx)[:4]]


@pytest.mark.parametrize(("dtype", "name"), [(tc.i8, "int8"), (tc.u8, "uint8")])
def test_integers_are_described_as_in_cutile(dtype, name):
    witness = instructions(their_ptx(ct.int32, getattr(ct, name)))
    assert instructions(our_ptx(dtype)) == [(kind, bits & ~SATURATES) for kind, bits in witness] != []


def test_runs_of_16_are_described_as_in_cutile():
    assert instructions(our_ptx(tc.u8, 16)) == instructions(their_ptx(ct.float32, ct.uint8, 16)) != []


@pytest.mark.parametrize(("access", "start"), [("st", 0), ("ld", 1)])
def test_fences_stand_round_a_barrier_as_in_cutile(access, start):
    """It has none beside an mbarrier. Which access its barrier follows depends on how the sums start."""
    steps, witness = steps_of(our_ptx(tc.f8e4m3)), steps_of(their_ptx(ct.float32, ct.float8_e4m3fn, 0, start))
    (wanted,) = between(witness, access, "after")
    assert "before" in wanted and holds(
        steps, access, "mma" if access == "st" else "dealloc", [*wanted, "after"]
    )
    assert between(steps, "alloc", "relinquish") == between(witness, "alloc", "relinquish")
