#include <cuda_fp16.h>

// Keeps the card busy for about 0.2 ms and touches no memory.
__global__ void spin(const __half* a, const __half* b,
                     __half* c, long long n) {
  long long start = clock64();
  while (clock64() - start < 400000) {}
}
