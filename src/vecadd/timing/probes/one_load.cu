#include <cuda_fp16.h>

// The least that a block can do with DRAM: one load a thread, whose
// value is waited for. It stores only if that is a certain NaN.
__global__ void one_load(const __half* a, const __half* b,
                         __half* c, long long n) {
  long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n && __half_as_ushort(a[i]) == 0x7d5b) c[0] = a[0];
}
