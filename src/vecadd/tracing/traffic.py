"""What a launch asks of a card, from a simulated sample. No time comes into it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch

from vecadd import simulator
from vecadd.kinds.preset import Preset
from vecadd.launching.launch import Launch
from vecadd.launching.routing import Route, Target
from vecadd.launching.simulated import lay_out, require_within_limit
from vecadd.launching.views import first_byte, own_bytes, span
from vecadd.launching.workload import Sizes, Workload, most_elements
from vecadd.simulator import Access, Buffer
from vecadd.simulator.journal import WARP, Journal
from vecadd.simulator.machine import MAX_STEPS
from vecadd.simulator.requests import SECTOR

_ELEMENTS = 2**16  # in the sample of an elementwise kernel, about
_THREADS = 2**13  # in that of any other
_MOST_REAL = 2**22  # elements; larger inputs are not made, and stand as zeros
_SHORT = 4_000  # steps; a longer loop is sampled on smaller arrays
# An array that the blocks ask for this many times over stays in the L2, if it fits.
_REUSED, _CACHED_BYTES = 4, 2**22
_ARITHMETIC = re.compile(
    r"(add|sub|mul|fma|div|rcp|r?sqrt|ex2|lg2|sin|cos|tanh)\..*?b?f(16|32|64)(x2)?"
)


@dataclass(frozen=True)
class Traffic:
    """Of `launch`: the bytes of DRAM `read` and `written`, `flops`, and warps' `waits`.

    `useful` has the bytes that are asked for of each array, when loaded and when
    stored. A warp waits once for all the loads that it makes until it stores, passes
    a barrier or goes round a loop.
    """

    launch: Launch
    read: float
    written: float
    waits: float
    flops: float
    useful: dict[tuple[str, str], float]


@dataclass(frozen=True)
class _Sample:
    """What some blocks did, which are that `share` of the launch's."""

    launch: Launch
    share: float
    log: list[tuple[Access, Buffer]]
    flops: int

    def scaled(self, real: Launch, growth: float = 1) -> Traffic:
        """For `real`, which does `growth` times the work of the launch sampled."""
        scale, tensors = growth / self.share, real.tensors
        groups: dict[tuple[str, str], list[Access]] = {}
        for access, buffer in self.log:
            groups.setdefault((buffer.name, access.kind), []).append(access)
        moved, useful, cached = {"load": 0.0, "store": 0.0}, {}, set()
        for (name, kind), accesses in groups.items():
            x, step = tensors[name], min(access.width for access in accesses)
            size = span(x) * x.itemsize
            # A block's own L1 serves a sector that it asks for twice.
            sectors = scale * _distinct(accesses, SECTOR, by_block=True)
            if _REUSED * size < sectors and size <= _CACHED_BYTES:
                cached.add(name)
            moved[kind] += size if name in cached else sectors
            asked = scale * _distinct(accesses, step, by_block=scale != 1)
            useful[name, kind] = min(asked, own_bytes(x))
        waits = scale * _waits([(a, b) for a, b in self.log if b.name not in cached])
        return Traffic(
            real, moved["load"], moved["store"], waits, scale * self.flops, useful
        )


def _distinct(accesses: list[Access], step: int, by_block: bool) -> int:
    """The bytes of the pieces of that size that are touched."""
    pairs = []
    for access in accesses:
        each = max(1, access.width // step)
        pieces = (access.addresses[:, None] // step + np.arange(each)).ravel()
        pairs.append([(access.threads // access.block * by_block).repeat(each), pieces])
    blocks, pieces = np.hstack(pairs)
    order = np.lexsort((pieces, blocks))
    return step * (
        1 + int(np.count_nonzero(np.diff(blocks[order]) | np.diff(pieces[order])))
    )


def _waits(log: list[tuple[Access, Buffer]]) -> int:
    waits = 0
    waiting: dict[
        int, tuple[int, set[object]]
    ] = {}  # since which barrier, for which loads
    fetched: set[tuple[int, int]] = set()  # by warp, the sector of its first lane
    for access, _ in log:
        blocks, within = np.divmod(access.threads, access.block)
        warps, firsts = np.unique(blocks * WARP + within // WARP, return_index=True)
        sectors = access.addresses[firsts] // SECTOR
        for warp, sector in zip(warps.tolist(), sectors.tolist(), strict=True):
            if access.kind == "store":
                waiting.pop(warp, None)
                continue
            barrier, loads = waiting.get(warp, (-1, set()))
            if barrier != access.barriers or access.instruction in loads:
                if (warp, sector) in fetched:  # a second pass finds it in the cache
                    continue
                waits += 1
                barrier, loads = waiting[warp] = access.barriers, set()
            loads.add(access.instruction)
            fetched.add((warp, sector))
    return waits


def _sample(
    launch: Launch,
    blocks: Sequence[int] | None,
    share: float = 1,
    max_steps: int = MAX_STEPS,
) -> _Sample:
    simulated, journal = lay_out(launch), Journal()
    log: list[tuple[Access, Buffer]] = []

    def observe(access: Access, buffer: Buffer) -> None:
        if buffer in simulated.buffers:
            log.append((access, buffer))

    simulated.run(observe, blocks, max_steps, journal)
    flops = sum(
        count * (2 if found[1] == "fma" else 1) * (2 if found[3] else 1)
        for mnemonic, count in journal.census.items()
        if (found := _ARITHMETIC.fullmatch(mnemonic))
    )
    return _Sample(launch, share, log, flops)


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
def _short(preset: Preset, size: int, dtype: torch.dtype) -> _Sample:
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

    def sampled(at: Sizes, max_steps: int) -> list[_Sample]:
        found: list[_Sample] = []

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
