"""Other layouts and values give warnings, which name the argument and the cure."""

import pytest
import torch
from helpers import own_code

import vecadd

SIZES = [{"rows": 6, "cols": 48}]


def check(case, **options):
    options = {"inputs": case.inputs, "reference": case.reference} | options
    return vecadd.check(case.run, **{"sizes": SIZES} | options)


def warning_of(report):
    found = [each for each in report.findings if each.severity != "advice"]
    assert report.passed and len(found) == 1, report
    return found[0]


def is_quiet(report):
    return report.passed and all(f.severity == "advice" for f in report.findings)


def test_code_that_handles_or_refuses_each_layout_gets_no_warning():
    assert is_quiet(check(own_code("deep/softmax")))


@pytest.mark.parametrize(
    ("old", "new", "kind", "words"),
    [
        (
            "y, x.stride(0)",
            "y, x.shape[1]",
            "strided-view",
            "x has a gap after each row",
        ),
        ("assert x.stride(1) == 1", "pass", "strided-view", "x is a transposed view"),
        (
            "y, x.stride(0)",
            "y, max(x.stride(0), x.shape[1])",
            "strided-view",
            "x has a stride of 0",
        ),
        ("if (next > -INFINITY) ", "", "special-values", "start with a run of −∞"),
        ("next = fmaxf(top, x[c])", "next = 0", "special-values", "in the hundreds"),
        ("top = -INFINITY", "top = -999", "special-values", "far below 0"),
    ],
)
def test_a_silent_wrong_result_is_a_warning(old, new, kind, words):
    found = warning_of(check(own_code("deep/softmax", old, new)))
    assert found.kind == kind and words in found.what
    assert found.inputs[0].shape == (6, 48) and found.why


def test_only_the_argument_at_fault_is_named():
    case = own_code(
        "deep/pages",
        "(cache, pages, table))",
        "(cache, pages, table))\n    pages = given",
    )
    kernel_host = case.run

    def run(cache, pages, table):
        case.given = pages
        return kernel_host(cache, pages, table)

    sizes = [{"wanted": 5, "pool": 9, "size": 4}]
    report = vecadd.check(
        run, inputs=case.inputs, reference=case.reference, sizes=sizes
    )
    assert "when pages takes every other element" in warning_of(report).what


def test_offsets_stay_sorted_and_repeated_indices_are_tried():
    sizes = [{"n": 50, "segments": 6}]
    assert is_quiet(check(own_code("deep/segments"), sizes=sizes))
    plain = own_code(
        "deep/segments",
        "atomicAdd(y + bins[blockIdx.x], sum)",
        "y[bins[blockIdx.x]] += sum",
    )
    found = warning_of(check(plain, sizes=sizes))
    assert found.kind == "special-values" and "when bins has" in found.what


def test_probabilities_stay_between_0_and_1():
    case = own_code("deep/softmax", "next = fmaxf(top, x[c])", "next = 0")
    assert is_quiet(check(case, inputs=lambda rows, cols: torch.rand(rows, cols)))
    signed = check(case, inputs=lambda rows, cols: 2 * torch.rand(rows, cols) - 1)
    assert warning_of(signed).kind == "special-values"


def test_a_tolerance_for_ordinary_values_is_not_applied_to_large_ones():
    assert is_quiet(check(own_code("deep/row_sums"), rtol=0, atol=1e-4))


def test_a_wrong_sum_of_nothing_is_a_warning():
    case = own_code(
        "deep/row_sums", "new_zeros(len(x))", "new_full([len(x)], not x.numel())"
    )
    found = warning_of(check(case, sizes=None))
    assert found.kind == "empty" and found.sizes["cols"] == 0


def test_a_stride_of_0_in_the_inputs_is_named_as_the_cause():
    case = own_code("deep/softmax", "y, x.stride(0)", "y, x.shape[1]")
    [found] = check(case, inputs=(torch.randn(1, 9).expand(4, 9),), sizes=None).errors
    assert found.kind == "out-of-bounds" and "x has a stride of 0" in found.why


SCALE = """
template <class Index>
__global__ void pick(const float* x, const void* at, const float* bias, float* y,
                     float scale, bool negate, int count) {
  int k = threadIdx.x;
  float v = x[((const Index*)at)[k]] * scale * (negate ? -1 : 1);
  for (int j = 0; j < 4; j++) v += j < count ? x[j] : 0;
  y[k] = bias ? v + bias[k] : v;
}"""


@pytest.mark.parametrize(
    ("old", "new", "kind", "words"),
    [
        ("", "", None, ""),
        ("* scale", "* 0.5f", "special-values", "when scale is 0.25"),
        ("negate ? -1 : 1", "1", "special-values", "when negate is True"),
        (
            "bias ? v + bias[k] : v",
            "v + bias[k]",
            "special-values",
            "when bias is None",
        ),
        ("const Index*", "const long*", "other-dtype", "int64 arguments are int32"),
        ("j < count ? x[j] : 0", "(j < count) * x[j]", "special-values", "x holds NaN"),
    ],
)
def test_options_dtypes_and_unused_elements_are_varied(old, new, kind, words):
    source = SCALE.replace(old, new)
    kernels = {
        dtype: vecadd.CudaKernel(source, f"pick<{name}>")
        for dtype, name in [(torch.int32, "int"), (torch.int64, "long")]
    }

    def run(x, at, bias, scale, negate):
        assert x.is_contiguous() and at.is_contiguous()
        y, own = torch.empty(len(at)), None if bias is None else bias.contiguous()
        kernels[at.dtype][1, len(at)](x, at, own, y, scale, negate, 2)
        return y

    def reference(x, at, bias, scale, negate):
        y = x[at] * (-scale if negate else scale) + x[:2].sum()
        return y if bias is None else y + bias

    def inputs(n):
        return torch.randn(n + 4), torch.arange(4, n + 4), torch.randn(n), 0.5, False

    report = vecadd.check(run, inputs=inputs, reference=reference, sizes=[{"n": 9}])
    if kind is None:
        assert is_quiet(report), report
    else:
        assert (found := warning_of(report)).kind == kind and words in found.what
