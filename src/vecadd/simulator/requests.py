"""Counts accesses as the memory system sees them: by warp and by sector."""

from dataclasses import dataclass, field

import numpy as np

from vecadd.simulator.journal import WARP
from vecadd.simulator.memory import Access, Buffer
from vecadd.simulator.ptx import Instruction

SECTOR = 32


@dataclass
class Tally:
    """What one instruction asked of one buffer, over a whole launch.

    `first` maps each lane of its first request to that lane's byte, counted from
    the boundary that the buffer was placed after.
    """

    instruction: Instruction
    kind: str
    buffer: str
    width: int
    first: dict[int, int] = field(default_factory=dict)
    requests: int = 0
    sectors: int = 0
    bytes: int = 0
    distinct: int = 0  # of those, not counting lanes that share a request's address


class RequestCounter:
    """An observer for `run`.

    A request is one warp executing one load or store with at least one lane
    active. Its sectors are the distinct 32-byte blocks that those lanes touch.
    """

    def __init__(self) -> None:
        self.tallies: dict[tuple[Instruction, str], Tally] = {}

    def __call__(self, access: Access, buffer: Buffer) -> None:
        if access.space != "global":
            return
        blocks, within = np.divmod(access.threads, access.block)
        warps = blocks * WARP + within // WARP  # a block has at most 32 warps
        warps -= warps[0]
        places = access.addresses - buffer.address // 4096 * 4096

        key = access.instruction, buffer.name
        if key not in self.tallies:
            lanes, starts = within[warps == 0] % WARP, places[warps == 0]
            first = dict(zip(lanes.tolist(), starts.tolist(), strict=True))
            self.tallies[key] = Tally(
                access.instruction, access.kind, buffer.name, access.width, first
            )
        tally = self.tallies[key]
        tally.requests += 1 + int(np.count_nonzero(np.diff(warps)))
        # An aligned access of up to 32 bytes lies within one sector.
        pairs = np.sort(np.cumsum(np.diff(warps, prepend=0) != 0) << 44 | places)
        tally.sectors += 1 + int(np.count_nonzero(np.diff(pairs // SECTOR)))
        tally.distinct += access.width * (1 + int(np.count_nonzero(np.diff(pairs))))
        tally.bytes += access.width * len(places)
