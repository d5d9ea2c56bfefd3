"""All that the model knows of a card."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from vecadd.display import Row
from vecadd.launching.launch import Launch
from vecadd.launching.routing import Target
from vecadd.records import store
from vecadd.records.card import Card, Ceilings
from vecadd.records.record import Record, file_name, load
from vecadd.simulator.journal import WARP
from vecadd.timing.block_costs import current_block_costs
from vecadd.timing.ceilings import current_ceilings
from vecadd.timing.device import current_card
from vecadd.timing.errors import CannotMeasure
from vecadd.timing.live import is_live, on_the_card
from vecadd.timing.result import Result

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
    def current(cls) -> "Probes":
        """Those of the card that torch is using, measured once in a process."""
        return cls(current_card(), current_ceilings(), current_block_costs())

    @classmethod
    def for_result(cls, result: Result) -> "Probes":
        """Those of the card that a result, live or shipped, was measured on."""
        if result.live:
            return cls.current()
        return cls.of(load(store.SHIPPED / file_name(result.card)))

    def us(self, key: str, block: int) -> float:
        """One of the costs of a block of that size."""
        blocks, ns = ([row[k] for row in self.block_costs] for k in ("block", key))
        return float(np.interp(block, blocks, ns)) / 1e3

    @property
    def target(self) -> Target:
        """What host code is told of the card."""
        sms = self.card.sms
        return Target(sms=sms, resident=lambda launch: sms * self.blocks_per_sm(launch))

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


def best_probes() -> Probes:
    """A prediction names its card, so a record may stand in for a GPU that is full."""
    if is_live():
        with suppress(CannotMeasure), on_the_card():
            return Probes.current()
    return Probes.of(store.record_with("ceilings", "block_costs"))
