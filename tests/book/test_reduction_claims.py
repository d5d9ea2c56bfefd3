"""What the manual says of the three reductions, held against the records."""

import pytest
from manual_text import Page

from vecadd import experiments as ex
from vecadd.experiments.reductions import AGAINST_PEERS

pytestmark = pytest.mark.usefixtures("any_card")
PAGE = Page("reduction_results")
LONG_ROWS = "softmax 2048 × 32768", "softmax 1024 × 50257", "softmax 512 × 131072"
SMALL = "sum 4,096", "sum 1,638,400", "add_rms_norm 1 × 8192", "add_rms_norm 64 × 4096"


def leads(method="graph"):
    results = (experiment() for experiment in AGAINST_PEERS)
    return {r["case"]: r for each in results for r in ex.leads(each, method).rows}


def leads_on_both_cards(cases):
    results = (
        each for experiment in AGAINST_PEERS for each in experiment.on_each_card()
    )
    rows = [row for each in results for row in ex.leads(each).where(case=[*cases]).rows]
    assert len(rows) == 2 * len(cases)
    return rows


@pytest.mark.parametrize(
    ("case", "over_torch", "of_h100"),
    [
        ("softmax 2048 × 32768", 1.45, 0.85),
        ("softmax 1024 × 50257", 1.45, 0.85),
        ("softmax 512 × 131072", 1.6, 0.80),
        ("sum 1,638,400", 1.05, 0),
        ("add_rms_norm 64 × 4096", 1.2, 0),
        ("sum 52,428,800", 1, 0.88),
        ("add_rms_norm 16384 × 4096", 1, 0.88),
        ("add_rms_norm 8192 × 7168", 1, 0.88),
        ("softmax 65536 × 1024", 1, 0.88),
        ("softmax 16384 × 4096", 1, 0.88),
    ],
)
def test_the_lead_over_torch_and_the_share_of_the_peak(case, over_torch, of_h100):
    row = leads()[case]
    assert row["over_torch"] >= over_torch
    if "H100" in ex.sum_against_peers().card.name:
        assert row["of_peak"] >= of_h100


def test_a_peer_is_two_percent_ahead_in_only_one_case():
    PAGE.says("The one loss among them is the sum of 1,638,400 elements on the H200")
    rows = leads()
    assert len(rows) == 18
    losses = [case for case, row in rows.items() if row["over_fastest"] < 0.98]
    assert losses == ["sum 1,638,400"] * ("H200" in ex.sum_against_peers().card.name)


def test_long_rows_lead_in_single_calls_too():
    rows = leads("single")
    for case in LONG_ROWS:
        assert rows[case]["over_torch"] > 1.3


def test_a_call_costs_the_host_less_than_the_same_in_triton():
    result = ex.reductions_host_time()
    ours = result.where(kernel="vecadd").rows
    assert len(ours) == 4
    for row in ours:
        assert row["host_us"] < result.row(case=row["case"], kernel="Triton")["host_us"]


def test_large_inputs_are_as_close_to_the_fastest_peer_as_the_page_says():
    (percent,) = PAGE.figures("they are within #% of the fastest")
    cases = ["sum 52,428,800", "softmax 65536 × 1024", "softmax 16384 × 4096"]
    cases += ["softmax 4096 × 8192, float32", "add_rms_norm 65536 × 768, float16"]
    cases += ["add_rms_norm 16384 × 4096", "add_rms_norm 8192 × 7168"]
    rows = leads()
    assert all(abs(rows[case]["over_fastest"] - 1) <= percent / 100 for case in cases)


def test_the_range_of_the_lead_on_long_rows_is_that_of_the_two_cards():
    over = [row["over_torch"] for row in leads_on_both_cards(LONG_ROWS)]
    PAGE.gives("ours is # to # times as fast as torch", min(over), max(over))


def test_the_range_of_the_lead_on_long_rows_over_every_peer():
    over = [row["over_fastest"] for row in leads_on_both_cards(LONG_ROWS)]
    PAGE.gives("the lead is # to # times", min(over), max(over))


def test_small_sums_and_norms_tie_in_single_calls():
    PAGE.says("one call at a time, all of them are ties")
    rows = leads("single")
    assert all(rows[case]["verdict"] == "tie" for case in SMALL)


def test_our_own_triton_kernel_is_the_fastest_peer_on_several_long_rows():
    PAGE.says("On several of the long softmax rows, it is the fastest peer")
    for shape in ("2048 × 32768", "512 × 131072"):
        result = ex.softmax_against_peers()
        rows = result.where(case=f"softmax {shape}", method="graph").rows
        second = sorted(rows, key=lambda row: row["time_us"])[1]
        assert second["kernel"].startswith("Triton")


def test_the_lead_on_small_inputs_is_that_of_the_two_cards():
    small = leads_on_both_cards(SMALL)
    assert all(row["fastest_peer"].endswith("PDL") for row in small)
    over = [row["over_fastest"] for row in small]
    PAGE.gives("they are # to # times as fast as the best peer", min(over), max(over))
