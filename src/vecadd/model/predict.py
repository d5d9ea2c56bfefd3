"""`vecadd.predict`: a kernel's time from its trace and the card's probes.

Chapter 12 explains the model. No timing of the kernel itself goes into it.
"""

import math
from contextlib import suppress
from dataclasses import asdict, dataclass

import numpy as np
import torch

from vecadd.compiling.binary import Plan
from vecadd.display import Row, Table, size_label
from vecadd.kinds.cuda_kernel import CudaKernel
from vecadd.kinds.kernel import Kernel, require_integer
from vecadd.records import store
from vecadd.records.card import Card, Ceilings
from vecadd.records.record import Record, file_name, load
from vecadd.simulator.requests import WARP
from vecadd.timing.block_costs import current_block_costs
from vecadd.timing.ceilings import current_ceilings
from vecadd.timing.device import current_card
from vecadd.timing.errors import CannotMeasure
from vecadd.timing.live import is_live, on_the_card
from vecadd.timing.memory import LARGEST
from vecadd.timing.result import Result
from vecadd.tracing.demands import demands

_REGISTERS = 2**16  # in an SM, on every card from sm_75 on
_REGISTER_UNIT = 256  # a warp's are allotted in multiples of this


@dataclass(frozen=True, repr=False)
class Prediction:
    """An estimate of one call with a cold L2. `limits` has each one's time alone."""

    label: str
    n: int
    card: Card
    time_us: float
    limit: str
    limits: dict[str, float]
    of_ceiling: float
    blocks_per_sm: int
    kib_in_flight: float

    def as_json(self) -> dict[str, object]:
        """Its fields, with just the name of the card."""
        return asdict(self) | {"card": self.card.name}

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()

    def _table(self) -> Table:
        rows = [{"limit": k, "predicted_us": us} for k, us in self.limits.items()]
        blend = _blend(self.limits["bytes in flight"], self.limits["DRAM"])
        rows.append({"limit": "the last two, blended", "predicted_us": blend})
        rows.append({"limit": "all together", "predicted_us": self.time_us})
        note = (
            f"A prediction, not a measurement, for {self.label} on "
            f"{size_label(self.n)} elements and {self.card.name}. It is limited by "
            f"{self.limit}, at {self.of_ceiling:.0%} of the ceiling, with "
            f"{self.kib_in_flight:.3g} KiB in flight on an SM."
        )
        return Table(rows, ("limit", "predicted_us"), [note])


@dataclass(frozen=True)
class Probes:
    """All that the model knows of a card."""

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


def predict(
    kernel: Kernel, n: int = LARGEST, *, dtype: torch.dtype | None = None
) -> Prediction:
    """Estimate the kernel's time on `n` dense elements, and name what limits it.

    The card is this machine's GPU, or without one that of the record.
    """
    if not isinstance(kernel, Kernel):
        raise TypeError(
            "predict takes a kernel such as vecadd.kernels.naive, a CudaKernel or a "
            f"TritonKernel, but was given {kernel!r}"
        )
    require_integer("n", n, 1, 2**62)
    return model(kernel, n, kernel._dtype(dtype), _best_probes())


def _best_probes() -> Probes:
    """A prediction names its card, so a record may stand in for a GPU that is full."""
    if is_live():
        with suppress(CannotMeasure), on_the_card():
            return Probes.current()
    return Probes.of(store.record_with("ceilings", "block_costs"))


def predict_for_book(kernel: Kernel) -> Prediction:
    """The same for the book's H100, so that a grade is the same on every machine."""
    return model(kernel, LARGEST, torch.float16, Probes.of(store.book_record()))


def model(kernel: Kernel, n: int, dtype: torch.dtype, probes: Probes) -> Prediction:
    """The prediction for the card of those probes."""
    asks, card, top = demands(kernel, n, dtype), probes.card, probes.ceilings
    threads = asks.plan.block
    blocks_per_sm = _blocks_per_sm(kernel.label, asks.plan, probes)
    room = card.sms * blocks_per_sm
    grid = (
        kernel._grid(n, room) if isinstance(kernel, CudaKernel) else kernel._blocks(n)
    )
    warps = min(grid, room) * math.ceil(threads / WARP)

    dispatch = grid * probes.us("dispatch_ns", threads)
    in_flight = n * asks.waits / warps * probes.us("lifetime_ns", threads)
    dram = n * (asks.read / top.read_gb_per_s + asks.written / top.write_gb_per_s) / 1e3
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
    needed = n * dtype.itemsize * len(kernel._aligned)
    flying = asks.read / asks.waits * warps / card.sms if asks.waits else 0.0
    return Prediction(
        kernel.label,
        n,
        card,
        time_us,
        limit,
        limits,
        needed / time_us / 1e3 / top.add_gb_per_s,
        blocks_per_sm,
        flying / 1024,
    )


def _blend(in_flight: float, dram: float) -> float:
    """As the DRAM fills, each load waits longer, so there is no sharp corner."""
    return math.hypot(in_flight, dram)


def _blocks_per_sm(label: str, plan: Plan, probes: Probes) -> int:
    """What the driver would say, from threads, registers and shared memory."""
    card, warps = probes.card, math.ceil(plan.block / WARP)
    registers = _REGISTER_UNIT * math.ceil(
        WARP * plan.binary.registers / _REGISTER_UNIT
    )
    reserved = 1024 if card.arch >= 80 else 0  # the driver's own, in each block
    shared = plan.binary.program.shared_bytes + plan.shared_bytes + reserved
    blocks: int = min(
        card.blocks_per_sm,
        card.threads_per_sm // WARP // warps,
        _REGISTERS // 4 // registers * 4 // warps,  # an SM has four quarters
        probes.block_costs[0]["shared_bytes_per_sm"] // max(shared, 1),
    )
    if blocks == 0:
        raise ValueError(
            f"a block of {label} needs more registers or shared memory than an SM of "
            f"{card.name} has, so it could not be launched there"
        )
    return blocks
