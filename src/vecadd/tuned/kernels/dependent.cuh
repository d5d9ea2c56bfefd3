// Programmatic dependent launch (PDL) needs sm_90. On an older card,
// the first two functions do nothing, and the launch is ordinary.
#pragma once

// Lets the next kernel's blocks start, as soon as there is room.
inline __device__ void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Returns once the previous kernel has ended, and its stores are
// visible. "memory" stops the compiler from moving a load or a store
// above the wait. No pointer is __restrict__, since the compiler
// could then treat the data as constant, and move a load anyway.
inline __device__ void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// A prefetch is safe before the wait. It gives the thread no value,
// and a later store by the previous kernel updates the same L2 cache.
inline __device__ void prefetch_into_l2(const void* p) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(p));
}
