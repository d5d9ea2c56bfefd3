// A run is n neighbouring elements of c: a whole array, or a row.
#pragma once
#include "pack.cuh"

// The alignment of an input, relative to the run.
enum Input {
  aligned,  // its 16-byte boundaries fall where c's do
  shifted,  // they fall elsewhere
  repeated  // it is one value for the whole run
};

// Returns the 16 bytes at p, from two aligned 16-byte loads.
template <class T> __device__ Pack<T> load_shifted(const T* p) {
  unsigned skip = (size_t)p % 16;
  auto words = (const uint4*)((const char*)p - skip);
  uint4 lo = words[0], hi = words[1];
  unsigned w[] = {lo.x, lo.y, lo.z, lo.w, hi.x, hi.y, hi.z, hi.w};
  // Registers cannot be indexed, so shift by 8, 4 and then 2 bytes.
  for (int j = 0; j < 6; j++) w[j] = skip & 8 ? w[j + 2] : w[j];
  for (int j = 0; j < 5; j++) w[j] = skip & 4 ? w[j + 1] : w[j];
  for (int j = 0; j < 4; j++)
    w[j] = __funnelshift_r(w[j], w[j + 1], 8 * (skip & 2));
  Pack<T> pack;
  memcpy(&pack, w, 16);
  return pack;
}

template <Input How, class T>
__device__ Pack<T> load(const T* p, long long i) {
  if (How == repeated) return repeat<Pack<T>>(*p);
  if (How == shifted) return load_shifted(p + i);
  return *(const Pack<T>*)(p + i);
}

// Adds the vector that starts at element i, where c + i is aligned.
// The vector may extend past either end of the run.
template <Input A, Input B, class T>
__device__ void add_pack(const T* a, const T* b, T* c, long long i,
                         long long n) {
  constexpr int N = Pack<T>::size;
  // A shifted load reads past its vector, but must stay in the run.
  constexpr int margin = A == shifted || B == shifted ? N : 0;
  if (i >= margin && i + N + margin <= n) {
    store(c + i, load<A>(a, i) + load<B>(b, i));
  } else if (i > -N && i < n) {
    // Start all the loads before the first store waits for one.
    Pack<T> x, y;
    for (int j = 0; j < N; j++)
      if (i + j >= 0 && i + j < n) {
        x.at[j] = a[A == repeated ? 0 : i + j];
        y.at[j] = b[B == repeated ? 0 : i + j];
      }
    for (int j = 0; j < N; j++)
      if (i + j >= 0 && i + j < n) c[i + j] = x.at[j] + y.at[j];
  }
}
