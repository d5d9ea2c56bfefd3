"""A reader's host code with its `inputs`, as every tool takes them."""

import inspect
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecadd.launching.capture import captured
from vecadd.launching.disguise import Allocations
from vecadd.launching.launch import Launch
from vecadd.launching.routing import Route, current_route
from vecadd.launching.views import span

Sizes = dict[str, int]
Inputs = Sequence[Any] | Callable[..., Any]
_MOST_LAUNCHES = 2048


@dataclass(frozen=True)
class Workload:
    """`run`, and its arguments: as they are, or as a function of named sizes."""

    run: Callable[..., Any]
    inputs: Inputs

    def __post_init__(self) -> None:
        if not callable(self.run):
            raise TypeError(
                f"with inputs=, the first argument is the function that launches your "
                f"kernels, but it is {self.run!r}"
            )
        if not callable(self.inputs) and not isinstance(self.inputs, tuple | list):
            raise TypeError(
                f"inputs is a {type(self.inputs).__name__}, but must be a tuple of "
                "arguments, such as (x,), or a function of sizes that returns one"
            )

    @property
    def label(self) -> str:
        """What reports call it."""
        return label_of(self.run)

    @property
    def size_names(self) -> list[str]:
        """The parameters of `inputs` with no default, or else with a whole one."""
        found = self._parameters()
        required = [p.name for p in found if p.default is p.empty]
        return required or [p.name for p in found if type(p.default) is int]

    def _parameters(self) -> list[inspect.Parameter]:
        if not callable(self.inputs):
            return []
        found = inspect.signature(self.inputs).parameters.values()
        return [p for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]

    def chosen(self, sizes: object) -> list[Sizes]:
        """`sizes`, once they are known to suit `inputs`."""
        required = [p.name for p in self._parameters() if p.default is p.empty]
        if not callable(self.inputs) and sizes is not None:
            raise TypeError("sizes need inputs to be a function of them, not a tuple")
        if sizes is None and not required:
            return [{}]
        example = f"[dict({', '.join(f'{name}=1024' for name in self.size_names)})]"
        sizes = [sizes] if isinstance(sizes, Mapping) else sizes
        if not (
            isinstance(sizes, list | tuple)
            and sizes
            and all(isinstance(each, Mapping) for each in sizes)
        ):
            raise TypeError(f"sizes is {sizes!r}, but must be a list such as {example}")
        for each in sizes:
            try:
                inspect.signature(self.inputs).bind(**each)  # type: ignore[arg-type]
            except TypeError as error:
                raise TypeError(
                    f"the sizes {each} do not suit inputs: {error}"
                ) from None
            for name, value in each.items():
                if type(value) is not int or value < 0:
                    raise TypeError(f"the size {name} is {value!r}, not a whole number")
        order = [p.name for p in self._parameters()]
        return [{k: each[k] for k in order if k in each} | dict(each) for each in sizes]

    def arguments(self, sizes: Sizes) -> tuple[Any, ...]:
        """New ones, where the current route keeps its tensors."""
        home = current_route().home
        if not callable(self.inputs):
            return copied(tuple(self.inputs), home)
        with torch.device("meta") if home == "meta" else nullcontext():
            made = self.inputs(**sizes)
        if isinstance(made, Tensor):
            made = (made,)
        if not isinstance(made, tuple | list):
            raise TypeError(
                f"inputs returned {made!r:.60}, and not a tuple of arguments"
            )
        return tuple(made)

    def elements(self, sizes: Sizes) -> int:
        """`most_elements` of its arguments, if possible without making them."""
        with suppress(Exception), seeded(), captured(Route(home="meta")):
            return most_elements(self.arguments(sizes))
        with seeded(), captured(Route()):
            return most_elements(self.arguments(sizes))

    def call(self, sizes: Sizes, route: Route) -> None:
        """Call `run` on new arguments, with its launches sent that way."""
        take, numbers = route.take, count(1)

        def counted(launch: Launch) -> None:
            require_few(next(numbers))
            take(launch)

        route.take = counted
        # Where a launch is skipped or sampled, zeros do the least harm as indices.
        with seeded(), captured(route, Allocations(0, remember=False)):
            self.run(*self.arguments(sizes))
        if next(numbers) == 1:
            raise ValueError(
                f"{self.label} launches no CudaKernel and no Triton kernel"
            )


def label_of(run: object) -> str:
    """A kernel's label, or a function's name."""
    named = getattr(run, "label", None) or getattr(run, "__name__", None)
    if not named and isinstance(run, partial):
        return label_of(run.func)
    return named if isinstance(named, str) else type(run).__name__


def require_few(launches: int) -> None:
    """Raise if one call has made more than the tools follow."""
    if launches > _MOST_LAUNCHES:
        raise ValueError(f"a call makes more than {_MOST_LAUNCHES:,} launches")


@contextmanager
def seeded(seed: int = 0) -> Iterator[None]:
    """The same random numbers each time, and the reader's own are left as they were."""
    states = torch.get_rng_state(), random.getstate(), np.random.get_state()
    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        torch.set_rng_state(states[0])
        random.setstate(states[1])
        np.random.set_state(states[2])


def mapped(function: Callable[[Tensor], Any], thing: Any) -> Any:
    """`thing`, with the function applied to each tensor in its lists and dicts."""
    if isinstance(thing, Tensor):
        return function(thing)
    if isinstance(thing, dict):
        return {key: mapped(function, value) for key, value in thing.items()}
    if isinstance(thing, tuple | list) and tensors_in(thing):
        items = [mapped(function, item) for item in thing]
        return type(thing)(*items) if hasattr(thing, "_fields") else type(thing)(items)
    return thing


def tensors_in(thing: Any) -> list[Tensor]:
    """Those same tensors, in order."""
    if isinstance(thing, dict):
        thing = list(thing.values())
    if isinstance(thing, tuple | list):
        return [x for item in thing for x in tensors_in(item)]
    return [thing] if isinstance(thing, Tensor) else []


def most_elements(thing: Any) -> int:
    """The longest stretch of memory that one of its tensors covers, in elements."""
    return max((span(x) for x in tensors_in(thing)), default=0)


def copied(thing: Any, to: str | None = None) -> Any:
    """A copy, perhaps on another device, with the same strides and overlaps."""
    storages: dict[object, torch.UntypedStorage] = {}

    def copy(x: Tensor) -> Tensor:
        old = x.untyped_storage()
        device = to or old.device
        if old not in storages:
            storages[old] = torch.UntypedStorage(old.nbytes(), device=device)
            if str(device) != "meta":
                storages[old].copy_(old)
        new = torch.zeros(0, dtype=x.dtype, device=device)
        new.set_(storages[old], x.storage_offset(), x.shape, x.stride())
        return new.requires_grad_(x.requires_grad)

    return mapped(copy, thing)
