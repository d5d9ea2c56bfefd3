"""What a kernel asks of memory, instruction by instruction."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch

from vecadd import simulator
from vecadd.compiling.binary import names
from vecadd.display import Row, Table
from vecadd.kinds.kernel import Kernel, require_integer
from vecadd.launching import simulate
from vecadd.simulator.banks import BankCounter, BankTally
from vecadd.simulator.requests import SECTOR, RequestCounter, Tally

if TYPE_CHECKING:
    from vecadd.plots import Picture


@dataclass(frozen=True)
class Totals:
    """Sums over a trace's loads, or its stores; `widths` are the bytes a lane."""

    requests: int
    sectors: int
    bytes: int
    widths: tuple[int, ...]


@dataclass(frozen=True, repr=False)
class Trace:
    """The loads and stores of one simulated launch, counted from the PTX."""

    label: str
    n: int
    _tallies: tuple[Tally, ...]
    _banks: tuple[BankTally, ...] = ()

    @property
    def rows(self) -> list[Row]:
        """A dict for each instruction that ran, in the order of the PTX."""
        return [
            {
                "line": tally.instruction.line,
                "instruction": tally.instruction.mnemonic,
                "kind": tally.kind,
                "array": tally.buffer,
                "width": tally.width,
                "requests": tally.requests,
                "sectors": tally.sectors,
                "used": tally.bytes / (SECTOR * tally.sectors),
            }
            for tally in self._tallies
        ]

    @property
    def loads(self) -> Totals:
        """All the loads together."""
        return self._totals("load")

    @property
    def stores(self) -> Totals:
        """All the stores together."""
        return self._totals("store")

    @property
    def shared(self) -> Table:
        """The accesses to shared memory, with one row for each line and kind."""
        rows: dict[object, Row] = {}
        for tally in self._banks:
            what = {
                "line": tally.instruction.line,
                "kind": tally.kind,
                "width": tally.width,
            }
            row = rows.setdefault(
                tuple(what.values()), what | {"requests": 0, "wavefronts": 0}
            )
            row["requests"] += tally.requests
            row["wavefronts"] += tally.wavefronts
        note = f"Shared memory in {self.label} on {self.n:,} elements, simulated."
        columns = "line", "kind", "width", "requests", "wavefronts"
        return Table(list(rows.values()), columns, [note])

    def plot_banks(self) -> "Picture":
        """Draw the banks that one warp asks for, in its worst access to them."""
        from vecadd.plots.banks import draw_banks

        if not self._banks:
            raise ValueError(f"{self.label} does not use shared memory")
        worst = max(
            self._banks,
            key=lambda t: (
                t.wavefronts / t.requests / max(t.width, 4),
                t.kind == "load",
            ),
        )
        return draw_banks(self.label, worst.kind, worst.width, worst.first)

    def plot(self, array: str = "a") -> "Picture":
        """Draw the bytes of `array` that each lane of one warp touches."""
        from vecadd.plots.access import Request, draw_requests

        requests = [
            Request(t.kind, t.instruction.line, t.width, t.first)
            for t in self._tallies
            if t.buffer == array
        ]
        if not requests:
            touched = sorted({tally.buffer for tally in self._tallies})
            raise ValueError(
                f"{self.label} never touches an array named {array!r}; "
                f"it touches {', '.join(touched) or 'none'}"
            )
        return draw_requests(self.label, array, requests)

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()

    def _totals(self, kind: str) -> Totals:
        tallies = [tally for tally in self._tallies if tally.kind == kind]
        return Totals(
            requests=sum(tally.requests for tally in tallies),
            sectors=sum(tally.sectors for tally in tallies),
            bytes=sum(tally.bytes for tally in tallies),
            widths=tuple(sorted({tally.width for tally in tallies})),
        )

    def _table(self) -> Table:
        columns = "line", "instruction", "array", "width", "requests", "sectors", "used"
        note = (
            f"{self.label} on {self.n:,} elements, simulated at the level of PTX. "
            "Width is bytes per lane; used is the share of the sectors' bytes that "
            "was asked for."
        )
        return Table(self.rows, columns, [note])


def trace(
    kernel: Kernel, n: int = 256, *, dtype: torch.dtype | None = None, offset: int = 0
) -> Trace:
    """Run `kernel` on the simulator, and count its requests and sectors.

    The arrays hold zeros, and start `offset` elements past a 128-byte boundary.
    They reach the kernel as they are, so one that needs more alignment faults.
    """
    if not isinstance(kernel, Kernel):
        raise TypeError(
            f"trace takes a kernel such as vecadd.kernels.naive, a CudaKernel or a "
            f"TritonKernel, but was given {kernel!r}"
        )
    require_integer("n", n, 1, 2**63 - 1)
    require_integer("offset", offset, 0, 255)
    simulate.require_within_limit(n)
    return trace_launch(kernel.label, n, *lay_out(kernel, n, dtype, offset))


def lay_out(
    kernel: Kernel, n: int, dtype: torch.dtype | None, offset: int
) -> tuple[simulator.Launch, simulator.Memory]:
    """The launch that `trace` watches, and its arrays."""
    dtype = kernel._dtype(dtype)
    memory = simulator.Memory()
    size = dtype.itemsize
    addresses = [
        memory.map(name, np.zeros(n * size, np.uint8), offset * size)
        for name in names(kernel.operation.inputs + 1)
    ]
    return kernel._plan(dtype, n, addresses).simulated(addresses, n), memory


def trace_launch(
    label: str, n: int, launch: simulator.Launch, memory: simulator.Memory
) -> Trace:
    """The same, for a launch that is already laid out."""
    requests, banks = RequestCounter(), BankCounter()

    def observe(access: simulator.Access, buffer: simulator.Buffer) -> None:
        requests(access, buffer)
        banks(access, buffer)

    simulator.run(launch, memory, observe)
    place = launch.program.instructions.index
    return Trace(
        label,
        n,
        tuple(sorted(requests.tallies.values(), key=lambda t: place(t.instruction))),
        tuple(sorted(banks.tallies.values(), key=lambda t: place(t.instruction))),
    )
