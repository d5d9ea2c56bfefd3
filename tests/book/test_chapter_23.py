"""What chapter 23 says in prose, held against the decoder and the records."""

import json
import re
import shutil
from itertools import pairwise
from statistics import mean, median

import pytest
import torch
from chapter_text import Chapter
from pytest import approx

import vecadd
from vecadd import experiments as ex
from vecadd.decoding import replay, sampling, speed
from vecadd.decoding.attention import SHORT_CONTEXT
from vecadd.decoding.kernels import FOLDER, kernel
from vecadd.decoding.matrix import matrix_bytes
from vecadd.decoding.products import tile_for
from vecadd.decoding.sizes import Sizes
from vecadd.decoding.step import DecodingStep
from vecadd.decoding.weights import Weights
from vecadd.experiments import llama
from vecadd.experiments.generating import OVERLAPS
from vecadd.experiments.llamas import MODELS, OTHER_MODELS, random_llama
from vecadd.experiments.rounding import load_rounding
from vecadd.launching.capture import launches_of
from vecadd.launching.routing import Target
from vecadd.model.known import known_probes

pytestmark = pytest.mark.usefixtures("recorded")
CHAPTER = Chapter(23)
figures = CHAPTER.figures
SMALL, LARGE = MODELS["Llama 3.2 1B"], MODELS["Llama 3.1 8B"]
TINY = Sizes(2, 128, 256, 2, 1, 64, 256)
H100 = known_probes("H100")


def floor_us(moved):
    return 1e6 / speed.peak_rate(moved, H100.card)


def launches_in(sizes):
    return 5 * sizes.layers + 4


@pytest.fixture(scope="module")
def model():
    return random_llama(TINY, "cpu", torch.float16)


@pytest.fixture(scope="module")
def weights(model):
    return Weights.of(model, 16, 16, model.device)


def test_the_launches_of_a_step(weights):
    short = launches_of(lambda: DecodingStep(weights).launch(False), Target())
    long = launches_of(lambda: DecodingStep(weights).launch(True), Target())
    each, layers, others, total = figures("There are # × # + # = # launches")
    assert len(short) == each * TINY.layers + others == launches_in(TINY)
    assert (layers, total) == (SMALL.layers, launches_in(SMALL))
    assert len(long) == len(short) + TINY.layers
    assert [x.binary.name for x in short if not x.dependent] == ["embed"]
    assert figures("a context of up to # tokens") == [SHORT_CONTEXT]


def test_the_host_and_the_floor():
    megabytes, peak, floor = figures("the floor is # MB / # GB/s = # µs")
    assert megabytes == round(SMALL.weight_bytes(16) / 1e6)
    assert peak == round(H100.card.pin_gb_per_s)
    assert floor == round(floor_us(SMALL.weight_bytes(16)))
    launches, python, host = figures("The host needs # × # = # µs")
    assert python == approx(ex.host_time().row(call="float4")["host_us"], rel=0.2)
    assert launches * python == host > 2 * floor
    bare, host = figures("At # µs a launch, the host needs # µs")
    (rounded,) = figures("bring the floor down to about # µs")
    assert rounded == approx(floor_us(SMALL.weight_bytes(4)), abs=1)
    assert rounded < launches * bare == host < floor
    products = [floor_us(matrix_bytes(*m, 4)) for m in SMALL.matrices[:4]]
    assert sum(us < 1 for us in products) == 2


def test_a_profiles_bars_almost_touch():
    rows = ex.block_timeline().where(phase="decode", way="eager, in a graph").rows
    gaps = [b["started_us"] - a["started_us"] - a["time_us"] for a, b in pairwise(rows)]
    assert median(gaps) < 0.2
    assert min(row["time_us"] for row in rows) == approx(1, abs=0.2)


