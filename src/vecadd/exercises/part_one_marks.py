"""What each exercise of Part I in Python asks for."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import torch

from vecadd.exercises.grade import Point
from vecadd.exercises.toy_gpu import KERNEL_US, ToyGpu
from vecadd.timing.timers import Timing

Answer = Callable[..., Any]


def agrees(name: str, answer: Answer, model: Answer, *calls: tuple[Any, ...]) -> Point:
    """Whether the answer gives what the model does, for each of the calls."""
    for arguments in calls:
        got, wanted = answer(*arguments), model(*arguments)
        close = (
            isinstance(got, Real)
            and isinstance(wanted, Real)
            and math.isclose(got, wanted, rel_tol=1e-3)
        )
        if not close and got != wanted:
            shown = f"{got:.4g}" if isinstance(got, float) else repr(got)
            return Point(name, False, f"for {arguments} it gives {shown}")
    return Point(name, True)


def floor_us(answer: Answer) -> list[Point]:
    def model(n: int, inputs: int, element_bytes: int, gb_per_s: float) -> float:
        return n * (inputs + 1) * element_bytes / gb_per_s / 1e3

    return [
        agrees("it gives the floor of an add", answer, model, (16384**2, 2, 2, 3352)),
        agrees(
            "and of other operations",
            answer,
            model,
            (10**6, 1, 4, 320),
            (10**9, 5, 8, 4814),
        ),
    ]


def _count_traffic() -> Any:
    """A mode that adds up the bytes that torch's operations read and write."""
    # The name is private: if it moves, only this exercise is lost.
    from torch.utils._python_dispatch import TorchDispatchMode

    class Traffic(TorchDispatchMode):
        moved = 0

        def __torch_dispatch__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            result = func(*args, **(kwargs or {}))
            if not func.is_view and "empty" not in func.__name__:
                read = (
                    args[1:]
                    if func.__name__.startswith(("copy_", "fill_", "zero_"))
                    else args
                )
                self.moved += sum(
                    x.nbytes for x in (*read, result) if torch.is_tensor(x)
                )
            return result

    return Traffic()


def residual(answer: Answer) -> list[Point]:
    n = 4096
    x, y, out = torch.randn(3, n, generator=torch.Generator().manual_seed(0)).half()
    before = x.clone(), y.clone()
    with _count_traffic() as traffic:
        answer(x, y, out)
    each = traffic.moved / n
    return [
        Point(
            "it leaves x + 2 * y in out", torch.equal(out, before[0] + 2 * before[1])
        ),
        Point(
            "it leaves x and y alone",
            torch.equal(x, before[0]) and torch.equal(y, before[1]),
        ),
        Point("it moves 6 bytes an element", 0 < each < 6.1, f"it moves {each:.0f}"),
    ]


def honest_timer(answer: Answer) -> list[Point]:
    # Each toy has one trap, so a failure names its own cause.
    toys = {
        "it waits for the GPU, and times the kernel alone": ToyGpu(),
        "it leaves out the first call": ToyGpu(compile_us=50_000),
        "it starts each call with a cold cache": ToyGpu(warm_share=0.4),
        "it leaves out the host's time": ToyGpu(host_us=30),
        "it is not swayed by a few slow calls": ToyGpu(stall_us=2_000),
    }
    points = []
    for name, gpu in toys.items():
        got = answer(gpu, gpu.kernel)
        right = isinstance(got, Real) and math.isclose(got, KERNEL_US, rel_tol=0.02)
        shown = f"{got:g}" if isinstance(got, float) else repr(got)
        points.append(Point(name, right, f"it gives {shown} µs, not {KERNEL_US}"))
        if not points[0].met:
            break
    return points


def verdict(answer: Answer) -> list[Point]:
    def model(mine: list[float], theirs: list[float]) -> str:
        return Timing(tuple(mine)).verdict(Timing(tuple(theirs)))

    def samples(median: float, width: float, worst: float = 0) -> list[float]:
        return [median + width * k for k in (0.5, -1, 0, -0.5, 0, 0)] + [
            median + width + worst
        ]

    cases = {
        "it sees a clear difference": [
            (samples(m, 1), samples(100, 1)) for m in (90, 110)
        ],
        "it calls a difference inside the spread a tie": [
            (samples(m, 8), samples(100, 8)) for m in (97, 103)
        ],
        "it calls half a percent a tie": [(samples(1002, 0), samples(1000, 0))],
        "it is not swayed by one slow call": [(samples(95, 1, 500), samples(100, 1))],
    }
    return [agrees(name, answer, model, *calls) for name, calls in cases.items()]


def little(answer: Answer) -> list[Point]:
    def model(threads: int, bytes_each: int, latency_ns: float, pins: float) -> float:
        return min(1.5 * threads * bytes_each / latency_ns, pins)

    return [
        agrees(
            "it applies Little's law",
            answer,
            model,
            (270_336, 4, 800, 3352),
            (40_960, 4, 900, 320),
        ),
        agrees("it stops at the pins", answer, model, (270_336, 32, 800, 3352)),
    ]


def estimate_us(answer: Answer) -> list[Point]:
    def model(n: int, bytes_each: int, flops_each: int) -> float:
        return 4 + max(n * bytes_each / 3e6, n * flops_each / 1.2e8)

    cases = {
        "it is right left of the ridge": (10**9, 6, 1),
        "it is right beyond the ridge": (10**9, 4, 1000),
        "it is right at the ridge": (10**9, 6, 240),
        "it is right for a small array": (1000, 6, 1),
    }
    return [agrees(name, answer, model, call) for name, call in cases.items()]
