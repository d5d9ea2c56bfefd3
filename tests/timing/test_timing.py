from importlib import import_module
from unittest.mock import patch

import pytest
import torch
from helpers import cuda
from torch._inductor.utils import run_and_get_code

import vecadd
from vecadd.kernels import float4, half2, naive, triton_add
from vecadd.timing import memory, peers
from vecadd.timing.contenders import named, verify
from vecadd.timing.layouts import LAYOUTS, random_maker
from vecadd.timing.memory import random_operands
from vecadd.timing.timers import Timing, time_calls


def around(median, spread):
    return Timing(tuple(median * (1 + spread * k) for k in (-9, -0.5, 0, 0, 0, 0.5, 9)))


def test_outliers_move_neither_median_nor_spread():
    assert around(100, 0.02).median == 100
    assert around(100, 0.02).spread == pytest.approx(0.02)


@pytest.mark.parametrize(
    ("median", "spread", "verdict"),
    [
        (101, 0.02, "tie"),
        (103, 0.02, "slower"),
        (97, 0.02, "faster"),
        (100.4, 0, "tie"),
        (100.6, 0, "slower"),
    ],
)
def test_a_difference_inside_the_noise_is_a_tie(median, spread, verdict):
    assert around(median, spread).verdict(around(100, spread)) == verdict


@pytest.mark.parametrize(
    ("free_gb", "side"), [(80, 16384), (15, 16384), (4, 8192), (1.5, 4096)]
)
def test_sizes_are_fitted_to_free_memory(monkeypatch, free_gb, side):
    monkeypatch.setattr(memory, "free_bytes", lambda: free_gb * 1e9)
    assert memory.largest() == side**2


def test_a_full_card_is_an_error_that_says_so(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda: 3e8)
    with pytest.raises(memory.CannotMeasure, match="300 MB free"):
        memory.largest()


def test_names_are_distinct_and_torch_is_always_there():
    assert list(named([naive, naive, vecadd.add])) == [
        *("naive", "naive (2)", "vecadd.add", "torch.add")
    ]
    assert named({"torch.add": naive}) == {
        "torch.add (2)": naive,
        "torch.add": torch.add,
    }


@pytest.mark.parametrize(
    ("contender", "message"),
    [
        (
            cuda("if (i < n) c[i] = a[i] - b[i];"),
            r"element 0 of 300 should be .*, but is",
        ),
        (cuda("if (i < n - 1) c[i] = a[i] + b[i];"), "element 299 .* left unwritten"),
        (lambda a, b, out: a + b, "left unwritten"),
        (lambda a, b, out: out.copy_(a.add_(b)), "changes its inputs"),
    ],
)
def test_a_wrong_contender_is_not_timed(contender, message, device):
    a, b, c = torch.rand(3, 300, device=device).half() + 1
    with pytest.raises(vecadd.WrongResult, match=message):
        verify("mine", contender, (a, b, c))


@pytest.mark.gpu
def test_each_round_takes_every_call_once_in_a_new_order():
    seen = []
    timings = time_calls({k: lambda k=k: seen.append(k) for k in "xyz"}, rounds=9)
    rounds = [tuple(seen[i : i + 3]) for i in range(0, len(seen), 3)]
    assert len(rounds) == 12 and len(set(rounds)) > 1
    assert all(sorted(each) == list("xyz") for each in rounds)
    assert [len(timing.samples) for timing in timings.values()] == [9, 9, 9]


@pytest.mark.gpu
@pytest.mark.parametrize("method", ["single", "graph"])
@pytest.mark.parametrize("cold", [True, False])
def test_a_live_comparison(method, cold):
    mine = cuda("if (i < n) c[i] = b[i] + a[i];")
    result = vecadd.compare([mine, triton_add], [1001, 2**20], method=method, cold=cold)
    assert result.live and "Measured just now" in repr(result)
    assert [row["kernel"] for row in result.rows] == [
        "k",
        "triton_add",
        "torch.add",
    ] * 2
    for row in result.rows:
        baseline = result.row(kernel="torch.add", n=row["n"])
        assert row["gb_per_s"] == pytest.approx(6 * row["n"] / row["time_us"] / 1e3)
        assert row["vs_torch"] == pytest.approx(baseline["time_us"] / row["time_us"])
    assert "triton_add" in result.plot().alt and "k" in result.roofline().alt


@pytest.mark.gpu
def test_graphs_rotate_through_distinct_operands_only_when_cold():
    for cold, sets in ((True, 100), (False, 1)):
        seen = set()

        def spy(a, b, out, seen=seen):
            seen.add(a.data_ptr())
            half2(a, b, out)

        vecadd.compare([spy], [10**6], method="graph", cold=cold)
        assert len(seen) == sets


@pytest.mark.gpu
def test_compare_checks_first():
    with pytest.raises(vecadd.WrongResult, match="k was not timed"):
        vecadd.compare([cuda("if (i < n) c[i] = a[i];")], [4096])


@pytest.mark.gpu
def test_a_size_that_does_not_fit_shrinks_with_a_remark():
    result = vecadd.compare([float4], [2**40])
    assert result.rows[0]["n"] < 2**40 and "do not fit on the card" in repr(result)


@pytest.mark.gpu
def test_torch_compile_is_not_given_another_layouts_code():
    """Code for aligned inputs would copy the misaligned ones at each call."""
    names = "8192²", "8192², odd offsets"
    compiled = []

    def keeping(*given):
        compiled.append(make(*given))
        return compiled[-1]

    make = peers.compiled
    with patch.object(peers, "compiled", keeping):
        layouts = {name: LAYOUTS[name] for name in names}
        peers.race_layouts(layouts, torch.float16, ["single"], ["torch.compile"])
    a, b, c = random_maker(layouts[names[1]], torch.float16)()
    torch.cuda.reset_peak_memory_stats()
    compiled[1](a, b, out=c)
    assert torch.cuda.max_memory_allocated() < torch.cuda.memory_allocated() + a.nbytes


@pytest.mark.gpu
def test_each_compiler_peer_has_its_own_timer_and_launch():
    """The caches would hand the kernels of one setting to the next."""
    timer = import_module("torch._inductor.runtime.benchmarking").benchmarker
    operands = random_operands(2**20 + 4096)
    for name in "torch.compile", "torch.compile, stock timer":
        with patch.object(timer, "benchmark_gpu", wraps=timer.benchmark_gpu) as stock:
            _, (code,) = run_and_get_code(peers.compiled, name, operands)
        assert stock.called == ("stock" in name) and "gdc_wait" not in code
    if torch.cuda.get_device_capability() >= (9, 0):
        _, (code,) = run_and_get_code(peers.compiled, "torch.compile, PDL", operands)
        assert "gdc_wait" in code
