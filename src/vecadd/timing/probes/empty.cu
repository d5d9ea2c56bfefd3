#include <cuda_fp16.h>

// Does nothing, so its time is that of launching its blocks.
__global__ void empty(const __half* a, const __half* b,
                      __half* c, long long n) {}
