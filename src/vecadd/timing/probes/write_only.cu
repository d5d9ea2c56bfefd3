#include <cuda_fp16.h>

// Writes 16 bytes a thread, scrambled: zeros can be unduly cheap.
__global__ void write_only(const __half* a, const __half* b,
                           __half* c, long long n) {
  long long thread = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  long long i = 8 * thread;
  unsigned x = thread * 0x9e3779b9;
  if (i + 8 <= n) *(uint4*)(c + i) = {x, 3 * x, 5 * x, 7 * x};
}
