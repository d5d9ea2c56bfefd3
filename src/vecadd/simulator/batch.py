"""Some blocks of a launch, with all that their instructions can touch."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from vecadd.simulator.errors import Refused
from vecadd.simulator.flow import flow_of
from vecadd.simulator.job import Job, who
from vecadd.simulator.journal import Cause, Journal, Misuse, Source, Undefined
from vecadd.simulator.memory import Access, Buffer, Memory, Private, require_valid
from vecadd.simulator.numbers import Array
from vecadd.simulator.ptx import Instruction
from vecadd.simulator.registers import Active, Registers
from vecadd.simulator.variables import RANK_SPACING, SPACING, WINDOWS

Observer = Callable[[Access, Buffer], None]

_ADDRESS = re.compile(r"\[([%\w$]+)(?:\+(-?\d+))?\]")


class Batch:
    """The registers and private memory of `blocks`, and their way to global memory.

    `instruction` is the one in hand. A block has `joined` its cluster once it has
    passed a barrier of theirs, and is `visited` if another has used its shared memory
    since the last. `copies` and `sent` are for each `cp.async` and `st.async` that is
    still under way. Once it is made `hasty`, one access may be for many turns of a
    loop.
    """

    def __init__(
        self,
        job: Job,
        blocks: Array,
        memory: Memory,
        observer: Observer | None,
        journal: Journal,
    ) -> None:
        program = self.program = job.program
        self.job, self.blocks, self.block = job, blocks, job.block.size
        self.memory, self.journal, self._observer = memory, journal, observer
        self.flow, self.instruction = flow_of(program), program.instructions[0]
        self.arguments = dict(zip(program.parameters, job.arguments, strict=False))
        self.registers = Registers(job, blocks, self.flow.unset, self.undefined)
        threads = self.registers.threads
        self.alive = np.ones(len(threads), bool)
        self.barriers, self.hasty = 0, False
        self.joined = np.zeros(len(blocks), bool)
        self.visited: dict[int, tuple[Instruction, int]] = {}
        self.copies: list[tuple[Access, Array, Array]] = []
        self.sent: list[tuple[Access, Array]] = []
        shared = program.shared_bytes + job.shared_bytes
        self.private = {
            "shared": Private("shared memory", shared, threads, self.block),
            "local": Private("local memory", program.local_bytes, threads, 1),
        }

    def who(self, index: int) -> str:
        """What a message calls the thread with that number in the batch."""
        return who(self.job.grid, self.job.block, self.registers.threads[index])

    def misuse(self, cause: Cause, what: str, at: Instruction, index: int) -> None:
        """Note that this thread did so."""
        thread = int(self.registers.threads[index])
        found = Misuse(cause, f"{self.who(index)} {what}", at, thread)
        self.journal.misuses.setdefault((at, cause), found)

    def undefined(
        self, source: Source, index: int, name: str = "", byte: int | None = None
    ) -> int:
        """Note that this thread reads what nothing wrote. It gets this byte."""
        thread = int(self.registers.threads[index])
        found = Undefined(source, self.instruction, thread, name, byte)
        self.journal.undefined.setdefault(self.instruction, found)
        return self.job.poison.at(self.instruction)

    def access(
        self,
        instruction: Instruction,
        kind: Literal["load", "store"],
        space: str,
        width: int,
        address: str,
        active: Active,
    ) -> Access:
        """Where the active threads' `[address]` leads. `space` may be "generic"."""
        base, offset = split_address(address)
        addresses = self.registers.read(
            base, "s32" if space == "shared" else "s64", active
        )
        return Access(
            instruction,
            kind,
            space,
            width,
            np.add(addresses, offset, dtype=np.int64),
            self.registers.threads[active],
            self.block,
            self.journal.time,
            self.barriers,
        )

    def load(self, access: Access) -> Array:
        """A row of bytes for each thread."""
        rows = np.empty((len(access.threads), access.width), np.uint8)
        for part, buffer, which in self._checked(access):
            if isinstance(which, slice):
                return self._read(part, buffer)
            rows[which] = self._read(part, buffer)
        return rows

    def store(self, access: Access, rows: Array) -> None:
        """Write each thread's row."""
        data = np.ascontiguousarray(rows).view(np.uint8).reshape(-1, access.width)
        for part, buffer, _ in self._checked(replace(access, kind="store", data=data)):
            buffer.write(part)

    def land(self, access: Access) -> None:
        """End a store that was checked and shown when it started."""
        for part, buffer, _ in self._parts(access):
            assert buffer is not None
            buffer.write(part)

    def homes(self, access: Access) -> Array:
        """For each thread, a number for the block whose shared memory it aims at."""
        return ~self.cells(access) // RANK_SPACING

    def peek(self, access: Access, most: int) -> bytes:
        """From one thread's address on, as far as its array goes. Nobody is told."""
        [(part, buffer, _)] = self._parts(access)
        buffer = require_valid(part, buffer, self.job)
        start = int(part.addresses[0])
        addresses = np.arange(start, min(start + most, buffer.address + buffer.size))
        part = part.part(np.zeros(len(addresses), int))
        return buffer.read(replace(part, addresses=addresses)).tobytes()

    def cells(self, access: Access) -> Array:
        """For each thread, a number that only those that aim at the same byte share."""
        cells = access.addresses.copy()
        for part, buffer, which in self._parts(access):
            if isinstance(buffer, Private):
                cells[which] = ~(buffer.rows(part) * RANK_SPACING + part.addresses)
        return cells

    def _read(self, access: Access, buffer: Buffer) -> Array:
        rows = buffer.read(access)
        if (
            isinstance(buffer, Private)
            and (states := buffer.states(access)) is not None
        ):
            k, byte = divmod(int(np.argmax(states != 0)), access.width)
            source: Source = "shared" if access.space == "shared" else "local"
            poison = self.undefined(
                "copy" if states[k, byte] == Private.UNDER_WAY else source,
                self.index(access.threads[k]),
                buffer.name,
                int(access.addresses[k]) + byte,
            )
            rows[states != 0] = poison
        return rows

    def _checked(
        self, access: Access
    ) -> Iterator[tuple[Access, Buffer, Array | slice]]:
        """The access by buffer, each part valid and shown to the observer."""
        for part, buffer, which in self._parts(access):
            buffer = require_valid(part, buffer, self.job)
            if self._observer:
                self._observer(part, buffer)
            yield part, buffer, which

    def _parts(
        self, access: Access
    ) -> Iterator[tuple[Access, Buffer | None, Array | slice]]:
        targets: Iterator[tuple[Buffer | None, Array | slice]] = (
            iter([(self.private[access.space], slice(None))])
            if access.space in self.private
            else self.memory.split(access)
        )
        for buffer, which in targets:
            part = access.part(which)
            if access.space == "generic":
                part, buffer = self._resolve(part, buffer)
            if part.space == "shared" and part.bounds[1] >= RANK_SPACING:
                part = self._in_cluster(part)
            yield part, buffer, which

    def _resolve(
        self, access: Access, buffer: Buffer | None
    ) -> tuple[Access, Buffer | None]:
        for space, window in WINDOWS.items():
            if abs(int(access.addresses[0]) - window) < SPACING // 2:
                inside = replace(
                    access, space=space, addresses=access.addresses - window
                )
                return inside, self.private[space]
        return replace(access, space="global"), buffer

    def _in_cluster(self, access: Access) -> Access:
        """An address that `mapa` made has its block's rank, plus one, in its top."""
        ranks, own = access.addresses // RANK_SPACING - 1, access.threads // self.block
        mapped = (ranks >= 0) & (ranks < self.job.cluster.size)
        owners = np.where(mapped, self.job.block_of_rank(own, ranks * mapped), own)
        away = np.flatnonzero(owners != own)
        blocks, first = np.unique(owners[away], return_index=True)
        for block, thread in zip(blocks, access.threads[away[first]], strict=True):
            index = self.index(thread)
            if not access.instruction.mnemonic.startswith("st.async"):  # see `sent`
                place = int(np.searchsorted(self.blocks, block))
                self.visited[place] = access.instruction, index
            if not self.joined[index // self.block]:
                what = "uses the shared memory of a block that may not have started yet"
                self.misuse("remote", what, access.instruction, index)
        addresses = access.addresses - mapped * (ranks + 1) * RANK_SPACING
        return replace(access, addresses=addresses, owners=owners)

    def index(self, thread: int) -> int:
        """The number in the batch of a thread that is counted through the grid."""
        return int(np.searchsorted(self.registers.threads, thread))


def split_address(operand: str) -> tuple[str, int]:
    """The base and the offset of `[base+offset]`."""
    match = _ADDRESS.fullmatch(operand)
    if match is None:
        raise Refused(operand)
    return match[1], int(match[2] or 0)
