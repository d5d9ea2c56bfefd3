"""The order of work, in streams.cu and streams.py. Each bug has a right twin."""

import re
import subprocess
import sys

import numpy as np
import pytest
from frontends.case_files import HERE, built, comments, faults

from vecadd.display import Code
from vecadd.frontends.building import Source
from vecadd.frontends.notes import Notes
from vecadd.frontends.program import run_build, run_program
from vecadd.frontends.script import run_script
from vecadd.frontends.transcript import Transcript
from vecadd.launching.routing import Target
from vecadd.model.known import known_probes
from vecadd.sanitizer.byte_sets import ByteSet

CASES, SCRIPT = comments("streams.cu"), HERE / "streams.py"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    build = built("streams.cu", tmp_path_factory.mktemp("built"))
    return lambda *words: run_build(
        build, words, Notes(60), Transcript(), known_probes()
    )


def test_a_busy_page_does_not_hide_a_later_race(run):
    outcome = run("a_busy_page", "bug")
    assert outcome.errors and "host's accesses" in outcome.unchecked[0], outcome


def test_every_case_has_its_comment():
    assert len(CASES) == (HERE / "streams.cu").read_text().count("CASE(") - 1


@pytest.mark.parametrize("case", CASES)
def test_a_missing_wait_is_found_on_its_line(run, case):
    (line, comment), outcome = CASES[case], run(case, "bug")
    verdict, _, words = comment.partition(": ")
    found = [(f"{f.severity} {f.kind}", f.line) for f in faults(outcome)]
    assert found == [(verdict, line)] and outcome.status == 0, outcome
    assert words in faults(outcome)[0].message


@pytest.mark.parametrize("case", CASES)
def test_its_twin_is_accused_of_nothing(run, case):
    outcome = run(case)
    assert outcome.passed and not faults(outcome) and outcome.status == 0, outcome
    assert not any("host's accesses" in each for each in outcome.unchecked)


@pytest.mark.gpu
def test_a_card_runs_each_twin(tmp_path):
    program = built("streams.cu", tmp_path, arch=Target.current().arch).link(real=True)
    runs = [[case] for case in CASES] + [["a_time_of_an_untimed_event", "bug"]]
    failed = [x for x in runs if subprocess.run([program, *x], timeout=60).returncode]
    assert not failed


@pytest.mark.sweep
@pytest.mark.parametrize("defines", [[], ["CUDA_API_PER_THREAD_DEFAULT_STREAM"]])
def test_the_default_stream_may_be_per_thread(defines):
    code = """
    __global__ void add(int* x) { *x += 1; }
    int main() {
      int* x;
      cudaStream_t stream;
      cudaStreamCreate(&stream), cudaMallocManaged(&x, 4);
      add<<<1, 1, 0, stream>>>(x);
      add<<<1, 1>>>(x);
      cudaFree(x);
    }"""
    outcome = run_program(Source(Code(code, "two.cu"), defines=defines))
    assert [f.kind for f in faults(outcome)] == ["race"] * len(defines), outcome


@pytest.mark.sweep
def test_a_program_with_no_means_to_signal_must_wait():
    code = """
    #include <unistd.h>
    int main() {
      int *host, *x;
      cudaMallocHost(&host, 8), cudaMalloc(&x, 4), cudaMemset(x, 0, 4);
      for (int k = 0; k < 2; k++) {
        cudaMemcpyAsync(host + k, x, 4, cudaMemcpyDeviceToHost);
        cudaLaunchHostFunc(0, [](void*) {}, nullptr);
      }
      usleep(500000);
      return host[0];
    }"""
    outcome = run_program(Source(Code(code, "sleeps.cu")))
    assert [(f.kind, f.line) for f in outcome.errors] == [("race", 11)], outcome


def test_a_script_s_missing_waits_are_found_on_their_lines():
    lines = enumerate(SCRIPT.read_text().split("\n"), 1)
    wanted = {k: found[1] for k, x in lines if (found := re.search(r"\S  # (.*)", x))}
    outcome = run_script(SCRIPT, ["bug"])
    found = [(f.severity, f.kind, f.line) for f in faults(outcome)]
    assert found == [("error", "race", line) for line in wanted], outcome
    for finding in faults(outcome):
        assert wanted[finding.line] in finding.message


def test_a_script_s_twins_are_accused_of_nothing():
    outcome = run_script(SCRIPT, ["right"])
    assert outcome.passed and not faults(outcome) and outcome.status == 0, outcome


@pytest.mark.gpu
def test_a_card_runs_the_script_s_twins():
    subprocess.run([sys.executable, SCRIPT, "right"], check=True)


def test_strided_sets_overlap_just_when_they_share_a_byte():
    random = np.random.default_rng(0)

    def draw():
        start, width, *axes = random.integers([0, 1, 1, 0, 1, 0], [40, 5, 5, 12, 4, 30])
        rows, columns = axes[:2], axes[2:]
        cells = np.indices((width, rows[0], columns[0])).reshape(3, -1)
        own = {*(start + np.array([1, rows[1], columns[1]]) @ cells)}
        return ByteSet.strided(start - 7, width, [rows, columns]).shifted(7), own

    for _ in range(500):
        (one, its), (other, others) = draw(), draw()
        assert one.overlaps(other) == bool(its & others)
        assert {*np.flatnonzero(one.holds(np.arange(200)))} == its
