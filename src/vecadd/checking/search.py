"""What every search for bugs shares: one finding for each cause, and the GPU's turn."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from vecadd import simulator
from vecadd.checking.diagnosis import SECONDS, diagnose, has_error
from vecadd.checking.poison import leaves_poison, misread
from vecadd.checking.trial import Left, Setup, Trial, attempt
from vecadd.compiling.binary import Binary
from vecadd.display import describe
from vecadd.display.report import Finding, Report
from vecadd.launching.apart import Apart
from vecadd.launching.driver import has_usable_gpu
from vecadd.simulator.flow import flow_of
from vecadd.system.progress import ticking

# What goes wrong after one of these is, as a rule, its doing.
_EXPLAINS = {
    "uninitialised": ("wrong-result",),
    "race": ("wrong-result", "unwritten", "uninitialised"),
    "input-modified": ("wrong-result", "unwritten", "uninitialised", "race"),
    "sync": ("wrong-result", "uninitialised", "race"),
}


class Search(ABC):
    """The state of one check. A kind of search chooses what to try."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.found: dict[tuple[str, str], Finding] = {}
        self.unchecked: list[str] = []
        self.assumed: list[str] = []
        self.binaries: dict[Binary, None] = {}
        self.judged = False  # whether any call has been followed to its results
        self._prints = False
        self._left: Left | None = None
        self._tick: Callable[[], object] = lambda: None

    @abstractmethod
    def simulate(self) -> None:
        """Run each stage on the simulator."""

    @abstractmethod
    def for_the_gpu(self, below: int) -> Iterable[tuple[Setup, str]]:
        """What to try there, with a first size under `below`, and any words for it."""

    def conclude(self) -> None:  # noqa: B027  (most of its notes are made on the way)
        """Add to what is `unchecked`, once all has been tried."""

    def why_no_rule(self, error: simulator.UnsupportedInstruction) -> str:
        """More to say of an instruction that the simulator refused."""
        return ""

    @property
    def findings(self) -> list[Finding]:
        """What has been found, less the likely consequences of other findings."""
        errors = {kind for severity, kind in self.found if severity == "error"}
        hidden = {kind for cause in errors for kind in _EXPLAINS.get(cause, ())}
        return [
            finding
            for (severity, kind), finding in self.found.items()
            if kind not in hidden
            and (severity == "error" or not errors or kind not in ("race", "sync"))
        ]

    @property
    def failed(self) -> bool:
        """Whether there is an error so far."""
        return any(severity == "error" for severity, _ in self.found)

    def keep(self, finding: Finding) -> None:
        """Note a finding, unless one of its kind came first."""
        self.found.setdefault((finding.severity, finding.kind), finding)

    def run(self, setup: Setup, max_steps: int = 0, gpu: Apart | None = None) -> Trial:
        """`attempt`, and then whatever other calls its outcome asks for."""
        trial = self._attempt(setup, max_steps, gpu)
        if not max_steps or setup.home != "cpu" or trial.too_long:
            return trial
        trial.misread = misread(trial, partial(self._attempt, max_steps=max_steps))
        if _hands_over(trial) and not has_error(diagnose(trial)):
            other = self.run(replace(setup, skewed=True), max_steps)
            if has_error(diagnose(other)):
                return other
        if setup.after or setup.skewed or setup.sampled or not _leaves_a_mark(trial):
            return trial
        if not all(run.whole for run in trial.runs):  # the idle blocks may count too
            return self.run(replace(setup, blocks=lambda _: None), max_steps)
        if has_error(diagnose(trial)):
            return trial
        earlier, self._left = self._left, Left(setup.sizes, trial.variables)
        for left in filter(None, (self._left, earlier)):
            later = self.run(replace(setup, after=left), max_steps)
            if has_error(diagnose(later)) or (
                not setup.reference and leaves_poison(later)
            ):
                return later
        return trial

    def _attempt(self, setup: Setup, max_steps: int, gpu: Apart | None = None) -> Trial:
        self._tick()
        trial = attempt(setup, max_steps, gpu)
        self.binaries |= dict.fromkeys(run.launch.binary for run in trial.runs)
        self._prints |= any(run.journal.printed for run in trial.runs)
        return trial

    def errors_on_gpu(self, setup: Setup, gpu: Apart) -> list[Finding]:
        """Those of one call."""
        return diagnose(self.run(setup, gpu=gpu))

    def report(self) -> Report:
        """Search on the simulator, and then on the GPU if there is one."""
        with ticking(f"checking {self.label}", " calls") as self._tick:
            return self._report()

    def _report(self) -> Report:
        simulated = self._simulate()
        findings = self.findings
        errors = [f for f in findings if f.severity == "error"]
        # A kernel that is known to fault or hang is kept off the card.
        on_gpu = has_usable_gpu() and all(f.kind == "index-overflow" for f in errors)
        if on_gpu:
            below = min((f.length for f in errors if f.length), default=2**63)
            findings += self._first_on_gpu(below)
        self.conclude()
        if not simulated:
            self.unchecked.append(
                "Races, reads out of bounds and huge lengths, which only the "
                "simulator sees."
                if on_gpu
                else "With a GPU, this kernel would be checked there instead."
            )
        if left_out := sorted({name for b in self.binaries for name in b.left_out}):
            self.unchecked.append(
                f"Anything that these includes would change: {', '.join(left_out)}. "
                "They are for the host, or were not found, and were left out."
            )
        if self._prints:
            self.unchecked.append(
                "What the kernel prints. Call it yourself, on a few elements, to see "
                "that."
            )
        if any(binary.set_by_host for binary in self.binaries):
            self.assumed.append(
                "That the kernel's __device__ and __constant__ variables have their "
                "first values at each launch. The host code that sets them was not run."
            )
        source = "\n".join(dict.fromkeys(binary.source for binary in self.binaries))
        checked = bool(errors) or ((simulated or on_gpu) and self.judged)
        return Report(
            self.label,
            source,
            findings,
            self.unchecked,
            checked,
            simulated,
            [],
            self.assumed,
        )

    def _simulate(self) -> bool:
        try:
            self.simulate()
        except simulator.UnsupportedInstruction as error:
            self.unchecked.append(
                f"The simulator has no rule for `{error.instruction}`, on "
                f"line {error.line}.{error.reason}{self.why_no_rule(error)}"
            )
            return False
        except simulator.LimitExceeded:
            self.unchecked.append("This launch has too many threads for the simulator.")
            return False
        return True

    def _first_on_gpu(self, below: int) -> Iterator[Finding]:
        with Apart(SECONDS) as gpu:
            for setup, words in self.for_the_gpu(below):
                if findings := self.errors_on_gpu(setup, gpu):
                    if self._prints and findings[0].kind == "endless":
                        self.unchecked.append(
                            f"On the GPU, a call with {describe(setup.sizes)} and any "
                            "after it: the kernel prints too much to end in time."
                        )
                        return
                    for each in findings:
                        yield replace(each, what=f"on the GPU{words}, {each.what}")
                    return


def _hands_over(trial: Trial) -> bool:
    """Whether it reads flags, which threads that are in step all find alike."""
    setup = trial.setup
    flows = ((run, flow_of(run.launch.binary.program)) for run in trial.runs)
    return not (setup.skewed or setup.after or setup.sampled) and any(
        flow.stop_flags or (run.journal.fences and flow.heeded) for run, flow in flows
    )


def _leaves_a_mark(trial: Trial) -> bool:
    """Whether a later call would find the kernels' own variables changed."""
    return any(
        values[each.name].tobytes() != each.initial
        for binary, values in trial.variables.items()
        if not binary.set_by_host
        for each in binary.program.variables
    )
