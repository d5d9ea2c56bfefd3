// Each case is right, and asserts its results. With a second argument, `bug` is set,
// and the case's comment gives its one finding, which is on that line.
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "cases.h"

#define OK(call) assert((call) == cudaSuccess)
const auto IN = cudaMemcpyHostToDevice, OUT = cudaMemcpyDeviceToHost, WITHIN = cudaMemcpyDeviceToDevice;

__constant__ float factor;
__global__ void fill(float* x, float value, int step = 1) { x[threadIdx.x * step] = value; }
__global__ void scale(float* x) { x[threadIdx.x] *= factor; }
__global__ void count_up(float* x) { atomicAdd(x, 1); }
__global__ void nothing() {}

// Two streams, an event, and arrays of every kind, of which x and pinned hold 0, 1, 2...
struct Kit : Pair {
  cudaStream_t a, b;
  cudaEvent_t event;
  float *pinned, *managed;
  Kit(unsigned flags = cudaStreamNonBlocking) {
    OK(cudaStreamCreateWithFlags(&a, flags));
    OK(cudaStreamCreateWithPriority(&b, flags, 0));
    OK(cudaEventCreate(&event));
    OK(cudaMallocHost(&pinned, BYTES));
    OK(cudaMallocManaged(&managed, BYTES));
    memcpy(pinned, h, BYTES);
    OK(cudaDeviceSynchronize());
  }
  ~Kit() { cudaFreeHost(pinned), cudaFree(managed); }
  float last(const float* array) {
    OK(cudaDeviceSynchronize());
    OK(cudaMemcpy(h, array + N - 1, 4, OUT));
    return h[0];
  }
};
void expect(float value, float right) { assert(bug || value == right); }

