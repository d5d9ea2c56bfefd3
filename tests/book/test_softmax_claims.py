"""What chapter 17 says in prose, held against the records and the SASS."""

import re

import pytest
import torch

import vecadd
from vecadd import experiments as ex
from vecadd.kernels import softmaxes
from vecadd.kernels.softmaxes.triton_row import triton_row
from vecadd.tuned.plans import plan_softmax

pytestmark = pytest.mark.usefixtures("recorded")
HELD = [2**k for k in range(9, 16)]  # the lengths that suit one block's registers


def steps(value="time_us"):
    return {row["step"]: row[value] for row in ex.softmax_steps().rows}


def at(cols, value="time_us"):
    rows = ex.softmax_lengths().where(cols=cols).rows
    return {row["kernel"]: row[value] for row in rows}


def counted(kernel, cols):
    return ex.softmax_counters().row(kernel=kernel, cols=cols)


def sass(packs):
    return softmaxes.holding(softmaxes.one_pass, packs).sass()


def test_eager_takes_longer_than_its_eight_passes(any_card):
    us, share = steps(), steps("of_ceiling")
    assert us["all five"] > 4 * us["a copy"]
    assert max(share["subtract"], share["divide"]) < 0.6 < share["exp"]
    assert 2 * us["a copy"] < us["torch.softmax"] < 0.6 * us["all five"]


def test_three_reads_by_a_warp_and_by_a_block(any_card):
    shortest, longest = at(256, "of_ceiling"), at(2**18, "of_ceiling")
    assert shortest["warp_per_row"] > 1.3 * shortest["block_per_row"]
    assert at(4096)["warp_per_row"] > 1.1 * at(4096)["block_per_row"]
    assert at(32768, "of_ceiling")["block_per_row"] > 0.58
    assert longest["warp_per_row"] < 0.2 and 0.4 < longest["block_per_row"] < 0.5
    assert counted("warp_per_row", 32768)["occupancy"] < 0.3
    assert counted("block_per_row", 131072)["DRAM_reads"] > 2.7


def test_the_h100s_caches_drop_rows_that_would_fit():
    card = ex.softmax_lengths().card
    assert (card.sms, card.threads_per_sm, card.l2_bytes) == (132, 2048, 50 * 2**20)
    us = {cols: at(cols)["block_per_row"] for cols in (1024, 4096, 16384)}
    assert us[4096] > 1.2 * max(us[1024], us[16384])
    assert 1.05 < counted("block_per_row", 4096)["DRAM_reads"] < 2


def test_nearly_every_stl_is_one_register_and_none_is_in_a_loop():
    for code in sass(8), sass(16):
        assert code.count("STL ") > 0.97 * code.count("STL")
        before_exit = code[: code.rindex("EXIT")]
        for jump in re.finditer(r"BRA .*?(\.L_x_\d+)", before_exit):
            assert f"{jump[1]}:" in code[jump.end() :]
    assert sass(8).index("STL") < sass(8).rindex("LDG")
    assert ".local" not in softmaxes.holding(softmaxes.one_pass, 8).ptx()


@pytest.mark.parametrize("packs", [8, 16])
def test_nearly_all_that_spills_reaches_the_h100s_dram(packs):
    fits = counted("in_registers", 32768)["DRAM_writes"]
    extra = counted("in_registers", 8192 * packs)["DRAM_writes"] - fits
    assert fits < 1
    assert 0.8 < extra / (4 * sass(packs).count("STL") / (16 * packs)) < 1.05


def test_the_passes_put_the_designs_in_order(any_card):
    order = ["cluster_per_row", "online", "block_per_row", "in_registers"]
    rows = (counted(name, 131072) for name in order)
    *counts, spilling = (row["DRAM_reads"] + row["DRAM_writes"] for row in rows)
    assert counts == pytest.approx([2, 3, 4], abs=0.35) and 7 < spilling < 8.5
    assert sorted(order, key=at(131072).get) == order


def test_one_blocks_registers_match_the_h100s_copy():
    for cols in HELD:
        assert at(cols)["in_registers"] < 1.05 * steps()["a copy"]


def test_a_cluster_pays_only_where_a_block_spills(any_card):
    for cols in 8192, 16384, 32768:
        assert at(cols)["in_registers"] < at(cols)["cluster_per_row"]
    for cols in 65536, 131072, 262144:
        us = at(cols)
        assert min(us, key=us.get) == "cluster_per_row"
        assert us["cluster_per_row"] > steps()["a copy"]


def test_triton_keeps_up_on_the_h100():
    for cols in HELD:
        assert at(cols)["triton_row"] < 1.15 * at(cols)["in_registers"]


def test_triton_plunges_too(any_card):
    for name in "triton_row", "in_registers":
        assert at(65536)[name] > 1.3 * at(32768)[name]
    assert at(2**18)["triton_online"] == pytest.approx(at(2**18)["online"], rel=0.2)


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


def test_our_cluster_has_a_fence_and_the_packages_has_none():
    x = torch.zeros(1, 131072).half()

    def ours(x):
        softmaxes.in_cluster[8, 512](x, torch.empty_like(x), x.shape[1])

    assert "MEMBAR.ALL.GPU" in vecadd.trace(ours, inputs=(x,)).sass()
    assert "MEMBAR" not in vecadd.trace(vecadd.softmax, inputs=(x,)).sass()


def leads_by_length():
    for row in ex.leads(ex.softmax_against_peers()).rows:
        yield int(re.findall(r"× (\d+)", row["case"])[0]), row["over_fastest"]


def test_the_h100s_best_peer_is_level_on_middling_rows():
    level = [lead for cols, lead in leads_by_length() if 1024 <= cols <= 32768]
    assert level == pytest.approx([1] * 4, abs=0.06)


def test_the_lead_is_on_long_rows_and_odd_ones(any_card):
    leads = [lead for cols, lead in leads_by_length() if cols > 32768 or cols % 2]
    assert len(leads) == 5 and min(leads) > 1.1
