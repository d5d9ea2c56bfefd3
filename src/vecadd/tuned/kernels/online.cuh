// The online softmax: a pair of a maximum and a sum describes some
// elements, and two pairs can be combined.
#pragma once
#include "team.cuh"

// Computes exp(x) with a multiplication and one special instruction.
// A result below 2^-126 becomes 0.
inline __device__ float fast_exp(float x) {
  x *= 1.44269504f;  // log2(e)
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

struct alignas(8) Online {
  float max, sum;  // the sum is of exp(x - max)

  __device__ float sum_beside(float top) const {
    return sum * fast_exp(max - top);
  }
  __device__ Online operator+(Online other) const {
    float top = fmaxf(max, other.max);
    return {top, sum_beside(top) + other.sum_beside(top)};
  }
  // Returns the softmax of x, if this pair describes its whole row.
  __device__ float operator()(float x) const {
    return fast_exp(x - max) * __fdividef(1, sum);
  }
};

inline __device__ float masked() {  // -inf
  return __uint_as_float(0xff800000);
}

// The maximum starts at the lowest finite float, because -inf - -inf
// would be NaN.
inline __device__ Online no_elements() {
  return {-3.402823466e38f, 0};
}

inline __device__ float larger(float a, float b) {
  return fmaxf(a, b);
}
template <class T> __device__ T larger(T a, T b) {
  return __hmax(a, b);
}

// Returns the pair of the elements that one thread holds.
template <class S> __device__ Online summarise(const S& x) {
  auto top = x.packs[0];
#pragma unroll
  for (auto& pack : x.packs)
    for (int j = 0; j < top.size; j++)
      top.at[j] = larger(top.at[j], pack.at[j]);
  Online all = {fmaxf(no_elements().max, x.at_edge), 0};
  for (float each : top.at) all.max = fmaxf(all.max, each);
#pragma unroll
  for (int j = 0; j < x.size; j++)
    all.sum += fast_exp(x[j] - all.max);
  return all;
}

template <int LANES> __device__ Online over_lanes(Online mine) {
  float top = mine.max;
  for (int step = LANES / 2; step > 0; step /= 2)
    top = fmaxf(top, __shfl_xor_sync(~0u, top, step));
  return {top, over_lanes<LANES>(mine.sum_beside(top))};
}
