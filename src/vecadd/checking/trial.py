"""One call of some host code, with a log of all that its launches did."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from torch import Tensor

from vecadd import simulator
from vecadd.checking.hints import Hints
from vecadd.checking.judge import Output, Reference, results_in
from vecadd.launching.apart import Apart, Fault, Trespass
from vecadd.launching.capture import captured
from vecadd.launching.disguise import POISON, Allocations
from vecadd.launching.launch import DoesNotFit, Launch
from vecadd.launching.routing import Route, Target, routed
from vecadd.launching.simulated import Contents, lay_out, zeros
from vecadd.launching.views import first_byte
from vecadd.launching.workload import (
    Sizes,
    copied,
    require_few,
    seeded,
    tensors_in,
)
from vecadd.simulator.memory import Access, Buffer
from vecadd.simulator.numbers import Array

# What ends a call, and is the kernel's doing.
Ending = simulator.SimulatorError | Fault | Trespass | DoesNotFit
_ENDINGS = simulator.SimulatorError, Fault, Trespass, DoesNotFit


@dataclass(frozen=True)
class Setup:
    """`run(*make(allocations))`, at `sizes`, with its tensors at `home`.

    `blocks` may choose some of each launch's, and `contents` fills meta tensors.
    `configuration` is a `Route`'s. Host code that is `ours` needs no disguise, must
    not write to its arguments, and tells `allocations` of its output itself.
    """

    run: Callable[..., Any]
    make: Callable[[Allocations], tuple[Any, ...]]
    sizes: Sizes
    reference: Reference | None = None
    hints: Hints = field(default_factory=Hints)
    home: str = "cpu"
    blocks: Callable[[Launch], Sequence[int] | None] = lambda launch: None
    contents: Contents = zeros
    configuration: int | Literal["tuning"] = 0
    poison: int = POISON
    ours: bool = False


@dataclass
class Run:
    """One launch, and what it did to its `buffers`; `whole` if every block ran.

    For Triton, a copy of its arguments from `before` it is kept.
    """

    launch: Launch
    log: list[tuple[Access, Buffer]] = field(default_factory=list)
    buffers: dict[Buffer, Tensor] = field(default_factory=dict)
    steps: int = 0
    whole: bool = True
    cut_short: bool = False
    before: tuple[Tensor | bytes, ...] | None = None


class Stores(NamedTuple):
    """For each store of an element: how far into its tensor, by whom, and where."""

    elements: Array
    threads: Array
    lines: Array
    runs: Array


@dataclass
class Trial:
    """The outcome of `setup`, and the `error` that ended it, if any."""

    setup: Setup
    allocations: Allocations
    runs: list[Run] = field(default_factory=list)
    before: tuple[Any, ...] = ()
    arguments: tuple[Any, ...] = ()
    returned: Any = None
    error: Ending | None = None
    configurations: int = 1

    @property
    def steps(self) -> int:
        """What it cost the simulator."""
        return sum(run.steps for run in self.runs)

    @cached_property
    def outputs(self) -> list[Output]:
        """What the call returned and left, beside what the reference does."""
        if self.setup.reference:
            return self.setup.reference.outputs(
                self.before, self.arguments, self.returned
            )
        # Code that returns nothing has its results in the arguments that began empty.
        given = enumerate(tensors_in(self.arguments))
        return [Output(x, None, None) for x in results_in(self.returned)] or [
            Output(x, None, None, k) for k, x in given if x in self.allocations
        ]

    def name_of(self, x: Tensor) -> str | None:
        """The parameter that its memory was last given as, preferring `x` itself."""
        named = [
            (first_byte(y) == first_byte(x), k, name)
            for k, run in enumerate(self.runs)
            for name, y in run.launch.tensors.items()
            if y.untyped_storage() is x.untyped_storage()
        ]
        return max(named, key=lambda each: each[:2])[2] if named else None

    def stored(self, x: Tensor) -> Stores:
        """The stores to the storage of `x`, counted in elements from its first."""
        item, columns = x.itemsize, []
        for k, run in enumerate(self.runs):
            starts = {
                buffer: first_byte(y) - first_byte(x) - buffer.address
                for buffer, y in run.buffers.items()
                if y.untyped_storage() is x.untyped_storage()
            }
            for access, buffer in run.log:
                if access.kind == "store" and buffer in starts:
                    each = max(1, access.width // item)
                    first = (access.addresses + starts[buffer]) // item
                    index = (first[:, None] + np.arange(each)).ravel()
                    line = np.full(len(index), access.instruction.line or 0)
                    threads = access.threads.repeat(each)
                    columns.append((index, threads, line, np.full(len(index), k)))
        columns = columns or [(np.zeros(0, int),) * 4]
        return Stores(*map(np.concatenate, zip(*columns, strict=True)))


def attempt(setup: Setup, max_steps: int = 0, gpu: Apart | None = None) -> Trial:
    """On the simulator, or else on that GPU. With neither, no launch is made.

    An instruction that the simulator lacks is raised, as is any error of the host's.
    """
    trial = Trial(setup, Allocations(setup.poison))

    def take(launch: Launch) -> None:
        require_few(len(trial.runs) + 1)
        trial.runs.append(run := Run(replace(launch, aliases=())))
        try:
            if gpu:
                gpu.run(run.launch)
            elif max_steps:
                _simulate(run, setup, max_steps)
        except _ENDINGS as error:
            trial.error = trial.error or error  # even if the host code catches it
            raise

    target = Target.current() if gpu else Target()
    route = Route(take, target, setup.configuration, setup.home)
    with _hosting(setup, route, trial.allocations):
        trial.arguments = setup.make(trial.allocations)
        if setup.home == "cpu":
            trial.before = copied(trial.arguments)
        try:
            with nullcontext() if setup.ours else seeded():  # as the reference will be
                trial.returned = setup.run(*trial.arguments)
        except _ENDINGS as error:
            trial.error = trial.error or error
        except Exception:
            if not trial.error:
                raise
    trial.configurations = route.configurations
    # Neither of these is a fault of the kernel's.
    if isinstance(trial.error, simulator.UnsupportedInstruction) or (
        isinstance(trial.error, simulator.SimulatorError)
        and getattr(trial.error, "thread", None) is None
    ):
        raise trial.error
    return trial


@contextmanager
def _hosting(setup: Setup, route: Route, allocations: Allocations) -> Iterator[None]:
    if setup.ours:
        with routed(route):
            yield
    else:
        with seeded(), captured(route, allocations):
            yield


def _simulate(run: Run, setup: Setup, max_steps: int) -> None:
    def observe(access: Access, buffer: Buffer) -> None:
        if access.space != "local":
            run.log.append((access, buffer))

    simulated, blocks = lay_out(run.launch, setup.contents), setup.blocks(run.launch)
    run.buffers, run.whole = simulated.buffers, blocks is None
    if run.launch.binary.is_triton and run.whole:
        run.before = copied(run.launch.arguments)
    try:
        run.steps = simulated.run(observe, blocks, max_steps)
    except simulator.LimitExceeded:
        if setup.ours or setup.home != "meta":
            raise
        run.cut_short = (
            True  # no values come of it, so the next launch can still be tried
        )


def busy_blocks(launch: Launch, elements: int, most_threads: int) -> list[int] | None:
    """Of a grid far too large for its arrays: the first blocks, and the last."""
    blocks, count = launch.grid.size, elements // launch.block.size + 2
    few = blocks <= 2 * count or blocks * launch.block.size <= most_threads
    return None if few else [*range(count), blocks - 1]
