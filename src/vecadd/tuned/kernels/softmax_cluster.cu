#include "mailbox.cuh"
#include "share.cuh"

// A cluster has no loads in flight while it combines its pairs. So
// each block prefetches the n elements that are 2 MiB ahead of it.
template <class T>
__device__ void prefetch_ahead(const T* x, long long left, int n) {
  constexpr int ahead = (2 << 20) / sizeof(T);
  if (threadIdx.x == 0 && ahead + n <= left)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;"
                 :: "l"((size_t)(x + ahead) & ~15ull),
                    "r"(n * (int)sizeof(T) & ~15));
}

// A cluster holds a row, and each of its blocks holds `part`
// elements.
template <class T, int N, int PACKS, int TEAM, int BLOCKS>
__global__ __launch_bounds__(1024) __cluster_dims__(BLOCKS)
void softmax_cluster(const T* x, T* y, int cols, int part) {
  __shared__ Mailbox<BLOCKS> mailbox;
  int rank = blockIdx.x % BLOCKS, n = min(part, cols - rank * part);
  long long row = blockIdx.x / BLOCKS;
  long long first = row * cols + rank * part;

  mailbox.open();
  prefetch_run<TEAM>(x, first, n);
  wait_for_previous_kernel();
  // An earlier signal would queue many launches, which slows a call
  // on a few rows.
  let_next_kernel_start();
  long long total = gridDim.x / BLOCKS * (long long)cols;
  prefetch_ahead(x + first, total - first, n);

  Share<T, N, PACKS, TEAM> share(x, first, n, masked());
  Online block = over_team<TEAM>(summarise(share), no_elements());
  mailbox.send(rank, block);
  share.write(y + first, mailbox.receive());
}
