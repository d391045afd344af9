"""Products with 4-bit weights.

Each run of 64 inputs is packed into 8 words, in the order in which tensor cores hand them to threads. A
thread then reads whole words, and takes two neighbours out of one with a single mask.
"""

from typing import Any

import tilecc as tc
from tilecc import Const, Partition, Tensor, f32, i32, tile
from tilecc.kernels.arguments import batches, expect, result
from tilecc.kernels.dispatch import torch_operator
from tilecc.kernels.gemm import finish_splits
from tilecc.kernels.gemm_plans import FEW_ROWS, Plan, piece_height

S, T, U, V, P, M, N, K, G, W = tc.symbols("S T U V P M N K G W")
RUN, PER_WORD, MIDDLE = 64, 8, 8
LEAST_GROUP = 16
STARTING_DEPTH, SPLIT_DEPTH = 512, 900
"""What starting a piece costs, and adding up splits, in steps of k."""


def _unpacked(words: Any) -> Any:
    rows = words.shape[0]
    digits = tile.unpack(words, tc.u4, i32).reshape(rows, -1, 4, 2, 2, 4)
    return digits.permute(0, 1, 3, 5, 2, 4).reshape(rows, -1)


def _packed(codes: Any) -> Any:
    rows = codes.shape[0]
    digits = codes.reshape(rows, -1, 2, 4, 4, 2).permute(0, 1, 4, 2, 5, 3).reshape(rows, -1, PER_WORD)
    return tile.sum((digits & 15) << 4 * tile.arange(PER_WORD).astype(i32), axis=2)


@tile.kernel
def pack_weights(
    packed: Partition[i32, N, W], scales: Partition[T, N, G] | None, w: Tensor[T, N, K], group: Const[int]
) -> None:
    """Without `scales`, `w` holds the codes."""
    rows, words = packed.tile_shape
    values = w.load_tile(packed.index, (rows, words * PER_WORD))
    if scales is not None:
        groups = values.astype(f32).reshape(rows, -1, group)
        low, high = tile.min(groups, axis=2), tile.max(groups, axis=2)
        # There is one more code below zero than above, and the larger extreme gets it.
        scale = (tc.where(high > -low, high, low) / -MIDDLE).astype(scales.dtype)
        scales.store(scale)
        steps = tc.floor(groups / tc.where(scale == 0, 1.0, scale.astype(f32))[:, :, None] + 0.5)
        values = (tc.minimum(tc.maximum(steps, -MIDDLE), MIDDLE - 1) + MIDDLE).reshape(values.shape)
    else:
        assert (values >= 0) & (values <= 15), "a code lies outside 0 to 15"
    packed.store(_packed(values.astype(i32)))


