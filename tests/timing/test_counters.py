"""The profiler's counters: reading them, doing without them, and what they confirm."""

import pytest
import torch

import vecadd
from vecadd import experiments
from vecadd.experiments.kernels import TRANSPOSERS, scattered
from vecadd.kernels import LADDER, float4, naive
from vecadd.timing import counters, toolkit
from vecadd.timing.errors import CannotMeasure
from vecadd.timing.layouts import LAYOUTS
from vecadd.tuned.tracing import trace_add

TABLE = """==PROF== Connected to process 1
"ID","x.sum","y.ratio"
"","byte",""
"0","1,024","0.5"
==PROF== Disconnected from process 1
"""


def test_a_table_is_read_past_its_units_and_commas():
    assert counters.parse(TABLE, ["x.sum"], 1) == [{"x.sum": 1024}]


@pytest.mark.parametrize(
    ("printed", "message"),
    [
        ("==ERROR== ERR_NVGPUCTRPERM - The user does not", "Run as root"),
        ("==ERROR== Failed to initialize the profiler.", "Failed to initialize"),
        ("", "printed nothing"),
        (TABLE.replace("1,024", "n/a"), "lacks a counter"),
    ],
)
def test_each_failure_of_ncu_is_named(printed, message):
    with pytest.raises(CannotMeasure, match=message):
        counters.parse(printed, ["x.sum"], 1)


def test_without_ncu_the_record_is_read_and_the_reason_given(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setattr("vecadd.timing.live.has_usable_gpu", lambda: True)
    monkeypatch.setattr("vecadd.timing.profile.require_free", lambda _: None)
    monkeypatch.setattr(counters, "launch_of", lambda *_: {})
    result = vecadd.profile([naive, naive.replace(block=96)])
    assert not result.live and result.rows[0]["load_requests"] == 8192**2 // 16
    assert "needs ncu" in result.remark
    assert "no counters for naive, block=96" in result.remark


def test_profile_takes_only_kernels(recorded):
    for given in ([vecadd.add], [torch.add], []):
        with pytest.raises(TypeError, match="one or more kernels"):
            vecadd.profile(given)


def test_the_trace_counts_what_the_hardware_counted(any_card):
    kernels, n = [*LADDER, scattered], 2**18
    for kernel, row in zip(kernels, vecadd.profile(kernels).rows, strict=True):
        trace, scale = vecadd.trace(kernel, n), row["n"] // n
        for kind, totals in (("load", trace.loads), ("store", trace.stores)):
            assert scale * totals.requests == row[f"{kind}_requests"]
            assert scale * totals.sectors == pytest.approx(row[f"{kind}_sectors"], 0.01)


def test_and_so_do_its_wavefronts(recorded):
    def agree(trace, row):
        for each in trace.shared.rows:
            scale, kind = 8192**2 // trace.n, each["kind"]
            assert scale * each["requests"] == row[f"shared_{kind}_requests"]
            counted = row[f"shared_{kind}_wavefronts"]
            assert scale * each["wavefronts"] == pytest.approx(counted, rel=0.15)
        return len(trace.shared.rows)

    rows = experiments.transpose_counters().rows
    traces = [vecadd.trace(kernel, 128**2) for kernel in TRANSPOSERS[128]]
    assert list(map(agree, traces, rows)) == [0, 2, 2]
    a = torch.empty(128, 128).half()
    row = experiments.layout_counters().row(kernel="8192², transposed")
    assert row["kernel"] in LAYOUTS and agree(trace_add(a.T, a), row) == 2


@pytest.mark.gpu
def test_a_live_profile():
    try:
        toolkit.find("ncu")
    except CannotMeasure as reason:
        pytest.skip(str(reason))
    result = vecadd.profile(float4.replace(block=96), 2**20)
    if not result.live:
        pytest.skip(result.remark)
    row = result.row()
    assert (row["load_requests"], row["load_sectors"]) == (2**13, 2**17)
    assert 0 < row["occupancy"] <= 1 and 0 < row["stall_long_scoreboard"] < 1
