// The elements that one thread holds, when its team keeps n elements
// in registers.
#pragma once
#include "pack.cuh"

// Returns the vector at p, or else a vector of padding. It selects
// whole words, so that the compiler does not select each element.
template <int N, class T>
__device__ Pack<T, N> load_if(bool inside, const T* p, T padding) {
  auto pack = repeat<Pack<T, N>>(padding);
  if constexpr (sizeof(pack) == 16) {
    uint4 words;
    memcpy(&words, &pack, 16);
    if (inside) words = *(const uint4*)p;
    memcpy(&pack, &words, 16);
  } else if (inside) {
    pack = *(const Pack<T, N>*)p;
  }
  return pack;
}

// Returns its argument, but hides that from the compiler. Otherwise
// the compiler would keep the earlier conversions to float, which
// need twice the registers, and would spill them.
template <class P> __device__ P afresh(P pack, int zero) {
  if constexpr (P::size == 8) {
    int words[4];
    memcpy(words, &pack, 16);
    for (int& word : words) word ^= zero;
    memcpy(&pack, words, 16);
  }
  return pack;
}

// A row of odd length may start at any address. The team loads its
// aligned vectors, and then one thread loads each element that
// remains at either end. With N = 1, none remains.
template <class T, int N, int PACKS, int TEAM> struct Share {
  static constexpr int size = PACKS * N + (N > 1), step = TEAM * N;
  // A large team has enough threads to start on a 128-byte line.
  static constexpr unsigned line = N > 1 && TEAM > 96 ? 8 * N : N;
  int start, end, edge, n;
  Pack<T, N> packs[PACKS];  // unconverted: two halves a register
  T at_edge;

  __device__ Share(const T* x, long long first, int n, T padding)
      : n(n) {
    unsigned past = first + (size_t)x / sizeof(T) % N;
    int head = min(n, int(-past % line));
    start = head + threadIdx.x * N;
    end = n - unsigned(n - head) % N;
    edge = threadIdx.x + (threadIdx.x < head ? 0 : end - head);
    x += first;
#pragma unroll
    for (int k = 0; k < PACKS; k++)
      packs[k] = load_if<N>(has(k), x + start + k * step, padding);
    at_edge = N > 1 && edge < n ? x[edge] : padding;
  }

  __device__ bool has(int k) const { return k * step < end - start; }

  __device__ float operator[](int j) const {
    return j < PACKS * N ? packs[j / N].at[j % N] : at_edge;
  }

  // Stores y = f(x). y must have the same alignment as x.
  template <class F> __device__ void write(T* y, F f) const {
#pragma unroll
    for (int k = 0; k < PACKS; k++) {
      Pack<T, N> pack = afresh(packs[k], n >> 31);
      for (int j = 0; j < N; j++) pack.at[j] = f(pack.at[j]);
      if (has(k)) store(y + start + k * step, pack);
    }
    if (N > 1 && edge < n) y[edge] = f(at_edge);
  }
};
