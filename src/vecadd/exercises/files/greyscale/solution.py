import vecadd

weigh = vecadd.CudaKernel("""
using Byte = unsigned char;
struct alignas(16) Pack { Byte at[16]; };

__device__ Byte grey(const Byte* p) {
  return (77 * p[0] + 150 * p[1] + 29 * p[2]) >> 8;
}

__global__ void weigh(const Byte* x, Byte* y, long long n) {
  long long first = 4096LL * blockIdx.x;
  int t = threadIdx.x;
  x += 3 * first, y += first;
  __shared__ Pack staged[768];
  if (first + 4096 > n) {  // the last block goes byte by byte
    Byte* bytes = (Byte*)staged;
    int left = min(n - first, 4096LL);
    for (int k = t; k < 3 * left; k += 256) bytes[k] = x[k];
    __syncthreads();
    for (int k = t; k < left; k += 256) y[k] = grey(bytes + 3 * k);
    return;
  }
  for (int k = 0; k < 3; k++)
    staged[256 * k + t] = ((const Pack*)x)[256 * k + t];
  __syncthreads();
  Pack in[] = {staged[3 * t], staged[3 * t + 1], staged[3 * t + 2]};
  Pack out;
  for (int j = 0; j < 16; j++) out.at[j] = grey((Byte*)in + 3 * j);
  ((Pack*)y)[t] = out;
}
""")


def greyscale(x):
    y = x.new_empty(len(x))
    weigh[(len(x) + 4095) // 4096, 256](x, y, len(x))
    return y
