import torch

import vecadd

SOURCE = """
template <int W> struct alignas(2 * W) Pack { half at[W]; };

// Each sequence is divided into segments of `steps` time steps. A
// thread takes one vector of W channels through one segment.
template <int W>
__global__ void slide(const Pack<W>* x, const Pack<W>* weight,
                      const Pack<W>* bias, Pack<W>* y, int time,
                      int vectors, int steps, long long threads) {
  long long thread = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (thread >= threads) return;
  int segments = (time + steps - 1) / steps, c = thread % vectors;
  int t = thread / vectors % segments * steps;
  long long i =
      (thread / vectors / segments * time + t) * vectors + c;

  Pack<W> b = bias[c], w[4], window[4] = {};
  for (int k = 0; k < 4; k++) w[k] = weight[k * vectors + c];
  for (int k = 1; k < 4; k++)
    if (t >= 4 - k) window[k] = x[i - (4 - k) * vectors];
  for (int end = min(t + steps, time); t < end; t++, i += vectors) {
    for (int k = 0; k < 3; k++) window[k] = window[k + 1];
    window[3] = x[i];
    Pack<W> out;
    for (int j = 0; j < W; j++) {
      float sum = b.at[j];
      for (int k = 0; k < 4; k++)
        sum += float(w[k].at[j]) * float(window[k].at[j]);
      out.at[j] = __fdividef(sum, 1 + __expf(-sum));
    }
    y[i] = out;
  }
}
"""
slide = {w: vecadd.CudaKernel(SOURCE, f"slide<{w}>") for w in (1, 8)}


def causal_conv(x, weight, bias):
    batch, time, channels = x.shape
    y = torch.empty_like(x)
    width, steps = 1 if channels % 8 else 8, 16
    vectors = channels // width
    threads = batch * ((time + steps - 1) // steps) * vectors
    launch = slide[width][(threads + 127) // 128, 128]
    launch(x, weight, bias, y, time, vectors, steps, threads)
    return y
