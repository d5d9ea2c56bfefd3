"""All that the model knows of a card."""

import math
from dataclasses import dataclass

import numpy as np

from vecadd.display import Row
from vecadd.launching.launch import Launch
from vecadd.records import store
from vecadd.records.card import Card, Ceilings
from vecadd.records.record import Record
from vecadd.simulator.journal import WARP

_REGISTERS = 2**16  # in an SM, on every card from sm_75 on
_REGISTER_UNIT = 256  # a warp's are allotted in multiples of this


@dataclass(frozen=True)
class Probes:
    """A card's facts, and what its probes measured."""

    card: Card
    ceilings: Ceilings
    block_costs: list[Row]

    @classmethod
    def of(cls, record: Record) -> "Probes":
        """Those in a record."""
        return cls(record.card, record.ceilings, record.entry("block_costs").rows)

    @classmethod
    def recorded(cls) -> "Probes":
        """Those of the chosen record."""
        return cls.of(store.record_with("ceilings", "block_costs"))

    def us(self, key: str, block: int) -> float:
        """One of the costs of a block of that size."""
        blocks, ns = ([row[k] for row in self.block_costs] for k in ("block", key))
        return float(np.interp(block, blocks, ns)) / 1e3

    def blocks_per_sm(self, launch: Launch) -> int:
        """What the driver would say, from threads, registers and shared memory."""
        card, warps = self.card, math.ceil(launch.block.size / WARP)
        binary = launch.binary
        registers = _REGISTER_UNIT * math.ceil(WARP * binary.registers / _REGISTER_UNIT)
        reserved = 1024 if card.arch >= 80 else 0  # the driver's own, in each block
        shared = binary.program.shared_bytes + launch.shared_bytes + reserved
        blocks: int = min(
            card.blocks_per_sm,
            card.threads_per_sm // WARP // warps,
            _REGISTERS // 4 // registers * 4 // warps,  # an SM has four quarters
            self.block_costs[0]["shared_bytes_per_sm"] // max(shared, 1),
        )
        if blocks == 0:
            raise ValueError(
                f"a block of {binary.name} needs more registers or shared memory than "
                f"an SM of {card.name} has, so it could not be launched there"
            )
        return blocks
