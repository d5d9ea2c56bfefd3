"""What a launch asks of a card, worked out on the simulator. No time comes into it."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch

from vecadd import simulator
from vecadd.compiling.binary import Plan, names
from vecadd.kinds.kernel import Kernel
from vecadd.launching import simulate
from vecadd.simulator.numbers import Array
from vecadd.simulator.requests import SECTOR, WARP

_SAMPLE = 2**16  # elements, about


@dataclass(frozen=True)
class Demands:
    """For each element: bytes `read` and `written`, and a warp's `waits` for memory.

    A warp waits once for all the loads that it makes between one store and the next.
    `plan` is the launch that was sampled.
    """

    plan: Plan
    read: float
    written: float
    waits: float


def demands(kernel: Kernel, n: int, dtype: torch.dtype) -> Demands:
    """Run the kernel on a short array whose length is aligned as `n` is."""
    size = kernel._per_block * max(4, _SAMPLE // kernel._per_block)
    size = n if n <= size else size - -n % 16
    return _sample(kernel, size, dtype)


@lru_cache(maxsize=128)
def _sample(kernel: Kernel, size: int, dtype: torch.dtype) -> Demands:
    simulate.require_within_limit(size)
    memory = simulator.Memory()
    arrays = list(names(len(kernel._aligned)))
    addresses = [
        memory.map(x, np.zeros(size * dtype.itemsize, np.uint8)) for x in arrays
    ]
    plan = kernel._plan(dtype, size, addresses)
    sectors: dict[str, list[Array]] = {"load": [], "store": []}
    waiting: set[int] = set()
    waits = 0

    def observe(access: simulator.Access, buffer: simulator.Buffer) -> None:
        nonlocal waits
        if access.space != "global" or buffer.name not in arrays:
            return
        blocks, within = np.divmod(access.threads, access.block)
        sectors[access.kind].append(np.stack([blocks, access.addresses // SECTOR]))
        warps = set(np.unique(blocks * WARP + within // WARP).tolist())
        if access.kind == "load":
            waits += len(warps - waiting)
            waiting.update(warps)
        else:
            waiting.difference_update(warps)

    # Of a huge fixed grid, nearly all the blocks would find nothing to do.
    busy = max(kernel._blocks(size), size // plan.block + 1)
    sampled = replace(plan, grid=min(plan.grid, busy))
    simulator.run(sampled.simulated(addresses, size), memory, observe)
    # A block's own L1 serves a sector that it asks for twice; no more reuse is assumed.
    read, written = (
        SECTOR * np.unique(np.hstack(found), axis=1).shape[1] / size if found else 0.0
        for found in sectors.values()
    )
    if written < dtype.itemsize:
        raise ValueError(
            f"{kernel.label} writes only {written / dtype.itemsize:.0%} of its output, "
            "so its speed would mean nothing. vecadd.check will say why."
        )
    return Demands(plan, read, written, waits / size)
