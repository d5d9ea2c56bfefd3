"""Chooses which threads of a batch go next.

Those with the lowest program counter go first, so threads that a branch parted meet
again where their paths join, as the lanes of a warp do. Only when none can run are
those let go that wait: first for their warp, and then at a barrier or in a spin.
In a skewed job, the first half of the blocks and of each block's warps then still lag.
"""

from collections.abc import Iterator

import numpy as np

from vecadd.simulator import barriers, warps
from vecadd.simulator.batch import Batch
from vecadd.simulator.execute import execute
from vecadd.simulator.leaps import leap
from vecadd.simulator.numbers import Array
from vecadd.simulator.ptx import Instruction
from vecadd.simulator.registers import active_among

Queue = dict[int, Array]  # threads, by their program counter
Step = tuple[Instruction, Array]
_FIRST_LEAP = 16


class Schedule:
    """The threads of `batch`, each in one queue until it returns."""

    def __init__(self, batch: Batch) -> None:
        self._batch, self._code = batch, batch.program.instructions
        self._barriers = barriers.Barriers(batch)
        self._ready: Queue = {}
        self._lagging: Queue = {}
        self._meeting: Queue = {}
        self._held: Queue = {}
        self._spinning: Queue = {}
        self._turning: dict[int, int] = {}  # how many last took each spin's branch
        self._turns: dict[int, int] = {}  # of each other loop, since its last leap
        self._start(np.arange(len(batch.alive)), 0)

    @property
    def places(self) -> list[dict[int, int]]:
        """How many threads are at each place."""
        return [{k: len(x) for k, x in each.items()} for each in self._queues]

    @property
    def _queues(self) -> tuple[Queue, ...]:
        return self._ready, self._meeting, self._held, self._spinning, self._lagging

    def steps(self) -> Iterator[Step]:
        """Run them, yielding each instruction and the threads that reached it."""
        while self._ready or any(self._queues):
            self._batch.journal.time += 1
            if not self._ready:
                self._let_go()
                continue
            counter = min(self._ready)
            threads = self._ready.pop(counter)
            instruction = self._batch.instruction = self._code[counter]
            yield instruction, threads
            self._step(counter, instruction, threads)
        self._barriers.finish()

    def _step(self, counter: int, instruction: Instruction, threads: Array) -> None:
        batch, mnemonic = self._batch, instruction.mnemonic
        taking, skipping = threads, threads[:0]
        if instruction.guard:
            active = active_among(threads)
            guard = batch.registers.read(instruction.guard, "pred", active)
            taking, skipping = threads[guard], threads[~guard]
        if not len(taking):
            pass
        elif mnemonic == "bra":
            self._branch(counter, batch.program.labels[instruction.operands[0]], taking)
        elif mnemonic in ("ret", "exit"):
            batch.alive[taking] = False
        elif warps.is_meeting(mnemonic):
            _send(self._meeting, taking, counter)
        elif barriers.is_barrier(mnemonic):
            if self._barriers.reach(instruction, taking):
                _send(self._held, taking, counter)
            else:
                skipping = threads
        else:
            execute(batch, instruction, active_among(taking))
            self._barriers.follow(counter, instruction, taking)
            skipping = threads
        _send(self._ready, skipping, counter + 1)

    def _branch(self, counter: int, target: int, threads: Array) -> None:
        """A loop that none has left since its last turn may need the others to run."""
        queue = self._ready
        if counter in self._batch.flow.spins:
            if self._turning.get(counter) == len(threads):
                queue = self._spinning
            self._turning[counter] = len(threads)
        elif self._batch.hasty and target < counter:
            self._leap(counter, threads)
        _send(queue, threads, target)

    def _leap(self, counter: int, threads: Array) -> None:
        """Each failure doubles the turns before the next try."""
        turns = self._turns[counter] = self._turns.get(counter, 0) + 1
        due = turns >= _FIRST_LEAP and not turns & turns - 1
        # Those that are left behind would run between its turns.
        alone = due and min(self._ready, default=counter + 1) > counter
        if alone and leap(self._batch, counter, threads):
            self._turns[counter] = _FIRST_LEAP - 1

    def _let_go(self) -> None:
        if self._meeting and self._pass(
            self._meeting, warps.meet(self._batch, self._meeting)
        ):
            return
        if self._held:
            self._pass(self._held, self._barriers.release(self._held))
        for queue in (self._spinning, {} if self._ready else self._lagging):
            for counter, threads in queue.items():
                _send(self._ready, threads, counter)
            queue.clear()
        if self._ready:
            return
        # Each waits for another. That is noted, and they go on as if all had come.
        if self._meeting:
            self._pass(
                self._meeting, warps.meet(self._batch, self._meeting, force=True)
            )
        else:
            self._pass(self._held, self._barriers.release(self._held, force=True))

    def _pass(self, queue: Queue, passing: Queue) -> bool:
        for counter, threads in passing.items():
            waiting = queue.pop(counter)
            if len(threads) < len(waiting):
                queue[counter] = np.setdiff1d(waiting, threads, assume_unique=True)
            self._start(threads, counter + 1)
        return bool(passing)

    def _start(self, threads: Array, counter: int) -> None:
        if (batch := self._batch).job.skewed:
            blocks, within = np.divmod(threads, batch.block)
            late = (blocks < len(batch.blocks) // 2) | (within < batch.block // 64 * 32)
            _send(self._lagging, threads[late], counter)
            threads = threads[~late]
        _send(self._ready, threads, counter)


def _send(queue: Queue, threads: Array, counter: int) -> None:
    if len(threads):
        if counter in queue:
            threads = np.sort(np.concatenate([queue[counter], threads]), kind="stable")
        queue[counter] = threads
