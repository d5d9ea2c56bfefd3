"""`cp.async`. Its bytes are fetched at once, and land only when they are waited for."""

import re
from dataclasses import replace

import numpy as np

from vecadd.simulator.batch import Batch
from vecadd.simulator.memory import Access
from vecadd.simulator.numbers import Array
from vecadd.simulator.ptx import Instruction
from vecadd.simulator.registers import Active

COPY = re.compile(r"cp\.async\.c[ag]\.shared(?:::cta)?\.global(?:\.L2::\w+)*")
COMMIT = re.compile(r"cp\.async\.commit_group")
WAIT = re.compile(r"cp\.async\.wait_(?:group|all)")
_GROUPS = "(groups)"  # a register of our own, which counts those committed


def copy(batch: Batch, instruction: Instruction, active: Active) -> None:
    """What lies past the source's size is zeros."""
    to, source, size, *given = instruction.operands
    width, read = int(size, 0), batch.registers.read
    load = batch.access(instruction, "load", "global", width, source, active)
    wanted = np.full(len(load.threads), width)
    if given[: len(given) - ("cache_hint" in instruction.mnemonic)]:
        ignoring = batch.program.registers.get(given[0]) == 1
        wanted = (
            ~read(given[0], "pred", active) * width
            if ignoring
            else read(given[0], "u32", active)
        )
    rows = np.zeros((len(wanted), width), np.uint8)
    if (whole := wanted >= width).any():
        rows[whole] = batch.load(load.part(whole))
    for byte in range(wanted[~whole].max(initial=0)):
        some = load.part(mine := ~whole & (wanted > byte))
        one = replace(some, width=1, addresses=some.addresses + byte)
        rows[mine, byte] = batch.load(one)[:, 0]
    store = batch.access(instruction, "store", "shared", width, to, active)
    store = replace(store, data=rows)
    batch.store(replace(store, stage="started"), rows)
    index = np.arange(len(batch.alive))[active]
    batch.copies.append((store, index, read(_GROUPS, "u32", active).copy()))


def commit(batch: Batch, instruction: Instruction, active: Active) -> None:
    """The thread's copies so far are a group."""
    count = batch.registers.read(_GROUPS, "u32", active)
    batch.registers.write(_GROUPS, "u32", active, count + 1)


def wait(batch: Batch, instruction: Instruction, active: Active) -> None:
    """For all but the thread's latest groups, or for all its copies."""
    latest = int(instruction.operands[0], 0) if instruction.operands else -1
    below = np.full(len(batch.alive), -1)
    below[active] = batch.registers.read(_GROUPS, "u32", active).astype(int) - latest
    left: list[tuple[Access, Array, Array]] = []
    for store, index, groups in batch.copies:
        if (landing := groups < below[index]).any():
            part = replace(store.part(landing), time=batch.journal.time, stage="landed")
            batch.store(part, np.asarray(part.data))
        if (rest := ~landing & batch.alive[index]).any():
            left.append((store.part(rest), index[rest], groups[rest]))
    batch.copies = left
