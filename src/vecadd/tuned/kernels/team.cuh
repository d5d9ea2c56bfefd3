// A team is the threads along x that work on one reduction. Its size
// is a power of two up to a warp, or else a whole block of warps.
#pragma once
#include "dependent.cuh"

// Sums each group of that many lanes. Every lane gets its group's
// sum.
template <int LANES> __device__ float over_lanes(float sum) {
  for (int step = LANES / 2; step > 0; step /= 2)
    sum += __shfl_xor_sync(~0u, sum, step);
  return sum;
}

// Reduces over a team, for any type V that has an over_lanes. Call it
// only once in a kernel, since no barrier separates two calls.
template <int TEAM, class V> __device__ V over_team(V mine, V none) {
  if constexpr (TEAM <= 32) {
    return over_lanes<TEAM>(mine);
  } else {
    constexpr int warps = TEAM / 32;
    constexpr int lanes = warps & (warps - 1) ? 32 : warps;
    __shared__ V of_warp[warps];
    mine = over_lanes<32>(mine);
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = mine;
    __syncthreads();
    int k = threadIdx.x % lanes;
    return over_lanes<lanes>(k < warps ? of_warp[k] : none);
  }
}

// The team prefetches n elements, starting at p[first]. That helps
// only while the previous kernel runs, so only the first rows do it.
template <int TEAM, class T>
__device__ void prefetch_run(const T* p, long long first, int n) {
  constexpr int sector = 32 / sizeof(T);
  if (first * sizeof(T) >= (8 << 20)) return;
#pragma unroll 1
  for (int i = threadIdx.x * sector; i < n; i += TEAM * sector)
    prefetch_into_l2(p + first + i);
}
