"""Gives a finding its place: the sizes, the launch, the thread and the line."""

from collections.abc import Callable
from dataclasses import replace

from torch import Tensor

from vecadd.checking.run import Run
from vecadd.checking.trial import Trial
from vecadd.display.report import Finding
from vecadd.display.strip import Strip
from vecadd.launching.views import past_boundary, span


def finding_in(
    trial: Trial,
    run: Run | None,
    kind: str,
    what: str,
    why: str,
    line: int | None = None,
    thread: int | None = None,
) -> Finding:
    """An error in that launch, if it is known. `thread` is counted through the grid."""
    if run is None:
        return Finding("error", kind, what, why, line or None, trial.setup.sizes)
    return placed(trial, run, run.finding(kind, what, why, line, thread))


def placed(trial: Trial, run: Run, found: Finding) -> Finding:
    """One of that launch, with the sizes and the launch's name."""
    name, number = str(run.launch), [each is run for each in trial.runs].index(True) + 1
    if len(trial.runs) > 1:
        name += f" (launch {number})"
    if trial.configurations > 1 and isinstance(
        chosen := trial.setup.configuration, int
    ):
        name += f" with autotune configuration {chosen + 1} of {trial.configurations}"
    launch = None if trial.setup.hints.one_launch else name
    return replace(found, sizes=trial.setup.sizes, launch=launch)


def strip_of(name: str, x: Tensor, byte: int, width: int, caption: str) -> Strip:
    """The picture of an access to `x`."""
    size = span(x) * x.itemsize
    return Strip(name, size, x.itemsize, byte, width, caption, past_boundary(x))


def bisect(
    probe: Callable[[int], Finding | None], passing: int, finding: Finding
) -> Finding:
    """The finding at the size, above `passing`, where `probe` starts to give one."""
    failing = finding.length or 0
    while failing - passing > 1:
        middle = (passing + failing) // 2
        if found := probe(middle):
            failing, finding = middle, found
        else:
            passing = middle
    return finding
