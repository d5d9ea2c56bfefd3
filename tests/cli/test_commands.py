import json
import shutil
from contextlib import nullcontext

import pytest
import torch
from helpers import cuda

from vecadd.cli import main, peers
from vecadd.kernels import LADDER, float4, triton_add
from vecadd.model.cards import Probes
from vecadd.records import store
from vecadd.records.record import load
from vecadd.timing.compiler_peers import COMPILERS


@pytest.fixture
def run(capsys):
    def run(*words):
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run


def test_bench_prints_the_record(run, recorded):
    status, out, _ = run("bench")
    assert status == 0 and "Read from the record" in out
    assert out.count("float4") == 5 and "needs a GPU" not in out


def test_bench_json(run, recorded):
    _, out, _ = run("bench", "--json", "--size", "4096x4096", "--method", "graph")
    report = json.loads(out)
    assert report["live"] is False and "H100" in report["card"]["name"]
    labels = [kernel.label for kernel in LADDER] + ["vecadd.add", "torch.add"]
    assert [row["kernel"] for row in report["rows"]] == labels
    assert {(r["n"], r["method"]) for r in report["rows"]} == {(4096**2, "graph")}


def test_bench_passes_the_launch_options_to_the_file(run, recorded, tmp_path):
    (path := tmp_path / "my add.cu").write_text(float4.source)

    def verdict(*options):
        _, out, _ = run("bench", path, "--json", "--size", "16384x16384", *options)
        return json.loads(out)["rows"][-2]["verdict"]

    assert verdict() == "needs a GPU"
    assert verdict("--elements-per-thread", 8, "--alignment", 16) == "tie"


def test_bench_takes_the_dtype_of_the_file(run, recorded, tmp_path):
    (path := tmp_path / "k.cu").write_text(cuda("c[i] = a[i];", element="float").source)
    rows = json.loads(run("bench", path, "--json")[1])["rows"]
    assert {row["dtype"] for row in rows} == {"float32"}
    assert "half2" not in {row["kernel"] for row in rows}


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("k.cu", None, [], "there is no file"),
        ("k.txt", "", [], "must end in .cu"),
        ("k.cu", "", [], "has no kernel"),
        ("k.cu", b"\xff\xfe\x00\xd8", [], "has no kernel"),
        ("k.cu", cuda("oops;").source, [], "k.cu(4): error"),
        ("k.cu", float4.source, ["--num-warps", 2], "--num-warps does not apply"),
        ("k.cu", float4.source, ["--block", 5000], "block is 5000"),
        ("k.py", "x = 1", [], "has no @triton.jit kernel"),
        ("k.py", "def (", [], "k.py(1) is not valid Python"),
        (
            "k.py",
            "import absent\n@absent.jit\ndef k(): pass",
            [],
            "k.py failed to run: ModuleNotFoundError",
        ),
    ],
)
def test_bench_explains_a_bad_file(run, tmp_path, name, text, options, message):
    if text is not None:
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    status, out, err = run("bench", tmp_path / name, *options)
    assert (status, out) == (2, "") and message in err


@pytest.mark.gpu
def test_bench_times_a_right_file_and_refuses_a_wrong_one(run, tmp_path):
    (right := tmp_path / "right.py").write_text(triton_add.source)
    (wrong := tmp_path / "wrong.py").write_text(triton_add.source.replace("x + y", "x"))
    status, out, _ = run("bench", right, "--size", 4096, "--json")
    assert status == 0 and json.loads(out)["rows"][-2]["time_us"] > 0
    status, out, err = run("bench", wrong, "--size", 4096)
    assert (status, out) == (1, "") and "wrong.py was not timed" in err


def test_check_lists_what_changed(run, tmp_path):
    shutil.copytree(store.SHIPPED, folder := tmp_path / "copy")
    for path in store.record_files(folder):
        entry = load(path).experiments["plain_launch"]
        path.write_text(path.read_text().replace(entry.fingerprint, "0"))
    status, out, _ = run(
        "record", "--check", "--folder", folder, "--only", "plain_launch"
    )
    assert status == 1 and out.count("plain_launch: changed since") == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["record", "--only", "lader"], "no experiment 'lader'; there are"),
        (["record", "--check", "--folder", "nowhere"], "no records in nowhere"),
        (["record"], "there is no GPU to use"),
        (["bench", "--block", 64], "--block needs a file"),
    ],
)
def test_what_cannot_be_done_is_said(run, monkeypatch, own_folder, words, message):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    status, _, err = run(*words)
    assert status == 2 and message in err and not own_folder.exists()


