import vecadd

transpose = vecadd.CudaKernel("""
__global__ void transpose(const float* x, float* y,
                     long long rows, long long cols) {
  __shared__ float tile[32][33];
  unsigned across = (cols + 31) / 32;
  long long top = 32LL * (blockIdx.x / across);
  long long left = 32LL * (blockIdx.x % across);
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32;

  for (int k = warp; k < 32; k += 8)
    if (top + k < rows && left + lane < cols)
      tile[k][lane] = x[(top + k) * cols + left + lane];
  __syncthreads();
  for (int k = warp; k < 32; k += 8)
    if (left + k < cols && top + lane < rows)
      y[(left + k) * rows + top + lane] = tile[lane][k];
}
""")


def tiled_transpose(x):
    rows, cols = x.shape
    y = x.new_empty(cols, rows)
    tiles = ((rows + 31) // 32) * ((cols + 31) // 32)
    transpose[tiles, 256](x, y, rows, cols)
    return y
