"""What chapter 10 says, held against the records and the code."""

import re
import subprocess
from contextlib import nullcontext

import pytest
import torch
from chapter_text import Chapter
from helpers import imported, pair, skip_before
from record_rows import by

import vecadd
from listings import launches_of, listing, solving
from vecadd import experiments as ex
from vecadd.display import Code
from vecadd.experiments.kernels import plain_pdl
from vecadd.frontends.building import Build, Source
from vecadd.launching.capture import captured
from vecadd.launching.routing import Route, Target

CHAPTER = Chapter(10)
gives, says = CHAPTER.gives, CHAPTER.says
pytestmark = pytest.mark.usefixtures("recorded")
# Each add reads the last one's result, so one that starts too soon drops a count.
COUNT = """
#include <cstdio>
#include <vector>

int main() {
  const int n = 1 << 20;
  std::vector<unsigned short> bits(n, 0x3c00);  // 1, as a float16
  __half *ones, *count;
  cudaStream_t stream;
  if (cudaStreamCreate(&stream)) return 1;
  if (cudaMalloc(&ones, 2 * n) || cudaMalloc(&count, 2 * n)) return 2;
  cudaMemcpy(ones, bits.data(), 2 * n, cudaMemcpyHostToDevice);
  cudaMemset(count, 0, 2 * n);
  if (cudaDeviceSynchronize()) return 3;
  for (int k = 0; k < 1024; k++)
    if (launch_add(count, ones, count, n, stream)) return 4;
  if (cudaStreamSynchronize(stream)) return 5;
  if (cudaMemcpy(bits.data(), count, 2 * n, cudaMemcpyDeviceToHost)) return 6;
  int right = 0;
  for (unsigned short each : bits) right += each == 0x6400;  // 1,024
  printf("%d", right);
}
"""


def running_on(device):
    return vecadd.simulate() if device == "cpu" else nullcontext()


def test_host_times(any_card):
    us = by(ex.host_time(), "call", "host_us")
    assert 0.5 < us["a bare launch"] / us["torch.add"] < 1
    assert us["vecadd.add"] <= 1.25 * us["torch.add"]
    assert 2 * us["torch.add"] < us["float4"] < us["triton_add"]


def test_a_loop_is_flat_and_a_graph_is_not():
    rows = {row["n"]: row for row in ex.loops_and_graphs().rows}
    assert rows[2**22]["loop_us"] < 1.2 * rows[2**10]["loop_us"]
    assert rows[2**10]["graph_us"] == pytest.approx(1, abs=0.2)
    assert rows[2**24]["loop_us"] < 1.1 * rows[2**24]["graph_us"]
    gives("the smallest add takes about # µs", rows[2**10]["graph_us"])


def test_the_two_predictions():
    us, rate = CHAPTER.figures("# µs of host time, and that an H100 moves # GB/s")
    mb = us * rate / 1e3
    gives("In # µs the card moves # MB", us, mb)
    gives("that is # million elements", mb / 6)
    gives("about # on each side", (1e6 * mb / 6) ** 0.5)
    (us,), (rate,) = map(CHAPTER.figures, ("takes # µs for 1024²", "DRAM moves # GB/s"))
    mb = 6 * 1024**2 / 1e6
    least = 1e3 * mb / rate
    gives("take # MB, and moving them at # GB/s takes # µs", mb, rate, least)
    gives("at most # µs of the # µs", us - least, us)
    gives("possible speed-up is #×", us / least)
    large = 256 * least
    gives("an add takes about # µs, so", round(large, -1))
    gives("a saving of # µs is only #%", us - least, 100 * (us - least) / large)


def test_overlap_shrinks_the_gap_and_only_early_loads_lose_counts(any_card):
    def gap(kind):
        first, second, *_ = ex.launch_timeline().where(kernel=kind).rows
        return second["released_us"] - first["ended_us"]

    assert 0 < gap("dependent") < 0.6 * gap("ordinary")
    overlap = ex.dependent_launch()
    us = by(overlap.where(method="graph", n=1024**2))
    assert us["prefetch 2 MiB"] < 0.95 * us["dependent"] < 0.85 * us["float4"]
    assert set(by(overlap.where(method="single"), value="verdict").values()) == {
        "tie",
        None,
    }
    assert {r["least"] for r in ex.early_loads().where(kernel="prefetch all").rows} == {
        1000
    }
    assert (
        min(r["most"] for r in ex.early_loads().where(kernel="loads_early").rows) < 1000
    )


def test_what_pdl_and_the_prefetch_each_save_on_the_h100():
    us = by(ex.dependent_launch().where(method="graph", n=1024**2))
    plain, pdl, both = us["float4"], us["dependent"], us["prefetch 2 MiB"]
    gives("saves # µs, and the prefetch saves another # µs", plain - pdl, pdl - both)
    says("a little over half of the possible saving")
    assert 0.5 < (plain - both) / (plain - 6 * 1024**2 / 3100e3) < 0.65
    ours = us["vecadd.add"]
    gives("is # times and not # times", pdl / ours, us["torch.add"] / ours)
    says("kernels that use PDL with a `torch.add` that does not")


