"""Findings about barriers and masks that are used as PTX does not allow."""

from dataclasses import replace

from vecadd.checking.findings import finding_in
from vecadd.checking.trial import Trial
from vecadd.display.report import Finding
from vecadd.simulator.journal import Cause

_WHY: dict[Cause, str] = {
    "mask": "A lane must be in the mask that it gives, or the result is undefined.",
    "stranded": (
        "A card may hang there. All the lanes in a mask must run the same kind of "
        "instruction with that mask, and all that a barrier counts on must reach it."
    ),
    "parted": (
        "All the live threads of a block must reach the same __syncthreads(), so it "
        "may not stand under a guard that differs between them. Move it out."
    ),
    "skipped": (
        "A __syncthreads() may stand under a condition only if that is the same for "
        "the whole block. Move it out of the guard."
    ),
    "returned": (
        "Today's cards stop waiting for a thread that has ended, but CUDA asks that "
        "all reach the barrier. Keep the thread, and guard its loads and stores."
    ),
    "count": "Which warps then meet is left to chance. Give each group its own number.",
    "remote": (
        "A cluster needs a cluster.sync() before its blocks touch one another's shared "
        "memory, and another before any of them ends."
    ),
}


def misuses(trial: Trial) -> list[Finding]:
    """In the order in which they happened. Triton's barriers are its compiler's."""
    return [
        replace(
            finding_in(trial, run, "sync", what, _WHY[cause], at.line, thread),
            severity="warning" if cause == "returned" else "error",
        )
        for run in trial.runs
        if not run.launch.binary.is_triton
        for cause, what, at, thread in run.journal.misuses.values()
    ]
