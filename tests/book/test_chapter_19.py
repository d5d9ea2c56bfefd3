"""What chapter 19 says in prose, held against the records and the audit."""

import inspect
import json
import re

import pytest
from chapter_text import Chapter
from pytest import approx

import vecadd
from vecadd import experiments as ex
from vecadd.experiments import llama, llama_runs
from vecadd.experiments.llama_runs import with_our_kernels
from vecadd.model.known import known_probes
from vecadd.plots.profiles import by_part

pytestmark = pytest.mark.usefixtures("recorded")
CHAPTER = Chapter(19)
says, gives, figures = CHAPTER.says, CHAPTER.gives, CHAPTER.figures
PEAK = known_probes("H100").card.pin_gb_per_s


def audit(tokens, change=lambda layer: layer):
    layer = llama.random_block("meta")
    return vecadd.audit(change(layer), *llama.random_inputs(layer, tokens), card="H100")


def total(rows, key="time_us"):
    return sum(row[key] for row in rows)


def loops(phase):
    return {r["way"]: r["time_us"] for r in ex.block_times().where(phase=phase).rows}


def parts(way, key="time_us"):
    """Of a prefill: the libraries, the norms, the rotations and the gate."""
    result = ex.block_timeline() if way == "torch.compile" else ex.block_audit()
    return list(by_part(result.where(phase="prefill", way=way).rows, key).values())


def of_kind(report, kind):
    return [row for row in report.operations.rows if row["kind"] == kind]


def test_the_sizes_of_the_layer():
    layer = llama.random_block("meta")
    gives("into # heads of # elements", layer.out.in_features / llama.HEAD, llama.HEAD)
    gives("Our prompt has # tokens", llama_runs.PHASES["prefill"])
    *_, (_, _, _, keys, _) = llama.random_inputs(layer, llama_runs.PHASES["decode"])
    gives("the last token of a text of # tokens", len(keys))


def test_the_first_prediction():
    layer, prefill = llama.random_block("meta"), audit(4096)
    weights = sum(linear.weight.numel() for linear in layer.children())
    products = of_kind(prefill, "matmul")
    floor, reading = total(products, "floor_us"), 2 * weights / PEAK / 1e3
    gives("can do # TFLOP/s", total(products, "flops") / floor / 1e6)
    gives("peak bandwidth is # GB/s", PEAK)
    gives("hold # million weights", weights / 1e6)
    gives("The weights have # MB, which take # µs", 2 * weights / 1e6, reading)
    gives(
        "2 × # million × # FLOPs with them, which take about # µs",
        *(weights / 1e6, total(products, "flops") / (2 * weights), round(floor, -1)),
    )
    gives("and their floor is # µs", total(of_kind(audit(1), "matmul"), "floor_us"))
    count, each = figures("has about # operations. If the host takes # µs")
    assert count == round(len(prefill.operations.rows), -1)
    gives("the host needs about # µs", count * each)
    assert reading < count * each < floor


def test_the_counts_of_a_prefill():
    eager, ours = audit(4096), audit(4096, with_our_kernels)
    rows, chains = eager.operations.rows, eager.chains.rows
    small = [row for row in rows if not row["flops"]]
    count, percent = figures("the other # operations move over #% of the bytes")
    assert count == len(small)
    assert percent < 100 * total(small, "bytes") / total(rows, "bytes") < percent + 5
    gives("operations from # to #.", len(rows), len(ours.operations.rows))

    first_norm, query, key, second_norm, gate = chains
    gives(
        "a floor of # µs. Fusing the norms saves # µs of that, and fusing the gate "
        "saves # µs",
        eager.floor_us,
        total([first_norm, second_norm], "saved_us"),
        gate["saved_us"],
    )
    gives(
        "falls to # µs, so expect the prefill to be about # times",
        *(ours.floor_us, eager.floor_us / ours.floor_us),
    )
    rotations = total([query, key], "saved_us")
    gives(
        "saves another # µs. So expect it to be # times",
        *(rotations, eager.floor_us / (ours.floor_us - rotations)),
    )
    says("The key's chain has one more operation", "only a fifth as many bytes")
    assert key["names"][-1] == "index_put_"
    assert len(key["names"]) == len(query["names"]) + 1
    assert first_norm["fused_bytes"] / first_norm["bytes"] == approx(0.2, abs=0.01)
    tokens, cols, apart, fused = figures(
        "has # × # elements, and it moves # bytes for each in eager PyTorch, or # when"
    )
    assert gate["bytes"] == apart * tokens * cols
    assert gate["fused_bytes"] == fused * tokens * cols


