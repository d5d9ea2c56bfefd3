"""Adds each segment of a vector into a bin. The offsets must be sorted."""

from itertools import pairwise

import torch

import vecadd

kernel = vecadd.CudaKernel("""
__global__ void add(const float* x, const long* offsets, const long* bins, float* y) {
  float sum = 0;
  for (long i = offsets[blockIdx.x]; i != offsets[blockIdx.x + 1]; i++) sum += x[i];
  atomicAdd(y + bins[blockIdx.x], sum);
}""")


def run(x, offsets, bins):
    y = x.new_zeros(10**5)
    kernel[len(bins), 1](*(t.contiguous() for t in (x, offsets, bins)), y)
    return y


def reference(x, offsets, bins):
    sums = [x[a:b].sum() for a, b in pairwise(offsets)]
    return x.new_zeros(10**5).index_add(0, bins, torch.stack(sums))


def inputs(n, segments):
    offsets = torch.randint(n + 1, (segments + 1,)).sort().values
    return torch.randn(n), offsets, torch.randint(10**5, (segments,))
