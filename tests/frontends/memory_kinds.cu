// Host functions that set y = 2 * x. Each reaches its data in a different way.

struct Arrays { const float* x; float* y; int n; };

__constant__ float factor;
__device__ float shift = 100;

__global__ void twice(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 2 * x[i];
}
__global__ void twice_in_struct(Arrays a) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < a.n) a.y[i] = 2 * a.x[i];
}
__global__ void twice_in_table(float** rows, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) rows[1][i] = 2 * rows[0][i];
}
__global__ void scale(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = factor * x[i] + shift;
}

enum Way { MANAGED, PINNED, STRUCT, TABLE, SYMBOLS, STREAM };
enum Bug { NONE, ONE_TOO_MANY, NO_WAIT };

// The host uses the first element directly, before the launch and after it.
void through_shared(float* shared, float* x, float* y, int n, int count, bool waits) {
  cudaMemcpy(shared, x, n * sizeof(float), cudaMemcpyDefault);
  shared[0] /= 2;
  twice<<<count / 64 + 1, 64>>>(shared, shared, count);
  if (waits) cudaDeviceSynchronize();
  shared[0] *= 2;
  cudaMemcpy(y, shared, n * sizeof(float), cudaMemcpyDefault);
}

void doubled(float* x, float* y, int n, int way, int bug) {
  int count = n + (bug == ONE_TOO_MANY), blocks = count / 64 + 1;
  float *shared, **table, *rows[] = {x, y}, two = 2, zero = 0;
  switch (way) {
    case MANAGED:
      cudaMallocManaged(&shared, n * sizeof(float));
      through_shared(shared, x, y, n, count, bug != NO_WAIT);
      cudaFree(shared);
      break;
    case PINNED:
      cudaMallocHost(&shared, n * sizeof(float));
      through_shared(shared, x, y, n, count, bug != NO_WAIT);
      cudaFreeHost(shared);
      break;
    case STRUCT:
      twice_in_struct<<<blocks, 64>>>({x, y, count});
      break;
    case TABLE:
      cudaMalloc(&table, sizeof rows);
      cudaMemcpy(table, rows, sizeof rows, cudaMemcpyHostToDevice);
      twice_in_table<<<blocks, 64>>>(table, count);
      cudaFree(table);
      break;
    case SYMBOLS:
      cudaMemcpyToSymbol(factor, &two, sizeof two);
      cudaMemcpyToSymbol(shift, &zero, sizeof zero);
      scale<<<blocks, 64>>>(x, y, count);
      break;
    case STREAM:
      cudaStream_t stream;
      cudaStreamCreateWithFlags(&stream, bug == NO_WAIT ? cudaStreamNonBlocking : 0);
      cudaMemset(y, 0, n * sizeof(float));
      twice<<<blocks, 64, 0, stream>>>(x, y, count);
      cudaStreamDestroy(stream);
  }
}
