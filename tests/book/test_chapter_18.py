"""What chapter 18 says in prose, held against the records and the code."""

import inspect
import re
import runpy

import pytest
import torch
import triton.testing
from chapter_text import Chapter
from pytest import approx
from torch.utils._python_dispatch import TorchDispatchMode

import vecadd
from vecadd import experiments as ex
from vecadd.kernels.transformer import eager, norm_backward
from vecadd.model.known import known_probes
from vecadd.timing.compiler_peers import STOCK

pytestmark = pytest.mark.usefixtures("recorded")
CHAPTER = Chapter(18)
says, gives, figures = CHAPTER.says, CHAPTER.gives, CHAPTER.figures
(BYTES_PER_US,) = {1e3 * rate for rate in figures("# GB/s")}


def timed(case, kernel="ours", value="time_us"):
    return ex.transformer_kernels().row(case=case, kernel=kernel)[value]


def gain(case):
    return timed(case, value="vs_torch")


def shape(case):
    return timed(case, value="rows"), timed(case, value="cols")


def needed(case):
    """The bytes that a fused kernel moves for each element."""
    rows, cols = shape(case)
    return timed(case, value="bytes") / (rows * cols)


def megabytes_and_time(case):
    moved = timed(case, value="bytes")
    return moved / 1e6, moved / BYTES_PER_US


