"""Memory in its three spaces, with every access checked."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from vecadd.simulator.errors import BadAccess
from vecadd.simulator.job import Job, who
from vecadd.simulator.numbers import Array
from vecadd.simulator.ptx import Instruction
from vecadd.simulator.variables import SPACING, Variable
from vecadd.system.wording import count_of


@dataclass(frozen=True)
class Access:
    """One execution of a load or store: `width` bytes at each of `addresses`.

    `threads` are indices in the whole launch, which has `block` threads a block.
    It comes at a journal's `time`, once the batch has passed `barriers` barriers. A
    store has a row of `data` for each thread. Shared memory is that of the thread's
    own block, or else of its `owners`. An asynchronous store has two `stage`s.
    """

    instruction: Instruction
    kind: Literal["load", "store"]
    space: str
    width: int
    addresses: Array
    threads: Array
    block: int
    time: int
    barriers: int
    atomic: bool = False
    data: Array | None = None
    owners: Array | None = None
    stage: Literal["started", "landed"] | None = None

    @cached_property
    def bounds(self) -> tuple[int, int]:
        """The lowest of the addresses, and the highest."""
        if len(self.addresses) <= 32:  # NumPy takes longer to start
            few = self.addresses.tolist()
            return min(few), max(few)
        return int(self.addresses.min()), int(self.addresses.max())

    def part(self, which: Array | slice) -> "Access":
        """The same access, by some of its threads."""
        if isinstance(which, slice):
            return self
        return replace(
            self,
            addresses=self.addresses[which],
            threads=self.threads[which],
            owners=None if self.owners is None else self.owners[which],
            data=None if self.data is None else self.data[which],
        )


class Buffer:
    """`size` bytes that a kernel may touch. `read` and `write` deal in rows of them."""

    def __init__(self, name: str, address: int, size: int) -> None:
        self.name, self.address, self.size = name, address, size

    def read(self, access: Access) -> Array:
        raise NotImplementedError

    def write(self, access: Access) -> None:
        raise NotImplementedError


class Dense(Buffer):
    """A buffer over an array of bytes."""

    def __init__(self, name: str, address: int, data: Array) -> None:
        super().__init__(name, address, len(data))
        self._data = data

    def read(self, access: Access) -> Array:
        return self.take(self._data, access, self.index(access))

    def write(self, access: Access) -> None:
        self.put(self._data, access, self.index(access), np.asarray(access.data))

    def index(self, access: Access) -> Array:
        """Each thread's cell, when the buffer is cut into cells of that width."""
        first = self.address + -self.address % access.width
        index: Array = access.addresses - first
        index >>= access.width.bit_length() - 1
        return index

    def take(self, data: Array, access: Access, index: Array) -> Array:
        """Those cells, of any bytes that are laid out as the buffer's are."""
        cells = self._cells(data, access.width).take(index)
        return cells.view(np.uint8).reshape(-1, access.width)

    def put(self, data: Array, access: Access, index: Array, rows: Array) -> None:
        """The other way."""
        cells = self._cells(data, access.width)
        cells[index] = rows.view(cells.dtype).ravel()

    def _cells(self, data: Array, width: int) -> Array:
        skipped = -self.address % width
        end = skipped + (self.size - skipped) // width * width
        return data[skipped:end].view(_cell(width))


def _cell(width: int) -> str:
    """NumPy moves whole numbers faster than raw bytes."""
    return f"u{width}" if width <= 8 else f"V{width}"


class Sparse(Buffer):
    """A buffer of any size that takes no room: `initial` gives its unwritten bytes."""

    def __init__(
        self, name: str, address: int, size: int, initial: Callable[[Array], Array]
    ) -> None:
        super().__init__(name, address, size)
        self._initial = initial
        self._writes: list[tuple[Array, Array]] = []

    def read(self, access: Access) -> Array:
        return self.bytes_at(self._offsets(access))

    def write(self, access: Access) -> None:
        offsets, data = self._offsets(access), np.asarray(access.data)
        self._writes.append((offsets.ravel(), data.ravel()))

    def bytes_at(self, offsets: Array) -> Array:
        """What the buffer now holds at each offset."""
        values = self._initial(offsets)
        if not self._writes:
            return values
        places, data = (
            np.concatenate(x)[::-1] for x in zip(*self._writes, strict=True)
        )
        places, latest = np.unique(places, return_index=True)
        self._writes = [(places, data[latest])]
        at = np.minimum(np.searchsorted(places, offsets), len(places) - 1)
        return np.where(places[at] == offsets, data[latest][at], values)

    def _offsets(self, access: Access) -> Array:
        return access.addresses[:, None] - self.address + np.arange(access.width)


