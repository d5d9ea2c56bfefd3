"""What chapter 11 says in prose, held against the records and the kernels."""

import inspect
import re

import pytest
import torch
import triton.testing
from chapter_text import Chapter
from record_rows import by

import vecadd
from vecadd import experiments as ex
from vecadd.experiments.kernels import TRANSPOSERS
from vecadd.timing import counters
from vecadd.tuned.choice import choose

pytestmark = pytest.mark.usefixtures("recorded")
CHAPTER = Chapter(11)
OFFSET = "8192², odd offsets"
STRIDED = [
    f"8192²{k}" for k in (" + row", " + column", ", transposed", ", column slice")
]


def test_the_l1_serves_the_second_load_and_a_broadcast_halves_the_reads(any_card):
    rows = {row["kernel"]: row for row in ex.layout_counters().rows}
    dense, offset = rows["8192²"], rows[OFFSET]
    CHAPTER.says("request about twice as many sectors", "a broadcast halves the bytes")
    assert 2 < offset["load_sectors"] / dense["load_sectors"] < 2.1
    (most,) = CHAPTER.figures("grows by less than #%")
    assert offset["l2_read_sectors"] < (1 + most / 100) * dense["l2_read_sectors"]
    for layout in STRIDED[:2]:
        assert rows[layout]["dram_read_bytes"] < 0.51 * dense["dram_read_bytes"]


def test_the_shift_of_the_example():
    v = torch.zeros(16).half()
    CHAPTER.gives("`skip` is #, which is # + #", v[3:].data_ptr() % 16, 4, 2)


def test_the_wavefronts_are_those_that_the_hardware_counts(any_card):
    _, tiled, padded = ex.transpose_counters().rows
    each = [
        row["shared_load_wavefronts"] / row["shared_load_requests"]
        for row in (tiled, padded)
    ]
    CHAPTER.gives("the read takes # wavefronts", each[0])
    CHAPTER.says("the read takes one wavefront")
    assert round(each[1], 1) == 1 and tiled["stall_mio_throttle"] > 0.5
    CHAPTER.gives("A row of # elements is # bytes, which is exactly #", 64, 128, 32)
    CHAPTER.gives("A row of # elements is # words", 66, 66 * 2 / 4)


def test_the_command_names_the_counters_that_we_read():
    source = inspect.getsource(counters).replace(
        "{_SHARED}", "l1tex__data_pipe_lsu_wavefronts_mem_shared"
    )
    names = re.findall(r"(?m)^\w+=(\S+\.sum)$", CHAPTER.prose)
    assert len(names) == 2 and all(f'"{name}"' in source for name in names)


def test_crossed_uses_one_element_of_each_sector():
    used = repr(vecadd.trace(TRANSPOSERS[128][0], n=128**2))
    mine, sector = CHAPTER.figures("uses only # bytes of each #-byte sector")
    assert f" {mine / sector:.0%}" in used


def test_the_tile_and_its_padding_on_the_h100():
    stalled = ex.transpose_counters().row(kernel="tiled")["stall_mio_throttle"]
    CHAPTER.gives("spend #% of their cycles", 100 * stalled)
    us = by(ex.transposes())
    crossed, tiled, padded = us["crossed"], us["tiled"], us["padded"]
    CHAPTER.gives(
        "from # µs to # µs, and the padding reduces it to # µs", crossed, tiled, padded
    )
    assert tiled - padded == pytest.approx(crossed - tiled, rel=0.05)
    assert us["copy, then float4"] > us["torch.add"] >= crossed
    assert 0.9 * padded < us["vecadd.add"] < padded


def test_a_view_costs_only_a_few_percent(any_card):
    ours = by(ex.common_views().where(kernel="vecadd.add"), "layout", "of_ceiling")
    assert min(ours.values()) > max(0.87, ours["8192²"] - 0.06)


