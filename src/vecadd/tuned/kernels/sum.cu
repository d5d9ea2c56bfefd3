#include "share.cuh"
#include "team.cuh"

// Each block stores the sum of one chunk of x. The host launches the
// kernel again on those sums, until one is left. The blocks share
// nothing, so the order of the additions is the same in every run.
template <class T, int PACKS, int TEAM>
__global__ void sum_chunks(const T* x, float* sums, long long n) {
  constexpr int N = Pack<T>::size;
  long long chunk = TEAM * PACKS * N;
  long long first = blockIdx.x * chunk;
  int count = min(chunk, n - first);

  let_next_kernel_start();
  prefetch_run<TEAM>(x, first, count);
  wait_for_previous_kernel();

  Share<T, N, PACKS, TEAM> share(x, first, count, 0.f);
  float sum = 0;
#pragma unroll
  for (int j = 0; j < share.size; j++) sum += share[j];

  sum = over_team<TEAM>(sum, 0.f);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}
