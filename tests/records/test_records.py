"""The record's format, and the settings that choose one."""

import os
from dataclasses import replace

import pytest

import vecadd
from vecadd import experiments
from vecadd.records import record as records
from vecadd.records import store

pytestmark = pytest.mark.usefixtures("recorded")
SHIPPED = store.record_files(store.SHIPPED)

# What a reader may have stored. It must open in every later version.
FORMAT_1 = """{"format": 1,
 "card": {"name": "Test Card", "arch": 75, "sms": 2, "threads_per_sm": 1024,
  "blocks_per_sm": 16, "l2_bytes": 4096, "memory_bytes": 65536,
  "memory_clock_khz": 1000000, "bus_bits": 256},
 "experiments": {"latency": {"fingerprint": "0", "date": "2000-01-02",
  "method": "None.", "software": {"torch": "2"},
  "rows": [{"beside": "nothing", "latency_ns": 1.5}]}}}"""


@pytest.fixture
def own_record(own_folder, monkeypatch):
    own_folder.mkdir()
    (path := own_folder / "test-card.json").write_text(FORMAT_1)
    monkeypatch.setenv("VECADD_CARD", "Test Card")
    return path


def test_format_1_opens_whole(own_record):
    result = experiments.latency()
    assert result.rows == [{"beside": "nothing", "latency_ns": 1.5}]
    assert result.origin == "Read from the record of Test Card, made on 2000-01-02."
    assert result.card.pin_gb_per_s == 64


@pytest.mark.parametrize("path", SHIPPED, ids=lambda p: p.stem)
def test_a_shipped_record_is_as_save_wrote_it(path, tmp_path):
    record = records.load(path)
    records.save(record, tmp_path / "copy.json")
    assert (tmp_path / "copy.json").read_bytes() == path.read_bytes()
    assert path.name == records.file_name(record.card)
    for entry in record.experiments.values():
        assert {"driver", "torch", "triton", "nvrtc"} <= set(entry.software)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "cannot be read as a record"),
        (FORMAT_1[:200], "cannot be read as a record"),
        ("[1]", "cannot be read as a record"),
        (FORMAT_1.replace('"format": 1', '"format": 2'), "has format 2.*Upgrade"),
        (FORMAT_1.replace('"sms": 2, ', ""), "missing required field `sms`"),
        (FORMAT_1.replace('"sms": 2', '"sms": "2"'), "got `str`.*card.sms"),
        (FORMAT_1.replace('"rows": [', '"rows": [3, '), "Expected `object`.*rows"),
        (FORMAT_1.replace('"format": 1', '"format": "1"'), "got `str`.*format"),
        (FORMAT_1.replace('"bus_bits": 256', '"bus_bits": 0'), ">= 1.*bus_bits"),
        (FORMAT_1.replace("1.5", '"soon"'), "row 1 of latency.*got `str`"),
        (FORMAT_1.replace("1.5", "[1.5]"), "row 1 of latency.*got `array`"),
        (FORMAT_1.replace('{"latency":', '{"block_costs":'), "field `block`"),
        (FORMAT_1.replace('{"latency":', '{"ceilings":'), "field `read_gb_per_s`"),
        (
            FORMAT_1.replace('"beside"', '"fingerprint": "0", "verdict"'),
            "row 1 of latency.*field `n`",
        ),
    ],
)
def test_a_damaged_or_newer_record_is_named(own_record, text, message):
    own_record.write_text(text)
    with pytest.raises(vecadd.RecordError, match=rf"test-card.json.*{message}"):
        experiments.latency()


def test_a_copy_is_found_under_its_new_name(own_record, monkeypatch):
    own_record.rename(own_record.with_name("Test-Card (1).json"))
    own_record.with_name("._Test-Card (1).json").write_bytes(b"\0")
    for setting in ("Test-Card (1)", "test card"):
        monkeypatch.setenv("VECADD_CARD", setting)
        assert experiments.latency().card.name == "Test Card"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_record_saved_by_windows_opens(own_record, encoding):
    own_record.write_bytes(FORMAT_1.replace("\n", "\r\n").encode(encoding))
    assert experiments.latency().card.name == "Test Card"


def test_a_missing_experiment_says_how_to_record_it(own_record):
    with pytest.raises(vecadd.RecordError, match=r"card\.json.*--only ceilings"):
        vecadd.compare([])


def test_a_failed_save_leaves_the_old_file_and_no_litter(own_record, monkeypatch):
    def full(_):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="no space"):
        records.save(records.load(SHIPPED[0]), own_record)
    assert own_record.read_text() == FORMAT_1
    assert list(own_record.parent.iterdir()) == [own_record]


@pytest.mark.parametrize(
    ("setting", "name"), [("", "H100"), ("h100", "H100"), ("H200", "H200")]
)
def test_the_setting_picks_the_card(monkeypatch, setting, name):
    monkeypatch.setenv("VECADD_CARD", setting)
    assert experiments.card().short_name == name
    assert vecadd.compare([]).card.short_name == name


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("VECADD_CARD", "h10", "matches 0 records.*nvidia-h200"),
        ("VECADD_CARD", "nvidia", "matches 2 records"),
        ("VECADD_RECORDED", "yes", "'yes', but must be 1"),
    ],
)
def test_a_bad_setting_is_named(monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    with pytest.raises(vecadd.RecordError, match=message):
        experiments.ladder()


def test_a_readers_entries_replace_the_books_only_when_asked(own_folder, monkeypatch):
    book = records.load(SHIPPED[0])
    mine = {"latency": replace(book.experiments["latency"], date="2000-01-02")}
    records.save(replace(book, experiments=mine), own_folder / SHIPPED[0].name)
    assert experiments.latency().date != "2000-01-02"
    monkeypatch.setenv("VECADD_CARD", "h100")
    assert experiments.latency().date == "2000-01-02"
    assert experiments.waves().rows == book.experiments["waves"].rows
