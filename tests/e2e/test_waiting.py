"""Threads and blocks that wait for each other through atomics make progress on every device."""

import numpy as np
from numpy.testing import assert_array_equal

import tilecc as tc
from tilecc import Atomic, DisjointSlice, Partition, i32, simt, tile


def test_a_lock_that_threads_of_one_warp_contend_for(device):
    @simt.kernel(block=32)
    def count(total: DisjointSlice[i32, 1], lock: Atomic[i32, 1]):
        while lock.compare_exchange(0, 0, 1, order="acquire") != 0:
            pass
        with tc.unsafe("the lock is held"):
            total[0] += 1
        lock.store(0, 0, order="release")

    total = np.zeros(1, np.int32)
    count[2](total, np.zeros(1, np.int32)).sync()
    assert total[0] == 64


def test_each_tile_block_waits_for_the_one_before(device):
    @tile.kernel(tile=1 << 14)
    def relay(z: Partition[i32, int], depths: Atomic[i32, int]):
        (block,) = z.index
        depth = i32(0)
        while block > 0 and depth == 0:
            depth = depths.load(block - 1, order="acquire")
        depths.store(block, depth + 1, order="release")
        z.store(depth)

    z = np.zeros(20 << 14, np.int32)
    relay(z, np.zeros(20, np.int32)).sync()
    assert_array_equal(z, np.arange(20).repeat(1 << 14))
