"""Long rows, cross-entropy and limited sampling, against NumPy in double precision."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from numpy_layers import normal, rms_norm, softmax
from tile_functions import cases

import tilecc as tc
from tilecc import kernels


@pytest.mark.parametrize(
    ("length", "arch"),
    cases([(50257, "sm_90a")], [(18432, "sm_90a"), (151936, "sm_90a"), (300000, "sm_90a"), (40000, "sm_80")]),
)
def test_long_rows(device, monkeypatch, length, arch):
    monkeypatch.setenv("TILECC_ARCH", arch)
    x, w = normal(2, length), normal(length, seed=1)
    assert_allclose(kernels.softmax(x), softmax(x.astype(np.float64)), rtol=2e-5)
    assert_allclose(kernels.rms_norm(x, w), rms_norm(x.astype(np.float64), w, 1e-6), rtol=1e-5)


@pytest.mark.parametrize(("classes",), cases([(1031,)], [(37,), (5000,), (50257,), (128256,), (300000,)]))
def test_cross_entropy(device, classes):
    logits, targets = normal(2, 2, classes) * 4 + 1000, np.array([[0, classes - 1], [-100, 5]])
    logits[0, 0, 1], logits[1, 0] = -np.inf, np.nan
    shares = np.nan_to_num(softmax(logits.astype(np.float64)))
    chosen = np.arange(classes) == targets[..., None]
    expected = -np.log(np.where(chosen, shares, 1)).sum(-1)
    losses, gradient = kernels.cross_entropy_with_gradient(logits, targets, scale=0.5)
    assert_allclose(losses, expected, rtol=1e-5)
    assert_allclose(kernels.cross_entropy(logits, targets), expected, rtol=1e-5)
    assert_allclose(gradient, (shares - chosen) / 2, rtol=1e-4, atol=1e-7)
    assert kernels.cross_entropy_with_gradient(logits, targets, scale=0.5, in_place=True)[1] is logits
    assert_allclose(logits, gradient, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("target", [-1, 3])
def test_a_target_must_be_a_class(target):
    with pytest.raises(tc.KernelError, match="no class"):
        kernels.cross_entropy(normal(1, 3), np.int32([target]))


LOGITS = np.log(np.float32([0.1, 0.4, 0.05, 0.25, 0.1, 0.1]))


@pytest.mark.parametrize(
    ("limits", "kept"),
    [
        ({"top_k": 2}, [1, 3]),
        ({"top_k": 3}, [0, 1, 3, 4, 5]),
        ({"top_p": 0.5}, [1, 3]),
        ({"top_k": 2, "top_p": 0.6}, [1]),
        ({"top_k": 99, "top_p": 1}, range(6)),
    ],
)
def test_sampling_keeps_only_the_likeliest(limits, kept):
    drawn = kernels.sample(np.tile(LOGITS, (200, 1)), **limits)
    shares = np.zeros(6)
    shares[kept] = softmax(LOGITS[kept])
    assert_array_equal(np.unique(drawn), kept)
    assert_allclose(np.bincount(drawn, minlength=6) / 200, shares, atol=0.1)


@pytest.mark.parametrize(
    ("length", "dtype"), cases([(300, np.float16)], [(151936, np.float32), (300000, np.float16)])
)
def test_limits_pass_over_forbidden_tokens(device, length, dtype):
    logits = np.tile(-abs(normal(length, dtype=dtype)) - 1, (3 if device == "sim" else 40, 1))
    logits[:, [7, 8, 9, length - 1]] = np.nan, -np.inf, -0.5, 0.25
    drawn = set(kernels.sample(logits, 5.0, top_k=2, top_p=0.99).tolist())
    assert drawn == {9, length - 1} or (device == "sim" and drawn < {9, length - 1})


def test_a_row_with_its_own_step_draws_as_it_would_alone():
    logits, steps = normal(3, 50), np.array([4, 9, 4])
    alone = [kernels.sample(logits[at : at + 1], 3.0, step=steps[at : at + 1]).item() for at in range(3)]
    assert kernels.sample(logits, 3.0, step=steps).tolist() == alone


@pytest.mark.parametrize(("length",), cases([(1031,)], [(4097,), (50257,)]))
def test_unaligned_rows_that_lie_end_to_end(device, length):
    """Sixteen rows start at every offset from a vector, and the seventeenth is left over."""
    logits, targets = normal(17, length) * 4, np.arange(-8, 9) % length
    targets[3], shares = -100, softmax(logits.astype(np.float64))
    assert_allclose(kernels.softmax(logits), shares, rtol=2e-5)
    counts, chosen = targets >= 0, np.arange(length) == targets[:, None]
    losses, _ = kernels.cross_entropy_with_gradient(logits, targets, in_place=True)
    assert_allclose(losses, -np.log(shares[np.arange(17), targets]) * counts, rtol=1e-5)
    assert_allclose(logits, (shares - chosen) * counts[:, None], rtol=1e-4, atol=1e-7)
