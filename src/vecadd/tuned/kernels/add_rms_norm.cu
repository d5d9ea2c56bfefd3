#include "share.cuh"
#include "team.cuh"

// Computes h = x + residual, and y = h / rms(h) * weight. A team
// holds a row in registers, and each of its threads has PACKS vectors
// of N elements.
template <class T, int N, int PACKS, int TEAM>
__global__ __launch_bounds__(1024) void add_rms_norm_rows(
    const T* x, const T* residual, const T* weight, T* y, T* h,
    long long rows, int cols, float eps) {
  long long row = (long long)blockIdx.x * blockDim.y + threadIdx.y;
  long long first = row * cols;
  int n = row < rows ? cols : 0;  // an idle team still shuffles

  prefetch_run<TEAM>(x, first, n);
  prefetch_run<TEAM>(residual, first, n);
  if (row == 0) prefetch_run<TEAM>(weight, 0, n);
  // These prefetches fill the TLB before the stores need it.
  if (threadIdx.x == 0 && row < min(rows, 256ll))
    prefetch_into_l2(y + first), prefetch_into_l2(h + first);
  wait_for_previous_kernel();
  // An earlier signal would queue many launches, which slows a call
  // on a few rows.
  let_next_kernel_start();

  int start = threadIdx.x * N;
  x += first + start, residual += first + start, weight += start;
  y += first + start, h += first + start, n -= start;

  Pack<T, N> a[PACKS], b[PACKS];
#pragma unroll
  for (int k = 0, i = 0; k < PACKS; k++, i += TEAM * N) {
    a[k] = load_if<N>(i < n, x + i, T(0.f));
    b[k] = load_if<N>(i < n, residual + i, T(0.f));
  }
  float squares = 0;
#pragma unroll
  for (int k = 0, i = 0; k < PACKS; k++, i += TEAM * N) {
    a[k] = a[k] + b[k];  // rounded to T, as torch's would be
    b[k] = load_if<N>(i < n, weight + i, T(0.f));  // needed later
    if (i < n) store(h + i, a[k]);
    for (int j = 0; j < N; j++)
      squares += float(a[k].at[j]) * float(a[k].at[j]);
  }
  float mean = __fdividef(over_team<TEAM>(squares, 0.f), cols);
  float scale = rsqrtf(mean + eps);
#pragma unroll
  for (int k = 0, i = 0; k < PACKS; k++, i += TEAM * N) {
    for (int j = 0; j < N; j++)
      a[k].at[j] = float(a[k].at[j]) * scale * float(b[k].at[j]);
    if (i < n) store(y + i, a[k]);
  }
}
