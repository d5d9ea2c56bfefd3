// Threads that work together wrongly. The lines before each kernel are as in wrong.cu.
#include <cooperative_groups.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

#define ARGS const float *a, const float *b, float *c, long long n
#define THREAD ((long long)blockIdx.x * blockDim.x + threadIdx.x)
#define SUM(i) (i < n ? a[i] + b[i] : 0.f)
namespace cg = cooperative_groups;

__device__ unsigned counter;

// sync at 1
__global__ void not_in_its_own_mask(ARGS) {
  float sum = SUM(THREAD);
  sum = __shfl_sync(0xfffffffe, sum, threadIdx.x % 32);  // <-
  if (THREAD < n) c[THREAD] = sum;
}

// sync at 1
__global__ void votes_outside_its_mask(ARGS) {
  unsigned live = __ballot_sync(0xffff, THREAD < n);  // <-
  if (live && THREAD < n) c[THREAD] = SUM(THREAD);
}

// sync at 1
__global__ void shuffles_from_a_lane_that_left(ARGS) {
  if (THREAD >= n) return;
  float there = __shfl_xor_sync(~0u, SUM(THREAD), 1);
  c[THREAD] = __shfl_xor_sync(~0u, there, 1);  // <-
}

// sync at 1
__global__ void barrier_under_the_guard(ARGS) {
  __shared__ float s[256];
  if (THREAD < n) {
    s[threadIdx.x] = SUM(THREAD);
    __syncthreads();  // <-
  }
  __syncthreads();
  if (THREAD < n) c[THREAD] = s[threadIdx.x];
}

// sync at 1
__global__ void a_barrier_in_each_branch(ARGS) {
  __shared__ float s[256];
  if (threadIdx.x < 64) {
    s[threadIdx.x] = SUM(THREAD);
    __syncthreads();  // <-
    if (THREAD < n) c[THREAD] = s[threadIdx.x];
  } else {
    __syncthreads();
    if (THREAD < n) c[THREAD] = SUM(THREAD);
  }
}

// sync at 1
__global__ void named_barrier_counts_too_many(ARGS) {
  if (threadIdx.x < 64) asm volatile("bar.sync 1, 96;");  // <-
  __syncthreads();
  if (THREAD < n) c[THREAD] = SUM(THREAD);
}

// race at 1
__global__ void syncs_only_its_half(ARGS) {
  __shared__ float s[256];
  long long other = THREAD ^ 16;
  s[threadIdx.x] = SUM(other);
  __syncwarp(threadIdx.x & 16 ? 0xffff0000 : 0xffff);
  if (THREAD < n) c[THREAD] = s[threadIdx.x ^ 16];  // <-
}

// race at 1
__global__ void syncs_a_warp_and_needs_a_block(ARGS) {
  __shared__ float s[256];
  long long other = THREAD ^ 32;
  s[threadIdx.x] = SUM(other);
  __syncwarp();
  if (THREAD < n) c[THREAD] = s[threadIdx.x ^ 32];  // <-
}

// race at 1
__global__ void arrives_and_does_not_wait(ARGS) {
  __shared__ float s[256];
  long long other = THREAD ^ 128;
  s[threadIdx.x] = SUM(other);
  if (threadIdx.x < 128) asm volatile("bar.arrive 1, 256;" ::: "memory");
  else asm volatile("bar.sync 1, 256;" ::: "memory");
  if (THREAD < n) c[THREAD] = s[threadIdx.x ^ 128];  // <-
}

// uninitialised at 1
__global__ void adds_into_fresh_shared_memory(ARGS) {
  __shared__ float s[256];
  atomicAdd(s + threadIdx.x, SUM(THREAD));  // <-
  if (THREAD < n) c[THREAD] = s[threadIdx.x];
}

// uninitialised at 1
__global__ void tests_a_flag_that_may_be_unset(ARGS) {
  __shared__ int skip;
  if (threadIdx.x == 0 && n > 100) skip = n < 0;
  __syncthreads();
  if (THREAD < n && skip <= 0) c[THREAD] = SUM(THREAD);  // <-
}

