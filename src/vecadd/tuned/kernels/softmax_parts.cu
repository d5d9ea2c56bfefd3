#include "online.cuh"
#include "share.cuh"

// These kernels take rows that a cluster cannot hold, and read them
// twice. Each block loops over one part of a row. The first launch
// stores each part's pair in `pairs`, and the second writes y.
template <class T, int N, int PACKS, int TEAM, bool WRITE>
__global__ void softmax_parts(const T* x, T* y, float* pairs,
                              long long cols, long long part) {
  unsigned parts = (cols + part - 1) / part;
  long long row = blockIdx.x / parts;
  long long first = row * cols + blockIdx.x % parts * part;
  long long end = min(first + part, (row + 1) * cols);
  long long teamful = TEAM * PACKS * N;
  Online* of_part = (Online*)pairs;
  Online all = no_elements();

  let_next_kernel_start();
  wait_for_previous_kernel();

  if (WRITE) {
    for (int k = threadIdx.x; k < parts; k += TEAM)
      all = all + of_part[row * parts + k];
    all = over_team<TEAM>(all, no_elements());
  }
  for (long long i = first; i < end; i += teamful) {
    int n = min(teamful, end - i);
    Share<T, N, PACKS, TEAM> share(x, i, n, masked());
    if (WRITE) share.write(y + i, all);
    else all = all + summarise(share);
  }
  if (!WRITE) {
    all = over_team<TEAM>(all, no_elements());
    if (threadIdx.x == 0) of_part[blockIdx.x] = all;
  }
}