CASE(launch_on_the_default_stream) {
  Kit k;
  fill<<<1, N, 0, k.a>>>(k.x, 3);
  twice<<<1, N, 0, bug ? 0 : k.a>>>(k.x, k.y, N);  // error race: in the default stream, reads x (from line
  expect(k.last(k.y), 6);
}
CASE(the_default_stream_orders_blocking_streams) {
  Kit k(bug ? cudaStreamNonBlocking : cudaStreamDefault);
  fill<<<1, N, 0, k.a>>>(k.x, 3);
  nothing<<<1, 1>>>();
  twice<<<1, N, 0, k.b>>>(k.x, k.y, N);  // error race: in non-blocking stream 1 (from line
  expect(k.last(k.y), 6);
}
CASE(an_event_in_the_default_stream_orders_them_too) {
  Kit k(cudaStreamDefault);
  fill<<<1, N, 0, k.a>>>(k.x, 3);
  if (!bug) OK(cudaEventRecord(k.event));
  twice<<<1, N, 0, k.b>>>(k.x, k.y, N);  // error race: cudaStreamWaitEvent
  expect(k.last(k.y), 6);
}
CASE(the_per_thread_stream) {
  Kit k(cudaStreamDefault);
  fill<<<1, N, 0, k.a>>>(k.x, 3);
  twice<<<1, N, 0, bug ? cudaStreamPerThread : cudaStreamLegacy>>>(k.x, k.y, N);  // error race: default stream of thread 1
  twice<<<1, N, 0, cudaStreamPerThread>>>(k.y, k.y, N);
  expect(k.last(k.y), 12);
}
CASE(each_thread_has_its_own) {
  Kit k;
  std::thread([&] {
    fill<<<1, N, 0, cudaStreamPerThread>>>(k.x, 3);
    if (!bug) OK(cudaStreamSynchronize(cudaStreamPerThread));
  }).join();
  twice<<<1, N, 0, cudaStreamPerThread>>>(k.x, k.y, N);  // error race: default stream of thread 2
  expect(k.last(k.y), 6);
}
CASE(copy_on_the_wrong_stream) {
  Kit k;
  twice<<<1, N, 0, k.a>>>(k.x, k.y, N);
  OK(cudaMemcpyAsync(k.pinned, k.y, BYTES, OUT, bug ? k.b : k.a));  // error race: the cudaMemcpyAsync, in non-blocking stream 2
  expect(k.last(k.y), 1998);
}
CASE(a_plain_copy_ignores_non_blocking_streams) {
  Kit k(bug ? cudaStreamNonBlocking : cudaStreamDefault);
  twice<<<1, N, 0, k.a>>>(k.x, k.y, N);
  OK(cudaMemcpy(h, k.y, BYTES, OUT));  // error race: may still be writing it
  expect(h[999], 1998);
}
CASE(a_plain_memset_does_not_wait) {
  Kit k;
  OK(cudaMemset(k.y, 0, BYTES));
  if (!bug) OK(cudaStreamSynchronize(0));
  count_up<<<1, 32, 0, k.a>>>(k.y + N - 1);  // error race: the cudaMemset from line
  expect(k.last(k.y), 32);
}
CASE(a_pageable_copy_is_only_staged) {
  Kit k;
  OK(cudaMemcpy(k.y, bug ? h : k.pinned, BYTES, IN));
  twice<<<1, N, 0, k.a>>>(k.y, k.x, N);  // warning race: may return before its last bytes
  expect(k.last(k.x), 1998);
}
CASE(a_constant_on_the_wrong_stream) {
  Kit k;
  OK(cudaMemcpyToSymbolAsync(factor, k.pinned + 3, 4, 0, IN, bug ? k.b : k.a));
  scale<<<1, N, 0, k.a>>>(k.x);  // error race: reads factor
  expect(k.last(k.x), 2997);
}
CASE(overwritten_while_it_is_read) {
  Kit k;
  twice<<<1, N, 0, k.a>>>(k.x, k.y, N);
  OK(cudaEventRecord(k.event, k.a));
  OK(cudaStreamWaitEvent(bug ? k.a : k.b, k.event));
  OK(cudaMemsetAsync(k.x, 0, BYTES, k.b));  // error race: may still be reading it
  expect(k.last(k.y), 1998);
}
CASE(a_wait_takes_the_recording_before_it) {
  Kit k;
  fill<<<1, N, 0, k.a>>>(k.x, 3);
  if (!bug) OK(cudaEventRecord(k.event, k.a));
  OK(cudaStreamWaitEvent(k.b, k.event));
  OK(cudaEventRecord(k.event, k.a));
  twice<<<1, N, 0, k.b>>>(k.x, k.y, N);  // error race: Nothing orders
  expect(k.last(k.y), 6);
}
CASE(a_chain_of_waits) {
  Kit k;
  fill<<<1, N, 0, k.a>>>(k.managed, 3);
  OK(cudaEventRecord(k.event, bug ? k.b : k.a));
  OK(cudaStreamWaitEvent(k.b, k.event));
  OK(cudaStreamDestroy(k.a));
  OK(cudaStreamSynchronize(k.b));
  expect(k.managed[999], 3);  // error race: the host reads managed
}
CASE(a_loop_of_stream_queries) {
  Kit k;
  fill<<<1, N, 0, k.a>>>(k.managed, 3);
  while (cudaStreamQuery(k.a) == cudaErrorNotReady && !bug) {}
  expect(k.managed[0], 3);  // error race: cudaStreamSynchronize
}
CASE(a_loop_of_event_queries) {
  Kit k;
  OK(cudaEventQuery(k.event));
  fill<<<1, N, 0, k.a>>>(k.managed, 3);
  OK(cudaEventRecord(k.event, bug ? k.b : k.a));
  while (cudaEventQuery(k.event) != cudaSuccess) nothing<<<1, 1, 0, k.b>>>();
  OK(cudaGetLastError());
  expect(k.managed[0], 3);  // error race: fill[1, 1000] from line
}
CASE(a_copy_within_the_device_does_not_wait) {
  Kit k;
  fill<<<1, N>>>(k.managed, 3);
  OK(bug ? cudaMemcpy(k.y, k.x, BYTES, WITHIN) : cudaMemcpy(k.y, h, BYTES, IN));
  expect(k.managed[0], 3);  // error race: in the default stream
}
CASE(only_a_copy_to_pageable_memory_waits) {
  Kit k;
  fill<<<1, N, 0, k.a>>>(k.managed, 3);
  OK(cudaMemcpyAsync(bug ? k.pinned : h, k.x, BYTES, OUT, k.a));
  expect(k.managed[0], 3);  // error race: the host reads managed
}
CASE(a_pageable_source_may_be_reused) {
  Kit k;
  float* source = bug ? k.pinned : h;
  OK(cudaMemcpyAsync(k.y, source, BYTES, IN, k.a));
  source[999] = source[998];  // error race: the host writes pinned
  expect(k.last(k.y), 999);
}
CASE(only_a_plain_free_waits) {
  Kit k;
  float* spare;
  OK(cudaMalloc(&spare, BYTES));
  fill<<<1, N, 0, k.a>>>(k.managed, 3);
  OK(bug ? cudaFreeAsync(spare, k.a) : cudaFree(spare));
  expect(k.managed[0], 3);  // error race: the host reads managed
}
CASE(used_before_it_is_allocated) {
  Kit k;
  float* z;
  OK(cudaMallocAsync(&z, BYTES, bug ? k.b : k.a));
  fill<<<1, N, 0, k.a>>>(z, 3);  // error race: may not have allocated it yet
  OK(cudaFreeAsync(z, k.a));
}
CASE(freed_on_another_stream) {
  Kit k;
  float* z;
  OK(cudaMallocAsync(&z, BYTES, k.a));
  fill<<<1, N, 0, k.a>>>(z, 3);
  OK(cudaEventRecord(k.event, k.a));
  if (!bug) OK(cudaStreamWaitEvent(k.b, k.event));
  OK(cudaFreeAsync(z, k.b));  // error race: frees z
}
CASE(a_free_of_a_pool_s_memory_does_not_wait) {
  Kit k;
  float* z;
  OK(cudaMallocAsync(&z, BYTES, k.a));
  fill<<<1, N, 0, k.a>>>(z, 3);
  if (!bug) OK(cudaStreamSynchronize(k.a));
  OK(cudaFree(z));  // error race: does not wait
}
CASE(interleaved_elements) {
  Kit k;
  fill<<<1, N / 2, 0, k.a>>>(k.y, 3, 2);
  fill<<<1, N / 2 - 1, 0, k.b>>>(k.y + 1 + bug, 4, 2);  // error race: writes y
  fill<<<1, 1>>>(k.y + N - 1, 5);
  expect(k.last(k.y), 5);
}
CASE(columns_of_a_matrix) {
  Kit k;
  OK(cudaMemset2DAsync(k.y, 400, 0, 200 + bug, 10, k.a));
  OK(cudaMemcpy2DAsync(k.y + 50, 400, k.x + 50, 400, 200, 10, WITHIN, k.b));  // error race: the cudaMemset2DAsync
  expect(k.last(k.y), 999);
}
CASE(a_box_on_the_wrong_stream) {
  Kit k;
  OK(cudaMemset3DAsync(make_cudaPitchedPtr(k.x, 400, 400, 5), 0, make_cudaExtent(400, 5, 2), bug ? k.b : k.a));
  twice<<<1, N, 0, k.a>>>(k.x, k.y, N);  // error race: in non-blocking stream 2
  expect(k.last(k.y), 0);
}
CASE(shared_inputs_and_atomics) {
  Kit k;
  count_up<<<1, 32, 0, k.a>>>(k.x + N - 1);
  count_up<<<1, 32, 0, k.b>>>(k.x + N - 1);
  twice<<<1, N, 0, k.a>>>(k.x, k.y, N - !bug);  // error race: count_up
  twice<<<1, N, 0, k.b>>>(k.x, k.managed, N - 1);
  expect(k.last(k.x), 1063);
}
CASE(one_launch_in_two_streams) {
  Kit k;
  for (auto stream : {k.a, bug ? k.b : k.a}) twice<<<1, N, 0, stream>>>(k.x, k.y, N);  // warning race: the same values
  expect(k.last(k.y), 1998);
}
CASE(the_host_between_a_kernel_s_elements) {
  Kit k;
  fill<<<1, N / 2, 0, k.a>>>(k.pinned, 3, 2);
  for (int i = 1; i < N; i += 2) k.pinned[i - (bug && i == 901)] = 4;  // error race: the host writes pinned
  OK(cudaStreamSynchronize(k.a));
  expect(k.pinned[998] + k.pinned[999], 7);
}
CASE(two_slices_of_one_page) {
  Kit k;
  OK(cudaMemcpyAsync(k.pinned, k.x + 500, BYTES / 2, OUT, k.a));
  OK(cudaMemcpyAsync(k.pinned + 500, k.x, BYTES / 2, OUT, k.b));
  float sum = 0;
  for (int i = 0; i < N; i++) {
    if (i % 500 == 0) OK(cudaStreamSynchronize(i && !bug ? k.b : k.a));
    sum += k.pinned[i];  // error race: in non-blocking stream 2
  }
  expect(sum, 499500);
}
CASE(double_buffering) {
  Kit k;
  cudaEvent_t copied[2];
  for (auto& each : copied) OK(cudaEventCreateWithFlags(&each, cudaEventDisableTiming));
  for (int turn = 0; turn < 10; turn++) {
    float* buffer = k.pinned + turn % 2 * 100;
    OK(cudaEventSynchronize(copied[bug ? 0 : turn % 2]));
    for (int i = 0; i < 100; i++) buffer[i] = turn;  // error race: may still be reading it
    OK(cudaMemcpyAsync(k.y + 100 * turn, buffer, 400, IN, turn % 2 ? k.a : k.b));
    OK(cudaEventRecord(copied[turn % 2], turn % 2 ? k.a : k.b));
  }
  expect(k.last(k.y), 9);
}

