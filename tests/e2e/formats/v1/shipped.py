"""The source of bundle.tcb, built for sm_80 and sm_90a. It has every op of the source IR but inline PTX."""

import tilecc as tc
from tilecc import Atomic, Const, DisjointSlice, Partition, Tensor, bf16, f32, i32, i64, simt, tile

M, N, K = tc.symbols("M N K")


@tile.kernel(tile=(64, 64))
def matmul(c: Partition[f32, M, N], a: Tensor[bf16, M, K], b: Tensor[bf16, K, N], BK: Const[int] = 64):
    i, j = c.index
    acc = tile.zeros((64, 64), f32)
    for k in range(tc.cdiv(a.shape[1], BK)):
        acc = tile.mma(a.load_tile((i, k), (64, BK)), b.load_tile((k, j), (BK, 64)), acc)
    c.store(acc)


def double(value):
    return 2 * value


@tile.kernel(tile=(1, None))
def rows(
    z: Partition[f32, M, 8],
    x: Tensor[f32, M, 8],
    bias: Tensor[f32, 8] | None = None,
    *,
    by: float = 0.5,
    FINISH: Const = double,
):
    t = tile.sort(x.load_like(z), 1)
    t = tile.cat([t[:, 4:], t[:, :4]], 1).reshape(2, 4).T.reshape(1, 8)
    t = tile.cumsum(t, 1) - tile.max(t, 1, keepdims=True) * by
    if bias is not None:
        t += bias.gather(7 - tile.arange(8))[None, :]
    z.store(FINISH(t))


def look_up(table, keys, i, offset):
    if i >= len(keys):
        return 0
    if keys[i] < 0:
        for _ in range(offset):
            return 0
    return table[keys[i] + offset]


@simt.kernel(block="BLOCK")
def tally(
    sums: DisjointSlice[i64, int],
    total: Atomic[i32, 1],
    table: Tensor[i32, int],
    keys: Tensor[i32, N],
    offset: int = 0,
    BLOCK: Const[int] = 32,
):
    tc.require(0 <= offset < 100 and len(keys) % BLOCK == 0)
    t, i = simt.thread_idx.x, simt.index()
    found = simt.shared(BLOCK, i32)
    found[t] = look_up(table, keys, i, offset)
    simt.barrier()
    value, halvings = found[BLOCK - 1 - t], 0
    while True:
        if value >> halvings == 0:
            break
        halvings += 1
    for turn in range(offset):
        if turn % 2:
            continue
        halvings += 1
    total.add(0, i32(halvings))
    simt.warp_barrier()
    tc.fence()
    odd = tc.popcount(simt.ballot(tc.bitcast(value, tc.u32) % 2 == 1))
    result = simt.block_sum(simt.shuffle_xor(value, 1)) + i64(odd)
    if t > 0:
        return
    assert result >= 0, "a negative sum"
    with tc.unsafe("each block has its own element"):
        sums[simt.block_idx.x] = result
    if offset == 99:
        print("the sum is", result)
