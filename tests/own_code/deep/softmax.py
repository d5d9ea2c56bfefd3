"""An online softmax, with one thread for each row."""

import torch

import vecadd

kernel = vecadd.CudaKernel("""
__global__ void softmax(const float* x, float* y, long long stride, int cols) {
  x += blockIdx.x * stride, y += blockIdx.x * 1ll * cols;
  float top = -INFINITY, sum = 0;
  for (int c = 0; c < cols; c++) {
    float next = fmaxf(top, x[c]);
    if (next > -INFINITY) sum = sum * expf(top - next) + expf(x[c] - next);
    top = next;
  }
  for (int c = 0; c < cols; c++) y[c] = expf(x[c] - top) / sum;
}""")


def run(x):
    assert x.stride(1) == 1
    y = x.new_empty(x.shape)
    kernel[len(x), 1](x, y, x.stride(0), x.shape[1])
    return y


def reference(x):
    return x.softmax(1)


def inputs(rows, cols):
    return (torch.randn(rows, cols),)
