from vecadd import experiments as ex
from vecadd.timing.result import Result

TIMES = {
    "vecadd": 2,
    "eager": 9,
    "torch.compile, stock timer": 5,
    "torch.compile": 6,
    "Triton": 4,
    "Triton, PDL": 3,
}
ABOUT = {"case": "a", "dtype": "float16", "method": "graph", "spread": 0, "of_pin": 1}
ROWS = [ABOUT | {"kernel": name, "time_us": us} for name, us in TIMES.items()]
ROWS += [ABOUT | {"kernel": "torch.compile, PDL", "verdict": "not timed"}]


def test_a_library_is_shown_at_its_fastest_setting():
    rows = ex.at_their_best(Result(ROWS, None)).rows
    assert {row["kernel"]: row["time_us"] for row in rows} == {
        "vecadd": 2,
        "eager": 9,
        "torch.compile, stock timer": 5,
        "torch.compile": 5,
        "Triton": 3,
    }


def test_a_lead_is_over_the_fastest_setting():
    (row,) = ex.leads(Result(ROWS, None)).rows
    assert row["fastest_peer"] == "Triton, PDL"
    assert (row["over_torch"], row["over_fastest"]) == (2.5, 1.5)
