"""The search for bugs in a reader's own host code, and all that it launches."""

import dis
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from traceback import walk_tb
from typing import Any, Literal

from vecadd import simulator
from vecadd.checking import shapes
from vecadd.checking.advice import advise
from vecadd.checking.diagnosis import diagnose
from vecadd.checking.growth import Growth, largest_array, some_blocks
from vecadd.checking.judge import BadReference, Reference
from vecadd.checking.search import Search
from vecadd.checking.trial import Setup, Trial, busy_blocks
from vecadd.checking.unset import unset_results
from vecadd.compiling.errors import CompileError, ToolchainError
from vecadd.display.report import Finding
from vecadd.launching.apart import Apart
from vecadd.launching.capture import captured
from vecadd.launching.disguise import Allocations
from vecadd.launching.launch import Launch, LaunchError
from vecadd.launching.routing import Route
from vecadd.launching.workload import Sizes, Workload, describe, most_elements, seeded

_MOST_ELEMENTS = 2**21  # in a call that is simulated whole
_MOST_ON_GPU = 2**24  # in one whose results are compared there
# In steps of the simulator, which makes some 30,000 a second.
_BUDGET, _HEAVY, _COMPILING = 200_000, 20_000, 14_000
_ENDLESS, _STEPS_AN_ELEMENT, _MOST_STEPS = 30_000, 200, 150_000
Configuration = int | Literal["tuning"]


class _Refused(Exception):
    """The reader's code does not take these sizes."""


