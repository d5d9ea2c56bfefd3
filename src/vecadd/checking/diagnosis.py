"""Reads the findings off one trial: what went wrong first, not all that followed."""

from dataclasses import replace

from vecadd import simulator
from vecadd.checking import results
from vecadd.checking.conflicts import Race
from vecadd.checking.dependent import early_access
from vecadd.checking.findings import finding_in, strip_of
from vecadd.checking.misuse import misuses
from vecadd.checking.spare_loads import race_that_matters
from vecadd.checking.trial import Run, Trial
from vecadd.display.report import Finding
from vecadd.launching.apart import Fault, Trespass
from vecadd.launching.launch import DoesNotFit, LaunchError
from vecadd.launching.views import past_boundary
from vecadd.launching.workload import describe
from vecadd.simulator.job import who

SECONDS = 5.0  # for one launch on a GPU
_FAULTS = {
    "timeout": ("endless", f"the kernel is still running after {SECONDS:g} s"),
    "CUDA_ERROR_ILLEGAL_ADDRESS": ("out-of-bounds", "it faults on an illegal address"),
    "CUDA_ERROR_MISALIGNED_ADDRESS": (
        "misaligned",
        "it faults on a misaligned address",
    ),
    "CUDA_ERROR_ASSERT": ("wrong-result", "an assertion fails"),
    "CUDA_ERROR_LAUNCH_FAILED": ("wrong-result", "it is stopped by a trap or a fault"),
    "CUDA_ERROR_ILLEGAL_INSTRUCTION": ("wrong-result", "it is stopped by a trap"),
}


def diagnose(trial: Trial) -> list[Finding]:
    """The findings of a trial. On meta tensors, only the accesses are judged."""
    findings = [] if trial.too_long else _findings(trial)
    if (after := trial.setup.after) is None:
        return findings
    earlier = (
        "the same call"
        if after.sizes == trial.setup.sizes
        else f"a call with {describe(after.sizes)}"
    )
    why = (
        "The first call is right. But a __device__ variable keeps its value from one "
        "launch to the next, so the kernel must put it back as it found it."
    )
    return [replace(f, what=f"after {earlier}, {f.what}", why=why) for f in findings]


def has_error(findings: list[Finding]) -> bool:
    """Whether any of them fails a kernel."""
    return any(finding.severity == "error" for finding in findings)


def _findings(trial: Trial) -> list[Finding]:
    misused = misuses(trial)
    if errors := [finding for finding in misused if finding.severity == "error"]:
        return errors[:1]
    return _faults(trial) + misused[:1]


def _faults(trial: Trial) -> list[Finding]:
    if trial.error and not trial.misread:
        return [_ended_early(trial)]
    if modified := results.input_modified(trial):
        return [modified]
    races = [(race, run) for run in trial.runs if (race := race_that_matters(run))]
    race, run = min(races, key=lambda each: each[0].harmless, default=(None, None))
    if race and run and not race.harmless:
        return [_race(trial, run, race)]
    if trial.misread:
        return [trial.misread]
    found = results.output_errors(trial) if trial.setup.home == "cpu" else []
    # In shared memory, stores that agree do no harm.
    if not found and race and run and race.buffer in run.buffers:
        found = [_race(trial, run, race)]
    return found + list(filter(None, (early_access(trial, run) for run in trial.runs)))


