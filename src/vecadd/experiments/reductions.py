"""The three tuned reductions, beside the other libraries'."""

from contextlib import suppress
from functools import partial

import torch

from vecadd.compiling.triton_compiler import require_launcher
from vecadd.display import Row
from vecadd.experiments.experiment import Experiment
from vecadd.timing import reduction_cases as cases
from vecadd.timing.reduction_peers import (
    race_cases,
    triton_candidates,
)
from vecadd.timing.timers import Call, time_host

with suppress(ImportError):  # there is no Triton but on Linux
    from vecadd.timing.triton_peers import sum_chunks


@Experiment
def sum_against_peers() -> list[Row]:
    """Time vecadd.sum and each peer on each length, both ways."""
    return race_cases(cases.SUMS, ["graph", "single"])


@Experiment
def softmax_against_peers() -> list[Row]:
    """Time vecadd.softmax and each peer on each shape, both ways."""
    return race_cases(cases.SOFTMAXES, ["graph", "single"])


@Experiment
def norm_against_peers() -> list[Row]:
    """Time add_rms_norm and each peer on each shape, both ways."""
    return race_cases(cases.NORMS, ["graph", "single"])


AGAINST_PEERS = (
    sum_against_peers,
    softmax_against_peers,
    norm_against_peers,
)


@Experiment
def reductions_host_time() -> list[Row]:
    """Time how long each call keeps Python busy, on small arrays.

    All but the bare Triton launch also allocate their results.
    """
    require_launcher()
    x, total = (
        torch.rand(1024, device="cuda"),
        torch.empty((), device="cuda"),
    )
    calls: dict[tuple[str, str], Call] = {
        ("a bare launch", "Triton"): lambda: sum_chunks[1,](
            x, total, 1024, BLOCK=1024, PDL=None
        )
    }
    for case in (
        cases.ReductionCase(cases.SUM, (1024,), torch.float32),
        cases.ReductionCase(cases.SUM, (1_638_400,), torch.float32),
        cases.ReductionCase(cases.SOFTMAX, (64, 4096), torch.float16),
        cases.ReductionCase(cases.NORM, (64, 4096), torch.float16),
    ):
        arguments = case.arguments(case.dtype)
        for name, run in (
            ("vecadd", case.reduction.ours),
            ("eager", case.reduction.eager),
            ("Triton", triton_candidates(case)[0]),
        ):
            calls[case.name, name] = partial(run, *arguments)
    return [
        {"case": case, "kernel": name}
        | {"host_us": timing.median, "spread": timing.spread}
        for (case, name), timing in time_host(calls).items()
    ]
