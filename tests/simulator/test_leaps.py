"""A loop's turns, run side by side, leave what they leave one after another."""

import pytest
import torch

import vecadd
from vecadd import simulator
from vecadd.launching.capture import launches_of
from vecadd.launching.routing import Target
from vecadd.launching.simulated import lay_out

LOOP = "for (int i = threadIdx.x; i < n; i += blockDim.x)"
# Whether it can leap.
BODIES = {
    f"{LOOP} y[i] = x[i] * i + y[i];": True,
    "for (long i = n - 1; i >= 0; i -= 2) y[i] = x[n - i] + threadIdx.x;": True,
    f"{LOOP} ((float2*)y)[i] = make_float2(x[i], 1000 / (n - i));": False,
    f"{LOOP} y[i + blockDim.x] += y[i];": False,
    f"{LOOP} y[i % 40] += x[i];": False,
    f"{LOOP} y[int(x[i]) % 7] += 1;": False,
    f"float sum = 0; {LOOP} y[i] = sum += x[i];": False,
    f"int k = 1; {LOOP} y[i] = k = k * 3 + 1;": False,
    f"int k = 0; {LOOP} y[i] = k += i;": False,
    f"int k = 0; {LOOP} y[i] = k += int(x[i]);": False,
    "for (int i = 0; x[i] < 600; i++) y[i] = 1;": False,
}


def outcome(kernel, threads, hasty):
    x, y = torch.arange(2000.0), torch.ones(2000)
    [launch] = launches_of(lambda: kernel[1, threads](x, y, 700), Target())
    laid, journal, seen = lay_out(launch), simulator.Journal(), []
    simulator.run(
        laid.job,
        laid.memory,
        lambda access, _: seen.append(access),
        journal=journal,
        pulse=lambda batch: setattr(batch, "hasty", hasty),
    )
    return len(seen), (y.tolist(), journal.census, journal.time)


@pytest.mark.parametrize("body", BODIES)
def test_a_leap_changes_nothing_but_the_steps(body):
    source = f"__global__ void k(const float* x, float* y, int n) {{ {body} }}"
    kernel = vecadd.CudaKernel(source)
    for threads in (3, 1):
        (few, leaping), (many, plain) = (
            outcome(kernel, threads, x) for x in (True, False)
        )
        assert leaping == plain
    assert few < many / 2 or not BODIES[body]
