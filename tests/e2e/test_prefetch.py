"""`prefetch_at`, a hint that must never change a result or reach outside its array."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilecc as tc
from tilecc import Const, Partition, Tensor, f32, tile

M, N = tc.symbols("M N")


@tile.kernel(tile=(8, 64), warps=1, max_registers=72)
def hinted_copy(z: Partition[f32, M, N], x: Tensor[f32, M, N], row: int, column: int, box: Const = (40, 25)):
    x.prefetch_at((row, column), box)
    z.store(x.load_like(z))


@pytest.mark.parametrize("columns", [slice(None), slice(37), slice(1, None), slice(0, None, 2)])
def test_any_box_is_harmless(device, columns):
    x = np.arange(7 * 40, dtype=np.float32).reshape(7, 40)[:, columns]
    for offsets in [
        (0, 0),
        (-35, 3),
        (5, 30),
        (0, -4),
        (0, 36),
        (7, 0),
        (2**63 - 1, 0),
        (0, -(2**63)),
        (0, 2**32),
    ]:
        z = np.zeros(x.shape, np.float32)
        hinted_copy(z, x, *offsets).sync()
        assert_array_equal(z, x)


def test_it_runs_ahead_of_the_wait_for_the_previous_kernel():
    ptx = hinted_copy.compile("sm_90a").ptx
    assert ptx.count("cp.async.bulk.prefetch.L2") == 2
    assert ptx.rindex("cp.async.bulk.prefetch.L2") < ptx.index("griddepcontrol.wait") < ptx.index("ld.global")
    assert ".maxnreg 72" in ptx
    assert "prefetch" not in hinted_copy.compile("sm_80").ptx.replace("test_prefetch", "")


@pytest.mark.parametrize("box", [(0, 4), (4,), (), (2**20, 2**20)])
def test_a_bad_box_is_rejected(box):
    with pytest.raises(tc.CompileError):
        hinted_copy.compile(box=box)


def test_only_a_tensor_is_prefetched():
    @tile.kernel(tile=8)
    def kernel(z: Partition[f32, N]):
        z.prefetch_at(0, 8)

    with pytest.raises(tc.CompileError, match="only a `Tensor`"):
        kernel.compile()
