"""What chapter 12 and the manual's page on the model say, held against the records."""

import json
import re
from pathlib import Path

import pytest
import triton.testing
from chapter_text import Chapter
from pytest import approx
from record_rows import by

import vecadd
from vecadd import experiments as ex
from vecadd.experiments import modelling
from vecadd.kernels import float4, naive
from vecadd.plots.tuning import on_chip_bytes

pytestmark = pytest.mark.usefixtures("recorded")
CHAPTER = Chapter(12)
_PAGE = json.loads((Path(__file__).parents[2] / "book/model.ipynb").read_text())
MANUAL = "\n".join("".join(cell["source"]) for cell in _PAGE["cells"])
MIB, N = 2**20, 16384**2


def gains(result):
    """Each trick's gain over float4, in percent."""
    us = by(result)
    return {name: 100 * (us["float4"] / time - 1) for name, time in us.items()}


def test_no_trick_wins_and_three_lose(any_card):
    gain = gains(ex.tricks())
    most, loss = CHAPTER.figures("as much as #%, and three tricks lose more than #%")
    assert max(gain.values()) < most
    losers = {name for name in gain if gain[name] < -loss}
    assert losers == {"streaming loads", "loads not kept in L1", "persistent"}
    assert abs(gain["float4 again"]) < 0.5 and abs(gain["fast math"]) < 0.5


