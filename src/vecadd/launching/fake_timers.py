"""Fake timers and benchmarks, for a child process with no real GPU."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

from vecadd.launching import fake_streams

_BENCH_SECONDS = 5.0  # after this total time, benchmarked functions are skipped


class FakeTimers:
    """Replaces torch's and Triton's timers for the rest of the process.

    `skipped` records whether a benchmarked function was not run.
    """

    def __init__(self) -> None:
        import triton.testing

        self.skipped, self._spent = False, 0.0
        fake_streams.install()
        for name in (
            "init",
            "reset_peak_memory_stats",
            "memory_allocated",
            "memory_reserved",
        ):
            vars(torch.cuda)[name] = lambda *_, **__: 0
        torch.cuda.max_memory_allocated = torch.cuda.memory_allocated
        triton.testing.do_bench = triton.testing.do_bench_cudagraph = self._bench

    @property
    def timed(self) -> bool:
        """Whether the program has tried to time anything."""
        return fake_streams.PROCESS.timed

    def _bench(
        self,
        fn: Callable[[], object],
        warmup: object = None,
        rep: object = None,
        grad_to_none: object = None,
        quantiles: Sequence[float] | None = None,
        *_: object,
        **__: object,
    ) -> Any:
        fake_streams.PROCESS.timed = True
        self.skipped |= self._spent > _BENCH_SECONDS
        if not self.skipped:
            start = time.monotonic()
            fn()
            self._spent += time.monotonic() - start
        fake_streams.synchronize()
        count = len(quantiles or [None])
        return math.nan if count == 1 else [math.nan] * count
