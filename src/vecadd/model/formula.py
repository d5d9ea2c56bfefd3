"""A launch's time, from its traffic and a card's probes. Chapter 12 explains it."""

import math
from dataclasses import asdict, dataclass, field

from vecadd.display import Table, describe, size_label
from vecadd.model.cards import Probes
from vecadd.records.card import Card
from vecadd.simulator.journal import WARP
from vecadd.tracing.sample import Traffic


@dataclass(frozen=True, repr=False)
class Prediction:
    """An estimate of one call with a cold L2. `limits` has each one's time alone.

    Of several launches the times are added up, and the rest is that of the longest.
    """

    label: str
    n: int
    card: Card
    time_us: float
    limit: str
    limits: dict[str, float]
    of_ceiling: float
    blocks_per_sm: int
    kib_in_flight: float
    sizes: dict[str, int] = field(default_factory=dict, hash=False)
    _caveat: str = ""

    def as_json(self) -> dict[str, object]:
        """Its fields, with just the name of the card."""
        fields = asdict(self) | {"card": self.card.name}
        return {k: v for k, v in fields.items() if k[0] != "_" and v != {}}

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()

    def _table(self) -> Table:
        rows = [{"limit": k, "predicted_us": us} for k, us in self.limits.items()]
        blend = _blend(self.limits["bytes in flight"], self.limits["DRAM"])
        rows.append({"limit": "the last two, blended", "predicted_us": blend})
        rows.append({"limit": "all together", "predicted_us": self.time_us})
        size = describe(self.sizes) or f"{size_label(self.n)} elements"
        note = (
            f"A prediction, not a measurement, for {self.label} on "
            f"{size} and {self.card.name}. It is limited by "
            f"{self.limit}, at {self.of_ceiling:.0%} of the ceiling, with "
            f"{self.kib_in_flight:.3g} KiB in flight on an SM."
        )
        return Table(rows, ("limit", "predicted_us"), [note + self._caveat])


def estimate(
    label: str, asks: Traffic, probes: Probes, elements: int, useful_bytes: float
) -> Prediction:
    """That of one launch, whose largest array has that many `elements`."""
    launch, card, top = asks.launch, probes.card, probes.ceilings
    grid, threads = launch.grid.size, launch.block.size
    blocks_per_sm = probes.blocks_per_sm(launch)
    warps = min(grid, card.sms * blocks_per_sm) * math.ceil(threads / WARP)

    dispatch = grid * probes.us("dispatch_ns", threads)
    in_flight = asks.waits / warps * probes.us("lifetime_ns", threads)
    dram = (asks.read / top.read_gb_per_s + asks.written / top.write_gb_per_s) / 1e3
    memory = _blend(in_flight, dram)

    limits = {
        "launch": top.launch_us,
        "block dispatch": dispatch,
        "bytes in flight": in_flight,
        "DRAM": dram,
    }
    if top.launch_us > max(dispatch, memory):
        limit = "launch"
    elif dispatch > memory:
        limit = "block dispatch"
    else:
        limit = "bytes in flight" if in_flight > dram else "DRAM"
    time_us = top.launch_us + max(dispatch, memory)
    flying = asks.read / asks.waits * warps / card.sms if asks.waits else 0.0
    return Prediction(
        label,
        elements,
        card,
        time_us,
        limit,
        limits,
        useful_bytes / time_us / 1e3 / top.add_gb_per_s,
        blocks_per_sm,
        flying / 1024,
    )


def _blend(in_flight: float, dram: float) -> float:
    """As the DRAM fills, each load waits longer, so there is no sharp corner."""
    return math.hypot(in_flight, dram)