def _pack(w: tc.Array, scales: Any, group: int) -> Any:
    packed = tc.empty_like(w, (len(w), tc.cdiv(w.shape[1], RUN) * RUN // PER_WORD), i32)
    span = max(group, 512)
    pack_weights.options(tile={"packed": (4, span // PER_WORD), "scales": (4, span // group)})(
        packed, scales, w, group
    )
    return packed


@torch_operator
def pack_4bit(codes: Any) -> Any:
    """The packed weights for `matmul_4bit`, from integers of 0 to 15 and of shape (outputs, inputs)."""
    expect(codes.ndim == 2 and codes.dtype.is_integer, "`codes` holds integers, of shape (outputs, inputs)")
    return _pack(codes, None, RUN)


def _expect_group(group: Any, depth: int) -> None:
    is_power = hasattr(group, "__index__") and group >= LEAST_GROUP and int(group).bit_count() == 1
    expect(
        is_power and depth % group == 0,
        f"a group is a power of two from {LEAST_GROUP} that divides the {depth} inputs, not {group}",
    )


@torch_operator
def quantize_4bit(w: Any, group: int = 128) -> Any:
    """The packed weights and the scales for `matmul_4bit`, nearest to `w` of shape (outputs, inputs)."""
    expect(w.ndim == 2 and w.dtype.is_float, "`w` holds floats, of shape (outputs, inputs)")
    _expect_group(group, w.shape[1])
    scales = tc.empty_like(w, (w.shape[1] // group, len(w)))
    return _pack(w, tc.asarray(scales).T, int(group)), scales


@tile.kernel
def multiply_4bit(
    out: Partition[S, P, M, N],
    a: Tensor[T, M, K],
    packed: Tensor[i32, N, W],
    scales: Tensor[U, G, N],
    zeros: Tensor[V, G, N] | None,
    group: Const[int],
    steps: int,
    BK: Const[int],
) -> None:
    """Each of the P slabs takes so many steps of k."""
    (split, i, j), (_, BM, BN), count = out.index, out.tile_shape, max(BK // group, 1)
    sums = tile.zeros((BM, BN), f32)
    for step in range(steps):
        k = split * steps + step
        codes, at = _unpacked(packed.load_tile((j, k), (BN, BK // PER_WORD))), (k * BK // group, j * BN)
        weights = (codes - (MIDDLE if zeros is None else 0)).astype(a.dtype).reshape(BN, count, -1)
        if zeros is not None:
            weights -= zeros.load_at(at, (count, BN)).T[:, :, None].astype(a.dtype)
        weights *= scales.load_at(at, (count, BN)).T[:, :, None].astype(a.dtype)
        sums = tile.mma(a.load_tile((i, k), (BM, BK)), weights.reshape(BN, BK).T, sums)
    out.store(sums.astype(out.dtype))


def plan_unpacking(c: tc.Array, depth: int, resident_blocks: int = 1) -> Plan:
    """Tall pieces share each weight's unpacking. With few rows it sets the pace, and wants many warps."""
    info, (rows, columns) = tc.device_info(c), (max(size, 1) for size in c.shape)
    height = piece_height(rows, 256 if info.has_wgmma else 128)
    plan = (
        Plan(height, 64, 256)
        if height <= FEW_ROWS
        else Plan(height, 128, 128 if info.has_wgmma else 64, warps=8)
    )
    pieces, start = tc.cdiv(rows, height) * tc.cdiv(columns, plan.columns), STARTING_DEPTH + 2 * height

    def cost(splits: int) -> float:
        waves = tc.cdiv(pieces * splits, info.multiprocessors * resident_blocks)
        return float(
            max(waves, 1.3) * (depth / splits + start) + (splits > 1) * (SPLIT_DEPTH + splits * height)
        )

    return plan._replace(splits=min(range(1, 9), key=cost))


def multiply_in_splits(kernel: Any, plan: Plan, c: tc.Array, a: tc.Array, *more: Any) -> None:
    """The kernel takes a slab of `c` for each split of k, these arguments, its steps and their depth."""
    parts = c[None] if plan.splits == 1 else tc.asarray(tc.empty_like(a, (plan.splits, *c.shape), f32))
    launch = kernel.options(tile=(1, plan.rows, plan.columns), warps=plan.warps)
    launch(parts, a, *more, tc.cdiv(a.shape[1], plan.depth * plan.splits), plan.depth)
    if plan.splits > 1:
        finish_splits(c[None], parts[:, None])


@torch_operator
def matmul_4bit(a: Any, packed: Any, scales: Any, zeros: Any = None, out: Any = None) -> Any:
    """`a @ w.T`, where `w[n, k]` is `(code - zeros[g, n]) * scales[g, n]`, computed in the dtype of `a`.

    `packed` comes from `pack_4bit` or `quantize_4bit`. Each `g` is a group of inputs: all of them, or a power
    of two from 16, as the shape of `scales` tells. Without `zeros`, the code 8 stands for zero.
    """
    expect(
        a.ndim and a.dtype in (tc.f16, tc.bf16),
        f"`a` holds rows of f16 or bf16, not {a.dtype} of shape {a.shape}",
    )
    depth = a.shape[-1]
    fits = (
        packed.ndim == 2 and packed.dtype is i32 and packed.shape[1] * PER_WORD == tc.cdiv(depth, RUN) * RUN
    )
    expect(fits, f"`packed` must be what `pack_4bit` or `quantize_4bit` gives for {depth} inputs")
    expect(scales.ndim == 2 and len(scales), "`scales` has shape (groups, outputs)")
    if len(scales) > 1:
        _expect_group(depth // len(scales) if depth % len(scales) == 0 else depth / len(scales), depth)
    group = depth // len(scales) if len(scales) > 1 else 1 << 40
    out = result(out, a, (*a.shape[:-1], len(packed)), a.dtype)
    for c, rows in batches(1, tc.asarray(out), a):
        multiply_in_splits(multiply_4bit, plan_unpacking(c, depth), c, rows, packed, scales, zeros, group)
    return out
