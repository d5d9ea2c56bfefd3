#include "dependent.cuh"
#include "run.cuh"

// A prefetch helps only while the previous kernel is still running.
// This many threads cover a small array, or the first 2 MiB of a
// large one.
constexpr int prefetching_threads = 1 << 17;

// Adds contiguous arrays of any length and alignment. Each thread
// takes one 16-byte vector.
template <class T, Input A, Input B>
__global__ void add_flat(const T* a, const T* b, T* c, long long n) {
  long long thread = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  // Count from the 128-byte boundary before c, so that each warp
  // writes whole sectors.
  long long i = thread * Pack<T>::size - (size_t)c % 128 / sizeof(T);

  let_next_kernel_start();
  if (thread < prefetching_threads && i >= 0 && i < n) {
    if (A != repeated) prefetch_into_l2(a + i);
    if (B != repeated) prefetch_into_l2(b + i);
  }
  wait_for_previous_kernel();
  add_pack<A, B>(a, b, c, i, n);
}