// uninitialised at 1
__global__ void reads_the_other_end_of_a_local_array(ARGS) {
  float mine[8];
  for (int j = 0; j < n % 8; j++) mine[j] = SUM(THREAD);
  if (THREAD < n) c[THREAD] = mine[n % 8];  // <-
}

// uninitialised at 1
__global__ void does_not_wait_for_its_copy(ARGS) {
  __shared__ float s[256];
  if (THREAD >= n) return;
  __pipeline_memcpy_async(s + threadIdx.x, a + THREAD, 4);
  __pipeline_commit();
  __pipeline_wait_prior(1);
  c[THREAD] = s[threadIdx.x] + b[THREAD];  // <-
}

// unwritten at 1
__global__ void never_resets_its_ticket(ARGS) {
  __shared__ unsigned ticket;
  if (threadIdx.x == 0) ticket = atomicAdd(&counter, 1);
  __syncthreads();
  long long i = (long long)ticket * blockDim.x + threadIdx.x;
  if (i < n) c[i] = SUM(i);
}

// wrong-result at 65536
__global__ void wrong_on_round_lengths(ARGS) {
  if (THREAD < n) c[THREAD] = n % 65536 ? SUM(THREAD) : a[THREAD];  // <-
}

// sync at 1
__global__ void __cluster_dims__(2) leaves_its_cluster_early(ARGS) {
  __shared__ float s[256];
  long long other = THREAD ^ 256;
  s[threadIdx.x] = SUM(other);
  cg::this_cluster().sync();
  float* theirs = cg::this_cluster().map_shared_rank(s, ~blockIdx.x & 1);
  if (THREAD < n) c[THREAD] = theirs[threadIdx.x];  // <-
}

// race at 1
__global__ void __cluster_dims__(2) syncs_a_block_and_needs_a_cluster(ARGS) {
  __shared__ float s[256];
  long long other = THREAD ^ 256;
  float* theirs = cg::this_cluster().map_shared_rank(s, ~blockIdx.x & 1);
  cg::this_cluster().sync();
  s[threadIdx.x] = SUM(other);
  __syncthreads();
  if (THREAD < n) c[THREAD] = theirs[threadIdx.x];  // <-
  cg::this_cluster().sync();
}

// unwritten at 129
__global__ void raises_its_stop_flag_too_soon(ARGS) {
  __shared__ int next;
  volatile __shared__ bool done;
  if (threadIdx.x == 0) next = 0, done = false;
  __syncthreads();
  while (!done) {
    long long i = THREAD - threadIdx.x + atomicAdd(&next, 1);
    if (i < n) c[i] = a[i] + b[i];  // <-
    done = true;
  }
}

// race at 1
__global__ void agrees_only_on_its_last_volatile_store(ARGS) {
  volatile __shared__ float scale;
  if (threadIdx.x == 0) scale = 0;
  if (threadIdx.x % 255 == 0) scale = 1;  // <-
  if (THREAD < n) c[THREAD] = SUM(THREAD) * (threadIdx.x == 255 ? scale : 1);
}

// race at 1
__global__ void takes_its_tasks_from_a_volatile_counter(ARGS) {
  volatile __shared__ int next;
  if (threadIdx.x == 0) next = 0;
  __syncthreads();
  while (next < 256) {
    long long i = THREAD - threadIdx.x + next++;  // <-
    if (i < n) c[i] = a[i] + b[i];
  }
}

// race at 129
__global__ void waits_on_a_flag_that_starts_raised(ARGS) {
  __shared__ float s[256];
  __shared__ int ready[256];
  long long other = THREAD ^ 128;
  ready[threadIdx.x] = 1;
  __syncthreads();
  s[threadIdx.x] = SUM(other);
  __threadfence_block();
  atomicExch(ready + threadIdx.x, 1);
  while (atomicAdd(ready + (threadIdx.x ^ 128), 0) == 0) {}
  if (THREAD < n) c[THREAD] = s[threadIdx.x ^ 128];
}
