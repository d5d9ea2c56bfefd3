"""The settings with which `torch.compile` is timed as a peer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import FunctionType
from typing import Any
from unittest.mock import patch

import torch

from vecadd.compiling.triton_compiler import require_launcher
from vecadd.launching.nested import copied
from vecadd.timing.device import require_dependent_launch
from vecadd.timing.timers import Call, time_calls

Run = Callable[..., Any]


def compiled_anew(eager: Run) -> Run:
    """Compile a copy of `eager` for the exact shapes and strides that it is given.

    torch stops compiling a function after eight variants, so each call makes a copy.
    """
    require_launcher()
    fresh = FunctionType(eager.__code__.replace(), eager.__globals__)
    return torch.compile(fresh, fullgraph=True, dynamic=False)


@contextmanager
def compiler_at_its_best() -> Iterator[None]:
    """Work around two problems that would make torch.compile look slower than it is.

    First, the key of one of its caches leaves out alignment, so misaligned inputs would
    get the code of an earlier row, which copies them. Second, its autotuner's timer is
    unreliable on a slow host, so ours replaces it.
    """

    def milliseconds(call: Call, **_: object) -> float:
        return time_calls({"": call}, rounds=11)[""].median / 1e3

    timer = import_module("torch._inductor.runtime.benchmarking").benchmarker
    with (
        import_module("torch._functorch.config").patch(enable_autograd_cache=False),
        patch.object(timer, "benchmark_gpu", milliseconds),
    ):
        yield


@contextmanager
def compiler_with_pdl() -> Iterator[None]:
    """Tune as `compiler_at_its_best` does, and launch the kernels with PDL."""
    require_dependent_launch()
    config = import_module("torch._inductor.config")
    with compiler_at_its_best(), config.patch({"triton.enable_pdl": True}):
        yield


@contextmanager
def compiler_with_stock_timer() -> Iterator[None]:
    """Let the compiler tune with its own timer, as it does the first time for a user.

    Its caches are off, since they would hold the choices that were made with our timer.
    """
    config = import_module("torch._inductor.config")
    with config.patch(fx_graph_cache=False, autotune_local_cache=False):
        yield


STOCK = "torch.compile, stock timer"
COMPILERS = {
    STOCK: compiler_with_stock_timer,
    "torch.compile": compiler_at_its_best,
    "torch.compile, PDL": compiler_with_pdl,
}


def tuned(compiler: str, run: Run, arguments: tuple[Any, ...]) -> Run:
    """Make the first call of `run` with the settings of one of `COMPILERS`.

    That call compiles and tunes, and later calls on such arguments reuse its kernels.
    """
    with COMPILERS[compiler]():
        run(*copied(arguments))
    return run
