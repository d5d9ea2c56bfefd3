"""Gives integer tensors their largest valid values, even those too large to exist.

A page number times a stride overflows only for the last pages. So while `inputs` runs,
each random integer is the largest that it might have been. The elements of a meta
tensor are worked out only when a kernel loads them, from the steps that made it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from vecadd.checking.draws import Draw, Draws
from vecadd.launching.nested import mapped, tensors_in
from vecadd.launching.routing import current_route
from vecadd.launching.simulated import zeros
from vecadd.launching.torch_private import unrecorded
from vecadd.launching.workload import Workload
from vecadd.simulator.numbers import Array

# Returns the elements at some offsets into a storage.
Elements = Callable[[Tensor], Tensor]
_FILLS = {"zeros": 0, "zeros_like": 0, "ones": 1, "ones_like": 1}
_COPIES = "_to_copy", "clone", "floor_divide"


class IndicesDoNotFit(OverflowError):
    """At these sizes, the integers that `inputs` makes overflow their own dtype."""

    def __init__(self) -> None:
        super().__init__("the integers that it makes no longer fit their dtype")


class IndexValues(TorchDispatchMode):
    """Follows the integer meta tensors that are made while this mode is active."""

    def __init__(self) -> None:
        super().__init__()
        self._known: WeakKeyDictionary[object, Elements] = WeakKeyDictionary()
        self._is_making_inputs, self._made = False, list[Tensor]()

    def workload(self, plain: Workload) -> Workload:
        """A copy of a workload for meta tensors, with the largest indices."""

        @wraps(plain.inputs)  # type: ignore[arg-type]
        def inputs(**sizes: int) -> Any:
            # Small tensors of integers are real, since host code may read them.
            with torch.device("cpu"), self._making_inputs(), Draws(self._make_largest):
                made = plain.inputs(**sizes)  # type: ignore[operator]
            self._made = tensors_in(made := mapped(_without_floats, made))
            return made

        @wraps(plain.run, updated=())
        def run(*arguments: Any) -> Any:
            with torch._C.DisableTorchFunction():  # the arguments are copies
                for old, new in zip(self._made, tensors_in(arguments), strict=True):
                    if elements := self._known.get(old.untyped_storage()):
                        self._known[new.untyped_storage()] = elements
            with self:
                return plain.run(*arguments)

        return replace(plain, run=run, inputs=inputs)

    @contextmanager
    def _making_inputs(self) -> Iterator[None]:
        self._is_making_inputs = True
        try:
            with self:
                yield
        finally:
            self._is_making_inputs = False

    def contents(self, number: int | None, x: Tensor, offsets: Array) -> Array:
        """The bytes at `offsets` of a meta tensor, or zeros if they are unknown."""
        if (elements := self._known.get(x.untyped_storage())) is None:
            return zeros(x, offsets)
        index, byte = np.divmod(offsets.ravel(), x.itemsize)
        with unrecorded():
            values = elements(torch.from_numpy(index) + int(x.storage_offset()))
            rows = values.to(x.dtype).numpy().view(np.uint8).reshape(len(index), -1)
        found: Array = rows[np.arange(len(index)), byte].reshape(offsets.shape)
        return found

    def is_known(self, x: Tensor) -> bool:
        """Whether the elements of `x` exist, or can be worked out."""
        return not x.is_meta or x.untyped_storage() in self._known

    def _make_largest(self, draw: Draw) -> None:
        if draw.distribution == "integers":
            self._set(draw.values, lambda k: torch.full_like(k, draw.high - 1))
        elif draw.distribution == "permutation":
            self._set(draw.values, lambda k: draw.high - 1 - k)

    def _set(self, x: Tensor, elements: Elements) -> None:
        with unrecorded():
            if x.is_meta:
                self._remember(x, elements)
            else:
                x.copy_(elements(torch.arange(x.numel())).view(x.shape))

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs := kwargs or {}))
        with torch._C.DisableTorchFunction():
            for x in filter(_holds_integers, tensors_in(result)):
                if not func.is_view:
                    self._follow(x, func, args, kwargs)
        return result

    def _follow(self, x: Tensor, func: Any, args: Any, kwargs: dict[str, Any]) -> None:
        """Record the elements of `x`, which `func` has just made or changed."""
        elements = self._elements_of(x, func, args, kwargs) if x.numel() else None
        if x.is_meta and not func.overloadpacket.__name__.endswith("view"):
            self._known.pop(x.untyped_storage(), None)
        if elements:
            self._remember(x, elements)

    def _remember(self, x: Tensor, elements: Elements) -> None:
        if x.numel() * x.itemsize != x.untyped_storage().nbytes():
            return
        if self._is_making_inputs and x.itemsize in (2, 4):
            ends = elements(torch.tensor([0, x.numel() - 1]))
            if not ends.equal(ends.to(x.dtype).to(ends.dtype)):
                raise IndicesDoNotFit
        if x.is_meta:
            dtype = x.dtype
            self._known[x.untyped_storage()] = lambda k: elements(k).to(dtype)

    def _elements_of(
        self, x: Tensor, func: Any, args: Any, kwargs: dict[str, Any]
    ) -> Elements | None:
        """How to work out the elements of `x` in 64 bits, if that is known."""
        name, shape, strides = func.overloadpacket.__name__, x.shape, x.stride()
        if name in _FILLS or name in ("full", "full_like"):
            value = int(_FILLS.get(name, args[-1]))
            return lambda k: torch.full_like(k, value)
        if name == "arange":
            start, step = args[0] if len(args) > 1 else 0, [*args, 1, 1][2]
            return lambda k: start + step * k

        def index_of(k: Tensor) -> list[Tensor]:
            return [k // max(s, 1) % n for n, s in zip(shape, strides, strict=True)]

        if name in ("sort", "topk") and args[0].is_meta and args[0].is_floating_point():
            # The order of random numbers is a common way to make a permutation.
            position = 1 + (name == "topk")
            axis = args[position] if len(args) > position else kwargs.get("dim", -1)
            last = args[0].shape[axis] - 1
            return lambda k: last - index_of(k)[axis]
        given = tensors_in(args)
        is_pointwise = name in _COPIES or torch.Tag.pointwise in func.tags
        if not (is_pointwise and all(map(self.is_known, given))) or _is_in_place(func):
            return None
        readers = {id(y): self._reader(y, shape) for y in given}
        options = {k: v for k, v in kwargs.items() if k in ("alpha", "rounding_mode")}

        def elements(k: Tensor) -> Tensor:
            own = mapped(lambda y: readers[id(y)](index_of(k)).expand(k.shape), args)
            result: Tensor = func(*own, **options)
            return result.long()

        return elements

    def _reader(self, y: Tensor, shape: torch.Size) -> Callable[[list[Tensor]], Tensor]:
        """A function that reads `y`, broadcast to `shape`, with integers in 64 bits."""
        start, strides = y.storage_offset(), y.expand(shape).stride()
        real = None if y.is_meta else y.clone().expand(shape)
        stored = self._known.get(y.untyped_storage())

        def read(index: list[Tensor]) -> Tensor:
            if real is not None:
                values = real[tuple(index)]
            else:
                assert stored is not None
                steps = (k * s for k, s in zip(index, strides, strict=True))
                values = stored(sum(steps, torch.tensor([start])))
            is_integer = _holds_integers(values) and values.dtype != torch.bool
            return values.long() if is_integer else values

        return read


def _is_in_place(func: Any) -> bool:
    return str(func.overloadpacket.__name__).endswith("_")


def is_index(x: Tensor) -> bool:
    """Whether the dtype of `x` is one that indices, lengths and offsets have."""
    return _holds_integers(x) and x.itemsize > 1


def _holds_integers(x: Tensor) -> bool:
    return not (x.is_floating_point() or x.is_complex())


def _without_floats(x: Tensor) -> Tensor:
    """Move a small tensor of floats to meta, so that it may be updated from others."""
    if x.is_meta or _holds_integers(x) or not x.ndim:
        return x
    with torch._C.DisableTorchFunction():
        moved = torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta")
        current_route().fresh.carry_over(x, moved)
        return moved.requires_grad_(x.requires_grad)
