"""Loops of every kind run their loads ahead and overlap their products, and still compute the same."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilecc as tc
from tilecc import Const, DisjointSlice, Partition, Tensor, f16, f32, i8, i32, tile

M, N, K, P, W = tc.symbols("M N K P W")


@pytest.fixture(params=["sm_90a", "sm_80"])
def arch(request, device, monkeypatch):
    if device == "cpu":
        pytest.skip("the cpu device pipelines nothing")
    monkeypatch.setenv("TILECC_ARCH", request.param)
    return request.param


def integers(*shape, dtype=np.float16):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def launch(kernel, shape, *arguments, **constants):
    out = np.zeros(shape, np.float32)
    kernel(out, *arguments, **constants).sync()
    return out


def fetches_ahead(ptx):
    """By TMA, or by `cp.async` with a group of copies left in flight."""
    return "cp.async.bulk.tensor.2d.shared" in ptx or bool(re.search(r"cp\.async\.wait_group\s+[1-9]", ptx))


def narrow_loads(ptx):
    return re.findall(r"ld\.global\S*\.[bu]16", ptx)


@tile.kernel(tile=(16, 64))
def paged_sum(
    out: Partition[f32, M, 64], x: Tensor[f16, M, 32], pages: Tensor[f16, P, 64], table: Tensor[i32, W]
):
    acc, left = tile.zeros((16, 64), f32), x.load_tile((out.index[0], 0), (16, 32))
    for entry in range(W):
        acc = tile.mma(left, pages.load_tile((table[entry], 0), (32, 64)), acc)
    out.store(acc)


def test_a_product_of_few_rows_fetches_its_pages_ahead(arch):
    x, pages = integers(16, 32), integers(128, 64)
    for table in ([], [2], [3, 0, 2, 2, 1]):
        expected = x @ pages.reshape(4, 32, 64)[table].sum(0, np.float32)
        assert_array_equal(launch(paged_sum, (16, 64), x, pages, np.array(table, np.int32)), expected)
    ptx = paged_sum.compile(arch).ptx
    assert fetches_ahead(ptx)
    assert ("wgmma" in ptx) == (arch == "sm_90a")


@tile.kernel(tile=(16, 64))
def joined_pages(
    out: Partition[f32, M, 64], x: Tensor[f16, M, 32], pages: Tensor[f16, P, 64], table: Tensor[i32, W]
):
    acc, left = tile.zeros((16, 64), f32), x.load_tile((out.index[0], 0), (16, 32))
    for pair in range(W // 2):
        halves = tuple(pages.load_tile((table[2 * pair + half], 0), (16, 64)) for half in (0, 1))
        acc = tile.mma(left, tile.cat(halves, axis=0), acc)
    out.store(acc)


def test_joined_pages_are_fetched_ahead(arch):
    x, pages, table = integers(16, 32), integers(64, 64), np.array([3, 0, 2, 2, 1, 0], np.int32)
    expected = x @ pages.reshape(4, 16, 64)[table].reshape(3, 32, 64).sum(0, np.float32)
    assert_array_equal(launch(joined_pages, (16, 64), x, pages, table), expected)
    ptx = joined_pages.compile(arch).ptx
    assert fetches_ahead(ptx)
    assert not narrow_loads(ptx)


@tile.kernel(tile=(64, 64))
def gathered_rows(
    out: Partition[f32, M, 64], x: Tensor[f16, P, 128], w: Tensor[f16, 128, 64], ids: Tensor[i32, M]
):
    acc, rows = tile.zeros((64, 64), f32), ids.load_tile((out.index[0],), (64,))[:, None]
    for k in range(4):
        chosen = x.gather((rows, k * 32 + tile.arange(32)[None, :]), pad=0)
        acc = tile.mma(chosen, w.load_tile((k, 0), (32, 64)), acc)
    out.store(acc)


def test_gathered_rows_are_copied_ahead(arch):
    x, w, ids = integers(50, 128), integers(128, 64), np.arange(64, dtype=np.int32) * 7 % 53 - 1
    rows = np.where(((ids >= 0) & (ids < 50))[:, None], x[ids % 50], 0)
    assert_array_equal(launch(gathered_rows, (64, 64), x, w, ids), rows @ w.astype(np.float32))
    ptx = gathered_rows.compile(arch).ptx
    assert re.search(r"cp\.async\.wait_group\s+[1-9]", ptx)
    assert not narrow_loads(ptx)


@tile.kernel(tile=(64, 64))
def masked_prefix(out: Partition[f32, 64, 64], x: Tensor[f16, 64, 32], w: Tensor[f16, K, 64], length: int):
    acc, left = tile.zeros((64, 64), f32), x.load_tile((0, 0), (64, 32))
    for k in range(tc.cdiv(length, 32)):
        acc = tile.mma(
            left, w.load_tile((k, 0), (32, 64), mask=k * 32 + tile.arange(32)[:, None] < length), acc
        )
    out.store(acc)


def test_a_masked_operand_is_copied_ahead(arch):
    x, w = integers(64, 32), integers(160, 64)
    kept = np.where(np.arange(160)[:, None] < 109, w, 0).reshape(5, 32, 64)
    assert_array_equal(launch(masked_prefix, (64, 64), x, w, 109), x @ kept.sum(0, np.float32))
    assert re.search(r"cp\.async\.wait_group\s+[1-9]", masked_prefix.compile(arch).ptx)


@tile.kernel(tile=(16, 64))
def quantised(out: Partition[f32, M, 64], x: Tensor[f16, M, 256], w: Tensor[i8, 64, 256]):
    acc = tile.zeros((16, 64), f32)
    for k in range(4):
        weights = w.load_tile((0, k), (64, 64)).astype(f16) * 2
        acc = tile.mma(x.load_tile((out.index[0], k), (16, 64)), weights.T, acc)
    out.store(acc)


def test_a_decoded_operand_is_fetched_ahead(arch):
    x, w = integers(16, 256), integers(64, 256, dtype=np.int8)
    assert_array_equal(launch(quantised, (16, 64), x, w), x @ (2 * w.T.astype(np.float32)))
    ptx = quantised.compile(arch).ptx
    assert fetches_ahead(ptx)
    assert "ld.global" not in ptx


@tile.kernel(tile=(64, 64))
def in_tf32(out: Partition[f32, M, N], a: Tensor[f32, M, K], b: Tensor[f32, N, K]):
    (i, j), acc = out.index, tile.zeros((64, 64), f32)
    for k in range(tc.cdiv(K, 32)):
        acc = tile.mma(a.load_tile((i, k), (64, 32)), b.load_tile((j, k), (64, 32)).T, acc, precision="tf32")
    out.store(acc)


def test_tf32_operands_are_fetched_ahead_and_rounded(arch):
    a, b = integers(64, 96, dtype=np.float32), integers(60, 96, dtype=np.float32)
    # Just under each integer, which rounding restores and truncation would not.
    assert_array_equal(launch(in_tf32, (64, 60), a * np.float32(1 - 2**-14), b), a @ b.T)
    ptx = in_tf32.compile(arch).ptx
    assert fetches_ahead(ptx)
    assert ("wgmma" in ptx) == (arch == "sm_90a")


@tile.kernel(tile=(8, 1024))
def centred_rows(out: Partition[f32, M, 1024], x: Tensor[f32, M, 1024]):
    for row in range(8):
        values = x.load_tile((out.index[0] * 8 + row, 0), (1, 1024))
        out.store_tile((row, 0), values - tile.max(values))


@pytest.mark.parametrize("stages", [1, 4])
def test_stages_say_how_far_a_loop_with_no_product_runs_ahead(arch, stages):
    x, kernel = integers(11, 1024, dtype=np.float32), centred_rows.options(stages=stages)
    assert_array_equal(launch(kernel, x.shape, x), x - x.max(1, keepdims=True))
    waits = set(re.findall(r"cp\.async\.wait_group\s+(\d)", kernel.compile(arch).ptx))
    assert waits == ({str(stages - 2)} if stages > 1 else set())


@pytest.mark.parametrize(("width", "warps", "ahead"), [(4096, 8, 1), (1024, 8, 2), (16384, 32, 2)])
def test_two_blocks_with_wide_rows_to_store_fetch_just_one_ahead(width, warps, ahead):
    @tile.kernel(tile=(8, width), warps=warps)
    def centred(out: Partition[f32, M, N], x: Tensor[f32, M, N]):
        for row in range(8):
            values = x.load_tile((out.index[0] * 8 + row, 0), (1, width))
            out.store_tile((row, 0), values - tile.max(values))

    waits = set(re.findall(r"cp\.async\.wait_group\s+(\d)", centred.compile("sm_90a").ptx))
    assert waits == {str(ahead - 1)}


@tile.kernel(tile=(1, 8192))
def many_live_tiles(out: Partition[f32, M, 8192], x: Tensor[f32, M, 8192]):
    parts = tuple(x.load_tile((out.index[0], at), (1, 512)) for at in tuple(range(16)))
    largest = tile.max(sum(parts))
    for at in tuple(range(16)):
        out.store_tile((0, at), parts[at] - largest)


def test_default_warps_hold_the_live_tiles(device):
    x = integers(2, 8192, dtype=np.float32)
    assert_array_equal(launch(many_live_tiles, x.shape, x), x - x.reshape(2, 16, 512).sum(1).max(1)[:, None])
    threads = re.search(r"\.(?:req|max)ntid (\d+)", many_live_tiles.compile("sm_90a").ptx)
    assert x.shape[1] // int(threads[1]) <= 96


@tile.kernel(tile=(128, 32), warps=8)
def keys_are_values(out: Partition[f32, M, 32], q: Tensor[f16, M, 32], keys: Tensor[f16, K, 32]):
    acc, queries = tile.zeros(out.tile_shape, f32), q.load_like(out)
    for k in range(tc.cdiv(K, 32)):
        both = keys.load_tile((k, 0), (32, 32))
        acc = tile.mma(tc.maximum(queries @ both.T, 0.0).astype(f16), both, -acc)
    out.store(acc)


@pytest.mark.parametrize("count", [1, 4])
def test_products_that_share_an_operand_overlap(device, count):
    q, keys = integers(128, 32), integers(32 * count, 32)
    expected = np.zeros((128, 32), np.float32)
    for both in keys.reshape(count, 32, 32).astype(np.float32):
        expected = np.maximum(q @ both.T, 0) @ both - expected
    assert_array_equal(launch(keys_are_values, (128, 32), q, keys), expected)
    assert re.search(r"wgmma\.wait_group\S*\s+1", keys_are_values.compile("sm_90a").ptx)


def test_four_warp_groups_get_the_registers_of_their_producer(device):
    q, keys, kernel = integers(256, 32), integers(32, 32), keys_are_values.options(tile=(256, 32), warps=16)
    expected = np.maximum(np.float32(q) @ keys.T, 0) @ keys
    assert_array_equal(launch(kernel, (256, 32), q, keys), expected)
    given, kept = map(int, re.findall(r"setmaxnreg\S+ (\d+)", kernel.compile("sm_90a").ptx))
    assert kept > 96 and given + 4 * kept <= 5 * 96


@tile.kernel(tile=(64, 64))
def product_then_sum(out: Partition[f32, 64, 64], a: Tensor[f16, 64, 64], x: Tensor[f16, K, 64]):
    left = a.load_tile((0, 0), (64, 64))
    product, total = left @ left, tile.zeros((64, 64), f32)
    for k in range(tc.cdiv(K, 64)):
        total += tile.sum(x.load_tile((k, 0), (64, 64)).astype(f32), axis=0, keepdims=True)
    out.store(product + total)


def test_a_loop_takes_over_the_ring_of_a_product_in_flight(device):
    a, x = integers(64, 64), integers(320, 64)
    found = launch(product_then_sum.options(stages=2), (64, 64), a, x)
    assert_array_equal(found, a.astype(np.float32) @ a + x.sum(0, np.float32))


@tile.kernel(tile=(64, 32))
def stores_round_an_operand(
    out: Partition[f32, 64, 32],
    last: DisjointSlice[i32, M, N],
    q: Tensor[f16, 64, 32],
    keys: Tensor[f16, 96, 32],
):
    acc, queries = tile.zeros((64, 32), f32), q.load_tile((0, 0), (64, 32))
    for k in range(3):
        both = keys.load_tile((k, 0), (32, 32))
        weights = (queries @ both.T).astype(f16)
        if k > 0:
            last[out.index] = -1
            weights = -weights
        last[out.index] = k
        acc = tile.mma(weights, both, acc)
    out.store(acc)


def test_stores_keep_their_order_in_a_rotated_loop(device):
    q, keys, last = integers(64, 32), integers(96, 32), np.zeros((1, 1), np.int32)
    first, *others = (q @ both.T @ both for both in keys.reshape(3, 32, 32).astype(np.float32))
    assert_array_equal(launch(stores_round_an_operand, (64, 32), last, q, keys), first - sum(others))
    assert last.item() == 2


@tile.kernel(tile=(32, 32))
def follows_links(out: Partition[f32, 32, 32], x: Tensor[f16, K, 32], links: Tensor[i32, W], count: int):
    acc, at = tile.zeros((32, 32), f32), i32(0)
    for _ in range(count):
        box = x.load_tile((at, 0), (32, 32))
        at = links[at]
        acc = tile.mma(box, box, acc) + f32(at)
    out.store(acc)


def test_a_chain_of_links_is_followed_ahead(arch):
    x, links = integers(128, 32), np.array([2, 0, 3, 1], np.int32)
    boxes = x.reshape(4, 32, 32).astype(np.float32)
    expected = sum(boxes[at] @ boxes[at] + links[at] for at in (0, 2, 3, 1, 0))
    assert_array_equal(launch(follows_links, (32, 32), x, links, 5), expected)
    assert fetches_ahead(follows_links.compile(arch).ptx)


@tile.kernel(tile=(64, 64), stages=32)
def many_stages(
    out: Partition[f32, 64, 64], x: Tensor[f16, 256, 64], table: Tensor[i32, 4], Kind: Const[int]
):
    acc = tile.zeros((64, 64), f32)
    for k in range(4):
        box = x.load_tile((table[k] if Kind == 1 else k, 0), (64, 64), pad=1 if Kind == 2 else 0)
        acc = tile.mma(box, box, acc)
    out.store(acc)


def test_stages_must_fit_only_for_the_plainest_operands(arch):
    x, table = integers(256, 64), np.arange(4, dtype=np.int32)
    expected = sum(box @ box for box in x.reshape(4, 64, 64).astype(np.float32))
    for kind in (1, 2):
        assert_array_equal(launch(many_stages, (64, 64), x, table, Kind=kind), expected)
    with pytest.raises(tc.CompileError, match="32 stages of 8192 bytes do not fit"):
        launch(many_stages, (64, 64), x, table, Kind=0)
