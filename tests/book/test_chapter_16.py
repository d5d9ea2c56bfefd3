"""What chapter 16 says in prose, held against the records and the kernels."""

import re
from functools import partial

import pytest
import torch
import triton.testing
from chapter_text import Chapter
from record_rows import by

import vecadd
from vecadd import experiments as ex
from vecadd.experiments.summing import LARGE, SMALL
from vecadd.kernels import sums
from vecadd.launching.capture import captured
from vecadd.launching.routing import Route, Target
from vecadd.timing.counters import METRICS

pytestmark = pytest.mark.usefixtures("recorded")
CHAPTER = Chapter(16)
says, gives, figures = CHAPTER.says, CHAPTER.gives, CHAPTER.figures
TREES = "divergent", "strided", "tree"
COARSENED = "wide", "block_atomic", "last_block"
BLOCKS = LARGE // 256
WAVEFRONTS = {"divergent": 95, "strided": 95, "tree": 25}  # of one block's loads


def times(n=LARGE):
    return by(ex.sum_ladder().where(n=n))


def peak():
    return ex.sum_ladder().card.pin_gb_per_s


def floor():
    return 4 * LARGE / peak() / 1e3


def atomics_a_nanosecond():
    return ex.throughputs().row(work="contended pass")["per_ns"]


def launches_of(run):
    launches = []
    with captured(Route(launches.append, Target(90), home="meta")):
        run(torch.empty(LARGE, device="meta"))
    return launches


def test_the_floor():
    gives("has # float32 elements, or # MB", LARGE, 4 * LARGE / 1e6)
    gives("is # GB/s, so the floor of this sum is # µs", peak(), floor())
    gives("to the floor of # µs", floor())
    assert figures("our # elements") == [LARGE, LARGE]


def test_one_atomic_for_each_element():
    rate, us = atomics_a_nanosecond(), times()["atomic"]
    gives("about # atomic additions to one address", rate)
    gives("# additions divided by # a nanosecond", LARGE, rate)
    (ms,) = figures("a nanosecond is about # ms")
    assert ms == round(LARGE / rate / 1e6, -1) == pytest.approx(us / 1e3, rel=0.1)
    says("over a thousand times the floor")
    assert us > 1000 * floor()


def test_the_timing_code_runs(device, monkeypatch, capsys):
    (code,) = re.findall(r"(?s)```python\n(.*?)```", CHAPTER.prose)
    if device == "cpu":
        monkeypatch.setattr(triton.testing, "do_bench", lambda run, **_: (run(), 1)[1])
        code = code.replace(f'{LARGE:_}, device="cuda"', "1000")
    exec(code, {})
    assert "GB/s" in capsys.readouterr().out


def test_the_counters_are_those_of_the_experiment():
    says(*(f"`{METRICS[key]}`" for key in ("shared_load_wavefronts", "instructions")))


def test_the_wavefronts_are_those_that_the_chapter_predicts(any_card):
    counted = by(ex.tree_counters(), value="shared_load_wavefronts")
    for name in TREES:
        assert counted[name] == pytest.approx(WAVEFRONTS[name] * BLOCKS, rel=0.05)
    gives(
        "But # boxes of the picture have work in `divergent`, and only # in `tree`",
        *((WAVEFRONTS[name] - 1) / 2 for name in ("divergent", "tree")),
    )
    says("about a quarter as many wavefronts")
    assert round(counted["divergent"] / counted["tree"]) == 4


@pytest.mark.parametrize("name", TREES)
def test_the_simulator_counts_the_same_wavefronts(name):
    rows = vecadd.trace(sums.RUNGS[name], inputs=(torch.ones(256),)).shared.rows
    loads = sum(row["wavefronts"] for row in rows if row["kind"] == "load")
    assert loads == WAVEFRONTS[name]


def test_the_trees_times_follow_their_instructions():
    us, instructions = times(), by(ex.tree_counters(), value="instructions")
    each = [us[name] / instructions[name] for name in TREES]
    assert max(each) < 1.1 * min(each)
    gives("`tree` is only #% faster", 100 * (us["divergent"] / us["tree"] - 1))
    says("`strided` is the slowest of the three")
    assert us["divergent"] < us["strided"]


def test_the_trees_have_no_branch_and_take_four_launches():
    says("Our array takes four launches", "no branch", "eight steps and eight barriers")
    for name in TREES:
        assert len(launches_of(sums.RUNGS[name])) == 4
        sass = getattr(sums, name).sass(torch.float32, arch=90)
        assert "BRA" not in sass and sass.count("BAR.SYNC") == 8


def test_a_warps_barrier_fixes_the_lockstep_tree():
    says("fix the race by calling `__syncwarp()`")
    fixed = "if (step < 32) __syncwarp(); else __sync"
    kernel = vecadd.CudaKernel(sums.tree.source.replace("__sync", fixed))
    run = partial(sums.sum_in_rounds, kernel)
    assert vecadd.check(run, inputs=(torch.arange(300.0),), reference=torch.sum).passed


def test_the_ceiling_for_an_add_is_close_to_the_read_ceiling():
    says("which is almost the same as the read ceiling")
    ceilings = vecadd.compare([], sizes=[1024**2]).ceilings
    assert ceilings.add_gb_per_s == pytest.approx(ceilings.read_gb_per_s, rel=0.01)


