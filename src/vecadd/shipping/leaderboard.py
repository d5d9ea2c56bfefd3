"""The leaderboard's tests of a submission, and its way of timing one."""

import re
from collections.abc import Callable
from functools import partial
from statistics import mean
from typing import Any

import torch
from torch import Tensor

Submission = Callable[[tuple[Tensor, Tensor, Tensor]], Any]

TESTS = (127, 128, 129, 256, 512)
SIDES = (1024, 2048, 4096, 8192, 16384)
REFUSED = 'the leaderboard refuses any file that holds the letters "stream"'
REMEDY = (
    "Work there belongs on the default one: remove the use, and do not disguise it."
)


def refused_line(source: str) -> tuple[int, str] | None:
    """The number and the text of the first line that the server would refuse."""
    for number, line in enumerate(source.split("\n"), 1):
        if re.search("stream", line, re.IGNORECASE):
            return number, line.strip()
    return None


class Wrong(Exception):
    """The submission ran, and its answer will not do."""


def random(*shape: int) -> Tensor:
    """Normal numbers in float16, on the GPU."""
    return torch.randn(shape, device="cuda", dtype=torch.float16)


def verify(kernel: Submission, a: Tensor, b: Tensor, c: Tensor | None = None) -> None:
    """Raise unless it adds these, by default into a poisoned output."""
    expected = a + b
    if c is None:
        c = torch.full(a.shape, torch.nan, device="cuda", dtype=a.dtype)
    result = kernel((a, b, c))
    torch.cuda.synchronize()
    require_sum(result, expected)


def require_sum(result: Any, expected: Tensor) -> None:
    """Raise unless the result is that tensor."""
    if not isinstance(result, Tensor):
        raise Wrong(f"it returns a {type(result).__name__}, and must return the sum")
    got, wanted = ((tuple(x.shape), x.dtype, x.device.type) for x in (result, expected))
    if got != wanted:
        raise Wrong(f"it returns a tensor of {got}, not of {wanted}")
    wrong = (result != expected) & ~(result.isnan() & expected.isnan())
    if count := int(wrong.count_nonzero()):
        raise Wrong(f"{count:,} of {expected.numel():,} elements are wrong")


def try_square(kernel: Submission, side: int) -> None:
    """One of the leaderboard's tests."""
    verify(kernel, random(side, side), random(side, side))


def _verify_afresh(kernel: Submission, a: Tensor, b: Tensor, c: Tensor) -> None:
    """The tensors have been seen before, but now hold other numbers."""
    old = a + b
    # Through .data, so that not even their versions show the change.
    a.data.normal_()
    b.data.normal_()
    expected, result = a + b, kernel((a, b, c))
    torch.cuda.synchronize()
    if (
        isinstance(result, Tensor)
        and result.shape == old.shape
        and torch.equal(result, old)
    ):
        raise Wrong("the result is cached: after the inputs change, it is the old sum")
    require_sum(result, expected)


def try_twice(kernel: Submission) -> None:
    """A second call on the same tensors must add them afresh."""
    a, b, c = (random(256, 256) for _ in "abc")
    kernel((a, b, c))
    _verify_afresh(kernel, a, b, c)


def time_submission(kernel: Submission, side: int) -> dict[str, float]:
    """The mean of 30 calls, each after an L2 flush, as the leaderboard times them."""
    data = a, b, c = random(side, side), random(side, side), random(side, side)
    verify(kernel, *data)
    flush = torch.empty(2**28, dtype=torch.uint8, device="cuda")
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    calls: list[Callable[[], Any]] = [
        partial(kernel, data),
        partial(torch.add, a, b, out=c),
    ]
    samples: list[list[float]] = [[], []]
    for _ in range(33):
        for call, times in zip(calls, samples, strict=True):
            flush.zero_()
            start.record()
            call()
            stop.record()
            torch.cuda.synchronize()
            times.append(1e3 * start.elapsed_time(stop))
    _verify_afresh(kernel, *data)
    own, baseline = (mean(times[3:]) for times in samples)
    return {"n": side**2, "time_us": own, "vs_torch": baseline / own}
