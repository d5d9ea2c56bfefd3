import torch

import vecadd

kernel = vecadd.CudaKernel("""
__global__ void flip(const int* from, long pitch, int* to, long rows, long cols) {
  __shared__ int tile[16][17];
  long r = blockIdx.x * 16l, c = blockIdx.y * 16l;
  int i = threadIdx.y, j = threadIdx.x;
  if (r + i < rows && c + j < cols) tile[i][j] = from[(r + i) * pitch + c + j];
  __syncthreads();
  if (c + i < cols && r + j < rows) to[(c + i) * rows + r + j] = tile[j][i];
}""")


def run(x):
    rows, cols = x.shape
    out = x.new_empty(cols, rows)
    kernel[(-(-rows // 16), -(-cols // 16)), (16, 16)](x, x.stride(0), out, rows, cols)
    return out


def reference(x):
    return x.T


def inputs(rows, cols):
    return (torch.randint(-1, 2, (rows, cols + 8), dtype=torch.int32)[:, 8:],)
