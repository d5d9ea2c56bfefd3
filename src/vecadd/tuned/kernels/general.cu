#include "dependent.cuh"
#include "layout.cuh"
#include "pack.cuh"

// Adds arrays with any strides, by computing each element's address.
// An operand that is contiguous and aligned is still vectorised.
template <class T, bool DenseA, bool DenseB, bool DenseC, class L>
__global__ void add_general(const T* a, const T* b, T* c, L layout) {
  using P = Pack<T>;
  using Index = typename L::Index;
  // Scalar stores coalesce only if neighbouring lanes make them.
  Index step = DenseC ? 1 : blockDim.x, n = layout.parts;
  Index i = (Index)blockIdx.x * blockDim.x * P::size +
            threadIdx.x * (DenseC ? P::size : 1);
  auto place = [&](int j) {
    return layout.locate(min(i + j * step, n - 1));
  };

  let_next_kernel_start();
  wait_for_previous_kernel();
  P x, y;
  if (DenseC && i + P::size <= n) {
    if (DenseA) x = *(const P*)(a + i);
    if (DenseB) y = *(const P*)(b + i);
    for (int j = 0; j < P::size; j++) {
      auto at = layout.locate(i + j);
      if (!DenseA) x.at[j] = a[at.a];
      if (!DenseB) y.at[j] = b[at.b];
    }
    store(c + i, x + y);
  } else if (i < n) {
    for (int j = 0; j < P::size; j++)
      x.at[j] = a[place(j).a], y.at[j] = b[place(j).b];
    for (int j = 0; j < P::size; j++)
      if (i + j * step < n) c[place(j).c] = x.at[j] + y.at[j];
  }
}
