"""What the README and the manual say of `vecadd.add`, held against the records."""

import re

import pytest
from manual_text import Page
from record_rows import by

from vecadd import experiments as ex
from vecadd.timing.layouts import LAYOUTS

pytestmark = pytest.mark.usefixtures("any_card")
PAGE = Page("add_results")


def times(layout, method="graph"):
    rows = ex.against_peers().where(layout=layout, method=method).rows
    peers = {row["kernel"]: row["time_us"] for row in rows}
    return peers.pop("vecadd.add"), peers


@pytest.mark.parametrize(
    ("layout", "least"),
    [
        *[("1024²", 1.35), ("2048²", 1.08), ("4096²", 1.01)],
        *[("8192² + row", 1.8), ("8192² + column", 1.8)],
        *[("8192², transposed", 3.7), ("8192², column slice", 1.4)],
    ],
)
def test_its_lead_over_torch(layout, least):
    ours, peers = times(layout)
    assert peers["torch.add"] / ours >= least


def test_no_library_beats_it_but_on_rows_of_three():
    (worst,) = PAGE.figures("it is faster, by as much as #%")
    for layout in LAYOUTS:
        ours, peers = times(layout)
        least = 0.995 if layout in ("8191²", "16384²") else 0.98
        least = 1 / (1 + worst / 100) if layout == "4096²×3 + colour" else least
        assert len(peers) >= 3 and min(peers.values()) / ours >= least, layout


def test_an_offset_costs_under_three_percent():
    assert times("8192², odd offsets")[0] <= 1.03 * times("8192²")[0]


def test_single_calls_on_dense_arrays_tie_and_views_still_win():
    single = ex.against_peers().where(method="single", kernel="vecadd.add")
    for row in single.where(layout=list(LAYOUTS)[:6]).rows:
        assert row["verdict"] == "tie"
    assert single.row(layout="8192², transposed")["vs_torch"] > 3.7


def test_other_dtypes_never_lose_to_torch():
    rows = ex.other_dtypes().where(kernel="vecadd.add").rows
    assert len(rows) == 22 and all(row["vs_torch"] >= 1 for row in rows)


def test_large_contiguous_arrays_are_as_close_to_torch_as_the_page_says():
    (percent,) = PAGE.figures("it is within #% of `torch.add`")
    for layout in ("8191²", "8192²", "16384²"):
        ours, peers = times(layout)
        assert abs(peers["torch.add"] / ours - 1) <= percent / 100


def test_the_range_of_the_lead_on_views_is_that_of_the_two_cards(monkeypatch):
    views = [name for name in LAYOUTS if re.search(r"[+,] (?!odd offsets)", name)]
    leads = []
    for card in ("h100", "h200"):
        monkeypatch.setenv("VECADD_CARD", card)
        leads += [peers["torch.add"] / ours for ours, peers in map(times, views)]
    PAGE.gives("it is # to # times as fast as `torch.add`", min(leads), max(leads))


def test_the_lead_over_peers_with_pdl_is_that_of_the_two_cards():
    leads = []
    for result in ex.against_peers.on_each_card():
        us = by(result.where(layout="1024²", method="graph"))
        leads += [min(us["Triton, PDL"], us["torch.compile, PDL"]) / us["vecadd.add"]]
    PAGE.gives("it is # to # times as fast as the best peer", min(leads), max(leads))


def test_each_timer_loses_on_the_row_that_the_page_names():
    PAGE.says('slower kernel for "256×64×55² + channel"', "a slower one for 8192²")
    stock, ours = "torch.compile, stock timer", "torch.compile"
    (_, channel), (_, square) = times("256×64×55² + channel"), times("8192²")
    assert channel[stock] > 1.05 * channel[ours]
    assert square[ours] > 1.05 * square[stock]
