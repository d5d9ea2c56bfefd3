"""Checks any host code on its arguments, and times it."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from vecadd.checking.explanations import show
from vecadd.checking.reference import Output, Reference
from vecadd.checking.results import first_of
from vecadd.display import Row
from vecadd.launching.nested import copied
from vecadd.timing.errors import WrongResult
from vecadd.timing.race import Method, rows_of, time_on
from vecadd.timing.timers import Call, Timing

Runs = Mapping[str, Callable[..., Any]]


def race_calls(
    runs: Runs,
    arguments: tuple[Any, ...],
    reference: Callable[..., Any] | None,
    moved: int,
    method: Method = "graph",
    rtol: float | None = None,
    atol: float | None = None,
) -> list[Row]:
    """Check each of `runs` against `reference`, and return a row of timings for each.

    The first run is the baseline. Bandwidths assume that every run moves `moved` bytes.
    No run finds its arguments in the L2.
    """
    if judge := Reference.given(reference, rtol, atol):
        for name, run in runs.items():
            require_right(name, run, arguments, judge)
    timings = time_runs(runs, arguments, moved, method)
    return rows_of(timings, next(iter(runs)), {"method": method}, moved)


def time_runs(
    runs: Runs,
    arguments: tuple[Any, ...],
    moved: float,
    method: Method,
    cold: bool = True,
) -> dict[str, Timing]:
    """Time each of `runs` on copies of `arguments`, so that a run may modify them."""
    calls = {name: partial(_bound, run) for name, run in runs.items()}
    make = partial(copied, arguments)
    return time_on(calls, make(), make, moved, method, cold)


def fastest(
    runs: Iterable[Callable[..., Any]], arguments: tuple[Any, ...], moved: float
) -> Callable[..., Any]:
    """Time each of `runs` in a graph, and return the fastest."""
    numbered = {str(k): run for k, run in enumerate(runs)}
    timings = time_runs(numbered, arguments, moved, "graph")
    return numbered[min(timings, key=lambda k: timings[k].median)]


def require_right(
    name: str,
    run: Callable[..., Any],
    arguments: tuple[Any, ...],
    reference: Reference,
    scratch: bool = False,
) -> None:
    """Raise `WrongResult` unless `run` agrees with `reference` on `arguments`.

    With `scratch`, `run` may write to an argument that the reference does not change.
    """
    after = copied(arguments)
    for output in reference.outputs(arguments, after, run(*after)):
        excused = scratch and output.untouched
        if output.wrong is None or (not excused and output.wrong.any()):
            raise WrongResult(
                f"{name} was not timed, because it is wrong: {_how(output)}"
            )


def _bound(run: Callable[..., Any], arguments: tuple[Any, ...]) -> Call:
    return partial(run, *arguments)


def _how(output: Output) -> str:
    """Describe how an output differs from the reference's."""
    assert output.expected is not None
    what = (
        "its result"
        if output.argument is None
        else f"tensor {output.argument + 1} of its inputs"
    )
    if output.wrong is None:
        return f"{what} has another shape or kind of dtype than the reference's"
    at = first_of(output.wrong)
    right, got = (show(x[at].detach()) for x in (output.expected, output.actual))
    return f"element {list(at)} of {what} should be {right}, but is {got}"
