"""Makes launches on the GPU from a child process, so a fault cannot harm this one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from vecadd.launching import gpu_child
from vecadd.launching.driver import has_dependent_launch
from vecadd.launching.launch import Launch, LaunchError
from vecadd.launching.views import first_byte, past_boundary, raw_bytes, span
from vecadd.simulator.numbers import Array
from vecadd.system.child import Child, ChildLost

GUARD = 2**16  # bytes on each side of an array
_FILL = 0x5A  # not NaN poison: the sum of two guard values must differ from them
_STARTING = 120  # seconds
Made = TypeVar("Made")


class _ChildFailed(LaunchError):
    """The child process failed, and a launch was not the cause."""


class NotOnGpu(LaunchError):
    """The launch has pointers that only the simulator can follow."""


class GpuFault(Exception):
    """The launch ended with the driver's error `name`, or in a "timeout"."""

    def __init__(self, name: str) -> None:
        self.name = name


class GuardZoneWritten(Exception):
    """The launch changed a guard zone, at `byte` from the start of argument `name`."""

    def __init__(self, name: str, byte: int) -> None:
        self.name, self.byte = name, byte


@dataclass
class _Arena:
    """One GPU allocation, with the `views` of one storage between two guard zones.

    Adding `shift` to an offset in the storage gives the offset in the allocation.
    """

    views: dict[str, Tensor]
    shift: int
    size: int

    @classmethod
    def of(cls, views: dict[str, Tensor], guard: int) -> "_Arena":
        lowest = min(views.values(), key=first_byte)
        shift = guard + past_boundary(lowest) - first_byte(lowest)
        end = max(first_byte(x) + span(x) * x.itemsize for x in views.values())
        return cls(views, shift, max(end + shift + guard, 1))

    def where(self, x: Tensor) -> slice:
        start = first_byte(x) + self.shift
        return slice(start, start + span(x) * x.itemsize)

    def contents(self) -> bytes | int:
        if any(x.is_meta for x in self.views.values()):
            return self.size
        data = np.full(self.size, _FILL, np.uint8)
        for x in self.views.values():
            data[self.where(x)] = raw_bytes(x)
        return data.tobytes()

    def take_back(self, after: Array) -> None:
        outside = after != _FILL
        for x in self.views.values():
            outside[self.where(x)] = False
            raw_bytes(x)[:] = after[self.where(x)]
        if outside.any():
            byte = int(outside.argmax())
            starts = {name: self.where(x).start for name, x in self.views.items()}
            name = min(starts, key=lambda k: (starts[k] > byte, abs(starts[k] - byte)))
            raise GuardZoneWritten(name, byte - starts[name])


class GpuSubprocess(Child):
    """A child process that launches on the current GPU, with a timeout of `seconds`."""

    def __init__(
        self, seconds: float, under: Sequence[str] = (), guard: int = GUARD
    ) -> None:
        torch.cuda.empty_cache()  # the child cannot use what torch is holding
        super().__init__([gpu_child.__file__, str(torch.cuda.current_device())], under)
        self._seconds, self._guard, self._ready = seconds, guard, False

    def run(self, launch: Launch) -> None:
        """Launch on copies of the CPU tensors, and copy the results back.

        A meta tensor is replaced with zeros, and is not copied back.
        """
        if launch.indirect:
            name = launch.binary.name
            raise NotOnGpu(f"{name} reaches memory that is not one of its arguments")
        by_storage: dict[object, dict[str, Tensor]] = {}
        for name, x in launch.tensors.items():
            by_storage.setdefault(x.untyped_storage(), {})[name] = x
        arenas = [_Arena.of(views, self._guard) for views in by_storage.values()]
        places = {
            name: (k, arena.where(x).start)
            for k, arena in enumerate(arenas)
            for name, x in arena.views.items()
        }
        named = zip(launch.names, launch.arguments, strict=True)
        answer = self._ask(
            {
                "cubin": launch.binary.cubin,
                "entry": launch.binary.entry.encode(),
                "anew": launch.binary.set_by_host,
                "shape": (*launch.grid, *launch.block),
                "shared_bytes": launch.shared_bytes,
                "dependent": launch.dependent
                and has_dependent_launch(torch.cuda.current_device()),
                "arenas": [arena.contents() for arena in arenas],
                "arguments": [
                    x if isinstance(x, bytes) else places[k] for k, x in named
                ],
            }
        )
        if isinstance(answer, str):
            raise GpuFault(answer)
        for arena, after in zip(arenas, answer, strict=True):
            if after:
                arena.take_back(np.frombuffer(after, np.uint8))

    def _ask(self, request: dict[str, object]) -> list[bytes] | str:
        try:
            self._ready = self._ready or bool(self.receive(_STARTING))
            self.send(request)
            return self.receive(self._seconds)
        except ChildLost as lost:
            if lost.timed_out and self._ready:
                return "timeout"
            said = "it ran out of time" if lost.timed_out else self.finish(5)[1][-300:]
            raise _ChildFailed(
                f"the process that runs the kernel failed: {said}"
            ) from None


def said_by(
    tool: Sequence[str], make_all: Callable[[Callable[[Launch], None]], Made]
) -> tuple[Made | None, str]:
    """Run launches under `tool`. Return the result of `make_all` and the tool's output.

    `make_all` is given a function that makes one launch. The result is None if a launch
    fails. There are no guard zones, so that the tool sees where the arrays end.
    """
    with GpuSubprocess(300, tool, guard=0) as gpu:
        made = None
        with suppress(GpuFault, GuardZoneWritten, _ChildFailed):
            made = make_all(gpu.run)
        return made, gpu.finish(120)[1]


def said_of(tool: Sequence[str], launch: Launch) -> str:
    """Run one launch under `tool`, and return the tool's output."""
    return said_by(tool, lambda run: run(launch))[1]
