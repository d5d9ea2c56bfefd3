"""Lets host code that was written for a GPU run on CPU tensors, or on meta ones."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode

from vecadd.launching.routing import current_route, is_routed

POISON = 0xFF  # in every byte, it is a NaN of every floating-point type
_EMPTY = (
    *(torch.empty, torch.empty_like, torch.empty_strided),
    *(Tensor.new_empty, Tensor.new_empty_strided),
)
_CUDA = torch.device("cuda", 0)
_ANSWERS: dict[object, object] = {
    Tensor.is_cuda.__get__: True,  # type: ignore[attr-defined]
    Tensor.device.__get__: _CUDA,
    Tensor.get_device: 0,
}
_MOST_LISTED = 2**16


class Allocations:
    """The storages that `torch.empty` and its kin have made. Each is poisoned."""

    def __init__(self, poison: int = POISON, remember: bool = True) -> None:
        self.poison, self._remember = poison, remember
        self._storages: set[object] = set()

    def add(self, x: Tensor) -> Tensor:
        """Take `x` for memory that nothing has written yet."""
        if x.is_cpu:
            x.untyped_storage().fill_(self.poison)  # type: ignore[attr-defined]
        if self._remember:
            self._storages.add(x.untyped_storage())
        return x

    def __contains__(self, x: Tensor) -> bool:
        return x.untyped_storage() in self._storages


class _Mode(TorchFunctionMode):
    def __init__(self, home: str, allocations: Allocations) -> None:
        self._home, self._allocations = home, allocations

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if func in _ANSWERS and (args[0].is_cpu or args[0].is_meta):
            return _ANSWERS[func]
        if func is Tensor.cuda:
            return args[0].to(self._home)
        if func is Tensor.to and len(args) > 1:
            args = (args[0], self._instead(args[1]), *args[2:])
        if "device" in kwargs:
            kwargs["device"] = self._instead(kwargs["device"])
        result = func(*args, **kwargs)
        if func in _EMPTY:
            self._allocations.add(result)
        listed = func in (torch.tensor, torch.as_tensor) and not torch.is_tensor(
            args[0]
        )
        if listed and result.is_meta and result.numel() > _MOST_LISTED:
            raise ValueError(
                "a tensor is made from a list or an array, which takes room"
            )
        return result

    def _instead(self, device: object) -> object:
        is_cuda = isinstance(device, str | torch.device) and str(device).startswith(
            "cuda"
        )
        return self._home if is_cuda or type(device) is int else device


@contextmanager
def disguised(home: str, allocations: Allocations) -> Iterator[None]:
    """Tensors say that they are on a GPU, and those that are sent to one go `home`.

    `torch.cuda` describes the current route's target, to this thread.
    """
    mode, backward = _Mode(home, allocations), BackwardCFunction.apply

    def in_backward(*arguments: Any) -> object:
        with mode if is_routed() else nullcontext():  # autograd runs outside any mode
            return backward(*arguments)

    with ExitStack() as stack:
        for name, stand_in in _CUDA_FUNCTIONS.items():
            either = _while_routed(stand_in, getattr(torch.cuda, name))
            stack.enter_context(patch.object(torch.cuda, name, either))
        stack.enter_context(patch.object(torch.cuda.device, "__init__", _no_device))
        stack.enter_context(patch.object(BackwardCFunction, "apply", in_backward))
        stack.enter_context(mode)
        yield


def _while_routed(stand_in: Callable[..., Any], real: Callable[..., Any]) -> Any:
    return lambda *args, **kwargs: (stand_in if is_routed() else real)(*args, **kwargs)


_choose_device = torch.cuda.device.__init__


def _no_device(self: torch.cuda.device, device: object) -> None:
    """`with torch.cuda.device(-1)` does nothing."""
    _choose_device(self, -1 if is_routed() else device)


def _properties(*_: object, **__: object) -> SimpleNamespace:
    target = current_route().target
    major, minor = divmod(target.arch, 10)
    return SimpleNamespace(
        name="the simulator",
        major=major,
        minor=minor,
        multi_processor_count=target.sms,
        max_threads_per_multi_processor=2048,
        regs_per_multiprocessor=2**16,
        shared_memory_per_block=48 * 1024,
        shared_memory_per_block_optin=target.shared_bytes,
        warp_size=32,
    )


def _always(answer: object) -> Callable[..., object]:
    return lambda *args, **kwargs: answer


_CUDA_FUNCTIONS: dict[str, Callable[..., object]] = {
    "get_device_properties": _properties,
    "get_device_capability": lambda *_, **__: divmod(current_route().target.arch, 10),
    "get_device_name": _always("the simulator"),
    "is_available": _always(True),
    "is_bf16_supported": _always(True),
    "is_current_stream_capturing": _always(False),
    "device_count": _always(1),
    "current_device": _always(0),
    "current_stream": _always(
        SimpleNamespace(cuda_stream=0, synchronize=_always(None))
    ),
    "set_device": _always(None),
    "synchronize": _always(None),
}
