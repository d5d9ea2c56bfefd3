// Each kernel follows a line with the errors that it must get, and its launch.
// "<-" marks the line that the first of them must name.
#include <cuda_fp16.h>
#include <assert.h>
#include <stdint.h>

#define ARGS const half *a, const half *b, half *c, long long n
#define THREAD ((long long)blockIdx.x * blockDim.x + threadIdx.x)
struct alignas(16) Pack { half v[8]; };

__device__ void add_pack(const half* a, const half* b, half* c) {
  Pack x = *(const Pack*)a, y = *(const Pack*)b;
  for (int j = 0; j < 8; j++) x.v[j] += y.v[j];
  *(Pack*)c = x;
}

// wrong-result at 1
__global__ void subtracts(ARGS) {
  if (THREAD < n) c[THREAD] = a[THREAD] - b[THREAD];  // <-
}

// uninitialised at 1
__global__ void accumulates(ARGS) {
  if (THREAD < n) c[THREAD] += a[THREAD] + b[THREAD];  // <-
}

// wrong-result at 1
__global__ void loses_negative_zero(ARGS) {
  float sum = 0;
  if (THREAD >= n) return;
  sum += (float)a[THREAD];
  sum += (float)b[THREAD];
  c[THREAD] = sum;  // <-
}

// wrong-result at 1
__global__ void truncates(ARGS) {
  long long i = THREAD;
  if (i < n) c[i] = __float2half_rz((float)a[i] + (float)b[i]);  // <-
}

// wrong-result at 1
__global__ void clamps(ARGS) {
  long long i = THREAD;
  if (i < n) c[i] = fminf((float)a[i] + (float)b[i], 65504.f);  // <-
}

// wrong-result at 1
__global__ void flushes_subnormals(ARGS) {
  long long i = THREAD;
  if (i >= n) return;
  unsigned short x = __half_as_ushort(a[i]), y = __half_as_ushort(b[i]), z;
  asm("add.ftz.f16 %0, %1, %2;" : "=h"(z) : "h"(x), "h"(y));
  c[i] = __ushort_as_half(z);  // <-
}

// wrong-result at 20
__global__ void rounds_ties_away(ARGS) {
  long long i = THREAD;
  if (i < n) c[i] = __double2half(((double)(float)a[i] + (float)b[i]) * (1 + 1e-12));
}

// wrong-result at 1: elements_per_thread=2 alignment=4
__global__ void clamps_only_its_tail(ARGS) {
  long long i = 2 * THREAD;
  if (i + 1 < n) *(half2*)(c + i) = *(const half2*)(a + i) + *(const half2*)(b + i);
  else if (i < n) c[i] = fmaxf((float)a[i] + (float)b[i], -65504.f);  // <-
}

// wrong-result at 2: elements_per_thread=2 alignment=4
__global__ void adds_pairs_as_floats(ARGS) {
  long long i = 2 * THREAD;
  if (i + 1 < n) *(float*)(c + i) = *(const float*)(a + i) + *(const float*)(b + i);
  else if (i < n) c[i] = a[i] + b[i];
}

// wrong-result at 257
__global__ void loads_without_the_block(ARGS) {
  if (THREAD < n) c[THREAD] = a[threadIdx.x] + b[THREAD];  // <-
}

// wrong-result at 2
__global__ void stores_backwards(ARGS) {
  if (THREAD < n) c[n - 1 - THREAD] = a[THREAD] + b[THREAD];  // <-
}

// wrong-result at 1
__global__ void asserts_an_even_length(ARGS) {
  assert(n % 2 == 0);  // <-
  if (THREAD < n) c[THREAD] = a[THREAD] + b[THREAD];
}

// unwritten at 1
__global__ void does_nothing(ARGS) {}

// unwritten at 1
__global__ void stops_one_short(ARGS) {
  if (THREAD < n - 1) c[THREAD] = a[THREAD] + b[THREAD];  // <-
}

// unwritten at 257
__global__ void forgets_the_block(ARGS) {
  int i = threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];  // <-
}

// unwritten at 129: block=128
__global__ void assumes_256_threads(ARGS) {
  long long i = blockIdx.x * 256ll + threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];  // <-
}

// unwritten at 7: elements_per_thread=8 alignment=16
__global__ void tail_of_six_at_most(ARGS) {
  long long i = 8 * THREAD;
  if (i + 8 <= n) return add_pack(a + i, b + i, c + i);
  for (int j = 0; j < 6 && i + j < n; j++) c[i + j] = a[i + j] + b[i + j];
}

// unwritten at 2049: elements_per_thread=8 alignment=16
__global__ void tail_only_in_block_0(ARGS) {
  long long i = 8 * THREAD;
  if (i + 8 <= n) add_pack(a + i, b + i, c + i);
  else if (blockIdx.x == 0) for (; i < n; i++) c[i] = a[i] + b[i];
}

