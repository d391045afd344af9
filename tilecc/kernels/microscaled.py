"""Products with weights in OCP's MXFP4: two E2M1 numbers in a byte, and an E8M0 scale for each 32."""

from typing import Any

import tilecc as tc
from tilecc import Const, Partition, Tensor, bf16, f8e8m0, f32, i32, tile, u8
from tilecc.kernels.arguments import batches, expect, result
from tilecc.kernels.dispatch import torch_operator
from tilecc.kernels.gemm_plans import FEW_ROWS
from tilecc.kernels.quantized import multiply_in_splits, plan_unpacking

S, T, U, P, M, N, K, G, W = tc.symbols("S T U P M N K G W")
RUN = 32
QUAD_RUN = 4 * RUN
LARGEST_EXPONENT = 2
"""Of an E2M1 number."""


@tile.kernel(tile={"packed": (4, 256), "scales": (4, 512 // RUN)})
def quantize_runs(packed: Partition[u8, N, W], scales: Partition[f8e8m0, N, G], w: Tensor[T, N, K]) -> None:
    rows, runs = scales.tile_shape
    values = w.load_tile(packed.index, (rows, runs * RUN)).astype(f32).reshape(rows, runs, RUN)
    exponents = tile.max(tc.bitcast(values, i32) >> 23 & 255, axis=2)
    codes = tc.maximum(exponents - LARGEST_EXPONENT, 0)
    scales.store(tc.bitcast(tc.where(exponents == 255, 255, codes).astype(u8), f8e8m0))
    inverses = tc.bitcast(254 - codes << 23, f32)
    packed.store(tile.pack((values * inverses[:, :, None]).reshape(rows, -1), tc.f4e2m1))


@torch_operator
def quantize_mxfp4(w: Any) -> Any:
    """The packed weights and the scales for `matmul_mxfp4`, from `w` of shape (outputs, inputs).

    As OCP has it, a scale is the power of two that brings its run's largest size to between 4 and 8. A run
    with an infinity or a NaN gets the scale NaN.
    """
    expect(w.ndim == 2 and w.dtype.is_float, "`w` holds floats, of shape (outputs, inputs)")
    expect(w.shape[1] % RUN == 0, f"MXFP4 takes the inputs in runs of {RUN}, and `w` has {w.shape[1]}")
    packed = tc.empty_like(w, (len(w), w.shape[1] // 2), u8)
    scales = tc.empty_like(w, (len(w), w.shape[1] // RUN), f8e8m0)
    quantize_runs(packed, scales, w)
    return packed, scales


@tile.kernel
def multiply_mxfp4(
    out: Partition[S, P, M, N],
    a: Tensor[T, M, K],
    packed: Tensor[u8, N, W],
    scales: Tensor[U, N, G],
    steps: int,
    BK: Const[int],
) -> None:
    """Each of the P slabs takes so many steps of k."""
    (split, i, j), (_, BM, BN) = out.index, out.tile_shape
    sums = tile.zeros((BM, BN), f32)
    for step in range(steps):
        k = split * steps + step
        codes, factors = packed.load_tile((j, k), (BN, BK // 2)), scales.load_tile((j, k), (BN, BK // RUN))
        rows = a.load_tile((i, k), (BM, BK))
        sums = tile.mma(rows, codes.T, sums, scale_b=tc.bitcast(factors, f8e8m0).T, kind_b=tc.f4e2m1)
    out.store(sums.astype(out.dtype))


def _as_threads_take_it(t: Any) -> Any:
    """Tensor cores give each of four threads two neighbours in every eight. In this order of k, those lie
    half a word apart, and all that one thread takes share a scale."""
    return t.reshape(t.shape[0], -1, 4, 4, 2, 4).permute(0, 1, 3, 5, 2, 4).reshape(t.shape)


@tile.kernel(tile=(8, 512))
def reorder_rows(out: Partition[T, M, N], a: Tensor[T, M, K]) -> None:
    out.store(_as_threads_take_it(a.load_tile(out.index, out.tile_shape)))


@tile.kernel(stages=3)
def multiply_few_rows(
    out: Partition[S, P, M, N],
    reordered: Tensor[bf16, M, K],
    packed: Tensor[u8, N, W],
    scales: Tensor[U, N, G],
    steps: int,
    BK: Const[int],
) -> None:
    """Unpacking sets the pace here, and repays a copy of the rows in the order that suits it."""
    (split, i, j), (_, BM, BN), runs = out.index, out.tile_shape, BK // RUN
    sums = tile.zeros((BM, BN), f32)
    for step in range(steps):
        k = split * steps + step
        both = scales.load_tile((j, k // 2), (BN, 2 * runs))  # A copy engine takes no less than 16 bytes.
        factors = tc.bitcast(tc.where(k % 2 == 0, both[:, :runs], both[:, runs:]), f8e8m0).astype(bf16)
        numbers = tile.unpack(packed.load_tile((j, k), (BN, BK // 2)), tc.f4e2m1, bf16)
        weights = (numbers.reshape(BN, runs, RUN) * factors[:, :, None]).reshape(BN, BK)
        sums = tile.mma(reordered.load_tile((i, k), (BM, BK)), _as_threads_take_it(weights).T, sums)
    out.store(sums.astype(out.dtype))


@torch_operator
def matmul_mxfp4(a: Any, packed: Any, scales: Any, out: Any = None) -> Any:
    """`a @ w.T`, where `packed` holds the numbers of `w`, low bits first, and `scales` one for each 32.

    Their shapes are (outputs, inputs / 2) and (outputs, inputs / 32). The scales may be given as bytes.
    """
    expect(
        a.ndim and a.dtype in (tc.f16, tc.bf16),
        f"`a` holds rows of f16 or bf16, not {a.dtype} of shape {a.shape}",
    )
    depth = a.shape[-1]
    expect(depth % RUN == 0, f"MXFP4 takes the inputs in runs of {RUN}, and `a` has {depth}")
    expect(
        packed.dtype is u8 and packed.shape[1:] == (depth // 2,),
        f"`packed` holds u8 of shape (outputs, {depth // 2}), not {packed.dtype} of shape {packed.shape}",
    )
    shape = len(packed), depth // RUN
    expect(
        scales.dtype in (f8e8m0, u8) and scales.shape == shape,
        f"`scales` holds f8e8m0 or u8 of shape {shape}, not {scales.dtype} of shape {scales.shape}",
    )
    out = result(out, a, (*a.shape[:-1], len(packed)), a.dtype)
    for c, rows in batches(1, tc.asarray(out), a):
        if len(rows) > FEW_ROWS or a.dtype is not bf16:
            multiply_in_splits(multiply_mxfp4, plan_unpacking(c, depth), c, rows, packed, scales)
            continue
        reordered = tc.asarray(tc.empty_like(a, (len(rows), tc.cdiv(depth, QUAD_RUN) * QUAD_RUN)))
        reorder_rows(reordered, rows)
        multiply_in_splits(multiply_few_rows, plan_unpacking(c, depth, 3), c, reordered, packed, scales)
    return out
