"""The library's attention, dense, ragged and paged, against NumPy in double precision."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from numpy_layers import attention, normal
from tile_functions import cases

import tilecc as tc
from tilecc import kernels
from tilecc.kernels import flash
from tilecc.kernels.flash_plans import Plan, plan_for
from tilecc.kernels.scoring import Scoring

TOLERANCE = {"rtol": 3e-3, "atol": 3e-3}


def halves(*shapes):
    return [normal(*shape, dtype=np.float16, seed=seed) for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize(
    ("heads", "rows", "length", "width", "settings"),
    cases(
        [
            (2, 200, 330, 96, {"causal": True, "window": 70, "softcap": 2.0}),
            (6, 3, 1100, 32, {"causal": True, "window": 1050}),
        ],
        [
            (2, 300, 300, 64, {"window": 100}),
            (2, 70, 3000, 128, {"causal": True}),
            (8, 1, 5000, 256, {"softcap": 3.0}),
            (2, 260, 260, 192, {"causal": True}),
            (128, 1, 40, 40, {}),
        ],
    ),
)
def test_windows_caps_and_the_log_sum_exp(device, heads, rows, length, width, settings):
    q, k, v = halves((1, heads, rows, width), *[(1, 1, length, width)] * 2)
    found = kernels.attention(q, k, v, **settings, return_lse=True)
    for ours, expected in zip(found, attention(q[0], k[0], v[0], **settings), strict=True):
        assert_allclose(ours[0], expected, **TOLERANCE)


@pytest.mark.parametrize(
    ("width", "keys", "causal"), cases([(96, 96, True)], [(96, 96, False), (64, 128, True), (80, 96, False)])
)
def test_a_lazy_softmax_in_strips_follows_scores_that_creep_or_jump(device, monkeypatch, width, keys, causal):
    monkeypatch.setattr(flash, "plan_for", lambda *_: Plan(192, keys, is_lazy=True))
    q, k, v = halves((1, 1, 201, width), *[(1, 1, 401, width)] * 2)
    q[..., 0], k[..., 0] = np.linspace(-8, 8, 201), np.arange(401) // 100 * 6
    found = kernels.attention(q, k, v, causal, return_lse=True)
    for ours, expected in zip(found, attention(q[0], k[0], v[0], causal=causal), strict=True):
        assert_allclose(ours[0], expected, **TOLERANCE)


@pytest.mark.parametrize(
    ("shape", "arch", "height"),
    [
        ((4, 32, 4096, 96), "sm_90a", 192),
        ((4, 32, 256, 96), "sm_90a", 128),
        ((4, 32, 4096, 96), "sm_80", 128),
    ],
)
def test_strips_are_chosen_where_wgmma_has_rows_to_fill_them(monkeypatch, shape, arch, height):
    monkeypatch.setenv("TILECC_DEVICE", "sim")
    monkeypatch.setenv("TILECC_ARCH", arch)
    q = tc.asarray(np.broadcast_to(np.float16(0), shape))
    assert plan_for(q, *shape[2:], Scoring(1, 1, 0, False, False, False), is_ragged=False).queries == height


@pytest.mark.parametrize(
    ("lengths", "key_lengths", "settings"),
    cases(
        [([130, 0, 5, 1], None, {"causal": True})],
        [([3, 140, 2], [200, 140, 0], {"causal": True, "window": 50}), ([257, 60], [9, 300], {})],
    ),
)
def test_ragged_sequences_see_only_themselves(device, lengths, key_lengths, settings):
    starts, key_starts = (np.cumsum([0, *each], dtype=np.int32) for each in (lengths, key_lengths or lengths))
    q, k, v = halves((starts[-1], 2, 64), *[(key_starts[-1], 1, 64)] * 2)
    v[key_starts[1] - 1] = np.nan
    given = key_lengths and key_starts
    out, lse = kernels.ragged_attention(q, k, v, starts, key_starts=given, **settings, return_lse=True)
    for rows, places in list(zip(pairwise(starts), pairwise(key_starts), strict=True))[1:]:
        own = q[slice(*rows)], k[slice(*places)], v[slice(*places)]
        expected = attention(*(x.swapaxes(0, 1) for x in own), **settings)
        assert_allclose(out[slice(*rows)].swapaxes(0, 1), expected[0], **TOLERANCE)
        assert_allclose(lse[:, slice(*rows)], expected[1], **TOLERANCE)


@pytest.mark.parametrize("starts", [[1, 4], [0, 3], [0, 5], [0, 3, 2, 4]])
def test_starts_must_rise_through_all_the_rows(starts):
    q = normal(4, 1, 16)
    with pytest.raises(tc.KernelError):
        kernels.ragged_attention(q, q, q, np.int32(starts))


@pytest.mark.parametrize(
    ("page", "lengths", "tokens", "settings"),
    cases(
        [(16, [300, 0, 21], (), {})],
        [(5, [70, 3], (3,), {"window": 20, "softcap": 2.0}), (64, [9000], (), {})],
    ),
)
def test_appending_and_attending_through_pages(device, page, lengths, tokens, settings):
    count, width = len(lengths), tc.cdiv(max(lengths), page)
    table = np.random.default_rng(0).permutation(count * width).reshape(count, width).astype(np.int32)
    caches = np.full((2, count * width, page, 2, 32), np.nan, np.float16)
    q, k, v = halves((count, 6, *tokens, 32), *[(sum(lengths) + 1, 2, 32)] * 2)
    slots = [
        row[at // page] * page + at % page for row, n in zip(table, lengths, strict=True) for at in range(n)
    ]
    kernels.append_to_cache(*caches, k, v, np.int64([*slots, -1]))
    assert np.isfinite(caches).sum() == 2 * k[1:].size
    for row, length in zip(table, lengths, strict=True):
        row[tc.cdiv(length, page) :] = -7
    out, lse = kernels.paged_attention(q, *caches, table, np.int32(lengths), **settings, return_lse=True)
    for at, places in enumerate(pairwise(np.cumsum([0, *lengths]))):
        keys, values = (x[slice(*places)].swapaxes(0, 1) for x in (k, v))
        expected = attention(q[at].reshape(6, -1, 32), keys, values, causal=True, **settings)
        assert_allclose(out[at].reshape(6, -1, 32), expected[0], **TOLERANCE)
        assert_allclose(lse[at].reshape(6, -1), expected[1], **TOLERANCE)


@pytest.mark.parametrize(
    ("table", "length", "message"),
    [([0, 2], 5, "page outside"), ([0, 1], 9, "longer"), ([0, 1], -1, "negative")],
)
def test_a_bad_table_is_reported(table, length, message):
    cache = normal(2, 4, 1, 16)
    with pytest.raises(tc.KernelError, match=message):
        kernels.paged_attention(normal(1, 1, 16), cache, cache, np.int32([table]), np.int32([length]))


@pytest.mark.parametrize("slots", [[3, 8], [3, 3]])
def test_a_bad_slot_is_reported_and_spoils_no_other(slots):
    caches, new = np.zeros((2, 2, 4, 1, 16), np.float32), np.ones((2, 1, 16), np.float32)
    with pytest.raises(tc.KernelError):
        kernels.append_to_cache(*caches, new, new, np.int32(slots))
    assert_array_equal(np.delete(caches.reshape(2, 8, 16), 3, axis=1), 0)


def test_a_repeated_call_checks_its_slots_again(device):
    caches, tokens = tc.zeros((2, 2, 4, 1, 16), tc.f16), tc.ones((3, 1, 16), tc.f16)
    for slots in ([0, 1, 2], [5, 6, 7]):
        kernels.append_to_cache(*caches, tokens, tokens, tc.array(slots))
    with pytest.raises(tc.KernelError):
        kernels.append_to_cache(*caches, tokens, tokens, tc.array([3, 4, 3]))
        tc.synchronize()
