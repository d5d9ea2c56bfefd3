#include "online.cuh"
#include "share.cuh"

// A team holds a whole row. A block has blockDim.y teams.
template <class T, int N, int PACKS, int TEAM>
__global__ __launch_bounds__(1024) void softmax_rows(
    const T* x, T* y, long long rows, int cols) {
  long long row = (long long)blockIdx.x * blockDim.y + threadIdx.y;
  long long first = row * cols;
  int n = row < rows ? cols : 0;  // an idle team still shuffles

  prefetch_run<TEAM>(x, first, n);
  wait_for_previous_kernel();
  // An earlier signal would queue many launches, which slows a call
  // on a few rows.
  let_next_kernel_start();

  Share<T, N, PACKS, TEAM> share(x, first, n, masked());
  Online all = over_team<TEAM>(summarise(share), no_elements());
  share.write(y + first, all);
}
