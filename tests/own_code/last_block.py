import torch

import vecadd

kernel = vecadd.CudaKernel("""
__device__ unsigned done;
__global__ void total(const int* x, int* sums, int* out, long n) {
  __shared__ int sum;
  __shared__ bool last;
  if (threadIdx.x == 0) sum = 0;
  __syncthreads();
  for (long i = blockIdx.x * 64l + threadIdx.x; i < n; i += gridDim.x * 64l)
    atomicAdd(&sum, x[i]);
  __syncthreads();
  if (threadIdx.x == 0) {
    sums[blockIdx.x] = sum;
    __threadfence();
    last = atomicInc(&done, gridDim.x - 1) == gridDim.x - 1;
  }
  __syncthreads();
  if (last && threadIdx.x < gridDim.x) atomicAdd(out, __ldcg(sums + threadIdx.x));
}""")


def run(x):
    sums, out = x.new_empty(8), x.new_zeros(())
    kernel[min(8, -(-len(x) // 64)), 64](x, sums, out, len(x))
    return out


def reference(x):
    return x.sum(dtype=torch.int32)


def inputs(n):
    return (torch.randint(1, 9, (n,), dtype=torch.int32),)