def test_the_gaps_between_four_adds():
    ordinary, overlapped = (
        ex.launch_timeline().where(kernel=name).rows
        for name in ("ordinary", "dependent")
    )
    gap, shorter = (
        mean(b["released_us"] - a["ended_us"] for a, b in pairwise(rows))
        for rows in (ordinary, overlapped)
    )
    assert gap == approx(1, abs=0.15) and shorter < gap / 2
    lost = gap * figures("Over # launches, that is more than a tenth")[0]
    assert 0.1 < lost / floor_us(SMALL.weight_bytes(16)) < 0.15
    assert 0.4 < lost / floor_us(SMALL.weight_bytes(4)) < 0.5
    assert overlapped[2]["started_us"] < overlapped[0]["ended_us"] - 1


def test_the_bytes_that_are_loaded_early():
    threads, kib = figures("a block of # threads asks for # KiB")
    sms, megabytes, us = figures(
        "# SMs, that is # MB, which keeps the DRAM busy for # µs"
    )
    assert tile_for(SMALL.width, 16) == (threads, 8) and sms == H100.card.sms
    assert 8 * SMALL.width * 2 == threads * 16 * 16 == kib * 1024
    assert megabytes == round(sms * kib * 1024 / 1e6, 1)
    assert us == round(floor_us(1e6 * megabytes), 1)


@pytest.mark.parametrize(
    ("load", "early"), [("ld.global.L1", 16), ("ld.global.nc.L1", 0)]
)
def test_only_a_plain_load_stays_above_the_wait(load, early, tmp_path):
    for part in ("decoding", "tuned"):
        shutil.copytree(
            FOLDER.parents[1] / part / "kernels", tmp_path / part / "kernels"
        )
    header = tmp_path / "decoding/kernels/words.cuh"
    header.write_text(header.read_text().replace("ld.global.L1", load))
    (tile,) = re.findall(r'tile = "(.*)"', CHAPTER.code)
    name = f"project_add<{tile}, __half>"
    sass = vecadd.CudaKernel(header.with_name("project_add.cu"), name).sass()
    if "ACQBULK" not in sass:
        pytest.skip("this card has no PDL")
    assert sass.split("ACQBULK")[0].count("LDG") == early


def test_early_loads_are_races_if_embed_is_not_an_ordinary_launch(weights, monkeypatch):
    signal = "let_next_kernel_start();"
    source = kernel("embed").source.replace(
        signal, signal + "wait_for_previous_kernel();"
    )
    embed = vecadd.CudaKernel(source, dependent_launch=True)

    def two_steps(first_token):
        step = DecodingStep(weights)
        step.tokens[:1] = first_token.clone()
        step.launch(False)
        step.launch(False)

    assert vecadd.check(two_steps, inputs=[torch.tensor([7])])
    monkeypatch.setattr(
        sampling, "kernel", lambda name: embed if name == "embed" else kernel(name)
    )
    errors = vecadd.check(two_steps, inputs=[torch.tensor([7])]).errors
    assert ("race", "length") in [(error.kind, error.parameter) for error in errors]


def test_the_shares_of_the_samples():
    logits = torch.tensor(json.loads(re.findall(r"logits = (\[.*\])", CHAPTER.code)[0]))
    hot, cold = (float((logits / t).softmax(0)[0]) for t in (1, 0.5))
    assert figures("the first token's share is #%") == [round(100 * hot)]
    assert figures("and its share is #%") == [round(100 * cold)]
    (draws,) = figures("In # draws")
    error = 100 * (hot * (1 - hot) / draws) ** 0.5
    assert figures("which is # percentage points") == [round(error, 1)]
    assert figures("expect #% to #%") == [round(100 * hot + k * error) for k in (-2, 2)]


def test_up_to_seven_steps_are_queued_behind_a_token(weights, monkeypatch):
    queued = []
    runner = replay.Replay(DecodingStep(weights))
    monkeypatch.setattr(runner, "_is_on_gpu", True)
    monkeypatch.setattr(runner, "run", queued.append)
    behind = [len(queued) - k for k, _ in enumerate(runner.tokens(1, 16), 1)]
    assert behind[:5] == [7, 6, 5, 4, 7] and "up to seven more steps" in CHAPTER.prose


