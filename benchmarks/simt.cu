// The SIMT examples' algorithms in CUDA C++, unchecked, with 32-bit indices and dense rows.

extern "C" __global__ void __launch_bounds__(256)
transpose(float* __restrict__ out, const float* __restrict__ x, int m, int n) {
  __shared__ float square[32][33];
  int tx = threadIdx.x, ty = threadIdx.y, top = blockIdx.y * 32, left = blockIdx.x * 32;
#pragma unroll
  for (int down = 0; down < 32; down += 8) {
    int row = top + ty + down, column = left + tx;
    square[ty + down][tx] = row < m && column < n ? x[row * n + column] : 0.0f;
  }
  __syncthreads();
#pragma unroll
  for (int down = 0; down < 32; down += 8) {
    int row = left + ty + down, column = top + tx;
    if (row < n && column < m) out[row * m + column] = square[tx][ty + down];
  }
}

extern "C" __global__ void __launch_bounds__(256)
block_sums(float* __restrict__ out, const float* __restrict__ x, int n) {
  __shared__ float part[256];
  int t = threadIdx.x, i = blockIdx.x * 256 + t;
  part[t] = i < n ? x[i] : 0.0f;
#pragma unroll
  for (int step = 128; step > 0; step /= 2) {
    __syncthreads();
    if (t < step) part[t] += part[t + step];
  }
  if (t == 0) out[blockIdx.x] = part[0];
}

__device__ int place(int thread, int i) { return i / 4 * 64 + thread * 4 + i % 4; }

extern "C" __global__ void __launch_bounds__(256, 2)
sgemm(float* __restrict__ c, const float* __restrict__ a, const float* __restrict__ b, int m, int n, int depth) {
  __shared__ __align__(16) float a_slab[8][132], b_slab[8][128];
  float sums[8][8] = {};
  int tx = threadIdx.x, ty = threadIdx.y, t = ty * 16 + tx, top = blockIdx.y * 128, left = blockIdx.x * 128;
  for (int start = 0; start < depth; start += 8) {
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      int row = part * 32 + t / 8, k = t % 8;
      a_slab[k][row] = top + row < m && start + k < depth ? a[(top + row) * depth + start + k] : 0.0f;
      int column = t % 128;
      k = part * 2 + t / 128;
      b_slab[k][column] = start + k < depth && left + column < n ? b[(start + k) * n + left + column] : 0.0f;
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 8; ++k) {
      float a_run[8], b_run[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) a_run[i] = a_slab[k][place(ty, i)], b_run[i] = b_slab[k][place(tx, i)];
#pragma unroll
      for (int i = 0; i < 64; ++i) sums[i / 8][i % 8] += a_run[i / 8] * b_run[i % 8];
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < 64; ++i) {
    int row = top + place(ty, i / 8), column = left + place(tx, i % 8);
    if (row < m && column < n) c[row * n + column] = sums[i / 8][i % 8];
  }
}

extern "C" __global__ void __launch_bounds__(256)
histogram(int* __restrict__ counts, const unsigned char* __restrict__ data, int n) {
  __shared__ int own[256];
  int t = threadIdx.x;
  own[t] = 0;
  __syncthreads();
  for (int i = blockIdx.x * 256 + t; i < n; i += gridDim.x * 256) atomicAdd(&own[data[i]], 1);
  __syncthreads();
  atomicAdd(&counts[t], own[t]);
}

#define SPMV(LANES)                                                                                   \
  extern "C" __global__ void __launch_bounds__(256)                                                   \
  spmv_##LANES(float* __restrict__ y, const int* __restrict__ starts, const int* __restrict__ columns, \
               const float* __restrict__ values, const float* __restrict__ x, int m) {                \
    spmv<LANES>(y, starts, columns, values, x, m);                                                    \
  }

template <int lanes>
__device__ void spmv(float* y, const int* starts, const int* columns, const float* values, const float* x, int m) {
  int row = blockIdx.x * (256 / lanes) + threadIdx.x / lanes, lane = threadIdx.x % lanes;
  if (row >= m) return;
  float total = 0.0f;
  for (int at = starts[row] + lane; at < starts[row + 1]; at += lanes) total += values[at] * x[columns[at]];
  unsigned members = ~0u >> (32 - lanes) << (threadIdx.x % 32 - lane);
#pragma unroll
  for (int gap = lanes / 2; gap > 0; gap /= 2) total += __shfl_xor_sync(members, total, gap, lanes);
  if (lane == 0) y[row] = total;
}

SPMV(4)
SPMV(8)
SPMV(32)