// The array's neighbours are used, and so is the output, while the copy is under way.
void copy_to_registered(Kit& k, float* array, volatile float& neighbour) {
  OK(cudaHostRegister(array, 400, 0));
  OK(cudaMemcpyAsync(array, k.x, 400, OUT, k.a));
  for (int i = 0; i < 10; i++) neighbour = neighbour + 1;
  assert(puts("copying") >= 0 && !fflush(stdout));
  OK(cudaMemcpyAsync(k.y, k.x, 400, WITHIN, k.b));
  OK(cudaStreamSynchronize(bug ? k.b : k.a));
}
CASE(registered_on_the_heap) {
  Kit k;
  std::vector<float> array(101);
  copy_to_registered(k, array.data(), array[100]);
  expect(array[99], 99);  // error race: reads registered memory
  OK(cudaHostUnregister(array.data()));
}
CASE(registered_and_static) {
  Kit k;
  static float array[101];
  copy_to_registered(k, array, array[100]);
  expect(array[0], 0);  // error race: reads registered memory
  OK(cudaHostUnregister(array));
}
CASE(registered_on_the_stack) {
  Kit k;
  float array[101] = {};
  copy_to_registered(k, array, array[100]);
  expect(array[50], 50);  // error race: reads registered memory
  OK(cudaHostUnregister(array));
}
CASE(registered_and_read_from_a_file) {
  Kit k;
  std::vector<float> array(5000, 1);
  OK(cudaHostRegister(array.data(), 20000, 0));
  OK(cudaMemcpyAsync(k.y, array.data(), BYTES, IN, k.a));
  assert(fread(&array[N - bug], 4, 4000, fopen("/dev/zero", "r")) == 4000);  // error race: writes registered memory
  expect(k.last(k.y), 1);
  OK(cudaHostUnregister(array.data()));
}

