"""An integer division by zero is an error only if its result is used."""

import subprocess
import sys

import pytest
import torch
import triton
import triton.language as tl

import vecadd

# The division is in assembly, or the compiler would move it under the guard.
SOURCE = """
__device__ int calls;
__global__ void divide(int* x, const int* d, int n) {
  int i = threadIdx.x, q, value = i < n ? x[i] : 0, divisor = i < n ? d[i] : 0;
  asm volatile("div.s32 %0, %1, %2;" : "=r"(q) : "r"(value), "r"(divisor));
  if (i < n) USE;
}"""


def launcher(use="x[i] = q"):
    return vecadd.CudaKernel(SOURCE.replace("USE", use))[1, 32]


def operands(*divisors):
    return torch.full((3,), 12).int(), torch.tensor(divisors).int(), 3


@triton.jit
def remainders(x, d, n):
    i = tl.arange(0, 128)
    tl.store(x + i, tl.load(x + i, i < n) % tl.load(d + i, i < n), i < n)


def in_triton(*arguments):
    remainders[(1,)](*arguments)


@pytest.mark.parametrize("run", [launcher(), in_triton], ids=["cuda", "triton"])
def test_the_checker_minds_only_a_result_that_is_used(run):
    assert vecadd.check(run, inputs=operands(1, 2, 5)).passed
    [found] = vecadd.check(run, inputs=operands(1, 0, 5)).errors
    assert "thread 1 of block 0 divides an integer by zero" in found.what
    assert "div.s32" in found.code or " % " in found.code


def test_a_plain_launch_takes_effect_once_though_it_is_repeated(capsys):
    x, d, n = operands(1, 2, 5)
    run = launcher('{ x[i] = q; if (!i) printf("%d ", ++calls); }')
    run(x, d, n), run(x, d, n)
    assert x.tolist() == [12, 3, 0] and capsys.readouterr().out == "1 2 "
    with vecadd.simulate():
        in_triton(x, d + 4, n)
    assert x.tolist() == [2, 3, 0]


@pytest.mark.parametrize(
    "use", ["x[i] = q", "if (q > 99) x[i] = 0", "x[i] = d[q % 2]", 'printf("%d", q)']
)
def test_a_plain_launch_does_not_guess_a_result_that_is_used(use):
    with pytest.raises(vecadd.SimulatorError, match=r"(?s)divided by zero.*line 5"):
        launcher(use)(*operands(1, 0, 5))


def test_a_loop_is_not_blamed_for_iterations_that_never_run():
    kernel = vecadd.CudaKernel("""
    __global__ void shares(int* x, int n) {
      #pragma unroll 1
      for (int i = 0; i < n; i++) x[i] = 1000 / (n - i);
    }""")
    kernel[1, 1](x := torch.zeros(500).int(), 500)
    assert x.tolist() == [1000 // (500 - i) for i in range(500)]


SCRIPT = """
import torch, triton, triton.language as tl

@triton.jit
def remainders(x, d, n):
    i = tl.arange(0, 128)
    tl.store(x + i, tl.load(x + i, i < n) % tl.load(d + i, i < n), i < n)

for divisors in ([1, 2, 5], [2, 3, 4], [3, 4, 5], [1, 0, 5]):
    x = torch.full((3,), 12, device="cuda")
    remainders[(1,)](x, torch.tensor(divisors, device="cuda"), 3)
    print(x.tolist())
"""


def test_a_script_is_told_of_a_zero_that_follows_harmless_ones(tmp_path):
    (path := tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "vecadd", "run", str(path)]
    done = subprocess.run(command, capture_output=True, text=True)
    said = " ".join(done.stderr.split())
    assert done.stdout.startswith("[0, 0, 2]\n[0, 0, 0]\n[0, 0, 2]\n")
    assert done.returncode == 1 and "thread 1 of block 0 divides an integer" in said
