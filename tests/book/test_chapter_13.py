"""What chapter 13 says in prose, held against the records and against Inductor."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from chapter_text import Chapter
from pytest import approx
from record_rows import by

from vecadd import experiments as ex
from vecadd.exercises.exercise import FILES
from vecadd.experiments import fusing
from vecadd.experiments.kernels import fused

pytestmark = pytest.mark.usefixtures("recorded")
CHAPTER = Chapter(13)
LOGGING, KERNEL, COMPARISON = re.findall(r"(?s)```python\n(.*?)```", CHAPTER.prose)
(LAYER,) = (source for source in CHAPTER.sources if source.startswith("def layer"))
(VERSION,) = CHAPTER.figures("in PyTorch #,")
same_torch = pytest.mark.skipif(
    not torch.__version__.startswith(f"{VERSION}."),
    reason=f"the chapter shows the kernel of PyTorch {VERSION}",
)


def test_counting_arrays_predicts_the_gain(any_card):
    eager, one = 3 * 3 + 2, 4
    CHAPTER.gives("makes # arrays, or # bytes", eager, 2 * eager)
    CHAPTER.gives("which is # bytes for each element", 2 * one)
    CHAPTER.gives("should be # times", eager / one)
    CHAPTER.gives("almost exactly the # times", eager / one)
    (flops,) = CHAPTER.figures("does # FLOPs for each element")
    CHAPTER.gives("intensity is # FLOPs per byte", flops / (2 * one))
    gains = by(ex.fusion(), value="vs_torch")
    assert gains.pop("eager") == 1
    assert all(gain == approx(eager / one, rel=0.02) for gain in gains.values())


def test_the_ridge_point_of_the_h100():
    card = ex.fusion().card
    ticks = ex.throughputs().row(work="tick")["per_ns"]
    flops = card.sms * 128 * 2 * ticks  # 128 multiply-adds in each cycle of an SM
    CHAPTER.gives("ridge point is about # FLOPs", flops / card.pin_gb_per_s)


def test_the_compiler_is_timed_with_its_own_autotuner():
    CHAPTER.says("the compiler's own autotuner, unchanged")
    assert "compiler_at_its_best" not in inspect.getsource(fusing)


@same_torch
def test_the_kernel_is_the_one_that_inductor_generates():
    script = Path(__file__).with_name("inductor_kernel.py")
    assert LAYER.split("return ")[1] in script.read_text()
    code = subprocess.check_output([sys.executable, script], text=True)
    assert KERNEL in code
    call = code.split("def call(")[1].split("return")[0]
    assert call.count("empty_strided_cuda(") == call.count(".run(") == 1
    assert call.count("assert_size_stride(") == 3


def test_the_reading_of_the_kernel():
    CHAPTER.says("three calls of `tl.load` and one of `tl.store`")
    assert (KERNEL.count("tl.load("), KERNEL.count("tl.store(")) == (3, 1)
    assert KERNEL.count("None).to(tl.float32)") == 3
    assert KERNEL.count("tmp0") == 3 and "int64" not in KERNEL


@same_torch
def test_the_logging_code_prints_that_kernel(device):
    if device == "cpu":
        pytest.skip("for a CPU, Inductor generates C++")
    program = f"import torch\n{LAYER}\n{LOGGING}"
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert all(line in done.stderr for line in KERNEL.splitlines())


def test_the_comparison_with_float64_passes(device):
    torch.manual_seed(0)
    a, b, c = torch.randn(3, 4096, device=device).half()
    names = {"torch": torch, "a": a, "b": b, "c": c, "d": fused(a, b, c)}
    exec(f"{LAYER}\n{COMPARISON}", names)
    CHAPTER.gives("one part in #,", 1 / torch.finfo(torch.half).eps)


def test_fusion_rounds_better(any_card):
    best = by(ex.fused_rounding(), value="share_best_possible")
    CHAPTER.says("about one element in six")
    assert best.pop("eager") == approx(5 / 6, abs=0.02)
    assert min(best.values()) > 0.999


def test_the_spacing_of_float16_near_100():
    x = torch.tensor(100).half()
    CHAPTER.gives("are 1/# apart", 1 / float(torch.nextafter(x, 2 * x) - x))


def test_the_worked_answer():
    (arrays,) = CHAPTER.figures("read or write # arrays")
    moved, rate, ms = CHAPTER.figures("moves # GB, which at # GB/s takes # ms")
    assert (moved, ms) == (4 * arrays, round(1e3 * moved / rate))
    assert rate == approx(ex.fusion().row(kernel="fused")["gb_per_s"], rel=0.02)
    CHAPTER.gives("moves # GB and takes # ms", 4 * 7, 4 * 7e3 / rate)
    CHAPTER.gives("save # of the # bytes", 2 * 2 * 2, 4 * 7)


def test_the_gain_that_the_gates_exercise_quotes():
    task = (FILES / "swiglu/task.md").read_text()
    (gain,) = CHAPTER.figures("it is # times as fast as eager", task)
    row = ex.activations().row(kernel="SwiGLU")
    assert row["eager_us"] / row["time_us"] == approx(gain, abs=0.005)
