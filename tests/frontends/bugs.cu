// Each comment gives the one finding of its case, which is on that line.
#include "cases.h"

__constant__ float weights[4];
__device__ float table[N];
struct Holder { float* data; };

__global__ void add_to(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += x[i];
}
__global__ void through(Holder holder) { holder.data[threadIdx.x] = 1; }
__global__ void fill(float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 1;
}
__global__ void __launch_bounds__(64) bounded() {}
__global__ void say() { printf("hello\n"); }

CASE(grid_rounded_down) {
  Pair p;
  twice<<<N / 256, 256>>>(p.x, p.y, N);  // error unwritten: 1,000 / 256 is 3
  cudaMemcpy(h, p.y, BYTES, cudaMemcpyDeviceToHost);
}
CASE(grid_rounded_down_in_place) {
  Pair p;
  twice<<<N / 256, 256>>>(p.x, p.x, N);  // error unwritten: first 768 of the 1,000
  cudaMemcpy(h, p.x, BYTES, cudaMemcpyDeviceToHost);
}
CASE(grid_rounded_down_on_managed_memory) {
  float* y;
  cudaMallocManaged(&y, BYTES);
  fill<<<N / 256, 256>>>(y, N);  // error unwritten: Round it up
  cudaFree(y);
}
CASE(one_block_for_all) {
  Pair p;
  twice<<<1, 256>>>(p.x, p.y, N);
  cudaMemcpy(h, p.y, BYTES, cudaMemcpyDeviceToHost);  // error unwritten: the first at byte 1,024
}
CASE(no_blocks) {
  Pair p;
  twice<<<N / 1024, 1024>>>(p.x, p.y, N);  // error launch: may not be empty
  cudaMemcpy(h, p.y, BYTES, cudaMemcpyDeviceToHost);
}
CASE(block_too_large) {
  Pair p;
  twice<<<1, dim3(64, 64)>>>(p.x, p.y, N);  // error launch: does not ask
  cudaDeviceSynchronize();
}
CASE(past_its_bounds) {
  bounded<<<1, 128>>>();  // error launch: __launch_bounds__
}
CASE(too_much_shared_memory) {
  bounded<<<1, 32, 50000>>>();  // error launch: cudaFuncSetAttribute
}
CASE(refused_and_asked_about) {
  bounded<<<0, 1>>>();  // warning launch: does ask
  printf("%s\n", cudaGetErrorName(cudaGetLastError()));
}
CASE(refused_and_given_up) {
  bounded<<<0, 1>>>();  // error launch: does ask
  if (cudaGetLastError()) exit(1);
}
CASE(elements_copied_in) {
  Pair p;
  cudaMemcpy(p.y, h, N, cudaMemcpyHostToDevice);  // error uninitialised: A size is in bytes
  twice<<<4, 256>>>(p.y, p.x, N);
  cudaMemcpy(h, p.x, BYTES, cudaMemcpyDeviceToHost);
}
CASE(elements_copied_back) {
  Pair p;
  twice<<<4, 256>>>(p.x, p.y, N);
  cudaMemcpy(h, p.y, N, cudaMemcpyDeviceToHost);  // error unwritten: only 1,000 of the 4,000 bytes
}
CASE(elements_cleared) {
  Pair p;
  cudaMemset(p.y, 0, N);  // error uninitialised: A size is in bytes
  add_to<<<4, 256>>>(p.x, p.y, N);
  cudaMemcpy(h, p.y, BYTES, cudaMemcpyDeviceToHost);
}
CASE(elements_allocated) {
  float* y;
  cudaMalloc(&y, N);  // error out-of-bounds: A size is in bytes
  fill<<<4, 256>>>(y, N);
}
CASE(never_cleared) {
  Pair p;
  add_to<<<4, 256>>>(p.x, p.y, N);  // error uninitialised: set it to zero
  twice<<<4, 256>>>(p.y, p.x, N);
  cudaMemcpy(h, p.x, BYTES, cudaMemcpyDeviceToHost);
}
CASE(never_written) {
  Pair p;
  twice<<<4, 256>>>(p.x, p.x, N);
  cudaMemcpy(h, p.y, BYTES, cudaMemcpyDeviceToHost);  // error uninitialised: No kernel has stored to it
}
CASE(wrong_direction) {
  Pair p;
  cudaMemcpy(h, p.x, BYTES, cudaMemcpyHostToDevice);  // error launch: its destination is a host pointer
}
CASE(arguments_swapped) {
  Pair p;
  cudaMemcpy(p.x, h, BYTES, cudaMemcpyDeviceToHost);  // error launch: its source is a host pointer
}
CASE(past_the_end) {
  Pair p;
  cudaMemcpy(p.x + 1, h, BYTES, cudaMemcpyHostToDevice);  // error out-of-bounds: from byte 4 of x
}
CASE(past_the_end_of_the_host_s) {
  Pair p;
  float* few = new float[N - 1];
  cudaMemcpy(few, p.x, BYTES, cudaMemcpyDeviceToHost);  // error out-of-bounds: a host array that has 3,996
}
CASE(past_the_end_of_a_symbol) {
  cudaMemcpyToSymbol(weights, h, 20);  // error out-of-bounds: weights, which has 16
}
CASE(address_of_a_symbol) {
  cudaMemcpyToSymbol(&h, h, 4);  // error launch: with no & and no quotes
}
CASE(host_pointer) {
  Pair p;
  twice<<<4, 256>>>(h, p.y, N);  // error out-of-bounds: a host pointer as x
}
CASE(host_pointer_in_a_struct) {
  through<<<1, 32>>>({(float*)malloc(BYTES)});  // error out-of-bounds: a host pointer
}
CASE(symbol_as_a_pointer) {
  fill<<<1, 32>>>(table, 32);  // error out-of-bounds: cudaGetSymbolAddress
}
CASE(null_pointer) {
  fill<<<1, 32>>>(nullptr, 32);  // error out-of-bounds: a null pointer as y
}
CASE(device_pointer_on_the_host) {
  Pair p;
  printf("%f\n", p.x[3]);  // error out-of-bounds: which is device memory
}
CASE(device_pointer_to_free) {
  Pair p;
  free(p.x);  // error out-of-bounds: cudaFree, not to free
}
CASE(launch_after_free) {
  float* y;
  cudaMalloc(&y, BYTES);
  cudaFree(y);
  fill<<<4, 256>>>(y, N);  // error out-of-bounds: which was freed on line
}
CASE(copy_after_free) {
  float* y;
  cudaMalloc(&y, BYTES);
  cudaFree(y);
  cudaMemcpy(h, y, BYTES, cudaMemcpyDeviceToHost);  // error out-of-bounds: which was freed on line
}
CASE(managed_after_free) {
  float* y;
  cudaMallocManaged(&y, BYTES);
  cudaFree(y);
  h[0] = y[0];  // error out-of-bounds: which was freed on line
}
CASE(freed_twice) {
  float* y;
  cudaMalloc(&y, BYTES);
  cudaFree(y);
  cudaFree(y);  // error launch: again
}
CASE(host_pointer_to_cuda_free) {
  cudaFree(h);  // warning launch: a host pointer
}
CASE(read_too_soon) {
  float* y;
  cudaMallocManaged(&y, BYTES);
  fill<<<4, 256>>>(y, N);
  h[0] = y[0];  // error race: cudaDeviceSynchronize
  cudaFree(y);
}
CASE(read_before_its_copy) {
  Pair p;
  float* pinned;
  cudaMallocHost(&pinned, BYTES);
  cudaMemcpyAsync(pinned, p.x, BYTES, cudaMemcpyDeviceToHost);
  h[0] = pinned[0];  // error race: while the cudaMemcpyAsync
  cudaFreeHost(pinned);
}
CASE(leak) {
  float *x, *y;
  cudaMalloc(&x, BYTES);  // warning leak: nor is 1 more
  cudaMalloc(&y, BYTES);
}
CASE(never_waited_for) {
  say<<<1, 1>>>();  // warning sync: may never show
}
CASE(negative_size) {
  int n = 1 << 30;
  float* y;
  cudaMalloc(&y, n * 2);  // error launch: an int has overflowed
}
CASE(event_never_recorded) {
  cudaEvent_t event;
  cudaEventCreate(&event);
  cudaEventElapsedTime(h, event, event);  // warning launch: never recorded
}
CASE(crash) {
  *(volatile int*)nullptr = 1;  // error out-of-bounds: a null pointer
}
CASE(assertion) {
  assert(h[0] == 1);  // error wrong-result: aborts
}
// On one line: with -fstack-clash-protection, as on Ubuntu, it crashes on entry.
CASE(stack_overflow) { volatile float large[1 << 23]; large[0] = 0; }  // error out-of-bounds: too large for the stack
CASE(read_into_a_busy_array) {
  Pair p;
  float* pinned;
  cudaMallocHost(&pinned, BYTES);
  cudaMemcpyAsync(p.x, pinned, BYTES, cudaMemcpyHostToDevice);
  fread(pinned + 500, 4, 10, fopen("/dev/zero", "r"));  // error race: may still be reading
  cudaFreeHost(pinned);
}
CASE(hang) {
  while (h[0] == 0) usleep(1000);  // error endless: nothing in it has changed
}

