#include "pack.cuh"
#include "team.cuh"

// This kernel takes rows that a block cannot hold in registers. Each
// thread reads back what it wrote to h, usually from the L2 cache.
template <class T, int N>
__global__ __launch_bounds__(1024) void add_rms_norm_long(
    const T* x, const T* residual, const T* weight, T* y, T* h,
    long long cols, float eps) {
  using P = Pack<T, N>;
  long long first = blockIdx.x * cols, step = blockDim.x * N;

  let_next_kernel_start();
  wait_for_previous_kernel();

  float squares = 0;
  for (long long i = threadIdx.x * N; i < cols; i += step) {
    P sum = *(const P*)(x + first + i) +
            *(const P*)(residual + first + i);
    store(h + first + i, sum);
    float own = 0;
    for (int j = 0; j < N; j++)
      own += float(sum.at[j]) * float(sum.at[j]);
    squares += own;
  }
  float scale = rsqrtf(over_team<1024>(squares, 0.f) / cols + eps);
  for (long long i = threadIdx.x * N; i < cols; i += step) {
    P sum = *(const P*)(h + first + i), w = *(const P*)(weight + i);
    for (int j = 0; j < N; j++)
      sum.at[j] = float(sum.at[j]) * scale * float(w.at[j]);
    store(y + first + i, sum);
  }
}
