"""The library's kernels for decoding, against NumPy in double precision."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal
from numpy_layers import relative_error, rms_norm, rope, silu, softmax

import tilecc as tc
from tilecc import kernels, tile


def normals(dtype, *shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def exact(*arrays):
    return [None if array is None else array.astype(np.float64) for array in arrays]


@pytest.mark.parametrize(
    ("shape", "dtype"), [((9, 2824), bfloat16), ((3, 37), np.float32), ((5, 0), np.float32)]
)
def test_matvec_accumulates(device, shape, dtype):
    w, x = normals(dtype, shape, shape[1])
    out = np.arange(shape[0], dtype=np.float32)
    kernels.matvec(w, x, accumulate=True, out=out)
    assert_allclose(out, np.arange(shape[0]) + np.matmul(*exact(w, x)), atol=1e-4)


def test_matvec_with_norm_and_gate(device):
    w, gate, x, norm = arrays = normals(bfloat16, (7, 1288), (7, 1288), 1288, 1288)
    out = kernels.matvec(w, x, norm=norm, eps=0.5, gate=gate, out=np.empty(7, np.float32))
    w, gate, x, norm = exact(*arrays)
    assert_allclose(
        out, silu(gate @ rms_norm(x, norm, 0.5)) * (w @ rms_norm(x, norm, 0.5)), rtol=1e-4, atol=1e-4
    )


def test_a_tile_kernel_passes_its_register_budget_on():
    @tile.kernel(tile=256, max_registers=72)
    def clear(z: tc.Partition[tc.f32, int]):
        z.store(0.0)

    assert ".maxnreg 72" in clear.compile().ptx


def test_swiglu(device):
    gate, x = normals(np.float32, (3, 2100), (3, 2100))
    assert_allclose(kernels.swiglu(gate, x), silu(*exact(gate)) * x, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    ("heads", "groups", "width", "has_norms", "dtype", "positions"),
    [(8, 2, 128, True, bfloat16, (0, 63, 64, 149)), (3, 1, 24, False, np.float32, (1100,))],
)
def test_decode_attention(device, heads, groups, width, has_norms, dtype, positions):
    context = max(positions) + 1
    q, k, v, *norms = normals(dtype, (heads, width), (groups, width), (groups, width), width, width)
    q_norm, k_norm = norms if has_norms else (None, None)
    (angles,) = normals(np.float32, (context, width // 2))
    tolerance = 1e-5 if dtype is np.float32 else 2e-2
    for now in positions:
        (before,) = normals(dtype, (2, groups, context, width))
        before[:, :, now:] = np.nan
        caches = before.copy()
        out = kernels.decode_attention(
            q,
            k,
            v,
            *caches,
            np.array([now]),
            np.cos(angles),
            np.sin(angles),
            q_norm=q_norm,
            k_norm=k_norm,
            eps=0.1,
        )
        queries, key = (
            rope(rms_norm(*exact(*pair), 0.1), angles[now]) for pair in ((q, q_norm), (k, k_norm))
        )
        assert relative_error(caches[0, :, now], key).max() < tolerance
        before[:, :, now] = caches[0, :, now], v
        assert_array_equal(*exact(caches, before))
        keys, values = np.repeat(*exact(caches[:, :, : now + 1]), heads // groups, axis=1)
        weights = softmax(np.einsum("hd,hnd->hn", queries, keys) / np.sqrt(width))
        assert relative_error(out, np.einsum("hn,hnd->hd", weights, values)).max() < tolerance


@pytest.mark.parametrize("position", [-1, 8])
def test_decode_attention_reports_a_position_outside_the_cache(device, position):
    q, caches, table = normals(np.float32, (1, 16), (2, 1, 8, 16), (8, 8))
    with pytest.raises(tc.KernelError, match="outside the cache"):
        kernels.decode_attention(q, q, q, *caches, np.array([position]), table, table)
        tc.synchronize()


def test_sample_follows_the_softmax(monkeypatch):
    monkeypatch.setenv("TILECC_DEVICE", "cpu")
    logits, draws = np.array([0, 1, -np.inf, 3, 2], np.float32), 1000
    counts = np.bincount(kernels.sample(np.tile(logits, (draws, 1)), temperature=2.0), minlength=5)
    chances = softmax(logits / 2)
    assert np.all(np.abs(counts - draws * chances) <= 4 * np.sqrt(draws * chances * (1 - chances)))


def test_sample_depends_on_the_seed_and_the_step_alone(device):
    (logits,) = normals(np.float32, (2, 600))
    draws = [
        tuple(kernels.sample(logits, 5.0, seed, np.array([step])))
        for seed, step in ((0, 0), (0, 1), (1, 0), (0, 0))
    ]
    assert draws[0] == draws[3] and len(set(draws)) == 3
    for temperature in (0, 1e-45):
        assert_array_equal(kernels.sample(logits, temperature), logits.argmax(1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: kernels.matvec(x, x), "two axes"),
        (lambda x: kernels.matvec(x, x[0], accumulate=True), "needs an `out`"),
        (lambda x: kernels.swiglu(x, x[:1]), "has shape"),
        (lambda x: kernels.sample(x, -1.0), "temperature"),
        (
            lambda x: kernels.decode_attention(x[:3], x[:2], x[:2], *[x.reshape(2, 2, 4)] * 2, x, x, x),
            "divide",
        ),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(tc.ContractError, match=message):
        call(np.ones((4, 4), np.float32))
