"""A histogram with more bins than one block's shared memory holds. A cluster's blocks deal them out."""

import numpy as np

import tilecc as tc
from tilecc import Atomic, Tensor, i32, simt

N, BINS = tc.symbols("N BINS")
THREADS, CLUSTER = 512, 4


@simt.kernel(block=THREADS, cluster=CLUSTER, min_arch="sm_90")
def cluster_histogram(counts: Atomic[i32, BINS], data: Tensor[i32, N]):
    own = simt.shared(tc.cdiv(len(counts), CLUSTER), i32)
    for at in range(simt.thread_idx.x, len(own), THREADS):
        own[at] = 0
    simt.cluster_barrier()
    for i in range(simt.index(), len(data), simt.grid_size()):
        bin = data[i]
        if 0 <= bin < len(counts):
            simt.atomic(own.of_block(bin % CLUSTER)).add(bin // CLUSTER, 1)
    simt.cluster_barrier()
    for at in range(simt.thread_idx.x, len(own), THREADS):
        bin = at * CLUSTER + simt.cluster_rank
        if bin < len(counts) and own[at]:
            counts.add(bin, own[at])


if __name__ == "__main__":
    data = np.random.default_rng(0).integers(70_001, size=20_000, dtype=np.int32)
    counts = np.zeros(70_001, np.int32)
    cluster_histogram[2 * CLUSTER](counts, data).sync()
    np.testing.assert_array_equal(counts, np.bincount(data, minlength=len(counts)))
    print(f"cluster_histogram matches NumPy on {len(counts)} bins")