CASE(a_host_function_does_not_wait) {
  Kit k;
  fill<<<1, N, 0, k.a>>>(k.pinned, 3);
  OK(cudaLaunchHostFunc(k.a, [](void*) {}, nullptr));
  twice<<<1, N, 0, k.a>>>(k.x, k.y, N);
  if (!bug) OK(cudaStreamSynchronize(k.a));
  expect(k.pinned[0], 3);  // error race: the host reads pinned
}
CASE(a_host_function_on_the_wrong_stream) {
  Kit k;
  fill<<<1, N, 0, k.a>>>(k.pinned, 3);
  OK(cudaLaunchHostFunc(bug ? k.b : k.a, [](void* x) { expect(*(float*)x, 3); }, k.pinned));  // error race: the host function from line
  OK(cudaStreamSynchronize(k.a));
  OK(cudaStreamSynchronize(k.b));
}
CASE(a_host_function_feeds_its_stream) {
  Kit k;
  auto feed = [](cudaStream_t, cudaError_t, void* x) { ((float*)x)[999] = 5; };  // error race: may still be reading it
  OK(cudaStreamAddCallback(k.a, feed, k.pinned, 0));
  OK(cudaMemcpyAsync(k.x, k.pinned, BYTES, IN, bug ? k.b : k.a));
  expect(k.last(k.x), 5);
}
CASE(a_host_function_raises_a_flag) {
  Kit k;
  static std::atomic<int> done;
  for (int half = 0; half < 2; half++) {
    OK(cudaMemcpyAsync(k.pinned + 500 * half, k.x + 1, BYTES / 2, OUT, k.a));
    OK(cudaLaunchHostFunc(k.a, [](void*) { done++; }, nullptr));
  }
  while (done < 1) {}
  expect(k.pinned[0], 1);
  while (done < 2 - bug) {}
  expect(k.pinned[500], 1);  // error race: the host reads pinned
}
CASE(a_host_function_notifies) {
  Kit k;
  static std::mutex lock;
  static std::condition_variable changed;
  static bool done;
  fill<<<1, N, 0, k.a>>>(k.pinned, 3);
  std::unique_lock<std::mutex> held(lock);
  OK(cudaLaunchHostFunc(k.a, [](void*) { std::lock_guard<std::mutex> own(lock); done = true, changed.notify_one(); }, nullptr));
  changed.wait(held, [] { return done || bug; });
  expect(k.pinned[0], 3);  // error race: the host reads pinned
}
CASE(a_host_function_that_nothing_waits_for) {
  OK(cudaLaunchHostFunc(0, [](void*) {}, nullptr));  // warning sync: may never run
  if (!bug) OK(cudaDeviceSynchronize());
}

CASE(a_time_before_the_end) {
  Kit k;
  OK(cudaEventRecord(k.event, k.a));
  if (!bug) OK(cudaEventSynchronize(k.event));
  assert(cudaEventElapsedTime(h, k.event, k.event) == (bug ? cudaErrorNotReady : 0));  // warning launch: cudaErrorNotReady
}
CASE(a_time_of_an_untimed_event) {
  cudaEvent_t event;
  OK(cudaEventCreateWithFlags(&event, bug ? cudaEventDisableTiming : cudaEventBlockingSync));
  OK(cudaEventRecord(event));
  OK(cudaEventSynchronize(event));
  assert(cudaEventElapsedTime(h, event, event) == (bug ? cudaErrorInvalidResourceHandle : 0));  // warning launch: cudaEventDisableTiming
}

// This has no comment, since it has a test of its own.
CASE(a_busy_page) {
  Kit k;
  fill<<<1, 1, 0, k.a>>>(k.pinned, 3);
  for (int i = 0; i < 100000; i++) k.pinned[1] = i;
  fill<<<1, 1, 0, k.a>>>(k.pinned, 4);
  k.pinned[1] = 0;
  expect(k.pinned[0], 4);
}
