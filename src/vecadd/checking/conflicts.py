"""Finds two accesses to one byte, one of them a store, whose order nothing settles."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vecadd.checking.ordering import Moments, Order, is_for_block
from vecadd.checking.run import Log, Run
from vecadd.launching.views import first_byte
from vecadd.simulator.flow import flow_of
from vecadd.simulator.memory import Access, Buffer
from vecadd.simulator.numbers import Array
from vecadd.simulator.ptx import Instruction

Loads = dict[Instruction, list[int]]  # the threads that make each
_ORDERED = re.compile(r"\.(relaxed|acquire|release)\.|^mbarrier\.\w+_wait")


@dataclass(frozen=True)
class Party:
    """One side of a race; `thread` is counted through the grid."""

    kind: str
    thread: int
    line: int | None
    volatile: bool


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


class _Touches(NamedTuple):
    """A row for each few bytes that each thread touches, by place and then by time.

    `which` is the access's number in its log, and `group` numbers the places.
    """

    place: Array
    thread: Array
    which: Array
    value: Array
    group: Array


def find_race(run: Run, log: Log) -> Race | None:
    """A race among these accesses of the run, and a harmful one if there is any."""
    # Views of one storage have addresses of their own here, but may share its bytes.
    # A large launch has a shared memory for each batch, and so several buffers.
    homes: dict[object, Log] = {}
    storages = {buffer: x.untyped_storage() for buffer, x in run.buffers.items()}
    for access, buffer in log:
        homes.setdefault(storages.get(buffer, buffer), []).append((access, buffer))
    order = Order(run)
    races = [
        _race_in(run, each, order)
        for each in homes.values()
        if any(access.kind == "store" for access, _ in each)
    ]
    return min(filter(None, races), key=lambda race: race.harmless, default=None)


def _race_in(run: Run, log: Log, order: Order) -> Race | None:
    accesses, block = [access for access, _ in log], run.launch.block.size
    origins = {b: b.address - first_byte(x) for b, x in run.buffers.items()}
    touches = _touches(log, origins)
    place, thread, which, _, group = touches
    if group[-1] + 1 == len(group):
        return None
    stores = np.array([x.kind == "store" for x in accesses])[which]
    times = np.array([x.time for x in accesses])[which]
    early, late = _rivals(run, accesses, touches, stores)
    moments = Moments(thread, times)
    racing = ~order.settles(moments.part(early), moments.part(late))
    inits = [x.instruction.mnemonic.startswith("mbarrier.init") for x in accesses]
    if (again := racing & np.array(inits)[which[early]]).any():
        pairs = moments.part(early[again]), moments.part(late[again])
        racing[again] = ~order.of_inits().settles(*pairs)
    if not len(early := early[racing]):
        return None
    late = late[racing]

    harmless = _harmless(touches, stores, early, late)
    agree = _agree(touches, stores, early, late)
    k = int(np.argmin(2 * harmless + agree))
    first, second = (
        Party(
            x.kind,
            int(thread[i]),
            x.instruction.line,
            "volatile" in x.instruction.mnemonic,
        )
        for i, x in ((i, accesses[which[i]]) for i in (early[k], late[k]))
    )
    address, buffer = int(place[early[k]]), log[which[late[k]]][1]
    address = address % 2**32 if accesses[0].space == "shared" else address
    one_block = thread[early] // block == thread[late] // block
    sides = np.concatenate([early[one_block], late[one_block]])
    sides = sides[~stores[sides]] if buffer in origins else sides[:0]
    by_load: Loads = {}
    for j in np.unique(which[sides]):
        threads = np.unique(thread[sides[which[sides] == j]]).tolist()
        by_load.setdefault(accesses[j].instruction, []).extend(threads)
    byte = address + origins.get(buffer, 0) - buffer.address
    return Race(buffer, byte, first, second, bool(harmless[k]), by_load)


def _rivals(
    run: Run, accesses: list[Access], touches: _Touches, stores: Array
) -> tuple[Array, Array]:
    """The pairs of rows that must be in order, less those that others imply."""
    _, thread, which, _, group = touches
    polls, block = flow_of(run.launch.binary.program).polls, run.launch.block.size
    mnemonics = [x.instruction.mnemonic for x in accesses]
    polling, atomic, volatile, swapping, narrow = np.array(
        [
            (
                x.instruction in polls,
                x.atomic or bool(_ORDERED.search(mnemonic)),
                ".volatile" in mnemonic,
                ".cas" in mnemonic,
                is_for_block(mnemonic),
            )
            for x, mnemonic in zip(accesses, mnemonics, strict=True)
        ]
    ).T
    signal = (atomic | polling)[which]
    if swapping.any():  # a compare-and-swap loop starts from a plain load, as a guess
        own = _own(touches)
        signal |= ~stores & np.isin(own, own[swapping[which]])

    # Order is transitive, so it is enough to pair each access with the store before
    # it, and each load with the store after it. But atomics are in no order.
    pairs = [_with_last(stores, np.ones_like(stores)), _with_next(~stores, stores)]
    if signal.any() and not signal.all():
        pairs += [
            _with_last(stores & ~signal, signal),
            _with_next(signal, stores & ~signal),
        ]
        pairs += [
            _with_last(~signal, stores & signal),
            _with_next(stores & signal, ~signal),
        ]
    early, late = map(np.concatenate, zip(*pairs, strict=True))
    rivals = (group[early] == group[late]) & (thread[early] != thread[late])
    early, late = early[rivals], late[rivals]
    one, other = which[early], which[late]
    apart = thread[early] // block != thread[late] // block
    fine = signal[early] & signal[late] & ~(apart & (narrow[one] | narrow[other]))
    fine |= (volatile[one] & polling[other]) | (polling[one] & volatile[other])
    if polling.any():  # several threads may raise one flag
        flag = volatile[one] & volatile[other]
        flag &= np.isin(group[early], group[polling[which]])
        fine |= flag & _agree(touches, stores, early, late)
    return early[~fine], late[~fine]


def _with_last(earlier: Array, later: Array) -> tuple[Array, Array]:
    """Each row of the second kind, after the last row of the first kind before it."""
    at = np.arange(len(later))
    last = np.maximum.accumulate(np.where(earlier, at, -1))[:-1]
    found = later[1:] & (last >= 0)
    return last[found], at[1:][found]


def _with_next(earlier: Array, later: Array) -> tuple[Array, Array]:
    """Each row of the first kind, before the next row of the second."""
    late, early = _with_last(later[::-1], earlier[::-1])
    return len(later) - 1 - early[::-1], len(later) - 1 - late[::-1]


def _agree(touches: _Touches, stores: Array, early: Array, late: Array) -> Array:
    """Whether both of each pair store, and store the same value."""
    same: Array = touches.value[early] == touches.value[late]
    return same & stores[early] & stores[late]


def _harmless(touches: _Touches, stores: Array, early: Array, late: Array) -> Array:
    """Where all stores agree, a thread that has stored knows what it will load."""
    value, group, at = touches.value, touches.group, np.arange(len(stores))
    starts = np.flatnonzero(np.diff(group, prepend=-1))
    lowest = np.minimum.reduceat(np.where(stores, value, 2**32), starts)
    highest = np.maximum.reduceat(np.where(stores, value, -1), starts)
    own = _own(touches)
    first_store = np.full(own.max() + 1, len(at))
    np.minimum.at(first_store, own[stores], at[stores])
    informed = first_store[own] <= at
    found: Array = (lowest == highest)[group[early]] & informed[early] & informed[late]
    return found


def _own(touches: _Touches) -> Array:
    """A number for each pair of a place and a thread."""
    ranks = np.unique(touches.thread, return_inverse=True)[1]
    return np.unique(touches.group * len(ranks) + ranks, return_inverse=True)[1]


def _touches(log: Log, origins: dict[Buffer, int]) -> _Touches:
    step, rows = min(4, *(access.width for access, _ in log)), []
    for which, (access, buffer) in enumerate(log):
        starts, each = access.addresses - origins.get(buffer, 0), access.width // step
        if access.space == "shared":  # each block has its own
            own = access.threads // access.block
            starts += (own if access.owners is None else access.owners) << 32
        place = (starts[:, None] + step * np.arange(each)).ravel()
        stored = (
            np.zeros(len(place))
            if access.data is None
            else access.data.view(f"u{step}")
        )
        threads, value = access.threads.repeat(each), stored.ravel().astype(np.int64)
        rows.append((place, threads, np.full(len(place), which), value))
    columns = [np.concatenate(column) for column in zip(*rows, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    place, thread, numbers, value = (column[order] for column in columns)
    group = np.cumsum(np.diff(place, prepend=place[0]) != 0)
    return _Touches(place, thread, numbers, value, group)
