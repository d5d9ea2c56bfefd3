// One program holds many cases, since compiling takes longer than running.
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct Case { const char* name; void (*run)(); } cases[100];
int count;
bool bug;  // whether a second argument asks for the case's wrong twin

#define CASE(name)                                             \
  void name();                                                 \
  int number_of_##name = (cases[count] = {#name, name}, count++); \
  void name()

const int N = 1000, BYTES = N * sizeof(float);
float h[N];

__global__ void twice(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 2 * x[i];
}

// Two arrays, of which the first is filled.
struct Pair {
  float *x, *y;
  Pair() {
    for (int i = 0; i < N; i++) h[i] = i;
    cudaMalloc(&x, BYTES);
    cudaMalloc(&y, BYTES);
    cudaMemcpy(x, h, BYTES, cudaMemcpyHostToDevice);
  }
  ~Pair() { cudaFree(x), cudaFree(y); }
};

// Launches one block with programmatic dependent launch, if it was compiled for that.
template <class Kernel> void launch_early(Kernel kernel, float* x, float* y) {
  cudaFuncAttributes facts;
  cudaFuncGetAttributes(&facts, kernel);
  cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t how = {1, N};
  how.attrs = &early, how.numAttrs = facts.ptxVersion >= 90;
  cudaLaunchKernelEx(&how, kernel, x, y);
}

__device__ void wait_for_the_previous_launch() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

int main(int given, char** words) {
  bug = given > 2;
  for (int k = 0; k < count; k++)
    if (!strcmp(cases[k].name, words[1])) return cases[k].run(), 0;
  return 99;
}