__global__ void unguarded(float* y) {
  y[blockIdx.x * blockDim.x + threadIdx.x] = 1;  // error out-of-bounds: byte 4,000 of y
}
CASE(no_guard) {
  Pair p;
  unguarded<<<4, 256>>>(p.y);
}

__global__ void reverse(float* x) {
  __shared__ float s[64];
  s[threadIdx.x] = x[threadIdx.x];
  x[threadIdx.x] = s[63 - threadIdx.x];  // error race: __syncthreads
}
CASE(no_barrier) {
  Pair p;
  reverse<<<1, 64>>>(p.x);
}

__global__ void warp_sum(float* x) {
  __shared__ volatile float s[64];
  s[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  for (int k = 32; k && threadIdx.x < 32; k /= 2) s[threadIdx.x] += s[threadIdx.x + k];  // error race: since Volta
}
CASE(lanes_in_step) {
  Pair p;
  warp_sum<<<1, 64>>>(p.x);
}

__global__ void divide(int* x) { x[threadIdx.x] = 100 / x[threadIdx.x]; }
CASE(divided_by_what_nothing_wrote) {
  Pair p;
  divide<<<1, 64>>>((int*)p.y);  // error uninitialised: Copy the input to it first
  cudaMemcpy(h, p.y, BYTES, cudaMemcpyDeviceToHost);
}

__global__ void firsts(const float* x, float* y) {
  if (!threadIdx.x) y[blockIdx.x] = x[blockIdx.x * blockDim.x];
}
CASE(room_to_spare_for_partial_results) {
  Pair p;
  firsts<<<4, 250>>>(p.x, p.y);
  cudaMemcpy(h, p.y, BYTES, cudaMemcpyDeviceToHost);  // warning unwritten: may well go unused
}

__global__ void spin(volatile float* x) {
  while (x[1] == 1) {}  // error endless: with nothing changed
}
CASE(endless_kernel) {
  Pair p;
  spin<<<1, 1>>>(p.x);
}

__global__ void load_then_wait(float* x, float* y) {
  float value = x[threadIdx.x];  // error race: comes before griddepcontrol.wait
  wait_for_the_previous_launch();
  y[threadIdx.x] = value + 1;
}
CASE(dependent_launch_loads_before_its_wait) {
  Pair p;
  twice<<<4, 256>>>(p.x, p.y, N);
  launch_early(load_then_wait, p.y, p.x);
}
