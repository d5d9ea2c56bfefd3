import torch

import vecadd

kernel = vecadd.CudaKernel("""
__global__ void step(long n, float rate, float* p, float* v, float* g) {
  long i = blockIdx.x * 128l + threadIdx.x;
  if (i >= n) return;
  v[i] = 0.9f * v[i] + g[i];
  p[i] = p[i] * 0.9995f - rate * v[i];
}""")


def run(p, v, g):
    kernel[-(-len(p) // 128), 128](len(p), 0.01, p, v, g)


def reference(p, v, g):
    v.mul_(0.9).add_(g)
    return p.mul_(0.9995).sub_(0.01 * v)


def inputs(n):
    return tuple(torch.randn(n) for _ in "pvg")
