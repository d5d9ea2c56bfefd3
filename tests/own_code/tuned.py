import torch
import triton
import triton.language as tl


@triton.autotune(
    [triton.Config({"B": 64}), triton.Config({"B": 128})], key=[], restore_value=["x"]
)
@triton.jit
def kernel(x, stride, n, B: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * B + tl.arange(0, B)
    tl.store(x + i * stride, tl.load(x + i * stride, i < n) + 1, i < n)


def run(x):
    assert x.is_cuda
    kernel[lambda meta: (triton.cdiv(len(x), meta["B"]),)](x, x.stride(0), len(x))


def reference(x):
    x += 1


def inputs(n):
    return (torch.randn(n, 2)[:, 0],)
