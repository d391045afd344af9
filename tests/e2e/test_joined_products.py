"""Products whose columns are no power of two, and whose parts one `wgmma` computes."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tile_functions import cases, numbers

from tilecc import Partition, Tensor, f16, f32, tile


def widths(kernel):
    return {int(found) for found in re.findall(r"m64n(\d+)k", kernel.compile("sm_90a").ptx)}


def product_of(columns, is_transposed):
    @tile.kernel(tile=(64, columns))
    def product(z: Partition[f32, int, int], a: Tensor[f16, int, 128], b: Tensor[f16, 512, 512]):
        (i, j), acc = z.index, tile.zeros((64, columns), f32)
        for k in range(2):
            right = (
                b.load_tile((j, k), (columns, 64)).T if is_transposed else b.load_tile((k, j), (64, columns))
            )
            acc = tile.mma(a.load_tile((i, k), (64, 64)), right, acc)
        z.store(acc)

    return product


@pytest.mark.parametrize(
    ("columns", "is_transposed"),
    cases([(96, False), (112, True)], [(n, t) for n in (48, 144, 160, 192, 224, 240) for t in (False, True)]),
)
def test_one_instruction_takes_all_columns(device, columns, is_transposed):
    a, b = numbers((64, 128), np.float16), numbers((512, 512), np.float16)
    z, kernel = np.zeros((64, 2 * columns - 3), np.float32), product_of(columns, is_transposed)
    kernel(z, a, b).sync()
    assert_array_equal(z, np.float32(a) @ (b.T if is_transposed else b)[:128, : z.shape[1]])
    if device == "sim":
        assert widths(kernel) == {columns}


def test_a_part_that_needs_its_neighbours_result_waits_for_it(device):
    @tile.kernel(tile=(64, 96))
    def chained(z: Partition[f32, 64, 96], a: Tensor[f16, 64, 64], b: Tensor[f16, 64, 96]):
        left = a.load_at((0, 0), (64, 64))
        wide, narrow = b.load_at((0, 0), (64, 64)), b.load_at((0, 64), (64, 32))
        first = left @ wide
        z.store(tile.cat((first, tile.mma(left, narrow, first[:, :32])), 1))

    z, a, b = np.zeros((64, 96), np.float32), numbers((64, 64), np.float16), numbers((64, 96), np.float16)
    chained(z, a, b).sync()
    expected = np.float32(a) @ b
    expected[:, 64:] += expected[:, :32]
    assert_array_equal(z, expected)
    if device == "sim":
        assert widths(chained) == {64, 32}
