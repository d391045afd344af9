"""Groups of lanes, clusters, the whole grid, and shared arrays that a launch sizes."""

import numpy as np
import pytest
from tile_functions import cases

import tilecc as tc
from tilecc import Atomic, Const, DisjointSlice, Tensor, cli, f32, i32, i64, simt, u32

T, M, N = tc.symbols("T M N")


@simt.kernel(block="threads")
def in_groups(
    out: DisjointSlice[i64, N, 11], x: Tensor[i32, N], by: int, width: Const[int], threads: Const[int]
):
    i = simt.index()
    if i // width % 3 == 1:
        return
    v = x[i]
    out[i, 0], out[i, 1] = simt.shuffle(v, by, width=width), simt.shuffle_xor(v, by, width=width)
    out[i, 2], out[i, 3] = simt.shuffle_up(v, by, width=width), simt.shuffle_down(v, by, width=width)
    out[i, 4], out[i, 5] = simt.ballot(v > 1, width=width), simt.match_any(v, width=width)
    out[i, 6], out[i, 7] = simt.any(v == 3, width=width), simt.all(v > 0, width=width)
    out[i, 8], out[i, 9] = simt.warp_sum(v, width=width), i64(simt.warp_max(f32(v), width=width))
    s = simt.shared(threads, i32)
    s[simt.thread_idx.x] = v
    simt.warp_barrier(width=width)
    out[i, 10] = s[simt.thread_idx.x ^ (width - 1)]


@pytest.mark.parametrize(("width", "threads"), cases([(4, 44), (16, 80)], [(2, 6), (8, 256), (32, 96)]))
def test_each_group_of_lanes_acts_alone(device, width, threads):
    x = np.random.default_rng(0).integers(0, 4, 2 * threads, np.int32)
    rows, lane, bits = x.reshape(-1, width), np.arange(width), 1 << np.arange(width)
    for by in (1, 3, 21):
        out = np.full((len(x), 11), -1)
        in_groups[2](out, x, by, width, threads).sync()
        partners = [np.full(width, by % width), lane ^ by, lane - by, lane + by]
        expected = [rows[:, np.where((each >= 0) & (each < width), each, lane)] for each in partners]
        expected += [((rows > 1) @ bits)[:, None], (rows[:, :, None] == rows[:, None]) @ bits]
        expected += [
            each[:, None] for each in ((rows == 3).any(1), (rows > 0).all(1), rows.sum(1), rows.max(1))
        ]
        wanted = np.stack(np.broadcast_arrays(*expected, rows[:, ::-1]), axis=2)
        wanted[1::3] = -1
        np.testing.assert_array_equal(out.reshape(wanted.shape), wanted)


@simt.kernel(block=96)
def reductions(out: DisjointSlice[T, N, 6], x: Tensor[T, N]):
    i, v = simt.index(), x[simt.index()]
    out[i, 0], out[i, 1], out[i, 2] = T(simt.warp_sum(v)), simt.warp_min(v), simt.warp_max(v)
    out[i, 3], out[i, 4], out[i, 5] = T(simt.block_sum(v)), simt.block_min(v), simt.block_max(v)


@pytest.mark.parametrize(("dtype",), cases([("i8",), ("u32",), ("i64",)], [("i32",), ("u16",), ("u64",)]))
def test_integers_are_reduced_by_the_hardware(device, dtype):
    dtype = getattr(tc, dtype)
    x = np.random.default_rng(0).integers(*dtype.limits, 192, dtype.numpy, endpoint=True)
    x[32:64] = x[32] >> dtype.bits // 2 << dtype.bits // 2 | x[32:64] & (1 << dtype.bits // 2) - 1
    out = np.empty((192, 6), dtype.numpy)
    reductions[2](out, x).sync()
    folds = [(fold, size) for size in (32, 96) for fold in (np.add, np.minimum, np.maximum)]
    expected = [fold.reduce(x.reshape(-1, size), 1, dtype.numpy).repeat(size) for fold, size in folds]
    np.testing.assert_array_equal(out.T, expected)
    if device == "cpu":
        ptx = reductions.compile(T=dtype).ptx
        assert "redux.sync" in ptx and "shfl" not in ptx