def test_prefetching_everything_hurts_only_the_h200():
    h100, h200 = (
        by(result.where(method="graph", n=16384**2))
        for result in ex.dependent_launch.on_each_card()
    )
    assert h100["prefetch all"] <= h100["dependent"]
    assert 1.02 < h200["prefetch all"] / h200["dependent"] < 1.05
    loss = h200["prefetch all"] / h200["dependent"] - 1
    gives("makes the largest add #% slower", 100 * loss)


def test_the_worked_answer():
    count, ms = CHAPTER.figures("# small kernels from Python, and takes # ms")
    (busy,), gaps = CHAPTER.figures("add up to # ms"), count / 1e3
    gives("takes # µs for each kernel", 1e3 * ms / count)
    gives("busy for only # µs", 1e3 * busy / count)
    gives("take # + # = # ms", busy, gaps, busy + gaps)
    gives("the gaps are #% of the step", 100 * gaps / (busy + gaps))


def test_the_host_timer_runs(device):
    a, b = pair(1024, device)
    names = {"torch": torch, "a": a, "b": b, "c": torch.zeros_like(a)}
    with running_on(device):
        exec(listing(CHAPTER, "perf_counter"), names)
    assert names["host_us"] > 0 and torch.equal(names["c"], a + b)


def test_a_graph_replays_on_the_new_input(device):
    with running_on(device):
        a, b = pair(1000, "cuda")
        new_input, c = a + 1, torch.zeros_like(a)
        names = {"torch": torch, "a": a, "b": b, "c": c, "new_input": new_input}
        exec(listing(CHAPTER, "CUDAGraph"), names)
        assert torch.equal(c, new_input + b)


def test_torch_compile_takes_the_mode_and_the_options(device):
    a, b = pair(1024, device)
    names = {"torch": torch, "a": a, "b": b}
    # Without a GPU, torch.compile still rejects a mode or an option that it lacks.
    with torch.compiler.set_stance("force_eager" if device == "cpu" else "default"):
        for word in "def step", "enable_pdl":
            exec(listing(CHAPTER, word), names)
            torch.testing.assert_close(names["fast_step"](a, b), names["step"](a, b))
    assert torch._inductor.list_mode_options("reduce-overhead") == {
        "triton.cudagraphs": True
    }


def test_the_triton_listing_adds_with_pdl(device, tmp_path):
    skip_before(90, device, "PDL")
    (path := tmp_path / "pdl.py").write_text(listing(CHAPTER, "gdc_wait"))
    launch_add = imported(path).launch_add
    a, b = pair(3008, device)
    c = torch.zeros_like(a)
    with running_on(device):
        launch_add(a, b, c)
    assert torch.equal(c, a + b)
    launches = []
    with captured(Route(launches.append)):
        launch_add(*(x.cpu() for x in (a, b, c)))
    (launch,) = launches
    order = re.findall(r"griddepcontrol\.\w+|ld\.global", launch.binary.ptx)
    assert order[:2] == ["griddepcontrol.launch_dependents", "griddepcontrol.wait"]
    assert launch.dependent


def test_the_pdl_listing_compiles_to_the_two_instructions_and_adds(tmp_path):
    text = solving(plain_pdl, "launch_add(a, b, c, n, 0);")
    (launch,) = launches_of(text, tmp_path)
    order = re.findall(r"griddepcontrol\.\w+|ld\.global", launch.binary.ptx)
    assert order[:2] == ["griddepcontrol.launch_dependents", "griddepcontrol.wait"]
    assert launch.dependent


@pytest.mark.sweep
def test_the_pdl_listing_without_its_wait_is_a_race(tmp_path):
    unordered = plain_pdl.replace("cudaGridDependencySynchronize();", "")
    (path := tmp_path / "unordered.cu").write_text(
        solving(unordered, "launch_add(a, b, c, n, 0);")
    )
    report = vecadd.check(
        vecadd.CudaProgram(path).solve,
        inputs=(*torch.ones(3, 300).half(), 300),
    )
    assert [finding.kind for finding in report.errors] == ["race"]


def counting_program(folder, arch):
    source = Source(Code(plain_pdl + COUNT, "count.cu"), [])
    return Build(source, folder, arch=arch).link(real=True)


@pytest.mark.gpu
def test_on_a_card_the_pdl_listing_drops_no_count(tmp_path):
    skip_before(90, "cuda", "PDL")
    program = counting_program(tmp_path, Target.current().arch)
    ran = subprocess.run([program], capture_output=True, text=True, check=True)
    assert int(ran.stdout) == 2**20


def test_most_of_the_lead_goes_when_the_peers_have_pdl():
    us = by(ex.against_peers().where(layout="1024²", method="graph"))
    ours = us.pop("vecadd.add")
    with_pdl = min(time for name, time in us.items() if "PDL" in name)
    without = min(time for name, time in us.items() if "PDL" not in name)
    gives(
        "is # times as fast as the best add that has no PDL, but only # times",
        *(without / ours, with_pdl / ours),
    )
    says("The lead that remains is about what the prefetch gains")
    (prefetch,) = CHAPTER.figures("the prefetch saves another # µs")
    assert with_pdl - ours == pytest.approx(prefetch, abs=0.15)


def test_pdl_slows_one_of_the_compilers_kernels_on_the_h200():
    _, h200 = ex.against_peers.on_each_card()
    us = by(h200.where(layout="8192² + row", method="graph"))
    gives(
        "takes # µs without PDL, but # µs with it",
        *(us["torch.compile"], us["torch.compile, PDL"]),
    )
