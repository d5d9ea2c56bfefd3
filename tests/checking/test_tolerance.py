"""What counts as a right result, and what a wrong one carries with it."""

import pytest
import torch
from helpers import own_code

import vecadd
from vecadd.checking.reference import Reference


def is_right(reference, x, actual):
    return not Reference(reference).outputs((x,), (x,), actual)[0].wrong.any()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("fill", [-1e9, -1e4, -torch.inf])
@pytest.mark.parametrize("is_added", [False, True])
def test_a_masks_fill_does_not_widen_the_tolerance(dtype, fill, is_added):
    x = torch.randn(64, 64, generator=torch.Generator().manual_seed(0)).to(dtype)
    hidden = torch.ones(64, 64, dtype=torch.bool).triu(1)

    def masked(x):
        return torch.where(hidden, x * is_added + fill, x / 3)

    assert is_right(masked, x, masked(x.double()).to(dtype))
    assert not is_right(masked, x, masked(torch.where(hidden, x, x * 1.1)))


def test_an_integer_at_a_near_tie_may_be_rounded_either_way():
    def quantised(x):
        return (x / 0.1).round().int()

    x = torch.tensor([0.25, 0.26])
    assert is_right(quantised, x, torch.tensor([2, 3]).int())
    assert is_right(quantised, x, torch.tensor([3, 3]).int())
    assert not is_right(quantised, x, torch.tensor([2, 2]).int())


SUMS = {
    "a float": ("float sum = 0", "sum += float(x[i])", "*y = sum"),
    "a half": ("half sum = 0", "sum += x[i]", "*y = sum"),
    "a rounded float": ("float sum = 0", "sum = half(sum + float(x[i]))", "*y = sum"),
    "an atomic": ("", "atomicAdd(y, x[i])", ""),
}


def check_sum(kind, values, n):
    start, step, end = SUMS[kind]
    kernel = vecadd.CudaKernel(f"""
    #include <cuda_fp16.h>
    __global__ void sum(const half* x, half* y, int n) {{
      {start};
      for (int i = 0; i < n; i++) {step};
      {end};
    }}""")

    def run(x):
        kernel[1, 1](x, y := x.new_zeros(()), len(x))
        return y

    return vecadd.check(run, inputs=(values(n).half(),), reference=torch.sum)


@pytest.mark.parametrize("kind", SUMS)
def test_a_long_sum_in_16_bits_gets_a_warning_and_a_gross_error_fails(kind):
    is_narrow = kind != "a float"
    exact, short = check_sum(kind, torch.ones, 500), check_sum(kind, torch.ones, 20)
    assert exact.passed and short.passed
    assert ("precision" in repr(exact), "precision" in repr(short)) == (
        is_narrow,
        False,
    )
    assert ("a sum of 500 terms is kept in float16" in repr(exact)) == is_narrow
    assert check_sum(kind, torch.ones, 4096).passed != is_narrow


LAST_LARGEST = vecadd.CudaKernel("""
__global__ void largest(const float* x, float* value, long* index, int n) {
  *value = x[0], *index = 0;
  for (int i = 1; i < n; i++)
    if (x[i] >= *value) *value = x[i], *index = i;
}""")


def top(x):
    value, index = x.new_empty(()), torch.empty((), dtype=torch.long)
    LAST_LARGEST[1, 1](x, value, index, len(x))
    return value, index


def check_top(run=top, **options):
    tied = (torch.tensor([1.0, 7, 7, 2]),)
    return vecadd.check(run, inputs=tied, reference=lambda x: x.max(0), **options)


def test_compare_takes_the_place_of_the_tolerance():
    def same_value(result, expected):
        assert result[0] == expected[0], "the values differ"

    assert not check_top().passed and check_top(compare=same_value).passed
    [found] = check_top(lambda x: top(-x), compare=same_value).errors
    assert found.kind == "wrong-result" and "the values differ" in found.what
    assert (found.result, found.expected) == (-1, 7)


def test_compare_is_given_the_arguments_that_are_updated_in_place():
    def check(case):
        options = {"sizes": [{"n": 9}], "compare": torch.testing.assert_close}
        return vecadd.check(
            case.run, inputs=case.inputs, reference=case.reference, **options
        )

    assert check(own_code("momentum")).passed
    assert not check(own_code("momentum", "0.9f * v", "0.8f * v")).passed


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"compare": lambda a, b: False}, ValueError, "returns False.*Put `assert`"),
        (
            {"compare": lambda a, b: a.shape},
            ValueError,
            "compare raises AttributeError",
        ),
        ({"compare": "close"}, TypeError, "must be a function"),
        ({"compare": print, "rtol": 1}, TypeError, "rtol= does not apply"),
    ],
)
def test_a_compare_that_could_not_fail_or_cannot_work_is_refused(
    options, error, message
):
    with pytest.raises(error, match=message):
        check_top(**options)


def test_a_wrong_result_carries_what_is_needed_to_see_it_again():
    case = own_code("deep/softmax", "/ sum", "/ (sum + (blockIdx.x == 1 && c > 2))")
    report = vecadd.check(case.run, inputs=case.inputs(3, 6), reference=case.reference)
    [found] = report.errors
    with vecadd.simulate():
        assert case.run(*found.inputs).equal(found.result)
    assert case.reference(*found.inputs).equal(found.expected)
    assert "\n  ......\n  ...###\n  ......\n" in repr(report)
    assert report._repr_html_().count("background:#c9500a") == 3


@pytest.mark.parametrize("kind", ["float", "half"])
def test_a_sum_across_a_warp_in_16_bits_gets_the_warning_too(kind):
    kernel = vecadd.CudaKernel(f"""
    #include <cuda_fp16.h>
    __global__ void sum(const half* x, half* y) {{
      {kind} sum = 0;
      for (int i = 0; i < 8; i++) sum += {kind}(x[i * 32 + threadIdx.x]);
      for (int d = 16; d; d /= 2) sum += __shfl_xor_sync(~0u, sum, d);
      if (threadIdx.x == 0) *y = sum;
    }}""")
    report = vecadd.check(
        kernel[1, 32], inputs=(torch.ones(256).half(), torch.empty(1).half())
    )
    assert [f.kind for f in report.findings] == ["precision"] * (kind == "half")


def test_large_arguments_allow_for_their_own_rounding():
    """In float16, numbers near 3,000 are whole, so nudging them shows nothing."""
    x = (
        torch.arange(300.0).view(3, 100) % 7 + torch.tensor([[-3000], [0.1], [3000]])
    ).half()

    def loss(x):
        return -x.float().log_softmax(1)[:, 0]

    assert is_right(loss, x, x.float().logsumexp(1) - x[:, 0].float())
