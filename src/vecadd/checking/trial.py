"""One launch on the simulator, with a log of all that it did."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from vecadd import simulator
from vecadd.checking import values
from vecadd.compiling.binary import names
from vecadd.kinds.kernel import Kernel
from vecadd.kinds.operation import ADD, Operation
from vecadd.simulator.memory import Access, Buffer, Sparse
from vecadd.simulator.numbers import Array


@dataclass(frozen=True, eq=False)
class Case:
    """A call on `n` elements, whose inputs repeat `pattern`.

    `offsets` are the elements by which the operands miss a boundary. The output
    may be the input named `in_place`. With `blocks`, only those run, and the
    arrays take no room; `grid` overrides the kernel's own.
    """

    n: int
    pattern: tuple[Array, ...]
    offsets: tuple[int, ...] = ()
    in_place: str | None = None
    blocks: tuple[int, ...] | None = None
    grid: int | None = None
    operation: Operation = ADD

    def __post_init__(self) -> None:
        object.__setattr__(self, "offsets", self.offsets or (0,) * len(self.names))

    @property
    def names(self) -> list[str]:
        """Those of the inputs, and then that of the output."""
        return list(names(len(self.pattern) + 1))

    @property
    def output(self) -> str:
        """The name of the array that the results go to."""
        return self.in_place or self.names[-1]

    @property
    def dtype(self) -> np.dtype[Any]:
        """The elements' type."""
        return self.pattern[0].dtype

    @property
    def views(self) -> str:
        """The operands that are offset, as the slices that would give them."""
        pairs = zip(self.names, self.offsets, strict=True)
        return ", ".join(f"{name}[{offset}:]" for name, offset in pairs if offset)

    def inputs(self, index: Array) -> tuple[Array, ...]:
        """The elements of each input at `index`."""
        return tuple(x[index % len(x)] for x in self.pattern)

    def wrong(self, index: Array, results: Array) -> Array:
        """Which of the `results` for the elements at `index` will not do."""
        return values.wrong(self.operation, results, self.inputs(index))

    def arrays(self) -> list[Array]:
        """The bytes of each input, and of the poisoned output."""
        inputs = [x.view(np.uint8) for x in self.inputs(np.arange(self.n))]
        return [*inputs, np.full_like(inputs[0], values.POISON)]


@dataclass
class Trial:
    """The outcome of `case`: its accesses, and the `error` that ended it, if any."""

    case: Case
    launch: simulator.Launch
    log: list[tuple[Access, Buffer]] = field(default_factory=list)
    error: simulator.SimulatorError | None = None
    steps: int = 0
    output: Array | Sparse | None = None

    def accesses(self, kind: str, array: str) -> list[tuple[Access, Buffer]]:
        """The loads or the stores of one array."""
        return [(x, b) for x, b in self.log if x.kind == kind and b.name == array]

    def stored(self, array: str = "") -> tuple[Array, Array, Array]:
        """Each element that a store touches: its index, the thread, and the line."""
        item, columns = self.case.dtype.itemsize, []
        for access, buffer in self.accesses("store", array or self.case.output):
            each = max(1, access.width // item)
            first = (access.addresses - buffer.address) // item
            index = (first[:, None] + np.arange(each)).ravel()
            line = np.full(len(index), access.instruction.line or 0)
            columns.append((index, access.threads.repeat(each), line))
        if not columns:
            return np.zeros(0, int), np.zeros(0, int), np.zeros(0, int)
        index, thread, line = map(np.concatenate, zip(*columns, strict=True))
        return index, thread, line

    def results(self, index: Array) -> Array:
        """The output's elements at `index`."""
        dtype = self.case.dtype
        if isinstance(self.output, Sparse):
            offsets = index[:, None] * dtype.itemsize + np.arange(dtype.itemsize)
            return self.output.bytes_at(offsets).view(dtype).ravel()
        return np.asarray(self.output).view(dtype)[index]


def attempt(kernel: Kernel, dtype: torch.dtype, case: Case, max_steps: int) -> Trial:
    """Run the case. An instruction that the simulator lacks is raised.

    Most blocks of a fixed grid have nothing to do on a short array. The last one
    stands for them all, unless that leaves some element unwritten.
    """
    case = replace(case, operation=kernel.operation)
    trial = _attempt(kernel, dtype, case, max_steps, idle_blocks=False)
    if case.blocks is None and not trial.error and _busy_blocks(trial.launch, case.n):
        written = np.zeros(case.n, bool)
        written[trial.stored()[0]] = True
        if not written.all():
            return _attempt(kernel, dtype, case, max_steps, idle_blocks=True)
    return trial


def _busy_blocks(launch: simulator.Launch, n: int) -> tuple[int, ...] | None:
    count = n // launch.block + 2
    few = launch.grid <= 2 * count or launch.grid * launch.block <= 4096
    return None if few else (*range(count), launch.grid - 1)


def _attempt(
    kernel: Kernel, dtype: torch.dtype, case: Case, max_steps: int, idle_blocks: bool
) -> Trial:
    memory, item = simulator.Memory(), dtype.itemsize
    addresses: list[int] = []
    output: Array | Sparse | None = None
    arrays = case.arrays() if case.blocks is None else []
    for k, name in enumerate(case.names):
        offset = case.offsets[k] * item
        if name == case.names[-1] and case.in_place:
            place = case.names.index(case.in_place)
            addresses.append(addresses[place])
            output = arrays[place]
        elif arrays:
            addresses.append(memory.map(name, arrays[k], offset))
            output = arrays[k]
        else:
            initial = partial(_initial_bytes, case, k)
            output = Sparse(name, memory.next_address(offset), case.n * item, initial)
            addresses.append(memory.add(output))

    plan = kernel._plan(dtype, case.n, addresses)
    launch = replace(plan, grid=case.grid or plan.grid).simulated(addresses, case.n)
    trial = Trial(case, launch, output=output)

    def observe(access: Access, buffer: Buffer) -> None:
        if access.space != "local":
            trial.log.append((access, buffer))

    blocks = case.blocks or (None if idle_blocks else _busy_blocks(launch, case.n))
    try:
        trial.steps = simulator.run(launch, memory, observe, blocks, max_steps)
    except (simulator.BadAccess, simulator.Aborted, simulator.LimitExceeded) as error:
        if error.thread is None:  # too large to run, which is no fault of the kernel
            raise
        trial.error = error
    return trial


def _initial_bytes(case: Case, array: int, offsets: Array) -> Array:
    if array == len(case.pattern):
        return np.full(offsets.shape, values.POISON, np.uint8)
    pattern = case.pattern[array].view(np.uint8)
    return pattern[offsets % len(pattern)]
