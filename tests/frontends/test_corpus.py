"""Each bug in corpus.cu gets the same finding, whichever way it comes in."""

import re
from pathlib import Path

import pytest
import torch

import vecadd
from vecadd.cli import main
from vecadd.compiling.source_file import read_source
from vecadd.frontends.building import Build, Source
from vecadd.frontends.host_function import check_host_function
from vecadd.frontends.notes import Notes
from vecadd.frontends.program import run_build
from vecadd.frontends.transcript import Transcript
from vecadd.kernel_types.operation import ADD
from vecadd.model.known import known_probes

FILE = Path(__file__).with_name("corpus.cu")


def expected_findings():
    """For each kernel, the severity, kind and line that its comment gives."""
    found = {}
    for number, line in enumerate(FILE.read_text().split("\n"), 1):
        if kernel := re.match(r"__global__ void (\w+)", line):
            own = found[kernel[1]] = []
        if comment := re.search(r"  // (\w+) (\S+)$", line):
            own.append((*comment.groups(), number))
    return found


EXPECTED = expected_findings()
# A program has no reference and only its own size, so these are out of its reach.
NEED_A_SEARCH = "subtracts", "overwrites", "narrow_index"
each_kernel = pytest.mark.parametrize("name", EXPECTED)


def summary(findings):
    return [(f.severity, f.kind, f.line) for f in findings]


def assert_found(name, found):
    """What is never written has no store to point at, so its line may differ."""
    expected = EXPECTED[name]
    assert [each[:2] for each in found] == [each[:2] for each in expected]
    assert found == expected or expected[0][1] == "unwritten"


def kernel_of(name):
    return vecadd.CudaKernel(FILE, name, dependent_launch=name == "loads_early")


def without_limits(found):
    """Any grid of one thread an element runs out at some length, and says so."""
    return [each for each in found if each[:2] != ("warning", "index-overflow")]


@each_kernel
def test_as_a_preset(name):
    assert_found(name, without_limits(summary(vecadd.check(kernel_of(name)).findings)))


@each_kernel
def test_as_python_host_code(name):
    kernel = kernel_of(name)

    def run(a, b):
        c = torch.empty_like(a)
        kernel[-(-len(a) // 256), 256](a.contiguous(), b.contiguous(), c, len(a))
        return c

    def inputs(n):
        return torch.randn(n), torch.randn(n)

    report = vecadd.check(run, inputs=inputs, reference=torch.add)
    assert_found(name, without_limits(summary(report.findings)))


@pytest.fixture(scope="module")
def program():
    return vecadd.CudaProgram(FILE)


@each_kernel
def test_as_with_the_host_option(name, program):
    report = check_host_function(getattr(program, f"host_{name}"), None, lambda _: ADD)
    assert_found(name, without_limits(summary(report.findings)))


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    return Build(Source(read_source(FILE), []), tmp_path_factory.mktemp("built"))


@pytest.mark.parametrize("name", [x for x in EXPECTED if x not in NEED_A_SEARCH])
def test_in_a_whole_program(name, build):
    outcome = run_build(build, [name], Notes(60), Transcript(), known_probes())
    assert_found(name, summary(outcome.findings))


CLAMP = """
__global__ void clamp(const float* a, float* c, long long n) {
  long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) c[i] = a[i] != a[i] ? a[i] : fminf(fmaxf(a[i], -1), 1) * %s;
}
"""


@pytest.mark.parametrize(("factor", "passes"), [("1.000006f", False), ("1.0f", True)])
def test_there_is_one_default_tolerance(factor, passes, tmp_path):
    (path := tmp_path / "clamp.cu").write_text(CLAMP % factor)
    kernel = vecadd.CudaKernel(path)

    def run(a):
        kernel[-(-len(a) // 256), 256](a, c := torch.empty_like(a), len(a))
        return c

    report = vecadd.check(
        run, inputs=lambda n: torch.randn(n), reference=lambda a: a.clamp(-1, 1)
    )
    status = main(["check", str(path), "--reference", "a.clamp(-1, 1)"])
    assert (report.passed, status == 0) == (passes, passes)