// unwritten at 1025: grid=4
__global__ void fixed_grid_without_a_loop(ARGS) {
  if (THREAD < n) c[THREAD] = a[THREAD] + b[THREAD];  // <-
}

// unwritten at 16776961: grid=65535
__global__ void large_grid_without_a_loop(ARGS) {
  if (THREAD < n) c[THREAD] = a[THREAD] + b[THREAD];  // <-
}

// unwritten wrong-result at 1: elements_per_thread=2 alignment=4
__global__ void two_separate_bugs(ARGS) {
  long long i = 2 * THREAD;
  if (i + 1 < n) *(half2*)(c + i) = *(const half2*)(a + i) * *(const half2*)(b + i);
}

// out-of-bounds at 1
__global__ void guard_off_by_one(ARGS) {
  if (THREAD <= n) c[THREAD] = a[THREAD] + b[THREAD];  // <-
}

// out-of-bounds at 1
__global__ void guards_only_the_store(ARGS) {
  __shared__ half s[256];
  s[threadIdx.x] = a[THREAD] + b[THREAD];  // <-
  __syncthreads();
  if (THREAD < n) c[THREAD] = s[threadIdx.x];
}

// out-of-bounds at 1: elements_per_thread=8 alignment=16
__global__ void guards_only_the_first_of_a_pack(ARGS) {
  if (8 * THREAD < n) add_pack(a + 8 * THREAD, b + 8 * THREAD, c + 8 * THREAD);
}

// out-of-bounds at 1
__global__ void peeks_before_the_start(ARGS) {
  long long i = THREAD;
  if (i >= n) return;
  ((volatile const short*)a)[i - 1];  // <-
  c[i] = a[i] + b[i];
}

// out-of-bounds at 129
__global__ void shared_array_too_small(ARGS) {
  __shared__ half s[128];
  if (THREAD < n) s[threadIdx.x] = a[THREAD];  // <-
  __syncthreads();
  if (THREAD < n) c[THREAD] = s[threadIdx.x] + b[THREAD];
}

// input-modified at 1
__global__ void writes_to_the_wrong_array(half* a, half* b, half* c, long long n) {
  if (THREAD < n) b[THREAD] = a[THREAD] + b[THREAD];  // <-
}

// misaligned at 2: elements_per_thread=2
__global__ void pairs_undeclared(ARGS) {
  long long i = 2 * THREAD;
  if (i + 1 < n) *(half2*)(c + i) = *(const half2*)(a + i) + *(const half2*)(b + i);  // <-
  else if (i < n) c[i] = a[i] + b[i];
}

// misaligned at 8: elements_per_thread=8 alignment=8
__global__ void declares_too_little(ARGS) {
  long long i = 8 * THREAD;
  if (i + 8 <= n) add_pack(a + i, b + i, c + i);
  else for (; i < n; i++) c[i] = a[i] + b[i];
}

// misaligned at 8: elements_per_thread=8
__global__ void tests_only_the_inputs(ARGS) {
  long long i = 8 * THREAD;
  if (((size_t)a | (size_t)b) % 16 == 0 && i + 8 <= n) add_pack(a + i, b + i, c + i);
  else for (int j = 0; j < 8 && i + j < n; j++) c[i + j] = a[i + j] + b[i + j];
}

// misaligned at 3: alignment=4
__global__ void pairs_at_odd_indices(ARGS) {
  long long i = THREAD;
  if (i + 1 < n) c[i] = (*(const half2*)(a + i)).x + b[i] + half(-0.f) * half(0.f);
  if (i + 1 < n) ((volatile const int*)(a + i))[0];
  if (i + 1 == n) c[i] = a[i] + b[i];
}

// index-overflow at 2147483649
__global__ void int_index(ARGS) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];  // <-
}

// index-overflow at 4294967297
__global__ void unsigned_index(ARGS) {
  unsigned i = THREAD;
  if (i < n) c[i] = a[i] + b[i];  // <-
}

// index-overflow at 65537
__global__ void short_index(ARGS) {
  unsigned short i = THREAD;
  if (i < n) c[i] = a[i] + b[i];  // <-
}

// index-overflow at 16777218
__global__ void float_index(ARGS) {
  long long i = (float)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];  // <-
}

// index-overflow at 2147483648
__global__ void narrows_the_length(ARGS) {
  int count = n;
  if (THREAD < count) c[THREAD] = a[THREAD] + b[THREAD];  // <-
}

// index-overflow at 1073741825
__global__ void int_byte_offset(const half* a, const half* b, half* c, int n) {
  int offset = 2 * (unsigned)THREAD;
  if (THREAD < n) *(half*)((char*)c + offset) = a[THREAD] + b[THREAD];  // <-
}

