import torch

import vecadd

SOURCE = """
__global__ void partial(const float* x, const float* y, float* sums, long n) {
  float sum = 0;
  for (long i = blockIdx.x * 32l + threadIdx.x; i < n; i += gridDim.x * 32l)
    sum += x[i] * y[i];
  sums[blockIdx.x * 32 + threadIdx.x] = sum;
}
__global__ void total(const float* sums, float* out) {
  atomicAdd(out, sums[threadIdx.x]);
}
"""
partial, total = (vecadd.CudaKernel(SOURCE, name) for name in ("partial", "total"))


def run(x, y):
    sums, out = x.new_empty(128), x.new_zeros(())
    partial[4, 32](x, y, sums, len(x))
    total[1, 128](sums, out)
    return out


def reference(x, y):
    return x @ y


def inputs(n):
    x = torch.randn(n)
    return x - x.mean(), torch.ones(n)  # the terms cancel