def _ended_early(trial: Trial) -> Finding:
    error, sizes = trial.error, trial.setup.sizes
    if isinstance(error, DoesNotFit):
        why = "A card would refuse this launch, or be handed another number."
        return Finding("error", "launch", str(error), why, sizes=sizes)
    run = trial.runs[-1]
    if isinstance(error, Fault):
        if error.name not in _FAULTS:
            raise LaunchError(
                f"the kernel cannot be launched on this GPU: {error.name}"
            )
        return finding_in(trial, run, *_FAULTS[error.name], results.NO_LINE)
    if isinstance(error, Trespass):
        x = run.launch.tensors[error.name]
        element = error.byte // x.itemsize
        what = f"element {element:,} of {error.name} is written, in the guard zone"
        found = finding_in(trial, run, "out-of-bounds", what, results.NO_LINE)
        strip = strip_of(error.name, x, element * x.itemsize, x.itemsize, "written")
        return replace(found, byte=error.byte, parameter=error.name, diagram=strip)
    if isinstance(error, simulator.BadAccess):
        return _bad_access(trial, run, error)
    assert isinstance(error, simulator.Aborted | simulator.LimitExceeded)
    name = who(run.launch.grid, run.launch.block, error.thread or 0)
    if isinstance(error, simulator.Aborted):
        kind, what = "wrong-result", f"in {name}, {error.what}"
        why = "A kernel has to finish for every length."
    else:
        kind, what = "endless", f"{name} is still running when its budget of steps ends"
        if error.stuck:
            what = f"{name} keeps coming back to this line with nothing changed"
        why = "Usually a loop's step is zero, or its counter can never reach its limit."
    return finding_in(trial, run, kind, what, why, error.line, error.thread)


def _bad_access(trial: Trial, run: Run, error: simulator.BadAccess) -> Finding:
    x, hints = run.launch.tensors.get(error.buffer or ""), trial.setup.hints
    size = next((b.size for b in run.buffers if b.name == error.buffer), 0)
    if error.kind == "misaligned":
        why = hints.misaligned(error, 0 if x is None else past_boundary(x))
    elif error.buffer == "shared memory":
        why = (
            "The array is smaller than its index needs. Is it sized for this block? "
            + hints.more_shared
        )
    elif x is None:
        why = "An array is smaller than its index needs, or a pointer has gone astray."
    elif error.byte < 0:
        why = "The index has gone below zero."
    elif error.byte < size:
        why = (
            "The access starts inside the array and ends outside it. A vector needs a "
            "guard or a mask that covers its last element, and a tail for the rest."
        )
    else:
        why = (
            "Usually the guard or mask is missing, is off by one, or comes after this "
            "access. The last block has more threads than it has elements."
        )
    thread = error.block * run.launch.block.size + error.thread
    found = finding_in(trial, run, error.kind, error.what, why, error.line, thread)
    if x is None or error.buffer is None:
        return replace(found, byte=error.byte)
    caption = f"what thread {error.thread} touches"
    strip = strip_of(error.buffer, x, error.byte, error.width, caption)
    return replace(found, byte=error.byte, parameter=error.buffer, diagram=strip)


def _race(trial: Trial, run: Run, race: Race) -> Finding:
    second, first = (
        who(run.launch.grid, run.launch.block, party.thread)
        for party in (race.second, race.first)
    )
    name = race.buffer.name
    what = (
        f"{second} {race.second.kind}s byte {race.byte:,} of {name}, which {first} "
        f"{race.first.kind}s on line {race.first.line}, and nothing puts them in order"
    )
    if race.harmless:
        why = (
            "They store the same value, so the result is right. But the work is done "
            "twice, and if the output is also an input it may be added twice."
        )
    elif race.first.kind == race.second.kind and race.first.line == race.second.line:
        why = "Several threads store different values there. Give each its own place."
    elif race.loads and run.launch.binary.is_triton:
        why = (
            "A program's threads do not wait for one another between a load and a "
            "store. Put a tl.debug_barrier() there, or store to another tensor."
        )
    elif name == "shared memory":
        why = (
            "Usually a __syncthreads() is missing between the two, or not every "
            "thread reaches it. A loop needs another before it reuses the space."
        )
    elif (
        race.first.thread // run.launch.block.size
        == race.second.thread // run.launch.block.size
    ):
        why = (
            "Give each element to one thread, or put a __syncthreads() between the two."
        )
    else:
        why = (
            "Give each element to one thread. To hand data to another block, store it, "
            "call __threadfence(), and only then raise a flag that the reader tests."
        )
    found = finding_in(
        trial, run, "race", what, why, race.second.line, race.second.thread
    )
    found = replace(
        found, severity="warning" if race.harmless else "error", byte=race.byte
    )
    if (x := run.buffers.get(race.buffer)) is None:
        return found
    strip = strip_of(name, x, race.byte, 1, "touched by both threads")
    return replace(found, parameter=name, diagram=strip)
