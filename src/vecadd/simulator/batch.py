"""Some blocks of a launch, with all that their instructions can touch."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from vecadd.simulator.errors import Refused
from vecadd.simulator.job import Job
from vecadd.simulator.memory import Access, Buffer, Memory, Private, require_valid
from vecadd.simulator.numbers import Array
from vecadd.simulator.ptx import Instruction
from vecadd.simulator.registers import Active, Registers
from vecadd.simulator.variables import SPACING, WINDOWS

Observer = Callable[[Access, Buffer], None]

_ADDRESS = re.compile(r"\[([%\w$]+)(?:\+(-?\d+))?\]")


class Batch:
    """The registers and private memory of `blocks`, and their way to global memory."""

    def __init__(
        self, job: Job, blocks: Array, memory: Memory, observer: Observer | None
    ) -> None:
        program = self.program = job.program
        self._job = job
        self.block, self.approximate = job.block.size, job.approximate
        self.arguments = dict(zip(program.parameters, job.arguments, strict=False))
        self.registers = Registers(program.registers, blocks, job.grid, job.block)
        threads = self.registers.threads
        self.barriers = 0
        self.syncs = np.zeros(len(threads), np.int64)
        self._memory, self._observer = memory, observer
        shared = program.shared_bytes + job.shared_bytes
        self._private = {
            "shared": Private("shared memory", shared, threads, self.block),
            "local": Private("local memory", program.local_bytes, threads, 1),
        }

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
            addresses.astype(np.int64, copy=False) + offset,
            self.registers.threads[active],
            self.block,
            self.barriers,
            self.syncs[active].copy(),
        )

    def load(self, access: Access) -> Array:
        """A row of bytes for each thread."""
        rows = np.empty((len(access.threads), access.width), np.uint8)
        for part, buffer, which in self._checked(access):
            rows[which] = buffer.read(part)
        return rows

    def store(self, access: Access, rows: Array) -> None:
        """Write each thread's row."""
        data = np.ascontiguousarray(rows).view(np.uint8).reshape(-1, access.width)
        for part, buffer, _ in self._checked(replace(access, kind="store", data=data)):
            buffer.write(part)

    def _checked(
        self, access: Access
    ) -> Iterator[tuple[Access, Buffer, Array | slice]]:
        """The access by buffer, each part valid and shown to the observer."""
        targets: Iterator[tuple[Buffer | None, Array | slice]] = (
            iter([(self._private[access.space], slice(None))])
            if access.space in self._private
            else self._memory.split(access.addresses)
        )
        for buffer, which in targets:
            part = access.part(which)
            if access.space == "generic":
                part, buffer = self._resolve(part, buffer)
            buffer = require_valid(part, buffer, self._job)
            if self._observer:
                self._observer(part, buffer)
            yield part, buffer, which

    def _resolve(
        self, access: Access, buffer: Buffer | None
    ) -> tuple[Access, Buffer | None]:
        for space, window in WINDOWS.items():
            if abs(int(access.addresses[0]) - window) < SPACING // 2:
                inside = replace(
                    access, space=space, addresses=access.addresses - window
                )
                return inside, self._private[space]
        return replace(access, space="global"), buffer


def split_address(operand: str) -> tuple[str, int]:
    """The base and the offset of `[base+offset]`."""
    match = _ADDRESS.fullmatch(operand)
    if match is None:
        raise Refused(operand)
    return match[1], int(match[2] or 0)
