"""Runs a kernel for real, between guard zones, where a fault costs nothing."""

from collections.abc import Iterable
from dataclasses import replace
from typing import cast

import numpy as np
import torch

from vecadd.checking import values
from vecadd.checking.diagnosis import at_element, wrong_result
from vecadd.checking.search import Search
from vecadd.checking.trial import Case
from vecadd.display.report import Finding
from vecadd.launching import driver
from vecadd.launching.apart import Answer, Launch, run_launches
from vecadd.launching.driver import LaunchError

SECONDS = 5.0  # for one launch
_GUARD = 2**16  # bytes on each side of an array
_FILL = 0x5A  # not the poison: a stray sum of two guard values must show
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
_NO_LINE = "The GPU does not say where; compute-sanitizer can."


def check_on_gpu(search: Search, timed: Iterable[int], below: int) -> list[Finding]:
    """The first case that fails, among those shorter than `below`.

    At the `timed` lengths, only faults are looked for.
    """
    kernel, dtype = search.kernel, search.dtype
    lengths = [*search.lengths(), 2**20 + 3]
    cases = [Case(n, search.ordinary) for n in lengths]
    cases += [Case(n, search.awkward) for n in (8191, 8192)]
    shift = kernel._alignment(dtype) // dtype.itemsize
    count = kernel.operation.inputs + 1
    alone = [tuple(shift * (j == k) for j in range(count)) for k in range(count)]
    for offsets in (*alone, (shift,) * count):
        cases += [Case(n, search.ordinary, offsets) for n in search.few_of(lengths)]
    cases += [Case(n, search.ordinary, blocks=()) for n in timed]
    cases = [
        replace(case, operation=kernel.operation) for case in cases if case.n < below
    ]

    device = torch.cuda.current_device()
    launches = [_describe(search, case, driver.arch_of(device)) for case in cases]
    outcome = run_launches(launches, SECONDS, in_all=120)
    if outcome.answers is None:
        said = outcome.printed.strip()[-300:]
        cause = "it ran out of time" if outcome.timed_out else said
        raise LaunchError(f"the process that runs the kernel failed: {cause}")
    for case, launch, answer in zip(cases, launches, outcome.answers, strict=False):
        if findings := _judge(case, launch, answer):
            views = case.views and f", on {case.views}"
            return [replace(f, what=f"on the GPU{views}, {f.what}") for f in findings]
    return []


def _describe(search: Search, case: Case, arch: int) -> Launch:
    starts = [_GUARD + offset * case.dtype.itemsize for offset in case.offsets]
    plan = search.kernel._plan(search.dtype, case.n, starts, arch)
    guard = bytes([_FILL])
    size = case.n * case.dtype.itemsize + 2 * _GUARD
    arenas: list[bytes | int] = [size] * len(starts)
    if case.blocks is None:
        arrays = zip(starts, case.arrays(), strict=True)
        arenas = [guard * start + x.tobytes() + guard * _GUARD for start, x in arrays]
    if getattr(search.kernel, "grid", None) == "resident" and case.blocks is not None:
        # The simulator's small card would be slow at this length.
        plan = replace(plan, grid=max(plan.grid, 1024))
    return Launch(plan, case.n, arenas, starts)


def _judge(case: Case, launch: Launch, answer: Answer) -> list[Finding]:
    if isinstance(answer, str):
        if answer not in _FAULTS:
            raise LaunchError(f"the kernel cannot be launched on this GPU: {answer}")
        kind, what = _FAULTS[answer]
        return [Finding("error", kind, what, _NO_LINE, length=case.n)]
    if not answer:
        return []

    item = case.dtype.itemsize
    for name, before, after, start in zip(
        case.names, launch.arenas, answer, launch.starts, strict=True
    ):
        old, new = (np.frombuffer(cast(bytes, x), "u1") for x in (before, after))
        changed = np.flatnonzero(old != new)
        elements = (changed - start) // item
        outside = elements[(elements < 0) | (elements >= case.n)]
        if len(outside):
            what = f"element {outside[0]:,} is written, in the guard zone"
            return [
                at_element(
                    case,
                    "out-of-bounds",
                    what,
                    _NO_LINE,
                    int(outside[0]),
                    "written",
                    name,
                )
            ]
        if len(elements) and name != case.output:
            what = f"element {elements[0]:,} is overwritten"
            return [
                at_element(
                    case,
                    "input-modified",
                    what,
                    _NO_LINE,
                    int(elements[0]),
                    "overwritten",
                    name,
                )
            ]

    got = np.frombuffer(answer[-1], case.dtype, case.n, launch.starts[-1])
    wrong = np.flatnonzero(case.wrong(np.arange(case.n), got))
    if not len(wrong):
        return []
    first = int(wrong[0])
    if set(got[first : first + 1].tobytes()) == {values.POISON}:
        what = f"element {first:,} is never written"
        why = "Usually the guard is too strict, or the tail is missing."
        return [at_element(case, "unwritten", what, why, first, "left unwritten")]
    return [wrong_result(case, first, got[first])[0]]
