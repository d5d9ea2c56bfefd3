"""`vecadd.CudaProgram` with memory that is not simply a kernel's device pointer."""

from pathlib import Path

import pytest
import torch

import vecadd

# These follow the two enums in memory_kinds.cu.
WAYS = ["managed", "pinned", "struct", "table", "symbols", "stream"]
NO_BUG, ONE_TOO_MANY, NO_WAIT = range(3)


@pytest.fixture(scope="module")
def doubled():
    return vecadd.CudaProgram(Path(__file__).with_name("memory_kinds.cu")).doubled


def checked(doubled, way, bug):
    def inputs(n):
        return torch.randn(n), torch.empty(n), n, WAYS.index(way), bug

    def reference(x, y, *_):
        torch.mul(x, 2, out=y)

    sizes = [{"n": 5}, {"n": 100}]
    return vecadd.check(doubled, inputs=inputs, reference=reference, sizes=sizes)


@pytest.mark.parametrize("way", WAYS)
def test_a_call_gives_the_right_result(doubled, way):
    for n in (100, 3):
        x, y = torch.randn(n), torch.zeros(n)
        doubled(x, y, n, WAYS.index(way), NO_BUG)
        assert torch.equal(y, 2 * x)


@pytest.mark.parametrize("way", WAYS)
def test_a_right_function_passes_the_check(doubled, way):
    report = checked(doubled, way, NO_BUG)
    assert report.passed, report


@pytest.mark.parametrize("way", WAYS)
def test_an_access_past_the_end_is_found(doubled, way):
    report = checked(doubled, way, ONE_TOO_MANY)
    assert [f.kind for f in report.errors] == ["out-of-bounds"], report


@pytest.mark.parametrize("way", ["managed", "pinned", "stream"])
def test_a_missing_wait_is_found(doubled, way):
    with pytest.raises(vecadd.LaunchError, match="may still be writing it"):
        doubled(torch.ones(5), torch.zeros(5), 5, WAYS.index(way), NO_WAIT)
    report = checked(doubled, way, NO_WAIT)
    assert [f.kind for f in report.errors] == ["race"], report
