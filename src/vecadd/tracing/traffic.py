"""Chooses and simulates the sample of a kernel, or of a call. No time comes into it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
import torch

from vecadd import simulator
from vecadd.kinds.preset import Preset
from vecadd.launching.launch import Launch
from vecadd.launching.routing import Route, Target
from vecadd.launching.simulated import lay_out, require_within_limit
from vecadd.launching.views import first_byte
from vecadd.launching.workload import Sizes, Workload, most_elements
from vecadd.simulator import Access, Buffer
from vecadd.simulator.journal import Journal
from vecadd.simulator.machine import MAX_STEPS
from vecadd.tracing.sample import Sample, Traffic

_ELEMENTS = 2**16  # in the sample of an elementwise kernel, about
_THREADS = 2**13  # in that of any other
_MOST_REAL = 2**22  # elements; larger inputs are not made, and stand as zeros
_SHORT = 4_000  # steps; a longer loop is sampled on smaller arrays


def _sample(
    launch: Launch,
    blocks: Sequence[int] | None,
    share: float = 1,
    max_steps: int = MAX_STEPS,
) -> Sample:
    simulated, journal = lay_out(launch), Journal()
    log: list[tuple[Access, Buffer]] = []

    def observe(access: Access, buffer: Buffer) -> None:
        if buffer in simulated.buffers:
            log.append((access, buffer))

    simulated.run(observe, blocks, max_steps, journal)
    return Sample(launch, share, log, journal.census)


def elementwise_traffic(
    preset: Preset, n: int, dtype: torch.dtype, target: Target
) -> Traffic:
    """From a short array, whose length is aligned as `n` is."""
    size = preset.per_block * max(4, _ELEMENTS // preset.per_block)
    size = n if n <= size else size - -n % 16
    asks = _short(preset, size, dtype).scaled(preset.launch(n, dtype, target), n / size)
    if (share := asks.written / (n * dtype.itemsize)) < 1 - 1e-9:
        raise ValueError(
            f"{preset.label} writes only {share:.0%} of its output, "
            "so its speed would mean nothing. vecadd.check will say why."
        )
    return asks


@lru_cache(maxsize=32)
def _short(preset: Preset, size: int, dtype: torch.dtype) -> Sample:
    require_within_limit(size)
    launch = preset.launch(size, dtype, device="cpu")
    # Of a huge fixed grid, nearly all the blocks would find nothing to do.
    busy = max(preset.blocks(size), size // launch.block.size + 1)
    return _sample(launch, range(min(launch.grid.size, busy)))


def traffic_of(workload: Workload, sizes: Sizes, target: Target) -> list[Traffic]:
    """Of each launch of a call, from blocks that are spread over its grid."""
    real: list[Launch] = []
    made = not callable(workload.inputs) or workload.elements(sizes) <= _MOST_REAL
    home = "cpu" if made else "meta"

    def sampled(at: Sizes, max_steps: int) -> list[Sample]:
        found: list[Sample] = []

        def take(launch: Launch) -> None:
            blocks = _spread(launch)
            found.append(
                _sample(launch, blocks, len(blocks) / launch.grid.size, max_steps)
            )

        workload.call(at, Route(take, target, home=home))
        return found

    for name, size in list(sizes.items())[:1]:
        for by in (1, 16, 256, 4096):
            with suppress(simulator.LimitExceeded):
                smaller = sampled(sizes | {name: -(-size // by)}, _SHORT)
                if by == 1:
                    return [each.scaled(each.launch) for each in smaller]
                workload.call(sizes, Route(real.append, target, home=home))
                if len(real) != len(smaller):
                    break
                return [
                    each.scaled(
                        x, most_elements(x.tensors) / most_elements(each.launch.tensors)
                    )
                    for each, x in zip(smaller, real, strict=True)
                ]
    return [each.scaled(each.launch) for each in sampled(sizes, MAX_STEPS)]


def _spread(launch: Launch) -> list[int]:
    """One at random from each of several equal stretches, or else all of them."""
    blocks, count = launch.grid.size, max(8, _THREADS // launch.block.size)
    if blocks <= 8 * count:
        return list(range(blocks))
    chance = np.random.default_rng(0).random(count)
    return sorted({int((k + each) * blocks / count) for k, each in enumerate(chance)})


def useful_bytes(launches: Sequence[Traffic]) -> float:
    """All that they ask for. What several of them read of one array counts once."""
    most: dict[object, float] = {}
    for each in launches:
        for (name, kind), count in each.useful.items():
            x = each.launch.tensors[name]
            key = x.untyped_storage(), first_byte(x), kind
            most[key] = max(most.get(key, 0), count)
    return sum(most.values())
