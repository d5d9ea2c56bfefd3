// CUB's add, behind a C function. nvcc is told the ELEMENT type.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cub/device/device_transform.cuh>

using T = ELEMENT;

struct Plus {
  __device__ T operator()(T x, T y) const { return x + y; }
};

extern "C" int add(const T* a, const T* b, T* c, long long n,
                   cudaStream_t stream) {
  return cub::DeviceTransform::Transform(cuda::std::make_tuple(a, b),
                                         c, n, Plus{}, stream);
}