def test_the_elements_of_a_thread_and_of_a_block():
    first, _ = launches_of(sums.sum_wide)
    blocks, threads = first.grid.size, first.block.size
    gives("`wide` runs # blocks of # threads", blocks, threads)
    gives("Each thread adds up # elements", LARGE / blocks / threads)
    gives("`block_atomic` adds up #.", LARGE / blocks)


def test_coarsening_gains_the_most(any_card):
    share = by(ex.sum_ladder().where(n=LARGE), value="of_ceiling")
    assert max(share[name] for name in TREES) < share["shuffle"] < 0.5
    assert min(share[name] for name in COARSENED) > 0.85
    assert share["torch.sum"] > 0.75


def test_the_gains_of_shuffles_and_of_coarsening():
    us, instructions = times(), by(ex.tree_counters(), value="instructions")
    gives("reduce the time from # µs to # µs", us["tree"], us["shuffle"])
    gives(
        "removes #% of the instructions of `shuffle`, and reduces the time to # µs",
        100 * (1 - instructions["wide"] / instructions["shuffle"]),
        us["wide"],
    )
    says("a little over the floor", "a little less than `torch.sum` takes")
    assert floor() < us["wide"] < min(1.2 * floor(), us["torch.sum"])


def test_one_launch_is_no_faster_than_two():
    for name in "wide", "last_block":
        gives("takes # µs with one launch, the same as `wide`", times()[name])
    says("within a microsecond of each other")
    small = [times(SMALL)[name] for name in COARSENED]
    assert max(small) - min(small) < 1


def test_running_totals_stop_growing_and_trees_do_not(any_card):
    def line(order, accumulator, value="error"):
        rows = ex.sum_errors().where(order=order, accumulator=accumulator)
        return by(rows, "n", value)

    gives("the sum stays at #,", line("running total", "float16", "last_sum")[2**18])
    gives("largest finite value is #.", torch.finfo(torch.float16).max)
    gives("2²⁴, which is about # million", 2**24 / 1e6)
    halves = line("tree", "float16")
    assert all((error is None) == (n > 2**16) for n, error in halves.items())
    assert max(filter(None, halves.values())) < 1e-3
    running = line("running total", "float32")
    assert running[2**24] > 100 * running[2**8]
    says("it loses half of the sum")
    assert running[2**26] == pytest.approx(0.5, abs=0.01)
    assert max(line("tree", "float32").values()) < 2e-7


def test_only_atomic_additions_change_from_run_to_run(any_card):
    says("`atomic` and `block_atomic` also give different results")
    repeats = ex.sum_repeats()
    varying = {
        k for k, count in by(repeats, value="different_results").items() if count > 1
    }
    assert varying == {"atomic", "block_atomic"}
    steady = {
        least for k, least in by(repeats, value="least").items() if k not in varying
    }
    assert len(steady) > 1


def test_the_lead_over_the_peers():
    graph, single = (ex.leads(ex.sum_against_peers(), m) for m in ("graph", "single"))
    large = graph.row(case=f"sum {LARGE:,}")
    gives("`vecadd.sum` reaches #% of the peak", 100 * large["of_peak"])
    gives("peer is only #% behind", 100 * (large["over_fastest"] - 1))
    says("That peer is our own Triton kernel")
    assert large["fastest_peer"].startswith("Triton")
    us = by(ex.sum_against_peers().where(case=large["case"], method="graph"))
    gives(
        "CUB takes #% longer than `vecadd.sum`, and eager PyTorch #% longer",
        *(100 * (us[peer] / us["vecadd"] - 1) for peer in ("CUB", "eager")),
    )
    says("ties with the fastest peer on both small", "a fraction of a microsecond")
    for case in "sum 4,096", f"sum {SMALL:,}":
        ours = graph.row(case=case)
        assert 0 < ours["time_us"] * (ours["over_fastest"] - 1) < 1
        assert single.row(case=case)["verdict"] == "tie"


def test_what_pdl_and_the_timer_do_for_the_peers():
    says("saves each of the two libraries about a microsecond, which is most of")
    us = by(ex.sum_against_peers().where(case=f"sum {SMALL:,}", method="graph"))
    for peer in "torch.compile", "Triton":
        saved = us[peer] - us[f"{peer}, PDL"]
        assert saved == pytest.approx(1, abs=0.25)
        assert saved > (us[peer] - us["vecadd"]) / 2
    says("The choice of timer makes no difference here")
    stock = us["torch.compile, stock timer"]
    assert stock == pytest.approx(us["torch.compile"], rel=0.02)


def test_the_worked_answer():
    (rate,) = figures("At # a nanosecond")
    assert rate == round(atomics_a_nanosecond(), 1)
    us, in_one = BLOCKS / rate / 1e3, peak() / rate
    gives("There are # blocks, and so # atomic additions", BLOCKS, BLOCKS)
    gives("those take about # µs", round(us, -1))
    says("five times the floor, and slower than any of our tree kernels")
    assert round(us / floor()) == 5 and us > max(times()[name] for name in TREES)
    gives("takes about # ns", 1 / rate)
    gives("deliver about # bytes", round(in_one, -2))
    gives("at least # elements", round(in_one / 4, -2))


def test_triton_is_ahead_on_the_h200s_small_array():
    _, h200 = ex.sum_against_peers.on_each_card()
    us = by(h200.where(case=f"sum {SMALL:,}", method="graph"))
    gives("is even #% faster than ours", 100 * (us["vecadd"] / us["Triton, PDL"] - 1))
