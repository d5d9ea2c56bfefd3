"""Lays a launch out in the simulator's memory, and runs it there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from torch import Tensor

from vecadd import simulator
from vecadd.launching.launch import Launch
from vecadd.launching.views import first_byte, past_boundary, raw_bytes, span
from vecadd.simulator.batch import Observer
from vecadd.simulator.machine import MAX_STEPS
from vecadd.simulator.memory import Buffer, Dense, Sparse
from vecadd.simulator.numbers import Array

MAX_ELEMENTS = 2**24
# What a meta tensor holds at some of its bytes, before anything is stored there.
Contents = Callable[[Tensor, Array], Array]


def require_within_limit(n: int) -> None:
    """Refuse a length that would take the simulator too long."""
    if n > MAX_ELEMENTS:
        raise simulator.LimitExceeded(
            f"these CPU tensors have {n:,} elements, and the simulator's limit is "
            f"{MAX_ELEMENTS:,}. Use fewer, or move them to a GPU with .cuda()."
        )


def zeros(x: Tensor, offsets: Array) -> Array:
    """The usual `Contents`."""
    return np.zeros(offsets.shape, np.uint8)


@dataclass(frozen=True)
class Simulated:
    """A launch's `job` and `memory`, and the view that each of its `buffers` is."""

    job: simulator.Job
    memory: simulator.Memory
    buffers: dict[Buffer, Tensor]

    def run(
        self,
        observer: Observer | None = None,
        blocks: Sequence[int] | None = None,
        max_steps: int = MAX_STEPS,
        journal: simulator.Journal | None = None,
    ) -> int:
        """As `simulator.run`."""
        return simulator.run(
            self.job, self.memory, observer, blocks, max_steps, journal
        )


def lay_out(
    launch: Launch,
    contents: Contents = zeros,
    variables: dict[str, Array] | None = None,
    poison: simulator.Poison | None = None,
) -> Simulated:
    """Each view is a buffer, from its first element to its last.

    So a pointer's bounds are those of its own argument, even among slices of one
    tensor. A CPU tensor is its own memory, and a meta tensor takes no room. The
    kernel's `variables` have their first values, unless they are given.
    """
    memory, numbers = simulator.Memory(variables), []
    placed: dict[object, Buffer] = {}
    buffers: dict[Buffer, Tensor] = {}
    for name, x in zip(launch.names, launch.arguments, strict=True):
        if isinstance(x, bytes):
            numbers.append(int.from_bytes(x, "little"))
            continue
        size = span(x) * x.itemsize
        key = x.untyped_storage(), first_byte(x), size
        if key not in placed:  # the same view given twice has one address
            address = memory.next_address(past_boundary(x))
            placed[key] = (
                Sparse(name, address, size, partial(contents, x))
                if x.is_meta
                else Dense(name, address, raw_bytes(x))
            )
            memory.add(placed[key])
            buffers[placed[key]] = x
        numbers.append(placed[key].address)
    job = simulator.Job(
        launch.binary.program,
        launch.grid,
        launch.block,
        tuple(numbers),
        launch.shared_bytes,
        approximate=not launch.exact,
        poison=poison or simulator.Poison(),
    )
    return Simulated(job, memory, buffers)
