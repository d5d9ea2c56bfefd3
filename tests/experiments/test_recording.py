"""Running experiments into a record. The card here is a stand-in."""

import ast
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from vecadd import experiments
from vecadd.experiments import experiment, recording, tuning
from vecadd.experiments.experiment import Experiment
from vecadd.experiments.kernels import HINTED
from vecadd.plots import charts
from vecadd.records import store
from vecadd.records.record import RecordError, load
from vecadd.timing.errors import CannotMeasure


@Experiment
def first():
    """Count to one."""
    return [{"count": 1}]


@Experiment
def second():
    return [{"count": 2}]


@Experiment
def interrupted():
    raise KeyboardInterrupt


@Experiment
def waves():
    raise CannotMeasure("it needs more room")


@Experiment
def ceilings():
    return store.book_record().entry("ceilings").rows


@pytest.fixture(autouse=True)
def card(monkeypatch, own_folder):
    card = replace(store.chosen_record().card, name="Test Card")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (9, 0))
    monkeypatch.setattr(experiment, "on_the_card", nullcontext)
    monkeypatch.setattr(recording, "current_card", lambda: card)
    monkeypatch.setattr(experiment, "current_card", lambda: card)
    monkeypatch.setattr(recording, "_software", lambda: {"torch": "2"})
    monkeypatch.setattr(recording, "ceilings", ceilings)
    return card


def test_runs_are_merged(own_folder, card):
    recording.run_into(own_folder, [first], print)
    record = load(recording.run_into(own_folder, [second], print))
    assert record.card == card
    assert [e.rows for e in record.experiments.values()] == [
        ceilings.measure(),  # unasked, since timings are read against it
        first.measure(),
        second.measure(),
    ]
    assert record.experiments["first"].method == "Count to one."


def test_an_interrupted_run_leaves_the_old_record_whole(own_folder):
    path = recording.run_into(own_folder, [first], print)
    before = path.read_bytes()
    with pytest.raises(KeyboardInterrupt):
        recording.run_into(own_folder, [second, interrupted], print)
    assert path.read_bytes() == before


def test_one_that_fails_does_not_lose_the_others(own_folder):
    @Experiment
    def broken():
        raise OSError("no such tool")

    said = []
    with pytest.raises(RuntimeError, match=r"broken failed\. The rest is in"):
        recording.run_into(own_folder, [first, broken, second], said.append)
    assert "failed broken: no such tool" in said
    assert {"first", "second"} < set(load(own_folder / "test-card.json").experiments)


def test_a_damaged_record_is_not_overwritten(own_folder):
    path = recording.run_into(own_folder, [first], print)
    path.write_text("my notes")
    with pytest.raises(RecordError):
        recording.run_into(own_folder, [first], print)
    assert path.read_text() == "my notes"


def test_what_cannot_be_measured_is_skipped_aloud(own_folder):
    said = []
    record = load(recording.run_into(own_folder, [waves, first], said.append))
    assert list(record.experiments) == ["ceilings", "first"]
    assert "skipped waves: it needs more room" in said


def test_what_cannot_be_measured_is_read_from_the_record(capsys):
    assert not waves().live
    assert "waves was not measured here: it needs more room" in capsys.readouterr().out


def test_stale_finds_the_missing_and_the_changed(own_folder):
    record = load(recording.run_into(own_folder, [first], print))
    assert recording.stale(record, [first]) == {}
    record.experiments["second"] = record.experiments["first"]
    found = recording.stale(record, [first, second, waves])
    assert found.pop("second").startswith("changed since")
    assert found == {"waves": "not recorded"}


def test_a_live_result_has_the_record_beside_it():
    rows = experiments.waves.read(store.chosen_record()).rows

    @Experiment
    def waves():
        return rows

    result = waves()
    assert "just now on Test Card" in repr(result) and "record of NVIDIA" in repr(
        result
    )
    titles = [ax.get_title("left") for ax in charts.waves(result).figure.axes]
    assert titles == ["Test Card, just now", "H100, recorded"]


def experiments_under(folder):
    """The names of the decorated functions, whether or not anything imports them."""
    return sorted(
        node.name
        for path in folder.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.FunctionDef)
        and any(ast.unparse(d).endswith("Experiment") for d in node.decorator_list)
    )


def test_every_experiment_is_listed_and_can_be_called():
    package = Path(experiments.__file__).parents[1]
    assert experiments_under(package) == sorted(e.name for e in experiments.ALL)
    assert all(getattr(experiments, e.name) is e for e in experiments.ALL)


def test_an_experiment_that_nothing_imports_is_noticed(tmp_path):
    (tmp_path / "forgotten.py").write_text("@Experiment\ndef lost(): ...\n")
    assert experiments_under(tmp_path) == ["lost"]


def test_a_kernel_that_is_too_new_for_the_card_falls_back_on_the_record(capsys):
    @Experiment
    def tricks():
        return [{"ptx": kernel.ptx(arch=75)} for kernel in HINTED.values()]

    assert [r.card.short_name for r in tricks.on_each_card()] == ["H100", "H200"]
    assert "needs sm_80 or later for '.L2::256B'" in capsys.readouterr().out


@pytest.mark.parametrize(
    "name", ["launch_timeline", "dependent_launch", "early_loads", "bulk_copies"]
)
def test_what_needs_hopper_says_so_on_a_t4(name, card, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr("vecadd.launching.driver.arch_of", lambda _: 75)
    monkeypatch.setattr(tuning, "current_card", lambda: replace(card, arch=75))
    result = getattr(experiments, name)()
    assert not result.live and "needs sm_90" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "program"), [("three_ways", "nvcc"), ("sanitizer", "compute-sanitizer")]
)
def test_what_needs_the_toolkit_says_so(name, program, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    result = getattr(experiments, name)()
    assert not result.live and f"needs {program}" in capsys.readouterr().out


def test_a_case_is_read_under_its_new_name_from_an_older_record():
    record, name = store.book_record(), "transformer_kernels"
    entry, new = record.experiments[name], "norm + backward"
    old = [r | {"case": r["case"].replace(new, "norm and back")} for r in entry.rows]
    assert old != entry.rows
    older = replace(record, experiments={name: replace(entry, rows=old)})
    assert experiments.transformer_kernels.read(older).rows == entry.rows
