"""What chapter 17 says in prose, held against the records and the SASS."""

import re

import pytest
import torch
from chapter_text import Chapter

import vecadd
from vecadd import experiments as ex
from vecadd.kernels import softmaxes
from vecadd.kernels.softmaxes.triton_row import triton_row
from vecadd.timing.counters import METRICS
from vecadd.tuned.plans import plan_softmax

pytestmark = pytest.mark.usefixtures("recorded")
CHAPTER = Chapter(17)
says, gives, figures = CHAPTER.says, CHAPTER.gives, CHAPTER.figures
HELD = [2**k for k in range(9, 16)]  # the lengths that suit one block's registers
QUACK = 89.7  # the percentage of the peak in the article that the chapter cites


def steps(value="time_us"):
    return {row["step"]: row[value] for row in ex.softmax_steps().rows}


def at(cols, value="time_us"):
    rows = ex.softmax_lengths().where(cols=cols).rows
    return {row["kernel"]: row[value] for row in rows}


def counted(kernel, cols):
    return ex.softmax_counters().row(kernel=kernel, cols=cols)


def traffic(kernel, cols=131072):
    row = counted(kernel, cols)
    return row["DRAM_reads"] + row["DRAM_writes"]


def sass(vectors):
    return softmaxes.holding(softmaxes.one_pass, vectors).sass()


def test_where_the_exponential_overflows():
    least = figures("`exp(#)` is too large")
    for x, dtype in zip(least, (torch.float16, torch.float32), strict=True):
        results = torch.tensor([x - 1, x], dtype=dtype).exp()
        assert results.isinf().tolist() == [False, True]


def test_eager_takes_longer_than_its_traffic_predicts(any_card):
    us, share, moved = steps(), steps("of_ceiling"), steps("passes")
    ratio = moved["all five"] / moved["a copy"]
    gives("total is #×, so at best the five kernels take #", moved["all five"], ratio)
    assert us["all five"] > ratio * us["a copy"]
    assert max(share["subtract"], share["divide"]) < 0.6 < share["exp"]
    assert 2 * us["a copy"] < us["torch.softmax"] < 0.6 * us["all five"]


def test_the_h100s_eager_times():
    us, share = steps(), steps("of_ceiling")
    gives("On the H100, the five kernels take # times", us["all five"] / us["a copy"])
    gives("on these rows it takes # times", us["torch.softmax"] / us["a copy"])
    says("only about half of the ceiling")
    assert [share["subtract"], share["divide"]] == pytest.approx([0.5] * 2, abs=0.05)


def test_the_longest_rows_in_progress_do_not_fit_in_the_l2():
    says("fit in the L2 cache, and the longest rows do not")
    card = ex.softmax_lengths().card
    rows = card.sms * card.threads_per_sm // 1024
    assert rows * 2 * 32768 < card.l2_bytes < rows * 2 * 131072
    n = ex.softmax_lengths().rows[0]["n"]
    gives("the same # MiB of data", 2 * n / 2**20)
    gives("only # of the longest rows, and # warps", n / 2**18, n / 2**18)


def test_three_reads_by_a_warp_and_by_a_block(any_card):
    shortest, longest = at(256, "of_ceiling"), at(2**18, "of_ceiling")
    gives("has only # bytes to read", 2 * 256)
    assert shortest["warp_per_row"] > 1.3 * shortest["block_per_row"]
    assert at(4096)["warp_per_row"] > 1.1 * at(4096)["block_per_row"]
    assert at(32768, "of_ceiling")["block_per_row"] > 0.58
    assert longest["warp_per_row"] < 0.2 and 0.4 < longest["block_per_row"] < 0.5
    assert counted("warp_per_row", 32768)["occupancy"] < 0.3
    assert counted("block_per_row", 131072)["DRAM_reads"] > 2.7


def test_the_h100s_caches_evict_rows_that_would_fit():
    low, high = figures("is slow on rows of # to # elements")
    us = {cols: at(cols)["block_per_row"] for cols in HELD}
    assert [cols for cols in HELD if us[cols] > 1.2 * max(us[1024], us[16384])] == [
        cols for cols in HELD if low <= cols <= high
    ]
    reads = counted("block_per_row", 4096)["DRAM_reads"]
    gives("still reads the matrix # times", reads)


def test_the_counters_are_those_of_the_experiment():
    says(f"--metrics {METRICS['dram_read_bytes']},{METRICS['dram_written_bytes']}")


def test_the_registers_that_each_row_needs():
    gives("Each thread can have # registers", 65536 / 1024)
    rows = 32768, 65536, 131072
    gives(
        "need #, # and # registers in each thread, which is #, # and # vectors",
        *(cols / 1024 for cols in rows),
        *(softmaxes.packs_for(cols, 1024) for cols in rows),
    )
    says("Only the first row fits")
    assert ["STL" in sass(vectors) for vectors in (4, 8, 16)] == [False, True, True]
    threads = softmaxes.threads_for(4096)
    says(f"one_pass<{softmaxes.packs_for(4096, threads)}><<<rows, {threads}>>>")


def test_the_spills_start_early_and_are_not_in_the_ptx():
    says("starts to spill before it has even issued all of its loads")
    assert sass(8).index("STL") < sass(8).rindex("LDG")
    assert ".local" not in softmaxes.holding(softmaxes.one_pass, 8).ptx()


