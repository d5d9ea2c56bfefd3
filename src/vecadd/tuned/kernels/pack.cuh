// A vector of N neighbouring elements, which one instruction loads or
// stores. By default it has 16 bytes.
#pragma once

template <class T, int N = 16 / sizeof(T)>
struct alignas(N * sizeof(T)) Pack {
  static constexpr int size = N;
  T at[N];

  __device__ Pack operator+(const Pack& other) const {
    Pack sum;
    for (int j = 0; j < N; j++) sum.at[j] = at[j] + other.at[j];
    return sum;
  }
};

template <class P, class T> __device__ P repeat(T value) {
  P pack;
  for (int j = 0; j < P::size; j++) pack.at[j] = value;
  return pack;
}

// The compiler may split a vectorised store, to share its pieces with
// another branch. Inline PTX prevents that.
template <class T, int N>
__device__ void store(T* p, const Pack<T, N>& pack) {
  if constexpr (sizeof(pack) == 16) {
    uint4 w;
    memcpy(&w, &pack, 16);
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};"
                 :: "l"(__cvta_generic_to_global(p)), "r"(w.x),
                    "r"(w.y), "r"(w.z), "r"(w.w) : "memory");
  } else {
    *(Pack<T, N>*)p = pack;
  }
}
