"""Memory that knows which of its bytes were written, and can undo a launch."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from vecadd.display.report import Finding
from vecadd.hosting.notes import Place
from vecadd.simulator import Access, Poison
from vecadd.simulator.journal import Undefined
from vecadd.simulator.memory import Dense
from vecadd.simulator.numbers import Array
from vecadd.simulator.ptx import Instruction

# A byte's state. Any higher one is that of a result that depends on an unwritten byte,
# and numbers the read that was to blame.
UNWRITTEN, WRITTEN = 0, 1
_PAGE_BITS = 18


class Missed(NamedTuple):
    """A grid was rounded down, so a launch stopped at byte `end`, short of `tail`."""

    end: int
    finding: Finding
    tail: bytes


@dataclass(eq=False)
class Region:
    """The bytes of one allocation, and their `states`, unless all are WRITTEN.

    If it is `exposed`, the host reads it with no copy. `widths` are those of the
    kernels' stores to it, and `filled` is the last copy or memset, with where it ended.
    It holds `partials` if each launch has stored just one result for each block.
    Its `version` counts the copies and launches that have written to it.
    """

    data: Array
    states: Array | None = None
    exposed: bool = False
    widths: set[int] = field(default_factory=set)
    filled: tuple[Place, int] | None = None
    missed: Missed | None = None
    partials: bool | None = None
    version: int = 0

    def mark(self, start: int, size: int, states: Array | None = None) -> None:
        """Those bytes have been written, with data in such states."""
        self.version += 1
        if self.missed and start + size > self.missed.end:
            self.missed = None
        if states is None and size == len(self.data):
            self.states = None
        elif states is not None and not self.exposed:
            self.all_states()[start : start + size] = states
        elif self.states is not None:
            self.states[start : start + size] = WRITTEN

    def all_states(self) -> Array:
        """`states`, spelt out."""
        if self.states is None:
            self.states = np.full(len(self.data), WRITTEN, np.uint8)
        return self.states

    def settle(self) -> None:
        """Let the states go, if they are no longer needed."""
        if self.states is not None and all_written(self.states):
            self.states = None


def all_written(states: Array) -> bool:
    """It takes no room, however many they are."""
    return not states.size or bool(states.min() == states.max() == WRITTEN)


class Suspect(NamedTuple):
    """A `read` of `byte` of `region`, which was in that `state`."""

    read: Undefined
    region: Region | None = None
    byte: int = 0
    state: int = UNWRITTEN


class _Page(NamedTuple):
    region: Region
    number: int

    @property
    def span(self) -> slice:
        return slice(self.number << _PAGE_BITS, self.number + 1 << _PAGE_BITS)

    def saved(self) -> "_Saved":
        """One that nothing has written holds the same byte all through."""
        data, states = self.region.data[self.span], self.region.states
        if states is None:
            return data.copy(), np.array(WRITTEN, np.uint8)
        if not states[self.span].any():
            return data[:1].copy(), np.array(UNWRITTEN, np.uint8)
        return data.copy(), states[self.span].copy()

    def restore(self, saved: "_Saved") -> None:
        self.region.data[self.span] = saved[0]
        if self.region.states is not None:
            self.region.states[self.span] = saved[1]


_Saved = tuple[Array, Array]
Pages = dict[_Page, _Saved]


@dataclass
class Ledger:
    """What one launch did to its regions, whose doubtful bytes it read with `poison`.

    `reach` has the first byte and the end of its loads, and of its stores, in each.
    `before` has the pages that it stored to, as they were.
    """

    poison: Poison
    reach: dict[tuple[Region, str], tuple[int, int]] = field(default_factory=dict)
    suspects: dict[Instruction, Suspect] = field(default_factory=dict)
    before: Pages = field(default_factory=dict)
    names: dict[Region, str] = field(default_factory=dict)

    def undo(self) -> Pages:
        """Put all back. What the launch had left is returned."""
        after = {page: page.saved() for page in self.before}
        restore(self.before)
        return after

    def differences(self, after: Pages) -> dict[_Page, Array]:
        """Undo it too, and give the bytes that it left otherwise than `after`."""
        own = self.undo()
        found = {}
        for page in own.keys() | after.keys():
            old = page.saved()
            (data, _), (other, _) = own.get(page, old), after.get(page, old)
            if (differ := data != other).any():
                found[page] = differ
        return found

    def changed(self, region: Region) -> bool:
        """Whether its bytes are not as they were."""
        return any(
            page.region is region and (region.data[page.span] != data).any()
            for page, (data, _) in self.before.items()
        )


def restore(pages: Pages) -> None:
    """To what was saved."""
    for page, saved in pages.items():
        page.restore(saved)


def taint(differences: dict[_Page, Array], state: int) -> set[Region]:
    """Give those bytes that state. The regions that they are in are returned."""
    for page, differ in differences.items():
        if not page.region.exposed:
            np.copyto(page.region.all_states()[page.span], state, where=differ)
    return {page.region for page in differences}


class Tracked(Dense):
    """`size` bytes from `first` on in a region, as one launch sees them."""

    def __init__(
        self,
        name: str,
        address: int,
        region: Region,
        ledger: Ledger,
        first: int = 0,
        size: int | None = None,
    ) -> None:
        span = slice(first, None if size is None else first + size)
        super().__init__(name, address, region.data[span])
        self._region, self._ledger, self._origin = region, ledger, address - first
        self._states = None if region.states is None else region.states[span]
        self._saved: set[int] = set()
        ledger.names.setdefault(region, name)

    def read(self, access: Access) -> Array:
        self._reach(access)
        index = self.index(access)
        rows = self.take(self._data, access, index)
        if self._states is None:
            return rows
        if all_written(states := self.take(self._states, access, index)):
            return rows
        doubtful = states != WRITTEN
        if (instruction := access.instruction) not in self._ledger.suspects:
            k, byte = divmod(int(doubtful.argmax()), access.width)
            address, thread = int(access.addresses[k]) + byte, int(access.threads[k])
            read = Undefined(
                "global", instruction, thread, self.name, address - self.address
            )
            self._ledger.suspects[instruction] = Suspect(
                read, self._region, address - self._origin, int(states[k, byte])
            )
        return rows ^ doubtful * np.uint8(self._ledger.poison.at(instruction))

    def write(self, access: Access) -> None:
        start, end = self._reach(access)
        pages = range(start >> _PAGE_BITS, (end - 1 >> _PAGE_BITS) + 1)
        if not self._saved.issuperset(pages):
            self._saved.update(pages)
            for page in (_Page(self._region, number) for number in pages):
                if page not in self._ledger.before:
                    self._ledger.before[page] = page.saved()
        self._region.widths.add(access.width)
        index = self.index(access)
        self.put(self._data, access, index, np.asarray(access.data))
        if self._states is not None:
            self.put(self._states, access, index, np.full(access.width, WRITTEN, "u1"))

    def _reach(self, access: Access) -> tuple[int, int]:
        low, high = access.bounds
        start, end = low - self._origin, high + access.width - self._origin
        reach, key = self._ledger.reach, (self._region, access.kind)
        first, last = reach.get(key, (start, end))
        reach[key] = min(first, start), max(last, end)
        return start, end