class Traffic(TorchDispatchMode):
    """Records each operation's bytes, for one element of its result."""

    def __init__(self):
        super().__init__()
        self.each = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        if not operation.is_view:
            read = {id(x): x.nbytes for x in args if torch.is_tensor(x)}
            self.each.append((sum(read.values()) + result.nbytes) // result.numel())
        return result


def traffic_of(run, *arguments):
    with Traffic() as traffic:
        run(*arguments)
    return traffic.each


def test_the_gates_prediction():
    each = traffic_of(eager.silu_and_mul, torch.ones(4, 64).half())
    (rows, cols), fused = shape("gate"), needed("gate")
    assert each == [
        sum(figures("`silu` reads # bytes and writes #.")),
        sum(figures("The multiplication reads # and writes #,")),
    ]
    gives("a result of # rows and # columns", rows, cols)
    gives("eager PyTorch moves # bytes in all", sum(each))
    gives("it should be # / # = # times", sum(each), fused, sum(each) / fused)
    gives(
        "has # million elements, so the fused kernel moves # MB, in # µs",
        rows * cols / 1e6,
        *megabytes_and_time("gate"),
    )
    gives("which here is # for each element", fused)
    gives("counts all # bytes", sum(each))


def test_the_norms_prediction():
    apart = sum(figures("The add moves # bytes for each element, and the norm moves #"))
    fused = needed("norm")
    assert apart == fused + 2  # the norm reads h again
    gives(
        "so # bytes become #, and the fused kernel should be # times",
        *(apart, fused, apart / fused),
    )
    gives("for # rows of #, at", *shape("norm"), *shape("float8 cast"))
    gives("the same # KiB", 2 * shape("norm")[1] / 1024)
    gives("The kernel moves # MB, in # µs", *megabytes_and_time("norm"))


def test_the_prediction_for_both_passes():
    steps = figures(
        "steps move #, # and # bytes for each element, and the eager forward pass "
        "moves #"
    )
    assert steps == [2 * arrays for arrays in (3, 2, 3, 5)]
    apart, fused = sum(steps), needed("norm + backward")
    gives(
        "That is # bytes against our #, so we should be # times",
        *(apart, fused, apart / fused),
    )
    megabytes, us = megabytes_and_time("norm + backward")
    gives("Our kernels move # MB, which would take # µs", megabytes, us)
    assert 1 < timed("norm + backward") / us < 1.15
    assert 1 < gain("norm + backward") / (apart / fused) < 1.2
    gives(
        "the two passes take # µs, and are # times",
        *(timed("norm + backward"), gain("norm + backward")),
    )


def test_adamws_prediction():
    each, fused = traffic_of(eager.adamw, *torch.ones(4, 4, 16), 10), needed("AdamW")
    gives("kernels move #, #, #, #, #, #, # and # arrays", *(k / 4 for k in each))
    gives("That makes # arrays, or # bytes", sum(each) / 4, sum(each))
    gives("a matrix of # by # weights", *shape("AdamW"))
    gives(
        "which is # bytes, so it should be # times as fast. It moves # MB, in # µs",
        *(fused, sum(each) / fused, *megabytes_and_time("AdamW")),
    )
    says("both the speed-up and the time are as we predicted", "most of the speed-up")
    assert gain("AdamW") == approx(sum(each) / fused, rel=0.03)
    assert 0.8 < timed("AdamW", "fused=True", "vs_torch") / gain("AdamW") < 1


def test_the_casts_prediction():
    each = traffic_of(eager.to_float8, torch.ones(4, 64).half(), torch.ones(1))
    read, written, *middle, read_again, narrow = figures(
        "moves # + # bytes, the multiplication #, the clamp #, and the cast to "
        "float8 # + #"
    )
    assert each == [read + written, *middle, read_again + narrow]
    predicted = sum(each) / needed("float8 cast")
    gives("That makes # bytes", sum(each))
    gives(
        "writes 1, so it should be # times as fast. It moves # MB, in # µs",
        *(predicted, *megabytes_and_time("float8 cast")),
    )
    gives("the predicted time, and is # times", gain("float8 cast"))
    assert gain("float8 cast") > predicted


@pytest.mark.parametrize("case", ["gate", "norm", "AdamW", "float8 cast"])
def test_the_h100_takes_the_predicted_time(case):
    assert timed(case) == approx(megabytes_and_time(case)[1], rel=0.02)


def test_the_gate_and_the_norm_gain_more_than_predicted():
    gives("But it is # times as fast as eager", gain("gate"))
    assert gain("gate") > 1.5 * 10 / needed("gate")
    gives("It is # times as fast as eager", gain("norm"))
    assert 1 < gain("norm") / (10 / needed("norm")) < 1.2


def test_the_layout_slows_the_eager_gate(any_card):
    says("The layout is the cause.")
    halves, contiguous = (row["of_ceiling"] for row in ex.gate_layouts().rows)
    assert halves < 0.65 and contiguous > 0.85


def test_eager_adamw_and_all_of_our_kernels_are_near_the_roofline(any_card):
    says("Eager AdamW is close to the roofline")
    assert timed("AdamW", "eager", "of_ceiling") * 80 / needed("AdamW") > 0.85
    ours = ex.transformer_kernels().where(kernel="ours").rows
    assert len(ours) == 5 and all(0.7 < row["of_ceiling"] < 1 for row in ours)


def test_the_ridge_points():
    ceilings = vecadd.compare([], sizes=[1024**2]).ceilings
    ridge = 1e3 * ceilings.half_tflop_per_s / ceilings.add_gb_per_s
    gives("at # FLOPs a byte in float16, and at about # in float32", ridge, ridge / 2)


def test_the_prediction_for_the_backward_pass():
    rows, cols = shape("norm")
    programs = inspect.signature(norm_backward.backward).parameters["programs"].default
    sms, each = (
        known_probes("H100").card.sms,
        needed("norm + backward") - needed("norm"),
    )
    gives(
        "we launch # programs, and we will give them # rows, on an H100 with # SMs",
        *(programs, rows, sms),
    )
    gives("and writes `dx`, which is # bytes", each)
    (few,) = figures("With # programs, about three SMs in four are idle")
    assert 1 - few / sms == approx(3 / 4, abs=0.02)
    extra = 2 * 4 * programs * cols / (each * rows * cols)
    gives("with #, it adds only #% to the traffic", programs, 100 * extra)
    (tested,) = figures("We test with # rows")
    assert programs < tested < 2 * programs
    assert f"torch.randn(4, {tested:.0f}, " in CHAPTER.code


def test_the_backward_pass_is_fastest_with_a_few_programs_for_each_sm(any_card):
    says("the speed halves", "a few hundred programs")
    share = {row["programs"]: row["of_ceiling"] for row in ex.weight_gradient().rows}
    best = max(share, key=share.get)
    assert 256 <= best <= 1024
    assert share[32] < 0.3 * share[best]
    assert share[16384] / share[best] == approx(0.5, abs=0.1)
    assert share[best] < timed("norm", value="of_ceiling")


def test_the_backward_pass_on_the_h100():
    gives(
        "reaches #% of the ceiling, where the forward pass reached #%",
        100 * max(row["of_ceiling"] for row in ex.weight_gradient().rows),
        100 * timed("norm", value="of_ceiling"),
    )


def test_the_compiler_is_level_with_our_kernels_on_the_h100():
    (percent,) = figures("is within #% of our kernel in all five cases")
    rows = ex.transformer_kernels().where(kernel=["torch.compile", STOCK]).rows
    worst = max(abs(row["time_us"] / timed(row["case"]) - 1) for row in rows)
    assert len(rows) == 10 and percent - 1 < 100 * worst <= percent


def test_every_setting_for_a_single_row():
    result = ex.norm_against_peers().where(case="add_rms_norm 1 × 8192", method="graph")
    us = {row["kernel"]: row["time_us"] for row in result.rows}
    behind = 100 * (us["Triton, PDL"] / us["vecadd"] - 1)
    gives("takes only #% longer than ours once it has PDL", behind)
    gives("a kernel that takes # times as long", us[STOCK] / us["torch.compile"])


def test_tuning_wins_only_on_small_shapes(any_card):
    says("It has a clear lead only on the two small shapes.")
    one, few, *large = ex.leads(ex.norm_against_peers()).rows
    assert one["over_torch"] > 1.2 and few["over_torch"] > 1.05
    assert one["of_peak"] < few["of_peak"] < 0.5
    assert len(large) == 3 and all(0.97 < row["over_fastest"] < 1.03 for row in large)


def test_the_lead_on_the_h100s_large_shapes():
    _, _, *large = ex.leads(ex.norm_against_peers()).rows
    lead = 100 * (max(row["over_fastest"] for row in large) - 1)
    (percent,) = figures("on the H100, our kernel is at most #% faster")
    assert percent - 1 < lead <= percent


def test_the_tuned_norms_types():
    says("are bfloat16 unless a label says otherwise")
    result = ex.norm_against_peers()
    assert all(r["dtype"] == "bfloat16" or r["dtype"] in r["case"] for r in result.rows)


def test_the_compiler_is_far_from_the_floor_for_most_softmaxes():
    says("as it did for most of chapter 17's softmaxes")
    best = ex.at_their_best(ex.softmax_against_peers())
    rows = best.where(kernel="torch.compile", method="graph").rows
    assert sum(row["of_pin"] < 2 / 3 for row in rows) > len(rows) / 2


def test_the_spacing_of_float8_is_relative():
    values = torch.arange(127, dtype=torch.uint8).view(torch.float8_e4m3fn).double()
    after = dict(zip(values.tolist(), values[1:].tolist(), strict=False))
    gives("Its largest value is #,", values.max().item())
    low, next_low, high, next_high = figures(
        "the next value after # is #, and the next after # is #"
    )
    assert (after[low], after[high]) == (next_low, next_high)
    (inverse,) = figures("Below 1/# the gap stops shrinking")
    says("up to an eighth *of the value*")
    assert max(b / a - 1 for a, b in after.items() if a >= 1 / inverse) == 1 / 8
    gaps = {b - a for a, b in after.items() if a <= 1 / inverse}
    assert gaps == {1 / inverse / 8}


def test_this_torch_saturates_or_gives_a_nan_as_the_chapter_says():
    says("In PyTorch 2.11, `.to(", "In PyTorch 2.13 that cast saturates")
    if torch.__version__ >= "2.13":
        above = 448
    elif torch.__version__ < "2.12":
        above = torch.nan
    else:
        pytest.skip("the chapter says nothing of PyTorch 2.12")
    (limit,) = figures("turns any value above # into a NaN")
    cast = torch.tensor([limit, limit + 1]).to(torch.float8_e4m3fn).float()
    torch.testing.assert_close(cast, torch.tensor([448.0, above]), equal_nan=True)


def test_the_first_row_whose_offset_overflows():
    cols, row, gib = figures(
        "With rows of #, row # starts at element 2³¹, which is only # GiB"
    )
    assert row * cols == 2**31 == gib * 2**30 / 2


def test_the_worked_question():
    gate, cast = needed("gate"), needed("float8 cast")
    fused = gate + cast - 2 * 2  # the float16 result is neither written nor read
    gives("the cast move # + # = # bytes", gate, cast, gate + cast)
    gives("which is # bytes, so it is # times", fused, (gate + cast) / fused)
    gives("They move # + # bytes", gate, cast, gate - 2, fused)
    assert gate - 2 + fused == gate + cast
    gives("Both ways move # bytes", gate + cast)


def test_the_timing_code_runs(device, monkeypatch, capsys):
    (code,) = re.findall(r"(?s)```python\n(.*?)```", CHAPTER.prose)
    if device == "cpu":
        code = code.replace('"cuda"', '"cpu"').replace("4096", "2")
        monkeypatch.setattr(torch, "compile", lambda run, dynamic: run)
        monkeypatch.setattr(
            triton.testing, "do_bench", lambda run, return_mode: (run(), 1.0)[1]
        )
    exec(code, names := {"torch": torch})
    assert capsys.readouterr().out.count("GB/s") == 2
    assert names["needed"] == needed("gate") * names["x"].numel() / 2


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("offset", "passes"),
    [
        ("tl.program_id(0).to(tl.int64) * COLS", True),
        ("(tl.program_id(0) * COLS).to(tl.int64)", False),
    ],
)
def test_the_conversion_must_come_before_the_product(offset, passes, tmp_path):
    says(f"`{offset.removesuffix(' * COLS')}`")
    (cell,) = (cell for cell in CHAPTER.sources if "def bare_norm" in cell)
    cell = cell.replace("tl.program_id(0) * COLS", offset)
    cell = cell.replace("vecadd.check(", "report = vecadd.check(")
    imports = CHAPTER.sources[1].replace("%load_ext vecadd", "")
    script = tmp_path / "cell.py"
    script.write_text(f"{imports}\n{cell}")
    report = runpy.run_path(str(script))["report"]
    assert report.passed == passes, report
    assert passes or "index-overflow" in str(report)


def test_the_limits_of_the_lead_on_a_single_row():
    h100, h200 = ex.norm_against_peers.on_each_card()
    case = "add_rms_norm 1 × 8192"
    says("the table counts all three as ties", "the two are tied")
    assert [row["verdict"] for row in ex.leads(h100).rows[2:]] == ["tie"] * 3
    assert ex.leads(h100, "single").row(case=case)["verdict"] == "tie"
    ours, (most,) = ex.leads(h100).row(case=case), figures("is less than # µs, and")
    assert ours["time_us"] * (ours["over_fastest"] - 1) < most
    says("On the H200, the two timers gave the same speed")
    stock, tuned = (
        h200.row(case=case, method="graph", kernel=kernel)["time_us"]
        for kernel in (STOCK, "torch.compile")
    )
    assert abs(stock / tuned - 1) < 0.01
