// The algorithms of the examples that span blocks, in CUDA C++: unchecked, with 32-bit indices and dense rows.

#include <cooperative_groups.h>
namespace cg = cooperative_groups;

extern "C" __global__ void __cluster_dims__(4, 1, 1) __launch_bounds__(512)
cluster_histogram(int* __restrict__ counts, const int* __restrict__ data, int bins, int n) {
  extern __shared__ int own[];
  cg::cluster_group cluster = cg::this_cluster();
  int size = (bins + 3) / 4;
  for (int at = threadIdx.x; at < size; at += 512) own[at] = 0;
  cluster.sync();
  for (int i = blockIdx.x * 512 + threadIdx.x; i < n; i += gridDim.x * 512) {
    unsigned bin = data[i];
    if (bin < bins) atomicAdd(cluster.map_shared_rank(own, bin % 4) + bin / 4, 1);
  }
  cluster.sync();
  for (int at = threadIdx.x; at < size; at += 512) {
    int bin = at * 4 + cluster.block_rank();
    if (bin < bins && own[at]) atomicAdd(counts + bin, own[at]);
  }
}

extern "C" __global__ void __launch_bounds__(256, LEAST_BLOCKS)
jacobi(float* u, int* moved, float tolerance, int m, int n, int steps) {
  cg::grid_group grid = cg::this_grid();
  for (int step = 0; step < steps; ++step) {
    const float* from = u + step % 2 * m * n;
    float *to = u + (1 - step % 2) * m * n, change = 0.0f;
    for (int y = 1 + blockIdx.x; y < m - 1; y += gridDim.x) {
      for (int x = 1 + threadIdx.x; x < n - 1; x += 256) {
        int at = y * n + x;
        float mean = (from[at - n] + from[at + n] + from[at - 1] + from[at + 1]) / 4;
        change = fmaxf(change, fabsf(mean - from[at]));
        to[at] = mean;
      }
    }
    if (__any_sync(~0u, change > tolerance) && threadIdx.x % 32 == 0) *(volatile int*)(moved + step) = 1;
    grid.sync();
    if (!moved[step]) break;
  }
}
