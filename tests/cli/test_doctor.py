"""Each thing that can be missing is taken away in turn. The GPU is a stand-in."""

import sys
import sysconfig

import pytest
import torch

from vecadd.cli import doctor, main
from vecadd.compiling import nvrtc
from vecadd.launching import driver
from vecadd.records import store


@pytest.fixture
def said(capsys):
    def said(status):
        assert main(["doctor"]) == status
        return " ".join(capsys.readouterr().out.split())

    return said


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (9, 0))
    monkeypatch.setattr(doctor, "current_card", lambda: store.book_record().card)
    monkeypatch.setattr(doctor, "_try_adding", lambda *_: "adds")
    monkeypatch.setattr(driver, "version", nvrtc.version)


def test_it_passes_here(said):
    text = said(0)
    assert "FAIL" not in text
    assert ("ok CUDA on the GPU" in text) == torch.cuda.is_available()


def test_no_nvrtc(said, monkeypatch):
    def missing():
        raise RuntimeError("Failure finding libnvrtc.so")

    monkeypatch.setattr("cuda.bindings.nvrtc.nvrtcVersion", missing)
    monkeypatch.setattr(nvrtc, "library", nvrtc.library.__wrapped__)
    text = said(1)
    assert "FAIL NVRTC NVRTC cannot be loaded. Install it with the cu13 extra" in text
    assert text.count("FAIL") == 1 and "simulator not tried: see NVRTC" in text


def test_no_header(said, monkeypatch):
    monkeypatch.setattr("cuda.pathfinder.find_nvidia_header_directory", lambda _: None)
    monkeypatch.setattr(nvrtc, "header_folder", nvrtc.header_folder.__wrapped__)
    text = said(1)
    assert "FAIL CUDA headers the header cuda_fp16.h cannot be found. Install" in text
    assert "ok records" in text


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [("PATH", "", "there is none"), ("CC", "no-such-cc", "CC names no-such-cc")],
)
def test_no_c_compiler(said, gpu, monkeypatch, name, value, cause):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv(name, value)
    text = said(1)
    assert "FAIL C compiler" in text and cause in text and "Install gcc" in text
    assert "ok CUDA on the GPU" in text


def test_no_python_headers(said, gpu, monkeypatch, tmp_path):
    monkeypatch.setattr(sysconfig, "get_path", lambda *_: tmp_path)
    assert "Python.h is missing. Install them" in said(1)


def test_a_driver_that_is_older_than_the_compiler(said, gpu, monkeypatch):
    monkeypatch.setattr(nvrtc, "version", lambda: (13, 2))
    monkeypatch.setattr(driver, "version", lambda: (12, 4))
    assert "runs only CUDA 12. Upgrade the driver, or install the cu12" in said(1)
    monkeypatch.setattr(driver, "version", lambda: (13, 0))
    assert "older than NVRTC but will do" in said(0)


def test_a_driver_that_is_older_than_torch(said, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(doctor.shutil, "which", lambda name, **_: name)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert "this torch needs a driver for CUDA 13.0" in said(0)


def test_a_card_that_is_too_old(said, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla P100")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (6, 0))
    text = said(1)
    assert "FAIL GPU Tesla P100 is sm_60, but kernels need sm_75" in text
    assert "ok simulator" in text and "timings are read from it" in text


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_another_platform(said, monkeypatch, platform):
    monkeypatch.setattr(sys, "platform", platform)
    text = said(1)
    assert f"this is {platform}. Use WSL or a hosted notebook" in text
    assert text.count("FAIL") == 1 and "ok records" in text


def test_a_damaged_record(said, own_folder):
    own_folder.mkdir()
    (own_folder / "mine.json").write_text("{")
    assert "FAIL records" in said(1)
