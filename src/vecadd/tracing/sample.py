"""Works out what a whole launch asks of DRAM, from the accesses of some blocks."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from vecadd.launching.launch import Launch
from vecadd.launching.views import own_bytes, span
from vecadd.simulator import Access, Buffer
from vecadd.simulator.journal import WARP
from vecadd.simulator.requests import SECTOR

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
class Sample:
    """What some blocks did, which are that `share` of the launch's."""

    launch: Launch
    share: float
    log: list[tuple[Access, Buffer]]
    census: Counter[str]

    @property
    def flops(self) -> int:
        """A multiply-add counts twice, and so does a pair."""
        return sum(
            count * (2 if found[1] == "fma" else 1) * (2 if found[3] else 1)
            for mnemonic, count in self.census.items()
            if (found := _ARITHMETIC.fullmatch(mnemonic))
        )

    def scaled(self, real: Launch, growth: float = 1) -> Traffic:
        """For `real`, which does `growth` times the work of the launch sampled."""
        scale, tensors = growth / self.share, real.tensors
        sizes = {buffer.name: buffer.size for _, buffer in self.log}
        groups: dict[tuple[str, str], list[Access]] = {}
        for access, buffer in self.log:
            groups.setdefault((buffer.name, access.kind), []).append(access)
        moved, useful, cached = {"load": 0.0, "store": 0.0}, {}, set()
        for (name, kind), accesses in groups.items():
            x, step = tensors.get(name), min(access.width for access in accesses)
            size = sizes[name] if x is None else span(x) * x.itemsize
            # A block's own L1 serves a sector that it asks for twice.
            sectors = scale * _distinct(accesses, SECTOR, by_block=True)
            if _REUSED * size < sectors and size <= _CACHED_BYTES:
                cached.add(name)
            moved[kind] += size if name in cached else sectors
            asked = scale * _distinct(accesses, step, by_block=scale != 1)
            useful[name, kind] = min(asked, size if x is None else own_bytes(x))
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
