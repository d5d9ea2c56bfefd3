#include "dependent.cuh"
#include "layout.cuh"
#include "run.cuh"

// Adds slices and broadcasts whose rows are contiguous. A row may
// start at any address.
template <class T, Input A, Input B, class L>
__global__ void add_rows(const T* a, const T* b, T* c, L layout) {
  using Index = typename L::Index;
  Index thread = (Index)blockIdx.x * blockDim.x + threadIdx.x;
  Index row = thread;
  long long pack = layout.axes[0].take(row);
  auto start = layout.locate(row, 1);
  a += start.a, b += start.b, c += start.c;
  long long i = pack * Pack<T>::size - (size_t)c % 16 / sizeof(T);

  let_next_kernel_start();
  wait_for_previous_kernel();
  if (thread < layout.parts)
    add_pack<A, B>(a, b, c, i, layout.axes[0].size);
}