def test_experiments_are_recorded_in_the_books_order(run, monkeypatch, tmp_path):
    names = []

    def run_into(folder, experiments, report):
        names.extend(experiment.name for experiment in experiments)
        return folder / "card.json"

    monkeypatch.setattr("vecadd.experiments.recording.run_into", run_into)
    run("record", "--only", "block_audit", "--only", "host_time", "--folder", tmp_path)
    assert names == ["host_time", "block_audit"]


@pytest.mark.gpu
def test_record_goes_to_the_readers_folder(run, own_folder):
    assert run("record", "--only", "plain_launch")[0] == 0
    [path] = store.record_files(own_folder)
    assert load(path).experiments["plain_launch"].rows[0]["right"] is True
    check = "record", "--check", "--folder", own_folder
    assert run(*check, "--only", "plain_launch")[0] == 0
    assert run(*check)[0] == 1


def test_bench_with_peers(run, recorded):
    _, out, _ = run(
        "bench", "--peers", "--json", "--layout", "4096²", "--layout", "odd o"
    )
    kernels = {}
    for row in json.loads(out)["rows"]:
        kernels.setdefault(row["layout"], set()).add(row["kernel"])
    everyone = {"vecadd.add", "torch.add", *COMPILERS, "Triton", "Triton, PDL", "CUB"}
    assert kernels == {
        "4096²": everyone,
        "8192², odd offsets": everyone,
        "4096²×3 + colour": everyone - {"CUB", "Triton, PDL"},
    }
    assert "8192², transposed" in run("bench", "--peers", "--dtype", "float32")[1]


def test_bench_with_the_peers_of_the_reductions(run, recorded):
    chosen = "--layout", "sum 1,638", "--layout", "softmax 16384", "--method", "single"
    rows = json.loads(run("bench", "--peers", "--json", *chosen)[1])["rows"]
    always = "vecadd", "eager", *COMPILERS, "Triton", "Triton, PDL"
    assert {(row["layout"], row["kernel"]) for row in rows} == {
        *(("sum 1,638,400", name) for name in (*always, "CUB")),
        *(("softmax 16384 × 4096", name) for name in (*always, "Liger")),
    }
    assert {row["method"] for row in rows} == {"single"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--layout", "row"], "needs --peers"),
        (["--peers", "--layout", "diagonal"], "no layout has 'diagonal'"),
        (["--peers", "--warm"], "its own operands"),
        (["--peers", "--dtype", "float64"], "need a GPU"),
    ],
)
def test_bench_refuses_what_peers_cannot_do(run, recorded, options, message):
    status, _, error = run("bench", *options)
    assert status == 2 and message in error


def test_bench_with_peers_measures_where_there_is_a_gpu(run, monkeypatch):
    """The race itself is a stand-in here; the experiment `against_peers` runs it."""
    record, asked = store.book_record(), []
    timed = record.experiments["against_peers"].rows[:2]
    unfit = {"layout": "16384²", "verdict": "does not fit on the card"}
    monkeypatch.setattr("vecadd.timing.live.has_usable_gpu", lambda: True)
    monkeypatch.setattr(peers, "current_card", lambda: record.card)
    monkeypatch.setattr(peers, "current_ceilings", lambda: Probes.of(record).ceilings)
    monkeypatch.setattr(
        peers, "race_layouts", lambda *given: asked.extend(given) or [*timed, unfit]
    )
    monkeypatch.setattr(peers, "on_the_card", nullcontext)
    status, out, _ = run("bench", "--peers", "--layout", "2048", "--dtype", "bfloat16")
    assert status == 0 and "Measured just now" in out and "does not fit" in out
    assert (list(asked[0]), *asked[1:]) == (["2048²"], torch.bfloat16, ["graph"])
