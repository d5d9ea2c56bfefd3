"""Finds a load that may get an old value from the L1 cache, for want of an acquire.

The L1 caches of different SMs are not coherent. A store leaves any copy of its sector
in another SM's cache as it was, until a thread of that SM acquires. If no such copy can
exist, the load goes to the L2 cache and gets the new value, even with no acquire.
"""

import re
from typing import NamedTuple

import numpy as np

from vecadd.sanitizer.access_log import AccessLog
from vecadd.sanitizer.ordering import acquires, has_block_scope
from vecadd.simulator import Access
from vecadd.simulator.counters import SECTOR
from vecadd.simulator.numbers import Array
from vecadd.simulator.observer import Fence

_BYPASSES_L1 = re.compile(r"\.(volatile|relaxed|acquire|cg|cv|L1::no_allocate)\.")
_MOST_TRIED = 64


class Handover(NamedTuple):
    """The thread `writer` makes `store`, and another thread then makes `load`.

    Both access the byte at the offset `place` in their storage.
    """

    place: int
    store: Access
    writer: int
    load: Access


def uses_l1(access: Access) -> bool:
    """Whether the access is a load of global memory that the L1 cache may keep."""
    is_load = access.kind == "load" and access.space == "global" and not access.atomic
    return is_load and not _BYPASSES_L1.search(access.instruction.mnemonic)


def to_try(pairs: Array) -> Array:
    """An evenly spaced sample of the pairs, since each one takes a pass of the log."""
    return pairs[:: len(pairs) // _MOST_TRIED + 1]


def stale_copy(
    log: AccessLog, accesses: list[Access], handover: Handover
) -> Access | None:
    """The load among `accesses` that leaves an old copy of the data in an L1 cache.

    That load reads the same sector before the store, in any block but the writer's,
    since any two blocks may share an SM. Its block does not acquire afterwards.
    """
    place, store, writer, load = handover
    events: list[Fence | Access] = [*log.fences, *log.accesses]
    acquiring = [
        x
        for x in events
        if acquires(mnemonic := x.instruction.mnemonic)
        and not has_block_scope(mnemonic)
        and x.time < load.time
    ]
    for earlier in accesses:
        if earlier.time < store.time and uses_l1(earlier):
            sectors = (earlier.addresses + earlier.storage_offset) // SECTOR
            blocks = earlier.blocks[sectors == place // SECTOR]
            blocks = blocks[blocks != writer // store.block]
            for x in acquiring if len(blocks) else ():
                if x.time > earlier.time:
                    blocks = np.setdiff1d(blocks, x.threads // store.block)
            if len(blocks):
                return earlier
    return None
