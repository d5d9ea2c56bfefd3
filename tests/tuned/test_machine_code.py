"""What the compiler makes of the four kernels. None of it needs a GPU."""

import re

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from vecadd.timing.layouts import LAYOUTS, shapes_only
from vecadd.tuned import axes
from vecadd.tuned.choice import choose


def chosen(layout, dtype=torch.float16):
    return choose(*shapes_only(layout, dtype))


@pytest.mark.parametrize("name", LAYOUTS)
def test_no_access_comes_before_the_wait_and_packs_stay_whole(name):
    choice = chosen(LAYOUTS[name])
    before, after = choice.binary(90).sass_listing().split("ACQBULK")
    # A thread that left, or jumped, before the wait would not have waited.
    assert not re.search(r"\b(LDG|STG|LD|ST|ATOM\w*|EXIT)\b", before)
    assert all(f"{label}:" in before for label in re.findall(r"`\((\S+)\)", before))
    assert "LDG" in after and not re.search(r"CONSTANT|\bLDL\b", after)
    if name != "8191², transposed":
        assert "LDG.E.128" in after and "STG.E.128" in after


def test_the_prefetch_comes_before_the_wait():
    listing = chosen(LAYOUTS["1024²"]).binary(90).ptx_listing()
    before, after = listing.split("griddepcontrol.wait")
    assert before.count("prefetch.global.L2") == 2 and "prefetch" not in after


@pytest.mark.parametrize("arch", [75, 80, 89, 90, 100, 120])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_each_kernel_compiles_from_sm_75_on(arch, dtype):
    names = ["8192², odd offsets", "8192² + row", "8192², transposed"]
    for name in [*names, "4096²×3 + colour"]:
        binary = chosen(LAYOUTS[name], dtype).binary(arch)
        assert binary.cubin and ("griddepcontrol" in binary.ptx) == (arch >= 90)


@settings(max_examples=500)
@given(data=st.data(), bits=st.sampled_from([32, 64]))
def test_multiplying_by_the_reciprocal_divides(data, bits):
    most = 2 ** (bits - 1) - 1
    divisor = data.draw(st.integers(1, most))
    magic, shift = axes.reciprocal(divisor, bits)
    last = most // divisor * divisor
    for i in (data.draw(st.integers(0, most)), most, last, last - 1):
        total = (i * magic >> bits) + i
        assert max(magic, total) < 2**bits and total >> shift == i // divisor


def test_indices_widen_when_an_offset_or_a_count_needs_it():
    def index(layout):
        return re.search(r"<(\w+)", chosen(layout).options[-1])[1]

    assert index(lambda n: (n(2**15, 2**15), n(2**15), n(2**15, 2**15))) == "unsigned"
    assert index(lambda n: (n(2**16, 2**15), n(2**15), n(2**16, 2**15))) == "size_t"
    assert index(lambda n: (n(3, 2**30)[:, :8], n(8), n(3, 8))) == "size_t"