def test_blocks_of_768_on_the_h200():
    _, h200 = ex.tricks.on_each_card()
    CHAPTER.gives("On the H200 that is #%", gains(h200)["768 threads a block"])
    most = h200.card.threads_per_sm
    CHAPTER.gives("which is # threads instead of the #", most // 768 * 768, most)


def test_bulk_copies_tie(any_card):
    (within,) = CHAPTER.figures("the two kernels are within #%")
    assert abs(gains(ex.bulk_copies())["cp.async.bulk"]) < within


def test_mixing_explains_the_add(any_card):
    read, twelfth, _, third, *mostly, written, add = (
        row["of_pin"] for row in ex.reads_and_writes().rows
    )
    assert third == approx(add, rel=0.01)
    assert read - twelfth > 0.6 * (read - add)
    assert mostly[-1] == min(mostly) < third < min(read, written) < 0.99
    (about,) = CHAPTER.figures("An add stops at about #%")
    assert 100 * add == approx(about, abs=3)


def test_the_two_losses_on_the_h100():
    read, *_, add = (100 * row["of_pin"] for row in ex.reads_and_writes().rows)
    CHAPTER.gives("already loses #% of the peak", 100 - read)
    CHAPTER.gives("loses another #%", read - add)


def test_only_a_run_too_long_for_the_chip_gains(any_card):
    runs = ex.long_runs()
    first = runs.rows[0]["of_pin"]
    gain = {row["run_bytes"] / MIB: row["of_pin"] / first - 1 for row in runs.rows}
    (short,) = CHAPTER.figures("Runs of up to # MiB")
    assert short in gain
    assert all(abs(gain[size]) < 0.005 for size in gain if size <= short)
    slowest = min(gain, key=gain.get)
    CHAPTER.says("are about a tenth *slower*")
    assert 0.5 < slowest * MIB / runs.card.l2_bytes < 1
    assert -0.15 < gain[slowest] < -0.08
    CHAPTER.gives("writes # MiB without a break", longest := max(gain))
    CHAPTER.gives("faster, by about #%", 100 * gain.pop(longest))
    (chip,) = CHAPTER.figures("hold less than # MiB")
    CHAPTER.gives("A run of # MiB still gains nothing", chip)
    assert chip in gain and max(gain.values()) < 0.005
    assert on_chip_bytes(runs.card) < chip * MIB


def test_the_worked_example_of_a_limit():
    rates = {row["work"]: row["per_ns"] for row in ex.throughputs().rows}
    CHAPTER.gives("only about # of them in a nanosecond", rates["contended pass"])
    ceiling = vecadd.compare([], sizes=[1024**2]).ceilings.add_gb_per_s
    dram = 6 * N / ceiling / 1e3
    CHAPTER.gives("elements moves # GB", 6 * N / 1e9)
    CHAPTER.gives("which is # GB/s, the DRAM needs # µs", ceiling, dram)
    (few,) = CHAPTER.figures("`exp2` # times")
    many, long = CHAPTER.figures(
        "With # calls for each element, the pipe needs about #"
    )
    each = N / 32 / rates["special"] / 1e3
    CHAPTER.gives("makes # million instructions", few * N / 32 / 1e6)
    CHAPTER.gives(
        "At # in a nanosecond, the pipe needs # µs", rates["special"], few * each
    )
    assert few * each < dram < long == round(many * each, -1)


def test_the_limits_of_naive_and_float4():
    prediction = vecadd.predict(naive, n=N)
    limits = prediction.limits
    CHAPTER.gives("the bytes of `naive` in # µs", limits["DRAM"])
    (about,) = CHAPTER.figures("each need about # µs")
    assert about == round(limits["block dispatch"], -1)
    assert about == round(limits["bytes in flight"], -1)
    assert prediction.time_us > max(limits.values())
    assert prediction.limit == "bytes in flight"
    assert limits["block dispatch"] > limits["bytes in flight"]
    measured = vecadd.compare([naive], sizes=[N]).rows[0]
    CHAPTER.gives("`naive` really takes # µs", measured["time_us"])
    assert round(N / naive.block, -6) == 1e6
    assert vecadd.predict(float4, n=N).limit == "DRAM"


def test_the_manuals_formula_is_the_models():
    prediction = vecadd.predict(naive, n=N)
    others = {k.replace(" ", "_"): us for k, us in prediction.limits.items()}
    names = {k: others.pop(k) for k in ("launch", "block_dispatch", "bytes_in_flight")}
    names["others"] = others.values()
    exec(re.search(r"(?s)```python\n(.*?)```", MANUAL)[1], names)
    assert names["predicted"] == approx(prediction.time_us)


def test_the_model_is_close_on_every_add_but_the_largest_scattered(any_card):
    scored = modelling.beside_predictions(ex.sweep_by_size()).largest()
    errors = by(scored, value="share_error")
    assert -0.5 < errors.pop("scattered") < -0.25
    assert scored.row(kernel="scattered")["limit"] == "L2"
    (within,) = CHAPTER.figures("at every block size, is within #%", MANUAL)
    assert max(map(abs, errors.values())) < within / 100


@pytest.mark.sweep
def test_the_errors_on_the_assortment():
    h100, h200 = (
        by(modelling.beside_predictions(each), value="share_error")
        for each in ex.assorted.on_each_card()
    )
    every = [100 * error for error in (*h100.values(), *h200.values())]
    CHAPTER.gives("predictions on # other kernels", len(h100))
    words = "the worst are #% too short and #% too long"
    CHAPTER.gives(words, -min(every), max(every))
    assert CHAPTER.figures(words, MANUAL) == CHAPTER.figures(words)
    (band,) = CHAPTER.figures("predictions are within #%")
    assert sum(abs(error) <= band for error in every) / len(every) == approx(
        4 / 5, abs=0.03
    )
    misses = [{k for k in each if abs(each[k]) > band / 100} for each in (h100, h200)]
    assert len(misses[0] ^ misses[1]) <= 1  # nearly the same ones miss
    signs = {"too long": {True}, "too short": {False}, "either": {True, False}}
    table = re.findall(rf"\| ([^|]+) \| ({'|'.join(signs)}) \|", MANUAL)
    assert {name for names, _ in table for name in names.split("; ")} == misses[0]
    for names, sign in table:
        assert {h100[name] > 0 for name in names.split("; ")} == signs[sign]


def test_the_timing_code_runs(device, monkeypatch, capsys):
    (code,) = re.findall(r"(?s)```python\n(.*?)```", CHAPTER.prose)
    if device == "cpu":
        monkeypatch.setattr(
            triton.testing, "do_bench", lambda run, return_mode: (run(), 1.0)[1]
        )
        code = code.replace("16384", "8").replace('"cuda"', '"cpu"')
    exec(code, {})
    assert capsys.readouterr().out.count("µs") == 2