def test_the_counts_of_a_decode():
    report = audit(1)
    products, attention = of_kind(report, "matmul"), of_kind(report, "attention")
    gives(
        "reads # MB of weights and # MB of KV cache",
        *(total(rows, "bytes") / 1e6 for rows in (products, attention)),
    )
    assert {row["limit"] for row in products + attention} == {"bytes"}
    says("In a decode, fusion saves almost no bytes.")
    assert total(report.chains.rows, "saved_us") < 0.01 * report.floor_us


def test_the_worked_question():
    layers, weights, cache = figures(
        "each of the # layers reads # MB of weights and # MB of KV cache"
    )
    (rate,), (batch,) = figures("an H100 moves # GB/s"), figures("a batch of # sep")
    each = weights + cache
    ms, p = layers * each / rate, weights / each
    gives(
        "needs # × # MB, which is # GB and takes # ms. That gives about # tokens",
        *(layers, each, layers * each / 1e3, ms, round(1e3 / ms, -1)),
    )
    gives("The weights are #% of the bytes", 100 * p)
    gives("`p` = # and `s` = 2, so the decode becomes # times", p, 1 / (1 - p / 2))
    batched = weights + batch * cache
    gives(
        "moves # + # × # = # MB for # tokens, so the card generates # times",
        *(weights, batch, cache, batched, batch, batch * each / batched),
    )
    gives("more than # / #, or # times", each, cache, each / cache)
    (ridge,), (tflop_per_s,) = figures("point of over #"), figures("# TFLOP/s")
    assert ridge < 1e3 * tflop_per_s / PEAK < 1.1 * ridge


def test_the_chapter_says_what_was_done_for_each_side():
    says("with its stock timer", "we also time the compiler with PDL")
    assert "torch.compile, PDL, in a graph" in loops("decode")
    assert "compiler_at_its_best" not in inspect.getsource(llama_runs)
    says("nsys profile", 'mode="reduce-overhead"', "We did not time that mode here.")


def test_the_gpu_waits_only_in_an_eager_decode(any_card):
    def call(phase, way):
        rows = ex.block_timeline().where(phase=phase, way=way).rows
        end = rows[-1]["started_us"] + rows[-1]["time_us"]
        return total(rows), end - rows[0]["started_us"], rows[-1]["launched_us"]

    says("has almost no gaps", "makes the gaps wider than they really are")
    busy, took, launched = call("prefill", "eager")
    assert busy > 0.9 * took and launched < 0.7 * took
    busy, took, _ = call("decode", "eager, in a graph")
    assert busy > 0.9 * took
    busy, took, _ = call("decode", "eager")
    assert busy < 0.5 * took and took > loops("decode")["eager"]


def test_no_part_is_at_its_floor_and_the_rotations_are_furthest(any_card):
    says("Every part takes longer than its floor.", "more than twice its floor")
    times, floors = parts("eager"), parts("eager", "floor_us")
    over = [time / floor for time, floor in zip(times, floors, strict=True)]
    assert min(over) > 1.2 and max(over) == over[2]
    assert 1 / 3 < sum(times[1:]) / sum(times) < 1 / 3 + 0.06  # the figure's title
    rotation = ex.block_audit().where(phase="prefill", way="eager", where="rotate")
    *others, add = (row["time_us"] / row["floor_us"] for row in rotation.rows[:5])
    assert add < 1.3 and min(others) > 2


def test_the_compiler_wins_by_the_chains_that_we_left(any_card):
    says("are about as fast as ours", "about a tenth lower", "several times as fast")
    eager, ours, compiled = map(parts, ("eager", "our kernels", "torch.compile"))
    for tied in (0, 1, 3):
        assert compiled[tied] == approx(ours[tied], rel=0.15)
    assert ours[2] - compiled[2] > 0.85 * (sum(ours) - sum(compiled))
    assert eager[1] > 4 * ours[1]
    us = loops("prefill")
    assert us["torch.compile"] < 0.9 * us["our kernels"] < 0.85 * us["eager"]
    assert 0.85 < sum(eager) / us["eager"] < 1