def test_nearly_all_that_spills_reaches_the_h100s_dram():
    fits, *spilling = (
        counted("in_registers", 8192 * vectors)["DRAM_writes"] for vectors in (4, 8, 16)
    )
    assert fits < 1
    extras = [writes - fits for writes in spilling]
    gives("writes grow by #× and by #×", *extras)
    for vectors, extra in zip((8, 16), extras, strict=True):
        assert 0.8 < extra / (4 * sass(vectors).count("STL") / (16 * vectors)) < 1.05
    gives("the total traffic is #×", traffic("in_registers"))
    says("about twice the traffic")
    assert 1.8 < traffic("in_registers") / traffic("block_per_row") < 2.2


def test_the_traffic_puts_the_designs_in_order(any_card):
    order = ["cluster_per_row", "online", "block_per_row", "in_registers"]
    *counts, spilling = map(traffic, order)
    given = figures("The cluster has #×, `online` has #×, and `block_per_row` has #×")
    assert counts == pytest.approx(given, abs=0.35) and 7 < spilling < 8.5
    gives("traffic to more than #×", int(spilling))
    assert sorted(order, key=at(131072).get) == order


def test_the_h100s_best_design_beside_the_copy():
    copy = steps()["a copy"]
    low, high, percent = figures("From # to # elements, `in_registers` is within #%")
    assert (low, high) == (HELD[0], HELD[-1])
    slowest = max(at(cols)["in_registers"] for cols in HELD)
    assert percent - 1 < 100 * (slowest / copy - 1) <= percent
    gives("it reaches #% of the copy's", 100 * copy / at(131072)["cluster_per_row"])


def test_a_cluster_is_fastest_only_where_a_block_spills(any_card):
    gives("From # elements, one block spills", 65536)
    for cols in 8192, 16384, 32768:
        assert at(cols)["in_registers"] < at(cols)["cluster_per_row"]
    for cols in 65536, 131072, 262144:
        us = at(cols)
        assert min(us, key=us.get) == "cluster_per_row"
        assert us["cluster_per_row"] > steps()["a copy"]


def test_triton_slows_down_at_the_same_length(any_card):
    for name in "triton_row", "in_registers":
        assert at(65536)[name] > 1.3 * at(32768)[name]


@pytest.mark.sweep
@pytest.mark.parametrize(("cols", "spills"), [(32768, False), (65536, True)])
def test_triton_spills_at_the_same_length(cols, spills):
    trace = vecadd.trace(triton_row, inputs=(torch.zeros(1, cols).half(),))
    assert ("STL" in trace.sass()) == spills


def test_the_package_takes_a_block_then_a_cluster_then_two_reads():
    def launches(cols):
        steps = plan_softmax(torch.empty(1, cols, dtype=torch.float16), 90).steps
        return [step.grid for step in steps]

    assert launches(4096) == [1]
    assert len(launches(131072)) == 1 < launches(131072)[0]
    assert len(launches(2**20)) == 2


def leads_by_length():
    rows = ex.leads(ex.softmax_against_peers()).rows
    return {int(re.findall(r"× (\d+)", row["case"])[0]): row for row in rows}


def test_the_h100s_best_peer_is_level_on_rows_of_medium_length():
    low, high, percent = figures("of # to # elements, the fastest peer is within #%")
    level = [row for cols, row in leads_by_length().items() if low <= cols <= high]
    leads = [row["over_fastest"] for row in level]
    assert leads == pytest.approx([1] * 4, abs=percent / 100)
    assert max(leads) > 1 + (percent - 1) / 100


def test_triton_falls_behind_sooner_on_the_h200():
    _, h200 = ex.softmax_against_peers.on_each_card()
    lead = ex.leads(h200).row(case="softmax 2048 × 32768")
    assert lead["fastest_peer"].startswith("Triton")
    gives("on the H200 it takes #% longer", 100 * (lead["over_fastest"] - 1))


def test_pytorch_on_rows_of_medium_length():
    says("in all four cases, and `torch.compile` in two of them")
    result = ex.at_their_best(ex.softmax_against_peers())
    cases = [row["case"] for cols, row in leads_by_length().items() if cols in HELD]

    def us(kernel, case):
        return result.row(kernel=kernel, case=case, method="graph")["time_us"]

    for peer, behind in ("eager", 4), ("torch.compile", 2):
        assert (
            sum(us(peer, case) > 1.25 * us("vecadd", case) for case in cases) == behind
        )


def test_the_lead_is_on_long_rows_and_odd_ones(any_card):
    rows = leads_by_length()
    leads = [r["over_fastest"] for cols, r in rows.items() if cols > 32768 or cols % 2]
    assert len(leads) == 5 and min(leads) > 1.1
    gives("odd length, such as # or #.", *(cols for cols in rows if cols % 2))


def test_the_peer_on_long_rows_is_our_own_and_quack_is_level():
    rows = leads_by_length()
    long = rows[131072]
    gives("our lead is #×", long["over_fastest"])
    says("the fastest peer there is our own Triton kernel", "which we did not run")
    assert long["fastest_peer"].startswith("Triton")
    gives("a figure of #% of an H100's peak", QUACK)
    says(f"we measure {long['of_peak']:.1%} for `vecadd.softmax`")
    assert 100 * long["of_peak"] == pytest.approx(QUACK, abs=2)


def test_the_worked_answer():
    cols, sms, l2 = figures("rows of # logits on an A100, which has # SMs, # MB of L2")
    gives("A row has # KB", 4 * cols / 1e3)
    gives("the rows in progress have # MB", 4 * cols * sms / 1e6)
    gives("The whole input has only # MB", 4 * 4 * cols / 1e6)
    assert 4 * 4 * cols < l2 * 1e6 < 4 * cols * sms