def test_torch_add_on_the_strided_layouts_of_the_h100():
    shares = by(ex.common_views().where(kernel="torch.add"), "layout", "of_ceiling")
    strided = [100 * shares[layout] for layout in STRIDED]
    CHAPTER.gives("only #% to #% of the ceiling", min(strided), max(strided))


def test_the_compiler_comes_close_except_on_misaligned_inputs(any_card):
    views = ex.at_their_best(ex.common_views())
    us = {k: by(views.where(kernel=k), key="layout") for k in by(views)}
    (within,) = CHAPTER.figures("is within #% of our kernels")
    assert us["torch.compile"].pop(OFFSET) > 0.98 * us["torch.add"][OFFSET]
    for layout, time in us["torch.compile"].items():
        ours = us["vecadd.add"][layout]
        assert time < (1 + within / 100) * ours
        assert time - ours < 0.05 * us["torch.add"][layout]


def test_what_the_shifted_loads_gain_on_each_card():
    times = (by(each.where(layout=OFFSET)) for each in ex.common_views.on_each_card())
    CHAPTER.gives(
        "are #% faster than `torch.add` on the H100, and #% faster on the H200",
        *(100 * (us["torch.add"] / us["vecadd.add"] - 1) for us in times),
    )


def test_the_stock_timer_is_as_close_on_the_h100s_four_views():
    (within,) = CHAPTER.figures("is within #% of our kernels with either timer")
    views = ex.common_views()
    for layout in [name for name in by(views, "layout") if name != OFFSET][2:]:
        us = by(views.where(layout=layout))
        for peer in "torch.compile", "torch.compile, stock timer":
            assert us[peer] < (1 + within / 100) * us["vecadd.add"]


def test_both_sides_have_pdl():
    CHAPTER.says("`vecadd.add` uses PDL, so we time `torch.compile` both with PDL")
    a, b, c = torch.zeros(3, 64, 64).half()
    assert choose(a.T, b, c).launch(a.T, b, c, 90).dependent
    assert "torch.compile, PDL" in by(ex.common_views())


def test_the_worked_answer():
    n = 32 * 1024 * 16 * 64
    x = torch.empty(32, 1024, 16, 64, device="meta").transpose(1, 2)
    assert x.stride(-1) == 1
    CHAPTER.gives("are # million elements, so the add moves # MB", n / 1e6, 6 * n / 1e6)
    (rate,) = CHAPTER.figures("At # GB/s, you should")
    dense = ex.common_views().row(layout="8192²", kernel="vecadd.add")
    assert rate == pytest.approx(dense["gb_per_s"], rel=0.02)
    CHAPTER.gives("expect about # µs", 6 * n / rate / 1e3)


def test_the_timing_code_runs(device, monkeypatch, capsys):
    (code,) = re.findall(r"(?s)```python\n(.*?)```", CHAPTER.prose)
    if device == "cpu":
        monkeypatch.setattr(triton.testing, "do_bench", lambda run: (run(), 1.0)[1])
        code = code.replace("8192", "8").replace('"cuda"', '"cpu"')
    exec(code, names := {})
    assert capsys.readouterr().out.count("GB/s") == 2
    assert torch.equal(names["c"], names["a"].T + names["b"])


def test_how_much_of_the_lead_at_an_offset_is_pdl_and_how_near_cub_is():
    (aligned,) = CHAPTER.figures("about #% faster on aligned arrays")
    for views in ex.common_views.on_each_card():
        us = by(views.where(layout="8192²"))
        assert abs(100 * (us["torch.add"] / us["vecadd.add"] - 1) - aligned) < 0.4
    results = ex.against_peers.on_each_card()
    times = (by(each.where(layout=OFFSET, method="graph")) for each in results)
    CHAPTER.gives(
        "it is #% behind us on the H100, and #% on the H200",
        *(100 * (us["CUB"] / us["vecadd.add"] - 1) for us in times),
    )
