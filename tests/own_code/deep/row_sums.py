"""Sums each row, in tiles of 8,192 elements."""

import torch

import vecadd

kernel = vecadd.CudaKernel("""
__global__ void row_sums(const float* x, float* y, long long cols) {
  const float* row = x + blockIdx.x * cols;
  float sum = 0;
  #pragma unroll 1
  for (long long start = 0; start < cols; start += 8192) {
    float part = 0;
    long long end = min(cols, start + 8192);
    for (long long c = start + threadIdx.x; c < end; c += 128) part += row[c];
    sum += part;
  }
  for (int d = 16; d; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
  if (threadIdx.x % 32 == 0) atomicAdd(y + blockIdx.x, sum);
}""")


def run(x):
    y = x.new_zeros(len(x))
    kernel[len(x), 128](x.contiguous(), y, x.shape[1])
    return y


def reference(x):
    return x.sum(1)


def inputs(rows, cols):
    return (torch.randn(rows, cols),)
