"""Chooses and simulates the sample of a kernel, or of a call. No time comes into it."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from vecadd import simulator
from vecadd.kinds.preset import Preset
from vecadd.launching.launch import Launch
from vecadd.launching.routing import Route, Target
from vecadd.launching.simulated import lay_out, require_within_limit, zeros
from vecadd.launching.views import first_byte, raw_bytes
from vecadd.launching.workload import Sizes, Workload, most_elements
from vecadd.simulator import Access, Buffer
from vecadd.simulator.journal import Journal
from vecadd.simulator.machine import MAX_STEPS
from vecadd.simulator.numbers import Array
from vecadd.tracing.caches import Log, is_counted
from vecadd.tracing.sample import Sample, Traffic
from vecadd.tracing.schedule import is_steered

_ELEMENTS = 2**16  # in the sample of an elementwise kernel, about
# In that of any other: the most threads, and the most steps of them all together.
_THREADS, _THREAD_STEPS = 2**16, 2**23
_MOST_REAL, _MOST_THAT_MATTER = 2**22, 2**26  # elements; larger inputs are not made
_TABLE = 4099  # of the values that stand in for them
_SHORT = 4_000  # steps; a longer loop is sampled on smaller arrays, by these factors
_SHRINKING = {_SHORT: (16, 256, 4096), MAX_STEPS: (16,)}


def _sample(
    launch: Launch, blocks: Sequence[int], max_steps: int = MAX_STEPS
) -> Sample:
    """Of those blocks, and of the rest of their clusters, which must run with them."""
    simulated = lay_out(replace(launch, exact=False), _ordinary)  # no value is judged
    journal = Journal(issued=Counter())
    log: Log = []

    def observe(access: Access, buffer: Buffer) -> None:
        if is_counted(access):
            log.append((access, buffer))

    simulated.run(observe, blocks, max_steps, journal)
    share = sum(map(len, journal.blocks)) / launch.grid.size
    return Sample(launch, share, log, journal)


def _ordinary(x: Tensor, offsets: Array) -> Array:
    """Of an array that was not made: floats between 0 and 1, and integers of 0."""
    if not x.is_floating_point():
        return zeros(x, offsets)
    elements, within = np.divmod(offsets, x.itemsize)
    table = raw_bytes(_random(_TABLE, x.dtype))
    return table[elements % _TABLE * x.itemsize + within]


@lru_cache(maxsize=8)
def _random(n: int, dtype: torch.dtype) -> Tensor:
    values = np.random.default_rng(0).uniform(0.01, 0.99, n)
    return torch.from_numpy(values).to(dtype)


def elementwise_traffic(
    preset: Preset, n: int, dtype: torch.dtype, target: Target
) -> Traffic:
    """From a short array, whose length is aligned as `n` is."""
    size = preset.per_block * max(4, _ELEMENTS // preset.per_block)
    size = n if n <= size else size - -n % 16
    real = preset.launch(n, dtype, target)
    asks = _short(preset, size, dtype, target.arch).scaled(real, n / size)
    if (share := asks.written / (n * dtype.itemsize)) < 1 - 1e-9:
        raise ValueError(
            f"{preset.label} writes only {share:.0%} of its output, "
            "so its speed would mean nothing. vecadd.check will say why."
        )
    return asks


@lru_cache(maxsize=32)
def _short(preset: Preset, size: int, dtype: torch.dtype, arch: int) -> Sample:
    require_within_limit(size)
    launch = preset.launch(size, dtype, Target(arch), device="cpu")
    for x in launch.tensors.values() if dtype.is_floating_point else ():
        x.copy_(_random(size, dtype))
    # Of a huge fixed grid, nearly all the blocks would find nothing to do.
    busy = max(preset.blocks(size), size // launch.block.size + 1)
    return replace(_sample(launch, range(min(launch.grid.size, busy))), share=1)


def traffic_of(workload: Workload, sizes: Sizes, target: Target) -> list[Traffic]:
    """Of each launch of a call, from blocks that are spread over its grid."""
    home = "cpu" if _is_worth_making(workload, sizes, target) else "meta"

    def sampled(at: Sizes, max_steps: int) -> list[Sample]:
        found: list[Sample] = []

        def take(launch: Launch) -> None:
            trial = _sample(launch, [launch.grid.size // 2], max_steps)
            steps, together = trial.journal.time, len(trial.journal.blocks[0])
            if steps * together * launch.block.size <= _THREAD_STEPS:
                trial = _sample(launch, _spread(launch, steps, together), max_steps)
            found.append(trial)

        workload.call(at, Route(take, target, home=home))
        return found

    def from_smaller(by: int, max_steps: int) -> list[Traffic] | None:
        name, size = next(iter(sizes.items()))
        smaller = sampled(sizes | {name: -(-size // by)}, max_steps)
        real: list[Launch] = []
        workload.call(sizes, Route(real.append, target, home=home))
        if len(real) != len(smaller):
            return None
        halved = sampled(sizes | {name: -(-size // (2 * by))}, max_steps)
        if len(halved) != len(smaller):
            halved = smaller
        return [
            each.scaled(x, _growth(x, each, half, by))
            for x, each, half in zip(real, smaller, halved, strict=True)
        ]

    for max_steps in (_SHORT, MAX_STEPS):
        try:
            return [each.scaled(each.launch) for each in sampled(sizes, max_steps)]
        except simulator.LimitExceeded as error:
            too_long = error
        for by in _SHRINKING[max_steps] if sizes else ():
            with suppress(simulator.LimitExceeded):
                if found := from_smaller(by, max_steps):
                    return found
    raise too_long


def follows_its_data(launch: Launch) -> bool:
    """Whether it has integers, or addresses that depend on what it loads."""
    floats = all(x.is_floating_point() for x in launch.tensors.values())
    return not floats or is_steered(launch.binary)


def _is_worth_making(workload: Workload, sizes: Sizes, target: Target) -> bool:
    """Whether its inputs are small, or else matter and are not huge."""
    if not callable(workload.inputs):
        return True
    if (elements := workload.elements(sizes)) > _MOST_THAT_MATTER:
        return False
    launches: list[Launch] = []
    if elements > _MOST_REAL:
        workload.call(sizes, Route(launches.append, target, home="meta"))
    return elements <= _MOST_REAL or any(map(follows_its_data, launches))


def _growth(real: Launch, sample: Sample, halved: Sample, by: int) -> float:
    """From the sample to the real launch, whose first size is `by` times as large.

    Work goes with the arrays, unless both the grid and each block's loop grow, as a
    matrix product's do. The sample at half the size tells how that loop grows.
    """
    arrays = most_elements(real.tensors) / most_elements(sample.launch.tensors)
    slope = 2 * (1 - halved.bytes_a_block / max(sample.bytes_a_block, 1))
    loops = 1 + (by - 1) * min(max(slope, 0), 1)
    both = loops * real.grid.size / sample.launch.grid.size
    return both if both > 2 * arrays else arrays


def _spread(launch: Launch, steps: int, together: int) -> list[int]:
    """One at random from each of several equal stretches, or else all of them."""
    blocks, threads = launch.grid.size, launch.block.size
    count = max(2, min(_THREADS, _THREAD_STEPS // max(steps, 1)) // threads // together)
    if blocks <= min(4 * count * together, _THREADS // threads):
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
