"""`vecadd.predict`: a kernel's time from its trace and the card's probes.

Chapter 12 explains the model. No timing of the kernel itself goes into it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import torch

from vecadd.display import Table, size_label
from vecadd.kinds.kernel import Kernel, dtype_for, preset_of
from vecadd.kinds.options import refuse_given, require_integer
from vecadd.launching.workload import Inputs, Sizes, Workload, describe, most_elements
from vecadd.model.cards import Probes, best_probes
from vecadd.records import store
from vecadd.records.card import Card
from vecadd.simulator.journal import WARP
from vecadd.timing.memory import LARGEST
from vecadd.tracing.traffic import (
    Traffic,
    elementwise_traffic,
    traffic_of,
    useful_bytes,
)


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
    sizes: Sizes = field(default_factory=dict, hash=False)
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


def predict(
    kernel: Kernel | Callable[..., Any],
    n: int | None = None,
    *,
    dtype: torch.dtype | None = None,
    inputs: Inputs | None = None,
    sizes: Sequence[Sizes] | None = None,
) -> Prediction | list[Prediction]:
    """Estimate a call's time, and name what limits it.

    With `inputs`, `kernel` is any function that launches kernels, and several `sizes`
    give a list. Without, it is an elementwise kernel on `n` dense elements, 16384² by
    default. The card is this machine's GPU, or without one that of the record.
    """
    if inputs is not None:
        refuse_given("with inputs=", n=n, dtype=dtype)
        workload = Workload(kernel, inputs)
        chosen, probes = workload.chosen(sizes), best_probes()
        found = [_of_a_call(workload, each, probes) for each in chosen]
        return found if len(found) > 1 else found[0]
    refuse_given("without inputs=", sizes=sizes)
    if not isinstance(kernel, Kernel):
        raise TypeError(
            "predict takes a kernel such as vecadd.kernels.naive, a CudaKernel or a "
            f"TritonKernel, or a function with its inputs=, but was given {kernel!r}"
        )
    n = LARGEST if n is None else n
    require_integer("n", n, 1, 2**62)
    return model(kernel, n, dtype_for(kernel, dtype), best_probes())


def predict_for_book(kernel: Kernel) -> Prediction:
    """The same for the book's H100, so that a grade is the same on every machine."""
    return model(kernel, LARGEST, torch.float16, Probes.of(store.book_record()))


def model(kernel: Kernel, n: int, dtype: torch.dtype, probes: Probes) -> Prediction:
    """That of an elementwise kernel, for the card of those probes."""
    asks = elementwise_traffic(preset_of(kernel), n, dtype, probes.target)
    return _of_a_launch(kernel.label, asks, probes)


def _of_a_call(workload: Workload, sizes: Sizes, probes: Probes) -> Prediction:
    asked = traffic_of(workload, sizes, probes.target)
    each = [_of_a_launch(workload.label, asks, probes) for asks in asked]
    time_us = sum(one.time_us for one in each)
    launches = "its launch" if len(each) == 1 else f"its {len(each)} launches"
    caveat = f" It counts {launches}, and no PyTorch operation beside."
    tensors = [x for asks in asked for x in asks.launch.tensors.values()]
    if any(x.is_meta and not x.is_floating_point() for x in tensors):
        caveat += " Its integer arrays were taken to hold zeros."
    return replace(
        max(each, key=lambda one: one.time_us),
        n=max(one.n for one in each),
        time_us=time_us,
        limits={key: sum(one.limits[key] for one in each) for key in each[0].limits},
        of_ceiling=useful_bytes(asked) / time_us / 1e3 / probes.ceilings.add_gb_per_s,
        sizes=sizes,
        _caveat=caveat,
    )


def _of_a_launch(label: str, asks: Traffic, probes: Probes) -> Prediction:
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
        most_elements(launch.tensors),
        card,
        time_us,
        limit,
        limits,
        useful_bytes([asks]) / time_us / 1e3 / top.add_gb_per_s,
        blocks_per_sm,
        flying / 1024,
    )


def _blend(in_flight: float, dram: float) -> float:
    """As the DRAM fills, each load waits longer, so there is no sharp corner."""
    return math.hypot(in_flight, dram)
