import torch

import vecadd

kernel = vecadd.CudaKernel("""
__global__ void rms_norm(half* y, const half* x, const half* w, int cols, float eps) {
  extern __shared__ float sums[];
  size_t row = (size_t)blockIdx.x * cols;
  float sum = 0;
  for (int j = threadIdx.x; j < cols; j += 64)
    sum += float(x[row + j]) * float(x[row + j]);
  for (int s = 16; s; s /= 2) sum += __shfl_xor_sync(~0u, sum, s);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
  __syncthreads();
  float scale = rsqrtf((sums[0] + sums[1]) / cols + eps);
  for (int j = threadIdx.x; j < cols; j += 64)
    y[row + j] = float(x[row + j]) * scale * float(w[j]);
}""")


def run(x, w):
    y = torch.empty_like(x)
    kernel[len(x), 64, 8](y, x, w, x.shape[1], 1e-6)
    return y


def reference(x, w):
    return torch.nn.functional.rms_norm(x, w.shape, w, 1e-6)


def inputs(rows, cols):
    return torch.randn(rows, cols).half(), torch.randn(cols).half()