class Private(Buffer):
    """`size` bytes for each group of `sharing` threads: shared or local memory."""

    # The states of a byte. One that holds a value has the state 0.
    UNWRITTEN, UNDER_WAY = 1, 2

    def __init__(self, name: str, size: int, threads: Array, sharing: int) -> None:
        super().__init__(name, 0, size)
        self._sharing, self._owners = sharing, threads[::sharing] // sharing
        self._row = size + -size % 32
        self._data = np.zeros(len(self._owners) * self._row, np.uint8)
        self._states = np.full_like(self._data, self.UNWRITTEN)
        self._states.reshape(len(self._owners), self._row)[:, size:] = 0
        self._full: bool | None = False  # whether all hold values, if that is known

    def read(self, access: Access) -> Array:
        return self._take(self._data, access)

    def states(self, access: Access) -> Array | None:
        """Those of the bytes that `read` gives, unless all of them hold values."""
        if self._full is None and len(self._states) < 32 * len(access.threads):
            self._full = not self._states.max()
        states = None if self._full else self._take(self._states, access)
        return states if states is not None and states.max() else None

    def write(self, access: Access) -> None:
        cell, index = _cell(access.width), self._index(access)
        self._data.view(cell)[index] = np.asarray(access.data).view(cell).ravel()
        state = self.UNDER_WAY if access.stage == "started" else 0
        if state or not self._full:
            states = np.full(access.width, state, np.uint8).view(cell)
            self._states.view(cell)[index], self._full = states, None

    def rows(self, access: Access) -> Array:
        """Whose memory each thread aims at, counted within the batch."""
        own = (
            access.threads // self._sharing if access.owners is None else access.owners
        )
        if self._owners[-1] - self._owners[0] < len(self._owners):  # with no gaps
            return own - self._owners[0]
        return np.searchsorted(self._owners, own)

    @cached_property
    def _starts(self) -> Array:
        return (np.arange(len(self._owners)) * self._row).repeat(self._sharing)

    def _take(self, values: Array, access: Access) -> Array:
        cells = values.view(_cell(access.width)).take(self._index(access))
        return cells.view(np.uint8).reshape(-1, access.width)

    def _index(self, access: Access) -> Array:
        everyone = len(access.threads) == len(self._owners) * self._sharing
        if (
            everyone
            and access.owners is None
            and access.threads[0] != access.threads[-1]
        ):
            index: Array = self._starts + access.addresses
        else:
            index = self.rows(access) * self._row + access.addresses
        index >>= access.width.bit_length() - 1
        return index


class Memory:
    """Global memory: the buffers of one launch, at made-up addresses.

    `variables` holds the bytes of the program's own, by name, and may be kept for the
    next launch.
    """

    def __init__(self, variables: dict[str, Array] | None = None) -> None:
        self._buffers: dict[int, Buffer] = {}
        self._variables = {} if variables is None else variables

    def declare(self, variables: Iterable[Variable]) -> None:
        """Those that have no value yet get their first."""
        for each in variables:
            first = np.frombuffer(each.initial, np.uint8)
            if each.name not in self._variables:
                self._variables[each.name] = first.copy()
            self.add(Dense(each.name, each.address, self._variables[each.name]))

    def next_address(self, offset: int = 0) -> int:
        """Where another buffer can go, `offset` bytes past a boundary."""
        return (len(self._buffers) + 1) * SPACING + offset

    def add(self, buffer: Buffer) -> int:
        """Make the buffer reachable, and return its address."""
        self._buffers[buffer.address // SPACING] = buffer
        return buffer.address

    def map(self, name: str, data: Array, offset: int = 0) -> int:
        """Place the bytes `data` at `offset` past a boundary; return their address."""
        return self.add(Dense(name, self.next_address(offset), data))

    def split(self, access: Access) -> Iterator[tuple[Buffer | None, Array | slice]]:
        """Each buffer that the access aims at, and which of its threads aim at it."""
        low, high = map(self.slot_of, access.bounds)
        if low == high:
            yield self.buffer_in(int(low)), slice(None)
        else:
            slots = self.slot_of(access.addresses)
            for slot in np.unique(slots):
                yield self.buffer_in(int(slot)), slots == slot

    def slot_of(self, addresses: Any) -> Any:
        """A number for the stretch of addresses that each lies in. It never falls."""
        return (addresses + SPACING // 2) // SPACING

    def buffer_in(self, slot: int) -> Buffer | None:
        """The one that has that stretch to itself."""
        return self._buffers.get(slot)


def require_valid(access: Access, buffer: Buffer | None, job: Job) -> Buffer:
    """Raise for the first thread that is outside `buffer`, or misaligned."""
    if buffer is None:
        raise _fault(access, job, None, access.threads[0], access.addresses[0])
    low, high = access.bounds
    inside = (
        buffer.address <= low and high <= buffer.address + buffer.size - access.width
    )
    bits = low if low == high else int(np.bitwise_or.reduce(access.addresses))
    if inside and not bits & (access.width - 1):
        return buffer
    offsets = access.addresses - buffer.address
    bad = (offsets < 0) | (offsets > buffer.size - access.width)
    bad |= access.addresses & (access.width - 1) != 0
    first = bad.argmax()
    raise _fault(access, job, buffer, access.threads[first], offsets[first])


def _fault(
    access: Access, job: Job, buffer: Buffer | None, thread: int, byte: int
) -> BadAccess:
    name = who(job.grid, job.block, thread)
    block, thread = divmod(int(thread), access.block)
    byte, width = int(byte), access.width
    kind: Literal["out-of-bounds", "misaligned"] = "out-of-bounds"
    if buffer is None:
        place = f"address {byte % 2**64:#x}, which belongs to no operand"
    elif not 0 <= byte <= buffer.size - width:
        size = count_of(buffer.size, "byte")
        place = f"byte {byte:,} of {buffer.name}, which has {size}"
    else:
        kind = "misaligned"
        place = (
            f"byte {byte:,} of {buffer.name}, whose address is "
            f"{(buffer.address + byte) % width} past a multiple of {width}"
        )
    what = f"{name} {access.kind}s {count_of(width, 'byte')} at {place}"
    return BadAccess(
        f"{kind}: {what}\n{job.program.where(access.instruction)}",
        kind=kind,
        what=what,
        block=block,
        thread=thread,
        buffer=buffer.name if buffer else None,
        byte=byte,
        width=width,
        line=access.instruction.line,
    )
