"""Wrong kernels get the right errors, and right ones pass, however they are written."""

import re
from pathlib import Path

import pytest
import torch
from helpers import cuda

import vecadd
from vecadd.kernels import LADDER
from vecadd.kinds.loading import load_kernel

HEADING = re.compile(
    r"^(?://|#) (?P<kinds>[a-z -]+?)(?: at (?P<length>\d+))?(?:: (?P<launch>.*))?\n"
    r"(?:__global__ void|@triton.jit\ndef) (?P<name>\w+)(?P<body>(?s:.*?))(?:\n\n|\Z)",
    re.MULTILINE,
)


def cases(file, right):
    path = Path(__file__).with_name("kernels") / file
    found = list(HEADING.finditer(text := path.read_text()))
    helpers = file.endswith(".py")
    assert len(found) == len(re.findall("__global__|@triton.jit", text)) - helpers
    chosen = [m for m in found if not helpers or (m["kinds"] == "none") == right]
    return [pytest.param(path, match, id=match["name"]) for match in chosen]


WRONG = cases("wrong.cu", right=False) + cases("tritons.py", right=False)
RIGHT = cases("right.cu", right=True) + cases("tritons.py", right=True)


def kernel_of(path, case):
    launch = dict(word.split("=") for word in (case["launch"] or "").split())
    return load_kernel(
        path, name=case["name"], **{k: int(v) for k, v in launch.items()}
    )


@pytest.mark.parametrize(("path", "case"), WRONG)
def test_a_wrong_kernel_gets_one_error_for_each_cause(path, case, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    report = vecadd.check(kernel_of(path, case))
    assert not report.passed
    assert [f.kind for f in report.errors] == case["kinds"].split(), report
    first = report.errors[0]
    assert first.length == int(case["length"] or first.length), report
    assert first.thread is not None and first.why
    assert f"With n = {first.length:,}, " in first.message
    if "<-" in case["body"]:
        marked = case.start("body") + case["body"].index("<-")
        assert first.line == case.string.count("\n", 0, marked) + 1, report


@pytest.mark.parametrize(("path", "case"), RIGHT)
def test_a_right_kernel_passes(path, case):
    report = vecadd.check(kernel_of(path, case))
    assert report.passed, report
    assert (" ".join(sorted(f.kind for f in report.findings)) or "none") == case[
        "kinds"
    ], report
    assert not [text for text in report.unchecked if "no rule" in text]


@pytest.mark.parametrize("kernel", LADDER, ids=repr)
def test_the_ladder_passes_with_nothing_to_remark(kernel):
    report = vecadd.check(kernel)
    assert report.passed and not report.findings, report
    if kernel.label == "grid_stride":
        assert ["neither proved right nor endless" in t for t in report.unchecked] == [
            True
        ]
    else:
        assert report.unchecked == []


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("if (i < n) c[i] = a[i] + b[i];", "a load of"),
        ("if (i < n) c[i] = 0; WAIT if (i < n) c[i] = a[i] + b[i];", "a store of c"),
        ("WAIT if (i < n) c[i] = __ldg(a + i) + b[i];", "ld.global.nc"),
        ("WAIT if (i < n) c[i] = a[i] + b[i];", None),
    ],
)
def test_a_dependent_launch_must_wait_first(body, words):
    wait = 'asm volatile("griddepcontrol.wait;" ::: "memory");'
    kernel = cuda(body.replace("WAIT", wait), dependent_launch=True)
    errors = vecadd.check(kernel).errors
    assert [(f.kind, words in f.what) for f in errors] == [("race", True)] * bool(words)