class SizeSearch(Search):
    """At `sizes`, or if those are None at sizes of our own choosing."""

    def __init__(
        self, workload: Workload, reference: Reference | None, sizes: list[Sizes] | None
    ) -> None:
        super().__init__(workload.label)
        self._workload, self._given = workload, sizes
        self._reference = reference and replace(
            reference, function=partial(_in_disguise, reference.function)
        )
        self._clean: list[tuple[Sizes, int, int]] = []  # with their elements and steps
        self._typical: Trial | None = None
        self._heavy: list[Sizes] = []
        self._skipped: list[Sizes] = []
        self._large: list[Sizes] = []
        self._raised: list[tuple[Sizes, Exception]] = []
        self._spent, self._configurations, self._answered = 0, 1, False

    def simulate(self) -> None:
        for sizes in self._candidates():
            if self._given or self._is_affordable(sizes):
                self._try(sizes)
        self._account_for_errors()
        if not self._given and not self.failed:
            self._try_longer()
        if not self.failed:
            self._try_tuning()
        growth = None
        if not self._given and self.failed:
            self.unchecked.append("Huge sizes, until these errors are mended.")
        elif not self._given and self._clean:
            growth = self._grow()
        typical = None if self.failed else self._typical
        if typical and (self._given or min(shapes.roundness(typical.setup.sizes)) >= 4):
            for finding in advise(typical):
                self.keep(finding)
        self._state_limits(growth)

    def for_the_gpu(self, below: int) -> Iterator[tuple[Setup, str]]:
        for sizes in [s for s, *_ in self._clean] or self._given or self._candidates():
            if sizes not in self._large and self._elements(sizes) <= _MOST_ELEMENTS:
                yield self._setup(sizes), ""
        for configuration, sizes in self._other_configurations():
            yield self._setup(sizes, configuration), ""
        for sizes in (s for s in self._large if next(iter(s.values()), 0) < below):
            home = "cpu" if self._elements(sizes) <= _MOST_ON_GPU else "meta"
            for configuration in range(self._configurations):
                yield replace(self._setup(sizes, configuration), home=home), ""

    def errors_on_gpu(self, setup: Setup, gpu: Apart) -> list[Finding]:
        with suppress(_Refused):
            return self._examine(setup, partial(self.run, gpu=gpu))[1]
        return []

    def _setup(self, sizes: Sizes, configuration: Configuration = 0) -> Setup:
        def make(allocations: Allocations) -> tuple[Any, ...]:
            return self._workload.arguments(sizes)

        run, reference = self._workload.run, self._reference
        if reference and not self._given and shapes.is_degenerate(sizes):
            reference = replace(reference, degenerate=True)
        return Setup(run, make, sizes, reference, configuration=configuration)

    def _candidates(self) -> Iterator[Sizes]:
        for sizes in self._given or ():
            if self._elements(sizes) > _MOST_ELEMENTS and sizes not in self._large:
                self._large.append(sizes)
                if smaller := self._shrunk(sizes):
                    yield smaller
            yield sizes
        if not self._given:
            yield from shapes.awkward(self._workload.size_names)

    def _elements(self, sizes: Sizes) -> int:
        with suppress(Exception):
            return self._workload.elements(sizes)
        return 0  # the trial will say what is wrong

    def _shrunk(self, sizes: Sizes) -> Sizes | None:
        """The same with a smaller first size, so that its results can be compared."""
        for name, size in list(sizes.items())[:1]:
            while size > 1:
                size = -(-size // 2)
                elements = self._elements(sizes | {name: size})
                if elements <= (2**16 if size > 4 else _MOST_ELEMENTS):
                    return sizes | {name: size}
        return None

    def _is_affordable(self, sizes: Sizes) -> bool:
        if any(all(sizes[k] >= v for k, v in heavy.items()) for heavy in self._heavy):
            return False
        if ("error", "endless") in self.found:
            return False
        budget = _BUDGET // 4 if self.failed else _BUDGET
        return self._spent < budget or (not self.failed and shapes.is_essential(sizes))

    def _try(self, sizes: Sizes, configuration: Configuration = 0) -> list[Finding]:
        setup, known = self._setup(sizes, configuration), len(self.binaries)
        if sizes in self._large:
            setup = replace(setup, home="meta", blocks=some_blocks)
        try:
            trial, findings = self._examine(setup, self._simulated)
        except _Refused:
            return []
        elements, new = largest_array(trial), list(self.binaries)[known:]
        self._configurations = max(self._configurations, trial.configurations)
        self._spent += trial.steps + _COMPILING * len(new)
        long_code = any(len(binary.program.instructions) > 2_000 for binary in new)
        if trial.steps > _HEAVY or elements > 2**17 or long_code:
            self._heavy += [sizes] * (
                max(sizes.values(), default=0) > 256 or elements > 2**17
            )
        if isinstance(trial.error, simulator.LimitExceeded) and not self._is_endless(
            trial
        ):
            self._heavy.append(sizes)
            self._skipped.append(sizes)
            return []
        if setup.home == "meta":  # its zeros may be to blame for any other
            findings = [
                f
                for f in findings
                if f.kind in ("out-of-bounds", "misaligned", "launch")
            ]
        elif (
            trial.runs
            and not configuration
            and all(f.severity != "error" for f in findings)
        ):
            self._clean.append((sizes, elements, trial.steps))
            if not self._typical or shapes.roundness(sizes) > shapes.roundness(
                self._typical.setup.sizes
            ):
                self._typical = trial
        for finding in findings if configuration != "tuning" else ():
            self.keep(finding)
        return findings

    def _examine(
        self, setup: Setup, run: Callable[[Setup], Trial]
    ) -> tuple[Trial, list[Finding]]:
        try:
            trial = run(setup)
            findings = diagnose(trial)
            if (
                not trial.error
                and setup.home == "cpu"
                and all(f.severity != "error" for f in findings)
            ):
                findings += unset_results(trial, run)
        except (simulator.SimulatorError, CompileError, ToolchainError, LaunchError):
            raise
        except Exception as error:  # it is the reader's code, so it may raise anything
            self._raised.append((setup.sizes, error))
            raise _Refused from None
        self._answered = True
        return trial, findings

    def _simulated(self, setup: Setup) -> Trial:
        """The last block of a vast grid stands for the idle ones, if all goes well."""
        if setup.home == "meta":
            return self.run(setup, _HEAVY // 2)
        steps = self._steps_for(setup.sizes)

        def busy(launch: Launch) -> list[int] | None:
            elements = 4 * most_elements(launch.tensors) + 4096
            return (
                busy_blocks(launch, elements, 2**22) if self._is_small(launch) else None
            )

        trial = self.run(replace(setup, blocks=busy), steps)
        if trial.error or all(run.whole for run in trial.runs) or not diagnose(trial):
            return trial
        return self.run(setup, steps)

    def _is_small(self, launch: Launch) -> bool:
        """Whether its arrays have fewer elements than its grid has blocks."""
        return most_elements(launch.tensors) < launch.grid.size

    def _steps_for(self, sizes: Sizes) -> int:
        """What a launch may take: far more than smaller ones suggest that it needs."""
        expected = [
            steps * math.prod(max(1, sizes[k] / max(v, 1)) for k, v in known.items())
            for known, _, steps in self._clean
            if known.keys() == sizes.keys()
        ]
        if not expected:
            return _MOST_STEPS if self._given else _ENDLESS
        return int(min(_ENDLESS + 8 * min(expected), _MOST_STEPS))

    def _is_endless(self, trial: Trial) -> bool:
        steps = self._steps_for(trial.setup.sizes)
        if not self._clean:
            return steps >= _ENDLESS + _STEPS_AN_ELEMENT * (largest_array(trial) - 8)
        return steps < _MOST_STEPS

    def _try_longer(self) -> None:
        """A first size that needs several of the largest blocks, or turns of a loop."""
        name = self._workload.size_names[0]
        for sizes, elements, steps in sorted(self._clean, key=lambda c: c[0][name])[
            -1:
        ]:
            factor = min(32, 2**17 // max(elements, 1), _HEAVY // max(steps, 1))
            if factor > 1 and self._elements_grow_slowly(sizes, elements):
                self._try(sizes | {name: sizes[name] * factor + 1})

    def _elements_grow_slowly(self, sizes: Sizes, elements: int) -> bool:
        return elements <= 16 * math.prod(sizes.values())

    def _other_configurations(self) -> Iterator[tuple[int, Sizes]]:
        clean = sorted(self._clean, key=lambda each: each[1])
        ragged = [sizes for sizes, *_ in clean if shapes.roundness(sizes)[0] < 16]
        chosen = self._given or [
            *ragged[1:2],
            *ragged[len(ragged) // 2 :: 4],
            *ragged[-1:],
        ]
        if self._typical and not self._given:
            chosen.append(self._typical.setup.sizes)
        for configuration in range(1, self._configurations):
            for sizes in chosen:
                yield configuration, sizes

    def _try_tuning(self) -> None:
        """Any configuration may win. And to find out, a tuner runs the kernel often."""
        for configuration, sizes in self._other_configurations():
            if not self.failed:
                self._try(sizes, configuration)
        if self._configurations == 1 or not self._typical or self.failed:
            return
        typical = self._typical
        findings = self._try(typical.setup.sizes, "tuning")
        if not self._reference:  # the call without tuning will do as one
            untuned = Reference(partial(_in_disguise, self._workload.run))
            setup = replace(typical.setup, configuration="tuning", reference=untuned)
            findings = self._examine(setup, self._simulated)[1]
        why = (
            "The autotuner times each configuration on the real arguments, so an "
            "update in place is made many times. Name that argument in "
            "restore_value=[…], or in reset_to_zero=[…] if it starts as zeros."
        )
        for finding in (f for f in findings if f.severity == "error"):
            what = f"on the call that tunes, {finding.what}"
            return self.keep(replace(finding, kind="wrong-result", what=what, why=why))

    def _grow(self) -> Growth:
        assert self._typical is not None
        sizes = self._typical.setup.sizes
        steps = max(run.steps for run in self._typical.runs)
        growths = [
            Growth(self, partial(self._setup, configuration=k), sizes, steps)
            for k in range(self._configurations)
        ]
        for k, growth in enumerate(growths):
            if not self.failed:
                growth.run(stride=64 if k else 8)
        return growths[0]

    def _account_for_errors(self) -> None:
        """An error at every size, or at one that was asked for, is raised again."""
        for sizes, error in self._raised:
            if self._given or not self._answered:
                error.add_note(
                    f"It was raised with {describe(sizes) or 'these inputs'}."
                )
                raise error
            if not _is_deliberate(error):
                what = f"the host code raises {_said(error)}"
                why = (
                    "If it is not meant to take such sizes, assert that, or give "
                    "sizes=."
                )
                self.keep(Finding("error", "launch", what, why, sizes=sizes))
        refused = [each for each in self._raised if _is_deliberate(each[1])]
        for sizes, error in refused[:1]:
            self.unchecked.append(
                f"{len(refused)} sets of sizes that your code refuses, such as "
                f"{describe(sizes)} ({_said(error)})."
            )

    def _state_limits(self, growth: Growth | None) -> None:
        if not self.binaries:
            self.unchecked.append(
                f"Anything: {self.label} launched no CudaKernel and no Triton kernel."
            )
        if self._reference is None:
            self.unchecked.append(
                "The values of the results, since there is no reference."
            )
        for sizes in self._large:
            self.unchecked.append(
                f"Values and races with {describe(sizes) or 'these inputs'}: the "
                f"simulator runs only a few blocks of more than {_MOST_ELEMENTS:,} "
                "elements."
            )
        for sizes in self._skipped[:1]:
            self.unchecked.append(
                f"A call with {describe(sizes) or 'these inputs'}, which takes the "
                "simulator too long. It is neither proved right nor endless."
            )
        if self._clean and not self.failed:
            self.unchecked.append(self._what_was_tried(growth))

    def _what_was_tried(self, growth: Growth | None) -> str:
        text = "Values, dtypes and layouts other than those of `inputs`"
        if self._given:
            return text + ", and other sizes."
        most = {k: max(s[k] for s, *_ in self._clean) for k in self._clean[0][0]}
        spans = " and ".join(f"{name} up to {size:,}" for name, size in most.items())
        text += (
            f", and sizes other than the {len(self._clean)} that were tried, with "
            f"{spans}."
        )
        if growth and growth.reached:
            text += (
                f" From there to {next(iter(most))} = {growth.reached:,}, only the "
                "addresses of a few blocks were followed, on arrays of zeros."
            )
        return text


def _in_disguise(function: Callable[..., Any], *arguments: object) -> Any:
    with seeded(), captured(Route()):
        return function(*arguments)


def _said(error: Exception) -> str:
    text = str(error).strip().partition("\n")[0].rstrip(".")[:160]
    return (
        text
        if isinstance(error, BadReference)
        else f"{type(error).__name__}: {text}".rstrip(": ")
    )


def _is_deliberate(error: Exception) -> bool:
    """Whether an `assert` or a `raise` refused the sizes, or `inputs` failed."""
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    last: Any = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    raised = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    making = any(frame.f_code is Workload.arguments.__code__ for frame in frames)
    return raised or making
