"""Finds two accesses to one byte whose order nothing settles."""

import re
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from vecadd.compiling.binary import Binary
from vecadd.launching.views import first_byte
from vecadd.simulator.memory import Access, Buffer
from vecadd.simulator.numbers import Array
from vecadd.simulator.ptx import Instruction

Loads = dict[Instruction, list[int]]  # the threads that make each


@dataclass(frozen=True)
class Party:
    """One side of a race; `thread` is counted through the grid."""

    kind: str
    thread: int
    line: int | None


@dataclass(frozen=True)
class Race:
    """It is `harmless` if both sides store the same value.

    `loads` are all those of this memory that race with a store of their own block.
    """

    buffer: Buffer
    byte: int
    first: Party
    second: Party
    harmless: bool
    loads: Loads


def hands_over(binary: Binary) -> bool:
    """Whether it has the makings of a lock, or of a flag raised after a fence."""
    code = " ".join(
        {instruction.mnemonic for instruction in binary.program.instructions}
    )
    locks = re.search(r"\batom\S*\.cas", code) and re.search(r"\batom\S*\.exch", code)
    return bool(locks or (re.search(r"\b(membar|fence)\.", code) and "atom." in code))


def find_race(
    log: list[tuple[Access, Buffer]], views: dict[Buffer, Tensor], across_blocks: bool
) -> Race | None:
    """A race among these accesses, and a harmful one if there is any."""
    # Views of one storage have addresses of their own here, but may share its bytes.
    # A large launch has a shared memory for each batch, and so several buffers.
    homes: dict[object, list[tuple[Access, Buffer]]] = {}
    storages = {buffer: x.untyped_storage() for buffer, x in views.items()}
    for access, buffer in log:
        homes.setdefault(storages.get(buffer, buffer), []).append((access, buffer))
    origins = {b: b.address - first_byte(x) for b, x in views.items()}
    races = [
        _race_in(each, origins, across_blocks)
        for each in homes.values()
        if any(access.kind == "store" for access, _ in each)
    ]
    return min(filter(None, races), key=lambda race: race.harmless, default=None)


def _race_in(
    log: list[tuple[Access, Buffer]], origins: dict[Buffer, int], across_blocks: bool
) -> Race | None:
    accesses = [replace(x, addresses=x.addresses - origins.get(b, 0)) for x, b in log]
    block = accesses[0].block
    step = min(4, *(access.width for access in accesses))
    events = _events(accesses, step)
    if accesses[0].space == "shared":  # each block has its own
        events["place"] += events["thread"] // block << 32
    order = np.argsort(events["place"], kind="stable")  # by place, and then by time
    place, thread, which, value, syncs = (column[order] for column in events.values())
    fresh = np.diff(place, prepend=place[0] - 1) != 0
    if fresh.all():
        return None
    stores, atomic, barriers = (
        np.array(column)[which]
        for column in zip(
            *((x.kind == "store", x.atomic, x.barriers) for x in accesses), strict=True
        )
    )

    # Order is transitive, so it is enough to pair each access with the store
    # before it, and each load with the store after it.
    at = np.arange(len(place))
    before = np.maximum.accumulate(np.where(stores, at, -1))[:-1]
    after = np.minimum.accumulate(np.where(stores, at, len(at))[::-1])[::-1]
    loads = ~stores & (after < len(at))
    early = np.concatenate([before[before >= 0], at[loads]])
    late = np.concatenate([at[1:][before >= 0], after[loads]])
    one_block = thread[early] // block == thread[late] // block
    one_warp = one_block & (thread[early] % block // 32 == thread[late] % block // 32)
    racing = (place[early] == place[late]) & (thread[early] != thread[late])
    racing &= ~(one_block & (barriers[early] < barriers[late]))
    racing &= ~(one_warp & (syncs[early] < syncs[late]))
    racing &= ~(atomic[early] & atomic[late]) & (one_block | across_blocks)
    early, late, one_block = early[racing], late[racing], one_block[racing]
    if not len(early):
        return None

    # Where all stores agree, a thread that has stored knows what it will load.
    group = np.cumsum(fresh) - 1
    lowest = np.minimum.reduceat(np.where(stores, value, 2**32), at[fresh])
    highest = np.maximum.reduceat(np.where(stores, value, -1), at[fresh])
    ranks = np.unique(thread, return_inverse=True)[1]
    own = np.unique(group * len(at) + ranks, return_inverse=True)[1]
    first_store = np.full(own.max() + 1, len(at))
    np.minimum.at(first_store, own[stores], at[stores])
    informed = first_store[own] <= at
    harmless = (lowest == highest)[group[early]] & informed[early] & informed[late]

    agree = stores[early] & stores[late] & (value[early] == value[late])
    k = int(np.argmin(2 * harmless + agree))
    first, second = (
        Party(
            accesses[which[i]].kind, int(thread[i]), accesses[which[i]].instruction.line
        )
        for i in (early[k], late[k])
    )
    address = (
        int(place[early[k]]) % 2**32
        if accesses[0].space == "shared"
        else int(place[early[k]])
    )
    buffer = log[which[late[k]]][1]
    byte = address + origins.get(buffer, 0) - buffer.address
    sides = np.concatenate([early[one_block], late[one_block]])
    sides = sides[~stores[sides]] if buffer in origins else sides[:0]
    by_load: Loads = {}
    for j in np.unique(which[sides]):
        threads = np.unique(thread[sides[which[sides] == j]]).tolist()
        by_load.setdefault(accesses[j].instruction, []).extend(threads)
    return Race(buffer, byte, first, second, bool(harmless[k]), by_load)


def _events(accesses: list[Access], step: int) -> dict[str, Array]:
    """A row for each `step` bytes that each thread touches, in order of time."""
    rows = []
    for which, access in enumerate(accesses):
        each = access.width // step
        place = (access.addresses[:, None] + step * np.arange(each)).ravel()
        stored = (
            np.zeros(len(place))
            if access.data is None
            else access.data.view(f"u{step}")
        )
        rows.append(
            (
                place,
                access.threads.repeat(each),
                np.full(len(place), which),
                stored.ravel().astype(np.int64),
                access.syncs.repeat(each),
            )
        )
    columns = map(np.concatenate, zip(*rows, strict=True))
    return dict(
        zip(("place", "thread", "which", "value", "syncs"), columns, strict=True)
    )
