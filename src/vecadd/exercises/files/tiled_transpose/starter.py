import vecadd

transpose = vecadd.CudaKernel("""
__global__ void transpose(const float* x, float* y,
                     long long rows, long long cols) {
  // Yours to write.
}
""")


def tiled_transpose(x):
    rows, cols = x.shape
    y = x.new_empty(cols, rows)
    # Launch it: transpose[blocks, threads](x, y, rows, cols)
    return y
