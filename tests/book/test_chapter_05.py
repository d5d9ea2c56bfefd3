"""Holds chapter 5 to the compiler's output and to the records."""

import pytest
from chapter_text import Chapter
from record_rows import by

from vecadd import experiments as ex
from vecadd.experiments.kernels import four_each, restricted
from vecadd.kernels import float4

pytestmark = pytest.mark.usefixtures("recorded")
CHAPTER = Chapter(5)
gives, says = CHAPTER.gives, CHAPTER.says


def ladder(value="time_us"):
    return by(ex.ladder().largest(), value=value)


def test_the_tail_in_the_picture():
    (n,) = CHAPTER.figures("trace(float4, n=#)", CHAPTER.code)
    gives("for # elements. The first warp handles # of them", n, n - n % 8)
    gives("handles the tail of #", n % 8)


def test_the_sass_is_as_the_chapter_describes_it():
    says("Both 16-byte loads come before the first addition", "Two of the four")
    lines = float4.sass().grep("LDG|STG|HADD2|HFMA2").splitlines()
    if float4.sass().count("HFMA2.MMA") == 0:
        pytest.skip("the chapter describes the H100's code")
    assert all("LDG.E.128" in line for line in lines[:2])
    assert sum("HFMA2" in line for line in lines[2:6]) == 2


def test_the_figures_in_the_first_prediction():
    share, threads = ladder("of_pin"), ex.card().threads_per_sm
    gives("`half2` reaches #% of the peak", 100 * share["half2"])
    gives("`torch.add` reaches #%", 100 * share["torch.add"])
    gives("have # × 32 bytes = # KiB in flight", threads, threads * 32 / 1024)


def test_float4_ties_with_torch_on_the_h100():
    says("a tie with `torch.add`")
    assert ladder("verdict")["float4"] == "tie"
    for kernel in ("float4", "triton_add", "vecadd.add"):
        assert ladder("of_pin")[kernel] >= 0.9


def test_the_best_kernels_match_torch(any_card):
    assert ex.ladder().largest().rows[0]["n"] == 16384**2
    for kernel in ("float4", "triton_add", "vecadd.add"):
        assert ladder("vs_torch")[kernel] >= 0.99


def test_the_bytes_matter_more_than_the_width(monkeypatch):
    rows, us = ex.load_widths().rows, by(ex.load_widths())
    (percent,) = CHAPTER.figures("2-byte loads come within #%")
    widest = us["1 × 16 bytes"]
    assert us["4 × 4 bytes"] < 1.005 * widest
    assert percent - 1 < 100 * (us["4 × 2 bytes"] / widest - 1) < percent
    assert us["4 × 16 bytes"] > 0.995 * widest
    flat = [row for row in rows if row["time_us"] < 1.03 * widest and "width" in row]
    start = min(row["width"] * row["loads"] for row in flat)
    gives("stop rising at # bytes from each input", start)
    gives("the plateau begins at # bytes", 2 * start)

    says("On the H200, 2-byte loads stay further behind")
    monkeypatch.setenv("VECADD_CARD", "h200")
    us = by(ex.load_widths())
    assert min(us["4 × 2 bytes"], us["8 × 2 bytes"]) > 1.1 * us["1 × 16 bytes"]


def test_memcpy_in_the_place_of_the_union_costs_nothing():
    source = str(float4.source)
    start, end = source.index("    Pack x ="), source.index("  } else {")
    standard = """
    float4 p = *(const float4*)(a + i), q = *(const float4*)(b + i);
    __half2 x[4], y[4];
    memcpy(x, &p, 16);
    memcpy(y, &q, 16);
    for (int j = 0; j < 4; j++) x[j] = __hadd2(x[j], y[j]);
    memcpy(&p, x, 16);
    *(float4*)(c + i) = p;
    """
    copying = float4.replace(source=source[:start] + standard + source[end:])
    assert len(copying.sass().splitlines()) == len(float4.sass().splitlines())
    assert copying.sass().count(".128") == 3


def test_restrict_puts_the_loads_first():
    def order(kernel):
        lines = kernel.sass().grep("LDG|STG").splitlines()
        return "".join("L" if "LDG" in line else "S" for line in lines)

    assert order(four_each) == "LLS" + 4 * "LLS"
    assert order(restricted) == "LLS" + 8 * "L" + 4 * "S"
    assert ".CONSTANT" in restricted.sass() and ".CONSTANT" not in four_each.sass()


def test_restrict_does_as_well_as_loading_first_by_hand(any_card):
    naive, plain, promised, torch_add = (r["time_us"] for r in ex.aliasing().rows)
    assert naive / 1.25 < plain < naive
    assert promised - torch_add < (plain - torch_add) / 4
    by_hand = ex.load_widths().row(kernel="4 × 2 bytes")["vs_torch"]
    assert torch_add / promised == pytest.approx(by_hand, rel=0.03)


def test_the_gain_from_restrict_on_the_h100():
    naive, plain, promised, torch_add = (r["time_us"] for r in ex.aliasing().rows)
    gives("`four_each` is only #% faster", 100 * (naive / plain - 1))
    gives("the same code comes within #%", 100 * (promised / torch_add - 1))


def test_a_misaligned_access_faults_late_and_for_good(any_card):
    says("The faulty call itself reports nothing")
    call, wait, later = (row["outcome"] for row in ex.misaligned_fault().rows)
    assert call == "no error" and "misaligned" in wait and "misaligned" in later


def test_copying_misaligned_inputs_is_slower_than_naive(any_card):
    gives("at least 14 ÷ 6 = # times", 14 / 6)
    us = by(ex.offset_view().where(inputs="x[1:]"))
    assert us["float4"] > us["naive"] > 1.4 * us["torch.add"]
    assert us["float4"] > 14 / 6 * ladder()["float4"]


def test_the_cost_of_misaligned_inputs_on_the_h100():
    aligned, offset = (
        by(ex.offset_view().where(inputs=x)) for x in ("x[:-1]", "x[1:]")
    )
    gives("misaligned call takes # times", offset["float4"] / aligned["float4"])
    assert offset["torch.add"] < 1.03 * aligned["torch.add"]


def test_the_worked_answer():
    (columns,) = CHAPTER.figures("rows of # elements. You give")
    row = 2 * int(columns)
    gives("2 × # = # bytes long, which is # more", columns, row, row % 16)
    gives("`r` is a multiple of #", next(r for r in range(1, 17) if r * row % 16 == 0))
    gives("is # bytes long, which is # × 16", 2000, 2000 / 16)
