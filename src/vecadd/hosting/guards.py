"""Catches the host at managed or pinned memory that the device is still using."""

import mmap
from typing import NamedTuple

from vecadd.display.report import Finding
from vecadd.hosting.device import Spot
from vecadd.hosting.host import READ_WRITE, Host
from vecadd.hosting.notes import Place


class _Hold(NamedTuple):
    name: str
    addresses: range
    kind: str
    by: str
    place: Place


class Guards:
    """Until the host waits, the pages that the device uses make it fault."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._holds: dict[tuple[range, str], _Hold] = {}

    def hold(self, spot: Spot, size: int, kind: str, by: str, place: Place) -> None:
        """The device makes a load or a store of those bytes."""
        assert spot.allocation
        start = spot.allocation.address + spot.at
        hold = _Hold(str(spot.allocation), range(start, start + size), kind, by, place)
        if (hold.addresses, kind) not in self._holds:
            self._holds[hold.addresses, kind] = hold
            # A page that is being stored to must stay closed.
            stored = any(
                k == "store" and _meet(r, hold.addresses) for r, k in self._holds
            )
            if kind == "store" or not stored:
                self._protect(hold.addresses, mmap.PROT_READ * (kind == "load"))

    def lift(self) -> None:
        """The host has waited."""
        holds, self._holds = self._holds, {}
        for addresses, _ in holds:
            self._protect(addresses, READ_WRITE)

    def covers(self, address: int) -> bool:
        """Whether a fault there is of our making."""
        return any(_meet(r, range(address, address + 1)) for r, _ in self._holds)

    def let_through(self, address: int, place: Place) -> Finding | None:
        """Open that page. The access may have been to other bytes in it."""
        near = [
            h
            for h in self._holds.values()
            if _meet(h.addresses, range(address, address + 1))
        ]
        closed = any(hold.kind == "store" for hold in near)  # so it may be only a read
        hits = (
            h
            for h in near
            if address in h.addresses and (h.kind == "store" or not closed)
        )
        if (hold := next(hits, None)) is None:
            self._protect(range(address, address + 1), READ_WRITE)
            return None
        self.lift()
        use, other = (
            ("uses", "writing") if hold.kind == "store" else ("writes", "reading")
        )
        what = (
            f"the host {use} {hold.name} while {hold.by}, from {hold.place}, may still "
            f"be {other} it"
        )
        why = (
            "A launch or an asynchronous copy returns at once, and the card does the "
            "work later. Call cudaDeviceSynchronize() first."
        )
        return place.finding("race", what, why)

    def _protect(self, addresses: range, rights: int) -> None:
        start = addresses.start - addresses.start % mmap.PAGESIZE
        self._host.call("mprotect", start, addresses.stop - start, rights)


def _meet(one: range, other: range) -> bool:
    """Whether they have a page in common."""
    first = max(one.start, other.start) // mmap.PAGESIZE
    return first <= (min(one.stop, other.stop) - 1) // mmap.PAGESIZE