@pytest.mark.parametrize("prompt", ["torch.tensor([[0]])", "prompt = [1, 4, 9, 16]"])
def test_no_token_of_the_tiny_model_is_a_near_tie(model, prompt):
    """A near tie could go the other way on another CPU."""
    assert prompt in CHAPTER.code
    ids = torch.tensor([[int(n) for n in re.findall(r"\d+", prompt)]])
    logits = model(model.generate(ids, max_new_tokens=8)).logits[0, -9:-1]
    best, second = logits.float().topk(2).values.T
    assert (best - second).min() > 0.02


def test_the_real_replies():
    replies = load_rounding().replies
    ours, theirs = ([r.tokens for r in replies if r.bits == k] for k in (16, None))
    assert len(ours) == 2 and ours == theirs
    assert max(map(len, ours)) == 12


def rates(sizes, bits):
    moved = speed.step_bytes(sizes, bits, 96)
    estimate = speed.estimated_rate(sizes, moved, H100.ceilings)
    return moved, speed.peak_rate(moved, H100.card), estimate


@pytest.mark.parametrize(
    ("sizes", "bits", "given", "answer"),
    [
        (
            LARGE,
            16,
            "8B reads # MB in # launches",
            "large model's floor is # µs, or # tokens a second. "
            "The estimate is # + # = # µs, which is #%",
        ),
        (
            SMALL,
            4,
            "1B reads # MB in # launches",
            "small model's floor is # µs, or about # tokens a second. "
            "The estimate is # + # = # µs, which is only #%",
        ),
    ],
)
def test_the_tokens_a_second(sizes, bits, given, answer):
    moved, peak, estimate = rates(sizes, bits)
    assert figures(given) == [round(moved / 1e6), launches_in(sizes)]
    reading, each = figures("the card reads # GB/s and each launch adds # µs")
    assert (reading, each) == (round(H100.ceilings.read_gb_per_s), speed.LAUNCH_US)
    parts = moved / reading / 1e3, each * launches_in(sizes)
    wanted = 1e6 / peak, peak, *parts, 1e6 / estimate, 100 * estimate / peak
    assert figures(answer) == approx(wanted, rel=0.007)


def test_the_layers_timeline():
    ordinary, pdl, early = (
        [
            (row["started_us"], row["started_us"] + row["time_us"])
            for row in ex.step_timeline().where(way=way).rows[35:41]
        ]
        for way in OVERLAPS
    )
    floor = floor_us(sum(matrix_bytes(*m, 4) for m in SMALL.matrices[:4]))
    CHAPTER.gives("the layer's floor is # µs", floor)
    CHAPTER.gives("ordinary launches it takes #", ordinary[-1][1] - ordinary[0][1])
    CHAPTER.says("up to three kernels are waiting", "The first bar has grown")
    assert max(sum(a < end < b for a, b in pdl) for _, end in pdl) == 3
    before, after = ([b[1] - a[1] for a, b in pairwise(x)] for x in (pdl, early))
    assert after[0] > before[0]
    assert after[3] < 0.8 * before[3] and after[4] < 0.8 * before[4]


def test_what_the_overlaps_gain():
    def gain(way, bits):
        rows = ex.step_overlaps().where(bits=bits)
        plain = rows.row(way="ordinary launches")
        return 100 * (plain["time_us"] / rows.row(way=way)["time_us"] - 1)

    alone, early = ([gain(way, bits) for bits in (16, 4)] for way in list(OVERLAPS)[1:])
    CHAPTER.gives("#% faster at 16 bits, and #% at 4 bits", *alone)
    CHAPTER.gives("the gains are #% and #%", *early)


def ours_and_best_peer(result, bits):
    ours, *peers = result.where(bits=bits).rows
    return ours, min(peers, key=lambda row: row["time_us"])