@simt.kernel(block=32)
def matching(out: DisjointSlice[u32, N], x: Tensor[T, N]):
    out[simt.index()] = simt.match_any(x[simt.index()])


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_floats_match_by_their_bits(device, dtype):
    x, out = np.tile(np.array([0.0, -0.0, np.nan, 1.0], dtype), 8), np.empty(32, np.uint32)
    matching[1](out, x).sync()
    np.testing.assert_array_equal(out, np.uint32(0x11111111) << np.arange(32, dtype=np.uint32) % 4)


@simt.kernel(block=64, cluster=2, domain="a")
def rotate_blocks(a: DisjointSlice[f32, N], rank: int):
    s, t, i = simt.shared(64, f32), simt.thread_idx.x, simt.index()
    s.of_block(rank - simt.cluster_rank)[t] = a[i] if i < len(a) else -1.0
    simt.cluster_barrier()
    if i >= len(a):
        return
    a[i] = s[t] + 1000 * s.of_block(0)[63 - t]


@pytest.mark.parametrize(("blocks",), cases([(3,)], [(2,), (8,)]))
def test_blocks_of_a_cluster_share_their_memory(device, blocks):
    """The domain ends in a cluster's first block, and the others return while it still reads theirs."""
    a = np.arange(64 * blocks + 5, dtype=np.float32)
    padded = np.concatenate([a, np.full(64 * blocks - 5, -1)]).reshape(2, blocks, 64)[:, ::-1]
    rotate_blocks.options(cluster=blocks)(a, blocks - 1).sync()
    np.testing.assert_array_equal(a, (padded + 1000 * padded[:, :1, ::-1]).ravel()[: len(a)])


@simt.kernel(block=32, cluster=2)
def signal(rank: int):
    simt.atomic(simt.shared(1, i32).of_block(rank)).store(0, 1)


def test_a_rank_outside_the_cluster_is_a_fault(device):
    signal[2](1).sync()
    with pytest.raises(tc.KernelError, match=r"index 2 .*\.of_block`"):
        signal[2](2).sync()


def test_a_grid_must_be_whole_clusters(device):
    with pytest.raises(tc.ContractError, match="whole clusters of 2"):
        rotate_blocks[3](np.zeros(192, np.float32), 1)


def test_a_cluster_needs_a_gpu_that_has_them():
    with pytest.raises(tc.CompileError, match="a cluster needs sm_90 or later, and the target is sm_89"):
        rotate_blocks.compile("sm_89")
    with pytest.raises(tc.CompileError, match="from 1 to 8 blocks"):
        rotate_blocks.options(cluster=16).compile()


@simt.kernel(block=(16, 2), grid_rank=2)
def pass_round(a: DisjointSlice[i32, N], total: DisjointSlice[i32, 1], steps: int):
    block = simt.block_idx.y * simt.grid_dim.x + simt.block_idx.x
    i = block * 32 + simt.lane_idx
    for _ in range(steps):
        following = a[i + 33 if i + 33 < len(a) else i + 33 - len(a)]
        simt.grid_barrier()
        a[i] = following + 1
        simt.grid_barrier()
    simt.grid_barrier()
    if tc.last_block() and simt.lane_idx == 0:
        total[0] += 1


def test_a_grid_barrier_orders_every_block(device):
    """Each launch passes an odd number of them, and shares its counters with the next."""
    grid = (
        2,
        pass_round.max_grid(np.zeros(1, np.int32), np.zeros(1, np.int32), 3) // 2 if device == "cuda" else 80,
    )
    a, total = np.arange(grid[1] * 64, dtype=np.int32), np.zeros(1, np.int32)
    for _ in range(3):
        pass_round[grid](a, total, 3).sync()
    np.testing.assert_array_equal(a, np.roll(np.arange(len(a)), -9 * 33) + 9)
    assert total == 3


