// The textbook's first program. Its arguments are the length, and the threads if not one each.
#include <stdio.h>
#include <stdlib.h>

#include <vector>

__global__ void add(const float* a, const float* b, float* c, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];
}

__global__ void add_in_a_loop(const float* a, const float* b, float* c, int n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) c[i] = a[i] + b[i];
}

int main(int count, char** words) {
  int n = atoi(words[1]);
  size_t bytes = n * sizeof(float);
  std::vector<float> a(n, 1), b(n, 2), c(n);
  float *da, *db, *dc;
  cudaMalloc(&da, bytes), cudaMalloc(&db, bytes), cudaMalloc(&dc, bytes);
  cudaMemcpy(da, a.data(), bytes, cudaMemcpyHostToDevice);
  cudaMemcpy(db, b.data(), bytes, cudaMemcpyHostToDevice);
  if (count > 2)
    add_in_a_loop<<<1, atoi(words[2])>>>(da, db, dc, n);
  else
    add<<<(n + 255) / 256, 256>>>(da, db, dc, n);
  cudaMemcpy(c.data(), dc, bytes, cudaMemcpyDeviceToHost);
  cudaFree(da), cudaFree(db), cudaFree(dc);
  for (float x : c)
    if (x != 3) return 1;
}
