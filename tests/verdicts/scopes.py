"""Barriers and collectives at each scope, and tiles among threads."""

import tilecc as tc
from tilecc import Atomic, DisjointSlice, Tensor, f32, i32, simt, tile

M, N = tc.symbols("M N")


@simt.kernel(block=64)
def groups_loop_for_their_own_rows(out: DisjointSlice[f32, N], counts: Tensor[i32, 8]):
    s, t, v = simt.shared(64, f32), simt.thread_idx.x, 1.0
    for _ in range(counts[t // 8]):
        s[t] = v
        simt.warp_barrier(width=8)
        v += s[t ^ 7]
        simt.warp_barrier(width=8)
    if simt.index() < N:
        out[simt.index()] = v


@simt.kernel(block=64)
def a_barrier_narrower_than_the_exchange():
    s, t = simt.shared(64, f32), simt.thread_idx.x
    s[t] = 1.0
    simt.warp_barrier(width=8)
    print(s[t ^ 8])  # error: E0301


@simt.kernel(block=64)
def a_narrow_sum_steers_a_wider_shuffle(x: Tensor[i32, 64]):
    if simt.warp_sum(x[simt.thread_idx.x], width=4) > 0:
        print(simt.shuffle(1, 0, width=8))  # error: E0502


@simt.kernel(block=64)
def a_wide_shuffle_of_what_narrow_groups_agree_on():
    simt.warp_barrier(width=4)
    if simt.shuffle_xor(simt.thread_idx.x // 4, 4, width=8) % 2:
        simt.warp_barrier(width=8)  # error: E0502


@simt.kernel(block=20)
def part_of_a_group():
    simt.warp_barrier(width=8)  # error: E0503


@simt.kernel(block=64)
def ranks_in_a_group(x: Tensor[i32, 64]):
    s, t = simt.shared(64, i32), simt.thread_idx.x
    votes = simt.ballot(x[t] > 0, width=8)
    if x[t] > 0:
        s[t // 8 * 8 + tc.popcount(votes & (1 << t % 8) - 1)] = 1


@simt.kernel(block=64)
def ranks_in_a_group_taken_for_the_warps(x: Tensor[i32, 64]):
    s, t = simt.shared(64, i32), simt.thread_idx.x
    votes = simt.ballot(x[t] > 0, width=8)
    if x[t] > 0:
        s[t // 32 * 32 + tc.popcount(votes & (1 << t % 32) - 1)] = 1  # error: E0301|E0302


@simt.kernel(block=32, cluster=4)
def whole_clusters_leave(a: DisjointSlice[f32, M, 4, 32]):
    cluster, rank, t = simt.block_idx.x // 4, simt.cluster_rank, simt.thread_idx.x
    if cluster >= M:
        return
    other = a[cluster, (rank + 1) % 4, t]
    simt.cluster_barrier()
    a[cluster, rank, t] = other


@simt.kernel(block=32, cluster=4)
def single_blocks_leave(n: int):
    if simt.block_idx.x >= n:
        return
    simt.cluster_barrier()  # error: E0506


@simt.kernel(block=32, cluster=2)
def a_cluster_barrier_does_not_order_the_grid(a: DisjointSlice[f32, N]):
    other = a[simt.index() + 32]
    simt.cluster_barrier()
    a[simt.index()] = other  # error: E0301


@simt.kernel(block=32, cluster=2)
def overwritten_while_a_peer_reads(steps: int):
    s, t, v = simt.shared(32, f32), simt.thread_idx.x, 0.0
    for _ in range(steps):
        s[t] = v  # error: E0301
        simt.cluster_barrier()
        v += s.of_block(1 - simt.cluster_rank)[t]
        simt.barrier()


@simt.kernel(block=32, cluster=2)
def each_block_steers_by_its_own_copy():
    s = simt.shared(32, i32)
    s.of_block(1 - simt.cluster_rank)[simt.thread_idx.x] = i32(simt.block_idx.x)
    simt.cluster_barrier()
    if s[0] % 2:
        simt.cluster_barrier()  # error: E0506


@simt.kernel(block=32, cluster=2)
def tickets_of_one_cluster(out: DisjointSlice[i32, N]):
    count = simt.shared(1, i32)
    if simt.thread_idx.x == 0:
        count[0] = 0
    simt.cluster_barrier()
    out[simt.atomic(count.of_block(0)).add(0, 1)] = 1  # error: E0301|E0302


@simt.kernel(block=32)
def the_grid_agrees_on_what_it_reads(left: DisjointSlice[i32, 1]):
    while left[0] > 0:
        simt.grid_barrier()
        if simt.index() == 0:
            left[0] -= 1
        simt.grid_barrier()


@simt.kernel(block=32)
def a_flag_changes_while_others_read_it(left: DisjointSlice[i32, 1]):
    while left[0] > 0:
        if simt.index() == 0:
            left[0] = 0  # error: E0301|E0302
        simt.grid_barrier()


@simt.kernel(block=32)
def a_grid_barrier_in_a_grid_stride_loop(n: int):
    for _ in range(simt.block_idx.x, n, simt.grid_dim.x):
        simt.grid_barrier()  # error: E0506


@simt.kernel(block=32)
def an_atomic_load_steers_the_grid(flag: Atomic[i32, 1]):
    if simt.block_max(flag.load(0)):
        simt.grid_barrier()  # error: E0506


@simt.kernel(block=32)
def sized_at_launch(x: Tensor[f32, N], more: int):
    s = simt.shared(N + more, f32)
    for i in range(simt.thread_idx.x, len(s), 32):
        s[i] = 0.0
    simt.barrier()
    for i in range(simt.thread_idx.x, N, 32):
        s[i] = x[i]  # checked


@simt.kernel(block=64)
def a_warp_barrier_does_not_order_a_tile():
    s = simt.shared(64, f32)
    s.store_tile((0,), tile.ones(64, f32))
    simt.warp_barrier()
    print(s[simt.thread_idx.x])  # error: E0301


@simt.kernel(block=64)
def one_thread_writes_what_a_tile_read():
    s = simt.shared(64, f32)
    total = tile.sum(s.load_tile((0,), (64,)))
    if simt.thread_idx.x == 0:
        s[0] = total  # error: E0301


@simt.kernel(block=64)
def tiles_keep_their_order_and_their_distance():
    s = simt.shared(128, f32)
    s.store_tile((0,), tile.ones(64, f32))
    s.store_at((3,), s.load_at((7,), (32,)))
    s[64 + simt.thread_idx.x] = 0.0


@simt.kernel(block=64)
def tiles_of_two_blocks_overlap(a: DisjointSlice[f32, N]):
    a.store_at((simt.block_idx.x * 63,), tile.ones(64, f32))  # error: E0301


@simt.kernel(block=64)
def one_warp_changes_a_tile(x: Tensor[f32, N]):
    ones, loaded = tile.ones(64, f32), x.load_tile((0,), (64,))
    while simt.warp_idx == 0:  # error: E0501
        ones = loaded
        break
    print(ones)


@simt.kernel(block=64)
def each_warp_names_its_own_tile(x: Tensor[f32, N]):
    print(x.load_tile((simt.warp_idx,), (64,)))  # error: E0505


@simt.kernel(block=64)
def a_combiner_takes_a_threads_value(x: Tensor[i32, 64]):
    own = x[simt.thread_idx.x]
    print(tile.reduce(x.load_tile((0,), (64,)), 0, lambda a, b: a + b + own))  # error: E0505


@simt.kernel(block=64)
def a_tiles_ticket_is_the_whole_blocks(out: DisjointSlice[i32, N], count: Atomic[i32, 1]):
    out[count.add(tile.zeros(1, i32), 1).item()] = 1  # error: E0301|E0302


@simt.kernel(block=48)
def tiles_in_part_of_a_warp():
    print(tile.ones(64, f32))  # error: E0503


@simt.kernel(block=64)
def assembly_may_write_what_steers(a: DisjointSlice[i32, 1]):
    with tc.unsafe("it is the test"):
        simt.ptx("st.global.s32 [$0], 1;", simt.address(a))
    if a[0]:
        simt.barrier()  # error: E0501


@simt.kernel(block=64)
def a_tile_of_each_warps_own_array(xs: tuple[(Tensor[i32, 32],) * 12]):
    print(xs[simt.warp_idx].load_tile((0,), (32,)))  # error: E0505


@simt.kernel(block=64)
def a_tile_of_each_blocks_own_array(xs: tuple[(Tensor[i32, 32],) * 12]):
    if tile.sum(xs[simt.block_idx.x % 12].load_tile((0,), (32,))) > 0:
        simt.barrier()


@simt.kernel(block=64)
def the_sum_of_a_tile_that_is_raced_on(n: int):
    s, total = simt.shared(32, i32), tile.zeros(32, i32)
    with tc.unsafe("any warp's number will do"):
        s[simt.lane_idx] = i32(simt.warp_idx)
    for _ in range(n):
        total += s.load_tile((0,), (32,))
    if tile.sum(i32(total > 0)) > 0:
        simt.barrier()  # error: E0501


@simt.kernel(block=64)
def the_greatest_of_a_tile_that_is_raced_on():
    s = simt.shared(32, f32)
    with tc.unsafe("any warp's number will do"):
        s[simt.lane_idx] = f32(simt.warp_idx)
    if tile.max(s.load_tile((0,), (32,)) * 2) > 0:
        simt.barrier()  # error: E0501


@simt.kernel(block=64)
def threads_agree_on_it_first():
    s = simt.shared(32, i32)
    with tc.unsafe("any warp's number will do"):
        s[simt.lane_idx] = i32(simt.warp_idx)
    if simt.block_max(tile.sum(s.load_tile((0,), (32,)))) > 0:
        simt.barrier()
