import vecadd

products = vecadd.CudaKernel("""
constexpr int ROWS = 4, BATCH = 8;

__device__ void unpack(uint4 vector, float (&v)[8]) {
  for (int j = 0; j < 8; j++) v[j] = ((half*)&vector)[j];
}

// A warp multiplies 4 rows by 8 vectors, which makes 32 sums.
__global__ void products(const uint4* w, const uint4* x, half* y,
                         long long rows, long long vectors) {
  long long warp = (long long)blockIdx.x * blockDim.y + threadIdx.y;
  long long top = warp * ROWS;
  int lane = threadIdx.x;
  if (top >= rows) return;

  float sums[32] = {}, a[ROWS][8], b[8];
  for (long long i = lane; i < vectors; i += 32) {
    for (int r = 0; r < ROWS; r++)  // past the end, the last row
      unpack(w[min(top + r, rows - 1) * vectors + i], a[r]);
#pragma unroll
    for (int k = 0; k < BATCH; k++) {
      unpack(x[k * vectors + i], b);
      for (int r = 0; r < ROWS; r++)
        for (int j = 0; j < 8; j++)
          sums[k * ROWS + r] += a[r][j] * b[j];
    }
  }

  // As in row_sums.cuh. Lane l ends with the total of sums[l].
#pragma unroll
  for (int step = 16; step; step /= 2)
#pragma unroll
    for (int i = 0; i < step; i++) {
      float kept = lane & step ? sums[i + step] : sums[i];
      float given = lane & step ? sums[i] : sums[i + step];
      sums[i] = kept + __shfl_xor_sync(~0u, given, step);
    }
  long long row = top + lane % ROWS;
  if (row < rows) y[lane / ROWS * rows + row] = sums[0];
}
""")


def small_batch(w, x):
    rows, cols = w.shape
    y = w.new_empty(8, rows)
    products[(rows + 15) // 16, (32, 4)](w, x, y, rows, cols // 8)
    return y