// index-overflow at 4294967297: elements_per_thread=8 alignment=16
__global__ void multiplies_by_8_too_early(ARGS) {
  long long i = 8 * (blockIdx.x * blockDim.x + threadIdx.x);
  if (i + 8 <= n) add_pack(a + i, b + i, c + i);
  else for (; i < n; i++) c[i] = a[i] + b[i];
}

// index-overflow at 4294968320: grid=132
__global__ void unsigned_loop(ARGS) {
  for (unsigned i = THREAD; i < n; i += gridDim.x * blockDim.x) c[i] = a[i] + b[i];  // <-
}

// index-overflow at 2147483649: grid=132
__global__ void int_loop(ARGS) {
  for (int i = THREAD; i < n; i += gridDim.x * blockDim.x) c[i] = a[i] + b[i];  // <-
}

// race at 2
__global__ void neighbours_finish_each_other(ARGS) {
  long long i = THREAD, j = (i ^ 1) < n ? i ^ 1 : i;
  if (i >= n) return;
  c[i] = a[i];
  c[j] = c[j] + b[j];
}

// race at 2
__global__ void all_write_one_element(ARGS) {
  if (THREAD < n) c[0] = a[THREAD] + b[THREAD];  // <-
}

// race at 1
__global__ void trusts_a_warp_to_move_in_step(ARGS) {
  __shared__ half s[256];
  long long other = THREAD ^ 1;
  if (THREAD < n) s[threadIdx.x] = a[THREAD] + b[THREAD];
  if (other < n) c[other] = s[threadIdx.x ^ 1];  // <-
}

// race at 1
__global__ void syncs_only_the_warp(ARGS) {
  __shared__ half s[256];
  long long other = THREAD ^ 32;
  if (THREAD < n) s[threadIdx.x] = a[THREAD] + b[THREAD];
  __syncwarp();
  if (other < n) c[other] = s[threadIdx.x ^ 32];  // <-
}

// race at 257: grid=1
__global__ void reuses_a_tile_too_soon(ARGS) {
  __shared__ half s[256];
  for (long long base = 0; base < n; base += 256) {
    long long i = base + threadIdx.x, j = base + 255 - threadIdx.x;
    if (i < n) s[threadIdx.x] = a[i] + b[i];  // <-
    __syncthreads();
    if (j < n) c[j] = s[255 - threadIdx.x];
  }
}

// endless at 1
__global__ void never_steps(ARGS) {
  long long i = THREAD;
  while (i < n) ((volatile short*)c)[i] = __half_as_short(a[i] + b[i]);  // <-
}

// endless at 256: grid=1 block=1
__global__ void counts_in_a_byte(ARGS) {
  for (unsigned char i = 0; i < n; i++) c[i] = a[i] + b[i];  // <-
}

// unwritten at 65537: block=1024 elements_per_thread=64
__global__ void large_blocks_leave_a_gap(ARGS) {
  for (int k = 0; k < 64; k++) {
    long long i = (blockIdx.x * 65ll + k) * blockDim.x + threadIdx.x;
    if (i < n) c[i] = a[i] + b[i];
  }
}

// out-of-bounds at 811008: grid=1056
__global__ void unrolled_loop_off_by_one(ARGS) {
  long long i = THREAD, step = (long long)gridDim.x * blockDim.x;
  for (; i + 3 * step <= n; i += 4 * step)
    for (int k = 0; k < 4; k++) c[i + k * step] = a[i + k * step] + b[i + k * step];  // <-
  for (; i < n; i += step) c[i] = a[i] + b[i];
}

// wrong-result at 786433: grid=1024
__global__ void unrolled_loop_with_a_wrong_index(ARGS) {
  long long i = THREAD, step = (long long)gridDim.x * blockDim.x;
  for (; i + 3 * step < n; i += 4 * step)
    for (int k = 0; k < 4; k++) c[i + k * step] = a[i + k * step] + b[i];  // <-
  for (; i < n; i += step) c[i] = a[i] + b[i];
}

// index-overflow at 2163876529: grid=132
__global__ void int_start_of_a_chunk(ARGS) {
  long long each = (n + gridDim.x - 1) / gridDim.x, end = min(n, (blockIdx.x + 1) * each);
  int start = blockIdx.x * each;
  for (long long i = start + (long long)threadIdx.x; i < end; i += blockDim.x) c[i] = a[i] + b[i];  // <-
}

// misaligned at 2: elements_per_thread=2
__global__ void joins_addresses_with_xor(ARGS) {
  long long i = 2 * THREAD;
  if (((size_t)a ^ (size_t)b ^ (size_t)c) % 4 == 0 && i + 1 < n)
    *(half2*)(c + i) = *(const half2*)(a + i) + *(const half2*)(b + i);  // <-
  else for (int j = 0; j < 2 && i + j < n; j++) c[i + j] = a[i + j] + b[i + j];
}
