"""Runs host code and captures its launches."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from importlib import import_module
from typing import Any
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode

from vecadd.launching.fake_cuda import fake_cuda
from vecadd.launching.launch import Launch
from vecadd.launching.preserving import meta_tensors_dropped
from vecadd.launching.routing import (
    OnRealGpu,
    Route,
    Target,
    current_route,
    is_routed,
    routed,
)
from vecadd.launching.torch_private import FAKE_RULE, on_compiled_call, python_operators
from vecadd.launching.triton_driver import triton_patched


@contextmanager
def captured(route: Route) -> Iterator[TorchFunctionMode]:
    """Make host code believe that it has a GPU, and send its launches along `route`.

    Yields the torch function mode that another thread must enter to see the fake GPU.
    """
    if route.home == "meta":  # otherwise torch would import this while CUDA is faked
        import_module("torch._dynamo")
    with (
        meta_tensors_dropped() if route.is_large else nullcontext(),
        routed(route),
        triton_patched(),
        _compiler_disabled(),
        fake_cuda(route.home, route) as mode,
        _real_operators() if route.home == "meta" else nullcontext(),
    ):
        yield mode


def launches_of(call: Callable[[], object], target: Target) -> list[Launch]:
    """The launches that this package's own host code would make. None of them runs."""
    found: list[Launch] = []
    with routed(Route(found.append, target)):
        call()
    return found


def launches_on_gpu(run: Callable[..., object], arguments: tuple[object, ...]) -> bool:
    """Whether the host code makes a launch that we can capture. It is stopped there.

    The arguments must be real GPU tensors. Code that launches in another way, such as a
    C++ extension, would pass the card whatever pointers it was given.
    """
    try:
        with routed(Route()), triton_patched(), _compiler_disabled():
            run(*arguments)
    except OnRealGpu:
        return True
    return False


@contextmanager
def _real_operators() -> Iterator[None]:
    """Make each `custom_op` run its real code on meta tensors.

    Normally torch would run the operator's fake implementation, which launches nothing.
    """

    def dispatch(real: Any, fake: Any, *arguments: object, **options: object) -> object:
        if not is_routed():
            return fake(*arguments, **options)
        with torch.device("meta"):  # no mode of ours is active inside an operator
            return real(*arguments, **options)

    with ExitStack() as stack:
        for operator, real, fake in python_operators():
            rule = partial(dispatch, real, fake)
            stack.enter_context(patch.object(operator, FAKE_RULE, rule))
        yield


@contextmanager
def _compiler_disabled() -> Iterator[None]:
    """Disable torch.compile, which would cache code that it traced with CUDA faked."""
    if "torch._dynamo" not in sys.modules:
        yield
        return
    with torch.compiler.set_stance("force_eager"), on_compiled_call(_note_eager_run):
        yield


def _note_eager_run() -> None:
    current_route().hidden.ran_eagerly = True
