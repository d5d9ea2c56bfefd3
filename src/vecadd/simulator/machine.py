"""Steps the threads of a launch through a program.

Threads run a batch of blocks at a time. Within a batch, those with the lowest
program counter go first, so threads that a branch parted meet again where their
paths join, as the lanes of a warp do.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from vecadd.simulator.batch import Batch, Observer
from vecadd.simulator.errors import LimitExceeded
from vecadd.simulator.execute import execute
from vecadd.simulator.job import Job
from vecadd.simulator.memory import Dense, Memory
from vecadd.simulator.numbers import Array
from vecadd.simulator.ptx import Instruction
from vecadd.simulator.registers import Active

# A step is one instruction, carried out by all the threads that are waiting at it.
MAX_STEPS = 100_000  # for one batch
MAX_THREAD_STEPS = 2**30  # steps times their threads, for one launch
_BATCH_THREADS = 2**16  # few enough that the registers stay in the CPU's cache

_BARRIERS = ("bar.sync", "barrier.sync", "barrier.sync.aligned")
_MEETINGS = ("shfl.sync", "vote.sync", "redux.sync", "match.", "bar.warp.sync")


def run(
    job: Job,
    memory: Memory,
    observer: Observer | None = None,
    blocks: Sequence[int] | None = None,
    max_steps: int = MAX_STEPS,
    census: Counter[str] | None = None,
) -> int:
    """Run every block, or just `blocks`, and return what they cost, in steps.

    A step of a thousand threads costs about twice as much as a step of one.

    Each load and store is shown to `observer`, and `census` counts the threads that
    reach each mnemonic.
    """
    for variable in job.program.variables:
        data = np.frombuffer(variable.initial, np.uint8).copy()
        memory.add(Dense(variable.name, variable.address, data))
    left = job.grid.size if blocks is None else len(blocks)
    work = total_steps = 0
    for chosen in _batches(job, blocks):
        batch = Batch(job, chosen, memory, observer)
        # Blocks differ little, so the first ones tell what all will cost.
        allowed = (MAX_THREAD_STEPS - work) * len(chosen) / left
        batch_work = 0
        with np.errstate(all="ignore"):  # overflow and NaN are results, not errors
            for steps, (instruction, threads) in enumerate(_steps(batch)):
                batch_work += len(threads)
                if census is not None:
                    census[instruction.mnemonic] += len(threads)
                if steps >= max_steps or batch_work > allowed:
                    thread = int(batch.registers.threads[threads[0]])
                    in_a_row = max_steps if steps >= max_steps else None
                    raise _too_long(job, instruction, thread, in_a_row)
        work, left, total_steps = (
            work + batch_work,
            left - len(chosen),
            total_steps + steps,
        )
    return total_steps + work // 1000


def _batches(job: Job, blocks: Sequence[int] | None) -> Iterator[Array]:
    """A large launch starts with one block, so that a refusal is quick."""
    size = _BATCH_THREADS // job.block.size
    if blocks is not None:
        yield from np.split(np.array(sorted(blocks)), range(size, len(blocks), size))
        return
    first = job.grid.size if job.grid.size * job.block.size <= 2048 else 1
    yield np.arange(first)
    for start in range(first, job.grid.size, size):
        yield np.arange(start, min(start + size, job.grid.size))


def _steps(batch: Batch) -> Iterator[tuple[Instruction, Array]]:
    """Run a batch, yielding each instruction and the threads that reached it."""
    program, registers = batch.program, batch.registers
    # By program counter: the threads that can run, those that wait for the rest of
    # their warp to reach it, and those that a barrier holds back from it.
    ready: dict[int, Array] = {0: np.arange(len(registers.threads))}
    meeting: dict[int, Array] = {}
    held: dict[int, Array] = {}

    while ready or meeting or held:
        if not (ready or meeting):  # every thread is at a barrier, or has returned
            ready, held = held, {}
            batch.barriers += 1
        queue = ready or meeting
        counter = min(queue)
        threads = taking = queue.pop(counter)
        instruction = program.instructions[counter]
        mnemonic = instruction.mnemonic
        if queue is ready and mnemonic.startswith(_MEETINGS):
            _send(meeting, threads, counter)
            continue
        yield instruction, threads

        skipping = threads[:0]
        if instruction.guard:
            guard = registers.read(instruction.guard, "pred", _active(threads))
            taking, skipping = threads[guard], threads[~guard]
        if mnemonic == "bra":
            _send(ready, taking, program.labels[instruction.operands[0]])
        elif mnemonic in _BARRIERS and instruction.operands == ("0",):
            _send(held, taking, counter + 1)
        elif mnemonic not in ("ret", "exit"):
            if len(taking):
                execute(batch, instruction, _active(taking))
            skipping = threads
        _send(ready, skipping, counter + 1)


def _send(queue: dict[int, Array], threads: Array, counter: int) -> None:
    if len(threads):
        if counter in queue:
            threads = np.sort(np.concatenate([queue[counter], threads]), kind="stable")
        queue[counter] = threads


def _active(threads: Array) -> Active:
    first, last = int(threads[0]), int(threads[-1])
    return slice(first, last + 1) if last - first + 1 == len(threads) else threads


def _too_long(
    job: Job, instruction: Instruction, thread: int, in_a_row: int | None
) -> LimitExceeded:
    limit = (
        f"{in_a_row:,} instructions in a row"
        if in_a_row
        else f"{MAX_THREAD_STEPS:,} instructions over all its threads"
    )
    return LimitExceeded(
        f"this launch of {job.grid} × {job.block} threads needs more than "
        f"the simulator's limit of {limit}. Either a loop never ends, or the work "
        "needs fewer elements or a GPU. It was stopped at\n"
        + job.program.where(instruction),
        instruction.line,
        thread if in_a_row else None,
    )
