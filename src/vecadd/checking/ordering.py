"""Finds two accesses to one byte whose order nothing settles."""

from dataclasses import dataclass

import numpy as np

from vecadd.simulator.memory import Access, Buffer
from vecadd.simulator.numbers import Array


@dataclass(frozen=True)
class Party:
    """One side of a race; `thread` is counted through the grid."""

    kind: str
    thread: int
    line: int | None


@dataclass(frozen=True)
class Race:
    """It is `harmless` if both sides store the same value."""

    buffer: Buffer
    byte: int
    first: Party
    second: Party
    harmless: bool


def find_race(log: list[tuple[Access, Buffer]]) -> Race | None:
    """A race among these accesses, and a harmful one if there is any."""
    written = dict.fromkeys(b for access, b in log if access.kind == "store")
    # A large launch has a shared memory for each batch, and so several buffers.
    races = [_race_in(buffer, [x for x, b in log if b is buffer]) for buffer in written]
    return min(filter(None, races), key=lambda race: race.harmless, default=None)


def _race_in(buffer: Buffer, accesses: list[Access]) -> Race | None:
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
    racing &= ~(atomic[early] & atomic[late])
    early, late = early[racing], late[racing]
    if not len(early):
        return None

    # Where all stores agree, a thread that has stored knows what it will load.
    group = np.cumsum(fresh) - 1
    lowest = np.minimum.reduceat(np.where(stores, value, 2**32), at[fresh])
    highest = np.maximum.reduceat(np.where(stores, value, -1), at[fresh])
    own = np.unique(np.stack([group, thread], axis=1), axis=0, return_inverse=True)[
        1
    ].ravel()
    first_store = np.full(own.max() + 1, len(at))
    np.minimum.at(first_store, own[stores], at[stores])
    informed = first_store[own] <= at
    harmless = (lowest == highest)[group[early]] & informed[early] & informed[late]

    k = int(np.argmin(harmless))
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
    return Race(buffer, address - buffer.address, first, second, bool(harmless[k]))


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
