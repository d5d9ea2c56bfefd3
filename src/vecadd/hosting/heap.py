"""The addresses of a program's allocations. None is ever used twice."""

import mmap
from bisect import bisect_right
from dataclasses import dataclass
from typing import Literal

from vecadd.hosting.notes import Place, Unfinished

MOST_BYTES = 2**33  # that are allocated at once
Kind = Literal["device", "managed", "pinned"]


@dataclass(eq=False)
class Allocation:
    """`size` bytes at `address`, made at `place`, or a variable's if that is None."""

    name: str
    kind: Kind
    address: int
    size: int
    place: Place | None
    freed: Place | None = None

    def __str__(self) -> str:
        return f"{self.name} (from {self.place})" if self.place else self.name


class Heap:
    """Each allocation lies amid a wide gap, so an address tells which it was meant for.

    Allocation k has the addresses from `borders[k]` to the next border.
    """

    def __init__(self, start: int, size: int) -> None:
        self._end, self._size = start + size, size
        self.borders = [start]
        self.allocations: list[Allocation] = []
        self.bytes = 0

    def add(
        self, name: str, kind: Kind, size: int, place: Place | None, offset: int = 0
    ) -> Allocation:
        """The gaps shrink, so that all of them fit in half of the addresses."""
        margin = self._size * 64 // (len(self.allocations) + 256) ** 2
        address = _round_up(self.borders[-1] + margin) + offset
        border = _round_up(address + size + margin + 1)
        if border > self._end:
            raise Unfinished("it has used up the addresses that are kept for a device")
        self.borders.append(border)
        self.allocations.append(Allocation(name, kind, address, size, place))
        self.bytes += size
        return self.allocations[-1]

    def free(self, allocation: Allocation, place: Place) -> None:
        """It keeps its addresses."""
        allocation.freed = place
        self.bytes -= allocation.size

    def near(self, address: int) -> Allocation | None:
        """The one that it was meant for, or None if it is the host's."""
        k = bisect_right(self.borders, address) - 1
        return self.allocations[k] if 0 <= k < len(self.allocations) else None

    @property
    def live(self) -> list[Allocation]:
        """Those that the program has made, and not freed."""
        return [each for each in self.allocations if each.place and not each.freed]


def _round_up(address: int) -> int:
    return address + -address % mmap.PAGESIZE
