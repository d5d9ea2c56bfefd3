import pytest
import torch
from helpers import cuda

import vecadd
from vecadd.experiments.kernels import scattered
from vecadd.kernels import LADDER, float4, grid_stride, half2, naive, triton_add


@pytest.mark.parametrize(
    ("kernel", "requests", "width"),
    [(naive, 4_194_304, 2), (half2, 2_097_152, 4), (float4, 524_288, 16)],
)
def test_counts_scale_to_those_of_nsight_compute(kernel, requests, width):
    """The profiler's figures are for 8192² elements on an H100."""
    loads = vecadd.trace(kernel, n=512**2).loads
    scale = 8192**2 // 512**2
    assert (scale * loads.requests, scale * loads.sectors) == (requests, 8_388_608)
    assert loads.widths == (width,)


@pytest.mark.parametrize("kernel", LADDER, ids=repr)
@pytest.mark.parametrize("n", [1, 1003, 4096])
def test_every_rung_touches_each_byte_once(kernel, n):
    trace = vecadd.trace(kernel, n)
    assert (trace.loads.bytes, trace.stores.bytes) == (4 * n, 2 * n)


def test_a_row_for_each_instruction():
    rows = vecadd.trace(naive, n=40).rows
    assert [(r["kind"], r["array"], r["line"]) for r in rows] == [
        ("load", "a", 8),
        ("load", "b", 8),
        ("store", "c", 8),
    ]
    # A full warp in two sectors, and eight lanes in half of one.
    assert {(r["requests"], r["sectors"], r["used"]) for r in rows} == {(2, 3, 80 / 96)}


@pytest.mark.parametrize(
    ("kernel", "options", "sectors"),
    [
        (naive, {"offset": 1}, 3),
        (naive, {"offset": 16}, 2),
        (naive, {"dtype": torch.float64}, 8),
        (scattered, {}, 32),
        (cuda("c[i] = a[0] + b[0];"), {}, 1),
        (grid_stride.replace(grid=1, block=32), {}, 16),
    ],
)
def test_sectors_a_request(kernel, options, sectors):
    loads = vecadd.trace(kernel, 1024, **options).loads
    assert loads.sectors == sectors * loads.requests


def test_a_warp_never_spans_two_blocks():
    assert vecadd.trace(naive.replace(block=48), n=96).stores.requests == 4


def test_lanes_that_part_in_a_loop_meet_again_after_it():
    body = """float s = 0;
      _Pragma("unroll 1") for (int k = 0; k <= i % 4; k++) s += a[k];
      c[i] = s;"""
    trace = vecadd.trace(cuda(body, element="float", block=32), n=32)
    assert (trace.loads.requests, trace.stores.requests) == (4, 1)


def test_triton_is_specialised_as_at_a_real_launch():
    assert vecadd.trace(triton_add, 4096).loads.widths == (16,)
    assert vecadd.trace(triton_add, 4088).loads.widths == (2,)
    assert vecadd.trace(triton_add, 4096, offset=1).loads.widths == (2,)
    assert vecadd.trace(triton_add.replace(num_warps=8), 4096).loads.widths == (8,)


def test_an_offset_reaches_the_kernel_uncopied():
    with pytest.raises(vecadd.BadAccess, match="misaligned"):
        vecadd.trace(float4, offset=4)


def test_the_picture_says_what_the_counts_do():
    picture = vecadd.trace(half2, offset=2).plot("c")
    assert picture.title == "half2: 32 lanes × 4 bytes, in 5 sectors of 2 cache lines"
    with pytest.raises(ValueError, match=r"'d'; it touches a, b, c"):
        vecadd.trace(half2).plot("d")


def test_bad_arguments():
    with pytest.raises(TypeError, match="trace takes a kernel"):
        vecadd.trace(torch.add)
    with pytest.raises(ValueError, match="n is 0"):
        vecadd.trace(naive, 0)
    with pytest.raises(vecadd.SimulatorError, match="limit is 16,777,216"):
        vecadd.trace(naive, 2**40)
