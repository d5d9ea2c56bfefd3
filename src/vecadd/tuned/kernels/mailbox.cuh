// Shared memory with one slot for the pair of each block of a
// cluster. A cluster barrier would work too, but it includes a fence
// for the whole GPU. An mbarrier only counts the bytes that have
// arrived.
#pragma once
#include "online.cuh"

template <int BLOCKS> struct Mailbox {
  Online from[BLOCKS];
  unsigned long long barrier;

  // Every thread of the cluster must call each method, in order.
  __device__ void open() {
    if (threadIdx.x == 0)
      asm volatile(
          "mbarrier.init.shared.b64 [%0], 1;"
          "fence.mbarrier_init.release.cluster;"
          :: "r"(address(&barrier)) : "memory");
    __cluster_barrier_arrive_relaxed();
  }

  // Thread k writes to block k, after that block has opened its
  // mailbox.
  __device__ void send(int rank, Online pair) {
    __cluster_barrier_wait();
    if (threadIdx.x == 0)
      asm volatile(
          "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
          :: "r"(address(&barrier)), "n"(8 * BLOCKS) : "memory");
    if (threadIdx.x < BLOCKS)
      asm volatile(
          "st.async.shared::cluster.mbarrier::complete_tx::bytes"
          ".v2.f32 [%0], {%1, %2}, [%3];"
          :: "r"(in_block(threadIdx.x, from + rank)), "f"(pair.max),
             "f"(pair.sum), "r"(in_block(threadIdx.x, &barrier))
          : "memory");
  }

  // Returns the combined pair of the whole cluster.
  __device__ Online receive() {
    for (int full = 0; !full;)
      asm volatile(
          "{ .reg .pred p;"
          "mbarrier.try_wait.parity.acquire.cluster.shared.b64"
          " p, [%1], 0;"
          "selp.s32 %0, 1, 0, p; }"
          : "=r"(full) : "r"(address(&barrier)) : "memory");
    return over_lanes<BLOCKS>(from[threadIdx.x % BLOCKS]);
  }

  static __device__ unsigned address(void* p) {
    return __cvta_generic_to_shared(p);
  }
  static __device__ unsigned in_block(unsigned rank, void* p) {
    unsigned there;
    asm("mapa.shared::cluster.u32 %0, %1, %2;"
        : "=r"(there) : "r"(address(p)), "r"(rank));
    return there;
  }
};