def test_the_prefill_on_the_h100():
    says("only about a fifth faster", "the compiler made them into one kernel")
    us = loops("prefill")
    assert us["eager"] / us["our kernels"] == approx(1.2, abs=0.05)
    assert us["eager"] / us["torch.compile"] > 1.35
    assert us["eager"] / us["eager, in a graph"] == approx(1, abs=0.05)
    kernels = ex.block_timeline().where(phase="prefill", way="torch.compile").rows
    assert sum(bool(re.search("_cat_|index_put", r["name"])) for r in kernels) == 1
    share = sum(parts("torch.compile")[1:]) / total(kernels)
    says("about a tenth of the prefill", "as twelve eager operations")
    assert share == approx(0.1, abs=0.02)
    gives("would gain only about #%", 100 * (1 / (1 - share / 2) - 1))
    operations = ex.block_audit().where(phase="prefill", way="our kernels").rows
    left = [
        row
        for row in operations
        if row["where"] == "rotate" or row["operation"] == "index_put_"
    ]
    assert len(left) == 12
    eager = parts("eager")
    p = sum(eager[1:]) / sum(eager)
    gives("`p` is #, so the prefill can become at most # times", p, 1 / (1 - p))


def test_the_decode_on_the_h100():
    us = loops("decode")
    assert us["eager, in a graph"] < us["torch.compile"] < us["our kernels"]
    fused = [us[f"{way}, in a graph"] for way in ("our kernels", "torch.compile")]
    assert max(fused) < 0.95 * us["eager, in a graph"]
    best, floor = us["torch.compile, PDL, in a graph"], audit(1).floor_us
    assert best == min(us.values())
    gives("in a graph with PDL, takes # times as long", best / floor)
    says("PDL gains the compiler less than 1% here")
    assert us["torch.compile, in a graph"] < 1.01 * best
    gives("reaches only #% of the peak bandwidth", 100 * floor / best)
    kernels = ex.block_timeline().where(phase="decode", way="torch.compile").rows
    assert next(iter(by_part(kernels).values())) > 0.9 * total(kernels)


def test_part_four_shows_that_the_decode_had_more_to_gain():
    says("there is still time to gain")
    (percent,) = figures("where our add reached over #%")
    add = ex.ladder().largest().row(kernel="vecadd.add")
    assert percent < 100 * add["gb_per_s"] / PEAK < percent + 5
    ours, *_ = ex.large_llama().where(bits=16).rows
    gives("decodes at #% of the H100's peak", 100 * ours["of_pin"])


def test_amdahls_law_predicts_the_whole(any_card):
    eager, us = parts("eager"), loops("prefill")
    p = sum(eager[1:]) / sum(eager)
    for way in ("our kernels", "torch.compile"):
        s = sum(eager[1:]) / sum(parts(way)[1:])
        assert us["eager"] / us[way] == approx(1 / (1 - p + p / s), rel=0.06)


@pytest.mark.filterwarnings("ignore:.*(CUDA is not available|Profiler clears events)")
def test_the_profilers_example_runs(device, tmp_path, monkeypatch, capsys):
    (code,) = re.findall(r"(?s)```python\n(.*?)```", CHAPTER.prose)
    if device == "cpu":
        code = code.replace('"cuda"', '"cpu", 128, 128').replace(
            "=4096", "=1, length=8"
        )
        code = code.replace("torch.cuda.synchronize()", "")
    monkeypatch.chdir(tmp_path)
    exec(f"import torch\n{code}", {"llama": llama})
    assert "aten::" in capsys.readouterr().out
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]


def test_what_gains_nothing_on_the_h100():
    says("the four rows of `torch.compile` differ by less than their spread")
    prefill = ex.block_times().where(phase="prefill").rows
    rows = [row for row in prefill if row["way"].startswith("torch.compile")]
    us = [row["time_us"] for row in rows]
    assert len(us) == 4 and max(us) / min(us) - 1 < min(r["spread"] for r in rows)
    says("our kernels are slower than eager PyTorch")
    assert loops("decode")["our kernels"] > loops("decode")["eager"]
