// Threads that work together rightly. The lines before each kernel are as in right.cu.
#include <cooperative_groups.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

#define ARGS const float *a, const float *b, float *c, long long n
#define THREAD ((long long)blockIdx.x * blockDim.x + threadIdx.x)
#define SUM(i) (i < n ? a[i] + b[i] : 0.f)
namespace cg = cooperative_groups;

__device__ unsigned counter;

// sync
__global__ void returns_before_a_barrier(ARGS) {
  __shared__ float s[256];
  if (THREAD >= n) return;
  s[threadIdx.x] = SUM(THREAD);
  __syncthreads();
  c[THREAD] = s[threadIdx.x];
}

// none
__global__ void meets_from_two_branches(ARGS) {
  long long other = THREAD ^ 1;
  float sum = SUM(other);
  if (threadIdx.x % 2) {
    sum = __shfl_xor_sync(~0u, sum, 1);
    if (THREAD < n) __stcs(c + THREAD, sum);
  } else {
    sum = __shfl_xor_sync(~0u, sum, 1);
    if (THREAD < n) c[THREAD] = sum;
  }
}

// none
__global__ void each_half_keeps_to_itself(ARGS) {
  __shared__ float s[256];
  long long other = THREAD ^ 8;
  s[threadIdx.x] = SUM(other);
  cg::tiled_partition<16>(cg::this_thread_block()).sync();
  if (THREAD < n) c[THREAD] = s[threadIdx.x ^ 8];
}

// none
__global__ void masks_by_ballot(ARGS) {
  unsigned live = __ballot_sync(~0u, THREAD < n);
  if (THREAD < n) c[THREAD] = __shfl_sync(live, SUM(THREAD), threadIdx.x % 32);
}

// none
__global__ void counts_at_a_barrier(ARGS) {
  int live = __syncthreads_count(THREAD < n), all = __syncthreads_and(THREAD < n);
  int some = __syncthreads_or(threadIdx.x == 77);
  if (some && all == (live == 256) && threadIdx.x < live) c[THREAD] = a[THREAD] + b[THREAD];
}

// none
__global__ void producers_and_consumers(ARGS) {
  __shared__ float s[256];
  long long first = THREAD - threadIdx.x;
  if (threadIdx.x >= 128) {
    for (int j = threadIdx.x - 128; j < 256; j += 128) s[j] = SUM(first + j);
    asm volatile("bar.arrive 1, 256;" ::: "memory");
  } else {
    asm volatile("bar.sync 1, 256;" ::: "memory");
    for (int j = threadIdx.x; j < 256 && first + j < n; j += 128) c[first + j] = s[255 - (255 ^ j)];
  }
}

// none
__global__ void copies_asynchronously(ARGS) {
  __shared__ float s[256];
  long long other = THREAD ^ 255;
  if (other < n) __pipeline_memcpy_async(s + threadIdx.x, a + other, 4);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
  if (THREAD < n) c[THREAD] = s[threadIdx.x ^ 255] + b[THREAD];
}

// none
__global__ void throws_away_what_is_unset(ARGS) {
  __shared__ float s[256];
  if (THREAD < n) s[threadIdx.x] = SUM(THREAD);
  __syncthreads();
  float sum = ((volatile float*)s)[threadIdx.x];
  if (THREAD < n) c[THREAD] = sum;
}

// none
__global__ void hands_over_with_a_flag(ARGS) {
  __shared__ float s[256];
  __shared__ int ready[256];
  long long other = THREAD ^ 128;
  ready[threadIdx.x] = 0;
  __syncthreads();
  s[threadIdx.x] = SUM(other);
  __threadfence_block();
  atomicExch(ready + threadIdx.x, 1);
  while (atomicAdd(ready + (threadIdx.x ^ 128), 0) == 0) {}
  __threadfence_block();
  if (THREAD < n) c[THREAD] = s[threadIdx.x ^ 128];
}

// none
__global__ void works_until_a_flag_stops_it(ARGS) {
  __shared__ int next;
  volatile __shared__ bool done;
  if (threadIdx.x == 0) next = 0, done = false;
  __syncthreads();
  while (!done) {
    int task = atomicAdd(&next, 1);
    long long i = THREAD - threadIdx.x + task;
    if (task >= 256) done = true;
    if (task < 256 && i < n) c[i] = a[i] + b[i];
  }
}

// none
__global__ void reduces_and_matches(ARGS) {
  int live = __reduce_add_sync(~0u, THREAD < n ? 1 : 0);
  unsigned alike = __match_any_sync(~0u, THREAD < n);
  if (threadIdx.x % 32 < live && 32 - __clz(alike) == live) c[THREAD] = a[THREAD] + b[THREAD];
}

// none
__global__ void __cluster_dims__(2) swaps_within_a_cluster(ARGS) {
  __shared__ float s[256];
  long long other = THREAD ^ 256;
  s[threadIdx.x] = SUM(other);
  cg::this_cluster().sync();
  float* theirs = cg::this_cluster().map_shared_rank(s, ~blockIdx.x & 1);
  if (THREAD < n) c[THREAD] = theirs[threadIdx.x];
  cg::this_cluster().sync();
}
