import torch

import vecadd

SOURCE = """
// A thread adds up eight columns, over a band of 256 rows.
__global__ void add_band(const uint4* w, const half* x, float* sums,
                         long long rows, long long vectors) {
  long long tiles = (vectors + blockDim.x - 1) / blockDim.x;
  long long i = blockIdx.x % tiles * blockDim.x + threadIdx.x;
  long long top = blockIdx.x / tiles * 256;
  if (i >= vectors) return;

  float sum[8] = {};
  for (long long row = top; row < min(top + 256, rows); row += 8) {
    float factor[8];
    uint4 vector[8] = {};
    for (int r = 0; r < 8; r++)
      factor[r] = row + r < rows ? float(x[row + r]) : 0;
    for (int r = 0; r < 8; r++)  // all of the loads come first
      if (factor[r] != 0) vector[r] = w[(row + r) * vectors + i];
    for (int r = 0; r < 8; r++)
      for (int j = 0; j < 8; j++)
        sum[j] += factor[r] * float(((half*)&vector[r])[j]);
  }
  // In this order, a warp's atomics are on neighbouring addresses.
  for (int j = 0; j < 8; j++)
    atomicAdd(sums + j * vectors + i, sum[j]);
}

__global__ void finish(const float* sums, uint4* y,
                       long long vectors) {
  long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= vectors) return;
  uint4 vector;
  for (int j = 0; j < 8; j++)
    ((half*)&vector)[j] = sums[j * vectors + i];
  y[i] = vector;
}
"""
add_band = vecadd.CudaKernel(SOURCE, "add_band")
finish = vecadd.CudaKernel(SOURCE, "finish")


def transposed_product(w, x):
    rows, cols = w.shape
    vectors, y = cols // 8, w.new_empty(cols)
    sums = w.new_zeros(cols, dtype=torch.float32)
    tiles = (vectors + 127) // 128
    blocks = (rows + 255) // 256 * tiles
    add_band[blocks, 128](w, x, sums, rows, vectors)
    finish[tiles, 128](sums, y, vectors)
    return y
