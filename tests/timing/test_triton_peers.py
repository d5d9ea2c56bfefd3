"""The Triton peers are right, and are safe with PDL."""

import pytest
import torch

import vecadd
from vecadd.timing.reduction_cases import NORM, SOFTMAX, SUM, ReductionCase
from vecadd.timing.reduction_peers import triton_candidates

CASES = (SUM, (5000,)), (SOFTMAX, (3, 197)), (SOFTMAX, (1, 8200)), (NORM, (2, 768))


@pytest.mark.parametrize(
    ("reduction", "shape"), CASES, ids=lambda x: getattr(x, "name", None)
)
@pytest.mark.parametrize("order", ["signal first", "wait first"])
def test_a_peer_that_follows_itself_waits_for_its_inputs(reduction, shape, order):
    case = ReductionCase(reduction, shape, torch.float32)
    run = triton_candidates(case, order)[-1 if reduction is SOFTMAX else 0]

    def twice(function):
        def chained(x, *rest):
            first = function(x, *rest)
            return function(first[0] if reduction is NORM else first, *rest)

        return function if reduction is SUM else chained  # a sum has two launches

    inputs = case.arguments(torch.float32, "cpu")
    report = vecadd.check(twice(run), inputs=inputs, reference=twice(reduction.eager))
    assert report.passed, report