def test_the_measured_rates():
    (small, _), (small_4, small_peer), (large, peer), (large_4, large_peer) = (
        ours_and_best_peer(result, bits)
        for result in (ex.small_llama(), ex.large_llama())
        for bits in (16, 4)
    )

    def ratio(slow, fast):
        return slow["time_us"] / fast["time_us"]

    CHAPTER.gives("at 16 bits runs at #% of the peak", 100 * large["of_pin"])
    CHAPTER.gives(
        "reaches #%, so our lead is only #", 100 * peer["of_pin"], ratio(peer, large)
    )
    CHAPTER.gives(
        "large model # times as fast, and the small one only # times",
        ratio(large, large_4),
        ratio(small, small_4),
    )
    CHAPTER.gives(
        "grows to # times for the large model, and # times",
        ratio(large_peer, large_4),
        ratio(small_peer, small_4),
    )
    CHAPTER.gives("for that model is #%", 100 * small["of_pin"])
    earlier = ex.step_overlaps().row(way="PDL and early loads", bits=16)
    CHAPTER.gives("differs by #% from", 100 * (ratio(small, earlier) - 1))


def test_the_smallest_of_the_other_models():
    name = "SmolLM2 360M"
    row = ex.other_llamas().row(model=name, way="vecadd.Decoder", bits=4)
    CHAPTER.gives("it is at #% of the peak", 100 * row["of_pin"])
    sizes = OTHER_MODELS[name]
    CHAPTER.gives("the fixed cost of its # launches", launches_in(sizes))
    CHAPTER.says("as many layers as the 8B model, and a twentieth of its bytes")
    assert sizes.layers == LARGE.layers
    assert LARGE.weight_bytes(4) / sizes.weight_bytes(4) == approx(20, abs=1)


def test_speculative_decoding():
    (chance,) = figures("right with a probability of #,")
    tokens = sum(chance**k for k in range(5))
    assert figures("0.24 = # tokens") == [round(tokens, 2)]
    for bits, start in (16, "A round takes"), (4, "guesses, it takes"):
        small, large = 1e6 / rates(SMALL, bits)[1], 1e6 / rates(LARGE, 16)[1]
        wanted = small, large, 4 * small + large, 1e6 * tokens / (4 * small + large)
        found = figures(f"{start} 4 × # + # = # µs, which gives #")
        assert found == approx(wanted, rel=0.002)


def listing(word):
    (code,) = (
        x for x in re.findall(r"(?s)```python\n(.*?)```", CHAPTER.prose) if word in x
    )
    return code


def test_the_timing_listing_runs(device, capsys):
    code = listing("perf_counter").replace("128", "2").replace('"cuda"', repr(device))
    if device == "cpu":
        code = code.replace("torch.cuda.synchronize()", "")
    names = {"torch": torch, "vecadd": vecadd, "random_llama": random_llama}
    exec(code, names | {"MODELS": {"Llama 3.2 1B": TINY}})
    assert capsys.readouterr().out.count("tokens a second") == 2


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:.*Profiler clears events")
def test_the_profiler_listing_shows_each_launch_after_the_first(model, capsys):
    step = DecodingStep(Weights.of(model, 16, 16, torch.device("cuda")))
    step.launch(False)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step.launch(False)
    exec(listing("profiler"), {"torch": torch, "graph": graph, "pairwise": pairwise})
    assert capsys.readouterr().out.count("µs") == launches_in(TINY) - 1


def test_chapter_19s_decode_has_something_left_to_gain():
    layer = llama.random_block("meta")
    audit = vecadd.audit(layer, *llama.random_inputs(layer, 1), card="H100")
    best = min(row["time_us"] for row in ex.block_times().where(phase="decode").rows)
    Chapter(19).gives("reaches only #% of the peak", 100 * audit.floor_us / best)
    add = ex.ladder().largest().row(kernel="vecadd.add")
    assert add["gb_per_s"] > 0.9 * H100.card.pin_gb_per_s


def test_what_our_timer_does_for_the_compiler():
    def rate(result):
        rows = result.where(bits=16, way=["torch.compile", "torch.compile, PDL"]).rows
        return max(row["tokens_per_s"] for row in rows)

    stock, ours = rate(ex.stock_timer_llama()), rate(ex.small_llama())
    CHAPTER.gives(
        "at 16 bits was # tokens a second, where the figure shows #.",
        *(stock, ours),
    )
    plain = ex.stock_timer_llama().row(way="torch.compile")["tokens_per_s"]
    CHAPTER.gives("stock timer and no PDL, it was #.", plain)
    CHAPTER.says("Our timer helps the compiler a little")
    assert 1 < ours / stock < 1.1