def test_a_grid_that_cannot_be_resident_is_refused(device):
    a, total = np.zeros(64, np.int32), np.zeros(1, np.int32)
    most = pass_round.max_grid(a, total, 1)
    with pytest.raises(tc.ContractError, match=f"holds at most {most};"):
        pass_round[most + 1](a, total, 1)
    assert not a.any()


@simt.kernel(block=32, cluster=2)
def mirror(a: DisjointSlice[i32, M, N], spare: int):
    first, rows = simt.shared(spare, tc.u8), simt.shared((2, N + 1), i32)
    fixed, t = simt.shared(3, i32), simt.thread_idx.x
    for j in range(t, len(first), 32):
        first[j] = 1
    for j in range(t, N, 32):
        rows[1, j] = a[simt.block_idx.x, j]
    if t < 3:
        fixed[t] = 100
    simt.grid_barrier()
    for j in range(t, N, 32):
        other = rows.of_block(1 - simt.cluster_rank)
        a[simt.block_idx.x, j] = other[1, N - 1 - j] + fixed[2] + (first[spare - 1] if spare else 0)


def test_each_launch_sizes_its_shared_arrays(device):
    for length, spare in ((45, 7), (45, 0), (900, 60_000), (45, 7)):
        a = np.arange(4 * length, dtype=np.int32).reshape(4, length)
        expected = a[[1, 0, 3, 2], ::-1] + 100 + bool(spare)
        mirror[4](a, spare).sync()
        np.testing.assert_array_equal(a, expected)
    assert mirror.max_grid(a, 120_000) < mirror.max_grid(a, 60_000) < mirror.max_grid(a, 7)
    with pytest.raises(tc.ContractError, match=r"spare = 300000, `first` of `mirror` brings .* to 300,0"):
        mirror[4](a, 300_000)
    with pytest.raises(tc.ContractError, match="`first` of `mirror` has the size -1"):
        mirror[4](a, -1)
    with pytest.raises(tc.ContractError, match="must all run at once"):
        mirror[mirror.max_grid(a, 7)](a, 120_000)


@simt.kernel(block=32)
def through_addresses(out: DisjointSlice[i32, M, N], x: Tensor[i32, N], counts: Atomic[i32, 1]):
    s, t = simt.shared((2, 32), i32), simt.thread_idx.x
    with tc.unsafe("each thread has its own elements"):
        value = simt.ptx("ld.global.s32 $0, [$1];", simt.address(x[1:], t), returns=i32)
        simt.ptx("st.shared.s32 [$0], $1;", simt.address(s, (1, t)), value)
        simt.ptx("st.global.s32 [$0], $1;", simt.address(out[1], t), s[1, t] + 1)
        simt.ptx("red.global.add.s32 [$0], 1;", simt.address(counts))


def test_assembly_takes_addresses(device):
    out, x, counts = np.zeros((2, 40), np.int32), np.arange(40, dtype=np.int32), np.zeros(1, np.int32)
    if device != "cuda":
        assert "cvta" not in through_addresses.compile().ptx.partition("st.shared")[2]
        with pytest.raises(tc.KernelError, match="only on the `cuda` device"):
            through_addresses[1](out, x, counts).sync()
        return
    through_addresses[1](out, x, counts).sync()
    assert counts == 32 and out[1, :32].tolist() == list(range(2, 34)) and out.sum() == out[1, :32].sum()


def bundled(name, folder):
    command = ["build", f"{__file__}::{name}", "--arch", "sm_90a", "-o", str(path := folder / f"{name}.tcb")]
    cli.main(command, standalone_mode=False)
    return tc.load(path)[name]


def test_a_bundle_keeps_the_contract(device, tmp_path):
    kernel, a = bundled("mirror", tmp_path), np.arange(128, dtype=np.int32).reshape(2, 64)
    kernel[2](a, 0).sync()
    np.testing.assert_array_equal(a.ravel(), np.arange(127, -1, -1) + 100)
    with pytest.raises(tc.ContractError, match="must all run at once"):
        kernel[kernel.max_grid(a, 0) + 2](a, 0)
    floats = np.ones(64, np.float32)
    bundled("rotate_blocks", tmp_path)(floats, 1).sync()
    assert (floats == -1001).all()
