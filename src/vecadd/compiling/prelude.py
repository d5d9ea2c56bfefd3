"""Stands in for the headers that kernels include and NVRTC does not have."""

import re

NAMESPACES = ("std", "at", "c10", "torch", "cooperative_groups")

_INTEGERS = {
    f"{u}int{bits}_t": f"{sign} {name}"
    for bits, name in ((8, "char"), (16, "short"), (32, "int"), (64, "long"))
    for u, sign in (("", "signed"), ("u", "unsigned"))
} | {
    **{"intptr_t": "long", "uintptr_t": "unsigned long", "ssize_t": "long"},
    **{"uint": "unsigned", "ushort": "unsigned short", "ulong": "unsigned long"},
}
_MACROS = {
    **dict.fromkeys(("INT_MAX", "INT32_MAX"), "2147483647"),
    **dict.fromkeys(("UINT_MAX", "UINT32_MAX"), "4294967295u"),
    **dict.fromkeys(("LLONG_MAX", "LONG_MAX", "INT64_MAX"), "9223372036854775807ll"),
    **dict.fromkeys(("SIZE_MAX", "UINT64_MAX"), "18446744073709551615ull"),
    "FLT_MAX": "3.402823466e38f",
    "INFINITY": "__int_as_float(0x7f800000)",
    "NAN": "__int_as_float(0x7fffffff)",
}
_STD = """
namespace std {
using ::size_t; using ::ptrdiff_t; using ::memcpy; using ::isnan; using ::isinf;
template <class T> __device__ constexpr T min(T x, T y) { return y < x ? y : x; }
template <class T> __device__ constexpr T max(T x, T y) { return x < y ? y : x; }
template <class T, class U> struct is_same { static constexpr bool value = false; };
template <class T> struct is_same<T, T> { static constexpr bool value = true; };
template <class T, class U> constexpr bool is_same_v = is_same<T, U>::value;
template <bool B, class T, class F> struct conditional { using type = T; };
template <class T, class F> struct conditional<false, T, F> { using type = F; };
template <bool B, class T, class F>
using conditional_t = typename conditional<B, T, F>::type;
}
namespace cooperative_groups {
struct thread_block {
  __device__ static void sync() { __syncthreads(); }
  __device__ static unsigned thread_rank() { return threadIdx.x; }
  __device__ static unsigned size() { return blockDim.x; }
  __device__ static unsigned num_threads() { return blockDim.x; }
  __device__ static dim3 group_index() { return blockIdx; }
  __device__ static dim3 thread_index() { return threadIdx; }
  __device__ static dim3 group_dim() { return blockDim; }
};
struct grid_group {
  using count = unsigned long long;
  __device__ static count size() { return count(gridDim.x) * blockDim.x; }
  __device__ static count num_threads() { return size(); }
  __device__ static count thread_rank() {
    return count(blockIdx.x) * blockDim.x + threadIdx.x;
  }
};
inline __device__ thread_block this_thread_block() { return {}; }
inline __device__ grid_group this_grid() { return {}; }
inline __device__ void sync(thread_block) { __syncthreads(); }
}
namespace c10 { struct Half; struct BFloat16; }
namespace at {
using namespace c10;
template <class T>
using opmath_type = std::conditional_t<sizeof(T) == 2, float, T>;
}
namespace torch { using namespace c10; }
"""
# PyTorch's 16-bit types do their arithmetic in float32.
_TORCH_TYPE = """
namespace c10 {
struct alignas(2) NAME {
  unsigned short x;
  NAME() = default;
  __device__ NAME(float v) : NAME(CUDA(v)) {}
  __device__ NAME(CUDA v) : x(CUDA_raw(v).x) {}
  __device__ operator CUDA() const { CUDA_raw r; r.x = x; return r; }
  __device__ operator float() const { return float(operator CUDA()); }
};
"""
_TORCH_OPERATOR = """
inline __device__ NAME operator@(NAME x, NAME y) { return float(x) @ float(y); }
inline __device__ float operator@(NAME x, float y) { return float(x) @ y; }
inline __device__ float operator@(float x, NAME y) { return x @ float(y); }
inline __device__ NAME& operator@=(NAME& x, NAME y) { return x = x @ y; }
"""


def prelude(code: str) -> str:
    """A header with what `code` names, and does not define for itself."""
    words = set(re.findall(r"\w+", code))

    def wanted(name: str) -> bool:
        own = rf"(?:typedef\b[^;]{{0,200}}\b{name}\s*;|(?:using|define)\s+{name}\b)"
        return name in words and not re.search(own, code)

    parts = ["#include <cuda_fp16.h>", _STD]
    if re.search("bfloat|BFloat", code):
        parts.append("#include <cuda_bf16.h>")
    for name, meaning in _INTEGERS.items():
        if wanted(name):
            parts.append(
                f"typedef {meaning} {name}; namespace std {{ using ::{name}; }}"
            )
    parts += [f"#define {k} {value}" for k, value in _MACROS.items() if wanted(k)]
    for name, cuda in (("Half", "__half"), ("BFloat16", "__nv_bfloat16")):
        if name in words:
            operators = "".join(_TORCH_OPERATOR.replace("@", sign) for sign in "+-*/")
            text = _TORCH_TYPE + operators + "}"
            parts.append(text.replace("NAME", name).replace("CUDA", cuda))
    return "\n".join(parts) + "\n"
