import torch

import vecadd

drop = vecadd.CudaKernel("""
struct alignas(16) Pack { half at[8]; };
struct alignas(8) Flags { bool at[8]; };

__global__ void drop(const Pack* x, const Pack* bias,
                     const Flags* keep, const Pack* skip, Pack* y,
                     long long vectors, long long in_a_row) {
  long long i = 256LL * blockIdx.x + threadIdx.x;
  if (i >= vectors) return;
  Pack p = x[i], b = bias[i % in_a_row], s = skip[i];
  Flags k = keep[i];
  for (int j = 0; j < 8; j++) {
    half t = p.at[j] + b.at[j];
    p.at[j] = (k.at[j] ? t + t : half(0)) + s.at[j];
  }
  y[i] = p;
}
""")


def dropout_add(x, bias, keep, skip):
    y, vectors = torch.empty_like(x), x.numel() // 8
    launch = drop[(vectors + 255) // 256, 256]
    launch(x, bias, keep, skip, y, vectors, len(bias) // 8)
    return y
