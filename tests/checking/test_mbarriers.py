"""Two blocks swap their sums by st.async, rightly and then with one step spoiled."""

import pytest
import torch
from helpers import skip_before

import vecadd

SWAP = r"""
#define PTX(text, ...) asm volatile(text :: __VA_ARGS__ : "memory")
__device__ unsigned own(void* p) { return __cvta_generic_to_shared(p); }
__device__ unsigned theirs(void* p) {
  unsigned q;
  asm("mapa.shared::cluster.u32 %0, %1, %2;"
      : "=r"(q) : "r"(own(p)), "r"(~blockIdx.x & 1));
  return q;
}
__device__ int ended(void* barrier, int parity) {
  int yes;
  asm volatile(
      "{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2;"
      "selp.s32 %0, 1, 0, p; }" : "=r"(yes) : "r"(own(barrier)), "r"(parity)
      : "memory");
  return yes;
}
__global__ void __cluster_dims__(2) swap(const float* x, float* y, float* z) {
  __shared__ float box[64];
  __shared__ unsigned long long bar;
  int t = threadIdx.x, i = blockIdx.x * 64 + t;
  // first
  if (t == 0) PTX("mbarrier.init.shared.b64 [%0], 1;", "r"(own(&bar)));
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  __cluster_barrier_arrive_relaxed(); __cluster_barrier_wait();
  if (t == 0)
    PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 256;", "r"(own(&bar)));
  // second
  PTX("st.async.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];",
      "r"(theirs(box + t)), "f"(x[i]), "r"(theirs(&bar)));
  while (!ended(&bar, 0));
  y[i ^ 64] = box[t];
}
"""
FENCE = 'asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");'
MEET = "__cluster_barrier_arrive_relaxed(); __cluster_barrier_wait();"
WAIT = "while (!ended(&bar, 0));"
THROUGH_Z = {"= box[t];": "= box[t] + z[i ^ 64];"}


def checked(edits):
    source = SWAP
    for old, new in edits.items():
        assert source.count(old) == 1
        source = source.replace(old, new)
    kernel = vecadd.CudaKernel(source)

    def run(x):
        kernel[4, 64](x, y := torch.empty_like(x), torch.zeros_like(x))
        return y

    return vecadd.check(run, inputs=(torch.randn(256),), reference=torch.clone)


def test_the_card_and_the_simulator_swap_alike(device):
    skip_before(90, device, "clusters")
    x = torch.randn(256, device=device)
    vecadd.CudaKernel(SWAP)[4, 64](x, y := torch.empty_like(x), torch.empty_like(x))
    assert torch.equal(x, y)


@pytest.mark.parametrize(
    "edits",
    [
        {},
        {FENCE: "__threadfence();"},
        {FENCE: "", "_arrive_relaxed": "_arrive"},
        {"// first": "z[i] = 0;", "_arrive_relaxed": "_arrive"} | THROUGH_Z,
        {"// second": "z[i] = 0; __threadfence();"} | THROUGH_Z,
        {WAIT: f"if (t == 0) {WAIT} __syncthreads();"},
    ],
)
def test_a_right_swap_passes(edits):
    report = checked(edits)
    assert report.passed and not report.findings, report


@pytest.mark.parametrize(
    ("edits", "kind", "words"),
    [
        ({FENCE: ""}, "race", "shared memory"),
        ({FENCE: "__threadfence_block();"}, "race", "shared memory"),
        ({MEET: "__syncthreads();"}, "sync", "may not have started"),
        ({WAIT: ""}, "sync", "without having waited"),
        ({WAIT: "while (ended(&bar, 1));"}, "sync", "without having waited"),
        ({WAIT: "ended(&bar, 0);"}, "sync", "without having waited"),
        ({WAIT: f"if (t < 32) {WAIT}"}, "race", "shared memory"),
        ({"[%0], 256;": "[%0], 260;"}, "endless", "swap"),
        ({"[%0], 1;": "[%0], 2;"}, "endless", "swap"),
        ({"// first": "z[i] = 0;"} | THROUGH_Z, "race", "of z"),
        ({"// second": "z[i] = 0;"} | THROUGH_Z, "race", "of z"),
    ],
)
def test_a_wrong_one_fails(edits, kind, words):
    report = checked(edits)
    assert any(f.kind == kind and words in f.message for f in report.errors), report


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ({"[%0], 256;": "[%0], 128;"}, "first phase has ended"),
        ({"theirs(&bar)": "own(&bar)"}, "in another block"),
    ],
)
def test_what_the_simulator_leaves_out_gets_no_pass(edits, words, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)  # or a card judges
    report = checked(edits)
    assert not report.passed and words in repr(report), report
