"""Lets host code that was written for a GPU run on CPU tensors, or on meta ones."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import wraps
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from vecadd.launching import fake_streams
from vecadd.launching.autocast import cuda_autocast
from vecadd.launching.context_variables import assigned
from vecadd.launching.launch import MAX_THREADS
from vecadd.launching.on_meta import call_sparing_memory
from vecadd.launching.placement import CUDA, is_cuda
from vecadd.launching.preserving import before_call
from vecadd.launching.routing import Route, current_route, is_routed
from vecadd.launching.torch_private import CHECKPOINT_TESTS, RUN_BACKWARD

_UNINITIALISED = (
    *(torch.empty, torch.empty_like, torch.empty_strided),
    *(Tensor.new_empty, Tensor.new_empty_strided),
)
_FAKE_RESULTS: dict[object, object] = {
    Tensor.is_cuda.__get__: True,  # type: ignore[attr-defined]
    Tensor.device.__get__: CUDA,
    Tensor.get_device: 0,
}
# These functions are called often, and neither make a tensor nor change one.
_QUERIES = {
    *("__get__", "size", "stride", "numel", "dim", "__len__", "data_ptr"),
    *("untyped_storage", "storage_offset", "is_contiguous", "element_size"),
}
_current_mode: ContextVar[TorchFunctionMode | None] = ContextVar("mode", default=None)


class _FakeCudaMode(TorchFunctionMode):
    """Makes torch treat CPU or meta tensors as CUDA tensors.

    With a `route`, the mode also poisons uninitialised memory, copies a tensor that is
    moved between devices, and keeps large tensors on the meta device.
    """

    def __init__(self, home: str, route: Route | None) -> None:
        self._home, self._route = home, route

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in _FAKE_RESULTS and (args[0].is_cpu or args[0].is_meta):
            return _FAKE_RESULTS[func]
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in _QUERIES:
            return func(*args, **kwargs)
        before_call(name, args, kwargs)
        result = self._call_at_home(func, args, dict(kwargs))
        if not self._route:
            return result
        if func in _UNINITIALISED:
            self._route.fresh.add(result)
        return self._route.placement.after(name, args, kwargs, result)

    def _call_at_home(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if func is Tensor.cuda:
            return args[0].to(self._home)
        if func is Tensor.to and len(args) > 1 and is_cuda(args[1]):
            args = (args[0], self._home, *args[2:])
        if is_cuda(kwargs.get("device")):
            kwargs["device"] = self._home
        if self._route and self._route.is_large:
            return call_sparing_memory(self._route.is_large, func, args, kwargs)
        return func(*args, **kwargs)


@contextmanager
def fake_cuda(home: str, route: Route | None = None) -> Iterator[TorchFunctionMode]:
    """Make tensors report that they are on a GPU, and replace "cuda" with `home`.

    In this thread, `torch.cuda` describes the current route's target. Yields the torch
    function mode, which another thread can enter.
    """
    mode = _FakeCudaMode(home, route)
    with assigned(_current_mode, mode), torch_patched(), cuda_autocast(), mode:
        yield mode


@contextmanager
def torch_patched() -> Iterator[None]:
    """Patch `torch.cuda` with fakes, which act only in a thread that has a route.

    A caller that enters `fake_cuda` many times can enter this once, to save time.
    """
    if torch.cuda.device.__init__ is _fake_device_init:
        yield
        return
    backward = getattr(torch.autograd, RUN_BACKWARD)

    def in_backward(*args: Any, **kwargs: Any) -> object:
        with _current_mode.get() or nullcontext():  # autograd runs outside any mode
            return backward(*args, **kwargs)

    functions = {
        name: _while_routed(stand_in, getattr(torch.cuda, name))
        for name, stand_in in _CUDA_FUNCTIONS.items()
    }
    with (
        patch.multiple(torch.cuda, **functions),
        patch.object(torch.cuda.device, "__init__", _fake_device_init),
        patch.object(torch.autograd, RUN_BACKWARD, in_backward),
        # Checkpointing asks for a tensor's device both inside an operator and outside.
        patch.dict(CHECKPOINT_TESTS, default=_shape_and_dtype),
    ):
        yield


def _shape_and_dtype(x: Tensor) -> dict[str, object]:
    return {"shape": x.shape, "dtype": x.dtype}


def _while_routed(stand_in: Callable[..., Any], real: Callable[..., Any]) -> Any:
    @wraps(real)
    def dispatch(*args: object, **kwargs: object) -> object:
        return (stand_in if is_routed() else real)(*args, **kwargs)

    return dispatch


_real_device_init = torch.cuda.device.__init__


def _fake_device_init(self: torch.cuda.device, device: object) -> None:
    """Replaces `torch.cuda.device.__init__`. Under a route it selects -1, a no-op."""
    _real_device_init(self, -1 if is_routed() else device)


def _properties(*_: object, **__: object) -> SimpleNamespace:
    target = current_route().target
    major, minor = divmod(target.arch, 10)
    card = target.card
    return SimpleNamespace(
        name=f"{card.name} (simulated)" if card else "the simulator",
        major=major,
        minor=minor,
        multi_processor_count=target.sms,
        max_threads_per_multi_processor=card.threads_per_sm if card else 2048,
        max_threads_per_block=MAX_THREADS,
        regs_per_multiprocessor=2**16,
        shared_memory_per_block=48 * 1024,
        shared_memory_per_block_optin=target.shared_bytes,
        # From sm_80 on, the driver reserves 1 KiB of shared memory in each block.
        shared_memory_per_multiprocessor=target.shared_bytes + 1024 * (major >= 8),
        total_memory=card.memory_bytes if card else 80 * 2**30,
        L2_cache_size=card.l2_bytes if card else 50 * 2**20,
        warp_size=32,
    )


def _has_bfloat16(including_emulation: bool = True) -> bool:
    return including_emulation or current_route().target.arch >= 80


def _returning(answer: object) -> Callable[..., object]:
    return lambda *args, **kwargs: answer


_CUDA_FUNCTIONS: dict[str, Callable[..., object]] = {
    "get_device_properties": _properties,
    "get_device_capability": lambda *_, **__: divmod(current_route().target.arch, 10),
    "get_device_name": lambda *_, **__: _properties().name,
    "is_available": _returning(True),
    "is_bf16_supported": _has_bfloat16,
    "is_current_stream_capturing": _returning(False),
    "device_count": _returning(1),
    "current_device": _returning(0),
    "current_stream": fake_streams.current_stream,
    "get_rng_state": lambda *_, **__: torch.get_rng_state(),
    "set_rng_state": lambda state, *_, **__: torch.set_rng_state(state),
    "set_device": _returning(None),
    "synchronize": fake_streams.synchronize,
}
